"""A fit together with its data, as every diagnostic needs them."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from simstudy.arrays import Floats, Responses
from simstudy.estimate.coordinates import coordinates_of
from simstudy.estimate.grid import Grid
from simstudy.estimate.objective import Objective
from simstudy.estimate.result import Estimates, Options, Posterior, Scores
from simstudy.model.form import Form
from simstudy.model.items import Item
from simstudy.model.scoring import Coding
from simstudy.streams import sobol_normals

MANY_TRAIT_POINTS = 4096


class Undefined(Exception):
    """A statistic does not exist for this fit. The message says why."""


@dataclass(eq=False)
class Evidence:
    estimates: Estimates
    responses: Responses
    scores: Scores
    options: Options
    uncoded: tuple[Item, ...]
    coding: Coding
    """What made the fit's items out of the `uncoded` ones."""

    @property
    def form(self) -> Form:
        return self.estimates.form

    @property
    def grid(self) -> Grid:
        if self.estimates.grid is None:
            raise Undefined("it needs a fit with one or two traits")
        return self.estimates.grid

    @property
    def posterior(self) -> Posterior:
        if self.estimates.posterior is None:
            raise Undefined("it needs method: bayes")
        return self.estimates.posterior

    @cached_property
    def objective(self) -> Objective:
        objective = Objective(self.form, self.responses)
        objective.grid = self.grid
        return objective

    @cached_property
    def rule(self) -> tuple[Floats, Floats]:
        """Standard normal nodes and their weights, for integrating over the population."""
        if self.estimates.grid:
            return self.grid.nodes, self.grid.weights
        half = sobol_normals(self.form.population.traits, MANY_TRAIT_POINTS // 2).T
        # Exact second moments remove most of the remaining error.
        half = np.linalg.solve(np.linalg.cholesky(half @ half.T / half.shape[1]), half)
        return np.hstack([half, -half]), np.full(MANY_TRAIT_POINTS, 1 / MANY_TRAIT_POINTS)

    @cached_property
    def tables(self) -> list[Floats]:
        return self.tables_at(self.estimates.values)

    def tables_at(self, values: Floats) -> list[Floats]:
        return self.form.item_tables(values, self.form.population.place(values[self.form.moments], self.rule[0]))

    @cached_property
    def item_parameters(self) -> Floats:
        """How many parameters each item has to itself."""
        counts = np.empty(len(self.form.items))
        for part, chart in zip(self.form.parts, coordinates_of(self.form).charts, strict=False):
            counts[part.items] = ((chart.slots >= 0) & ~chart.shared).sum(axis=1)
        return counts


def chi_square_p(statistic: Floats | float, df: Floats | float) -> Floats:
    from scipy.special import chdtrc

    return np.where(np.greater(df, 0), chdtrc(df, statistic), np.nan)
