"""The keys of a spec that say how its results are shown."""

from simstudy.fields import Field
from simstudy.metrics.request import Request
from simstudy.spec.planner import Cell

PRESENTATION_KEYS: tuple[str, ...] = ()


def check_presentation(given: dict[str, Field], cells: tuple[Cell, ...], metrics: tuple[Request, ...]) -> None:
    pass
