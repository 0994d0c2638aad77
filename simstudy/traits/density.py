"""A distribution of one trait that is known through its density alone."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from numpy.random import Generator

from simstudy.arrays import Floats
from simstudy.traits.distribution import Moments, NodeGradient, TraitDistribution
from simstudy.traits.grid import Grid, Quadrature

FINE_GRID = Grid((2048,), 8.0)
STEP = 1e-5


@dataclass(frozen=True)
class Density(TraitDistribution, ABC):
    """A subclass gives its `name`, `parameters`, `start` and `log_density`, and all else follows numerically.

    The items' parameters are on the density's scale, so it should have mean 0 and SD 1 at any values.
    """

    name: ClassVar[str]
    """What a fit's `density` calls it."""

    @abstractmethod
    def log_density(self, values: Floats, theta: Floats) -> Floats:
        """Return the log density, up to a constant, at each of the points `theta`."""

    def curve(self, values: Floats, theta: Floats) -> Floats:
        """Return the density at each of the points `theta`."""
        on_grid = self.log_density(values, FINE_GRID.nodes[0])
        area = np.exp(on_grid - on_grid.max()).sum() * FINE_GRID.spacing[0]
        return np.exp(self.log_density(values, theta) - on_grid.max()) / area

    def reflected(self, values: Floats) -> Floats:
        """Return the values of the density of -theta, or NaN if they are not known."""
        return np.full(self.width, np.nan)

    def quadrature(self, values: Floats, grid: Grid) -> Quadrature:
        return Quadrature(grid.nodes, np.exp(self._log_weights(values, grid)))

    def gradient(self, values: Floats, grid: Grid, at_nodes: NodeGradient) -> Floats:
        """d log L / d value = sum over nodes q of n_q d log w_q / d value, for n_q expected persons and weights w_q."""
        return self._weight_slopes(values, grid) @ at_nodes.in_log_weight()

    def information(self, values: Floats) -> Floats:
        return self._weight_slopes(values, FINE_GRID) ** 2 @ self.quadrature(values, FINE_GRID).weights

    def moments(self, values: Floats) -> Moments:
        nodes, weights = self.quadrature(values, FINE_GRID)
        mean = nodes @ weights
        return Moments(mean, np.sqrt((nodes - mean) ** 2 @ weights), np.eye(1))

    def draw(self, values: Floats, rng: Generator, persons: int) -> Floats:
        nodes, weights = self.quadrature(values, FINE_GRID)
        return np.interp(rng.random((persons, 1)), np.cumsum(weights) - weights / 2, nodes[0])

    def _log_weights(self, values: Floats, grid: Grid) -> Floats:
        log_density = self.log_density(values, grid.nodes[0])
        log_density = log_density - log_density.max()
        return log_density - np.log(np.exp(log_density).sum())

    def _weight_slopes(self, values: Floats, grid: Grid) -> Floats:
        """Return d log w / d value, shaped (values, nodes), by central differences."""
        slopes = np.empty((self.width, len(grid.weights)))
        for row, nudge in enumerate(STEP * np.eye(self.width)):
            slopes[row] = self._log_weights(values + nudge, grid) - self._log_weights(values - nudge, grid)
        return slopes / (2 * STEP)
