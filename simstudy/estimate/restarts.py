"""The search for the highest peak of a likelihood that may have several."""

import copy
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from simstudy.arrays import Floats
from simstudy.estimate.grid_likelihood import GridLikelihood
from simstudy.estimate.integration import INACCURATE, Integral, integrate, start_grid
from simstudy.estimate.integrator import Effort
from simstudy.estimate.item_search import item_moves
from simstudy.estimate.optimizer import STALE_AFTER, Optimizer
from simstudy.estimate.parameter_table import FIXED, ParameterTable, parameter_table
from simstudy.estimate.peak import settle, unfinished
from simstudy.estimate.runaway import at_bounds
from simstudy.estimate.start import start_values
from simstudy.estimate.weak_testlets import weak_testlets
from simstudy.model.abilities import other_starts, scatter
from simstudy.model.bound import BoundModel, bind
from simstudy.model.contract import NeedsRestarts, Nested
from simstudy.streams import stream_of
from simstudy.traits.normal import CORRELATION
from simstudy.traits.regression import Regression

HIGHER = 0.01
"""A smaller rise may be the error of integration."""
ROUGH_TOLERANCE, ROUGH_ITERATIONS, ROUGH_STALE_AFTER = 1e-2, 30, 1.0
"""For the climbs that only tell which peak is highest."""
MOST_ROUNDS = 20
MOST_LEADS, LEADING_SLOPE, TESTLET_ITERATIONS = 8, 2.0, 100
OUT_OF_REACH = 2.0
"""For each item. No search lifts a nested model by this much."""


class Peak(NamedTuple):
    optimizer: Optimizer
    objective: GridLikelihood
    """Its grid is accurate at this peak."""
    integral: Integral
    problem: str
    log_posterior: float

    @property
    def values(self) -> Floats:
        return self.objective.parameters.values(self.optimizer.point.free)


def find_peak(likelihood: GridLikelihood, effort: Effort, start: Floats | None = None) -> Peak:
    """Return the highest peak, and leave the likelihood with its grid. From a `start` there is only one climb."""
    search = Search(likelihood, effort, start)
    if start is None:
        search.look_further()
    likelihood.grid = search.best.objective.grid
    return search.best


