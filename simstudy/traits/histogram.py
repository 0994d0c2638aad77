"""The empirical histogram: a free weight at each of many fixed nodes."""

import math
from dataclasses import dataclass

import numpy as np

from simstudy.arrays import Floats
from simstudy.parameters import Parameter
from simstudy.traits.density import Density
from simstudy.traits.distribution import Moments
from simstudy.traits.grid import Grid, Quadrature

NODES = Grid((96,), 4.8)
SMOOTHING = 0.3
"""The SD of the normal kernel that turns the weights into a curve."""


@dataclass(frozen=True)
class Histogram(Density):
    """The weights add up to 1, and give the trait mean 0 and SD 1 (Mislevy, 1984; Woods, 2007).

    The nodes are part of the model, so every grid gives the same quadrature.
    """

    name = "histogram"
    parameters = (
        Parameter("weight", "weight of a node", (0.0, 1.0), range(1, NODES.points[0] + 1), natural=(True, True)),
    )

    @property
    def dependent_values(self) -> int:
        return 3

    def start(self) -> Floats:
        return NODES.weights

    def reflected(self, values: Floats) -> Floats:
        return values[::-1]

    def quadrature(self, values: Floats, grid: Grid) -> Quadrature:
        return Quadrature(NODES.nodes, np.ascontiguousarray(values))

    def moments(self, values: Floats) -> Moments:
        return Moments(np.zeros(1), np.ones(1), np.eye(1))

    def curve(self, values: Floats, theta: Floats) -> Floats:
        """At the peak most weights are 0, so they are smoothed. The nodes are drawn in to keep the variance at 1."""
        distances = (theta[:, None] - NODES.nodes[0] * math.sqrt(1 - SMOOTHING**2)) / SMOOTHING
        return np.exp(-0.5 * distances**2) @ values / (SMOOTHING * math.sqrt(2 * math.pi))

    def log_density(self, values: Floats, theta: Floats) -> Floats:
        return np.log(self.curve(values, theta) + 1e-300)
