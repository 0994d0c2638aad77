"""Rough climbs from many starts, which only tell where the highest peak is."""

import copy
import math
from itertools import cycle
from typing import NamedTuple, Self

import numpy as np
from numpy.random import Generator

from simstudy.arrays import Floats, Ints
from simstudy.estimate.block_optimizer import BlockOptimizer
from simstudy.estimate.grid_likelihood import GridLikelihood
from simstudy.estimate.integration import needed_spacing
from simstudy.estimate.item_likelihood import steep_traits
from simstudy.estimate.item_search import Move, item_moves
from simstudy.estimate.parameter_table import FIXED
from simstudy.model.abilities import other_starts, scatter
from simstudy.traits.grid import Grid, grid_with
from simstudy.traits.normal import CORRELATION

HIGHER = 0.01
"""A smaller rise may be the error of integration."""
ROUGH_TOLERANCE = 1e-2
"""For the climbs that only tell which peak is highest."""
PLAIN_STAGES = (2, 6, 14)
"""The first climb tries so many iterations of L-BFGS, with a new information after each stage."""
LEAST_PACE, LEAST_EARLY_PACE = 0.05, 2.0
"""At which a climb stops. An early one is followed by moves of items, and then by another."""

COARSER = 1.55
"""The spacing beside that of an accurate grid."""
REACH, SPACING_IF_STEEP = {1: 5.0, 2: 4.5}, {1: 0.32, 2: 0.5625}
"""By the number of traits."""
WIDEST_IN_SKETCH = 0.9
"""If curves may be steep in two traits, restarts use a sketch: a grid that resolves them only in the second."""

MOST_ROUNDS = 20
WITHIN_REACH = 2.0
"""Moves of items may yet lift a peak that is lower than the best by this much."""
SCATTERED_SHARE, HOPELESS = 0.5, 20.0
"""The share of items that a restart gives random values, and how far below the best it is hopeless."""
MERGED = 0.99
"""Two traits have merged if their correlation is beyond this share of its bound."""
MOST_RIVALS, RIVAL = 3, 0.3
"""A peak that is lower by less than RIVAL may be the higher one on an accurate grid."""


class Candidate(NamedTuple):
    free: Floats
    log_posterior: float
    """The log posterior on the explorer's grid."""
    optimizer: BlockOptimizer
    """With what it has learnt on the way."""

    @classmethod
    def of(cls, optimizer: BlockOptimizer) -> Self:
        return cls(optimizer.point.free, np.fmax(optimizer.point.log_posterior, -np.inf), optimizer)


def items_have_peaks(objective: GridLikelihood) -> bool:
    return any(other_starts(part.item_set) for part in objective.bound_model.parts)


def merged_slots(objective: GridLikelihood, free: Floats) -> Ints:
    """Return the coordinates of the correlations, if one of them is next to its bound and all could be 0."""
    if CORRELATION not in objective.bound_model.distribution.columns:
        return np.empty(0, int)
    slots = objective.parameters.slots_of(np.flatnonzero(objective.parameters.labels.name == CORRELATION))
    slots = slots[slots != FIXED]
    lower, upper = objective.lower[slots], objective.upper[slots]
    merged = ((free[slots] < MERGED * lower) | (free[slots] > MERGED * upper)).any()
    return slots if merged and lower.max() < 0 < upper.min() else slots[:0]


