"""The integrator for one or two traits: all persons of a group share the nodes of one grid."""

from functools import cached_property, partial

from simstudy.arrays import Floats, Ints
from simstudy.data import Dataset
from simstudy.estimate.accurate_peak import Peak
from simstudy.estimate.batches import Batches
from simstudy.estimate.grid_likelihood import GridLikelihood, RegressionLikelihood
from simstudy.estimate.grid_target import GridTarget, posterior_scores
from simstudy.estimate.integration import INACCURATE, integrate, integrate_accurately, start_grid
from simstudy.estimate.integrator import Effort, Integrator, Mode, SamplingTarget
from simstudy.estimate.observed import covariance_at_peak
from simstudy.estimate.parameter_table import ParameterTable
from simstudy.estimate.patterns import Patterns
from simstudy.estimate.priors import LogPrior, Prior
from simstudy.estimate.restarts import find_peak
from simstudy.estimate.result import Estimates
from simstudy.estimate.runaway import flag_runaways
from simstudy.score.modes import Derivatives, by_differences, modal_scores
from simstudy.score.scores import PLAUSIBLE, Scores
from simstudy.score.sum_scores import sum_eap_scores
from simstudy.score.weighted import ml_or_map_scores, wle_scores
from simstudy.sparse import as_matrix
from simstudy.traits.distribution import Moments

MOST_GRID_TRAITS = 2


class OnGrid(Integrator):
    likelihood_type = GridLikelihood

    def __init__(self, parameters: ParameterTable, data: Dataset, priors: tuple[Prior, ...]) -> None:
        super().__init__(parameters, data, priors)
        self.likelihood = self.likelihood_type(parameters, data, priors)

    @staticmethod
    def objection(parameters: ParameterTable) -> str | None:
        return None if parameters.bound_model.trait_count <= MOST_GRID_TRAITS else "a grid takes one or two traits"

    @cached_property
    def patterns(self) -> Patterns:
        return self.likelihood.all_patterns()

    def find_mode(self, effort: Effort, start: Floats | None = None) -> Mode:
        if not self.parameters.count:
            return self._at_known_values()
        peak = self.highest_peak(effort, start)
        runaway, self._means = flag_runaways(peak.optimizer), peak.integral.scores
        covariance = partial(covariance_at_peak, peak.optimizer, runaway)
        estimates = Estimates(self.parameters, peak.values, runaway, covariance, self.likelihood.grid)
        return Mode(estimates, peak.integral.log_likelihood, peak.optimizer.iterations, peak.problem)

    def _at_known_values(self) -> Mode:
        estimates = Estimates.known(self.parameters)
        start_grid(self.likelihood, estimates.values)
        integral = integrate_accurately(self.likelihood, estimates.values)
        self._means, estimates.grid = integral.scores, self.likelihood.grid
        return Mode(estimates, integral.log_likelihood, 0, INACCURATE if integral.better_grid else "")

    def highest_peak(self, effort: Effort, start: Floats | None) -> Peak:
        return find_peak(self.likelihood, effort, start)

    def sampling_target(self, effort: Effort) -> SamplingTarget:
        """Persons are integrated out, so only the parameters are sampled."""
        likelihood = self.likelihood
        likelihood.prior = LogPrior(self.priors, self.parameters, "unbounded")
        mode = find_peak(likelihood, effort._replace(tolerance=1e-3)).optimizer.point.free
        self._batches = Batches(likelihood)
        target = GridTarget(self._batches, mode)
        self._accurate_grid = target.accurate_grid
        return target.prepared

    def average_over(self, estimates: Estimates) -> float:
        estimates.grid = self.likelihood.grid = self._accurate_grid
        self._means = posterior_scores(self._batches, estimates)
        return integrate(self.likelihood, estimates.values).log_likelihood

    def scores(self, values: Floats, kind: str) -> Scores:
        if kind in ("eap", PLAUSIBLE):  # Plausible values are drawn from the finished estimates.
            return self._means
        bound_model, by_group = self.parameters.bound_model, []
        each = zip(self.likelihood.groups, self.parameters.by_group(values), self.data.members, strict=True)
        for group, row, persons in each:
            responses = self.data.stored[persons]
            if kind == "wle":
                by_group.append(wle_scores(bound_model, row, responses))
            elif kind == "sum-eap":
                quadrature = bound_model.quadrature(row, self.likelihood.grid)
                by_group.append(sum_eap_scores(bound_model, row, as_matrix(responses), quadrature))
            elif kind == "map" and isinstance(group, RegressionLikelihood):
                derivatives, start = (
                    by_differences(bound_model, row, as_matrix(responses)),
                    self._means.estimate[persons],
                )
                predicted = group.design @ group.regression.effects(row[bound_model.trait_span])
                by_group.append(_modes_around(predicted, bound_model.moments(row), derivatives, start))
            else:
                by_group.append(ml_or_map_scores(bound_model, row, responses, self._means.estimate[persons], kind))
        return Scores(*(self.data.joined(list(arrays)) for arrays in zip(*by_group, strict=True)))


def _modes_around(predicted: Floats, residual: Moments, derivatives: Derivatives, start: Floats) -> Scores:
    """Return MAP scores under a prior whose mean is each person's `predicted` traits plus that of the `residual`."""

    def in_residuals(persons: Ints, residuals: Floats) -> tuple[Floats, Floats, Floats]:
        return derivatives(persons, predicted[persons] + residuals)

    modes = modal_scores(residual, in_residuals, start - predicted, "map")
    return modes._replace(estimate=predicted + modes.estimate)
