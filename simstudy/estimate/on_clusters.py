"""The integrator for bifactor and testlet models: a grid over the general trait and one specific trait at a time."""

import numpy as np

from simstudy.arrays import Floats, Ints, Responses
from simstudy.data import Dataset
from simstudy.estimate.cluster_likelihood import ClusterLikelihood
from simstudy.estimate.grid_likelihood import GridLikelihood
from simstudy.estimate.integration import start_grid
from simstudy.estimate.integrator import Effort, Mode
from simstudy.estimate.on_grid import OnGrid
from simstudy.estimate.parameter_table import ParameterTable
from simstudy.estimate.priors import Prior
from simstudy.estimate.result import Estimates
from simstudy.model.bound import BoundModel
from simstudy.model.testlets import Structured
from simstudy.score.modes import STEP, Derivatives, modal_scores
from simstudy.score.scores import Scores
from simstudy.traits.clustered import ClusteredTraits

MOST_FLOATS = 2_000_000


class OnClusters(OnGrid):
    """Its estimates have no `grid`, since the nodes do not cover all traits together."""

    likelihood_type = ClusterLikelihood

    @staticmethod
    def objection(parameters: ParameterTable) -> str | None:
        clustered = isinstance(parameters.bound_model.distribution, ClusteredTraits)
        return None if clustered else "dimension reduction needs a bifactor or testlet structure with normal traits"

    def find_mode(self, effort: Effort, start: Floats | None = None) -> Mode:
        mode = super().find_mode(effort, start)
        mode.estimates.grid = None
        return mode

    def average_over(self, estimates: Estimates) -> float:
        log_likelihood = super().average_over(estimates)
        estimates.grid = None
        return log_likelihood

    def scores(self, values: Floats, kind: str) -> Scores:
        if kind == "eap":
            return self._means
        bound_model, everyone = self.parameters.bound_model, np.arange(self.data.persons)
        found = Scores._make(map(np.empty_like, self._means))
        for row, members in zip(self.parameters.by_group(values), self.data.members, strict=True):
            pieces = len(everyone[members]) * bound_model.trait_count**2 // MOST_FLOATS + 1
            for persons in np.array_split(everyone[members], pieces):
                derivatives = cluster_derivatives(bound_model, row, self.data.responses[persons])
                modes = modal_scores(bound_model.moments(row), derivatives, self._means.estimate[persons], kind)
                for whole, piece in zip(found, modes, strict=True):
                    whole[persons] = piece
        return found


def likelihood_at(estimates: Estimates, data: Dataset, priors: tuple[Prior, ...] = ()) -> GridLikelihood | None:
    """Return the likelihood on a grid that is accurate at the estimates, unless no grid integrates their model."""
    parameters = estimates.parameters
    if estimates.grid:
        likelihood = GridLikelihood(parameters, parameters.groups_of(data), priors)
        likelihood.grid = estimates.grid
        return likelihood
    if OnClusters.objection(parameters):
        return None
    likelihood = ClusterLikelihood(parameters, parameters.groups_of(data), priors)
    start_grid(likelihood, estimates.values)
    return likelihood


def cluster_derivatives(bound_model: BoundModel, values: Floats, responses: Responses) -> Derivatives:
    """By differences. An item has only one specific trait, so all of those are nudged at once."""
    assert isinstance(bound_model.model, Structured)
    specifics = np.arange(1, bound_model.trait_count)
    incidence = np.equal.outer(bound_model.model.testlets, specifics).astype(float)

    def derivatives(persons: Ints, theta: Floats) -> tuple[Floats, Floats, Floats]:
        def by_item(general: int, specific: int) -> Floats:
            nudge = STEP * np.r_[general, np.full(len(specifics), specific)]
            return bound_model.log_probabilities(values, theta + nudge, responses[persons])

        level = by_item(0, 0)
        up, down = (np.array([by_item(way, 0), by_item(0, way), by_item(way, way)]) for way in (1, -1))
        slopes, bends = (up - down) / (2 * STEP), (2 * level - up - down) / STEP**2
        information = np.zeros((len(theta), theta.shape[1], theta.shape[1]))
        information[:, 0, 0], information[:, specifics, specifics] = bends[0].sum(axis=1), bends[1] @ incidence
        information[:, 0, 1:] = information[:, 1:, 0] = (bends[2] - bends[0] - bends[1]) / 2 @ incidence
        return level.sum(axis=1), np.column_stack([slopes[0].sum(axis=1), slopes[1] @ incidence]), information

    return derivatives
