"""Thresholds and polychoric correlations of ordered variables, by two-step maximum likelihood (Olsson, 1979)."""

from collections.abc import Iterator

import numpy as np

from simstudy.arrays import MISSING, Bools, Floats, Ints

_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(20)
FARTHEST = 7.0
CORRELATIONS_AT_ONCE = 1024


def polychorics(levels: Ints, count: int) -> tuple[Floats, Floats]:
    """`levels` is shaped (persons, variables), from 0 to `count` - 1, and negative where missing.

    Return thresholds shaped (variables, count - 1) and the upper triangle of the correlations. A threshold with
    nobody on one side, and a correlation that nothing informs, are NaN.
    """
    from scipy.special import ndtr

    first, second = np.triu_indices(levels.shape[1], 1)
    totals, tables = _counts(levels, count)
    thresholds, informed = _thresholds(totals), _informed(tables)
    if count == 2:  # An empty cell would give a correlation of 1, so half a person is moved into it.
        checkers = np.array([[0.5, -0.5], [-0.5, 0.5]])
        tables += 2 * checkers * ((tables == 0) * checkers).sum(axis=(1, 2), keepdims=True) * informed[:, None, None]
    edges = _edges(thresholds)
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


class Influence:
    """What each person adds to the thresholds and correlations, to first order (Muthén, 1984; Jöreskog, 1994).

    With n persons in a margin or table, a person at level y adds (1[y <= k] - Phi(t_k)) / (n phi(t_k)) to the threshold
    t_k. To a correlation r they add s / (n I_rr) - sum_t (I_rt / I_rr) (what they add to t), where s is the score of
    their cell and I is one person's information. The sum over persons estimates the sample's moments less the given
    ones, and the sum of cross-products estimates the moments' covariance, whichever responses are missing.
    """

    def __init__(self, levels: Ints, count: int, moments: Floats) -> None:
        """`moments` are the thresholds and then the correlations, flat, at which the influence is taken."""
        from scipy.special import ndtr

        self._levels = np.where(levels == MISSING, count, levels)
        self._first, self._second = first, second = np.triu_indices(levels.shape[1], 1)
        totals, tables = _counts(levels, count)
        sampled, informed = _thresholds(totals), _informed(tables)
        thresholds, correlations = np.split(moments, [sampled.size])
        edges = _edges(np.where(np.isfinite(sampled), thresholds.reshape(sampled.shape), sampled))
        correlations = np.where(informed, correlations, 0.0)

        inner = edges[:, 1:-1, None]
        excess = (np.arange(count) <= np.arange(count - 1)[:, None]) - ndtr(inner)
        on_thresholds = excess / (np.maximum(totals.sum(axis=1), 1)[:, None, None] * _density(inner))
        self._on_thresholds = np.pad(on_thresholds * np.isfinite(sampled)[..., None], ((0, 0), (0, 0), (0, 1)))
        """Shaped (variables, thresholds, levels), where the last level is a missing response."""

        h, k = edges[first, :, None], edges[second, None]
        cells, slopes = _cells(h[:, 1:-1], k[:, :, 1:-1], ndtr(h) * ndtr(k), np.arcsin(correlations))
        information = np.where(informed, (slopes**2 / cells).sum(axis=(1, 2)), np.inf)
        scores = slopes / cells * (np.sqrt(1 - correlations**2) / information)[:, None, None]
        direct = scores / np.maximum(tables.sum(axis=(1, 2), keepdims=True), 1)
        by_rows = _shifts(scores, h, k, correlations) @ self._on_thresholds[first]
        by_columns = _shifts(scores.mT, k.mT, h.mT, correlations) @ self._on_thresholds[second]
        self._on_correlations = np.pad(direct, ((0, 0), (0, 1), (0, 1))) + by_rows.mT + by_columns
        """Shaped (pairs, levels, levels)."""

    def pieces(self, persons: Ints) -> Iterator[tuple[slice, Floats]]:
        """Yield a few moments at a time, with these persons' influence on them shaped (moments, persons)."""
        levels = np.ascontiguousarray(self._levels[persons].T)
        on_thresholds = np.take_along_axis(self._on_thresholds, levels[:, None], axis=2).reshape(-1, len(persons))
        done, width = len(on_thresholds), self._on_correlations.shape[1]
        yield slice(done), on_thresholds
        for start in range(0, len(self._first), CORRELATIONS_AT_ONCE):
            pairs = np.arange(start, min(start + CORRELATIONS_AT_ONCE, len(self._first)))
            cells = (pairs[:, None] * width + levels[self._first[pairs]]) * width + levels[self._second[pairs]]
            yield slice(done + start, done + start + len(pairs)), self._on_correlations.take(cells)


def _counts(levels: Ints, count: int) -> tuple[Floats, Floats]:
    """Return the persons at each level of each variable, and in each cell of each pair's table."""
    marks = (levels[..., None] == np.arange(count)).reshape(len(levels), -1).astype(np.float32)
    first, second = np.triu_indices(levels.shape[1], 1)
    tables = (marks.T @ marks).reshape(levels.shape[1], count, -1, count)[first, :, second].astype(float)
    return marks.sum(axis=0, dtype=float).reshape(-1, count), tables


def _thresholds(totals: Floats) -> Floats:
    from scipy.special import ndtri

    return ndtri(np.cumsum(totals, axis=1)[:, :-1] / totals.sum(axis=1, keepdims=True))


def _informed(tables: Floats) -> Bools:
    return ((tables.sum(axis=1) > 0).sum(axis=1) > 1) & ((tables.sum(axis=2) > 0).sum(axis=1) > 1)


def _edges(thresholds: Floats) -> Floats:
    inner = np.clip(np.nan_to_num(thresholds), -FARTHEST, FARTHEST)
    return np.pad(inner, ((0, 0), (1, 1)), constant_values=(-FARTHEST, FARTHEST))


def _density(z: Floats) -> Floats:
    return np.exp(-z * z / 2) / np.sqrt(2 * np.pi)


def _shifts(scores: Floats, h: Floats, k: Floats, correlations: Floats) -> Floats:
    """Return -I_rt / I_rr for each threshold t of the rows, shaped (pairs, 1, thresholds). `scores` are s / I_rr."""
    from scipy.special import ndtr

    r, inner = correlations[:, None, None], h[:, 1:-1]
    crossing = _density(inner) * np.diff(ndtr((k - r * inner) / np.sqrt(1 - r * r)))
    return (np.diff(scores, axis=1) * crossing).sum(axis=2)[:, None]


def _cells(h: Floats, k: Floats, independent: Floats, angles: Floats) -> tuple[Floats, Floats]:
    """Return the cells' probabilities and their slopes in the arcsine of the correlation, by Sheppard's integral."""
    at = (angles[:, None] * np.r_[(_NODES + 1) / 2, 1])[:, None, None]
    density = np.exp(((h * k)[..., None] * np.sin(at) - (h * h + k * k)[..., None] / 2) / np.cos(at) ** 2) / (2 * np.pi)
    below, slopes = independent.copy(), np.zeros_like(independent)
    below[:, 1:-1, 1:-1] += density[..., :-1] @ _WEIGHTS * angles[:, None, None] / 2
    slopes[:, 1:-1, 1:-1] = density[..., -1]
    return np.maximum(np.diff(np.diff(below, axis=1)), 1e-12), np.diff(np.diff(slopes, axis=1))
