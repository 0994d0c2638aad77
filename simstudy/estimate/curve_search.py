"""Look for the peaks of a Davidian curve's likelihood with the items held, from many starts at once."""

from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from simstudy.arrays import Floats
from simstudy.estimate.grid_likelihood import GroupLikelihood
from simstudy.traits.davidian import Davidian
from simstudy.traits.grid import Grid

NODES = Grid((64,), 6.5)
STRATUM_WIDTH = 0.15
STEP = 1e-6
MOST_STEPS = 40
TOLERANCE = 0.01
PATIENCE = 10
"""A climb is given up if this many times its last gain would still leave it out of reach."""
SAME_CURVE = 0.1
"""In standard errors."""


class Curve(NamedTuple):
    log_likelihood: float
    """Up to a constant."""
    point: Floats
    """The shape, and then the mean and the log SD, on the scale on which the normal trait is standard."""
    information: Floats


class CurveSearch:
    """Persons with nearly the same posterior mean under a normal trait form a stratum, and share their mean posterior.

    That makes a curve's likelihood cheap, whatever the number of persons, and it is exact to first order.
    """

    def __init__(self, density: Davidian, normal: GroupLikelihood, values: Floats, moves_scale: bool) -> None:
        """Unless it `moves_scale`, every curve keeps the normal trait's mean and SD."""
        self.density, self._moving = density, density.degree + 2 * moves_scale
        nodes, edges = NODES.nodes[0], np.arange(-NODES.reach, NODES.reach, STRATUM_WIDTH)
        pooled = np.zeros((len(edges) + 1, len(nodes)))
        for _, posteriors in normal.posteriors(values, NODES):
            strata, members = np.unique(np.searchsorted(edges, posteriors @ nodes), return_inverse=True)
            pooled[strata] += (np.arange(len(strata))[:, None] == members) @ posteriors
        pooled = pooled[pooled.any(axis=1)]
        self._sizes = pooled.sum(axis=1)
        self._likelihoods = (pooled / self._sizes[:, None] / NODES.weights * NODES.spacing).T

    def peaks(self, starts: int, margin: float, rng: Generator) -> list[Curve]:
        """Return the different peaks that are within `margin` of the highest, which comes first."""
        points = self._starts(starts, rng)
        heights, gradients, information = self._at(points)
        damping, rows = np.full(starts, 0.01 * self._sizes.sum()), np.arange(starts)
        # Marquardt's method, with the cross-product of the strata's gradients as the information.
        for _ in range(MOST_STEPS):
            damped = information[rows] + damping[rows, None, None] * np.eye(self._moving)
            steps = np.linalg.solve(damped, gradients[rows, :, None])[..., 0]
            trials = points[rows]
            trials[:, : self._moving] += steps
            found = self._at(trials)
            rose, promised = found[0] > heights[rows], (steps * gradients[rows]).sum(axis=1)
            for kept, new in zip((points, heights, gradients, information), (trials, *found), strict=True):
                kept[rows[rose]] = new[rose]
            damping[rows] *= np.where(rose, 0.2, 8.0)
            rows = rows[(promised > TOLERANCE) & (heights[rows] + PATIENCE * promised > heights.max() - margin)]
            if not len(rows):
                break
        return self._different(points, heights, information, margin)

    def _starts(self, count: int, rng: Generator) -> Floats:
        """The coefficients are uniform on their sphere, since the highest peak is often far from the normal curve."""
        coefficients = rng.standard_normal((count, self.density.degree + 1))
        coefficients /= np.linalg.norm(coefficients, axis=1, keepdims=True)
        return np.pad(coefficients[:, 1:] / (1 + np.abs(coefficients[:, :1])), ((0, 0), (0, 2)))

    def _log_likelihoods(self, points: Floats) -> Floats:
        """Shaped (points, strata)."""
        sd = np.exp(points[:, -1:])
        curves = self.density.curve(points[:, :-2], (NODES.nodes - points[:, -2:-1]) / sd)
        return np.log(curves @ self._likelihoods / sd + 1e-300)

    def _at(self, points: Floats) -> tuple[Floats, Floats, Floats]:
        """Return the log-likelihood, its gradient and the information at each point."""
        nudged = points[:, None] + STEP * np.eye(self._moving + 1, points.shape[1], -1)
        of_strata = self._log_likelihoods(nudged.reshape(-1, points.shape[1])).reshape(*nudged.shape[:2], -1)
        slopes = (of_strata[:, 1:] - of_strata[:, :1]) / STEP
        return of_strata[:, 0] @ self._sizes, slopes @ self._sizes, slopes * self._sizes @ slopes.mT

    def _different(self, points: Floats, heights: Floats, information: Floats, margin: float) -> list[Curve]:
        order = np.argsort(-heights)[: (heights >= np.nanmax(heights) - margin).sum()]
        fitted = self._log_likelihoods(points[order])
        kept: list[int] = []
        for row in range(len(order)):
            if ((fitted[kept] - fitted[row]) ** 2 @ self._sizes > SAME_CURVE**2).all():
                kept.append(row)
        return [Curve(heights[row], points[row], information[row]) for row in order[kept]]
