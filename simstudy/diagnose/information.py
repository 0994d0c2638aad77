"""Fisher information about the traits, and reliability."""

import numpy as np

from simstudy.arrays import Bools, Floats
from simstudy.diagnose.context import FitContext, Undefined
from simstudy.estimate.result import Estimates

STEP = 1e-4


def item_information(estimates: Estimates, theta: Floats) -> Floats:
    """Shaped (items, points, traits, traits), for `theta` shaped (traits, points)."""
    bound_model, values = estimates.bound_model, estimates.values
    information = np.empty((len(bound_model.items), theta.shape[1], len(theta), len(theta)))
    nudges = STEP * np.eye(len(theta))[:, :, None]
    for part in bound_model.parts:
        # With r the root of a probability, the information is 4 sum(r' r'), which divides by nothing.
        above, below = (
            [part.item_set.curves(part.of(values), theta + way * nudge)[0] for nudge in nudges] for way in (1, -1)
        )
        slopes = (np.sqrt(above) - np.sqrt(below)) / STEP
        information[part.items] = np.einsum("sjcp,tjcp->jpst", slopes, slopes)
    return information


def conditional_reliability(estimates: Estimates, information: Floats) -> Floats:
    """Return 1 - posterior variance / population variance, shaped (points, traits), from a test's information."""
    factor = estimates.bound_model.population.factor(estimates.values[estimates.bound_model.moments])
    posterior = np.linalg.inv(information + np.linalg.inv(factor @ factor.T))
    return 1 - np.diagonal(posterior, axis1=1, axis2=2) / (factor**2).sum(axis=1)


def empirical_reliability(context: FitContext) -> dict[str, Floats]:
    """Return the share of true variance for each trait, from the scores' variance V and their mean squared SE, E.

    EAP and MAP scores vary less than the trait, and the share is V / (V + E). ML scores vary more, by their errors,
    and it is (V - E) / V or else 0. A person with a runaway score has no SE, and is left out of both V and E.
    """
    scores, bound_model = context.scores, context.bound_model
    finite = ~scores.runaway.any(axis=1)
    if finite.sum() < 2:
        raise Undefined("fewer than two persons have a finite score")
    spread, error = scores.estimate[finite].var(axis=0, ddof=1), (scores.se[finite] ** 2).mean(axis=0)
    if np.isnan(error).all():
        raise Undefined("the scores have no standard errors")
    unshrunken: bool | Bools = context.options.scores == "ml"
    if context.options.method == "function":
        # A user's scores do not name their kind. V is the trait's variance less E if they are shrunken.
        unshrunken = (
            spread + error / 2 > bound_model.population.moments(context.estimates.values[bound_model.moments])[1] ** 2
        )
    return {"reliability": np.where(unshrunken, np.maximum(1 - error / spread, 0.0), spread / (spread + error))}
