"""Correlated variables that each keep a distribution of their own (Cario and Nelson, 1997)."""

from collections.abc import Iterable
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from simstudy.arrays import Floats
from simstudy.distributions import Distribution
from simstudy.errors import InputError

CANDIDATES = np.sin(np.linspace(-np.pi / 2, np.pi / 2, 201))


class Pair(NamedTuple):
    row: int
    column: int
    first: Distribution
    second: Distribution
    correlation: float
    """Pearson's, of variables with these distributions."""


def copula_factor(size: int, pairs: Iterable[Pair], what: str) -> Floats:
    """Return the Cholesky factor for normal variables which `from_normal` turns into the wanted correlations.

    Those of the pairs that are not listed are 0. `what` names the variables in an error.
    """
    found = np.eye(size)
    for row, column, first, second, wanted in pairs:
        reached = _reached(first, second)
        if not reached[0] < wanted < reached[-1]:
            raise InputError(f"{what} of these shapes can correlate only from {reached[0]:.2f} to {reached[-1]:.2f}")
        found[row, column] = found[column, row] = np.interp(wanted, reached, CANDIDATES)
    if np.linalg.eigvalsh(found)[0] <= 1e-10:
        raise InputError(f"{what} of these shapes cannot have all of these correlations together")
    return np.linalg.cholesky(found)


@lru_cache(maxsize=64)
def _reached(first: Distribution, second: Distribution) -> Floats:
    """Return the two variables' correlation for each normal correlation in CANDIDATES, by quadrature."""
    nodes = np.linspace(-6, 6, 241)
    weights = np.exp(-0.5 * nodes**2) / np.exp(-0.5 * nodes**2).sum()
    centred, others = (each.from_normal(nodes) for each in (first, second))
    centred, others = centred - weights @ centred, others - weights @ others
    partners = (second.from_normal(r * nodes[:, None] + np.sqrt(1 - r**2) * nodes) for r in CANDIDATES)
    covariances = np.array([(weights * centred) @ partner @ weights for partner in partners])
    return covariances / np.sqrt((weights @ centred**2) * (weights @ others**2))
