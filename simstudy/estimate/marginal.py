"""The estimators that integrate the traits out: marginal maximum likelihood and the posterior mean."""

import math
from abc import ABC
from dataclasses import dataclass

from simstudy.arrays import Floats
from simstudy.data import Dataset
from simstudy.errors import InputError
from simstudy.estimate.estimator import Iterative
from simstudy.estimate.integrator import Effort, Integrator
from simstudy.estimate.on_clusters import OnClusters
from simstudy.estimate.on_davidian import OnDavidian
from simstudy.estimate.on_grid import MOST_GRID_TRAITS, OnGrid
from simstudy.estimate.on_histogram import OnHistogram
from simstudy.estimate.on_points import OnPoints
from simstudy.estimate.parameter_table import ParameterTable
from simstudy.estimate.priors import LogPrior, proper_priors
from simstudy.estimate.result import Result, Status
from simstudy.estimate.sampling import Mixing, sample_posterior
from simstudy.estimate.start import degeneracy
from simstudy.model.bound import BoundModel
from simstudy.model.contract import MayBeUnidentified
from simstudy.score.scores import PLAUSIBLE
from simstudy.settings import Number, Whole, setting
from simstudy.traits.clustered import ClusteredTraits
from simstudy.traits.normal import NormalTraits
from simstudy.traits.regression import Regression

INTEGRATORS: tuple[type[Integrator], ...] = (OnHistogram, OnDavidian, OnClusters, OnGrid, OnPoints)
"""A fit uses the first that has no objection."""


def integrator_for(parameters: ParameterTable) -> type[Integrator]:
    for integrator in INTEGRATORS:
        if not (objection := integrator.objection(parameters)):
            return integrator
    raise InputError(f"{objection}.")


@dataclass(frozen=True)
class Marginal(Iterative, ABC):
    takes_priors = True
    restarts: int | None = setting(
        None, Whole(0, 10_000), "Climbs from random starts. By default the model decides; 0 allows one climb only."
    )

    def check(self, parameters: ParameterTable) -> None:
        integrator = integrator_for(parameters)
        LogPrior(self.priors, parameters)
        bound_model = parameters.bound_model
        if self.restarts is not None and not issubclass(integrator, OnGrid):
            raise InputError(
                f"restarts does not apply to a model of more than {MOST_GRID_TRAITS} traits. Leave it out."
            )
        check_scores(self.scores, bound_model)


@dataclass(frozen=True)
class MarginalML(Marginal):
    """The maximum of the marginal likelihood (Bock and Aitkin, 1981), or the posterior mode under priors."""

    name = "mml"

    def check(self, parameters: ParameterTable) -> None:
        super().check(parameters)
        if parameters.count and not self.priors:
            check_identified(parameters)

    def estimate(self, parameters: ParameterTable, data: Dataset, start: Floats | None = None) -> Result:
        """With `start`, the fit climbs once from those values, and does not search for other peaks."""
        integrator = integrator_for(parameters)(parameters, data, self.priors)
        if parameters.count and (reason := degeneracy(parameters.bound_model, integrator.patterns)):
            return Result(Status.DEGENERATE, reason)
        effort = Effort(self.tolerance, self.max_iterations, self.restarts)
        estimates, log_likelihood, iterations, problem = integrator.find_mode(effort, start)
        scores = integrator.scores(estimates.values, self.scores)
        count = parameters.count - parameters.bound_model.distribution.dependent_values
        return Result(Status.after(problem), problem, estimates, scores, log_likelihood, count, iterations)


@dataclass(frozen=True)
class Bayes(Marginal):
    """Posterior means, by Hamiltonian Monte Carlo."""

    name = "bayes"
    draws: int = setting(400, Whole(100, 200_000), "The fewest posterior draws.")
    max_draws: int = setting(20_000, Whole(100, 200_000), "The most posterior draws.")
    rhat: float = setting(1.05, Number(1.001, 2), "The largest R-hat that counts as converged.")
    ess: float = setting(100, Number(0, 100_000), "The smallest effective sample size that counts as converged.")

    def check(self, parameters: ParameterTable) -> None:
        super().check(parameters)
        if integrator_for(parameters) in (OnHistogram, OnDavidian):
            raise InputError("the posterior of this density has too many peaks to be sampled. Use method: mml.")

    def estimate(self, parameters: ParameterTable, data: Dataset) -> Result:
        if not parameters.count:  # With every value known there is nothing to sample.
            return MarginalML(scores=self.scores).estimate(parameters, data)
        integrator = integrator_for(parameters)(parameters, data, proper_priors(self.priors, parameters.bound_model))
        if reason := degeneracy(parameters.bound_model, integrator.patterns):
            return Result(Status.DEGENERATE, reason)
        target = integrator.sampling_target(
            Effort(self.tolerance, self.max_iterations, self.restarts, for_sampling=True)
        )
        mixing = Mixing(self.draws, self.max_draws, self.rhat, self.ess)
        estimates, problem = sample_posterior(target, data.stream("sampling"), mixing)
        assert estimates.posterior
        log_likelihood = integrator.average_over(estimates)
        scores, draws = integrator.scores(estimates.values, self.scores), len(estimates.posterior.draws)
        return Result(Status.after(problem), problem, estimates, scores, log_likelihood, parameters.count, draws)


def check_scores(kind: str, bound_model: BoundModel) -> None:
    """Refuse a kind of scores that the model does not have."""
    if isinstance(bound_model.distribution, ClusteredTraits) and kind not in ("eap", "map"):
        raise InputError(f"a bifactor or testlet model has no {kind} scores. Use eap or map.")
    if kind == "map" and not isinstance(bound_model.distribution, NormalTraits | Regression):
        raise InputError("map scores need a normal density. Use eap.")
    if kind == PLAUSIBLE and bound_model.trait_count > MOST_GRID_TRAITS:
        raise InputError("plausible values need one or two traits. Use eap scores.")
    if kind == "wle" and bound_model.trait_count > 1:
        raise InputError("wle scores need a model of one trait. Use ml or map.")
    if kind == "sum-eap":
        if bound_model.trait_count > MOST_GRID_TRAITS or isinstance(bound_model.distribution, Regression):
            raise InputError("sum-eap scores need one or two traits, and no covariates. Use eap.")
        if not all(item.format.has_summed_score(item) for item in bound_model.items):
            raise InputError("these items have no summed score. Give a key or a scoring rule, or use eap scores.")


def check_identified(parameters: ParameterTable) -> None:
    """Refuse a model that the likelihood alone cannot determine."""
    model, items = parameters.bound_model.model, parameters.bound_model.items
    if isinstance(model, MayBeUnidentified) and (reason := model.likelihood_objection()):
        raise InputError(f"{model.name} is not identified: {reason}. Fix that value, or use priors.")
    patterns = math.prod(item.categories for item in items[:40])
    if parameters.count > parameters.groups * (patterns - 1) or len(items) < 2:
        raise InputError(
            f"{model.name} is not identified: it has {parameters.count} parameters, and {len(items)} such "
            f"items give {patterns} response patterns. Use more items, a simpler model or priors."
        )
