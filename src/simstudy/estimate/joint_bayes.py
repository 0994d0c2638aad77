"""Posterior means with many traits: persons and items are sampled together, with a chain in each lane."""

import copy

import numpy as np

from simstudy.arrays import Responses
from simstudy.compiled.lanes import LANES
from simstudy.estimate.joint_target import JointTarget
from simstudy.estimate.many_traits import USUAL_POINTS, approach_peak, scores_of
from simstudy.estimate.own_points import OwnPoints, Persons
from simstudy.estimate.patterns import Patterns
from simstudy.estimate.priors import LogPrior, proper_priors
from simstudy.estimate.result import Options, Result, Status
from simstudy.estimate.sampling import sample_posterior, scoring_draws
from simstudy.estimate.start import degeneracy, start_values
from simstudy.estimate.whitening import Whitening
from simstudy.model.form import Form

SCORING_DRAWS = 48


def fit_joint_bayes(form: Form, responses: Responses, options: Options) -> Result:
    patterns, priors = Patterns(form, responses), proper_priors(options.priors, form)
    if reason := degeneracy(form, patterns):
        return Result(Status.DEGENERATE, reason)
    surface = OwnPoints(form, responses, priors, "unbounded")
    surface.points = USUAL_POINTS
    mode = approach_peak(surface, start_values(form, patterns), options).point.free
    smooth = copy.copy(surface)
    smooth.prior = LogPrior(tuple(prior for prior in priors if not prior.bounded), surface.coordinates)
    point = smooth.at(mode)
    whitening = Whitening(surface, mode, point.gradient, smooth.information(point) + np.eye(len(mode)))
    target = JointTarget(surface, whitening, LogPrior(priors, surface.coordinates, "value"), mode)
    shape = (len(mode) + surface.modes.size, LANES)
    estimates, problem = sample_posterior(surface, whitening, target, shape, responses, options)

    assert estimates.posterior
    surface.points, moments = 32, np.zeros((2, *surface.modes.shape))
    draws = [draw for draw in scoring_draws(surface, estimates, SCORING_DRAWS) if surface.is_proper(draw)]
    for number, draw in enumerate(draws):
        surface.centre(draw)
        moments += surface.persons(draw, 17 * number)[2:]
    surface.points = 4 * USUAL_POINTS
    surface.centre(estimates.values)
    persons = Persons(*surface.persons(estimates.values)[:2], *moments / len(draws))
    scores = scores_of(surface, estimates.values, persons.scores(), options.scores)
    status, count = Status.NOT_CONVERGED if problem else Status.CONVERGED, len(estimates.posterior.draws)
    return Result(status, problem, estimates, scores, float(persons.log_likelihoods.sum()), len(mode), count)
