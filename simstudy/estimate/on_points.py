"""The integrator for three or more traits: each person has quasi-Monte Carlo points of their own."""

import copy
from functools import cached_property, partial

import numpy as np

from simstudy.arrays import Floats, Responses
from simstudy.compiled.lanes import LANES
from simstudy.distributions.multivariate import Lkj
from simstudy.estimate.adaptive_qmc import FEWEST_POINTS, SPARE_BLOCK, AdaptiveQMC, OverPersons, Persons
from simstudy.estimate.covariance import Covariance
from simstudy.estimate.grouped_qmc import has_standard_traits, qmc_objective
from simstudy.estimate.integrator import USUAL_TOLERANCE, Effort, Integrator, Mode, SamplingTarget
from simstudy.estimate.joint_target import JointTarget
from simstudy.estimate.observed import covariance_of_values
from simstudy.estimate.optimizer import Optimizer
from simstudy.estimate.parameter_table import ParameterTable
from simstudy.estimate.partial_correlations import PartialWhitening, lkj_shape, with_correlation_prior
from simstudy.estimate.patterns import Patterns
from simstudy.estimate.peak import is_nearly_singular, settle, unfinished
from simstudy.estimate.priors import LogPrior
from simstudy.estimate.result import Estimates
from simstudy.estimate.runaway import at_bounds, flag_runaways
from simstudy.estimate.sampling import scoring_draws
from simstudy.estimate.start import start_values
from simstudy.estimate.whitening import Whitening
from simstudy.score.modes import positive_definite
from simstudy.score.scores import Scores
from simstudy.streams import stream_of
from simstudy.traits.normal import CORRELATION, NormalTraits

USUAL_POINTS = 128
MOST_POINTS = 2048
MOST_TO_CLIMB = 512
"""A climb that does not settle on so many points is following a runaway, and more would only slow it."""
LARGEST_SHIFT = 0.1
"""In standard errors: how far the error of integration may move an estimate."""
LOOSEST_TOLERANCE = 1e-2
"""The last step gains the rest, down to the error of integration."""
ROUNDING = 2e-5
"""Times the root of the number of persons: the smallest gain that single precision shows clearly."""
NEAR = 2.0
"""A gain in the log posterior after which the points are still well placed."""
FEW_PERSONS = 3
"""For each parameter. With fewer, the cross-product of their own gradients is close to singular."""
SIMULATED_PERSONS = 30
"""For each parameter, in the expected information."""
SCORING_DRAWS = 48


