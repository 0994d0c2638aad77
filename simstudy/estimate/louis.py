"""The observed information of items' parameters on a grid, from one pass over the persons (Louis, 1982).

Let s_j be the gradient of log P_j(x_j | theta) in item j's parameters, and E a person's posterior mean. The block of
items j and k is the sum over persons of E(s_j) E(s_k)' - E(s_j s_k'). For j = k, E(P_j'' / P_j) takes the place of the
second term.
"""

from typing import NamedTuple

import numpy as np

from simstudy.arrays import Floats, Ints, Responses, sum_by
from simstudy.compiled.lanes import aligned_empty
from simstudy.estimate.grid_likelihood import Expectation, GridLikelihood
from simstudy.estimate.louis_kernels import USUAL, add_pair_products, count_pairs
from simstudy.estimate.objective import STEP, Point
from simstudy.estimate.parameter_table import FIXED, ParameterTable
from simstudy.estimate.patterns import Patterns
from simstudy.model.abilities import pull_back
from simstudy.traits.normal import NormalTraits

MOST_FLOATS = 2**24
"""For the counts of all pairs of responses at each node."""
STEEPEST = 1e5
"""With a steeper log probability, as that of a lucky guess near g = 0, rounding would swamp the differences."""
PERSONS_AT_ONCE = 2048


class Derivatives(NamedTuple):
    """Of one group's items, in the columns of their charts, which are padded to one width."""

    slots: Ints
    """Shaped (items, columns)."""
    slopes: Floats
    """Of the log of the table, shaped (rows of the table, columns, nodes)."""
    bends: Floats
    """The sums of counts * P'' / P, shaped (items, columns, columns)."""


def item_information(likelihood: GridLikelihood, point: Point) -> Floats | None:
    """Return a matrix over the free coordinates, with 0 for those of the traits' distribution. Priors are left out.

    It is None where the formula does not apply, would lose its precision or would take too much memory.
    """
    count = likelihood.parameters.count
    information = np.zeros((count, count))
    for group in range(len(likelihood.groups)):
        departures = _departures(likelihood, point, group)
        if departures is None or departures.pair_count * len(departures.log_usual) > MOST_FLOATS:
            return None
        information += by_slots(departures.information(), departures.derivatives.slots.ravel(), count)
    return information


def item_gradients(likelihood: GridLikelihood, point: Point, group: int) -> tuple[Floats, Ints] | None:
    """Return E(s) with a row for each person of a group, and the slot of each column. It is None as above."""
    departures = _departures(likelihood, point, group)
    if departures is None:
        return None
    return departures.visit(departures.responses, np.empty((0, 0)))[0], departures.derivatives.slots.ravel()


def _departures(likelihood: GridLikelihood, point: Point, group: int) -> "Departures | None":
    parameters, bound_model = likelihood.parameters, likelihood.bound_model
    if type(likelihood) is not GridLikelihood or type(bound_model.distribution) is not NormalTraits:
        return None
    nodes, weights = bound_model.quadrature(parameters.by_group(parameters.values(point.free))[group], likelihood.grid)
    derivatives = _derivatives(likelihood, group, point.free, nodes, point.kept[group])
    departures = Departures(likelihood.groups[group].patterns, point.kept[group].table, weights, derivatives)
    return departures if departures.steepest < STEEPEST else None


def by_slots(matrix: Floats, slots: Ints, count: int) -> Floats:
    """Add up the rows, and the columns, that have the same slot. Those that are FIXED are left out."""
    places = np.where(slots == FIXED, count, slots)
    cells = (places[:, None] * (count + 1) + places).ravel()
    return sum_by(cells, matrix.ravel(), (count + 1) ** 2).reshape(count + 1, -1)[:count, :count]


def _derivatives(
    likelihood: GridLikelihood, group: int, free: Floats, nodes: Floats, expectation: Expectation
) -> Derivatives:
    """By differences. Items are independent, so one nudge serves the same column of all."""
    parameters, parts = likelihood.parameters, likelihood.groups[group].parts
    split = likelihood.groups[group].patterns.rows.split
    charts = [chart for chart in parameters.charts if chart.group == group][: len(parts)]
    items, width = len(likelihood.bound_model.items), max(chart.slots.shape[1] for chart in charts)
    slots, bends = np.full((items, width), FIXED), np.zeros((items, width, width))
    slopes = np.zeros((len(expectation.table), width, nodes.shape[1]))
    values = parameters.by_group(parameters.values(free))[group]
    by_part = zip(parts, charts, split(expectation.table), split(expectation.counts), split(slopes), strict=True)
    for part, chart, table, counts, its_slopes in by_part:
        columns = chart.slots.shape[1]
        slots[part.items, :columns] = chart.slots
        per_probability = 1 / np.maximum(table, 1e-290)
        pullback = part.item_set.curves(part.of(values), nodes)[1]
        gradient = pull_back(part.item_set, part.of(values), nodes, pullback, counts)[0] @ chart.basis
        gradient *= _stretch(parameters, free, chart.slots)
        for column, nudged in parameters.nudges(chart, free, STEP):
            moved, pullback = part.item_set.curves(part.of(nudged), nodes)
            change = (moved - table) * per_probability
            its_slopes[:, :, column] = change / STEP
            # With the counts in step with the table, the pullback is the sum of counts * P' / P at the old P.
            after = pull_back(part.item_set, part.of(nudged), nodes, pullback, counts * (1 + change))[0] @ chart.basis
            after *= _stretch(parameters, free, chart.slots, column)
            bends[part.items, column, :columns] = (after - gradient) / STEP
    return Derivatives(slots, slopes, bends)


