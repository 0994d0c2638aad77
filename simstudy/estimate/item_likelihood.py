"""The marginal likelihood as a function of one item's curves, cheap enough to try many starts for every item."""

from typing import NamedTuple

import numpy as np

from simstudy.arrays import Floats, Ints
from simstudy.compiled.lanes import LANES
from simstudy.estimate.grid_likelihood import GridLikelihood
from simstudy.estimate.item_kernels import weigh_curves
from simstudy.model.abilities import HasLocalPeaks
from simstudy.model.bound import BoundModel
from simstudy.model.item_set import ItemSet, Margins
from simstudy.model.links import whole_lanes
from simstudy.traits.grid import grid_with

STRATUM_WIDTH = {1: 0.25, 2: 0.6}
"""Persons whose posterior means lie in one cell of this width form a stratum, by the number of traits."""
WIDER_STRATA = 1.5
"""Along a trait in which no curve is steep, or the grid does not resolve those that are."""
FINEST_SPACING, REACH = 0.4, 4.25
"""Of the grid for two traits, on which the fit's own would cost too much."""
NEGLIGIBLE = 1e-4
"""Of a stratum's highest posterior."""


class ItemLikelihood(NamedTuple):
    """Of one part's items.

    If an item's curves change from P to P', the log-likelihood changes by the sum over persons of log E[P'(x) / P(x)],
    where x is the person's response and E is over their posterior. Here the persons of one stratum who gave the same
    response share their mean posterior. That is exact to first order, and by Jensen's inequality it hides no gain.
    """

    nodes: Floats
    current: Floats
    """The table P."""
    pooled: Floats
    """The sums of the posteriors, shaped (strata, items, categories, nodes)."""
    sizes: Floats
    """The numbers of persons, shaped (items, categories, strata)."""
    bands: Ints
    """The first vector of nodes that matters to each stratum, and the one after the last."""
    margins: Margins

    def weigh(self, table: Floats, items: Ints) -> tuple[Floats, Floats]:
        """Return the change in log-likelihood if each of `items` had its row of `table`, and the expected counts."""
        gains, counts = np.empty(len(items)), np.empty(table.shape)
        weigh_curves(
            np.ascontiguousarray(table), items, self.current, self.pooled, self.sizes, self.bands, gains, counts
        )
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
    steep = np.isin(np.arange(len(grid.points)), steep_traits(objective.bound_model))
    if len(grid.points) > 1 and grid.spacing.min() < FINEST_SPACING:
        grid = grid_with(np.where(steep, np.maximum(grid.spacing, FINEST_SPACING), np.inf), REACH)
    nodes, node_weights = objective.bound_model.quadrature(values, grid)
    table = likelihood.table(values, nodes)
    means = patterns.posterior_means(table, node_weights, grid.nodes)[1]
    strata = _strata(means / np.where(steep & (grid.spacing < STRATUM_WIDTH[2]), 1, WIDER_STRATA))
    pooled, sizes = patterns.counts_within(strata, table, node_weights)
    shares = patterns.totals / np.maximum(patterns.answered, 1)[rows.item]
    trends = (pooled @ nodes[0]).sum(axis=0) / (patterns.totals + 2)
    split = map(rows.split, (table, pooled.swapaxes(0, 1), sizes.T.copy(), shares, trends))
    return [
        _of_part(part.item_set, nodes, current, np.moveaxis(sums, 2, 0), size, Margins(*margins))
        for part, current, sums, size, *margins in zip(likelihood.parts, *split, strict=True)
    ]


def steep_traits(bound_model: BoundModel) -> list[int]:
    item_sets = (part.item_set for part in bound_model.parts)
    return sorted({trait for each in item_sets if isinstance(each, HasLocalPeaks) for trait in each.steep_traits})


def _of_part(
    item_set: ItemSet, nodes: Floats, current: Floats, pooled: Floats, sizes: Floats, margins: Margins
) -> ItemLikelihood:
    mass = pooled.sum(axis=(1, 2))
    if isinstance(item_set, HasLocalPeaks) and (landmarks := item_set.landmarks(nodes)):
        nodes, to_landmarks = whole_lanes(landmarks[0]), whole_lanes(landmarks[1].T)
        pooled /= current + 1e-200
        pooled = (pooled.reshape(-1, len(to_landmarks)) @ to_landmarks).reshape(*pooled.shape[:3], -1)
        mass, current = mass @ to_landmarks, np.ones(pooled.shape[1:])
    matters = mass > NEGLIGIBLE * mass.max(axis=1, keepdims=True)
    ends = np.column_stack([matters.argmax(axis=1), mass.shape[1] - 1 - matters[:, ::-1].argmax(axis=1)])
    return ItemLikelihood(nodes, current, np.ascontiguousarray(pooled), sizes, ends // LANES + [0, 1], margins)


def _strata(means: Floats) -> list[Ints]:
    traits = means.shape[1]
    cells = np.round(means / STRATUM_WIDTH[traits]) @ [1, 1000][:traits]
    return [np.flatnonzero(cells == cell) for cell in np.unique(cells)]