class OnPoints(Integrator):
    @staticmethod
    def objection(parameters: ParameterTable) -> str | None:
        bound_model = parameters.bound_model
        if has_standard_traits(parameters):
            return None
        if type(bound_model.distribution) is not NormalTraits:
            return "three or more traits must be normal, with no covariates"
        mean, sd = np.zeros(bound_model.trait_count), np.ones(bound_model.trait_count)
        if np.isnan(bound_model.rescale(np.ones(bound_model.size), mean, sd)).any():
            return "with three or more traits, groups and free moments need a model that says how it is rescaled"
        return None

    @cached_property
    def patterns(self) -> Patterns:
        return Patterns(self.parameters.bound_model, self.data.responses)

    def find_mode(self, effort: Effort, start: Floats | None = None) -> Mode:
        responses = self.data.responses
        objective = self._objective = qmc_objective(self.parameters, self.data, self.priors)
        optimizer = approach_peak(objective, self._start() if start is None else start, effort)
        tolerance = effort.tolerance / USUAL_TOLERANCE * LOOSEST_TOLERANCE
        objective.points = max(objective.points, USUAL_POINTS)
        objective.precise = tolerance < ROUNDING * np.sqrt(len(responses))
        while True:
            converged = _climb_and_centre(optimizer, tolerance, 8, effort)
            values, held = objective.parameters.values(optimizer.point.free), at_bounds(optimizer)[0]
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
            # At best, the error falls in proportion to the points.
            doublings = np.clip(np.round(np.log2(shift / LARGEST_SHIFT)), 1, 3) if np.isfinite(shift) else 1
            objective.points = min(objective.points * 2 ** int(doublings), MOST_POINTS)
        problem = "" if converged else unfinished(optimizer)
        if converged and not shift < 2 * LARGEST_SHIFT:
            problem = f"even with {objective.points} points for each person, an estimate may be off by {shift:.1f} SE"
        by_set = np.array([first.log_likelihoods, second.log_likelihoods])
        # The logarithm of a noisy sum is too low by half of its relative variance.
        log_likelihood = by_set.mean(axis=0).sum() + by_set.var(axis=0).sum()
        runaway, free = flag_runaways(optimizer), optimizer.point.free.copy()
        # One Newton step leads to the peak of both sets of points together.
        free[~held] += covariance @ (optimizer.point.gradient[~held] + differences.sum(axis=0))
        if not problem and objective.is_proper(moved := objective.parameters.values(objective.clip(free))):
            values = moved

        def covariance_of_estimates() -> Covariance:
            expected = _expected_information(objective, responses, values, SIMULATED_PERSONS)[np.ix_(~held, ~held)]
            return covariance_of_values(objective, free, expected, held, runaway)

        self._posterior_means = partial(objective.mean_scores, values)
        estimates = Estimates(self.parameters, values, runaway, covariance_of_estimates)
        return Mode(estimates, float(log_likelihood), optimizer.iterations, problem)

    def sampling_target(self, effort: Effort) -> SamplingTarget:
        """Persons and items are sampled together, with a chain in each lane."""
        eta = lkj_shape(self.parameters, self.priors)
        # One more power of the determinant keeps the mode clear of singular matrices, as most of the posterior is.
        priors = with_correlation_prior(self.priors, Lkj(eta + 1)) if eta else self.priors
        objective = self._objective = qmc_objective(self.parameters, self.data, priors, "unbounded")
        objective.points = USUAL_POINTS
        mode = approach_peak(objective, self._start(), effort).point.free

        def tuned_at(values: Floats) -> SamplingTarget:
            objective.centre(values)
            return self._joint_target(objective.clip(self.parameters.free(values)), eta)

        return self._joint_target(mode, eta)._replace(tuned_at=tuned_at)

    def _joint_target(self, free: Floats, eta: float | None) -> SamplingTarget:
        """With an `eta`, the map to the values takes care of the correlations' prior."""
        objective, priors = self._objective, with_correlation_prior(self.priors, None) if eta else self.priors
        smooth = copy.copy(objective)
        smooth.prior = LogPrior(tuple(prior for prior in priors if not prior.bounded), self.parameters)
        point = smooth.at(free)
        if objective.size < SIMULATED_PERSONS * len(free):
            values = objective.parameters.values(free)
            information = _expected_information(smooth, self.data.responses, values, SIMULATED_PERSONS)
        else:
            information = smooth.information(point)
        curvature = objective, free, point.gradient, information + np.eye(len(free))
        whitening = PartialWhitening(*curvature, eta) if eta else Whitening(*curvature)
        target = JointTarget(objective, whitening, LogPrior(priors, self.parameters, "value"), free)
        return SamplingTarget(objective, whitening, target, (len(free) + objective.size * objective.traits, LANES))

    def average_over(self, estimates: Estimates) -> float:
        objective = self._objective
        objective.points = 4 * USUAL_POINTS
        objective.centre(estimates.values)
        at_means = objective.persons(estimates.values)
        objective.points, objective.wide, moments = FEWEST_POINTS, True, np.zeros((2, objective.size, objective.traits))
        draws = [draw for draw in scoring_draws(objective, estimates, SCORING_DRAWS) if objective.is_proper(draw)]
        for number, draw in enumerate(draws):
            objective.centre(draw, nearby=True)
            moments += objective.persons(draw, 17 * number)[2:]
        persons = Persons(*at_means[:2], *moments / len(draws))
        self._posterior_means = partial(persons.scores)
        return float(persons.log_likelihoods.sum())

    def scores(self, values: Floats, kind: str) -> Scores:
        return self._posterior_means() if kind == "eap" else self._objective.modal_scores(values, kind)

    def _start(self) -> Floats:
        """Every group starts from the values of the pooled responses."""
        return np.tile(start_values(self.parameters.bound_model, self.patterns), self.parameters.groups)


