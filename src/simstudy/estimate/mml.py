"""Marginal maximum likelihood, or the posterior mode under priors, on a grid."""

from dataclasses import replace
from functools import partial

import numpy as np

from simstudy.arrays import Floats, Responses
from simstudy.estimate.climb import Climber
from simstudy.estimate.grid import grid_with
from simstudy.estimate.integration import Integral, integrate, needed_spacing
from simstudy.estimate.modes import by_differences, modal_scores
from simstudy.estimate.objective import Objective
from simstudy.estimate.observed import covariance_at_peak
from simstudy.estimate.patterns import Patterns
from simstudy.estimate.peak import settle, unfinished
from simstudy.estimate.result import Estimates, Options, Result, Status
from simstudy.estimate.runaway import at_bounds, flag_runaways
from simstudy.estimate.start import degeneracy, start_values
from simstudy.model.form import Form
from simstudy.model.population import CORRELATION


def fit_mml(form: Form, responses: Responses, options: Options, start: Floats | None = None) -> Result:
    objective = Objective(form, responses, options.priors)
    if reason := degeneracy(form, objective.patterns):
        return Result(Status.DEGENERATE, reason)
    climber, integral, problem = find_peak(objective, responses, options, start)
    runaway = flag_runaways(climber)
    values = objective.coordinates.values(climber.point.free)
    scores = integral.scores
    if options.scores != "eap":
        scores = modal_scores(form, values, by_differences(form, values, responses), scores.estimate, options.scores)

    return Result(
        Status.NOT_CONVERGED if problem else Status.CONVERGED,
        problem,
        Estimates(form, values, runaway, partial(covariance_at_peak, climber, runaway), objective.grid),
        scores,
        integral.log_likelihood,
        objective.coordinates.count,
        climber.iterations,
    )


def find_peak(
    objective: Objective, responses: Responses, options: Options, start: Floats | None = None
) -> tuple[Climber, Integral, str]:
    """Return the climb that ended highest, its integral, and any problem."""
    if start is None:
        whole = objective.parts is objective.form.parts
        start = start_values(objective.form, objective.patterns if whole else Patterns(objective.form, responses))
    free = objective.starting_at(start)
    first = _climb(objective, free, options)
    if CORRELATION not in objective.form.population.columns:
        return first
    slot = objective.coordinates.charts[-1].slots[0, 0]
    if not (at_bounds(first[0])[0][slot] and objective.lower[slot] < 0 < objective.upper[slot]):
        return first
    # Merged traits are often a lower peak, which a climb with the traits first held apart avoids.
    grid, bounds = objective.grid, (objective.lower, objective.upper)
    objective.lower, objective.upper = (np.where(np.arange(len(free)) == slot, 0.0, own) for own in bounds)
    apart = _climb(objective, objective.clip(free), replace(options, tolerance=1e-2))[0].point.free
    objective.lower, objective.upper = bounds
    second = _climb(objective, apart, options)
    if second[0].point.height > first[0].point.height + 0.01:
        return second
    objective.grid = grid
    return first


def _climb(objective: Objective, free: Floats, options: Options) -> tuple[Climber, Integral, str]:
    """Climb until the peak is reached on a grid that is accurate there."""
    table = objective.table(objective.coordinates.values(free), objective.grid)
    objective.grid = grid_with(needed_spacing(objective, table))
    climber = Climber(objective, free)
    # A long climb is spared on a grid that turns out too coarse.
    limit = min(60, options.max_iterations)
    while True:
        converged = settle(climber, options.tolerance, limit)
        values = objective.coordinates.values(climber.point.free)
        integral = integrate(objective, values, climber.point.kept[0])
        if integral.better_grid == objective.grid:
            return climber, integral, "the finest grid does not integrate these items accurately"
        if integral.better_grid is not None:
            objective.grid = integral.better_grid
            climber.point = objective.at(climber.point.free)
        elif converged or limit == options.max_iterations:
            return climber, integral, "" if converged else unfinished(climber)
        limit = options.max_iterations
