"""The ways in which a spec gives a value for each item or person."""

from __future__ import annotations

import dataclasses
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.random import Generator

from simstudy.arrays import Floats, Ints
from simstudy.distributions import DISTRIBUTION, Distribution
from simstudy.fields import Field
from simstudy.settings import MAPPING, NUMBER, Choice, Number, ReadBy, changed_settings, setting

Entry = float | str | tuple[float, ...]


@dataclass(frozen=True)
class Value(ABC):
    origin: Field = dataclasses.field(compare=False, repr=False)

    @abstractmethod
    def draw(self, rng: Generator, widths: Ints) -> Floats:
        """Return a row for each item with `widths[item]` numbers, padded to the widest."""

    @abstractmethod
    def moments(self, count: int) -> tuple[Any, Any]:
        """Return the mean and SD of the population from which `count` values come."""

    @abstractmethod
    def content(self) -> Any: ...

    @property
    @abstractmethod
    def widths(self) -> set[int]:
        """The lengths of the rows that it states."""


@dataclass(frozen=True)
class Listed(Value):
    """Given entries, recycled over the items, and shuffled if asked. A constant is a list of one."""

    entries: tuple[Entry, ...]
    shuffled: bool = False

    def pick(self, rng: Generator, count: int) -> list[Any]:
        order = np.arange(count) % len(self.entries)
        return [self.entries[index] for index in (rng.permutation(order) if self.shuffled else order).tolist()]

    def draw(self, rng: Generator, widths: Ints) -> Floats:
        rows = np.full((len(widths), widths.max()), np.nan)
        for number, (entry, width) in enumerate(zip(self.pick(rng, len(widths)), widths, strict=True)):
            if isinstance(entry, tuple) and len(entry) != width:
                self.origin.fail(f"gives {len(entry)} numbers for item {number + 1}, which needs {width}.")
            rows[number, :width] = entry
        return rows

    def moments(self, count: int) -> tuple[Any, Any]:
        used = np.array(self.entries, dtype=float)[np.arange(count) % len(self.entries)]
        return used.mean(axis=0), used.std(axis=0)

    @property
    def widths(self) -> set[int]:
        return {len(entry) for entry in self.entries if isinstance(entry, tuple)}

    def content(self) -> Any:
        if len(set(self.entries)) == 1:
            return self.entries[0]
        return {"mix" if self.shuffled else "each": self.entries}


@dataclass(frozen=True)
class Gridded(Listed):
    """Fixed points, which the items or persons get in turn."""

    @property
    def points(self) -> tuple[float, ...]:
        return tuple(np.array(self.entries, float).tolist())

    def draw(self, rng: Generator, widths: Ints) -> Floats:
        return np.resize(self.points, len(widths))[:, None].repeat(widths.max(), axis=1)

    def content(self) -> Any:
        return {"grid": self.entries}


def _read_correlations(field: Field) -> tuple[tuple[str, float], ...]:
    given = field.mapping(map(str.lower, field.named()))
    return tuple(sorted((name, entry.number(-1, 1)) for name, entry in given.items() if entry.number()))


@dataclass(frozen=True)
class Drawn(Value):
    distribution: Distribution
    sort: str | None = setting(None, Choice(("increasing", "decreasing")), "Orders an item's draws.")
    spacing: float | None = setting(
        None, Number(), "An item gets one draw, and its values lie this far apart around it."
    )
    gap: Distribution | None = setting(
        None,
        DISTRIBUTION,
        "An item's first value is drawn, and each further one is the last plus a draw from this distribution.",
    )
    shared: float | None = setting(
        None,
        Number(0, 1),
        "An item's normal draws correlate this much, with each other and with its other parameters that have `shared`.",
    )
    correlated: tuple[tuple[str, float], ...] = setting(
        (),
        ReadBy(_read_correlations, MAPPING | {"additionalProperties": NUMBER}),
        "The correlation over items with other parameters, such as `{a: 0.4}`, or `{log_a: 0.4}` for a lognormal one.",
    )

    @property
    def draws_once(self) -> bool:
        """Whether all of an item's values follow from a first draw."""
        return self.spacing is not None or self.gap is not None

    def draw(self, rng: Generator, widths: Ints) -> Floats:
        if self.correlated:
            self.origin.get("correlated").fail("applies only to the parameters of a condition's items. Remove it.")
        width = self.distribution.width
        if width and (widths != width).any():
            entries = "components" if self.origin.has("components") else "means"
            self.origin.fail(f"has {width} {entries}, but must have {widths[widths != width][0]} here.")
        columns = 1 if self.draws_once else int(widths.max())
        return self.laid_out(self.distribution.draw(rng, (len(widths), columns)), rng, widths)

    def laid_out(self, rows: Floats, rng: Generator, widths: Ints) -> Floats:
        """Return each item's values, given its draws from the distribution."""
        widest = int(widths.max())
        if self.spacing is not None:
            rows = rows + self.spacing * (np.arange(widest) - (widths[:, None] - 1) / 2)
        if self.gap:
            rows = np.hstack([rows, self.gap.draw(rng, (len(widths), widest - 1))]).cumsum(axis=1)
        if self.sort:
            sign = 1 if self.sort == "increasing" else -1
            rows = sign * np.sort(np.where(np.arange(widest) < widths[:, None], sign * rows, np.nan), axis=1)
        return rows

    def moments(self, count: int) -> tuple[Any, Any]:
        return self.distribution.moments()

    @property
    def widths(self) -> set[int]:
        return {self.distribution.width} if self.distribution.width else set()

    def content(self) -> Any:
        correlated = {"correlated": dict(self.correlated)} if self.correlated else {}
        return self.distribution.content() | changed_settings(self) | correlated
