"""A form's items as the arrays that the utility kernels read."""

from functools import lru_cache

import numpy as np

from simstudy.arrays import Floats, Ints, Responses
from simstudy.compiled.lanes import LANES, aligned_empty
from simstudy.estimate import utility_kernels as kernels
from simstudy.model.bound import BoundModel
from simstudy.model.contract import Link

NUDGE = 1e-5


class UtilityTerms:
    def __init__(self, bound_model: BoundModel) -> None:
        described = [(part, own) for part in bound_model.parts if (own := part.item_set.utilities())]
        self.order = np.concatenate([part.items for part in bound_model.parts])
        traits = np.concatenate([own.traits.ravel() for _, own in described])
        count = sum(len(part.items) * len(own.categories) for part, own in described)
        layout = np.empty((len(bound_model.items), 7), int)
        outcomes = np.zeros((count, 1 + max(own.traits.shape[1] for _, own in described)), int)
        scores = np.zeros((len(bound_model.items), max(1, *(len(np.unique(own.scores)) for _, own in described))))
        self.linear = np.zeros((2 * len(traits) + count, bound_model.size))
        """Gives the slopes, intercepts and offsets from the values."""
        item = first = outcome = 0
        for part, own in described:
            levels, level = np.unique(own.scores, return_inverse=True)
            size, width = own.traits.shape[1], len(own.categories)
            for start in range(part.span.start, part.span.stop, part.item_set.width):
                layout[item] = own.link, first, size, outcome, width, len(levels), not own.has_intercepts
                scores[item, : len(levels)], outcomes[outcome : outcome + width, 0] = levels, own.categories
                if own.link != Link.CUMULATIVE:
                    outcomes[outcome : outcome + width, 1 : 1 + size] = level.reshape(width, size)
                self.linear[first : first + size, start : start + size] = np.eye(size)
                row = len(traits) + first if own.has_intercepts else 2 * len(traits) + outcome
                rest = np.eye(size) if own.has_intercepts else own.offsets.T
                self.linear[row : row + len(rest), start + size : start + part.item_set.width] = rest
                item, first, outcome = item + 1, first + size, outcome + width
        self._offsets = 2 * len(traits)
        self.active = len(self.linear) if layout[:, kernels.HAS_OFFSETS].any() else self._offsets
        """How many of the terms depend on the values."""
        self.tables = (layout, traits, outcomes, scores)

    def arranged(self, responses: Responses) -> Responses:
        return np.ascontiguousarray(responses[:, self.order])

    def terms(self, values: Floats) -> Floats:
        """`values` has one row, or one for each lane."""
        terms = aligned_empty((len(self.linear), LANES))
        terms[:] = self.linear @ np.atleast_2d(values).T
        np.exp(terms[self._offsets :], out=terms[self._offsets :])
        return terms

    def differentiate(self, responses: Responses, values: Floats, thetas: Floats) -> tuple[Floats, Floats, Floats]:
        """Return for each lane the persons' log-likelihoods, and the gradients in the traits and in the values."""
        heights, by_theta, by_term = (
            np.empty((len(thetas), LANES)),
            np.zeros(thetas.shape),
            np.zeros((self.active, LANES)),
        )
        kernels.differentiate_persons(responses, *self.tables, self.terms(values), thetas, heights, by_theta, by_term)
        return heights, by_theta, by_term.T @ self.linear[: self.active]

    def derivatives(
        self, responses: Responses, values: Floats, persons: Ints, theta: Floats
    ) -> tuple[Floats, Floats, Floats]:
        """As `modes.Derivatives` describes. The lanes hold the traits and their nudged copies."""
        traits = theta.shape[1]
        nudges = NUDGE * np.eye(traits, LANES * (traits // LANES + 1), 1)
        found = [
            self.differentiate(responses[persons], values, theta[..., None] + nudges[:, at : at + LANES])
            for at in range(0, nudges.shape[1], LANES)
        ]
        gradients = np.concatenate([own[1] for own in found], axis=2)
        information = (gradients[..., :1] - gradients[..., 1 : traits + 1]) / (2 * NUDGE)
        return found[0][0][:, 0], gradients[..., 0], information + information.mT


@lru_cache(maxsize=8)
def utility_terms_of(bound_model: BoundModel) -> UtilityTerms:
    return UtilityTerms(bound_model)
