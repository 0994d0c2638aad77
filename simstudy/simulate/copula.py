"""Correlated traits that each keep a distribution of their own (Cario and Nelson, 1997)."""

from functools import lru_cache

import numpy as np

from simstudy.arrays import Floats
from simstudy.distributions import Distribution
from simstudy.errors import InputError

NORMAL_SCORES = np.linspace(-7, 7, 2801)
CANDIDATES = np.sin(np.linspace(-np.pi / 2, np.pi / 2, 201))


def from_normal(distribution: Distribution, normal: Floats) -> Floats:
    """Return F^-1(Phi(z)) for each standard normal z, where F is the distribution function."""
    return np.interp(normal, NORMAL_SCORES, _quantiles(distribution))


@lru_cache(maxsize=64)
def _quantiles(distribution: Distribution) -> Floats:
    """At each of NORMAL_SCORES, by bisection. Chebyshev's inequality gives the first bracket."""
    from scipy.special import ndtr

    shares, (mean, sd) = ndtr(NORMAL_SCORES), distribution.moments()
    low, high = mean - sd / np.sqrt(shares), mean + sd / np.sqrt(ndtr(-NORMAL_SCORES))
    for _ in range(60):
        middle = (low + high) / 2
        below = distribution.cdf(middle) < shares
        low, high = np.where(below, middle, low), np.where(below, high, middle)
    return (low + high) / 2


def normal_correlations(distributions: list[Distribution], wanted: Floats) -> Floats:
    """Return the correlations of normal variables which `from_normal` turns into the `wanted` ones."""
    found = np.eye(len(wanted))
    for row, column in zip(*np.triu_indices(len(wanted), 1), strict=True):
        reached = _reached(distributions[row], distributions[column])
        if not reached[0] < wanted[row, column] < reached[-1]:
            raise InputError(f"traits of these shapes can correlate only from {reached[0]:.2f} to {reached[-1]:.2f}")
        found[row, column] = found[column, row] = np.interp(wanted[row, column], reached, CANDIDATES)
    if np.linalg.eigvalsh(found)[0] <= 1e-10:
        raise InputError("traits of these shapes cannot have all of these correlations together")
    return found


@lru_cache(maxsize=64)
def _reached(first: Distribution, second: Distribution) -> Floats:
    """Return the two traits' correlation for each normal correlation in CANDIDATES, by quadrature."""
    nodes = np.linspace(-6, 6, 241)
    weights = np.exp(-0.5 * nodes**2) / np.exp(-0.5 * nodes**2).sum()
    centred, others = (from_normal(each, nodes) for each in (first, second))
    centred, others = centred - weights @ centred, others - weights @ others
    partners = (from_normal(second, r * nodes[:, None] + np.sqrt(1 - r**2) * nodes) for r in CANDIDATES)
    covariances = np.array([(weights * centred) @ partner @ weights for partner in partners])
    return covariances / np.sqrt((weights @ centred**2) * (weights @ others**2))
