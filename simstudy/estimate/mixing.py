"""Rank-normalised split R-hat and bulk ESS (Vehtari, Gelman, Simpson, Carpenter and Burkner, 2021)."""

import numpy as np

from simstudy.arrays import Floats
from simstudy.estimate.sampler_kernels import place_scores


def rhat_and_ess(draws: Floats) -> tuple[Floats, Floats]:
    """`draws` is shaped (iterations, chains, values)."""
    half = len(draws) // 2
    split = np.ascontiguousarray(np.concatenate([draws[:half], draws[-half:]], axis=1).T)
    bulk, folded = _normal_scores(split)
    return np.maximum(_rhat(bulk), _rhat(folded)), _ess(bulk)


def _normal_scores(chains: Floats) -> Floats:
    """Return those of the draws, and those of their distances from the median."""
    from scipy.special import ndtri

    flat = chains.reshape(len(chains), -1)
    scores = ndtri((np.arange(flat.shape[1]) + 0.625) / (flat.shape[1] + 0.25))
    return place_scores(flat, flat.argsort(axis=1), scores).reshape(2, *chains.shape)


def _variances(chains: Floats) -> tuple[Floats, Floats]:
    """Normal scores have a mean of 0, so their sums of squares lose no precision."""
    length = chains.shape[2]
    means = chains @ np.full(length, 1 / length)
    within = (np.vecdot(chains, chains) - length * means**2).mean(axis=1) / (length - 1)
    return within, within * (1 - 1 / length) + means.var(axis=1, ddof=1)


def _rhat(chains: Floats) -> Floats:
    """sqrt(((n - 1) W / n + B) / W), for n draws, the mean variance W in chains and the variance B of their means."""
    within, pooled = _variances(chains)
    return np.sqrt(pooled / within)


def _ess(chains: Floats) -> Floats:
    """draws / (1 + 2 sum of the autocorrelations), summed by Geyer's (1992) initial monotone sequence."""
    length, count = chains.shape[2], chains[0].size
    spectrum = np.fft.rfft(chains - chains.mean(axis=2, keepdims=True), 2 * length)
    covariance = np.fft.irfft((spectrum.real**2 + spectrum.imag**2).mean(axis=1))[:, : length // 2 * 2] / length
    within, pooled = _variances(chains)
    correlation = 1 - (within[:, None] - covariance) / pooled[:, None]
    correlation[:, 0] = 1
    # The last few lags rest on too few products. The sum ends with the even half of the first pair left out.
    pairs = np.minimum.accumulate(correlation[:, ::2] + correlation[:, 1::2], axis=1)
    used = (pairs > 0) & (2 * np.arange(pairs.shape[1]) < length - 5)
    last = np.maximum(correlation[np.arange(len(pairs)), 2 * used.sum(axis=1)], 0)
    return count / np.maximum(2 * (pairs * used).sum(axis=1) + last - 1, 1 / np.log10(count))
