"""Marginal maximum likelihood, or the posterior mode under priors, on a grid."""

from functools import partial

from simstudy.arrays import Floats, Responses
from simstudy.estimate.climb import Climber
from simstudy.estimate.integration import Integral
from simstudy.estimate.modes import by_differences, modal_scores
from simstudy.estimate.objective import Objective
from simstudy.estimate.observed import covariance_at_peak
from simstudy.estimate.restarts import Search
from simstudy.estimate.result import Estimates, Options, Result, Status
from simstudy.estimate.runaway import flag_runaways
from simstudy.estimate.start import degeneracy
from simstudy.model.form import Form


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
    """Return the climb that ended highest, its integral, and any problem. From a `start` there is only one climb."""
    search = Search(objective, responses, options, start)
    if start is None:
        search.look_further()
    objective.grid = search.best.objective.grid
    return search.best.climber, search.best.integral, search.best.problem
