"""The observed information of items' parameters on a grid, from one pass over the persons (Louis, 1982).

Let s_j be the gradient of log P_j(x_j | theta) in item j's parameters, and E a person's posterior mean. The block of
items j and k is the sum over persons of E(s_j) E(s_k)' - E(s_j s_k'). For j = k, E(P_j'' / P_j) takes the place of the
second term.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from simstudy.arrays import MISSING, Floats, Ints, Responses, answer_patterns
from simstudy.compiled.lanes import LANES, aligned_empty
from simstudy.estimate import louis_kernels as kernels
from simstudy.estimate.grid_likelihood import (
    GridLikelihood,
    GroupLikelihood,
    RegressionLikelihood,
    SummedScoreLikelihood,
)
from simstudy.estimate.objective import STEP, Point
from simstudy.estimate.parameter_table import FIXED, ParameterTable
from simstudy.estimate.patterns import Rows
from simstudy.model.abilities import pull_back
from simstudy.sparse import as_matrix

INDEPENDENT_ITEMS = (GroupLikelihood, SummedScoreLikelihood, RegressionLikelihood)
"""Those in which items are independent at each node, and do not move the nodes' weights."""
MOST_ROWS = 3000
"""Of departures, since every pair of them is counted."""
STEEPEST = 1e5
"""With a steeper log probability, as that of a lucky guess near g = 0, rounding would swamp the differences."""
CONSTANT = 1e-7
"""Two slopes differ by a constant if their difference varies less than this over the nodes."""
PERSONS_AT_ONCE = 8192
FLOATS_AT_ONCE = 2**23
PERSONS_A_BOOKLET = 200
"""With fewer on average, it does not pay to take the booklets one by one."""


class Derivatives(NamedTuple):
    """Of one group's items, in each item's free coordinates, which are padded to one number of columns."""

    slots: Ints
    """Shaped (items, columns)."""
    slopes: Floats
    """Of the log of the table, shaped (rows, columns, nodes). An added last row of zeros is for missing responses."""
    places: Ints
    """The row of each item's missing response, and then that of each of its categories."""
    bends: Floats
    """The sums of counts * P'' / P, shaped (items, columns, columns)."""


def item_information(likelihood: GridLikelihood, point: Point) -> Floats | None:
    """Return a matrix over the free coordinates, with 0 for those of the traits' distribution. Priors are left out.

    It is None where the formula does not apply, would lose its precision or would take too much memory.
    """
    half = np.zeros((likelihood.parameters.count + 1,) * 2)  # FIXED slots write to the last row and column.
    for group in range(len(likelihood.groups)):
        derivatives = _derivatives(likelihood, point, group)
        if derivatives is None:
            return None
        derivatives = _centred(derivatives, likelihood.groups[group].patterns.rows, point.kept[group].counts)
        item_blocks = derivatives.bends  # What the block of each item with itself has beyond the covariances.
        for responses, posteriors in _persons(likelihood, point, group, derivatives):
            for persons, items in _booklets(responses):
                departures = Departures(responses[persons][:, items], derivatives, items)
                if len(departures.slopes) > MOST_ROWS:
                    return None
                item_blocks[items] += departures.add_covariances(posteriors[persons], half)
        np.add.at(half, (derivatives.slots[:, :, None], derivatives.slots[:, None]), item_blocks / 2)
    return -(half[:-1, :-1] + half[:-1, :-1].T)


def item_gradients(likelihood: GridLikelihood, point: Point, group: int) -> tuple[Floats, Ints] | None:
    """Return E(s) with a row for each person of a group, and the slot of each column. It is None as above."""
    derivatives = _derivatives(likelihood, point, group)
    if derivatives is None:
        return None
    gradients = [
        Departures(responses, derivatives, slice(None)).gradients(posteriors)
        for responses, posteriors in _persons(likelihood, point, group, derivatives)
    ]
    return np.vstack(gradients), derivatives.slots.ravel()


def by_slots(matrix: Floats, slots: Ints, count: int) -> Floats:
    """Add up the rows, and the columns, that have the same slot. Those that are FIXED are left out."""
    sums = np.zeros((count + 1, count + 1))
    kernels.add_at_slots(np.ascontiguousarray(matrix), slots, 1.0, sums)
    return sums[:count, :count]


