"""The marginal likelihood as a function of one item's curves, cheap enough to try many starts for every item."""

from typing import NamedTuple

import numpy as np

from simstudy.arrays import Floats, Ints
from simstudy.compiled.lanes import LANES
from simstudy.estimate.grid_likelihood import GridLikelihood
from simstudy.estimate.item_kernels import weigh_curves
from simstudy.estimate.patterns import Patterns
from simstudy.model.item_set import Margins
from simstudy.traits.grid import grid_with

STRATUM_WIDTH = {1: 0.25, 2: 0.6}
"""Persons whose posterior means lie in one cell of this width form a stratum, by the number of traits."""
FINEST_SPACING, REACH = 0.4, 4.25
"""Of the grid for two traits, on which the fit's own would cost too much."""


class ItemLikelihood(NamedTuple):
    """Of one part's items.

    If an item's curves change from P to P', the log-likelihood changes by the sum over persons of log E[P'(x) / P(x)],
    where x is the person's response and E is over their posterior. Here the persons of one stratum who gave the same
    response share their mean posterior. That is exact to first order, and by Jensen's inequality it hides no gain.
    """

    nodes: Floats
    weights: Floats
    """The mean posteriors divided by P, shaped (items, categories, strata, nodes)."""
    sizes: Floats
    """The numbers of persons, shaped (items, categories, strata)."""
    bands: Ints
    """The first and the last node that matter to each stratum."""
    margins: Margins

    def weigh(self, table: Floats, items: Ints) -> tuple[Floats, Floats]:
        """Return the change in log-likelihood if each of `items` had its row of `table`, and the expected counts."""
        gains, counts = np.zeros(len(items)), np.zeros(table.shape)
        weigh_curves(np.ascontiguousarray(table), items, self.weights, self.sizes, self.bands, gains, counts)
        return gains, counts


class AcrossGroups:
    """The sum of several groups' `ItemLikelihood`. Each has nodes of its own, and those lie side by side."""

    def __init__(self, groups: list[ItemLikelihood]) -> None:
        self._groups, self.nodes = groups, np.hstack([group.nodes for group in groups])

    def weigh(self, table: Floats, items: Ints) -> tuple[Floats, Floats]:
        if len(self._groups) == 1:
            return self._groups[0].weigh(table, items)
        each = zip(self._groups, np.split(table, len(self._groups), axis=2), strict=True)
        gains, counts = zip(*(group.weigh(of_group, items) for group, of_group in each), strict=True)
        return np.sum(gains, axis=0), np.concatenate(counts, axis=2)

    @property
    def margins(self) -> Margins:
        """Each item's in the group that answered it most."""
        most = np.argmax([group.sizes.sum(axis=(1, 2)) for group in self._groups], axis=0)
        return Margins(
            *np.array([group.margins for group in self._groups])[most, :, np.arange(len(most))].swapaxes(0, 1)
        )


def item_likelihoods(objective: GridLikelihood, values: Floats, group: int = 0) -> list[ItemLikelihood]:
    """Return one for each part, given one group's responses and its `values`."""
    grid, likelihood = objective.grid, objective.groups[group]
    patterns, rows = likelihood.patterns, likelihood.patterns.rows
    if len(grid.points) > 1:
        grid = grid_with(np.maximum(grid.spacing, FINEST_SPACING), REACH)
    nodes, node_weights = objective.bound_model.quadrature(values, grid)
    table = likelihood.table(values, nodes)
    means = patterns.posterior_means(table, node_weights, grid.nodes)[1]
    strata = [Patterns(rows, patterns.responses[persons]) for persons in _strata(means)]
    counts = np.stack([stratum.expected_counts(table, node_weights)[1] for stratum in strata], axis=1)
    sizes = np.stack([stratum.totals for stratum in strata], axis=1)
    mass = counts.sum(axis=0)
    matters = mass > 1e-6 * mass.max(axis=1, keepdims=True)
    ends = np.column_stack([matters.argmax(axis=1), len(grid.weights) - 1 - matters[:, ::-1].argmax(axis=1)])
    bands = (ends // LANES + [0, 1]) * LANES
    totals = patterns.totals
    shares = totals / np.maximum(patterns.answered, 1)[rows.item]
    trends = counts.sum(axis=1) @ nodes[0] / (totals + 2)
    counts /= np.maximum(sizes, 1)[..., None]
    counts /= table[:, None] + 1e-300
    return [
        ItemLikelihood(nodes, weights, size, bands, Margins(share, trend))
        for weights, size, share, trend in zip(*map(rows.split, (counts, sizes, shares, trends)), strict=True)
    ]


def _strata(means: Floats) -> list[Ints]:
    traits = means.shape[1]
    cells = np.round(means / STRATUM_WIDTH[traits]) @ [1, 1000][:traits]
    return [np.flatnonzero(cells == cell) for cell in np.unique(cells)]