class Search:
    """Climbs from one start, and from others if it is told to `look_further`. It keeps the `best` peak."""

    def __init__(self, objective: GridLikelihood, effort: Effort, start: Floats | None = None) -> None:
        self.objective, self.effort = objective, effort
        if start is None:
            start = np.tile(start_values(objective.bound_model, objective.all_patterns()), objective.parameters.groups)
        self.start = start
        self.best = climb_to_peak(objective, objective.starting_at(start), effort)

    def look_further(self) -> None:
        bound_model, first, restarts = self.objective.bound_model, self.best, self.effort.restarts
        if restarts == 0 or first.optimizer.iterations >= self.effort.max_iterations:
            return
        models = [part.model for part in bound_model.parts if not self.effort.for_sampling]
        restarts = restarts or max((model.restarts for model in models if isinstance(model, NeedsRestarts)), default=0)
        model = bound_model.model
        nested_models = model.nested() if isinstance(model, NeedsRestarts) and not self.effort.for_sampling else ()
        if not self.effort.for_sampling:
            self._restart_weak_testlets()
        if self.objective.parameters.count and not isinstance(bound_model.distribution, Regression):
            self._part_traits()
            self._keep(self._move_items(self.best))
            for number in range(restarts):
                self._restart(afresh=number % 2 == 0)
            if self.best is not first:
                self.best = self._finish(self.best.optimizer.point.free)
            for nested in nested_models:
                self._reach(nested)
        elif self.objective.parameters.count and (restarts or nested_models or self._items_have_peaks):
            self._start_from_plain_fit()

    def _start_from_plain_fit(self) -> None:
        """With covariates, climb from the highest peak of a fit that has neither those nor groups nor fixed values."""
        bound_model = self.objective.bound_model
        plain = parameter_table(bind(bound_model.model, bound_model.items))
        likelihood = type(self.objective)(plain, self.objective.data.pooled(), self.objective.prior.priors)
        found, values = find_peak(likelihood, self.effort).values, self.best.values.copy()
        items = slice(bound_model.trait_span.start)
        self.objective.parameters.by_group(values)[:, items] = found[items]
        self._keep(self._finish(self.objective.clip(self.objective.parameters.free(values))))

    @property
    def _items_have_peaks(self) -> bool:
        return any(other_starts(part.item_set) for part in self.objective.bound_model.parts)

    @cached_property
    def _rng(self) -> Generator:
        return stream_of(self.objective.data.responses, "restarts")

    def _keep(self, peak: Peak) -> None:
        if peak.log_posterior > self.best.log_posterior + HIGHER:
            self.best = peak

    def _climb(self, free: Floats, objective: GridLikelihood | None = None) -> Peak:
        rough = self.effort._replace(tolerance=ROUGH_TOLERANCE, max_iterations=ROUGH_ITERATIONS)
        return climb_to_peak(objective or copy.copy(self.objective), free, rough, ROUGH_STALE_AFTER)

    def _finish(self, free: Floats) -> Peak:
        return climb_to_peak(copy.copy(self.objective), free, self.effort)

    def _part_traits(self) -> None:
        """Merged traits are often a lower peak, which a climb with the traits first held apart avoids."""
        if CORRELATION not in self.objective.bound_model.distribution.columns:
            return
        held = copy.copy(self.objective)
        slots = held.parameters.slots_of(np.flatnonzero(held.parameters.labels.name == CORRELATION))
        slots = slots[slots != FIXED]
        if at_bounds(self.best.optimizer)[0][slots].any() and held.lower[slots].max() < 0 < held.upper[slots].min():
            held.lower, held.upper = held.lower.copy(), held.upper.copy()
            held.lower[slots] = held.upper[slots] = 0.0
            self._keep(self._finish(self._climb(held.starting_at(self.start), held).optimizer.point.free))

    def _restart_weak_testlets(self) -> None:
        """Let each item in turn lead its testlet's specific trait. Testlets hardly interact, so they share climbs."""
        objective, parameters = self.objective, self.objective.parameters
        weak = weak_testlets(parameters, self.best.values, len(objective.data.responses))
        if not weak:
            return
        rough = self.effort._replace(tolerance=ROUGH_TOLERANCE, max_iterations=TESTLET_ITERATIONS)
        for lead in range(min(max(testlet.specific_slopes.shape[1] for testlet in weak), MOST_LEADS)):
            start = self.best.values.copy()
            for positions, slopes in weak:
                start[positions] = self.start[positions]
                start[slopes] = self._rng.normal(0, 0.3, slopes.shape[1])
                start[slopes[:, lead % slopes.shape[1]]] = LEADING_SLOPE
            found = climb_to_peak(copy.copy(objective), objective.starting_at(start), rough, ROUGH_STALE_AFTER)
            point = self.best.optimizer.point
            for positions, _ in weak:
                mixed = parameters.values(point.free).copy()
                mixed[positions] = found.values[positions]
                trial = self.best.objective.at(objective.clip(parameters.free(mixed)))
                if trial.log_posterior > point.log_posterior + HIGHER:
                    point = trial
            if point is not self.best.optimizer.point:
                self._keep(self._finish(point.free))

    def _move_items(self, peak: Peak) -> Peak:
        """Move items to higher peaks of their own and climb on, for as long as that may lead above the best."""
        if not self._items_have_peaks:
            return peak
        for _ in range(MOST_ROUNDS):
            point = peak.optimizer.point
            moves, all_moved = item_moves(peak.objective, point.free, self._rng), point.free.copy()
            for move in moves:
                moved = point.free.copy()
                moved[move.slots] = all_moved[move.slots] = move.free
                if move.gain > 0:
                    point = max(point, peak.objective.at(moved), key=lambda each: each.log_posterior)
            found = peak if point is peak.optimizer.point else self._climb(point.free)
            if (
                moves
                and not found.log_posterior > peak.log_posterior + HIGHER
                and peak.log_posterior > self.best.log_posterior - 1
            ):
                # Moves that each lose a little may gain once the other items have followed.
                found = self._climb(all_moved)
            gain = found.log_posterior - peak.log_posterior
            if not gain > HIGHER:
                break
            peak = found
            if peak.log_posterior + gain < self.best.log_posterior:
                break
        return peak

    def _restart(self, afresh: bool) -> None:
        # Random curves are steep and would call for a fine grid, so the first steps are taken on the best peak's.
        optimizer = Optimizer(self.best.objective, self._scattered(afresh), ROUGH_STALE_AFTER)
        optimizer.climb(ROUGH_TOLERANCE, ROUGH_ITERATIONS)
        self._keep(self._move_items(self._climb(optimizer.point.free)))

    def _scattered(self, afresh: bool) -> Floats:
        """Return random start values for all items, or for half of them with the rest at the best peak.

        Steep items can hold each other at a lower peak, by agreeing on which persons are extreme.
        """
        parameters = self.objective.parameters
        values = self.start.copy() if afresh else self.best.values.copy()
        for part in parameters.bound_model.parts:
            chosen = afresh | (self._rng.random(len(part.items)) < 0.5)
            scattered = scatter(part.item_set, part.of(self.start), self._rng)
            for row in parameters.by_group(values):
                part.of(row)[chosen] = scattered[chosen]
        if afresh and CORRELATION in parameters.bound_model.distribution.columns:
            values[parameters.labels.name == CORRELATION] = self._rng.uniform(-0.9, 0.9)
        return self.objective.starting_at(values)

    def _reach(self, nested: Nested) -> None:
        """Fit a nested model, and go on from its solution if that is the higher."""
        bound_model, smaller = self.objective.bound_model, _table_of(nested, self.objective.parameters)
        inner = smaller.bound_model
        same_parameters = bound_model.parts[0].item_set.columns == inner.parts[0].item_set.columns
        priors = tuple(term.prior for term in self.objective.prior.terms if same_parameters)
        search = Search(type(self.objective)(smaller, self.objective.data, priors), self.effort)
        if search.best.integral.log_likelihood < self.best.integral.log_likelihood - OUT_OF_REACH * len(
            bound_model.items
        ):
            return
        search.look_further()
        if search.best.integral.log_likelihood < self.best.integral.log_likelihood - HIGHER:
            return
        values = self.start.copy()
        for row, found in zip(
            self.objective.parameters.by_group(values), smaller.by_group(search.best.values), strict=True
        ):
            _embed(nested, bound_model, row, inner, found)
        peak = self._finish(self.objective.clip(self.objective.parameters.free(values)))
        if peak.log_posterior > self.best.log_posterior:
            self.best = peak
            if (moved := self._move_items(peak)) is not peak:
                self.best = self._finish(moved.optimizer.point.free)


