"""Posterior means on a grid: persons are integrated out, and item parameters are sampled."""

import copy
from dataclasses import replace

import numpy as np

from simstudy.arrays import Floats, Responses
from simstudy.estimate.grid_likelihood import GridLikelihood
from simstudy.estimate.hmc import Target
from simstudy.estimate.integration import integrate, posterior_moments, scores_from
from simstudy.estimate.mml import find_peak
from simstudy.estimate.observed import observed_information
from simstudy.estimate.priors import LogPrior, proper_priors
from simstudy.estimate.result import Estimates, Options, Result, Scores, Status
from simstudy.estimate.sampling import sample_posterior, scoring_draws
from simstudy.estimate.start import degeneracy
from simstudy.estimate.whitening import Whitening
from simstudy.model.bound import BoundModel
from simstudy.score.modes import by_differences, modal_scores
from simstudy.streams import stream_of

CHAINS = 4
SCORING_DRAWS = 64
LARGEST_SHIFT = 0.03


def fit_bayes(bound_model: BoundModel, responses: Responses, options: Options) -> Result:
    priors = proper_priors(options.priors, bound_model)
    objective = GridLikelihood(bound_model, responses, priors, "unbounded")
    if reason := degeneracy(bound_model, objective.patterns):
        return Result(Status.DEGENERATE, reason)
    mode = find_peak(objective, responses, replace(options, tolerance=1e-3))[0].point.free
    smooth = copy.copy(objective)
    smooth.prior = LogPrior(tuple(prior for prior in priors if not prior.bounded), objective.coordinates)
    point = smooth.at(mode)
    whitening = Whitening(objective, mode, point.gradient, observed_information(smooth, point, np.arange(len(mode))))
    prior = LogPrior(priors, objective.coordinates, "value")

    def target(z: Floats) -> tuple[Floats, Floats]:
        values, density, pullback = whitening(z.T)
        gradients = np.zeros_like(values)
        density = density + np.array(
            [
                objective.likelihood(*own)[0] if np.abs(own[0]).max() < 1e3 else np.nan
                for own in zip(values, gradients, strict=True)
            ]
        )
        density += prior.add_to(gradients, values)
        return density, pullback(gradients).T

    accurate = objective.grid
    _coarsen(objective, target, stream_of(responses, "grid").standard_normal((len(mode), CHAINS)))
    estimates, problem = sample_posterior(objective, whitening, target, (len(mode), CHAINS), responses, options)
    assert estimates.posterior
    estimates.grid = objective.grid = accurate
    scores = posterior_scores(objective, estimates)
    if options.scores != "eap":
        derivatives = by_differences(bound_model, estimates.values, responses)
        scores = modal_scores(bound_model, estimates.values, derivatives, scores.estimate, options.scores)
    log_likelihood = integrate(objective, estimates.values).log_likelihood
    status = Status.NOT_CONVERGED if problem else Status.CONVERGED
    return Result(status, problem, estimates, scores, log_likelihood, len(mode), len(estimates.posterior.draws))


def _coarsen(objective: GridLikelihood, target: Target, z: Floats) -> None:
    """Take the fewest nodes that leave the posterior where it is. A gradient's error at `z` is a shift in SDs."""
    accepted, exact = objective.grid, target(z)[1]
    while (coarser := accepted.coarser()) != accepted:
        objective.grid = coarser
        if not np.abs(target(z)[1] - exact).max() < LARGEST_SHIFT:
            break
        accepted = coarser
    objective.grid = accepted


def posterior_scores(objective: GridLikelihood, estimates: Estimates) -> Scores:
    """Return persons' posterior means and SDs, which include the uncertainty of the items."""
    moved = scoring_draws(objective, estimates, SCORING_DRAWS)
    return scores_from(
        sum(posterior_moments(objective, draw, objective.grid)[1] for draw in moved) / np.array(len(moved))
    )
