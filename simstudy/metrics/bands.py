"""Persons in bands of the true value of a trait."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Self

import numpy as np

from simstudy.arrays import Floats, Ints
from simstudy.fields import Field
from simstudy.metrics.need import Need
from simstudy.metrics.truth import Truth
from simstudy.settings import Kind, ListOf, Number, Schema
from simstudy.simulate.generator import Condition

MOST_BANDS = 100
MOST_POINTS = 201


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


def grid_points(conditions: Iterable[Condition]) -> tuple[float, ...]:
    """Return the points at which persons stand, if all are on grids and the points are few enough to be bands."""
    grids = [group.traits.grid for condition in conditions for group in condition.each_group]
    points = sorted({point for grid in grids for point in grid})
    return tuple(points) if all(grids) and len(points) <= MOST_POINTS else ()


@dataclass(frozen=True)
class Bands(Need):
    """The need is for the tallies of each band."""

    name = "bands"
    trait: str = ""
    cuts: tuple[float, ...] | int = 0
    at: tuple[float, ...] = ()
    """Points of a grid, in place of cuts. A band is the persons at one point."""

    def standardised(self, mean: float, sd: float) -> Self:
        """Return the same bands for a trait that has been standardised. They are stated on the generating scale."""
        cuts = self.cuts if isinstance(self.cuts, int) else tuple((cut - mean) / sd for cut in self.cuts)
        return replace(self, cuts=cuts, at=tuple((point - mean) / sd for point in self.at))

    def assign(self, true: Floats) -> Ints:
        """Return each person's band from 0, or -1 for none."""
        if self.at:
            matches = np.isclose(true[:, None], self.at, rtol=0, atol=1e-6)
            return np.where(matches.any(axis=1), matches.argmax(axis=1), -1)
        if isinstance(self.cuts, int):
            return np.argsort(np.argsort(true, kind="stable")) * self.cuts // len(true)
        # With so few cuts, comparing with each is quicker than a search.
        return len(self.cuts) - (true < np.array(self.cuts)[:, None]).sum(axis=0, dtype=np.int8)

    def of_persons(self, truth: Truth) -> Ints:
        """Return the band of each person of a replication."""
        return self.standardised(*truth.origin_and_unit(self.trait)).assign(truth.traits[self.trait])

    def names(self) -> list[str]:
        if self.at:
            return [f"{self.trait} = {point:g}" for point in self.at]
        if isinstance(self.cuts, int):
            return [f"{self.trait} group {band + 1} of {self.cuts}" for band in range(self.cuts)]
        edges = [-np.inf, *self.cuts, np.inf]
        return [f"{self.trait} in [{low:g}, {high:g})" for low, high in pairwise(edges)]
