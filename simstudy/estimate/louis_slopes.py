"""The derivatives of the items' log probabilities on a grid, which Louis's formula needs."""

from typing import NamedTuple

import numpy as np

from simstudy.arrays import Bools, Floats, Ints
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

INDEPENDENT_ITEMS = (GroupLikelihood, SummedScoreLikelihood, RegressionLikelihood)
"""Those in which items are independent at each node, and do not move the nodes' weights."""
STEEPEST = 1e5
"""With a steeper log probability, as that of a lucky guess near g = 0, rounding would swamp the differences."""
CONSTANT = 1e-7
"""Two slopes differ by a constant if their difference varies less than this over the nodes."""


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
    steep_slots: list[int]
    """Those with a slope beyond STEEPEST in a response that somebody gave. They are left out of `slots`."""


def item_derivatives(likelihood: GridLikelihood, point: Point, group: int) -> Derivatives | None:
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
    steep_slots = np.empty(0, int)
    if not max(slopes.max(), -slopes.min()) < STEEPEST:
        steep = ~(np.abs(slopes[:-1]).max(axis=2) < STEEPEST)
        its_rows, its_columns = np.nonzero(steep & (likelihood.groups[group].patterns.totals > 0)[:, None])
        steep_slots = np.setdiff1d(slots[rows.item[its_rows], its_columns], [FIXED])
        slopes[:-1][steep], slots[np.isin(slots, steep_slots)] = 0.0, FIXED
    if (needed := max((slots != FIXED).sum(axis=1).max(), 1)) < width:
        kept = np.argsort(slots == FIXED, axis=1, kind="stable")[:, :needed]
        slots, slopes = (
            np.take_along_axis(slots, kept, 1),
            slopes[np.arange(len(slopes))[:, None], kept[np.r_[rows.item, 0]]],
        )
        bends = bends[np.arange(items)[:, None, None], kept[:, :, None], kept[:, None]]
    categories = np.arange(-1, rows.categories.max())
    places = np.where((categories >= 0) & (categories < rows.categories[:, None]), rows.first[:, None] + categories, -1)
    return Derivatives(slots, slopes, places, bends, steep_slots.tolist())


def alike_slopes(derivatives: Derivatives, rows: Rows) -> Bools:
    """Return which slopes seem, at a few nodes, to differ by a constant from those of their item's first category."""
    rough = _logarithmic(derivatives.slopes[:-1, :, :: derivatives.slopes.shape[2] // 4])
    return np.asarray(np.ptp(rough - rough[rows.first[rows.item]], axis=2) < CONSTANT)


def centred(derivatives: Derivatives, rows: Rows, counts: Floats, alike: Bools) -> Derivatives:
    """Give a category the slope of its item's first, where they differ by a constant c. Covariances ignore that.

    It is so for the intercepts of most models, which then cost no work. E(s) E(s)' loses what the bends lose here.
    Only those that seem `alike` are checked.
    """
    slopes, firsts = derivatives.slopes[:-1], rows.first[rows.item]
    row, column = np.nonzero(alike & (firsts != np.arange(len(firsts)))[:, None])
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
