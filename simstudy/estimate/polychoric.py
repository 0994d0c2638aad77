"""Thresholds and polychoric correlations of ordered variables, by two-step maximum likelihood (Olsson, 1979)."""

import numpy as np

from simstudy.arrays import MISSING, Bools, Floats, Ints
from simstudy.estimate.polychoric_kernels import fit_angles, look_up

_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(20)
_RULE = np.pad([np.r_[(_NODES + 1) / 2, 1], np.r_[_WEIGHTS / 2, 0], np.r_[0 * _WEIGHTS, 1]], ((0, 0), (0, 3)))
FARTHEST = 7.0
CORRELATIONS_AT_ONCE = 4096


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
    edges, angles, correlations = _edges(thresholds), np.zeros(informed.sum()), np.full(len(first), np.nan)
    fit_angles(edges, ndtr(edges), first[informed], second[informed], _RULE, angles, tables[informed], 50)
    correlations[informed] = np.sin(angles)
    return np.where(np.isinf(thresholds), np.nan, thresholds), correlations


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

        self._levels = np.where(levels == MISSING, count, levels).astype(np.int32)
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
        found = fit_angles(edges, ndtr(edges), first, second, _RULE, np.arcsin(correlations), tables, 0)
        cells, slopes = found[:, 0], found[:, 1]
        information = np.where(informed, (slopes**2 / cells).sum(axis=(1, 2)), np.inf)
        scores = slopes / cells * (np.sqrt(1 - correlations**2) / information)[:, None, None]
        direct = scores / np.maximum(tables.sum(axis=(1, 2), keepdims=True), 1)
        by_rows = _shifts(scores, h, k, correlations) @ self._on_thresholds[first]
        by_columns = _shifts(scores.mT, k.mT, h.mT, correlations) @ self._on_thresholds[second]
        self._on_correlations = np.pad(direct, ((0, 0), (0, 1), (0, 1))) + by_rows.mT + by_columns
        """Shaped (pairs, levels, levels)."""

    def on_thresholds(self, persons: Ints) -> Floats:
        """Shaped (thresholds of all variables, persons)."""
        levels = self._levels[persons].T
        return np.take_along_axis(self._on_thresholds, levels[:, None], axis=2).reshape(-1, len(persons))

    def on_correlations(self, persons: Ints, pairs: Ints | slice, dtype: type = np.float64) -> Floats:
        """Shaped (pairs, persons)."""
        first, second, levels = self._first[pairs], self._second[pairs], np.ascontiguousarray(self._levels[persons].T)
        found: Floats = np.empty((len(first), len(persons)), dtype)
        look_up(self._on_correlations[pairs].astype(dtype), first, second, levels, found)
        return found

    def by_loadings(self, persons: Ints, weights: Floats, loadings: Floats) -> Floats:
        """Return (weights * a person's matrix of influence on the correlations) @ loadings, with the persons last."""
        levels, (variables, traits) = self._levels[persons].T, loadings.shape
        width = int(levels.max()) + 1
        tables = np.zeros((variables, width, width, variables))
        weighted = self._on_correlations[:, :width, :width] * weights[self._first, self._second, None, None]
        tables[self._first, :, :, self._second], tables[self._second, :, :, self._first] = weighted, weighted.mT
        # The other variable's lowest level serves as the base, which saves its share of the product.
        bases, steps = tables[:, :, 0] @ loadings, tables[:, :, 1:] - tables[:, :, :1]
        marks = (levels == np.arange(1, width)[:, None, None]).reshape(-1, len(persons)).astype(float)
        cells = (np.arange(variables)[:, None] * width + levels) * len(persons) + np.arange(len(persons))
        by_loadings = np.empty((variables, traits, len(persons)))
        for trait in range(traits):
            by_level = (steps * loadings[:, trait]).reshape(variables * width, -1) @ marks
            by_level += bases[..., trait].reshape(-1, 1)
            by_loadings[:, trait] = by_level.take(cells)
        return by_loadings

    def products(self, persons: Ints) -> Floats:
        """Return the inner product of every two persons' influence on all moments. Single precision is ample."""
        on_thresholds = self.on_thresholds(persons)
        products = on_thresholds.T @ on_thresholds
        for start in range(0, len(self._first), CORRELATIONS_AT_ONCE):
            piece = self.on_correlations(persons, slice(start, start + CORRELATIONS_AT_ONCE), np.float32)
            products += piece.T @ piece
        return products

    def excess(self) -> float:
        """Return the sum of the inner products of all pairs of different persons, in both orders."""
        totals, tables = _counts(self._levels, self._on_correlations.shape[1])
        excess = 0.0
        for influence, counts in ((self._on_thresholds, totals[:, None]), (self._on_correlations, tables)):
            weighted = influence * counts
            sums = weighted.reshape(-1, counts[0].size).sum(axis=1)
            excess += sums @ sums - np.vdot(weighted, influence)
        return excess


def _counts(levels: Ints, count: int) -> tuple[Floats, Floats]:
    """Return the persons at each level of each variable, and in each cell of each pair's table."""
    marks = (levels[..., None] == np.arange(count)).reshape(len(levels), -1).astype(np.float32)
    first, second = np.triu_indices(levels.shape[1], 1)
    tables = (marks.T @ marks).reshape(levels.shape[1], count, -1, count)[first, :, second].astype(float, order="C")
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
