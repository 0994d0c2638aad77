"""A fit together with its data, as every diagnostic needs them."""

import weakref
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import Any, NamedTuple, TypeVar

import numpy as np

from simstudy.arrays import MISSING, Floats, Responses
from simstudy.data import Dataset
from simstudy.estimate.estimator import Method
from simstudy.estimate.grid_likelihood import GridLikelihood, GroupLikelihood
from simstudy.estimate.grouped_qmc import qmc_objective
from simstudy.estimate.objective import Objective
from simstudy.estimate.on_clusters import likelihood_at
from simstudy.estimate.on_points import USUAL_POINTS
from simstudy.estimate.optimizer import Optimizer
from simstudy.estimate.patterns import Patterns
from simstudy.estimate.result import Estimates, Posterior
from simstudy.model.bound import BoundModel
from simstudy.model.items import Item
from simstudy.model.scoring import Coding
from simstudy.score.scores import Scores
from simstudy.streams import sobol_normals
from simstudy.traits.clustered import ClusteredTraits
from simstudy.traits.grid import Grid
from simstudy.traits.normal import NormalTraits

MANY_TRAIT_POINTS = 4096
STEPS_TO_PEAK = 20
POSTERIOR_FLOATS = 200_000
Kept = TypeVar("Kept")


class Undefined(Exception):
    """A statistic does not exist for this fit. The message says why."""


Found = dict[str, Floats | Undefined]
"""Statistics by name. One that is blank while the others are not holds its reason."""


class Peak(NamedTuple):
    values: Floats
    gain: float
    """How much higher the log-likelihood is there than at the estimates."""


@dataclass(eq=False)
class FitContext:
    estimates: Estimates
    data: Dataset
    scores: Scores
    method: Method
    uncoded: tuple[Item, ...]
    coding: Coding
    """What made the fit's items out of the `uncoded` ones."""
    converged: bool = True
    stands_in: bool = False
    """Whether the estimates and responses are those of a result's stand-in."""
    _kept: dict[Any, Any] = field(default_factory=dict, init=False)

    def once(self, make: Callable[..., Kept], *settings: Any) -> Kept:
        """Return `make(context, *settings)`, and keep it for the next diagnostic that needs it."""
        if (make, settings) not in self._kept:
            self._kept[make, settings] = make(self, *settings)
        found: Kept = self._kept[make, settings]
        return found

    def __getstate__(self) -> dict[str, Any]:
        """A copy works everything out again, since its `groups` must refer to it and not to this one."""
        return {each.name: getattr(self, each.name) for each in fields(self)} | {"_kept": {}}

    @property
    def bound_model(self) -> BoundModel:
        return self.estimates.bound_model

    @property
    def responses(self) -> Responses:
        return self.data.responses

    @property
    def grid(self) -> Grid:
        if self.estimates.grid is None:
            raise Undefined(
                "a bifactor or testlet model lacks it" if self.has_testlets else "it needs a fit with one or two traits"
            )
        return self.estimates.grid

    @property
    def posterior(self) -> Posterior:
        if self.estimates.posterior is None:
            raise Undefined("it needs method: bayes")
        return self.estimates.posterior

    @cached_property
    def fitted_data(self) -> Dataset:
        """The `data`, pooled if the fit ignored their groups."""
        return self.estimates.parameters.groups_of(self.data)

    @cached_property
    def groups(self) -> list["GroupContext"]:
        """Those that the fit tells apart."""
        return [GroupContext(self, number) for number in range(self.estimates.parameters.groups)]

    @cached_property
    def objective(self) -> GridLikelihood:
        objective = GridLikelihood(self.estimates.parameters, self.fitted_data)
        objective.grid = self.grid
        return objective

    @property
    def has_testlets(self) -> bool:
        return isinstance(self.bound_model.distribution, ClusteredTraits)

    @property
    def by_likelihood(self) -> bool:
        """Whether the estimates are simstudy's own maximum of the likelihood, with no priors."""
        return self.method.name == "mml" and not self.method.priors

    @cached_property
    def peak(self) -> Peak:
        """Values near the likelihood's peak, from which priors or a user's estimator may have kept the estimates.

        The climb stops early, so values about which the data say little stay where they were.
        """
        values = self.estimates.values
        if self.by_likelihood:
            return Peak(values, 0.0)
        objective: Objective | None = likelihood_at(self.estimates, self.data)
        if objective is None:
            objective = qmc_objective(self.estimates.parameters, self.fitted_data)
            objective.points = USUAL_POINTS
            objective.centre(values)
        optimizer = Optimizer(objective, objective.starting_at(values))
        start = optimizer.point.log_posterior
        optimizer.climb(0.5, STEPS_TO_PEAK)
        return Peak(objective.parameters.values(optimizer.point.free), optimizer.point.log_posterior - start)

    @property
    def at_peak(self) -> "FitContext":
        """The same data with the values of the `peak`."""
        return self if self.by_likelihood else self._moved_to_peak

    @cached_property
    def _moved_to_peak(self) -> "FitContext":
        return replace(self, estimates=replace(self.estimates, values=self.peak.values))


