"""The covariance of the residual moments under any gaps, as a product that costs patterns times moments."""

import numpy as np

from simstudy.arrays import MISSING, Floats, answer_patterns
from simstudy.diagnose.moments import Moments
from simstudy.diagnose.reduced_moments import Basis

PATTERNS_AT_ONCE = 256


class Covariance:
    """V(ab, cd) adds up A + W C W' over the persons who have all four features, and divides by n_ab n_cd.

    See `reduced_moments` for A, W and C. Each pattern of gaps has a matrix H of its own, in single precision.
    """

    def __init__(self, moments: Moments, basis: Basis) -> None:
        from scipy.linalg import block_diag

        self._moments, functions = moments, np.vstack([basis.functions[-basis.needed :], moments.means[-1]])
        self._loadings = block_diag(basis.loadings[:, -basis.needed :], 1.0).astype(np.float32)
        self._within = [(features, block.astype(np.float32)) for features, block in moments.within_blocks(functions)]
        products = (functions[:, None] * functions).reshape(-1, len(moments.weights))
        self._between = np.cov(products, aweights=moments.weights, bias=True).astype(np.float32) / 4
        patterns, pattern = answer_patterns(moments.group.responses != MISSING)
        self._given = np.vstack([patterns.T, patterns.any(axis=1)])[moments.owners].astype(np.float32)
        self._counts = np.bincount(pattern).astype(np.float32)

    def times(self, weights: Floats) -> Floats:
        """Multiply a symmetric matrix over the features by V."""
        moments, loadings = self._moments, self._loadings
        weights, half = weights / moments.persons, np.zeros(weights.shape)
        half[:-1, :-1] = moments.by_blocks(moments.within_both[:-1, :-1], weights) * moments.persons[:-1, :-1] / 2
        (features, functions), weights = loadings.shape, weights.astype(np.float32)
        for start in range(0, len(self._counts), PATTERNS_AT_ONCE):
            patterns = slice(start, start + PATTERNS_AT_ONCE)
            given = self._given[:, None, patterns]
            their_loadings = (loadings[..., None] * given).reshape(features, -1)
            sums = (weights @ their_loadings).reshape(features, functions, -1)
            sums *= given
            of_functions = (loadings.T @ sums.reshape(features, -1)).reshape(functions**2, -1)
            covaried = (loadings @ (self._between @ of_functions).reshape(functions, -1)).reshape(sums.shape)
            for rows, block in self._within:
                covaried[rows] += (block @ sums[rows].reshape(len(block), -1)).reshape(-1, *sums.shape[1:])
            covaried *= given * self._counts[patterns]
            half += covaried.reshape(features, -1) @ their_loadings.T
        return (half + half.T) / moments.persons * moments.used
