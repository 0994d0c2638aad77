"""A general trait with a specific one for each cluster of items, and the grid that integrates over them."""

import math
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import Self

import numpy as np

from simstudy.arrays import Floats
from simstudy.compiled.lanes import LANES
from simstudy.traits.grid import REACH, Grid, Quadrature
from simstudy.traits.normal import NormalTraits

SPECIFIC = "specific"
FINER = 1.3
MOST_GENERAL_POINTS, MOST_SPECIFIC_POINTS = 512, 128


@dataclass(frozen=True)
class ClusteredTraits(NormalTraits):
    """The first trait is the general one. The others are standard normal in every group, and all are independent."""

    @cached_property
    def general(self) -> NormalTraits:
        return NormalTraits(self.traits[:1], stated=self.stated)

    @property
    def moment_names(self) -> list[str]:
        return self.general.moment_names

    def across_groups(self) -> tuple[Self, Floats]:
        freed, reference = self.general.across_groups()
        return replace(self, stated=freed.stated), reference

    def place(self, values: Floats, standard: Floats) -> Floats:
        """The rows of `standard` after the first may be all specific traits, or one that stands for each of them."""
        return standard if self.is_standard else np.vstack([self.general.place(values, standard[:1]), standard[1:]])

    def quadrature(self, values: Floats, grid: Grid) -> Quadrature:
        return Quadrature(self.place(values, grid.nodes), grid.weights)


@dataclass(frozen=True, kw_only=True)
class ProductGrid(Grid):
    """Each node of the general trait, whose axis the inherited fields describe, with each of a specific trait.

    The general trait changes fastest.
    """

    specific: Grid

    @cached_property
    def general(self) -> Grid:
        return Grid(self.points, self.reach, self.offset)

    @cached_property
    def nodes(self) -> Floats:
        return np.reshape(np.meshgrid(self.general.nodes[0], self.specific.nodes[0]), (2, -1))

    @cached_property
    def weights(self) -> Floats:
        return np.outer(self.specific.weights, self.general.weights).ravel()

    @property
    def midpoints_of_axes(self) -> tuple["ProductGrid", "ProductGrid"]:
        """The grids in which the general axis, or else the specific one, is shifted by half a spacing."""
        return product_of(self.general.midpoints, self.specific), product_of(self.general, self.specific.midpoints)

    def wider(self) -> "ProductGrid":
        """Return the grid with a few more nodes at each end of both axes."""
        return product_of(_extended(self.general, LANES), _extended(self.specific, 4))

    def finer(self, general: bool, specific: bool) -> "ProductGrid":
        return product_of(
            _finer(self.general, LANES, MOST_GENERAL_POINTS) if general else self.general,
            _finer(self.specific, 1, MOST_SPECIFIC_POINTS) if specific else self.specific,
        )

    def coarser(self) -> "ProductGrid":
        points = max(self.specific.points[0] * 7 // 8, 7)
        return product_of(self.general.coarser(), Grid((points,), max(self.specific.reach * 0.94, 4.0)))


@lru_cache(maxsize=256)
def product_of(general: Grid, specific: Grid) -> ProductGrid:
    return ProductGrid(general.points, general.reach, general.offset, specific=specific)


COARSEST_PRODUCT = product_of(Grid((24,), REACH[1]), Grid((14,), REACH[2]))


def _extended(axis: Grid, added: int) -> Grid:
    return Grid((axis.points[0] + added,), axis.reach * (1 + added / axis.points[0]))


def _finer(axis: Grid, unit: int, most: int) -> Grid:
    (points,) = axis.points
    return axis if points >= most else Grid((min(unit * math.ceil(FINER * points / unit), most),), axis.reach)
