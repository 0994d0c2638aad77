"""Look for a higher peak within each item, from many starts at once."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from simstudy.arrays import Bools, Floats, Ints
from simstudy.estimate.grid_likelihood import GridLikelihood
from simstudy.estimate.item_likelihood import AcrossGroups, item_likelihoods
from simstudy.estimate.objective import STEP
from simstudy.estimate.optimizer_kernels import find_information, propose
from simstudy.estimate.parameter_table import FIXED, Chart
from simstudy.model.abilities import other_starts, pull_back, scatter
from simstudy.model.bound import Part

MOST_STEPS = 60
TOLERANCE = 2e-3
RECENT, PATIENCE = 5, 3
"""A trial is given up if PATIENCE times its gain over the RECENT steps would still leave it behind."""
NEAR_MISS = 0.5
"""A peak that is lower by less than this may be the higher one once the other items have followed."""
SAME_PEAK = 0.01


class Move(NamedTuple):
    """Other coordinates for one item."""

    gain: float
    """What they promise to add to the log posterior."""
    slots: Ints
    free: Floats


def item_moves(objective: GridLikelihood, free: Floats, rng: Generator) -> list[Move]:
    """Return the best other peak that was found for each item, the most promising first.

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
                trials = _scattered_trials(objective, chart, AcrossGroups(groups), number, free, rng)
                trials.climb()
                moves += trials.moves(chosen)
    return sorted(moves, key=lambda move: -move.gain)


def _scattered_trials(
    objective: GridLikelihood, chart: Chart, likelihood: AcrossGroups, number: int, free: Floats, rng: Generator
) -> "Trials":
    """The first start of each item is where it stands. `number` is that of the chart's part."""
    parameters, part = objective.parameters, objective.groups[chart.group].parts[number]
    values = parameters.values(free)
    bases, starts = (part.item_set.start(likelihood.margins), parameters.of(chart, values)), [free]
    for count in range(other_starts(part.item_set)):
        start = values.copy()
        parameters.by_group(start)[:, part.span] = scatter(part.item_set, bases[count % 2], rng).ravel()
        starts.append(objective.clip(parameters.free(start)))
    return Trials(objective, chart, part, likelihood, np.array(starts))


