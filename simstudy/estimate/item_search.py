"""Look for a higher peak within each item, from many starts at once."""

from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from simstudy.arrays import Floats, Ints
from simstudy.estimate.grid_likelihood import GridLikelihood
from simstudy.estimate.item_likelihood import ItemLikelihood, item_likelihoods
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
    """Return the best other peak that was found for each item, the most promising first."""
    values, moves = objective.parameters.values(free), []
    likelihoods = item_likelihoods(objective, values)
    for chart, part, likelihood in zip(
        objective.parameters.charts, objective.groups[0].parts, likelihoods, strict=False
    ):
        if not other_starts(part.item_set):
            continue
        bases = (part.item_set.start(likelihood.margins), part.of(values))
        starts = [free]
        for number in range(other_starts(part.item_set)):
            start = values.copy()
            part.of(start)[:] = scatter(part.item_set, bases[number % 2], rng)
            starts.append(objective.clip(objective.parameters.free(start)))
        trials = Trials(objective, chart, part, likelihood, np.array(starts))
        trials.climb()
        log_posteriors = trials.log_posteriors.reshape(len(part.items), -1)
        for item, (slots, ends) in enumerate(
            zip(chart.slots, trials.free.reshape(*log_posteriors.shape, -1), strict=True)
        ):
            gains = log_posteriors[item] - log_posteriors[item, 0]
            gains[np.abs(gains) < SAME_PEAK] = -np.inf
            best = gains.argmax()
            if gains[best] > -NEAR_MISS:
                moves.append(Move(gains[best], slots[slots != FIXED], ends[best, slots != FIXED]))
    return sorted(moves, key=lambda move: -move.gain)


class Trials:
    """A climb by BFGS for each item of a part and each start. Every array has a row for each, item by item."""

    def __init__(self, objective: GridLikelihood, chart: Chart, part: Part, likelihood: ItemLikelihood, starts: Floats):
        self.objective, self.chart, self.part, self.likelihood = objective, chart, part, likelihood
        self.items = np.repeat(np.arange(len(part.items)), len(starts))
        slots = chart.slots[self.items]
        self.movable = slots != FIXED
        self.free = starts[:, chart.slots].swapaxes(0, 1).reshape(slots.shape) * self.movable
        self.lower, self.upper = objective.lower[slots] * self.movable, objective.upper[slots] * self.movable
        self.positions = np.arange(objective.bound_model.size)[part.span].reshape(len(part.items), -1)[self.items]
        self.offsets = chart.part.of(objective.parameters.offset)[self.items]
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
