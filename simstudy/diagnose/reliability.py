"""The reliability of a fit's scores."""

import numpy as np

from simstudy.arrays import Bools, Floats
from simstudy.diagnose.context import FitContext, Undefined
from simstudy.score.scores import PLAUSIBLE, UNSHRUNKEN


def empirical_reliability(context: FitContext) -> dict[str, Floats]:
    """Return the share of true variance for each trait, from the scores' variance V and their mean squared SE, E.

    EAP and MAP scores vary less than the trait, and the share is V / (V + E). ML and WLE scores vary more, by their
    errors, and it is (V - E) / V or else 0. A person with a runaway score has no SE, and is left out of both V and E.
    """
    scores, bound_model = context.scores, context.bound_model
    finite = ~scores.runaway.any(axis=1)
    if finite.sum() < 2:
        raise Undefined("fewer than two persons have a finite score")
    spread, error = scores.estimate[finite].var(axis=0, ddof=1), (scores.se[finite] ** 2).mean(axis=0)
    if np.isnan(error).all():
        raise Undefined("the scores have no standard errors")
    if context.method.scores == PLAUSIBLE:  # They vary as the trait does, and E is twice the posterior variance.
        return {"reliability": 1 - error / (2 * spread)}
    unshrunken: bool | Bools = context.method.scores in UNSHRUNKEN
    if context.method.name == "function":
        # A user's scores do not name their kind. V is the trait's variance less E if they are shrunken.
        unshrunken = spread + error / 2 > bound_model.moments(context.estimates.values)[1] ** 2
    return {"reliability": np.where(unshrunken, np.maximum(1 - error / spread, 0.0), spread / (spread + error))}
