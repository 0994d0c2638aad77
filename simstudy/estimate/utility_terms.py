"""Items with utilities as the arrays that the utility kernels read."""

from functools import lru_cache

import numpy as np

from simstudy.arrays import Floats, Ints, Responses
from simstudy.compiled.lanes import LANES, aligned_empty
from simstudy.estimate import utility_kernels as kernels
from simstudy.estimate.point_terms import CurveTerms, Placement, PointTerms
from simstudy.model.abilities import HasUtilities, Link
from simstudy.model.bound import BoundModel

NUDGE = 1e-5


class UtilityTerms(PointTerms):
    def __init__(self, bound_model: BoundModel) -> None:
        described = [
            (part, part.item_set.utilities()) for part in bound_model.parts if isinstance(part.item_set, HasUtilities)
        ]
        self.order = np.concatenate([part.items for part in bound_model.parts])
        traits = np.concatenate([utilities.traits.ravel() for _, utilities in described])
        count = sum(len(part.items) * len(utilities.categories) for part, utilities in described)
        layout = np.empty((len(bound_model.items), 7), int)
        outcomes = np.zeros((count, 1 + max(utilities.traits.shape[1] for _, utilities in described)), int)
        scores = np.zeros(
            (len(bound_model.items), max(1, *(len(np.unique(utilities.scores)) for _, utilities in described)))
        )
        self._all_terms = np.zeros((2 * len(traits) + count, bound_model.size))
        """Gives the slopes, intercepts and offsets from the values."""
        self._exponentiated = np.arange(len(self._all_terms))[:, None] >= 2 * len(traits)
        item = first = outcome = 0
        for part, utilities in described:
            levels, level = np.unique(utilities.scores, return_inverse=True)
            size, width = utilities.traits.shape[1], len(utilities.categories)
            scalings = part.item_set.scalings
            for start in range(part.span.start, part.span.stop, part.item_set.width):
                layout[item] = utilities.link, first, size, outcome, width, len(levels), not utilities.has_intercepts
                scores[item, : len(levels)], outcomes[outcome : outcome + width, 0] = levels, utilities.categories
                if utilities.link in (Link.SOFTMAX, Link.SEQUENTIAL):
                    outcomes[outcome : outcome + width, 1 : 1 + size] = level.reshape(width, size)
                self._all_terms[first : first + size, start : start + size] = np.eye(size)
                row = len(traits) + first if utilities.has_intercepts else 2 * len(traits) + outcome
                rest = np.eye(size) if utilities.has_intercepts else utilities.offsets.T
                self._all_terms[row : row + len(rest), start + size : start + part.item_set.width] = rest
                self._all_terms[:, start : start + part.item_set.width] *= scalings
                if utilities.link == Link.ASYMPTOTES:
                    self._exponentiated[row + 1 : row + width] = False
                item, first, outcome = item + 1, first + size, outcome + width
        self.active = len(self._all_terms) if layout[:, kernels.HAS_OFFSETS].any() else 2 * len(traits)
        """How many of the terms depend on the values."""
        self.linear = self._all_terms[: self.active]
        self.tables = (layout, traits, outcomes, scores)

    def arranged(self, responses: Responses) -> Responses:
        return np.ascontiguousarray(responses[:, self.order])

    def terms(self, values: Floats) -> Floats:
        """`values` has one row, or one for each lane."""
        terms = aligned_empty((len(self._all_terms), LANES))
        terms[:] = self._all_terms @ np.atleast_2d(values).T
        np.exp(terms, out=terms, where=self._exponentiated)
        return terms

    def integrate(self, responses: Responses, values: Floats, precision: Floats, placement: Placement) -> Floats:
        traits = len(precision)
        results = np.empty((len(responses), 1 + self.active + traits + traits * (traits + 1) // 2))
        kernels.integrate_persons(
            responses, *self.tables, self.terms(values), self.active, precision, *placement, results
        )
        return results

    def differentiate(self, responses: Responses, values: Floats, thetas: Floats) -> tuple[Floats, Floats, Floats]:
        log_likelihoods, by_theta, by_term = (
            np.empty((len(thetas), LANES)),
            np.zeros(thetas.shape),
            np.zeros((self.active, LANES)),
        )
        kernels.differentiate_persons(
            responses, *self.tables, self.terms(values), thetas, log_likelihoods, by_theta, by_term
        )
        return log_likelihoods, by_theta, by_term.T @ self.linear

    def derivatives(
        self, responses: Responses, values: Floats, persons: Ints, theta: Floats
    ) -> tuple[Floats, Floats, Floats]:
        """The lanes hold the traits and their nudged copies."""
        traits = theta.shape[1]
        nudges = NUDGE * np.eye(traits, LANES * (traits // LANES + 1), 1)
        found = [
            self.differentiate(responses[persons], values, theta[..., None] + nudges[:, at : at + LANES])
            for at in range(0, nudges.shape[1], LANES)
        ]
        gradients = np.concatenate([each[1] for each in found], axis=2)
        information = (gradients[..., :1] - gradients[..., 1 : traits + 1]) / (2 * NUDGE)
        return found[0][0][:, 0], gradients[..., 0], information + information.mT


@lru_cache(maxsize=8)
def point_terms(bound_model: BoundModel) -> PointTerms:
    """Use the compiled kernels if every item has utilities."""
    compiled = all(isinstance(part.item_set, HasUtilities) for part in bound_model.parts)
    return UtilityTerms(bound_model) if compiled else CurveTerms(bound_model)
