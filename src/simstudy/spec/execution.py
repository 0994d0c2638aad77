"""The keys of a spec that say how its fits are run."""

from dataclasses import dataclass

from simstudy.fields import Field
from simstudy.metrics.request import Request

EXECUTION_KEYS: tuple[str, ...] = ()


@dataclass(frozen=True)
class Execution:
    pass


def parse_execution(given: dict[str, Field], metrics: tuple[Request, ...]) -> Execution:
    return Execution()
