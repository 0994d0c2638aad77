"""Look for a higher peak within each item, from many starts at once."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from simstudy.arrays import Bools, Floats, Ints
from simstudy.estimate.block_kernels import FIRST_RADIUS, LEAST_INFORMATION, learn, shorten
from simstudy.estimate.grid_likelihood import GridLikelihood
from simstudy.estimate.item_likelihood import AcrossGroups, item_likelihoods
from simstudy.estimate.objective import STEP
from simstudy.estimate.optimizer_kernels import find_information, propose
from simstudy.estimate.parameter_table import FIXED, Chart
from simstudy.model.abilities import other_starts, pull_back, scatter
from simstudy.model.bound import Part
from simstudy.model.item_set import Margins

MOST_STEPS, FRESH_AT = 18, 4
"""The information is computed again at the step FRESH_AT, when a curve has left its random start."""
TOLERANCE = 2e-3
RECENT, PATIENCE = 4, 2.5
"""A trial is given up if PATIENCE times its gain over the RECENT steps would still leave it behind."""
NEAR_MISS = 1.0
"""A peak that is lower by less than this may be the higher one once the other items have followed."""
SAME_PEAK, SAME_PLACE = 0.01, 1.0
"""In log posterior, and in the distance of the coordinates."""
ROUGH_NODES = 24
"""For each trait."""


class Move(NamedTuple):
    """Other coordinates for one item."""

    gain: float
    """What they promise to add to the log posterior."""
    slots: Ints
    free: Floats


def item_moves(objective: GridLikelihood, free: Floats, others: Sequence[Floats], rng: Generator) -> list[Move]:
    """Return the best other peak that was found for each item, the most promising first.

    Each item starts from its coordinates in the `others`, and from random ones.
    An item that is equal in all groups is tried on all of their responses, and any other on those of each group.
    """
    parameters = objective.parameters
    moves: list[Move] = []
    rows = parameters.by_group(parameters.values(free))
    likelihoods = [item_likelihoods(objective, row, group) for group, row in enumerate(rows)]
    for number, part in enumerate(objective.groups[0].parts):
        if not other_starts(part.item_set):
            continue
        charts = [chart for chart in parameters.charts if chart.part.span == part.span]
        by_group = [of_group[number] for of_group in likelihoods]
        equal = np.all([chart.slots == charts[0].slots for chart in charts], axis=(0, 2))
        searches = [(charts[0], by_group, equal)]
        searches += [
            (chart, [one], ~equal & one.sizes.any(axis=(1, 2))) for chart, one in zip(charts, by_group, strict=True)
        ]
        for chart, groups, chosen in searches:
            if chosen.any():
                likelihood, group_part = AcrossGroups(groups), objective.groups[chart.group].parts[number]
                scattered = _scattered(objective, group_part, likelihood.margins, free, rng)
                trials = Trials(objective, chart, group_part, likelihood, np.array([free, *others, *scattered]))
                trials.climb()
                moves += trials.moves(chosen)
    return sorted(moves, key=lambda move: -move.gain)


def _scattered(objective: GridLikelihood, part: Part, margins: Margins, free: Floats, rng: Generator) -> list[Floats]:
    """Return random starts around the usual one."""
    parameters, usual, starts = objective.parameters, part.item_set.start(margins), []
    for turn in range(other_starts(part.item_set)):
        start = parameters.values(free).copy()
        parameters.by_group(start)[:, part.span] = scatter(part.item_set, usual, turn, rng).ravel()
        starts.append(objective.clip(parameters.free(start)))
    return starts


class Trials:
    """A climb by BFGS for each item of a part and each start. Every array has a row for each, item by item.

    The first start is where the items stand.
    """

    def __init__(self, objective: GridLikelihood, chart: Chart, part: Part, likelihood: AcrossGroups, starts: Floats):
        self.objective, self.chart, self.part, self.likelihood = objective, chart, part, likelihood
        self.items = np.repeat(np.arange(len(part.items)), len(starts))
        slots, parameters = chart.slots[self.items], objective.parameters
        self.movable = slots != FIXED
        self.free = starts[:, chart.slots].swapaxes(0, 1).reshape(slots.shape) * self.movable
        self.lower, self.upper = objective.lower[slots] * self.movable, objective.upper[slots] * self.movable
        self.positions = parameters.of(chart, np.arange(float(parameters.size))).astype(int)[self.items]
        self.offsets = parameters.of(chart, parameters.offset)[self.items]
        self._rows, self._item_set = np.arange(len(slots)), part.subset(self.items)
        self.log_posteriors, self.gradient = self._at(self.free)
        self.information = np.empty((*slots.shape, slots.shape[1]))
        self._refresh()

    def climb(self) -> None:
        shape, history, nothing = self.free.shape, [], np.empty((0, self.free.size))
        blocks = np.where(self.movable, np.arange(self.free.size).reshape(shape), FIXED)
        radii = np.full(len(blocks), FIRST_RADIUS)
        free, gradient, lower, upper = (each.ravel() for each in (self.free, self.gradient, self.lower, self.upper))
        for number in range(MOST_STEPS):
            if number == FRESH_AT:
                self._refresh()
            step = propose(free, gradient, lower, upper, self.information, blocks, nothing, nothing, nothing)[0]
            shorten(step, blocks, radii)
            slopes = np.einsum("ij,ij->i", step.reshape(shape), self.gradient)
            going = (slopes > TOLERANCE) & ~self._returned()
            history.append(self.log_posteriors.copy())
            if number > RECENT:
                best = self.log_posteriors.reshape(len(self.part.items), -1).max(axis=1)[self.items]
                pace = self.log_posteriors - history[-1 - RECENT] + slopes
                going &= self.log_posteriors + PATIENCE * pace > best - NEAR_MISS
            if not going.any():
                return
            blocks[~going] = FIXED
            if going.sum() < 0.8 * len(self._rows):
                self._rows = np.flatnonzero(going)
                self._item_set = self.part.subset(self.items[self._rows])
            ends = np.minimum(np.maximum(free + step, lower), upper)
            log_posteriors, at_ends = self._at(ends.reshape(shape))
            gains = log_posteriors - self.log_posteriors
            learn(blocks, ends - free, gradient, at_ends.ravel(), gains, self.information, radii)
            rose = np.flatnonzero(gains > 0)
            self.free[rose], self.gradient[rose] = ends.reshape(shape)[rose], at_ends[rose]
            self.log_posteriors[rose] = log_posteriors[rose]

    def moves(self, chosen: Bools) -> Iterator[Move]:
        """Yield the best other peak of each `chosen` item, unless it is clearly lower."""
        log_posteriors = self.log_posteriors.reshape(len(chosen), -1)
        ends, returned = self.free.reshape(*log_posteriors.shape, -1), self._returned().reshape(log_posteriors.shape)
        for item in np.flatnonzero(chosen):
            slots, gains = self.chart.slots[item], log_posteriors[item] - log_posteriors[item, 0]
            gains[(np.abs(gains) < SAME_PEAK) | returned[item]] = -np.inf
            best = gains.argmax()
            if gains[best] > -NEAR_MISS:
                yield Move(gains[best], slots[slots != FIXED], ends[item, best, slots != FIXED])

    def _returned(self) -> Bools:
        """Return which trials have come close to their item's first, and are lower."""
        ends = self.free.reshape(len(self.part.items), -1, self.free.shape[1])
        log_posteriors, gaps = self.log_posteriors.reshape(ends.shape[:2]), ends - ends[:, :1]
        is_close = np.einsum("isc,isc->is", gaps, gaps) < SAME_PLACE**2
        return (is_close & (log_posteriors < log_posteriors[:, :1])).ravel()

    def _at(self, free: Floats) -> tuple[Floats, Floats]:
        """Return the log posteriors and their gradients, for the rows that are still climbing."""
        rows, nodes = self._rows, self.likelihood.nodes
        values = self.offsets[rows] + free[rows] @ self.chart.basis.T
        table, pullback = self._item_set.curves(values, nodes)
        log_likelihoods, self._counts = self.likelihood.weigh(table, self.items[rows])
        in_values = pull_back(self._item_set, values, nodes, pullback, self._counts)[0]
        log_posteriors, gradient = np.full(len(free), -np.inf), np.zeros(free.shape)
        log_posteriors[rows] = log_likelihoods + self.objective.prior.add_by_row(
            in_values, values, self.positions[rows]
        )
        gradient[rows] = in_values @ self.chart.basis
        return log_posteriors, gradient * self.movable

    def _refresh(self) -> None:
        """BFGS needs only a rough information, so some of the nodes are enough."""
        rows, basis, all_nodes = self._rows, self.chart.basis, self.likelihood.nodes.shape[1]
        some = (
            np.linspace(0, all_nodes - 1, min(ROUGH_NODES * len(self.likelihood.nodes), all_nodes)).round().astype(int)
        )
        values, nodes = self.offsets[rows] + self.free[rows] @ basis.T, self.likelihood.nodes.take(some, axis=1)
        table = self._item_set.curves(values, nodes)[0]
        moved = np.empty((basis.shape[1], *table.shape))
        for column, way in enumerate(basis.T):
            moved[column] = self._item_set.curves(values + STEP * way, nodes)[0]
        information = np.empty((len(values), basis.shape[1], basis.shape[1]))
        find_information(table, moved, self._counts.take(some, axis=2) * all_nodes / len(some), STEP, True, information)
        self.information[rows] = information + LEAST_INFORMATION * np.eye(basis.shape[1])