def approach_peak(objective: OverPersons, start: Floats, effort: Effort) -> Optimizer:
    """Use few points, and move them often."""
    free = objective.starting_at(start)
    objective.centre(objective.parameters.values(free))
    optimizer = Optimizer(objective, free)
    for _ in range(8):
        optimizer.climb(1.0, min(optimizer.iterations + 2, effort.max_iterations))
        if not (isinstance(objective, AdaptiveQMC) and _standardise(optimizer, objective)):
            break
    if not _climb_and_centre(optimizer, 0.05, 4, effort, stop_if_singular=True) and is_nearly_singular(optimizer):
        _halve_correlations(optimizer, objective)
        _climb_and_centre(optimizer, 0.05, 4, effort)
    return optimizer


def _halve_correlations(optimizer: Optimizer, objective: OverPersons) -> None:
    """Beside a singular matrix, steps are too short to lead away. If the peak is there, the climb will return."""
    parameters = objective.parameters
    values = parameters.values(optimizer.point.free) * np.where(parameters.labels.name == CORRELATION, 0.5, 1.0)
    free = objective.clip(parameters.free(values))
    if objective.is_proper(values := parameters.values(free)):
        objective.centre(values)
        if np.isfinite((point := objective.at(free)).log_posterior):
            optimizer.start_again(point)


def _standardise(optimizer: Optimizer, objective: AdaptiveQMC) -> bool:
    """Give the persons mean 0 and SD 1, if they are far from it. A long test would take many steps to get there."""
    persons, values = Persons(*optimizer.point.kept), objective.parameters.values(optimizer.point.free)
    mean = persons.means.mean(axis=0)
    sd = np.sqrt(persons.squares.mean(axis=0) - mean**2)
    values = objective.bound_model.rescale(values, mean, sd)
    if not (objective.parameters.is_plain and np.abs([mean, sd - 1]).max() > 0.03 and np.isfinite(values).all()):
        return False
    free = objective.clip(objective.parameters.free(values))
    objective.modes = (objective.modes - mean) / sd
    objective.centre(objective.parameters.values(free))
    optimizer.start_again(objective.at(free))
    return True


def _climb_and_centre(
    optimizer: Optimizer, tolerance: float, between: int, effort: Effort, stop_if_singular: bool = False
) -> bool:
    """Climb until the peak lies near enough to where the points were placed."""
    objective = optimizer.objective
    assert isinstance(objective, OverPersons)
    gain = 0.0
    while True:
        objective.centre(objective.parameters.values(optimizer.point.free))
        before = objective.at(optimizer.point.free)
        if (
            NEAR < gain < 3 * (optimizer.point.log_posterior - before.log_posterior)
            and objective.points < MOST_TO_CLIMB
        ):
            objective.points *= 2  # Much of the gain came from fitting the points, as happens with very many traits.
            before = objective.at(optimizer.point.free)
        optimizer.point = before
        iterations = optimizer.iterations
        converged = settle(optimizer, tolerance, min(iterations + between, effort.max_iterations))
        gain = optimizer.point.log_posterior - before.log_posterior
        if converged and gain < NEAR:
            return True
        if stop_if_singular and is_nearly_singular(optimizer):
            return False
        if iterations == optimizer.iterations or optimizer.iterations >= min(effort.max_iterations, 300):
            return converged


def _expected_information(objective: OverPersons, responses: Responses, values: Floats, each: int) -> Floats:
    """From `each` simulated persons a parameter. The sample's own inflate standard errors by sqrt(N / (N - P))."""
    rng, count = stream_of(responses, "information"), objective.parameters.count
    copies, product = -(-each * max(count, 130) // len(responses)), np.zeros((count, count))
    for _ in range(copies):
        others = objective.of_new_persons(values, rng)
        others.points = USUAL_POINTS // 2
        others.centre(values)
        # Two sets of points keep their errors out of the product.
        product += others.persons(values).gradients.T @ others.persons(values, SPARE_BLOCK).gradients
    unbiased = 1 - count / (copies * len(responses))
    return (product + product.T) / (2 * copies * unbiased) + objective.prior_information(values)


def _shift(covariance: Floats, errors: Floats) -> float:
    """Return the largest move of an estimate, in SEs, that is likely from such errors in the persons' gradients."""
    return float(2.5 * np.sqrt((((errors @ covariance) ** 2).sum(axis=0) / np.diag(covariance)).max(initial=0)))
