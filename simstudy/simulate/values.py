"""The ways in which a spec gives a value for each item or person."""

from __future__ import annotations

import dataclasses
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.random import Generator

from simstudy.arrays import Floats, Ints
from simstudy.distributions import Distribution
from simstudy.fields import Field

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
class Drawn(Value):
    distribution: Distribution
    sort: str | None = None
    spacing: float | None = None
    """If set, an item gets one draw, and its values lie this far apart around it."""
    shared: float | None = None
    """The correlation of an item's normal values with each other, and with its other values that have one."""

    def draw(self, rng: Generator, widths: Ints) -> Floats:
        widest = int(widths.max())
        if self.distribution.width and (widths != self.distribution.width).any():
            needed = widths[widths != self.distribution.width][0]
            self.origin.fail(f"has {self.distribution.width} means, but must have {needed} here.")
        if self.spacing is None:
            rows = self.distribution.draw(rng, (len(widths), widest))
        else:
            steps = np.arange(widest) - (widths[:, None] - 1) / 2
            rows = self.distribution.draw(rng, (len(widths), 1)) + self.spacing * steps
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
        given = {"sort": self.sort, "spacing": self.spacing, "shared": self.shared}
        return self.distribution.content() | {key: value for key, value in given.items() if value is not None}
