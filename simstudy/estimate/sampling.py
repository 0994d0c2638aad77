"""Sample until the chains have mixed, and summarise the draws."""

from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from simstudy.arrays import Floats
from simstudy.estimate.hmc import Chains, Trace
from simstudy.estimate.integrator import SamplingTarget
from simstudy.estimate.mixing import rhat_and_ess
from simstudy.estimate.objective import Objective
from simstudy.estimate.result import Estimates, Posterior, credible_interval
from simstudy.estimate.sampler_kernels import control_weights
from simstudy.estimate.whitening import Whitening
from simstudy.model.bound import NO_ITEM

DIVERGING_SHARE = 0.01
APART = 1.15
"""An R-hat above this means that the chains clearly disagree."""
SLOWEST = 8
"""Draws for each effective one, beyond which the sampler is adapted again."""
SLOWEST_JOINT = 20
"""The same for a joint target. Its persons hold the values back however long a trajectory is."""
FAR = 2.3
"""In SDs, from the mode to the mean. If most draws are still to come, it then pays to start again at the mean."""
LONGEST = 8.0
"""The most by which a trajectory is lengthened."""
AXES_AT_ONCE = 512


class Mixing(NamedTuple):
    """When to stop sampling. `Bayes` describes each."""

    draws: int
    max_draws: int
    rhat: float
    ess: float


