"""Marginal maximum likelihood, or the posterior mode under priors, on a grid."""

from functools import partial

from simstudy.arrays import Floats, Responses
from simstudy.estimate.grid_likelihood import GridLikelihood
from simstudy.estimate.integration import Integral
from simstudy.estimate.observed import covariance_at_peak
from simstudy.estimate.optimizer import Optimizer
from simstudy.estimate.restarts import Search
from simstudy.estimate.result import Estimates, Options, Result, Status
from simstudy.estimate.runaway import flag_runaways
from simstudy.estimate.start import degeneracy
from simstudy.model.bound import BoundModel
from simstudy.score.modes import by_differences, modal_scores


def fit_mml(bound_model: BoundModel, responses: Responses, options: Options, start: Floats | None = None) -> Result:
    objective = GridLikelihood(bound_model, responses, options.priors)
    if reason := degeneracy(bound_model, objective.patterns):
        return Result(Status.DEGENERATE, reason)
    optimizer, integral, problem = find_peak(objective, responses, options, start)
    runaway = flag_runaways(optimizer)
    values = objective.coordinates.values(optimizer.point.free)
    scores = integral.scores
    if options.scores != "eap":
        scores = modal_scores(
            bound_model, values, by_differences(bound_model, values, responses), scores.estimate, options.scores
        )

    return Result(
        Status.NOT_CONVERGED if problem else Status.CONVERGED,
        problem,
        Estimates(bound_model, values, runaway, partial(covariance_at_peak, optimizer, runaway), objective.grid),
        scores,
        integral.log_likelihood,
        objective.coordinates.count,
        optimizer.iterations,
    )


def find_peak(
    objective: GridLikelihood, responses: Responses, options: Options, start: Floats | None = None
) -> tuple[Optimizer, Integral, str]:
    """Return the climb that ended highest, its integral, and any problem. From a `start` there is only one climb."""
    search = Search(objective, responses, options, start)
    if start is None:
        search.look_further()
    objective.grid = search.best.objective.grid
    return search.best.optimizer, search.best.integral, search.best.problem
