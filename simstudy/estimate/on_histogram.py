"""The fit of an empirical histogram, whose weights are solved for at every step of the items."""

import numpy as np

from simstudy.arrays import Floats
from simstudy.data import Dataset
from simstudy.estimate.explorer import ROUGH_TOLERANCE
from simstudy.estimate.extended import without_extension
from simstudy.estimate.grid_likelihood import GridLikelihood, GroupLikelihood
from simstudy.estimate.integration import scores_from
from simstudy.estimate.integrator import USUAL_TOLERANCE, Effort, Mode
from simstudy.estimate.mixture_weights import best_weights
from simstudy.estimate.on_grid import OnGrid
from simstudy.estimate.optimizer import Optimizer
from simstudy.estimate.parameter_table import ParameterTable
from simstudy.estimate.peak import settle, unfinished
from simstudy.estimate.priors import Prior
from simstudy.estimate.restarts import find_peak
from simstudy.estimate.result import Estimates
from simstudy.estimate.runaway import flag_runaways
from simstudy.model.bound import BoundModel
from simstudy.sparse import Stored
from simstudy.traits.grid import Grid
from simstudy.traits.histogram import NODES, Histogram
from simstudy.traits.shaped import Shaped

LOOSEST_TOLERANCE = 1e-4
"""In place of the usual one. The likelihood has ripples of this size, where weight passes from node to node."""
NO_ERRORS = (
    "most weights of a histogram are on their limit of 0, where the information does not apply. "
    "A Davidian curve has standard errors"
)
_POWERS = NODES.nodes[0] ** np.arange(3)[:, None]
"""Their products with the weights stay at 1, 0 and 1."""


class _ProfiledGroup(GroupLikelihood):
    """The nodes are those of a normal trait on NODES, and they get the `weights` that are best for the items."""

    def __init__(self, bound_model: BoundModel, responses: Stored) -> None:
        super().__init__(bound_model, responses)
        self.weights = _sparse_start()

    def count(
        self, values: Floats, grid: Grid, table: Floats, weights: Floats, gradient: Floats
    ) -> tuple[float, Floats]:
        likelihoods = self.patterns.posteriors(table, np.ones(len(weights)))
        self.weights = best_weights(likelihoods, self.weights, _POWERS)
        return self.patterns.expected_counts(table, self.weights)


class ProfileLikelihood(GridLikelihood):
    """At the best weights, the gradient in the other values is the same as if the weights were held."""

    def __init__(self, parameters: ParameterTable, data: Dataset, priors: tuple[Prior, ...]) -> None:
        super().__init__(parameters, data, priors)
        self.profiled = _ProfiledGroup(self.bound_model, data.stored)
        self.groups, self.grid = [self.profiled], NODES


class OnHistogram(OnGrid):
    @staticmethod
    def objection(parameters: ParameterTable) -> str | None:
        distribution = parameters.bound_model.distribution
        is_histogram = isinstance(distribution, Shaped) and isinstance(distribution.density, Histogram)
        return None if is_histogram else "it is for histograms"

    def find_mode(self, effort: Effort, start: Floats | None = None) -> Mode:
        normal = without_extension(self.parameters)
        if start is None:
            rough = effort._replace(tolerance=ROUGH_TOLERANCE)
            start = find_peak(GridLikelihood(normal, self.data, self.priors), rough).values
        profile = ProfileLikelihood(normal, self.data, self.priors)
        optimizer = Optimizer(profile, profile.starting_at(start[: normal.size]))
        converged = settle(optimizer, effort.tolerance / USUAL_TOLERANCE * LOOSEST_TOLERANCE, effort.max_iterations)
        # The last weights that were solved for may be those of a step that was not taken.
        profile.at(optimizer.point.free)
        values = np.concatenate([normal.values(optimizer.point.free), profile.profiled.weights])
        runaway = np.pad(flag_runaways(optimizer), (0, len(values) - normal.size))
        log_likelihoods, moments = self.likelihood.posterior_moments(values, NODES)
        self._means = scores_from(moments)
        estimates = Estimates(
            self.parameters,
            values,
            runaway,
            lambda: np.full((len(values), len(values)), np.nan),
            NODES,
            why_no_errors=NO_ERRORS,
        )
        problem = "" if converged else unfinished(optimizer)
        return Mode(estimates, float(log_likelihoods.sum()), optimizer.iterations, problem)


def _sparse_start() -> Floats:
    """Return normal weights on every fifth node, since the best weights are few and are found one at a time."""
    weights = NODES.weights * (np.arange(len(NODES.weights)) % 5 == 0)
    return weights * (np.linalg.solve(_POWERS * weights @ _POWERS.T, [1, 0, 1]) @ _POWERS)