def _table_of(nested: Nested, larger: ParameterTable) -> ParameterTable:
    """Return the nested model's table, in which the same items and moments differ between the groups."""
    outer = larger.bound_model
    usual = parameter_table(bind(nested.model, outer.items), larger.groups)
    if larger.groups == 1:
        return usual
    sharing, held, labels = usual.sharing.copy(), usual.held.copy(), usual.bound_model.labels
    for item in range(len(outer.items)):
        sharing[:, labels.item == item] = larger.sharing[:, outer.labels.item == item].max(axis=1, keepdims=True)
    for name in usual.bound_model.distribution.columns.keys() & outer.distribution.columns.keys():
        for array, of_larger in (sharing, larger.sharing), (held, larger.held):
            array[:, labels.name == name] = of_larger[:, outer.labels.name == name]
    return ParameterTable(usual.bound_model, sharing, held)


def _embed(nested: Nested, outer: BoundModel, values: Floats, inner: BoundModel, found: Floats) -> None:
    """Write into one group's `values` those that give the curves which the nested model `found`."""
    for part, smaller in zip(outer.parts, inner.parts, strict=True):
        part.of(values)[:] = nested.embed(part.item_set, smaller.of(found))
    moments = {name: found[inner.trait_span][column] for name, column in inner.distribution.columns.items()}
    for name, column in outer.distribution.columns.items():
        # A second trait that merges with the first has its mean and variance.
        of_first = moments.get(
            f"{inner.distribution.traits[0]}_{name.partition('_')[2]}", values[outer.trait_span][column]
        )
        values[outer.trait_span][column] = nested.moments.get(name, moments.get(name, of_first))


def climb_to_peak(objective: GridLikelihood, free: Floats, effort: Effort, stale_after: float = STALE_AFTER) -> Peak:
    """Climb until the peak is reached on a grid that is accurate there."""
    start_grid(objective, objective.parameters.values(free))
    optimizer = Optimizer(objective, free, stale_after)
    # A long climb is spared on a grid that turns out too coarse.
    limit = min(60, effort.max_iterations)
    while True:
        converged = settle(optimizer, effort.tolerance, limit)
        values = objective.parameters.values(optimizer.point.free)
        integral = integrate(objective, values, [each.table for each in optimizer.point.kept])
        log_posterior = integral.log_likelihood + objective.prior.add_to(np.zeros(len(values)), values)
        if integral.better_grid == objective.grid:
            return Peak(
                optimizer,
                objective,
                integral,
                INACCURATE,
                log_posterior,
            )
        if integral.better_grid is not None:
            objective.grid = integral.better_grid
            optimizer.point = objective.at(optimizer.point.free)
        elif converged or limit == effort.max_iterations:
            return Peak(optimizer, objective, integral, "" if converged else unfinished(optimizer), log_posterior)
        limit = effort.max_iterations
