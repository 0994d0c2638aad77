"""The log marginal posterior of a form's free coordinates, integrated on a grid."""

from typing import NamedTuple

import numpy as np

from simstudy.arrays import Floats, Responses
from simstudy.estimate.climb_kernels import add_information
from simstudy.estimate.coordinates import Chart, coordinates_of
from simstudy.estimate.grid import WIDEST_SPACING, Grid, grid_with
from simstudy.estimate.patterns import Patterns, stack
from simstudy.estimate.priors import LogPrior, Prior
from simstudy.model.contract import Block
from simstudy.model.form import Form

STEP = 1e-6


class Point(NamedTuple):
    free: Floats
    height: float
    """The log-likelihood plus the log prior."""
    gradient: Floats
    log_likelihood: float
    table: Floats
    counts: Floats


class Objective:
    def __init__(self, form: Form, responses: Responses, priors: tuple[Prior, ...] = ()) -> None:
        self.form = form
        self.coordinates = coordinates_of(form)
        self.patterns = Patterns(form, responses)
        self.prior = LogPrior(priors, self.coordinates)
        self.lower, self.upper = self.prior.lower, self.prior.upper
        self.groups = self.coordinates.groups
        self.grid = grid_with(WIDEST_SPACING)

    def at(self, free: Floats) -> Point:
        values = self.coordinates.values(free)
        nodes = self.grid.nodes
        parts = self.form.parts
        curves = [part.block.curves(part.of(values), nodes) for part in parts]
        table = stack([table for table, _ in curves])
        log_likelihood, counts = self.patterns.expected_counts(table, self.grid.weights)
        gradient = np.empty(len(values))
        for part, (_, pullback), own in zip(parts, curves, self.patterns.rows.split(counts), strict=True):
            by_item = pullback(own) if pullback else differenced(part.block, part.of(values), nodes, own)
            gradient[part.span] = by_item.ravel()
        height = log_likelihood + self.prior.add_to(gradient, values)
        return Point(free, height, self.coordinates.gradient(gradient), log_likelihood, table, counts)

    def clip(self, free: Floats) -> Floats:
        return np.minimum(np.maximum(free, self.lower), self.upper)

    def table(self, free: Floats, grid: Grid) -> Floats:
        return stack([table for _, table in self.form.tables(self.coordinates.values(free), grid.nodes)])

    def information(self, point: Point) -> Floats:
        """Return each group's information if the traits were known, shaped (groups, slots, slots).

        A step by its inverse is one Fisher-scoring step of an EM cycle.
        """
        values = self.coordinates.values(point.free)
        curvature = self.prior.curvature(values) if self.prior.terms else None
        information = np.zeros((*self.groups.shape, self.groups.shape[1]))
        rows = self.patterns.rows
        charts = self.coordinates.charts
        for chart, table, counts in zip(charts, rows.split(point.table), rows.split(point.counts), strict=True):
            moved = np.zeros((chart.basis.shape[1], *table.shape))
            for slot in np.flatnonzero(chart.slots.max(axis=0) >= 0):
                nudged = chart.part.of(values) + STEP * chart.basis[:, slot]
                moved[slot] = chart.part.block.curves(nudged, self.grid.nodes)[0]
            own = information[chart.groups]
            add_information(table, moved, counts, STEP, own)
            if curvature is not None:
                slots = chart.basis.shape[1]
                own[:, :slots, :slots] += chart.basis.T @ (chart.part.of(curvature)[..., None] * chart.basis)
            if chart.shared.any():
                self._pool_shared(chart, information)
        return information

    def expansion(self, point: Point) -> Floats:
        """Return directions that shift or stretch a trait, scaled by what the sample says about each.

        EM is slowest along them. Adding them to its step is parameter expansion (Liu, Rubin and Wu, 1998).
        """
        values = self.coordinates.values(point.free)
        traits = len(self.form.model.traits)
        persons = len(self.patterns.responses)
        directions = np.empty((2 * traits, len(point.free)))
        for trait, nudge in enumerate(STEP * np.eye(traits)):
            directions[2 * trait] = self.coordinates.free(self.form.rescale(values, nudge, 1 + 0 * nudge))
            directions[2 * trait + 1] = self.coordinates.free(self.form.rescale(values, 0 * nudge, 1 + nudge))
        directions -= point.free
        directions[::2] /= STEP * np.sqrt(persons)
        directions[1::2] /= STEP * np.sqrt(2 * persons)
        return directions

    def _pool_shared(self, chart: Chart, information: Floats) -> None:
        for slot in np.flatnonzero(chart.shared):
            group = self.groups[:, 0] == chart.slots[0, slot]
            information[group, 0, 0] += information[chart.groups, slot, slot].sum()


def differenced(block: Block, values: Floats, theta: Floats, counts: Floats) -> Floats:
    """Stand in for a pullback. Items are independent, so one nudge serves the same parameter of all."""
    gradient = np.empty_like(values)
    step = 1e-5
    per_probability = counts / np.maximum(block.curves(values, theta)[0], 1e-300)
    for column, nudge in enumerate(step * np.eye(values.shape[1])):
        change = block.curves(values + nudge, theta)[0] - block.curves(values - nudge, theta)[0]
        gradient[:, column] = np.einsum("jcq,jcq->j", per_probability, change) / (2 * step)
    return gradient
