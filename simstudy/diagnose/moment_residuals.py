"""One group's observed less its implied moments, with their covariance and their slopes in the parameters."""

from abc import ABC, abstractmethod
from functools import cached_property
from typing import NamedTuple

import numpy as np

from simstudy.arrays import MISSING, Floats, Ints, answer_patterns
from simstudy.diagnose.moment_kernels import fill_covariance, fill_shares
from simstudy.diagnose.moments import Moments, require_few

NODES_AT_ONCE = 256
FEATURES_AT_ONCE = 5


class Split(NamedTuple):
    """Residuals, or a column of them for each of some persons."""

    coordinates: Floats
    rest: Floats | float = 0.0
    """The standardised sum of squares of a part that is independent of the coordinates, and that no parameter moves."""


class Residuals(ABC):
    values: Split
    covariance: Floats
    """Of the coordinates of the `values`. Only its upper triangle counts."""
    count: int
    """Of the moments."""

    def __init__(self, moments: Moments) -> None:
        self.moments, self.rows = moments, len(moments.group.responses)
        self.size = max(moments.respondents, 1)

    @abstractmethod
    def shares_of(self, persons: slice) -> Split:
        """Return what each of these persons adds to the `values`."""

    @abstractmethod
    def _add_slopes(self, jacobian: Floats, slots: Ints, slopes: Floats) -> None:
        """Take in one yield of `Moments.slopes`."""

    @property
    def complete_covariance(self) -> Floats:
        """The `covariance` that the same persons would have with no gaps."""
        return self.covariance

    def jacobian(self) -> tuple[Floats, Floats]:
        """Return the slopes of the coordinates in the parameters, and the most that each parameter moves a moment."""
        moments, width = self.moments, self.moments.group.fit.estimates.parameters.count + 1
        jacobian, largest = np.zeros((len(self.covariance), width)), np.zeros(width)  # FIXED slots take the last.
        for slots, slopes in moments.slopes():
            self._add_slopes(jacobian, slots, slopes)
            moves = slopes @ moments.means.T
            moves = (moves + moves.T * (slots[:, None] == slots)) * moments.used
            np.maximum.at(largest, slots, np.abs(moves).max(axis=1))
        return jacobian[:, :-1], largest[:-1]


class EveryResidual(Residuals):
    """With a coordinate for each moment that somebody informs."""

    def __init__(self, moments: Moments) -> None:
        features, given = moments.of_persons(slice(None))
        persons = (marks := given.astype(np.float32)) @ marks.T
        moments.used &= persons > 0
        super().__init__(moments)
        self._first, self._second = pairs = tuple(np.argwhere(np.triu(moments.used)).T.copy())
        self.count, self._persons = len(self._first), persons[pairs].astype(float)
        require_few(self.count, "with missing responses " if moments.has_gaps else "for this model ")
        self.values = Split((features @ features.T)[pairs] / self._persons - moments.implied[pairs])
        self.size = int(self._persons.max(initial=1))
        self.covariance = self.complete_covariance
        if moments.has_gaps:
            self.covariance = self.covariance * self._shared()
            self.covariance *= self.size / self._persons
            self.covariance /= self._persons[:, None]

    def shares_of(self, persons: slice) -> Split:
        features, given = self.moments.of_persons(persons)
        shares = np.empty((self.count, features.shape[1]))
        fill_shares(self._first, self._second, self.moments.implied, self._persons, features, given, shares)
        return Split(shares)

    def _add_slopes(self, jacobian: Floats, slots: Ints, slopes: Floats) -> None:
        moves = slopes @ self.moments.means.T
        for mine, theirs in ((self._first, self._second), (self._second, self._first)):
            jacobian[np.arange(self.count), slots[mine]] += moves[mine, theirs]

    def _shared(self) -> Floats:
        """Count the persons who inform each two moments."""
        given = self.moments.group.responses != MISSING
        kinds, kind = answer_patterns(given)
        kinds = np.column_stack([kinds, kinds.any(axis=1)])[:, self.moments.owners]
        informs = (kinds[:, self._first] & kinds[:, self._second]).astype(np.float32)
        if 2 * len(kinds) < len(kind):
            return (informs.T * np.bincount(kind).astype(np.float32)) @ informs
        informs = informs[kind]
        return informs.T @ informs

    @cached_property
    def complete_covariance(self) -> Floats:
        moments, features = self.moments, len(self.moments.means)
        lower, upper = np.triu_indices(features)
        pair, sibling = np.full((2, features, features), -1)
        pair[lower, upper] = pair[upper, lower] = np.arange(len(lower))
        sibling[moments.siblings] = np.arange(len(moments.within))
        of_four, within_by_two = np.zeros((len(lower),) * 2), np.zeros((len(moments.within), len(lower)))
        for start in range(0, len(moments.weights), NODES_AT_ONCE):
            nodes = slice(start, start + NODES_AT_ONCE)
            products, weights = moments.means[lower, nodes], moments.weights[nodes]
            products *= moments.means[upper, nodes]
            within_by_two += (moments.within[:, nodes] * weights) @ products.T
            # The order of four factors does not matter, so a pair need only meet the pairs of later features.
            for feature in range(0, features, FEATURES_AT_ONCE):
                ending = np.flatnonzero((upper >= feature) & (upper < feature + FEATURES_AT_ONCE))
                later = pair[feature, feature]
                of_four[ending, later:] += (products[ending] * weights) @ products[later:].T
        covariance = np.zeros((self.count, self.count))
        terms = (of_four, within_by_two, moments.within_both)
        fill_covariance(self._first, self._second, moments.implied, pair, sibling, *terms, covariance)
        covariance /= self.size
        return covariance
