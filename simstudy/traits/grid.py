"""Equally spaced nodes for integrating over one or two standard normal traits."""

import math
from dataclasses import dataclass
from functools import cache, cached_property, lru_cache
from typing import NamedTuple

import numpy as np

from simstudy.arrays import Floats, Ints
from simstudy.compiled.lanes import LANES
from simstudy.traits.grid_kernels import largest_change

REACH = {1: 5.5, 2: 5.25}
WIDEST_SPACING = {1: 0.5, 2: 0.75}
SPACING_IN_SDS = 1.25
"""The error falls as exp(-2 pi^2 (posterior SD / spacing)^2), which is 3e-6 for a person at this ratio."""
MOST_POINTS = {1: 2048, 2: 128}


class Quadrature(NamedTuple):
    nodes: Floats
    """Shaped (traits, nodes)."""
    weights: Floats
    """They add up to 1."""


@dataclass(frozen=True)
class Grid:
    """Two traits get the nodes within a disc, and the first trait changes slowest."""

    points: tuple[int, ...]
    reach: float
    offset: float = 0.0
    """How far the nodes are shifted, in spacings."""

    @cached_property
    def spacing(self) -> Floats:
        return 2 * self.reach / np.array(self.points)

    @cached_property
    def nodes(self) -> Floats:
        """Shaped (traits, nodes)."""
        return np.ascontiguousarray(self._positions(np.array(np.unravel_index(self._kept, self.points))))

    @cached_property
    def weights(self) -> Floats:
        density = np.exp(-0.5 * (self.nodes**2).sum(axis=0))
        return density / density.sum()

    @cached_property
    def standard(self) -> Quadrature:
        return Quadrature(self.nodes, self.weights)

    @cached_property
    def rim(self) -> Floats:
        """A function of the nodes whose posterior mean gauges the mass beyond them."""
        width = 1.01 * self.spacing.max()
        outermost = np.linalg.norm(self.nodes, axis=0) > self.reach - width
        return outermost * (1.0 if len(self.points) == 1 else 1 / math.expm1(width * (self.reach - width / 2)))

    @cached_property
    def midpoints(self) -> "Grid":
        """The grid whose error is equal and opposite, so that the two together measure it."""
        return Grid(self.points, self.reach, 0.5)

    def coarser(self) -> "Grid":
        """The next grid with fewer nodes, or this one."""
        if len(self.points) == 1:
            points = max(self.points[0] * 7 // 8 // LANES, 2) * LANES
            return _grid((points,), max(self.reach * (points / self.points[0]) ** 0.5, 4.0))
        return _grid(tuple(max(points * 7 // 8, 7) for points in self.points), max(self.reach * 0.94, 4.0))

    @cached_property
    def neighbours(self) -> list[tuple[Ints, Ints]]:
        """For each trait, the nodes that persons are near, and the next ones along that trait."""
        if len(self.points) == 1:
            return [(np.arange(len(self._kept) - 1), np.arange(1, len(self._kept)))]
        inner = np.flatnonzero((self.nodes**2).sum(axis=0) < 2.5**2)
        return [(inner, np.searchsorted(self._kept, self._kept[inner] + step)) for step in (self.points[1], 1)]

    @cached_property
    def _kept(self) -> Ints:
        """The nodes within the reach, and the next nearest ones up to a multiple of LANES."""
        radii = np.linalg.norm(self._positions(np.indices(self.points).reshape(len(self.points), -1)), axis=0)
        return np.sort(np.argsort(radii, kind="stable")[: LANES * math.ceil((radii <= self.reach).sum() / LANES)])

    def _positions(self, indices: Ints) -> Floats:
        return (indices + 0.5 + self.offset) * self.spacing[:, None] - self.reach


def grid_with(spacing: Floats, reach: float | None = None) -> Grid:
    """Return the smallest grid with at most this spacing for each trait, as far as MOST_POINTS allows."""
    traits = len(spacing)
    reach = reach or REACH[traits]
    unit = LANES if traits == 1 else 1
    widest = WIDEST_SPACING[traits]
    wanted = (2 * reach / (step if step < widest else widest) for step in spacing.tolist())  # NaN gives the widest.
    return _grid(tuple(min(unit * math.ceil(points / unit - 1e-9), MOST_POINTS[traits]) for points in wanted), reach)


_grid = lru_cache(maxsize=256)(Grid)


@cache
def widest_grid(traits: int) -> Grid:
    return grid_with(np.ones(traits))


def spacing_for(table: Floats, response_rates: Floats, grid: Grid) -> Floats:
    """Return spacings that resolve the narrowest posterior, from the test information in `table`.

    The information is I = 4 sum over categories of (d sqrt(P) / d theta)^2, and the posterior SD is 1 / sqrt(1 + I).
    """
    roots = np.sqrt(table)
    changes = [largest_change(roots, response_rates, *pairs) for pairs in grid.neighbours]
    each = zip(changes, grid.spacing.tolist(), strict=True)
    return np.array([SPACING_IN_SDS / math.sqrt(1 + 4 * change / spacing**2) for change, spacing in each])
