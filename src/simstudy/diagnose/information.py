"""Fisher information about the traits, and reliability."""

import numpy as np

from simstudy.arrays import Floats
from simstudy.estimate.result import Estimates, Scores

STEP = 1e-4


def item_information(estimates: Estimates, theta: Floats) -> Floats:
    """Shaped (items, points, traits, traits), for `theta` shaped (traits, points)."""
    form, values = estimates.form, estimates.values
    information = np.empty((len(form.items), theta.shape[1], len(theta), len(theta)))
    nudges = STEP * np.eye(len(theta))[:, :, None]
    for part in form.parts:
        # With r the root of a probability, the information is 4 sum(r' r'), which divides by nothing.
        above, below = (
            [part.block.curves(part.of(values), theta + way * nudge)[0] for nudge in nudges] for way in (1, -1)
        )
        slopes = (np.sqrt(above) - np.sqrt(below)) / STEP
        information[part.items] = np.einsum("sjcp,tjcp->jpst", slopes, slopes)
    return information


def conditional_reliability(estimates: Estimates, information: Floats) -> Floats:
    """Return 1 - posterior variance / population variance, shaped (points, traits), from a test's information."""
    factor = estimates.form.population.factor(estimates.values[estimates.form.moments])
    posterior = np.linalg.inv(information + np.linalg.inv(factor @ factor.T))
    return 1 - np.diagonal(posterior, axis1=1, axis2=2) / (factor**2).sum(axis=1)


def empirical_reliability(scores: Scores) -> Floats:
    """Return var(scores) / (var(scores) + mean(SE^2)) for each trait."""
    estimate, se = (np.ma.array(each, mask=scores.runaway) for each in scores[:2])
    spread = estimate.var(axis=0, ddof=1)
    return np.ma.filled(spread / (spread + (se**2).mean(axis=0)), np.nan)
