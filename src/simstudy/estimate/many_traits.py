"""Marginal maximum likelihood with three or more traits, and scores at given values."""

import numpy as np

from simstudy.arrays import Floats, Responses
from simstudy.estimate.climb import Climber
from simstudy.estimate.modes import modal_scores, positive_definite
from simstudy.estimate.observed import covariance_of_values
from simstudy.estimate.own_points import OwnPoints, Persons
from simstudy.estimate.patterns import Patterns
from simstudy.estimate.peak import settle, unfinished
from simstudy.estimate.result import Estimates, Options, Result, Scores, Status
from simstudy.estimate.runaway import at_bounds, flag_runaways
from simstudy.estimate.start import degeneracy, start_values
from simstudy.model.form import Form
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


def fit_many_traits(form: Form, responses: Responses, options: Options) -> Result:
    patterns = Patterns(form, responses)
    if reason := degeneracy(form, patterns):
        return Result(Status.DEGENERATE, reason)
    surface = OwnPoints(form, responses, options.priors)
    climber = approach_peak(surface, start_values(form, patterns), options)
    surface.points = USUAL_POINTS
    while True:
        converged = _climb_and_centre(climber, options.tolerance / Options.tolerance * LOOSEST_TOLERANCE, 8, options)
        values, held = surface.coordinates.values(climber.point.free), at_bounds(climber)[0]
        if len(responses) < FEW_PERSONS * len(held):
            information = _expected_information(surface, responses, values, FEW_PERSONS)[np.ix_(~held, ~held)]
        else:
            information = surface.information(climber.point)[np.ix_(~held, ~held)]
        first, second = Persons(*climber.point.kept), surface.persons(values, SPARE_BLOCK)
        differences = (second.gradients - first.gradients)[:, ~held] / 2
        covariance = np.linalg.inv(positive_definite(information + 1e-3 * np.eye(len(information))))
        shift = _shift(covariance, differences)
        if shift < LARGEST_SHIFT or surface.points >= MOST_POINTS or not converged:
            break
        surface.points *= 2
    problem = "" if converged else unfinished(climber)
    if converged and not shift < 2 * LARGEST_SHIFT:
        problem = f"even with {surface.points} points for each person, an estimate may be off by {shift:.1f} SE"
    heights = np.array([first.log_likelihoods, second.log_likelihoods])
    # The logarithm of a noisy sum is too low by half of its relative variance.
    log_likelihood = heights.mean(axis=0).sum() + heights.var(axis=0).sum()
    runaway, free = flag_runaways(climber), climber.point.free.copy()
    # One Newton step leads to the peak of both sets of points together.
    free[~held] += covariance @ (climber.point.gradient[~held] + differences.sum(axis=0))
    if not problem and surface.is_proper(moved := surface.coordinates.values(surface.clip(free))):
        values = moved

    def covariance_of_estimates() -> Floats:
        expected = _expected_information(surface, responses, values, SIMULATED_PERSONS)[np.ix_(~held, ~held)]
        return covariance_of_values(surface, free, expected, held, runaway)

    means = surface.mean_scores(values, first, second) if options.scores == "eap" else first.scores()
    return Result(
        Status.NOT_CONVERGED if problem else Status.CONVERGED,
        problem,
        Estimates(form, values, runaway, covariance_of_estimates),
        scores_of(surface, values, means, options.scores),
        float(log_likelihood),
        surface.coordinates.count,
        climber.iterations,
    )


def approach_peak(surface: OwnPoints, start: Floats, options: Options) -> Climber:
    """Use few points, and move them often."""
    free = surface.starting_at(start)
    surface.centre(surface.coordinates.values(free))
    climber = Climber(surface, free)
    for _ in range(8):
        climber.climb(1.0, min(climber.iterations + 2, options.max_iterations))
        if not _standardise(climber, surface):
            break
    _climb_and_centre(climber, 0.05, 4, options)
    return climber


def scores_of(surface: OwnPoints, values: Floats, means: Scores, kind: str) -> Scores:
    return (
        means if kind == "eap" else modal_scores(surface.form, values, surface.derivatives(values), surface.modes, kind)
    )


def _standardise(climber: Climber, surface: OwnPoints) -> bool:
    """Give the persons mean 0 and SD 1, if they are far from it. A long test would take many steps to get there."""
    persons, values = Persons(*climber.point.kept), surface.coordinates.values(climber.point.free)
    mean = persons.means.mean(axis=0)
    sd = np.sqrt(persons.squares.mean(axis=0) - mean**2)
    values = surface.form.rescale(values, mean, sd)
    if not (np.abs([mean, sd - 1]).max() > 0.03 and np.isfinite(values).all()):
        return False
    free = surface.clip(surface.coordinates.free(values))
    surface.modes = (surface.modes - mean) / sd
    surface.centre(surface.coordinates.values(free))
    climber.start_again(surface.at(free))
    return True


def _climb_and_centre(climber: Climber, tolerance: float, between: int, options: Options) -> bool:
    """Climb until the peak lies near enough to where the points were placed."""
    surface = climber.objective
    assert isinstance(surface, OwnPoints)
    while True:
        surface.centre(surface.coordinates.values(climber.point.free))
        climber.point = before = surface.at(climber.point.free)
        iterations = climber.iterations
        converged = settle(climber, tolerance, min(iterations + between, options.max_iterations))
        if converged and climber.point.height - before.height < 2:
            return True
        if iterations == climber.iterations or climber.iterations >= min(options.max_iterations, 300):
            return converged


def _expected_information(surface: OwnPoints, responses: Responses, values: Floats, each: int) -> Floats:
    """From `each` simulated persons a parameter. The sample's own inflate standard errors by sqrt(N / (N - P))."""
    form, rng, count = surface.form, stream_of(responses, "information"), surface.coordinates.count
    copies, product = -(-each * max(count, 130) // len(responses)), np.zeros((count, count))
    for _ in range(copies):
        others = OwnPoints(form, draw_like(responses, form, values, rng), ())
        others.points = USUAL_POINTS // 2
        others.centre(values)
        # Two sets of points keep their errors out of the product.
        product += others.persons(values).gradients.T @ others.persons(values, SPARE_BLOCK).gradients
    unbiased = 1 - count / (copies * len(responses))
    return (product + product.T) / (2 * copies * unbiased) + surface.prior_information(values)


def _shift(covariance: Floats, errors: Floats) -> float:
    """Return the largest move of an estimate, in SEs, that is likely from such errors in the persons' gradients."""
    return float(2.5 * np.sqrt((((errors @ covariance) ** 2).sum(axis=0) / np.diag(covariance)).max()))
