"""The root integrated squared error of response curves."""

from functools import lru_cache
from typing import NamedTuple, Self

import numpy as np

from simstudy.arrays import Floats
from simstudy.streams import sobol_normals

MANY_TRAIT_POINTS = 512


class RiseGrid(NamedTuple):
    points: int
    reach: float
    density: str

    @classmethod
    def from_token(cls, token: str) -> Self:
        _, points, reach, density = token.split()
        return cls(int(points), float(reach), density)

    def token(self) -> str:
        return f"rise {self.points} {float(self.reach)} {self.density}"


@lru_cache(maxsize=16)
def nodes_and_weights(grid: RiseGrid, traits: int) -> tuple[Floats, Floats]:
    if traits > 2:  # A full grid would be too large.
        from scipy.special import ndtr

        nodes = sobol_normals(traits, MANY_TRAIT_POINTS).T
        nodes = nodes if grid.density == "normal" else grid.reach * (2 * ndtr(nodes) - 1)
        return nodes, np.full(MANY_TRAIT_POINTS, 1 / MANY_TRAIT_POINTS)
    axis = np.linspace(-grid.reach, grid.reach, grid.points)
    nodes = np.stack(np.meshgrid(*[axis] * traits, indexing="ij")).reshape(traits, -1)
    weights = np.exp(-0.5 * (nodes**2).sum(axis=0) * (grid.density == "normal"))
    return nodes, weights / weights.sum()


def rise(estimated: Floats, true: Floats, weights: Floats) -> Floats:
    """Return sqrt(sum_q w_q (estimated - true)^2) for each curve; the last axis runs over the nodes."""
    return np.sqrt((estimated - true) ** 2 @ weights)
