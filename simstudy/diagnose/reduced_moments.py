"""The residual moments of a long test with no gaps, in a few coordinates for each item.

Given the traits, the features have means m and covariances S. Curves are smooth, so m = L phi for a few functions phi
of the traits. Take the products' residuals as a symmetric matrix. Their covariance is A + W C W', where

- A = E(S x S) has a block for each pair of items,
- W turns a matrix H, shaped (features, functions), into H L' + L H', and
- C is the covariance of the H of one person: (feature - m) phi' + m phi' / 2.

The slopes in the parameters have the form W H too. So with R'R = W' A^-1 W, the coordinates R'^-1 W' A^-1 r of
residuals r have the covariance I + R C R' and the slopes R H. What they leave of r' A^-1 r is independent of them. The
residuals of the features' own means are further coordinates, for which phi is the constant.
"""

from collections.abc import Iterator
from functools import partial
from itertools import product
from typing import NamedTuple

import numpy as np

from simstudy.arrays import Floats, Ints
from simstudy.diagnose.moment_residuals import EveryResidual, Residuals, Split, root_of
from simstudy.diagnose.moments import LARGEST_MATRIX, Moments
from simstudy.estimate.factors import pivoted_cholesky

NEGLIGIBLE = 1e-6
"""A function is left out if it adds less than this share to the variance in A of any moment."""
LARGEST_RATIO = 1e6
"""Of a moment's variance to its share in A. Beyond it, as with two items like steps, rounding would tell."""
WORTHWHILE = 0.6
"""The most coordinates for each moment at which they save work."""


class Basis(NamedTuple):
    """m = `loadings` @ `functions`, with the least important function first."""

    loadings: Floats
    functions: Floats
    needed: int
    """How many of the last describe the curves. The others serve to tell the slopes apart."""


def residuals_of(moments: Moments) -> Residuals:
    """Return them in the form that costs least. M2 is the same in both."""
    reduced = None if moments.has_gaps else reduced_residuals(moments, WORTHWHILE)
    return reduced or EveryResidual(moments)


