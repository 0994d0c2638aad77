"""Thresholds and polychoric correlations of ordered variables, by two-step maximum likelihood (Olsson, 1979)."""

import numpy as np

from simstudy.arrays import Floats, Ints

_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(20)
FARTHEST = 7.0


def polychorics(levels: Ints, count: int) -> tuple[Floats, Floats]:
    """`levels` is shaped (persons, variables), from 0 to `count` - 1, and negative where missing.

    Return thresholds shaped (variables, count - 1) and the upper triangle of the correlations. A threshold with
    nobody on one side, and a correlation that nothing informs, are NaN.
    """
    from scipy.special import ndtr, ndtri

    marks = (levels[..., None] == np.arange(count)).reshape(len(levels), -1).astype(np.float32)
    first, second = np.triu_indices(levels.shape[1], 1)
    tables = (marks.T @ marks).reshape(levels.shape[1], count, -1, count)[first, :, second].astype(float)
    totals = marks.sum(axis=0, dtype=float).reshape(-1, count)
    thresholds = ndtri(np.cumsum(totals, axis=1)[:, :-1] / totals.sum(axis=1, keepdims=True))
    informed = ((tables.sum(axis=1) > 0).sum(axis=1) > 1) & ((tables.sum(axis=2) > 0).sum(axis=1) > 1)
    if count == 2:  # An empty cell would give a correlation of 1, so half a person is moved into it.
        checkers = np.array([[0.5, -0.5], [-0.5, 0.5]])
        tables += 2 * checkers * ((tables == 0) * checkers).sum(axis=(1, 2), keepdims=True) * informed[:, None, None]
    edges = np.pad(
        np.clip(np.nan_to_num(thresholds), -FARTHEST, FARTHEST), ((0, 0), (1, 1)), constant_values=(-FARTHEST, FARTHEST)
    )
    h, k = edges[first, :, None], edges[second, None]
    independent, angles = ndtr(h) * ndtr(k), np.zeros(len(first))
    moving = np.flatnonzero(informed)
    for _ in range(50):
        cells, slopes = _cells(h[moving, 1:-1], k[moving, :, 1:-1], independent[moving], angles[moving])
        information = tables[moving].sum(axis=(1, 2)) * (slopes**2 / cells).sum(axis=(1, 2))
        step = np.clip((tables[moving] * slopes / cells).sum(axis=(1, 2)) / information, -0.4, 0.4)
        angles[moving] = np.clip(angles[moving] + step, -1.5, 1.5)
        moving = moving[np.abs(step) > 1e-7]
        if not len(moving):
            break
    return np.where(np.isinf(thresholds), np.nan, thresholds), np.where(informed, np.sin(angles), np.nan)


def _cells(h: Floats, k: Floats, independent: Floats, angles: Floats) -> tuple[Floats, Floats]:
    """Return the cells' probabilities and their slopes in the arcsine of the correlation, by Sheppard's integral."""
    at = (angles[:, None] * np.r_[(_NODES + 1) / 2, 1])[:, None, None]
    density = np.exp(((h * k)[..., None] * np.sin(at) - (h * h + k * k)[..., None] / 2) / np.cos(at) ** 2) / (2 * np.pi)
    below, slopes = independent.copy(), np.zeros_like(independent)
    below[:, 1:-1, 1:-1] += density[..., :-1] @ _WEIGHTS * angles[:, None, None] / 2
    slopes[:, 1:-1, 1:-1] = density[..., -1]
    return np.maximum(np.diff(np.diff(below, axis=1)), 1e-12), np.diff(np.diff(slopes, axis=1))
