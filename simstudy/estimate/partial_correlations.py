"""Coordinates in which a sampler cannot leave the possible correlation matrices.

The partial correlation of traits k < j, given the traits before k, may lie anywhere from -1 to 1, whatever the others
are (Lewandowski, Kurowicka and Joe, 2009). In the correlations themselves, a singular matrix is a wall that stops
trajectories however short their steps are.
"""

import copy
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from simstudy.arrays import Floats, Ints
from simstudy.distributions import Density
from simstudy.distributions.base import Shape
from simstudy.distributions.multivariate import Lkj
from simstudy.estimate import partial_kernels as kernels
from simstudy.estimate.objective import STEP, Objective
from simstudy.estimate.parameter_table import ParameterTable
from simstudy.estimate.priors import LogPrior, Prior
from simstudy.estimate.whitening import Mapped, Whitening
from simstudy.traits.normal import CORRELATION


def lkj_shape(parameters: ParameterTable, priors: tuple[Prior, ...]) -> float | None:
    """Return eta if whole matrices are estimated under an LKJ prior, or a flat one, which is that with an eta of 1."""
    positions = _positions(parameters)
    density = next((prior.density for prior in priors if prior.parameter == CORRELATION), Lkj())
    if not positions.size or parameters.labels.fixed[positions].any() or not isinstance(density, Lkj):
        return None
    matrices = np.unique(parameters.slots_of(positions.ravel()).reshape(positions.shape), axis=0)
    return density.eta if len(np.unique(matrices)) == matrices.size else None


def with_correlation_prior(priors: tuple[Prior, ...], density: Density | None) -> tuple[Prior, ...]:
    others = tuple(prior for prior in priors if prior.parameter != CORRELATION)
    return (*others, Prior(CORRELATION, density)) if density else others


class PartialWhitening(Whitening):
    """It whitens the partial correlations, and then turns them into correlations.

    Its log Jacobian includes the log of the LKJ prior, since the two have one form.
    """

    def __init__(self, objective: Objective, free: Floats, gradient: Floats, information: Floats, eta: float) -> None:
        """`gradient` and `information` are also without the LKJ prior."""
        parameters, self._traits = objective.parameters, objective.bound_model.trait_count
        self._positions = _positions(parameters)
        powers = eta - 1 + (self._traits - 2 - np.triu_indices(self._traits, 1)[0]) / 2
        self._hump = _Hump(np.outer(parameters.distinct[self._positions[:, 0]], powers))  # A shared matrix counts once.
        values, free, slopes = parameters.values(free), free.copy(), np.eye(len(free))
        for positions, row in zip(self._positions, parameters.by_group(values), strict=True):
            slots, partial = parameters.slots_of(positions), _partial(objective.bound_model.moments(row).correlation)
            nudged = kernels.correlations(partial + STEP * np.eye(len(partial)), self._traits)[0]
            free[slots], slopes[np.ix_(slots, slots)] = partial, (nudged - values[positions]).T / STEP
        of_partial = copy.copy(objective)
        priors = with_correlation_prior(objective.prior.priors, _Hump(powers))
        of_partial.prior = LogPrior(priors, parameters, objective.prior.measure)
        super().__init__(of_partial, free, gradient @ slopes, slopes.T @ information @ slopes)

    def __call__(self, z: Floats) -> Mapped:
        values, log_jacobian, pull_whitening = super().__call__(z)
        shape = len(z), *self._positions.shape
        partial = values[:, self._positions].reshape(-1, shape[2])
        correlations, roots = kernels.correlations(partial, self._traits)
        values[:, self._positions] = correlations.reshape(shape)
        volumes, by_volumes = self._hump.log_density(partial.reshape(shape))

        def pullback(by_value: Floats) -> Floats:
            by_partial = kernels.pull_back(partial, roots, by_value[:, self._positions].reshape(partial.shape))
            by_value = by_value.copy()
            by_value[:, self._positions] = by_partial.reshape(shape) + by_volumes
            return pull_whitening(by_value)

        return values, log_jacobian + volumes.sum(axis=(1, 2)), pullback


@dataclass(frozen=True)
class _Hump(Density):
    """Proportional to (1 - p^2)^power. Under an LKJ prior the partial correlations have such densities."""

    powers: Floats

    @property
    def support(self) -> tuple[float, float]:
        return -1.0, 1.0

    def log_density(self, x: Floats) -> tuple[Floats, Floats]:
        rest = 1 - x * x
        return self.powers * np.log(rest), -2 * self.powers * x / rest

    def draw(self, rng: Generator, shape: Shape) -> Floats:
        return 2 * rng.beta(self.powers + 1, self.powers + 1, shape) - 1

    def moments(self) -> tuple[float, Floats]:
        return 0.0, 1 / np.sqrt(2 * self.powers + 3)


def _positions(parameters: ParameterTable) -> Ints:
    """Of the correlations among the values, with a row for each group."""
    return np.flatnonzero(parameters.labels.name == CORRELATION).reshape(parameters.groups, -1)


def _partial(correlation: Floats) -> Floats:
    root = np.linalg.cholesky(correlation)
    remaining = np.cumsum(root[:, ::-1] ** 2, axis=1)[:, ::-1]
    pairs = np.triu_indices(len(root), 1)
    return root.T[pairs] / np.sqrt(remaining.T[pairs])