def _persons(
    likelihood: GridLikelihood, point: Point, group: int, derivatives: Derivatives
) -> Iterator[tuple[Responses, Floats]]:
    """Yield some persons' responses at a time, with their posteriors."""
    parameters, of_group = likelihood.parameters, likelihood.groups[group]
    values, patterns = parameters.by_group(parameters.values(point.free))[group], of_group.patterns
    weights, tilt = (
        likelihood.bound_model.quadrature(values, likelihood.grid)[1],
        of_group.tilt(values, likelihood.grid),
    )
    step = min(PERSONS_AT_ONCE, FLOATS_AT_ONCE // max(len(weights), derivatives.slots.size))
    for first in range(0, len(patterns.responses), step):
        some = slice(first, first + step)
        yield as_matrix(patterns.responses[some]), patterns.posteriors(point.kept[group].table, weights, tilt, some)


def _booklets(responses: Responses) -> list[tuple[Ints | slice, Ints | slice]]:
    """Return sets of persons, with the items that any of them answered. Runs of eight items count as one."""
    given = responses != MISSING
    if 3 * np.count_nonzero(given) < 2 * given.size:
        kinds, kind = answer_patterns(np.packbits(given, axis=1) > 0)
        if len(kinds) * PERSONS_A_BOOKLET < len(kind):
            members = [np.flatnonzero(kind == number) for number in np.flatnonzero(kinds.any(axis=1))]
            return [(persons, np.flatnonzero(given[persons].any(axis=0))) for persons in members]
    return [(slice(None), slice(None))]


def _derivatives(likelihood: GridLikelihood, point: Point, group: int) -> Derivatives | None:
    """By differences. Items are independent, so one nudge serves the same column of all."""
    parameters, parts, rows = (
        likelihood.parameters,
        likelihood.groups[group].parts,
        likelihood.groups[group].patterns.rows,
    )
    if type(likelihood.groups[group]) not in INDEPENDENT_ITEMS:
        return None
    free, split, expectation = point.free, rows.split, point.kept[group]
    values = parameters.by_group(parameters.values(free))[group]
    nodes = likelihood.bound_model.quadrature(values, likelihood.grid).nodes
    charts = [chart for chart in parameters.charts if chart.group == group][: len(parts)]
    items, width = len(likelihood.bound_model.items), max(1, *(chart.slots.shape[1] for chart in charts))
    slots, bends = np.full((items, width), FIXED), np.zeros((items, width, width))
    slopes = np.zeros((rows.count + 1, width, nodes.shape[1]))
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
    if not max(slopes.max(), -slopes.min()) < STEEPEST:
        return None
    if (needed := max((slots != FIXED).sum(axis=1).max(), 1)) < width:
        kept = np.argsort(slots == FIXED, axis=1, kind="stable")[:, :needed]
        slots, slopes = (
            np.take_along_axis(slots, kept, 1),
            slopes[np.arange(len(slopes))[:, None], kept[np.r_[rows.item, 0]]],
        )
        bends = bends[np.arange(items)[:, None, None], kept[:, :, None], kept[:, None]]
    categories = np.arange(-1, rows.categories.max())
    places = np.where((categories >= 0) & (categories < rows.categories[:, None]), rows.first[:, None] + categories, -1)
    return Derivatives(slots, slopes, places, bends)


def _centred(derivatives: Derivatives, rows: Rows, counts: Floats) -> Derivatives:
    """Give a category the slope of its item's first, where they differ by a constant c. Covariances ignore that.

    It is so for the intercepts of most models, which then cost no work. E(s) E(s)' loses what the bends lose here.
    """
    slopes, firsts = derivatives.slopes[:-1], rows.first[rows.item]
    # A few nodes rule out most, and the rest are checked at all nodes.
    rough = _logarithmic(slopes[..., :: slopes.shape[2] // 4])
    alike = (np.ptp(rough - rough[firsts], axis=2) < CONSTANT) & (firsts != np.arange(len(firsts)))[:, None]
    row, column = np.nonzero(alike)
    gaps = _logarithmic(slopes[row, column]) - _logarithmic(slopes[firsts[row], column])
    constant = np.ptp(gaps, axis=1) < CONSTANT
    row, column, shifts = row[constant], column[constant], np.zeros(alike.shape)
    shifts[row, column], slopes[row, column] = gaps[constant, 0], slopes[firsts[row], column]
    sums = np.vecdot(slopes, counts[:, None]) + shifts * counts.sum(axis=1, keepdims=True) / 2
    lost = np.zeros_like(derivatives.bends)
    np.add.at(lost, rows.item, shifts[:, :, None] * sums[:, None])
    return derivatives._replace(bends=derivatives.bends - lost - lost.mT)


def _logarithmic(slopes: Floats) -> Floats:
    """Turn forward differences of P, over P, into those of log P."""
    return slopes - STEP / 2 * slopes**2


def _stretch(parameters: ParameterTable, free: Floats, slots: Ints, nudged: int | None = None) -> Floats:
    """Return the derivative of `unwarp` at these slots, after one of their columns was `nudged`."""
    if nudged is not None:
        free = free.copy()
        free[slots[slots[:, nudged] != FIXED, nudged]] += STEP
    return np.append(parameters.stretch(free), 1.0)[slots]


class Departures:
    """Some persons' responses to some items, as departures from each item's most frequent one.

    To be missing is one more response, with s = 0. So s is the `usual` slope plus that of any departure.
    """

    def __init__(self, responses: Responses, derivatives: Derivatives, items: Ints | slice) -> None:
        responses, places = np.ascontiguousarray(responses), derivatives.places[items]
        frequencies = np.zeros(places.shape, int)
        kernels.count_responses(responses, frequencies)
        most_frequent = frequencies.argmax(axis=1)
        departs = (frequencies > 0) & (np.arange(places.shape[1]) != most_frequent[:, None])
        self.slots = derivatives.slots[items]
        self.usual = derivatives.slopes[places[np.arange(len(places)), most_frequent]]
        """Shaped (items, columns, nodes)."""
        slopes = derivatives.slopes[places[departs]] - self.usual[np.nonzero(departs)[0]]
        moves = slopes.any(axis=2)
        departs[departs] = moves.any(axis=1)
        self.item_of, self.columns = np.nonzero(departs)[0].copy(), np.flatnonzero(moves.any(axis=0))
        self.slopes = np.ascontiguousarray(slopes[np.ix_(moves.any(axis=1), self.columns)])
        """Of the departures that have any, in the `columns` that have any."""
        row_of = np.where(departs, np.cumsum(departs).reshape(departs.shape) - 1, kernels.USUAL)
        self._listed = np.empty(responses.shape, np.int32), np.empty(len(responses), np.int32)
        kernels.list_departures(responses, row_of, *self._listed)

    def gradients(self, posteriors: Floats) -> Floats:
        """Return each person's E(s)."""
        gradients = posteriors @ self.usual.reshape(self.slots.size, -1).T
        columns = slice(None) if len(self.columns) == self.slots.shape[1] else self.columns
        gradients.reshape(-1, *self.slots.shape)[:, :, columns] += self._means(posteriors)
        return gradients

    def add_covariances(self, posteriors: Floats, half: Floats) -> Floats:
        """Add to `half` a matrix that with its transpose makes the sum of E(s s') - E(s) E(s)'.

        Return the blocks that take each item's own E(s s') out again.
        """
        usual, slots = self.usual.reshape(self.slots.size, -1), self.slots.ravel()
        moving_slots = np.ascontiguousarray(self.slots[:, self.columns])
        # Whatever has the usual slopes as a factor is gathered here, to be multiplied by them once.
        factor = self.usual * (np.ones(len(posteriors)) @ posteriors / 2)
        singles = self._add_pairs(posteriors, moving_slots, half)
        filled, starts = np.unique(self.item_of, return_index=True)
        factor[np.ix_(filled, self.columns)] += np.add.reduceat(self.slopes * singles[:, None], starts)
        item_blocks = -2 * factor @ self.usual.mT
        if 2 * usual.shape[1] > len(usual):
            gradients = self.gradients(posteriors)
            kernels.add_at_slots(gradients.T @ gradients, slots, -0.5, half)
        else:  # With few nodes it costs less to take the four terms of E(s) E(s)' one by one.
            means = self._means(posteriors).reshape(len(posteriors), -1)
            kernels.add_at_slots(means.T @ means, moving_slots.ravel(), -0.5, half)
            factor -= (usual @ (posteriors.T @ posteriors / 2)).reshape(factor.shape)
            factor[:, self.columns] -= (means.T @ posteriors).reshape(*moving_slots.shape, usual.shape[1])
        kernels.add_at_slots(factor.reshape(usual.shape) @ usual.T, slots, 1.0, half)
        return item_blocks

    def _means(self, posteriors: Floats) -> Floats:
        means = np.zeros((len(posteriors), len(self.slots), len(self.columns)))
        kernels.find_means(*self._listed, self.item_of, posteriors, self.slopes, means)
        return means

    def _add_pairs(self, posteriors: Floats, slots: Ints, half: Floats) -> Floats:
        """Add the products of two items' departures to `half`. Return each departure's sum of posteriors."""
        rows, firsts = np.arange(len(self.slopes)), np.searchsorted(self.item_of, np.arange(len(slots) + 1))
        pairs, singles = (
            aligned_empty((len(rows) * (len(rows) + 1) // 2, LANES)),
            np.zeros((len(rows), posteriors.shape[1])),
        )
        slopes, room = aligned_empty((2, *self.slopes.shape[:2], LANES))
        # A few nodes at a time keep the pairs in the processor's cache.
        for node in range(0, posteriors.shape[1] if len(rows) else 0, LANES):
            if kernels.count_pairs(*self._listed, posteriors, node, pairs):
                slopes[:], singles[:, node : node + LANES] = (
                    self.slopes[..., node : node + LANES],
                    pairs[rows * (rows + 3) // 2],
                )
                kernels.add_pair_products(pairs, slopes, firsts, slots, room, half)
        return singles
