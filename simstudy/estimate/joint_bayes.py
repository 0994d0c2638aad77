"""Posterior means with many traits: persons and items are sampled together, with a chain in each lane."""

import copy

import numpy as np

from simstudy.arrays import Responses
from simstudy.compiled.lanes import LANES
from simstudy.estimate.adaptive_qmc import AdaptiveQMC, Persons
from simstudy.estimate.joint_target import JointTarget
from simstudy.estimate.many_traits import USUAL_POINTS, approach_peak, scores_of
from simstudy.estimate.patterns import Patterns
from simstudy.estimate.priors import LogPrior, proper_priors
from simstudy.estimate.result import Options, Result, Status
from simstudy.estimate.sampling import sample_posterior, scoring_draws
from simstudy.estimate.start import degeneracy, start_values
from simstudy.estimate.whitening import Whitening
from simstudy.model.bound import BoundModel

SCORING_DRAWS = 48


def fit_joint_bayes(bound_model: BoundModel, responses: Responses, options: Options) -> Result:
    patterns, priors = Patterns(bound_model, responses), proper_priors(options.priors, bound_model)
    if reason := degeneracy(bound_model, patterns):
        return Result(Status.DEGENERATE, reason)
    objective = AdaptiveQMC(bound_model, responses, priors, "unbounded")
    objective.points = USUAL_POINTS
    mode = approach_peak(objective, start_values(bound_model, patterns), options).point.free
    smooth = copy.copy(objective)
    smooth.prior = LogPrior(tuple(prior for prior in priors if not prior.bounded), objective.coordinates)
    point = smooth.at(mode)
    whitening = Whitening(objective, mode, point.gradient, smooth.information(point) + np.eye(len(mode)))
    target = JointTarget(objective, whitening, LogPrior(priors, objective.coordinates, "value"), mode)
    shape = (len(mode) + objective.modes.size, LANES)
    estimates, problem = sample_posterior(objective, whitening, target, shape, responses, options)

    assert estimates.posterior
    objective.points, moments = 32, np.zeros((2, *objective.modes.shape))
    draws = [draw for draw in scoring_draws(objective, estimates, SCORING_DRAWS) if objective.is_proper(draw)]
    for number, draw in enumerate(draws):
        objective.centre(draw)
        moments += objective.persons(draw, 17 * number)[2:]
    objective.points = 4 * USUAL_POINTS
    objective.centre(estimates.values)
    persons = Persons(*objective.persons(estimates.values)[:2], *moments / len(draws))
    scores = scores_of(objective, estimates.values, persons.scores(), options.scores)
    status, count = Status.NOT_CONVERGED if problem else Status.CONVERGED, len(estimates.posterior.draws)
    return Result(status, problem, estimates, scores, float(persons.log_likelihoods.sum()), len(mode), count)
