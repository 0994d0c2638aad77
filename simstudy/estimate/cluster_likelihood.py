"""The log marginal posterior of a bifactor or testlet model, at a cost that is linear in its testlets."""

from copy import copy
from dataclasses import replace
from typing import Self

import numpy as np

from simstudy.arrays import Floats, Responses
from simstudy.data import Dataset
from simstudy.estimate.cluster_patterns import ClusterPatterns, aligned_table
from simstudy.estimate.grid_likelihood import GridLikelihood, GroupLikelihood
from simstudy.estimate.objective import Point
from simstudy.estimate.parameter_table import FIXED
from simstudy.model.bound import BoundModel, Part
from simstudy.model.testlets import ClusteredItems
from simstudy.traits.clustered import COARSEST_PRODUCT, ProductGrid
from simstudy.traits.grid import Grid


class ClusterGroup(GroupLikelihood):
    """Its tables are over two traits: the general one, and whichever specific one the item has."""

    def __init__(self, bound_model: BoundModel, responses: Responses) -> None:
        super().__init__(bound_model, responses)
        self.parts = [replace(part, holder=_clustered(part).on_two_traits()) for part in bound_model.parts]
        testlets = np.empty(len(bound_model.items), int)
        for part in bound_model.parts:
            testlets[part.items] = _clustered(part).testlets
        self.clusters = ClusterPatterns(self.patterns.rows, testlets, responses)
        self._outer_gradient: Floats | None = None

    def holding(self, outer_gradient: Floats) -> Self:
        """Return the same group, with this derivative of its log-likelihood in M at all values."""
        held = copy(self)
        held._outer_gradient = outer_gradient
        return held

    def count(
        self, values: Floats, grid: Grid, table: Floats, weights: Floats, gradient: Floats
    ) -> tuple[float, Floats]:
        assert isinstance(grid, ProductGrid)
        log_likelihood, outer_gradient, table = np.nan, self._outer_gradient, aligned_table(table)
        if outer_gradient is None:
            log_likelihood, outer_gradient = self.clusters.outer_gradient(table, grid)
        return log_likelihood, self.clusters.expected_counts(table, grid, outer_gradient)

    def log_likelihoods(self, values: Floats, grid: ProductGrid) -> Floats:
        return self.clusters.log_likelihoods(self.table(values, self.bound_model.quadrature(values, grid).nodes), grid)

    def posterior_moments(self, values: Floats, grid: Grid, table: Floats | None = None) -> tuple[Floats, Floats]:
        """Return each person's log-likelihood, and their posterior means of all traits and of their squares."""
        assert isinstance(grid, ProductGrid)
        nodes = self.bound_model.quadrature(values, grid).nodes
        table, general = self.table(values, nodes) if table is None else table, nodes[0, : grid.points[0]]
        return self.clusters.log_likelihoods(table, grid), self.clusters.posterior_moments(table, grid, general)


class ClusterLikelihood(GridLikelihood):
    grid: ProductGrid

    def group_likelihoods(self, data: Dataset) -> list[GroupLikelihood]:
        return [ClusterGroup(self.bound_model, data.responses[rows]) for rows in data.members]

    @property
    def cluster_groups(self) -> list[ClusterGroup]:
        return [group for group in self.groups if isinstance(group, ClusterGroup)]

    def coarsest_grid(self) -> ProductGrid:
        return COARSEST_PRODUCT

    def log_likelihoods(self, values: Floats, grid: ProductGrid) -> Floats:
        """Return each person's, group after group."""
        each = zip(self.cluster_groups, self.parameters.by_group(values), strict=True)
        return np.concatenate([group.log_likelihoods(row, grid) for group, row in each])

    def curvature(self, point: Point) -> tuple[Floats, Floats]:
        """A testlet's variance v gets the information N / (2 (v + 1 / I)^2), where I is that of its items.

        With the traits taken as known it would be N I / (4 v), so that a climb would stall near v = 0.
        """
        information, expansion = super().curvature(point)
        blocks = np.flatnonzero(np.isin(self.blocks[:, 0], self.parameters.latent_sds))
        slots, persons = self.blocks[blocks, 0], self.data.persons
        variance = np.expm1(point.free[slots])
        of_items = information[blocks, 0, 0] / (persons * self.parameters.stretch(point.free)[slots] ** 2)
        marginal = persons / 2 * ((1 + variance) * of_items / (1 + variance * of_items)) ** 2
        information[blocks, 0, 0] = np.minimum(information[blocks, 0, 0], marginal)
        return information, expansion

    def expansion(self, values: Floats, free: Floats) -> Floats:
        """No two specific traits share an item, so one move of them all gives the directions of each."""
        is_general = np.arange(self.bound_model.trait_count) == 0
        testlets = np.zeros(len(free) + 1, int)
        for chart in self.parameters.charts:
            if isinstance(chart.part, Part):
                testlets[chart.slots] = _clustered(chart.part).testlets[:, None]
        of_each = testlets[:FIXED] == np.flatnonzero(~is_general)[:, None]
        specific = [direction * of_each for direction in self.scale_directions(values, free, ~is_general)]
        return np.vstack([self.scale_directions(values, free, is_general), *specific])


def _clustered(part: Part) -> ClusteredItems:
    assert isinstance(part.item_set, ClusteredItems)
    return part.item_set
