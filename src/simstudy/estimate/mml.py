"""Marginal maximum likelihood, or the posterior mode under priors, on a grid."""

import numpy as np

from simstudy.arrays import Responses
from simstudy.estimate.climb import Climber
from simstudy.estimate.grid import grid_with
from simstudy.estimate.integration import Integral, integrate, needed_spacing
from simstudy.estimate.modes import modal_scores
from simstudy.estimate.objective import Objective
from simstudy.estimate.observed import value_covariance
from simstudy.estimate.result import Estimates, Options, Result, Scores, Status
from simstudy.estimate.runaway import any_runaway, at_bounds, flag_runaways, hasten_to_bounds
from simstudy.estimate.start import start_values
from simstudy.model.form import Form


def fit_mml(form: Form, responses: Responses, options: Options) -> Result:
    objective = Objective(form, responses, options.priors)
    if reason := _degeneracy(objective):
        return Result(Status.DEGENERATE, reason)
    start = objective.prior.move_inside(start_values(form, objective.patterns))
    free = objective.clip(objective.coordinates.free(start))
    objective.grid = grid_with(needed_spacing(objective, objective.table(free, objective.grid)))
    climber = Climber(objective, free)
    problem, integral, has_runaway = _find_peak(climber, options)

    point = climber.point
    values = objective.coordinates.values(point.free)
    runaway = flag_runaways(climber) if has_runaway else np.zeros(form.size, bool)
    scores = Scores(integral.mean, integral.sd, np.zeros(integral.mean.shape, bool))
    if options.scores != "eap":
        precision = np.eye(integral.mean.shape[1]) * (options.scores == "map")
        scores = modal_scores(form, values, responses, integral.mean, precision)
    return Result(
        Status.NOT_CONVERGED if problem else Status.CONVERGED,
        problem,
        Estimates(form, values, runaway, lambda: value_covariance(objective, point, at_bounds(climber)[0], runaway)),
        scores,
        integral.log_likelihood,
        objective.coordinates.count,
        climber.iterations,
    )


def _find_peak(climber: Climber, options: Options) -> tuple[str, Integral, bool]:
    """Climb until the peak is reached on a grid that is accurate there. Return any problem first."""
    objective = climber.objective
    hastened = oriented = False
    while True:
        converged = climber.climb(options.tolerance, options.max_iterations)
        has_runaway = any_runaway(climber)
        if converged and has_runaway and not hastened:
            hastened = True
            if hasten_to_bounds(climber):
                continue
        if not oriented:
            oriented = True
            if _orient(climber):
                continue
        integral = integrate(objective, climber.point.free, climber.point.table)
        if integral.better_grid is None:
            problem = "" if converged else f"the gradient was not zero after {climber.iterations} iterations"
            return problem, integral, has_runaway
        if integral.better_grid == objective.grid:
            return "the finest grid does not integrate these items accurately", integral, has_runaway
        objective.grid = integral.better_grid
        climber.point = objective.at(climber.point.free)


def _orient(climber: Climber) -> bool:
    """Reflect any trait that points the unconventional way, unless the priors prefer it so."""
    objective = climber.objective
    values = objective.coordinates.values(climber.point.free)
    signs = objective.form.direction(values)
    if signs.min() > 0:
        return False
    reflected = objective.form.rescale(values, 0 * signs, signs)
    point = objective.at(objective.clip(objective.coordinates.free(reflected)))
    if point.height < climber.point.height - 1e-3:
        return False
    climber.start_again(point)
    return True


def _degeneracy(objective: Objective) -> str:
    patterns = objective.patterns
    varying = int((patterns.rows.by_item((patterns.totals > 0).astype(float)) > 1).sum())
    return f"only {varying} of the items have responses that vary" if varying < 2 else ""
