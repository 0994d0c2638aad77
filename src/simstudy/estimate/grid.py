"""Equally spaced nodes for integrating over a standard normal trait."""

import math
from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np

from simstudy.arrays import Floats
from simstudy.compiled.lanes import LANES

REACH = 5.5
WIDEST_SPACING = 0.5
SPACING_IN_SDS = 1.25
"""The error falls as exp(-2 pi^2 (posterior SD / spacing)^2), which is 3e-6 for a person at this ratio."""
MOST_NODES = 2048


@dataclass(frozen=True)
class Grid:
    points: int
    reach: float
    offset: float = 0.0
    """How far the nodes are shifted, in spacings."""

    @property
    def spacing(self) -> float:
        return 2 * self.reach / self.points

    @cached_property
    def nodes(self) -> Floats:
        """Shaped (traits, nodes)."""
        return ((np.arange(self.points) + 0.5 + self.offset) * self.spacing - self.reach)[None]

    @cached_property
    def weights(self) -> Floats:
        density = np.exp(-0.5 * (self.nodes**2).sum(axis=0))
        return density / density.sum()

    @cached_property
    def powers(self) -> Floats:
        """The functions of the nodes whose posterior means a fit needs: z, z^2 and being outermost."""
        outermost = np.abs(self.nodes).max(axis=0) > self.reach - 1.01 * self.spacing
        return np.vstack([self.nodes, self.nodes**2, outermost])

    @cached_property
    def midpoints(self) -> "Grid":
        """The grid whose error is equal and opposite, so that the two together measure it."""
        return Grid(self.points, self.reach, 0.5)


def grid_with(spacing: float, reach: float = REACH) -> Grid:
    points = LANES * math.ceil(2 * reach / min(spacing, WIDEST_SPACING) / LANES - 1e-9)
    return _grid(min(points, MOST_NODES), reach)


_grid = lru_cache(maxsize=64)(Grid)


def spacing_for(table: Floats, response_rates: Floats, grid: Grid) -> float:
    """Return a spacing that resolves the narrowest posterior, from the test information in `table`."""
    roots = np.sqrt(table)
    information = 4 * (response_rates @ (roots[:, 1:] - roots[:, :-1]) ** 2).max() / grid.spacing**2
    return SPACING_IN_SDS / math.sqrt(1 + information)