def reduced_residuals(moments: Moments, worthwhile: float) -> "ReducedResiduals | None":
    """Return None if they would be inaccurate, or have more coordinates for each moment than is `worthwhile`."""
    features, most = len(moments.means) - 1, min(worthwhile * moments.count, LARGEST_MATRIX)
    # The slopes in a feature's parameters are much alike, and it takes more functions to tell them apart.
    parameters = max(part.item_set.width // moments.sizes[part.items[0]] for part in moments.group.bound_model.parts)
    for_slopes = max(min(3 * parameters + 2, LARGEST_MATRIX // features - 1), parameters + 5)
    if moments.count < 10 * features or features * (for_slopes + 1) > most or len(moments.within) > LARGEST_MATRIX:
        return None
    precision = _precision(moments)
    squares = np.flatnonzero(moments.siblings[0] == moments.siblings[1])[:-1]
    ratios = (precision[np.ix_(squares, squares)] * moments.variances[:-1, :-1])[moments.used[:-1, :-1]]
    if not ((ratios > 0) & (ratios < LARGEST_RATIO)).all():
        return None
    sd = np.sqrt(np.maximum(moments.variances[:-1, -1], 1e-8))
    spectrum, axes = np.linalg.eigh(moments.implied[:-1, :-1] / np.outer(sd, sd))
    needed = int((spectrum > NEGLIGIBLE / ratios.max()).sum())
    axes = axes[:, -max(needed, for_slopes) :]
    if features * (axes.shape[1] + 1) > most:
        return None
    return ReducedResiduals(moments, precision, Basis(axes * sd[:, None], (axes.T / sd) @ moments.means[:-1], needed))


def _precision(moments: Moments) -> Floats:
    """Return A^-1 of the moments in use, or NaN. The entry of ab and cd stands at the siblings ac and bd."""
    sizes, precision = moments.sizes[:-1], np.zeros((len(moments.within) - 1,) * 2)
    starts, (left, right) = np.cumsum(sizes**2) - sizes**2, moments.siblings
    for size, other in product(np.unique(sizes).tolist(), repeat=2):
        one, two = np.nonzero(np.triu(np.outer(sizes == size, sizes == other), 1))
        a, b = np.divmod(np.arange(size * other), other)
        rows = starts[one, None, None] + a[:, None] * size + a
        columns = starts[two, None, None] + b[:, None] * other + b
        used = moments.used[left[rows], left[columns]] & moments.used[right[rows], right[columns]]
        try:
            inverses = np.linalg.inv(np.where(used, moments.within_both[rows, columns], np.eye(len(a))))
        except np.linalg.LinAlgError:
            return precision + np.nan
        precision[rows, columns] = precision[columns, rows] = inverses * used
    return precision


def _forms(matrix: Floats, columns: Floats) -> Floats:
    return np.einsum("ip,ip->p", matrix @ columns, columns)


class ReducedResiduals(Residuals):
    """A matrix H is laid out flat, function after function. The covariance takes no account of any gaps."""

    def __init__(self, moments: Moments, precision: Floats, basis: Basis) -> None:
        super().__init__(moments)
        self.basis, self._precision, self._loadings = basis, precision, basis.loadings
        self._functions = np.vstack([basis.functions, moments.means[-1]])
        self._left, self._right = (each[:-1] for each in moments.siblings)
        self._pivots, self._triangle, gram_root = self._factor()
        self.root = self.complete_root = root_of(self._covariance(gram_root))
        self._find_slopes(partial(self._add_slopes, gram_root))
        self.values = self.split(moments.observed)

    def split(self, residuals: Floats) -> Split:
        """Take a symmetric matrix over the features."""
        weighted = self.moments.by_blocks(self._precision, residuals)
        squares = np.vdot(weighted, residuals[:-1, :-1]) / 2
        return self._split((weighted @ self._loadings).T.ravel(), squares, residuals[:-1, -1])

    def weigh(self, residuals: Floats, coordinates: Floats, weighted: Floats) -> Floats:
        """Multiply `residuals` by the matrix of a form, given what its matrix makes of their `coordinates`."""
        from scipy.linalg import solve_triangular

        rank, sums = len(self._pivots), np.zeros(self._loadings.size)
        change = weighted[:rank] - self.size * coordinates[:rank]
        sums[self._pivots] = solve_triangular(self._triangle, change, trans="T", lower=True, check_finite=False)
        spanned, half = self._loadings @ sums.reshape(-1, len(self._loadings)), np.zeros(residuals.shape)
        half[:-1, :-1] = self.moments.by_blocks(self._precision, spanned + self.size / 2 * residuals[:-1, :-1])
        half[self.moments.used[-1], -1] = weighted[rank:]
        return half + half.T

    def shares_of(self, persons: slice) -> Split:
        moments = self.moments
        features, given = (each[:-1] * 1.0 for each in moments.features_of(moments.group.responses[persons]))
        informing, of_siblings = moments.persons[:-1, :-1], moments.persons[np.ix_(self._left, self._left)]
        weighted = moments.by_blocks(self._precision, moments.implied) / informing
        by_loadings = zip(self._by_loadings(self._precision / of_siblings), self._loadings.T, strict=True)
        sums = [
            moments.by_left @ (by_loading @ features * features[self._right]) - weighted * column @ given * given
            for by_loading, column in by_loadings
        ]
        within_item = features[self._left] * features[self._right]  # The products of two features of one item.
        squares = (
            _forms(self._precision / of_siblings**2, within_item) / 2
            - _forms(weighted / informing, features)
            + _forms(weighted / informing * moments.implied[:-1, :-1], given) / 2
        )
        return self._split(np.vstack(sums), squares, features / moments.persons[:-1, -1:])

    def _by_loadings(self, precision: Floats) -> Iterator[Floats]:
        """Yield for each function the sums over b of precision(ab, cd) L_b, shaped (siblings ac, features d)."""
        mirrored = precision[np.lexsort((self._left, self._right))]
        for column in self._loadings.T:
            yield (self.moments.by_left @ (mirrored * column[self._right, None])).T

    def _split(self, sums: Floats, squares: Floats | float, means: Floats) -> Split:
        """From W' A^-1 r, r' A^-1 r and the residual means."""
        from scipy.linalg import solve_triangular

        reduced = solve_triangular(self._triangle, sums[self._pivots], lower=True, check_finite=False)
        rest = self.size * (squares - np.einsum("i...,i...->...", reduced, reduced))
        return Split(np.concatenate([reduced, means[self.moments.used[:-1, -1]]]), rest)

    def _factor(self) -> tuple[Ints, Floats, Floats]:
        """Return independent entries of H, and their rows of R'. Then all of R', with the means added.

        The last is shaped (functions, features, coordinates).
        """
        (features, functions), loadings = self._loadings.shape, self._loadings
        gram = np.empty((functions, features, functions, features))
        for rows, by_loading in zip(gram, self._by_loadings(self._precision), strict=True):
            across = by_loading[:, None] * loadings[self._right, :, None]
            rows[:] = (self.moments.by_left @ across.reshape(len(by_loading), -1)).reshape(rows.shape)
            rows[self._left, :, self._right] += by_loading @ loadings
        order, factor = pivoted_cholesky(gram.reshape(features * functions, -1))
        rank, means = factor.shape[1], np.flatnonzero(self.moments.used[:-1, -1])
        root = np.zeros((len(order) + features, rank + len(means)))
        root[order, :rank], root[len(order) + means, rank + np.arange(len(means))] = factor, 1.0
        return order[:rank], factor[:rank], root.reshape(functions + 1, features, -1)

    def _covariance(self, root: Floats) -> Floats:
        """Return (I + R C R') / N, by way of a root of C."""
        moments, functions = self.moments, self._functions
        halved = functions * np.append(np.full(len(functions) - 1, 0.5), 1.0)[:, None]
        between = (halved[:, None] * moments.means[:-1]).reshape(-1, len(moments.weights))
        between = (between - between @ moments.weights[:, None]) * np.sqrt(moments.weights)
        rows = np.empty((sum(between.shape), root.shape[2]))
        rows[len(between) :] = between.T @ root.reshape(len(between), -1)
        for features, block in moments.within_blocks(functions):
            spectrum, axes = np.linalg.eigh(block)
            of_item = root[:, features].swapaxes(0, 1).reshape(len(axes), -1)
            rows[features.start * len(functions) :][: len(axes)] = (axes * np.sqrt(np.maximum(spectrum, 0))).T @ of_item
        covariance = rows.T @ rows
        covariance[np.diag_indices(len(self._pivots))] += 1
        covariance /= self.size
        return covariance

    def _add_slopes(self, root: Floats, jacobian: Floats, slots: Ints, slopes: Floats, moves: Floats) -> None:
        by_feature = np.einsum("fa,fac->ac", self._functions @ slopes[:-1].T, root)
        np.add.at(jacobian.T, slots[:-1], by_feature)
