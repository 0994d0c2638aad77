"""The answers of `solve` as a manifest holds them, with what a figure needs. None stands for a blank."""

from dataclasses import asdict, dataclass
from enum import StrEnum
from typing import Any, NamedTuple, Self

from simstudy.fields import Scalar


class Finish(StrEnum):
    """How a search ended."""

    OPEN = "open"
    SOLVED = "solved"
    AT_LOWER_END = "met at the lower end"
    UNREACHABLE = "unreachable"
    UNDEFINED = "undefined"


class Point(NamedTuple):
    """A row of the summary at one value that was tried."""

    at: float
    estimate: float
    low: float
    high: float
    replications: int


@dataclass(frozen=True)
class TargetCurve:
    """The row of a target and parameter that does worst near the answer, at every value that was tried."""

    labels: dict[str, Any]
    """The row's `metric`, `parameter`, `detail`, `item` and so on, as in the summary."""
    worst_of: list[str]
    """The labels in which the target's other rows differ, such as `item`."""
    at_least: float | None
    at_most: float | None
    points: list[Point]
    fitted: list[list[float]]
    """Pairs of a value and the fitted curve there, near the answer."""
    why_blank: str
    """If the row is blank at the value `shown_at`."""


@dataclass(frozen=True)
class Solution:
    """For one fit in one cell of the other factors."""

    levels: dict[str, Scalar]
    fit: str
    finish: Finish
    value: float | None
    low: float | None
    high: float | None
    """None beside a value if the interval reaches beyond the range."""
    replications: int
    """At all the values together."""
    shown_at: float | None
    """The value tried that is nearest to the answer, or else came nearest to meeting the targets."""
    targets: list[TargetCurve]
    """The one that decides the answer comes first."""
    notes: list[str]


@dataclass(frozen=True)
class Solved:
    unknown: str
    low: float
    high: float
    is_whole: bool
    """Whether the unknown is a count."""
    within: float
    solutions: list[Solution]

    def stored(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def restore(cls, stored: dict[str, Any]) -> Self:
        stored = dict(stored)
        stored["solutions"] = [_restored_solution(dict(each)) for each in stored["solutions"]]
        return cls(**stored)


def _restored_solution(stored: dict[str, Any]) -> Solution:
    stored["finish"] = Finish(stored["finish"])
    stored["targets"] = [_restored_curve(dict(each)) for each in stored["targets"]]
    return Solution(**stored)


def _restored_curve(stored: dict[str, Any]) -> TargetCurve:
    stored["points"] = [Point(*point) for point in stored["points"]]
    return TargetCurve(**stored)
