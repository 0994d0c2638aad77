"""What a metric is, and the kinds of setting whose values depend on the study."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Self

import numpy as np

from simstudy.arrays import Bools, Ints
from simstudy.fields import Field
from simstudy.metrics.need import Estimand, Need, PlannedCell
from simstudy.metrics.outcome import Outcome, Row
from simstudy.selection import Items
from simstudy.settings import Kind, ListOf, Schema, Setting, Whole, setting, settings_of
from simstudy.traits.distribution import trait_family

MOST_ITEMS_WITHOUT_MODEL = 10_000


@dataclass(frozen=True)
class Scope:
    """What a study has that a metric may name."""

    parameters: Collection[str]
    usual_parameters: Collection[str]
    """Those that get rows when a metric names none."""
    traits: Collection[str]
    labels: Collection[str]
    """Of the fits."""
    estimands: Mapping[str, Estimand]
    cells: Sequence[PlannedCell]
    """Those that have an item model."""

    @property
    def trait_names(self) -> list[str]:
        """Each trait, and each family of numbered traits."""
        return [*self.traits, *map(trait_family, self.traits)]


class OfStudy(Kind):
    """A name of something in the study."""

    def choices(self, scope: Scope) -> Iterable[str]:
        return ()

    def read(self, field: Field) -> Any:
        return field.text()

    def read_in(self, field: Field, scope: Scope) -> Any:
        return field.choice(self.choices(scope))


class ListOfStudy(OfStudy):
    def read(self, field: Field) -> Any:
        return tuple(entry.text() for entry in field.entries())

    def read_in(self, field: Field, scope: Scope) -> Any:
        return tuple(entry.choice(self.choices(scope)) for entry in field.entries())


@dataclass(frozen=True)
class FitLabel(OfStudy):
    def choices(self, scope: Scope) -> Iterable[str]:
        return scope.labels


@dataclass(frozen=True)
class FitLabels(ListOfStudy, FitLabel):
    pass


@dataclass(frozen=True)
class ParameterNames(ListOfStudy):
    def choices(self, scope: Scope) -> Iterable[str]:
        return [*scope.parameters, *scope.trait_names]


@dataclass(frozen=True)
class ItemNumbers(OfStudy):
    """Such as `[1-4, 7]`. They are counted from 1, and the study's longest test must have them all."""

    def read_in(self, field: Field, scope: Scope) -> Any:
        longest = max((cell.condition.items for cell in scope.cells), default=MOST_ITEMS_WITHOUT_MODEL)
        return tuple(number + 1 for number in Items().read(field).numbers(longest))

    def schema(self) -> Schema:
        return Items().schema()


def items_setting() -> Any:
    return setting((), ItemNumbers(), "The items that count, such as `[1-4, 7]`.", default_text="all")


def index_setting() -> Any:
    return setting(
        (), ListOf(Whole(0, 10**6)), "The options, thresholds or score points that count.", default_text="all"
    )


def among(labels: Ints, chosen: tuple[int, ...]) -> Bools:
    """Return which labels a setting such as `items` picks."""
    return np.isin(labels, chosen) if chosen else np.ones(len(labels), bool)


class _Layout:
    """What a metric has unless it declares these as settings. The summary shows them in columns of their own."""

    parameters: tuple[str, ...] = ()
    average: str | None = None
    by: str | None = None


@dataclass(frozen=True)
class Metric(_Layout, ABC):
    """One entry of a spec's `metrics`. A subclass states a `name`, and declares its settings as fields.

    A metric that is a mean over replications is simpler to write as a `Statistic`.
    """

    counts_failures: ClassVar[bool] = False
    """Whether it is about all fits, so that a contrast must not narrow it to those that converged."""

    spelled: tuple[str, ...] = field(default=(), kw_only=True, compare=False)
    """The settings that its rows state even at their defaults, as the spec lists several values of them."""

    @property
    @abstractmethod
    def name(self) -> str: ...

    @abstractmethod
    def rows(self, outcome: Outcome, cell: Sequence[Outcome]) -> Iterator[Row]:
        """Yield one fit's rows of the summary. `cell` has every fit to the same data, this one included."""

    def needs(self, scope: Scope) -> Iterable[Need]:
        return ()

    def check(self, given: Mapping[str, Field], scope: Scope) -> None:
        """Refuse settings that do not go together. `given` has them as they were written."""
        return

    @property
    def reads_scores(self) -> bool:
        """Whether its summary reads every person's score."""
        return False

    @property
    def names_parts(self) -> bool:
        """Whether its rows have names under `parameter` that only the records tell."""
        return False

    @property
    def is_likelihood(self) -> bool:
        """Whether its values compare only between fits to the same coding of the same data."""
        return False

    @property
    def test_settings(self) -> dict[str, Any]:
        """The `test` and `alpha` of a rate of rejection, by which a table or figure can choose it."""
        return {}

    @property
    def band_names(self) -> list[str]:
        return []

    @property
    def settings(self) -> dict[str, Setting]:
        """By the keys that users write."""
        return settings_of(type(self))

    def changing(self, values: Mapping[str, Any]) -> Self:
        """Return it with other values of its settings, given by their attributes."""
        return replace(self, **values)

    def changed(self) -> dict[str, Any]:
        """Return the settings that differ from their defaults or are `spelled`, by their attributes."""
        given = ((each, getattr(self, each.attribute)) for each in settings_of(type(self)).values())
        return {
            each.attribute: value for each, value in given if value != each.default or each.attribute in self.spelled
        }

    def stored(self) -> dict[str, Any]:
        """Return it as a manifest holds it."""
        return {"metric": self.name} | self.changed()

    @property
    def detail(self) -> str:
        """The settings that no other column of the summary shows, such as `alpha=0.01 test=s_x2`."""
        shown = ("parameters", "average", "by", "bands", "at")
        return " ".join(f"{key}={_spell(value)}" for key, value in self.changed().items() if key not in shown)


def _spell(value: Any) -> str:
    if not isinstance(value, tuple):
        return value if isinstance(value, str) else str(value).lower().removesuffix(".0")
    return "|".join(as_ranges(value) if all(isinstance(entry, int) for entry in value) else map(_spell, value))


def as_ranges(numbers: Sequence[int]) -> list[str]:
    """Shorten 1, 2, 3, 7 to `1-3` and `7`."""
    runs = np.split(np.array(numbers), np.flatnonzero(np.diff(numbers) != 1) + 1)
    return [f"{run[0]}-{run[-1]}" if len(run) > 1 else f"{run[0]}" for run in runs]
