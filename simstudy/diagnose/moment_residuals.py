"""One group's observed less its implied moments, with their covariance and their slopes in the parameters."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from simstudy.arrays import MISSING, Floats, Ints, answer_patterns
from simstudy.diagnose.context import Undefined
from simstudy.diagnose.fourth_moments import fourth_moments, third_moments
from simstudy.diagnose.moment_kernels import fill_covariance, fill_shares, fill_with_gaps
from simstudy.diagnose.moments import LARGEST_MATRIX, MOST_MOMENTS, Moments, require_few

SINGLE_ABOVE = 1000
"""With more moments, single precision is tried first. It halves the time and the memory."""
SMALLEST_SINGLE_SHARE = 2e-3
"""Single precision gives five or six digits if each moment has this share of its variance to itself."""


class Split(NamedTuple):
    """Residuals, or a column of them for each of some persons."""

    coordinates: Floats
    rest: Floats | float = 0.0
    """The standardised sum of squares of a part that is independent of the coordinates, and that no parameter moves."""


class Residuals(ABC):
    values: Split
    root: Floats
    """The lower Cholesky factor of the covariance of the `values`' coordinates. Only that triangle counts."""
    complete_root: Floats
    """The `root` that the same persons would have with no gaps."""
    jacobian: Floats
    """The slopes of the coordinates in the parameters."""
    largest_moves: Floats
    """The most that each parameter moves a moment."""

    def __init__(self, moments: Moments) -> None:
        self.moments, self.rows = moments, len(moments.group.responses)
        self.count, self.size = moments.count, moments.size

    @abstractmethod
    def shares_of(self, persons: slice) -> Split:
        """Return what each of these persons adds to the `values`."""

    def _find_slopes(self, add: Callable[[Floats, Ints, Floats, Floats], None]) -> None:
        """`add` puts in the Jacobian one yield of `Moments.slopes`, given also its products with the means."""
        moments, width = self.moments, self.moments.group.fit.estimates.parameters.count + 1
        jacobian, largest = np.zeros((len(self.root), width)), np.zeros(width)  # FIXED slots take the last.
        for slots, slopes in moments.slopes():
            moves = slopes @ moments.means.T
            add(jacobian, slots, slopes, moves)
            moves = (moves + moves.T * (slots[:, None] == slots)) * moments.used
            np.maximum.at(largest, slots, np.abs(moves).max(axis=1))
        self.jacobian, self.largest_moves = jacobian[:, :-1], largest[:-1]


def root_of(covariance: Floats, smallest_share: float = 0.0) -> Floats:
    """Return the lower Cholesky factor, in place of the upper triangle of a covariance matrix.

    It counts as singular if the rows before any row leave no more than the `smallest_share` of its variance.
    """
    from scipy.linalg import get_lapack_funcs

    variances = np.diag(covariance).copy()
    root, failure = get_lapack_funcs("potrf", (covariance,))(covariance.T, lower=True, clean=False, overwrite_a=True)
    if failure or not (np.diag(root) ** 2 > smallest_share * variances).all():
        raise Undefined("the moments' covariance matrix is singular")
    return root


class EveryResidual(Residuals):
    """With a coordinate for each moment that somebody informs."""

    def __init__(self, moments: Moments) -> None:
        super().__init__(moments)
        self._first, self._second = pairs = tuple(np.argwhere(np.triu(moments.used)).T.copy())
        self._persons = moments.persons[pairs]
        require_few(self.count, MOST_MOMENTS, "with these gaps " if moments.has_gaps else "for this model ")
        self.values = Split(moments.observed[pairs])
        self.root, self.complete_root = self._roots()
        self._find_slopes(self._add_slopes)

    def shares_of(self, persons: slice) -> Split:
        features, given = self.moments.features_of(self.moments.group.responses[persons])
        shares = np.empty((self.count, features.shape[1]), self.root.dtype)
        fill_shares(self._first, self._second, self.moments.implied, self._persons, features, given, shares)
        return Split(shares)

    def _add_slopes(self, jacobian: Floats, slots: Ints, slopes: Floats, moves: Floats) -> None:
        for mine, theirs in ((self._first, self._second), (self._second, self._first)):
            jacobian[np.arange(self.count), slots[mine]] += moves[mine, theirs]

    def _roots(self) -> tuple[Floats, Floats]:
        if self.count > SINGLE_ABOVE:
            with suppress(Undefined):
                return self._roots_in(np.float32, SMALLEST_SINGLE_SHARE)
        require_few(self.count, LARGEST_MATRIX, "with items as steep as these ")
        return self._roots_in(np.float64, 0.0)

    def _roots_in(self, dtype: type, smallest_share: float) -> tuple[Floats, Floats]:
        complete = self._complete_covariance(dtype)
        if not self.moments.has_gaps:
            root = root_of(complete, smallest_share)
            return root, root
        return root_of(self._with_gaps(complete), smallest_share), root_of(complete, smallest_share)

    def _complete_covariance(self, dtype: type) -> Floats:
        moments = self.moments
        means: Floats = moments.means.astype(dtype)
        sibling = np.full(moments.used.shape, -1)
        sibling[moments.siblings] = np.arange(len(moments.within))
        sibling[-1, -1] = -1  # The constant does not vary.
        partners = (sibling[:-1] >= 0).astype(np.float32) @ moments.used
        within_by_two, pair = third_moments(means, moments.within * moments.weights, partners.T @ partners > 0)
        of_means = fourth_moments(means, moments.weights, moments.used)
        covariance: Floats = np.zeros((self.count, self.count), dtype)
        terms = (of_means, sibling, within_by_two, pair, moments.within_both)
        fill_covariance(self._first, self._second, moments.implied, *terms, self.size, covariance)
        return covariance

    def _with_gaps(self, complete: Floats) -> Floats:
        kinds, kind = answer_patterns(self.moments.group.responses != MISSING)
        answered = np.vstack([kinds.T, kinds.any(axis=1)]).astype(np.float32)
        shared = fourth_moments(answered, np.bincount(kind), answered @ answered.T > 0)
        owners, covariance = self.moments.owners, np.zeros(complete.shape, complete.dtype)
        first, second = owners[self._first], owners[self._second]
        fill_with_gaps(first, second, self._persons, shared, self.size, complete, covariance)
        return covariance