def _stretch(parameters: ParameterTable, free: Floats, slots: Ints, nudged: int | None = None) -> Floats:
    """Return the derivative of `unwarp` at these slots, after one of their columns was `nudged`."""
    if nudged is not None:
        free = free.copy()
        free[slots[slots[:, nudged] != FIXED, nudged]] += STEP
    return np.append(parameters.stretch(free), 1.0)[slots]


class Departures:
    """Responses as departures from each item's most frequent one. To be missing is one more response, with P = 1."""

    def __init__(self, patterns: Patterns, table: Floats, weights: Floats, derivatives: Derivatives) -> None:
        rows, self.responses, self.derivatives = patterns.rows, patterns.responses, derivatives
        # Column 0 stands for a missing response, whose place is an added last row of the table.
        categories = np.arange(-1, rows.categories.max())
        exists = (categories >= 0) & (categories < rows.categories[:, None])
        places = np.where(exists, rows.first[:, None] + categories, -1)
        frequencies = np.append(patterns.totals, 0.0)[places]
        frequencies[:, 0] = len(self.responses) - patterns.answered
        most_frequent = frequencies.argmax(axis=1)[:, None]
        departs = (frequencies > 0) & (np.arange(len(categories)) != most_frequent)
        self.item_of = np.nonzero(departs)[0].copy()
        self.row_of = np.where(departs, np.cumsum(departs).reshape(departs.shape) - 1, USUAL)
        self.pair_count = len(self.item_of) * (len(self.item_of) + 1) // 2

        usual = np.take_along_axis(places, most_frequent, axis=1)[:, 0]
        logs = np.vstack([np.log(np.maximum(table, 1e-300)), np.zeros(table.shape[1])])
        slopes = np.concatenate([derivatives.slopes, np.zeros_like(derivatives.slopes[:1])])
        self.log_usual = logs[usual].sum(axis=0) + np.log(np.maximum(weights, 1e-300))
        self.usual_slopes = slopes[usual]
        self.log_changes = logs[places[departs]] - logs[usual[self.item_of]]
        self.slopes = slopes[places[departs]] - self.usual_slopes[self.item_of]
        self.steepest = max(np.abs(self.usual_slopes).max(), np.abs(self.slopes).max(initial=0.0))

    def visit(self, responses: Responses, pairs: Floats) -> tuple[Floats, Floats]:
        """Return these persons' E(s) and their posteriors, and add those to the `pairs` of their departures."""
        items, columns, nodes = self.usual_slopes.shape
        posteriors, means = aligned_empty((len(responses), nodes)), np.zeros((len(responses), items, columns))
        count_pairs(responses, self.row_of, self.log_usual, self.log_changes, self.slopes, posteriors, means, pairs)
        gradients = means.reshape(len(responses), -1)
        gradients += posteriors @ self.usual_slopes.reshape(-1, nodes).T
        return gradients, posteriors

    def information(self) -> Floats:
        """Return the matrix over all columns of all items."""
        items, columns, nodes = self.usual_slopes.shape
        usual, pairs = self.usual_slopes.reshape(-1, nodes), aligned_empty((self.pair_count, nodes))
        pairs[:] = 0.0
        cross_product, persons = np.zeros((len(usual), len(usual))), np.zeros(nodes)
        for first in range(0, len(self.responses), PERSONS_AT_ONCE):
            gradients, posteriors = self.visit(self.responses[first : first + PERSONS_AT_ONCE], pairs)
            cross_product += gradients.T @ gradients
            persons += posteriors.sum(axis=0)

        # Each s is the usual response's plus a departure's, so their products have four terms.
        rows = np.arange(len(self.item_of))
        departed = np.zeros_like(self.usual_slopes)
        np.add.at(departed, self.item_of, self.slopes * pairs[rows * (rows + 3) // 2, None])
        half = ((departed.reshape(usual.shape) + usual * persons / 2) @ usual.T).reshape(items, columns, items, columns)
        add_pair_products(pairs, self.slopes, self.item_of, half)
        half[np.arange(items), :, np.arange(items)] = self.derivatives.bends / 2
        return cross_product - (half + half.transpose(2, 3, 0, 1)).reshape(cross_product.shape)
