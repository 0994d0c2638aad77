"""Fisher information about the traits, and the reliability that it implies."""

import numpy as np

from simstudy.arrays import Floats
from simstudy.model.bound import BoundModel
from simstudy.traits.distribution import Moments

STEP = 1e-4


def item_information(bound_model: BoundModel, values: Floats, theta: Floats) -> Floats:
    """Return I = sum over categories of P' P'^T / P, where P' is the gradient in the traits.

    It is shaped (items, points, traits, traits), for `theta` shaped (traits, points).
    """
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


def conditional_reliability(population: Moments, information: Floats) -> Floats:
    """Return 1 - posterior variance / population variance, shaped (points, traits), from a test's information."""
    posterior = np.linalg.inv(information + np.linalg.inv(population.covariance))
    return 1 - np.diagonal(posterior, axis1=1, axis2=2) / population.sd**2
