"""Posterior means with many traits: persons and items are sampled together, with a chain in each lane.

A person's traits are their mode, plus their regression on the item parameters, plus whitened noise. That leaves
little dependence between persons and items for the sampler to cross.
"""

import copy

import numpy as np

from simstudy.arrays import Floats, Responses
from simstudy.compiled.lanes import LANES
from simstudy.estimate.many_traits import USUAL_POINTS, approach_peak, scores_of
from simstudy.estimate.own_points import OwnPoints, Persons
from simstudy.estimate.patterns import Patterns
from simstudy.estimate.priors import LogPrior, proper_priors
from simstudy.estimate.result import Options, Result, Status
from simstudy.estimate.sampling import sample_posterior
from simstudy.estimate.start import degeneracy, start_values
from simstudy.estimate.whitening import Whitening
from simstudy.model.form import Form

SCORING_DRAWS = 48


def fit_joint_bayes(form: Form, responses: Responses, options: Options) -> Result:
    patterns, priors = Patterns(form, responses), proper_priors(options.priors, form)
    if reason := degeneracy(form, patterns):
        return Result(Status.DEGENERATE, reason)
    surface = OwnPoints(form, responses, priors, "unbounded")
    surface.points = USUAL_POINTS // 2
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
    draws = estimates.posterior.thinned(SCORING_DRAWS)
    for number, draw in enumerate(draws):
        surface.centre(draw)
        moments += surface.persons(draw, 17 * number)[2:]
    surface.points = USUAL_POINTS
    surface.centre(estimates.values)
    persons = Persons(*surface.persons(estimates.values)[:2], *moments / len(draws))
    scores = scores_of(surface, estimates.values, persons.scores(), options.scores)
    status, count = Status.NOT_CONVERGED if problem else Status.CONVERGED, len(estimates.posterior.draws)
    return Result(status, problem, estimates, scores, float(persons.log_likelihoods.sum()), len(mode), count)


class JointTarget:
    def __init__(self, surface: OwnPoints, whitening: Whitening, prior: LogPrior, mode: Floats) -> None:
        self._surface, self._whitening, self._prior = surface, whitening, prior
        self._values = surface.coordinates.values(mode)
        surface.centre(self._values)
        self._means, self._factors = surface.persons(self._values).means[..., None], surface.factors

        def gradients(theta: Floats) -> Floats:
            return surface.on_points(self._values, theta, self._factors, np.zeros((1, 1, surface.traits, LANES)))[1]

        steps = self._factors.transpose(2, 0, 1)
        slopes = np.stack([gradients(surface.modes + step) - gradients(surface.modes - step) for step in steps], axis=1)
        regression = (self._factors @ slopes / 2).reshape(-1, len(mode))
        self._regression = regression @ np.linalg.pinv(surface.coordinates.linear_map())

    def __call__(self, z: Floats) -> tuple[Floats, Floats]:
        surface, watched, population = self._surface, self._whitening.size, self._surface.form.population
        values, density, pullback = self._whitening(z[:watched].T)
        shape = (*surface.modes.shape, LANES)
        theta = self._factors @ z[watched:].reshape(shape)
        theta += self._means + (self._regression @ (values - self._values).T).reshape(shape)
        heights, by_theta, by_value = surface.utilities.differentiate(surface.responses, values, theta)

        correlations = np.nan_to_num([population.moments(own[surface.form.moments])[2] for own in values])
        spectrum, axes = np.linalg.eigh(correlations)
        precision, by_chain = (axes / spectrum[:, None]) @ axes.mT, np.ascontiguousarray(theta.transpose(2, 0, 1))
        pull = by_chain @ precision
        by_theta -= pull.transpose(1, 2, 0)
        prior = np.einsum("cnd,cnd->c", pull, by_chain) + len(theta) * np.log(spectrum).sum(axis=1)
        if population.width:
            by_value[:, surface.form.moments] = (pull.mT @ pull - len(theta) * precision)[:, *population.pairs]
        density = density + heights.sum(axis=0) - prior / 2 + self._prior.add_to(by_value, values)
        by_value += by_theta.reshape(-1, LANES).T @ self._regression
        return density, np.concatenate([pullback(by_value).T, (self._factors.mT @ by_theta).reshape(-1, LANES)])
