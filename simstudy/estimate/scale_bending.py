"""A last step of the map to a long test's values, which follows the shift and the stretch of the trait."""

import numpy as np

from simstudy.arrays import Floats, Ints
from simstudy.estimate.batches import linear_positions
from simstudy.estimate.objective import Objective
from simstudy.estimate.whitening import Mapped
from simstudy.model.abilities import HasLinearTerms


class ScaleBending:
    """Stretching the trait multiplies every slope, and shifting it adds a multiple of each slope to its intercept.

    A linear map does so only for the slopes at its centre, a0. With hundreds of slopes, what it misses adds up, and
    the sampler needs short steps. Write the slopes as a0 (1 + s) + e, and the intercepts as d0 + m a0 + f, with e and f
    orthogonal to a0. This step multiplies e by exp(s), and adds m e to the intercepts. It keeps s and m, so for n free
    slopes its log Jacobian is (n - 1) s.
    """

    def __init__(self, centre: Floats, slopes: Ints, intercepts: Ints, free_slopes: int) -> None:
        self._slopes, self._intercepts, self._others = slopes, intercepts, free_slopes - 1
        self._a0, self._d0 = centre[slopes], centre[intercepts]
        self._reading = self._a0 / (self._a0 @ self._a0)

    @classmethod
    def at(cls, objective: Objective, free: Floats) -> "ScaleBending | None":
        """Return None unless every item has linear terms, with no value held and no bounded prior on those."""
        parameters, parts = objective.parameters, objective.bound_model.parts
        if not parameters.is_plain or not all(isinstance(part.holder, HasLinearTerms) for part in parts):
            return None
        slopes, intercepts = linear_positions(objective.bound_model)
        terms = objective.prior.terms
        if any(term.prior.bounded and np.isin(term.positions, [slopes, intercepts]).any() for term in terms):
            return None
        positions, slots, _ = parameters.entries
        return cls(parameters.values(free), slopes, intercepts, len(np.unique(slots[np.isin(positions, slopes)])))

    def __call__(self, values: Floats) -> Mapped:
        moved = values[:, self._slopes] - self._a0
        s, m = (each @ self._reading[:, None] for each in (moved, values[:, self._intercepts] - self._d0))
        e, bent = moved - s * self._a0, values.copy()
        bent[:, self._slopes] += np.expm1(s) * e
        bent[:, self._intercepts] += m * e

        def pullback(by_bent: Floats) -> Floats:
            by_slope, by_intercept, by_value = by_bent[:, self._slopes], by_bent[:, self._intercepts], by_bent.copy()
            by_e = np.expm1(s) * by_slope + m * by_intercept
            by_s = np.exp(s[:, 0]) * np.vecdot(by_slope, e) - by_e @ self._a0 + self._others
            by_value[:, self._slopes] += by_e + np.outer(by_s, self._reading)
            by_value[:, self._intercepts] += np.outer(np.vecdot(by_intercept, e), self._reading)
            return by_value

        return bent, self._others * s[:, 0], pullback
