"""Persons in bands of the true value of a trait."""

from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Self

import numpy as np

from simstudy.arrays import Floats, Ints
from simstudy.fields import Field
from simstudy.metrics.need import Need
from simstudy.settings import Kind, ListOf, Number, Schema

MOST_BANDS = 100


@dataclass(frozen=True)
class Cuts(Kind):
    """A number of bands of equal size, or cut points."""

    def read(self, field: Field) -> tuple[float, ...] | int:
        if isinstance(field.value, str):
            return field.integer(2, MOST_BANDS)
        cuts = tuple(entry.number() for entry in field.entries())
        if len(cuts) > MOST_BANDS or any(low >= high for low, high in pairwise(cuts)):
            field.refuse(f"a number of groups, or up to {MOST_BANDS} cut points in rising order")
        return cuts

    def schema(self) -> Schema:
        return ListOf(Number()).schema()


@dataclass(frozen=True)
class Bands(Need):
    """The need is for the tallies of each band."""

    name = "bands"
    trait: str = ""
    cuts: tuple[float, ...] | int = 0

    def standardised(self, mean: float, sd: float) -> Self:
        """Return the same bands for a trait that has been standardised. Cut points are on the generating scale."""
        return self if isinstance(self.cuts, int) else replace(self, cuts=tuple((c - mean) / sd for c in self.cuts))

    def assign(self, true: Floats) -> Ints:
        if isinstance(self.cuts, int):
            return np.argsort(np.argsort(true, kind="stable")) * self.cuts // len(true)
        return np.searchsorted(self.cuts, true, side="right")

    def names(self) -> list[str]:
        if isinstance(self.cuts, int):
            return [f"{self.trait} group {band + 1} of {self.cuts}" for band in range(self.cuts)]
        edges = [-np.inf, *self.cuts, np.inf]
        return [f"{self.trait} in [{low:g}, {high:g})" for low, high in pairwise(edges)]
