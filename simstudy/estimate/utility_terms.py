"""Items with utilities as the arrays that the utility kernels read."""

from functools import lru_cache

import numpy as np
from numpy.typing import DTypeLike

from simstudy.arrays import Floats, Ints, Responses
from simstudy.compiled.lanes import LANES, aligned_empty
from simstudy.estimate import utility_kernels as kernels
from simstudy.estimate.point_terms import CurveTerms, Placement, PointTerms
from simstudy.model.abilities import HasUtilities, Link, Utilities
from simstudy.model.bound import BoundModel

NUDGE = 1e-5
ROUGH_NUDGE = 1e-2


class UtilityTerms(PointTerms):
    fastest = np.float32

    def __init__(self, bound_model: BoundModel) -> None:
        from scipy.sparse import csr_array

        described = [
            (part, part.item_set.utilities()) for part in bound_model.parts if isinstance(part.item_set, HasUtilities)
        ]
        self.order = np.concatenate([part.items for part in bound_model.parts])
        traits = np.concatenate([utilities.traits.ravel() for _, utilities in described])
        categories = np.concatenate([np.tile(utilities.categories, len(part.items)) for part, utilities in described])
        layout = np.empty((len(bound_model.items), 7), int)
        most = max(utilities.traits.shape[1] for _, utilities in described)
        scores = np.zeros((len(categories), most + -most % 4))
        all_terms = np.zeros((2 * len(traits) + len(categories), bound_model.size))
        self._thresholds = np.zeros(len(all_terms), bool)
        item = first = outcome = 0
        for part, utilities in described:
            size, width = utilities.traits.shape[1], len(utilities.categories)
            scalings, has_ranks = part.item_set.scalings, _has_ranks(utilities)
            for start in range(part.span.start, part.span.stop, part.item_set.width):
                layout[item] = utilities.link, first, size, outcome, width, not utilities.has_intercepts, has_ranks
                scores[outcome : outcome + width, : utilities.scores.shape[1]] = utilities.scores
                all_terms[first : first + size, start : start + size] = np.eye(size)
                row = len(traits) + first if utilities.has_intercepts else 2 * len(traits) + outcome
                rest = np.eye(size) if utilities.has_intercepts else utilities.offsets.T
                all_terms[row : row + len(rest), start + size : start + part.item_set.width] = rest
                all_terms[:, start : start + part.item_set.width] *= scalings
                at = 2 * len(traits) + outcome
                self._thresholds[at : at + {Link.CUMULATIVE: width, Link.ASYMPTOTES: 1}.get(utilities.link, 0)] = True
                item, first, outcome = item + 1, first + size, outcome + width
        shifts = np.flatnonzero(all_terms[len(traits) :].any(axis=1))
        self._all_terms = csr_array(all_terms)
        """Gives the slopes, intercepts and offsets from the values."""
        self.linear = self._all_terms[np.r_[: len(traits), len(traits) + shifts]]
        self._to_values = csr_array(self.linear.T)
        self._tables = {
            np.dtype(dtype): kernels.Tables(
                layout, traits, categories.astype(dtype), scores.astype(dtype), scores.astype(int), shifts
            )
            for dtype in (np.float32, np.float64)
        }

    def arranged(self, responses: Responses) -> Responses:
        return np.ascontiguousarray(responses[:, self.order])

    def integrate(self, responses: Responses, values: Floats, precision: Floats, placement: Placement) -> Floats:
        centres, factors, points, first_block = placement
        traits, dtype = len(precision), points.dtype
        results = np.empty((len(responses), 1 + self.linear.shape[0] + traits * (traits + 3) // 2))
        precision, centres, factors = (np.ascontiguousarray(each, dtype) for each in (precision, centres, factors))
        kernels.integrate_persons(
            responses, *self._items(values, dtype), precision, centres, factors, points, first_block, results
        )
        return results

    def differentiate(self, responses: Responses, values: Floats, thetas: Floats) -> tuple[Floats, Floats, Floats]:
        found = aligned_empty((2 + len(thetas), *thetas.shape[1:]), thetas.dtype)
        by_term = np.zeros((self.linear.shape[0], LANES))
        kernels.differentiate_persons(
            responses, *self._items(values, thetas.dtype), thetas, found[:2], found[2:], by_term
        )
        return np.log(found[0]) + float(np.log(2)) * found[1], found[2:], (self._to_values @ by_term).T

    def derivatives(
        self, responses: Responses, values: Floats, persons: Ints, theta: Floats, rough: bool = False
    ) -> tuple[Floats, Floats, Floats]:
        """The lanes hold the traits and their nudged copies."""
        nudge, dtype = (ROUGH_NUDGE, self.fastest) if rough else (NUDGE, np.float64)
        thetas = theta.T[..., None] + nudge * np.eye(theta.shape[1], theta.shape[1] + 1, 1)[:, None]
        levels, gradients = self.at_points(responses[persons], values, thetas, dtype)
        information = (gradients[..., :1] - gradients[..., 1:]).swapaxes(0, 1) / (2 * nudge)
        return levels[:, 0], gradients[..., 0].T, information + information.mT

    def _items(self, values: Floats, dtype: DTypeLike) -> tuple[kernels.Tables, Floats]:
        """Return the kernels' tables and terms. `values` has one row, or one for each lane."""
        linear, terms = self._all_terms @ np.atleast_2d(values).T, aligned_empty((len(self._thresholds), LANES), dtype)
        if self._thresholds.any():
            linear[self._thresholds] = np.exp(np.minimum(-linear[self._thresholds], 60))
        terms[:] = linear
        return self._tables[terms.dtype], terms


def _has_ranks(utilities: Utilities) -> bool:
    """Whether the link is a softmax in which each outcome gives the utilities the scores 0, 1, ... in some order."""
    is_plain = utilities.link == Link.SOFTMAX and utilities.has_intercepts
    return is_plain and bool((np.sort(utilities.scores) == np.arange(utilities.scores.shape[1])).all())


@lru_cache(maxsize=8)
def point_terms(bound_model: BoundModel) -> PointTerms:
    """Use the compiled kernels if every item has utilities."""
    compiled = all(isinstance(part.item_set, HasUtilities) for part in bound_model.parts)
    return UtilityTerms(bound_model) if compiled else CurveTerms(bound_model)
