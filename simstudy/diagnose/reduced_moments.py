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

from itertools import product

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


def residuals_of(moments: Moments) -> Residuals:
    """Return them in the form that costs least. M2 is the same in both."""
    count, features = moments.used.sum() // 2, len(moments.means) - 1
    if moments.has_gaps or count < 10 * features or len(moments.within) > LARGEST_MATRIX:
        return EveryResidual(moments)
    precision = _precision(moments)
    squares = np.flatnonzero(moments.siblings[0] == moments.siblings[1])[:-1]
    ratios = (precision[np.ix_(squares, squares)] * moments.variances[:-1, :-1])[moments.used[:-1, :-1]]
    if not ((ratios > 0) & (ratios < LARGEST_RATIO)).all():
        return EveryResidual(moments)
    sd = np.sqrt(np.maximum(moments.variances[:-1, -1], 1e-8))
    spectrum, axes = np.linalg.eigh(moments.implied[:-1, :-1] / np.outer(sd, sd))
    # The slopes in a feature's parameters are much alike, and it takes more functions to tell them apart.
    parameters = max(part.item_set.width // moments.sizes[part.items[0]] for part in moments.group.bound_model.parts)
    for_slopes = max(min(3 * parameters + 2, LARGEST_MATRIX // features - 1), parameters + 5)
    axes = axes[:, -max((spectrum > NEGLIGIBLE / ratios.max()).sum(), for_slopes) :]
    if features * (axes.shape[1] + 1) > min(WORTHWHILE * count, LARGEST_MATRIX):
        return EveryResidual(moments)
    return ReducedResiduals(moments, precision, axes * sd[:, None], (axes.T / sd) @ moments.means[:-1])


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


class ReducedResiduals(Residuals):
    """A matrix H is laid out flat, function after function."""

    def __init__(self, moments: Moments, precision: Floats, loadings: Floats, functions: Floats) -> None:
        from scipy.sparse import csr_array

        super().__init__(moments)
        self.count, self._precision, self._loadings = int(moments.used.sum()) // 2, precision, loadings
        self._functions = np.vstack([functions, moments.means[-1]])
        self._left, self._right = left, right = [each[:-1] for each in moments.siblings]
        self._by_left = csr_array((np.ones(len(left)), (left, np.arange(len(left)))))
        mirrored = precision[np.lexsort((left, right))]
        self._by_loading = [(self._by_left @ (mirrored * column[right, None])).T for column in loadings.T]
        """For each function, the sums over b of A^-1(ab, cd) L_b, shaped (siblings ac, features d)."""
        self._pivots, self._triangle, self._gram_root = self._factor()
        self.root = self.complete_root = root_of(np.triu(self._covariance()))

        features = moments.of_persons(slice(None))[0]
        residuals = features @ features.T / self.size - moments.implied
        weighted = self._weigh(residuals)
        squares = np.vdot(weighted, residuals[:-1, :-1]) / 2
        self.values = self._split((weighted @ loadings).T.ravel(), squares, residuals[:-1, -1])

    def shares_of(self, persons: slice) -> Split:
        features, given = self.moments.of_persons(persons)
        features, weighted = features[:-1], self._weigh(self.moments.implied)
        sums = np.vstack(
            [self._by_left @ (by_loading @ features * features[self._right]) for by_loading in self._by_loading]
        )
        sums -= (weighted @ self._loadings).T.reshape(-1, 1) * given[-1]
        within_item = features[self._left] * features[self._right]  # The products of two features of one item.
        squares = (self._precision @ within_item * within_item).sum(axis=0) / 2 - (weighted @ features * features).sum(
            axis=0
        )
        squares += np.vdot(weighted, self.moments.implied[:-1, :-1]) / 2 * given[-1]
        return self._split(sums / self.size, squares / self.size**2, features / self.size)

    def _weigh(self, products: Floats) -> Floats:
        """Multiply a symmetric matrix over the features by A^-1."""
        return self._by_left @ (self._by_left @ (self._precision * products[np.ix_(self._right, self._right)])).T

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
        for rows, by_loading in zip(gram, self._by_loading, strict=True):
            across = by_loading[:, None] * loadings[self._right, :, None]
            rows[:] = (self._by_left @ across.reshape(len(by_loading), -1)).reshape(rows.shape)
            rows[self._left, :, self._right] += by_loading @ loadings
        order, factor = pivoted_cholesky(gram.reshape(features * functions, -1))
        rank, means = factor.shape[1], np.flatnonzero(self.moments.used[:-1, -1])
        root = np.zeros((len(order) + features, rank + len(means)))
        root[order, :rank], root[len(order) + means, rank + np.arange(len(means))] = factor, 1.0
        return order[:rank], factor[:rank], root.reshape(functions + 1, features, -1)

    def _covariance(self) -> Floats:
        """Return (I + R C R') / N, by way of a root of C."""
        moments, functions, root = self.moments, self._functions, self._gram_root
        halved = functions * np.append(np.full(len(functions) - 1, 0.5), 1.0)[:, None]
        between = (halved[:, None] * moments.means[:-1]).reshape(-1, len(moments.weights))
        between = (between - between @ moments.weights[:, None]) * np.sqrt(moments.weights)
        rows = np.empty((sum(between.shape), root.shape[2]))
        rows[len(between) :] = between.T @ root.reshape(len(between), -1)
        within = moments.within @ (functions[:, None] * functions * moments.weights).reshape(-1, len(moments.weights)).T
        feature = sibling = 0
        for size in moments.sizes[:-1].tolist():
            block = within[sibling : sibling + size**2].reshape(size, size, len(functions), len(functions))
            spectrum, axes = np.linalg.eigh(block.transpose(2, 0, 3, 1).reshape(size * len(functions), -1))
            of_item = root[:, feature : feature + size].reshape(len(axes), -1)
            rows[feature * len(functions) :][: len(axes)] = (axes * np.sqrt(np.maximum(spectrum, 0))).T @ of_item
            feature, sibling = feature + size, sibling + size**2
        covariance = rows.T @ rows
        covariance[np.diag_indices(len(self._pivots))] += 1
        covariance /= self.size
        return covariance

    def _add_slopes(self, jacobian: Floats, slots: Ints, slopes: Floats, moves: Floats) -> None:
        by_feature = np.einsum("fa,fac->ac", self._functions @ slopes[:-1].T, self._gram_root)
        np.add.at(jacobian.T, slots[:-1], by_feature)