class Explorer:
    """Its peaks are on the objective's grid. `start` has the usual start values; the `first` climb is from `free`."""

    def __init__(
        self, objective: GridLikelihood, start: Floats, rng: Generator, free: Floats, sketch: Grid | None = None
    ) -> None:
        self.objective = objective.roughly_on(objective.grid)
        self.start, self._rng, self._sketch = start, rng, sketch
        optimizer = BlockOptimizer(self.objective, free)
        for iterations in PLAIN_STAGES:
            optimizer.refresh()
            if optimizer.climb(ROUGH_TOLERANCE, iterations):
                break
        else:
            optimizer.approach(ROUGH_TOLERANCE, LEAST_PACE)
        self.first = Candidate.of(optimizer)
        self._found = [self.first]

    @classmethod
    def from_start(cls, objective: GridLikelihood, start: Floats, rng: Generator) -> Self:
        """Its grid roughly resolves the persons' posteriors, and the steep curves that a climb may come to."""
        objective, free = copy.copy(objective), objective.starting_at(start)
        objective.grid = objective.coarsest_grid()
        spacing = COARSER * needed_spacing(objective, objective.tables(objective.parameters.values(free)))
        traits, steep = len(spacing), steep_traits(objective.bound_model)
        fewest = math.ceil(2 * REACH[traits] / min(spacing[0], WIDEST_IN_SKETCH))  # Along the first trait.
        spacing[steep] = np.minimum(spacing[steep], SPACING_IF_STEEP[traits])
        grid = objective.grid = grid_with(spacing, REACH[traits])
        sketch = Grid((fewest, grid.points[1]), grid.reach) if len(steep) == 2 and fewest < grid.points[0] else None
        return cls(objective, start, rng, free, sketch)

    @property
    def best(self) -> Candidate:
        return max(self._found, key=lambda candidate: candidate.log_posterior)

    def highest(self, margin: float = RIVAL) -> list[Candidate]:
        """Return the best candidate, and other peaks that are within the `margin` of it."""
        rivals = [self.best]
        for candidate in sorted(self._found, key=lambda candidate: -candidate.log_posterior):
            if rivals[0].log_posterior - margin < candidate.log_posterior < rivals[-1].log_posterior - LEAST_PACE:
                rivals.append(candidate)
        return rivals[:MOST_RIVALS]

    def search(self, restarts: int, may_stop_early: bool) -> None:
        """Move items and restart. With a sketch that is done there, and its highest peaks are climbed again here."""
        self._part_traits()
        known = len(self._found)
        if restarts and self._sketch:
            explorer = Explorer(self.objective.roughly_on(self._sketch), self.start, self._rng, self.best.free)
            explorer.search(restarts, may_stop_early)
            self._found += [self._climb(peak.free) for peak in explorer.highest(WITHIN_REACH)]
        else:
            self._found.append(self._move_items(self.best))
            self._make_restarts(restarts, may_stop_early)
        if restarts:
            # A restart that lost as a whole may have found a higher peak for some item.
            self._found.append(self._move_items(self.best, *(peak.free for peak in self._found[known:])))

    def _make_restarts(self, restarts: int, may_stop_early: bool) -> None:
        """Half of them start afresh, and take the turns in order. The others repeat the two turns that led highest.

        To stop early, one of those counts thrice if it ends hopelessly low, and twice if it finds the best again.
        """
        heights = np.empty((restarts + 1) // 2)
        for turn in range(len(heights)):
            self._found.append(self._restart(turn, afresh=True))
            heights[turn] = self._found[-1].log_posterior
        left, turns = restarts - len(heights), cycle(np.argsort(-heights)[:2].tolist())
        afresh = cycle([True, False, False])
        while left > 0:
            peak = self._restart(next(turns), next(afresh))
            shortfall = self.best.log_posterior - peak.log_posterior
            left -= 1 + may_stop_early * (2 if shortfall > HOPELESS else int(abs(shortfall) < LEAST_PACE))
            self._found.append(peak)

    def go_on_from(self, free: Floats) -> bool:
        """Forget the other peaks, and move the items of this one. Return whether that led higher."""
        self._found = [peak := self._climb(free)]
        self._found = [self._move_items(peak)]
        return self.best is not peak

    def _climb(self, free: Floats, goal: float = -np.inf, least_pace: float = LEAST_PACE) -> Candidate:
        optimizer = BlockOptimizer(self.objective, free)
        optimizer.approach(ROUGH_TOLERANCE, least_pace, goal)
        return Candidate.of(optimizer)

    def _part_traits(self) -> None:
        """Merged traits are often a lower peak, which a climb with the traits first held apart avoids."""
        if (slots := merged_slots(self.objective, self.best.free)).size:
            held = copy.copy(self.objective)
            held.lower, held.upper = held.lower.copy(), held.upper.copy()
            held.lower[slots] = held.upper[slots] = 0.0
            optimizer = BlockOptimizer(held, held.starting_at(self.start))
            optimizer.approach(ROUGH_TOLERANCE, LEAST_PACE)
            self._found.append(self._climb(optimizer.point.free))

    def _move_items(self, peak: Candidate, *others: Floats) -> Candidate:
        """Move items to higher peaks of their own and climb on, for as long as that may lead above the best.

        In the first round each item also starts from where the `others` have it.
        """
        for _ in range(MOST_ROUNDS if items_have_peaks(self.objective) and np.isfinite(peak.log_posterior) else 0):
            moves, others = item_moves(self.objective, peak.free, others, self._rng), ()
            found = self._follow(peak, moves)
            if (
                moves
                and not found.log_posterior > peak.log_posterior + HIGHER
                and peak.log_posterior > self.best.log_posterior - 1
            ):
                # Moves that each lose a little may gain once the other items have followed.
                found = self._climb(_moved(peak.free, moves), peak.log_posterior)
            gain = found.log_posterior - peak.log_posterior
            if not gain > HIGHER:
                break
            peak = found
            # A round seldom gains more than the one before it.
            if gain < 2 * LEAST_PACE or peak.log_posterior + gain < self.best.log_posterior - RIVAL:
                break
        return peak

    def _follow(self, peak: Candidate, moves: list[Move]) -> Candidate:
        """Make the moves that promise a gain, or the better half of them if together they lose, and climb on."""
        gaining = [move for move in moves if move.gain > 0]
        while gaining:
            free = _moved(peak.free, gaining)
            if self.objective.at(free).log_posterior > peak.log_posterior:
                return self._climb(free, self.best.log_posterior - WITHIN_REACH)
            gaining = gaining[: len(gaining) // 2]
        return peak

    def _restart(self, turn: int, afresh: bool) -> Candidate:
        """Start with random values for half the items of the best peak, or for all items of the usual start.

        Steep items can hold each other at a lower peak, by agreeing on which persons are extreme.
        """
        best, parameters = self.best, self.objective.parameters
        values = self.start.copy() if afresh else parameters.values(best.free).copy()
        for part in parameters.bound_model.parts:
            chosen = afresh | (self._rng.random(len(part.items)) < SCATTERED_SHARE)
            scattered = scatter(part.item_set, part.of(self.start), other_starts(part.item_set) + turn, self._rng)
            for row in parameters.by_group(values):
                part.of(row)[chosen] = scattered[chosen]
        if afresh and CORRELATION in parameters.bound_model.distribution.columns:
            values[parameters.labels.name == CORRELATION] = self._rng.uniform(-0.9, 0.9)
        free = self.objective.starting_at(values)
        if not items_have_peaks(self.objective):
            return self._climb(free, best.log_posterior - WITHIN_REACH)
        return self._move_items(self._climb(free, least_pace=LEAST_EARLY_PACE), best.free)


def _moved(free: Floats, moves: list[Move]) -> Floats:
    moved = free.copy()
    for move in moves:
        moved[move.slots] = move.free
    return moved