class GroupContext:
    """One group's part of a fit. Its `values`, and those that its methods take, are in the bound model's order."""

    def __init__(self, fit: FitContext, number: int) -> None:
        self.fit: FitContext = weakref.proxy(fit)  # In a cycle, large arrays would wait for the garbage collector.
        self.number, self.bound_model = number, fit.bound_model
        self.members = fit.fitted_data.members[number]
        self.responses: Responses = fit.responses[self.members]
        self.values = self.part_of(fit.estimates.values)
        self.charts = [chart for chart in fit.estimates.parameters.charts if chart.group == number]

    def part_of(self, values: Floats) -> Floats:
        """Return this group's share of the values of all groups, which may have a row for each draw."""
        return values[..., self.number * self.bound_model.size : (self.number + 1) * self.bound_model.size]

    @property
    def likelihood(self) -> GroupLikelihood:
        return self.fit.objective.groups[self.number]

    def table_on_grid(self, values: Floats) -> Floats:
        """Return the table that the `likelihood` takes."""
        return self.likelihood.table(values, self.bound_model.quadrature(values, self.fit.grid).nodes)

    @cached_property
    def rule(self) -> tuple[Floats, Floats]:
        """Standard normal nodes and their weights, for integrating over the population."""
        if grid := self.fit.estimates.grid:
            return grid.nodes, self.bound_model.quadrature(self.values, grid).weights
        half = sobol_normals(self.bound_model.trait_count, MANY_TRAIT_POINTS // 2).T
        # Exact second moments remove most of the remaining error.
        half = np.linalg.solve(np.linalg.cholesky(half @ half.T / half.shape[1]), half)
        return np.hstack([half, -half]), np.full(MANY_TRAIT_POINTS, 1 / MANY_TRAIT_POINTS)

    @cached_property
    def tables(self) -> list[Floats]:
        return self.tables_at(self.values)

    def tables_at(self, values: Floats) -> list[Floats]:
        distribution, nodes = self.bound_model.distribution, self.rule[0]
        if isinstance(distribution, NormalTraits):
            nodes = distribution.place(values[self.bound_model.trait_span], nodes)
        return self.bound_model.item_tables(values, nodes)

    def posteriors(self) -> Iterator[tuple[slice, Floats]]:
        """Yield some persons at a time, with their posteriors on the `rule`, shaped (persons, nodes)."""
        patterns, weights = Patterns(self.bound_model, self.responses), self.rule[1]
        table = np.vstack([self.tables[item] for item in patterns.rows.order]) + 1e-300
        step = POSTERIOR_FLOATS // len(weights) + 1
        for first in range(0, len(self.responses), step):
            yield slice(first, first + step), patterns.posteriors(table, weights, persons=slice(first, first + step))

    @cached_property
    def gaps_by_trait(self) -> list[Floats]:
        """The z of each trait's link with the number of items that a person lacks, and then with lacking each item.

        If responses are missing completely at random, posterior means average 0 in every pattern of gaps.
        """
        missing = self.responses == MISSING
        if not missing.any():
            return []
        if self.fit.method.name == "uls" or self.fit.has_testlets:
            # The tables of the first are slow, and the rule is too sparse for the posteriors of the second.
            means = self.fit.scores.estimate[self.members]
        else:
            means = np.vstack([posterior @ self.rule[0].T for _, posterior in self.posteriors()])
        means = means - means.mean(axis=0)
        centred = (gaps - gaps.mean(axis=0) for gaps in (missing.sum(axis=1, keepdims=True), missing))
        return [gaps.T @ means / np.sqrt((gaps**2).T @ means**2 + 1e-300) for gaps in centred]


def chi_square_p(statistic: Floats | float, df: Floats | float) -> Floats:
    from scipy.special import chdtrc

    return np.where(np.greater(df, 0), chdtrc(df, statistic), np.nan)