def sample_posterior(prepared: SamplingTarget, rng: Generator, options: Mixing) -> tuple[Estimates, str]:
    """Return the estimates and any problem."""
    objective, whitening, target, shape, tuned_at = prepared
    chains = Chains(target, shape[0], whitening.size, shape[1], rng)
    chains.warm_up()
    traces = [chains.run(-(-options.draws // shape[1]))]
    while True:
        trace = Trace(*map(np.concatenate, zip(*traces, strict=True)))
        divergences = int(trace.divergences.sum())
        draws = whitening(trace.positions.reshape(-1, whitening.size))[0]
        reflected = _orient(objective, draws, whitening(np.zeros((1, whitening.size)))[0][0])
        rhat, ess = rhat_and_ess(draws.reshape(-1, shape[1], draws.shape[1]))
        rhat[objective.parameters.labels.fixed] = ess[objective.parameters.labels.fixed] = np.nan
        problem = _problem(rhat, ess, divergences, len(draws), options)
        if not problem or len(draws) >= options.max_draws:
            break
        # R-hat less 1 falls, and the ESS grows, about in step with the draws.
        shortfall = np.max([1, (np.nanmax(rhat) - 1) / (options.rhat - 1), options.ess / np.nanmin(ess)])
        if tuned_at and len(traces) == 1 and shortfall > 3 and np.linalg.norm(trace.positions.mean(axis=(0, 1))) > FAR:
            return sample_posterior(tuned_at(draws.mean(axis=0)), rng, options)
        diverging = divergences > DIVERGING_SHARE * len(draws)
        if diverging:
            chains.acceptance = (1 + chains.acceptance) / 2
        # Along a curved ridge the chains diffuse, and a trajectory twice as long is then worth four short ones.
        longer = np.sqrt(len(draws) / np.nanmin(ess) / (SLOWEST_JOINT if chains.is_joint else SLOWEST))
        if longer > 1 or diverging:
            chains.adapt(trace, rescale=len(draws) > whitening.size)
            chains.run(10, tuning=True)
            chains.length = min(chains.length * np.clip(1.5 * longer, 1, 4), LONGEST)
        done = len(trace.positions)
        # Chains that clearly disagree may have been stuck in their older draws, so those are dropped.
        dropped = done // 2 if diverging or np.nanmax(rhat) > APART else 0
        kept = Trace(*(each[dropped:] for each in trace))
        # The aim lies past that point, unless draws cost much more than another check.
        wanted = int(done * min(1.5, max(1.1, 0.85 * shortfall) if chains.is_joint else 1.15 * shortfall))
        traces = [kept, chains.run(min(wanted, -(-options.max_draws // shape[1])) - done + dropped)]

    mean, sd = (draws.mean(axis=0), draws.std(axis=0, ddof=1)) if reflected else _moments(whitening, trace, draws)
    lower, upper = credible_interval(draws)

    def covariance() -> Floats:
        scaled = (draws - draws.mean(axis=0)) * sd / (draws.std(axis=0) + 1e-300)
        return scaled.T @ scaled / len(draws)

    posterior = Posterior(draws, lower, upper, rhat, ess, divergences)
    return Estimates(objective.parameters, mean, np.zeros(len(mean), bool), covariance, posterior=posterior), problem


def scoring_draws(objective: Objective, estimates: Estimates, most: int) -> list[Floats]:
    """Return a few draws, moved to the more exact mean. That removes most of the noise of using so few."""
    assert estimates.posterior
    draws, parameters = estimates.posterior.thinned(most), objective.parameters
    moved = draws - draws.mean(axis=0) + estimates.values
    return [parameters.values(objective.clip(parameters.free(draw))) for draw in moved]


def _problem(rhat: Floats, ess: Floats, divergences: int, count: int, options: Mixing) -> str:
    if divergences > DIVERGING_SHARE * count:
        return f"{divergences} of {count} transitions diverged"
    if np.nanmax(rhat) < options.rhat and np.nanmin(ess) > options.ess:
        return ""
    return f"after {count} draws the largest R-hat was {np.nanmax(rhat):.3f} and the smallest ESS {np.nanmin(ess):.0f}"


def _orient(objective: Objective, draws: Floats, centre: Floats) -> bool:
    """Reflect the draws that lie nearer a mirror image of `centre` with equal prior density. Return whether any did."""
    parameters, distribution, reflected = objective.parameters, objective.bound_model.distribution, False
    # The items decide. A correlation near 0 changes its sign within one image.
    of_items = parameters.labels.item != NO_ITEM
    for signs in (1 - 2 * np.eye(len(distribution.traits)))[distribution.movable]:
        mirrored = parameters.rescale(centre, 0 * signs, signs)
        if (np.abs(mirrored - centre) > 1e-9)[parameters.labels.fixed].any():
            continue  # A fixed value sets this trait's direction.
        for row in np.flatnonzero(draws[:, of_items] @ (centre - mirrored)[of_items] < 0):
            both = np.array([draws[row], parameters.rescale(draws[row], 0 * signs, signs)])
            if np.ptp(objective.prior.add_to(both.copy(), both)) < 1e-6:
                draws[row], reflected = both[1], True
    return reflected


def _moments(whitening: Whitening, trace: Trace, draws: Floats) -> tuple[Floats, Floats]:
    """Return means and SDs, less the noise that Stein's control variates explain.

    Along the direction t in which a value grows, with gradient g, the terms g, 1 + t g and 2 t + t^2 g have mean 0.
    """
    z, gradients = (each.reshape(-1, whitening.size) for each in trace[:2])
    centre = z.mean(axis=0)
    at_centre, directions = whitening(centre[None])[0], np.empty((len(centre), draws.shape[1]), np.float32)
    for first in range(0, len(centre), AXES_AT_ONCE):
        nudges = 0.01 * np.eye(min(AXES_AT_ONCE, len(centre) - first), len(centre), first)
        directions[first : first + AXES_AT_ONCE] = whitening(centre + nudges)[0] - at_centre
    t, g = (directions.T @ each.T.astype(np.float32) for each in (z - centre, gradients))
    weights = control_weights(t, g, np.sqrt(np.einsum("cv,cv->v", directions, directions))).T
    mean = np.clip(np.einsum("dv,dv->v", weights, draws), draws.min(axis=0), draws.max(axis=0))
    squares = (draws - mean) ** 2
    variance = np.einsum("dv,dv->v", weights, squares)
    return mean, np.sqrt(np.where(variance > 0, variance, squares.mean(axis=0)))
