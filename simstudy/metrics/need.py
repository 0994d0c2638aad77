"""What a worker computes for a metric, beyond what every record holds."""

import json
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any, ClassVar, Literal, NamedTuple, Self

import numpy as np

from simstudy.arrays import Bools, Floats, Ints
from simstudy.data import Outline
from simstudy.estimate.parameter_table import ParameterTable
from simstudy.metrics.intervals import Scale
from simstudy.metrics.record import ALL_GROUPS, DEFAULTS, Columns, Null, repeated
from simstudy.metrics.trial import FitSettings, Trial
from simstudy.model.bound import NO_INDEX
from simstudy.model.scoring import Coding
from simstudy.plugins.code import Code
from simstudy.settings import Setting, settings_of
from simstudy.simulate.generator import Condition

Over = Literal["fit", "items", "pairs", "persons", "traits", "parts"]


@dataclass(frozen=True, eq=False)
class Values:
    """Some numbers of one trial, and what they are of. Each label is one for all of them, or one for each.

    Items, persons and groups are counted from 1, as users see them.
    """

    value: Floats | float
    item: Ints | int = 0
    index: Ints | int = NO_INDEX
    """A person, a score point, or the second item of a pair."""
    group: Ints | int = ALL_GROUPS
    part: str = ""
    """A trait or another name. Each part has its own row of the summary, where it stands under `parameter`."""
    null_false: Callable[[], Floats | Bools | bool] | None = None
    """For p-values: tells where the truth makes the null hypothesis false, with NaN where it cannot tell.

    It is called only if a metric tells false positives from power.
    """
    runaways: int = 0
    """The number of runaway scores that count in the value."""
    without_runaways: float = np.nan
    true: Floats | float = np.nan
    se: Floats | float = np.nan
    lower: Floats | float = np.nan
    upper: Floats | float = np.nan
    """These four are for an `Estimand`. A 95% interval takes the place of estimate +- z se."""

    @classmethod
    def of_items(cls, value: Floats, **labels: Any) -> Self:
        """`value` has an entry or a row for each item."""
        return cls(value.ravel(), np.arange(1, len(value) + 1).repeat(value[:1].size), **labels)

    def columns(self, *names: str) -> Columns:
        """Return these as columns, leaving out those that only hold their default."""
        count, columns = np.size(self.value), {}
        for name in names:
            given = getattr(self, name)
            if isinstance(given, np.ndarray) and given.ndim:
                columns[name] = given.ravel()
            elif name not in DEFAULTS or given is not DEFAULTS[name]:
                columns[name] = repeated(given if isinstance(given, str) else np.asarray(given).item(), count)
        return columns

    def nulls(self) -> Ints:
        false = np.ravel(self.null_false() if self.null_false else np.nan).astype(float)
        return np.broadcast_to(np.where(np.isnan(false), Null.UNKNOWN, false != 0), np.size(self.value))


class PlannedCell(NamedTuple):
    condition: Condition
    fits: Mapping[str, FitSettings]
    """By label."""

    def coding(self, label: str) -> Coding:
        """Return the items as a fit sees them in the first replication."""
        return self.fits[label].coding(self.condition.draw_outline(1).items)

    def table(self, label: str) -> ParameterTable:
        return self.fits[label].table(self.condition.draw_outline(1)._replace(items=self.coding(label).items))


@dataclass(frozen=True)
class Need(ABC):
    """A subclass states a `name`, and its fields are plain values. Records and manifests know it by those."""

    @property
    @abstractmethod
    def name(self) -> str: ...

    def measure(self, trial: Trial) -> Iterable[Values]:
        """Yield what the record is to hold, or raise `Undefined` with the reason why there is nothing."""
        return ()

    def check(self, cells: Sequence[PlannedCell]) -> None:
        """Raise `InputError` if a study with these cells cannot have it. The message follows the word "but"."""
        return

    @property
    def codes(self) -> tuple[Code, ...]:
        """The users' code that it runs."""
        return ()

    @property
    def rivals(self) -> tuple[str, ...]:
        """The labels of the other fits that it compares a fit with."""
        return ()

    @property
    def needs_spec(self) -> bool:
        """Whether only a study that asks for it can compute it."""
        return bool(self.rivals)

    def changed(self) -> dict[str, Any]:
        """Return the fields that differ from their defaults."""
        given = ((field, getattr(self, field.name)) for field in fields(self) if field.compare)
        return {field.name: value for field, value in given if value != field.default}

    def changing(self, values: Mapping[str, Any]) -> Self:
        return replace(self, **values)

    def stored(self) -> dict[str, Any]:
        return {"name": self.name} | self.changed()

    @cached_property
    def key(self) -> str:
        """What its values are stored under. It is only ever compared, never read."""
        return " ".join([self.name, *(f"{name}={json.dumps(value)}" for name, value in sorted(self.changed().items()))])


@dataclass(frozen=True)
class Statistic(Need, ABC):
    """A need that is a metric too: the mean of its values, first within each replication and then over them.

    One whose name ends in `_p` gives p-values, and without that ending it is a `test` of the rejection rates.

        @dataclass(frozen=True)
        class ScoreRange(Statistic):
            name = "score_range"

            def measure(self, trial: Trial) -> Iterable[Values]:
                yield Values(np.ptp(trial.scores.estimate))
    """

    always_stored: ClassVar[bool] = False

    @property
    def scale(self) -> Scale:
        return Scale.ANY

    @property
    def over(self) -> Over:
        """What it has a value for. Under `traits` and `parts` each value names its part."""
        return "fit"

    @property
    def why_blank(self) -> str:
        """Said if the records hold neither a value nor a reason."""
        return "the records do not hold it"

    @property
    def settings(self) -> dict[str, Setting]:
        return settings_of(type(self))

    @property
    def dividers(self) -> tuple[str, ...]:
        """What `by` may be."""
        return ("item",) if self.over in ("items", "pairs") else ()

    def has_rows(self, label: str) -> bool:
        """Whether the summary gives it for the fit with this label."""
        return label not in self.rivals

    def divided(self, by: str | None) -> "Statistic":
        """Return the statistic whose values give the rows that `by` asks for."""
        return self


@dataclass(frozen=True)
class Estimand(Need, ABC):
    """A quantity with a true value that is no parameter of the model, such as a linking constant.

    Its `Values` give `true` too. They join the estimates, so its name is a `parameter` of bias, RMSE and the like.
    """

    @abstractmethod
    def suits(self, fit: FitSettings, outline: Outline) -> bool:
        """Whether this fit estimates it from such data. The outline's items are as the fit sees them."""

    def is_usual(self, fit: FitSettings, outline: Outline) -> bool:
        """Whether a fit that it suits has rows for it when a metric names no parameter."""
        return False


@dataclass(frozen=True)
class NullTruths(Need):
    """Whether each test's null hypothesis is false."""

    name = "null_truths"


NULL_TRUTHS = NullTruths()
