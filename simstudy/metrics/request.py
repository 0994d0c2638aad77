"""A metric as a spec asks for it."""

from dataclasses import dataclass
from typing import Any, Self

AVERAGES = ("pooled", "by-parameter", "by-replication")
DIRECTIONS = ("keyed", "signed")


@dataclass(frozen=True)
class Request:
    metric: str
    parameters: tuple[str, ...] = ()
    """Empty for all that the metric suits."""
    average: str | None = None
    by: str | None = None
    """`item`, `index`, `category`, or the trait whose true value defines the bands."""
    bands: tuple[float, ...] | int = 5
    """Cut points, or a number of groups of equal size."""
    include_fixed: bool = False
    direction: str = "keyed"
    """`keyed` turns reverse-keyed slopes round, so that their errors do not cancel those of the others."""
    level: float = 0.95
    alpha: float = 0.05
    null: float = 0.0
    above: float | None = None
    points: int = 61
    reach: float = 4.0
    density: str = "normal"
    test: str | None = None
    """The test of fit whose rejections are counted."""
    scoring: str | None = None
    """The scoring to which an information criterion is collapsed."""
    samples: int = 100
    """The size of a bootstrap."""
    among: tuple[str, ...] = ()
    function: str | None = None
    """The stored name of a user's metric, which changes with its code."""
    settings: str = ""
    """Of that function, spelt out."""

    @property
    def banded(self) -> bool:
        return self.by not in (None, "item", "index", "category")

    @classmethod
    def restore(cls, stored: dict[str, Any]) -> Self:
        settings: dict[str, Any] = {key: tuple(v) if isinstance(v, list) else v for key, v in stored.items()}
        return cls(**settings)

    def stored(self) -> dict[str, Any]:
        """Return the settings that differ from their defaults."""
        return {key: value for key, value in vars(self).items() if value != getattr(Request, key, None)}