class Trials:
    """A climb by BFGS for each item of a part and each start. Every array has a row for each, item by item."""

    def __init__(self, objective: GridLikelihood, chart: Chart, part: Part, likelihood: AcrossGroups, starts: Floats):
        self.objective, self.chart, self.part, self.likelihood = objective, chart, part, likelihood
        self.items = np.repeat(np.arange(len(part.items)), len(starts))
        slots = chart.slots[self.items]
        self.movable = slots != FIXED
        self.free = starts[:, chart.slots].swapaxes(0, 1).reshape(slots.shape) * self.movable
        self.lower, self.upper = objective.lower[slots] * self.movable, objective.upper[slots] * self.movable
        self.positions = objective.parameters.of(chart, np.arange(float(objective.parameters.size))).astype(int)[
            self.items
        ]
        self.offsets = objective.parameters.of(chart, objective.parameters.offset)[self.items]
        self._item_set = part.item_set
        self.log_posteriors, self.gradient, counts = self._at(np.arange(len(slots)), self.free)
        self.information = self._first_information(counts)

    def climb(self) -> None:
        rows, lengths = np.arange(len(self.items)), np.ones(len(self.items))
        history = []
        for number in range(MOST_STEPS):
            steps = self._steps(rows)
            slopes = (steps * self.gradient[rows]).sum(axis=1)
            going = (slopes > TOLERANCE) & (lengths[rows] > 1e-4)
            history.append(self.log_posteriors.copy())
            if number > RECENT:
                best = self.log_posteriors.reshape(len(self.part.items), -1).max(axis=1)[self.items[rows]]
                pace = self.log_posteriors[rows] - history[-1 - RECENT][rows] + slopes
                going &= self.log_posteriors[rows] + PATIENCE * pace > best - NEAR_MISS
            if not going.any():
                return
            rows, steps, slopes = rows[going], steps[going], slopes[going]
            ends = np.clip(self.free[rows] + lengths[rows, None] * steps, self.lower[rows], self.upper[rows])
            log_posteriors, gradient, _ = self._at(rows, ends)
            rose = log_posteriors > self.log_posteriors[rows]
            self._learn(rows, ends - self.free[rows], self.gradient[rows] - gradient)
            lengths[rows] = np.where(rose, 1.0, lengths[rows] / 2)
            moved = rows[rose]
            self.free[moved], self.log_posteriors[moved], self.gradient[moved] = (
                ends[rose],
                log_posteriors[rose],
                gradient[rose],
            )

    def moves(self, chosen: Bools) -> Iterator[Move]:
        """Yield the best other peak of each `chosen` item, unless it is clearly lower."""
        log_posteriors = self.log_posteriors.reshape(len(chosen), -1)
        ends = self.free.reshape(*log_posteriors.shape, -1)
        for item in np.flatnonzero(chosen):
            slots, gains = self.chart.slots[item], log_posteriors[item] - log_posteriors[item, 0]
            gains[np.abs(gains) < SAME_PEAK] = -np.inf
            best = gains.argmax()
            if gains[best] > -NEAR_MISS:
                yield Move(gains[best], slots[slots != FIXED], ends[item, best, slots != FIXED])

    def _steps(self, rows: Ints) -> Floats:
        shape = self.free[rows].shape
        blocks = np.where(self.movable[rows], np.arange(shape[0] * shape[1]).reshape(shape), FIXED)
        free, gradient, lower, upper = (
            each[rows].ravel() for each in (self.free, self.gradient, self.lower, self.upper)
        )
        nothing = np.empty((0, blocks.size))
        steps, _ = propose(free, gradient, lower, upper, self.information[rows], blocks, nothing, nothing, nothing)
        return steps.reshape(shape)

    def _learn(self, rows: Ints, moves: Floats, changes: Floats) -> None:
        """The BFGS update, with Powell's (1978) damping to keep the information positive definite."""
        information = self.information[rows]
        expected = np.einsum("rij,rj->ri", information, moves)
        assumed, found = ((moves * each).sum(axis=1, keepdims=True) + 1e-30 for each in (expected, changes))
        trust = np.where(found < 0.2 * assumed, 0.8 * assumed / (assumed - found), 1.0)
        changes = (trust * changes + (1 - trust) * expected) / np.sqrt(trust * found + (1 - trust) * assumed)
        expected /= np.sqrt(assumed)
        information += np.stack([changes, expected], axis=2) @ np.stack([changes, -expected], axis=1)
        self.information[rows] = information

    def _at(self, rows: Ints, free: Floats) -> tuple[Floats, Floats, Floats]:
        """Return the log posteriors, their gradients and the expected counts. From call to call, rows only drop out."""
        if len(rows) != len(self._item_set.items) or self._item_set is self.part.item_set:
            self._item_set = self.part.subset(self.items[rows])
        values, nodes = self.offsets[rows] + free @ self.chart.basis.T, self.likelihood.nodes
        table, pullback = self._item_set.curves(values, nodes)
        log_posteriors, counts = self.likelihood.weigh(table, self.items[rows])
        gradient = pull_back(self._item_set, values, nodes, pullback, counts)[0]
        log_posteriors += self.objective.prior.add_by_row(gradient, values, self.positions[rows])
        return log_posteriors, gradient @ self.chart.basis * self.movable[rows], counts

    def _first_information(self, counts: Floats) -> Floats:
        """BFGS needs only a rough one, so of a grid of two traits every fifth node is enough."""
        basis, every = self.chart.basis, 1 if len(self.likelihood.nodes) == 1 else 5
        values, nodes = self.offsets + self.free @ basis.T, np.ascontiguousarray(self.likelihood.nodes[:, ::every])
        table = self._item_set.curves(values, nodes)[0]
        moved = np.array([self._item_set.curves(values + STEP * way, nodes)[0] for way in basis.T])
        information = np.empty((len(values), basis.shape[1], basis.shape[1]))
        find_information(table, moved, every * counts[..., ::every], STEP, True, information)
        return (information + 0.1 * np.eye(basis.shape[1])) * self.movable[:, None] * self.movable[..., None]
