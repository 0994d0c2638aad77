"""The posterior of the parameters with the persons integrated out on a grid, made ready for the sampler."""

import numpy as np

from simstudy.arrays import Floats
from simstudy.compiled.lanes import LANES
from simstudy.estimate.batches import Batches
from simstudy.estimate.bending import Bending
from simstudy.estimate.integration import scores_from
from simstudy.estimate.integrator import SamplingTarget
from simstudy.estimate.objective import STEP
from simstudy.estimate.priors import LogPrior
from simstudy.estimate.result import Estimates
from simstudy.estimate.sampling import scoring_draws
from simstudy.estimate.whitening import Whitening
from simstudy.score.scores import Scores
from simstudy.streams import stream_of

TRIAL_POINTS = 4
SCORING_DRAWS = 64
LARGEST_SHIFT = 0.03
LARGEST_VALUE = 1e3
"""A trajectory that goes beyond this has diverged."""


def grid_target(batches: Batches, mode: Floats) -> SamplingTarget:
    """This leaves the likelihood with a grid that is only fine enough for sampling."""
    likelihood = batches.likelihood
    bending = Bending(likelihood, mode, len(likelihood.data.responses))
    whitening = Whitening(likelihood, mode, *_smooth_curvature(batches, bending, mode))
    whitening.bending = bending
    prior = LogPrior(likelihood.prior.priors, likelihood.parameters, "value")

    def target(z: Floats) -> tuple[Floats, Floats]:
        values, log_jacobian, pullback = whitening(z.T)
        diverged = None if np.abs(values).max() < LARGEST_VALUE else ~(np.abs(values).max(axis=1) < LARGEST_VALUE)
        if diverged is not None:
            values[diverged] = likelihood.parameters.values(mode)
        densities, gradients = batches.expect(values)
        densities += log_jacobian + prior.add_to(gradients, values)
        if diverged is not None:
            densities[diverged] = np.nan
        return densities, pullback(gradients).T

    # Take the fewest nodes that leave the posterior where it is. A gradient's error at z is a shift in SDs.
    z = stream_of(likelihood.data.responses, "grid").standard_normal((len(mode), TRIAL_POINTS))
    accepted, exact = likelihood.grid, target(z)[1]
    while (coarser := accepted.coarser()) != accepted:
        likelihood.grid = coarser
        if not np.abs(target(z)[1] - exact).max() < LARGEST_SHIFT:
            break
        accepted = coarser
    likelihood.grid = accepted
    return SamplingTarget(likelihood, whitening, target, (len(mode), batches.chains))


def _smooth_curvature(batches: Batches, bending: Bending, mode: Floats) -> tuple[Floats, Floats]:
    """Return the gradient and, by differences, the information without the priors of bounded support."""
    likelihood, parameters = batches.likelihood, batches.likelihood.parameters
    prior = LogPrior(tuple(prior for prior in likelihood.prior.priors if not prior.bounded), parameters)
    steps = np.where(mode + STEP < likelihood.upper, STEP, -STEP)
    points = np.vstack([mode + np.diag(steps), mode])
    gradients: list[Floats] = []
    for first in range(0, len(points), LANES):
        some = points[first : first + LANES]
        values, _, pullback = bending(np.array([parameters.values(free) for free in some]))
        by_value = batches.expect(values, exact=True)[1]
        prior.add_to(by_value, values)
        gradients += map(parameters.gradient, pullback(by_value) - pullback(0 * by_value), some)
    information = (gradients[-1] - np.array(gradients[:-1])) / steps[:, None]
    return gradients[-1], (information + information.T) / 2


def posterior_scores(batches: Batches, estimates: Estimates) -> Scores:
    """Return persons' posterior means and SDs, which include the uncertainty of the items."""
    draws = np.array(scoring_draws(batches.likelihood, estimates, SCORING_DRAWS))
    total = sum(batches.summed_moments(some) for some in np.array_split(draws, -(-len(draws) // LANES)))
    return scores_from(total / np.array(len(draws)))
