"""Rank-normalised split R-hat and bulk ESS (Vehtari, Gelman, Simpson, Carpenter and Burkner, 2021)."""

import numpy as np

from simstudy.arrays import Floats
from simstudy.estimate.mixing_kernels import diagnose

VALUES_AT_ONCE = 64
"""Their draws then stay in the cache."""


def rhat_and_ess(draws: Floats) -> tuple[Floats, Floats]:
    """`draws` is shaped (iterations, chains, values). A value that never varies gets NaN."""
    from scipy.special import ndtri

    half, chains = len(draws) // 2, 2 * draws.shape[1]
    count, found = half * chains, np.empty((draws.shape[2], 2))
    scores = ndtri((np.arange(1, count + 0.5, 0.5) - 3 / 8) / (count + 1 / 4))
    for first in range(0, len(found), VALUES_AT_ONCE):
        some = slice(first, first + VALUES_AT_ONCE)
        split = np.concatenate([draws[:half, :, some], draws[-half:, :, some]], axis=1)
        by_value = np.ascontiguousarray(split.reshape(count, -1).T)
        diagnose(by_value, by_value.argsort(axis=1), scores, chains, found[some])
    return found[:, 0], found[:, 1]
