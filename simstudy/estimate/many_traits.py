"""Marginal maximum likelihood with three or more traits, and scores at given values."""

import numpy as np

from simstudy.arrays import Floats, Responses
from simstudy.estimate.adaptive_qmc import AdaptiveQMC, Persons
from simstudy.estimate.observed import covariance_of_values
from simstudy.estimate.optimizer import Optimizer
from simstudy.estimate.patterns import Patterns
from simstudy.estimate.peak import settle, unfinished
from simstudy.estimate.result import Estimates, Options, Result, Scores, Status
from simstudy.estimate.runaway import at_bounds, flag_runaways
from simstudy.estimate.start import degeneracy, start_values
from simstudy.model.bound import BoundModel
from simstudy.score.modes import modal_scores, positive_definite
from simstudy.simulate.responses import draw_like
from simstudy.streams import stream_of

USUAL_POINTS = 128
MOST_POINTS = 2048
LARGEST_SHIFT = 0.1
"""In standard errors: how far the error of integration may move an estimate."""
LOOSEST_TOLERANCE = 1e-2
"""The last step gains the rest, down to the error of integration."""
SPARE_BLOCK = 499
FEW_PERSONS = 3
"""For each parameter. With fewer, the cross-product of their own gradients is close to singular."""
SIMULATED_PERSONS = 30


def fit_many_traits(bound_model: BoundModel, responses: Responses, options: Options) -> Result:
    patterns = Patterns(bound_model, responses)
    if reason := degeneracy(bound_model, patterns):
        return Result(Status.DEGENERATE, reason)
    objective = AdaptiveQMC(bound_model, responses, options.priors)
    optimizer = approach_peak(objective, start_values(bound_model, patterns), options)
    objective.points = USUAL_POINTS
    while True:
        converged = _climb_and_centre(optimizer, options.tolerance / Options.tolerance * LOOSEST_TOLERANCE, 8, options)
        values, held = objective.coordinates.values(optimizer.point.free), at_bounds(optimizer)[0]
        if len(responses) < FEW_PERSONS * len(held):
            information = _expected_information(objective, responses, values, FEW_PERSONS)[np.ix_(~held, ~held)]
        else:
            information = objective.information(optimizer.point)[np.ix_(~held, ~held)]
        first, second = Persons(*optimizer.point.kept), objective.persons(values, SPARE_BLOCK)
        differences = (second.gradients - first.gradients)[:, ~held] / 2
        covariance = np.linalg.inv(positive_definite(information + 1e-3 * np.eye(len(information))))
        shift = _shift(covariance, differences)
        if shift < LARGEST_SHIFT or objective.points >= MOST_POINTS or not converged:
            break
        objective.points *= 2
    problem = "" if converged else unfinished(optimizer)
    if converged and not shift < 2 * LARGEST_SHIFT:
        problem = f"even with {objective.points} points for each person, an estimate may be off by {shift:.1f} SE"
    heights = np.array([first.log_likelihoods, second.log_likelihoods])
    # The logarithm of a noisy sum is too low by half of its relative variance.
    log_likelihood = heights.mean(axis=0).sum() + heights.var(axis=0).sum()
    runaway, free = flag_runaways(optimizer), optimizer.point.free.copy()
    # One Newton step leads to the peak of both sets of points together.
    free[~held] += covariance @ (optimizer.point.gradient[~held] + differences.sum(axis=0))
    if not problem and objective.is_proper(moved := objective.coordinates.values(objective.clip(free))):
        values = moved

    def covariance_of_estimates() -> Floats:
        expected = _expected_information(objective, responses, values, SIMULATED_PERSONS)[np.ix_(~held, ~held)]
        return covariance_of_values(objective, free, expected, held, runaway)

    means = objective.mean_scores(values, first, second) if options.scores == "eap" else first.scores()
    return Result(
        Status.NOT_CONVERGED if problem else Status.CONVERGED,
        problem,
        Estimates(bound_model, values, runaway, covariance_of_estimates),
        scores_of(objective, values, means, options.scores),
        float(log_likelihood),
        objective.coordinates.count,
        optimizer.iterations,
    )


def approach_peak(objective: AdaptiveQMC, start: Floats, options: Options) -> Optimizer:
    """Use few points, and move them often."""
    free = objective.starting_at(start)
    objective.centre(objective.coordinates.values(free))
    optimizer = Optimizer(objective, free)
    for _ in range(8):
        optimizer.climb(1.0, min(optimizer.iterations + 2, options.max_iterations))
        if not _standardise(optimizer, objective):
            break
    _climb_and_centre(optimizer, 0.05, 4, options)
    return optimizer


def scores_of(objective: AdaptiveQMC, values: Floats, means: Scores, kind: str) -> Scores:
    return (
        means
        if kind == "eap"
        else modal_scores(objective.bound_model, values, objective.derivatives(values), objective.modes, kind)
    )


def _standardise(optimizer: Optimizer, objective: AdaptiveQMC) -> bool:
    """Give the persons mean 0 and SD 1, if they are far from it. A long test would take many steps to get there."""
    persons, values = Persons(*optimizer.point.kept), objective.coordinates.values(optimizer.point.free)
    mean = persons.means.mean(axis=0)
    sd = np.sqrt(persons.squares.mean(axis=0) - mean**2)
    values = objective.bound_model.rescale(values, mean, sd)
    if not (np.abs([mean, sd - 1]).max() > 0.03 and np.isfinite(values).all()):
        return False
    free = objective.clip(objective.coordinates.free(values))
    objective.modes = (objective.modes - mean) / sd
    objective.centre(objective.coordinates.values(free))
    optimizer.start_again(objective.at(free))
    return True


def _climb_and_centre(optimizer: Optimizer, tolerance: float, between: int, options: Options) -> bool:
    """Climb until the peak lies near enough to where the points were placed."""
    objective = optimizer.objective
    assert isinstance(objective, AdaptiveQMC)
    while True:
        objective.centre(objective.coordinates.values(optimizer.point.free))
        optimizer.point = before = objective.at(optimizer.point.free)
        iterations = optimizer.iterations
        converged = settle(optimizer, tolerance, min(iterations + between, options.max_iterations))
        if converged and optimizer.point.log_posterior - before.log_posterior < 2:
            return True
        if iterations == optimizer.iterations or optimizer.iterations >= min(options.max_iterations, 300):
            return converged


def _expected_information(objective: AdaptiveQMC, responses: Responses, values: Floats, each: int) -> Floats:
    """From `each` simulated persons a parameter. The sample's own inflate standard errors by sqrt(N / (N - P))."""
    bound_model, rng, count = objective.bound_model, stream_of(responses, "information"), objective.coordinates.count
    copies, product = -(-each * max(count, 130) // len(responses)), np.zeros((count, count))
    for _ in range(copies):
        others = AdaptiveQMC(bound_model, draw_like(responses, bound_model, values, rng), ())
        others.points = USUAL_POINTS // 2
        others.centre(values)
        # Two sets of points keep their errors out of the product.
        product += others.persons(values).gradients.T @ others.persons(values, SPARE_BLOCK).gradients
    unbiased = 1 - count / (copies * len(responses))
    return (product + product.T) / (2 * copies * unbiased) + objective.prior_information(values)


def _shift(covariance: Floats, errors: Floats) -> float:
    """Return the largest move of an estimate, in SEs, that is likely from such errors in the persons' gradients."""
    return float(2.5 * np.sqrt((((errors @ covariance) ** 2).sum(axis=0) / np.diag(covariance)).max()))
