"""The search for the highest peak of a likelihood that may have several."""

import copy
from functools import cached_property
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
from numpy.random import Generator

from simstudy.arrays import Floats
from simstudy.data import Dataset
from simstudy.estimate.accurate_peak import FIRST_LIMIT, Peak, climb_to_peak, finish_highest
from simstudy.estimate.explorer import HIGHER, ROUGH_TOLERANCE, Explorer, items_have_peaks, merged_slots
from simstudy.estimate.grid_likelihood import GridLikelihood
from simstudy.estimate.integrator import Effort
from simstudy.estimate.parameter_table import ParameterTable, parameter_table
from simstudy.estimate.start import start_values
from simstudy.estimate.weak_testlets import weak_testlets
from simstudy.model.abilities import HasLocalPeaks
from simstudy.model.bound import BoundModel, bind
from simstudy.model.contract import NeedsRestarts, Nested
from simstudy.traits.regression import Regression

ROUGH_STALE_AFTER = 1.0
MOST_LEADS, LEADING_SLOPE, TESTLET_ITERATIONS = 8, 2.0, 100
"""In the restarts of a weak testlet: how many items lead it in turn, their start value, and the length of a climb."""
OUT_OF_REACH = 2.0
"""For each item. No search lifts a nested model by this much."""


class Solution(NamedTuple):
    values: Floats
    log_likelihood: float


_SOLUTIONS: WeakKeyDictionary[Dataset, dict[tuple[ParameterTable, Effort], Solution]] = WeakKeyDictionary()
"""Of the searches without priors. A study often fits a model, and then one that contains it, to the same data."""


def find_peak(likelihood: GridLikelihood, effort: Effort, start: Floats | None = None) -> Peak:
    """Return the highest peak, and leave the likelihood with its grid. From a `start` there is only one climb."""
    search = Search(likelihood, effort, start)
    if start is None:
        search.look_further()
        if search.starts_roughly and not likelihood.prior.terms:
            _SOLUTIONS.setdefault(likelihood.data, {})[likelihood.parameters, effort] = search.solution
    likelihood.grid = search.best.objective.grid
    return search.best


class Search:
    """Climbs from one start, and from others if it is told to `look_further`. It keeps the `best` peak."""

    def __init__(self, objective: GridLikelihood, effort: Effort, start: Floats | None = None) -> None:
        self.objective, self.effort, bound_model = objective, effort, objective.bound_model
        self._can_explore = bool(objective.parameters.count) and not isinstance(bound_model.distribution, Regression)
        self._is_rugged = self._can_explore and any(
            isinstance(part.holder, HasLocalPeaks) for part in bound_model.parts
        )
        self.starts_roughly = self._is_rugged and start is None and effort.max_iterations > FIRST_LIMIT
        if start is None:
            start = np.tile(start_values(bound_model, objective.all_patterns()), objective.parameters.groups)
        self.start = start

    @cached_property
    def best(self) -> Peak:
        """A search that starts roughly finds it when it is first asked for."""
        if self.starts_roughly:
            return self._finish_highest()
        return climb_to_peak(self.objective, self.objective.starting_at(self.start), self.effort)

    @cached_property
    def _explorer(self) -> Explorer:
        if self.starts_roughly:
            return Explorer.from_start(self.objective, self.start, self._rng)
        return Explorer(self.best.objective, self.start, self._rng, self.best.optimizer.point.free)

    @property
    def solution(self) -> Solution:
        return Solution(self.best.values, self.best.integral.log_likelihood)

    @property
    def first_log_likelihood(self) -> float:
        if not self.starts_roughly:
            return self.best.integral.log_likelihood
        return sum(group.log_likelihood for group in self._explorer.first.optimizer.point.kept)

    def look_further(self) -> None:
        bound_model, restarts = self.objective.bound_model, self.effort.restarts
        if restarts == 0 or (not self.starts_roughly and self.best.optimizer.iterations >= self.effort.max_iterations):
            return
        restarts = restarts or self._usual_restarts()
        model = bound_model.model
        nested_models = model.nested() if isinstance(model, NeedsRestarts) and not self.effort.for_sampling else ()
        if not (self.effort.for_sampling or self.starts_roughly):
            self._restart_weak_testlets()
        if self._can_explore:
            if restarts or self._is_rugged or merged_slots(self.objective, self.best.optimizer.point.free).size:
                # With one trait, restarts cost too little to be worth the risk of stopping early.
                self._explorer.search(restarts, self.effort.restarts is None and bound_model.trait_count > 1)
                if (
                    not self.starts_roughly
                    and self._explorer.best.log_posterior > self._explorer.first.log_posterior + HIGHER
                ):
                    self._keep(self._finish_highest())
            for nested in nested_models:
                self._reach(nested)
        elif self.objective.parameters.count and (restarts or nested_models or items_have_peaks(self.objective)):
            self._start_from_plain_fit()

    def _usual_restarts(self) -> int:
        parts = self.objective.bound_model.parts
        if self.effort.for_sampling or not any(isinstance(part.model, NeedsRestarts) for part in parts):
            return 0
        patterns = self.objective.all_patterns()
        each = zip((part.model for part in parts), patterns.rows.split(patterns.totals), strict=True)
        return max(model.restarts_for(totals) for model, totals in each if isinstance(model, NeedsRestarts))

    def _start_from_plain_fit(self) -> None:
        """With covariates, climb from the highest peak of a fit that has neither those nor groups nor fixed values."""
        bound_model = self.objective.bound_model
        plain = parameter_table(bind(bound_model.model, bound_model.items))
        likelihood = type(self.objective)(plain, self.objective.data.pooled(), self.objective.prior.priors)
        found, values = find_peak(likelihood, self.effort).values, self.best.values.copy()
        items = slice(bound_model.trait_span.start)
        self.objective.parameters.by_group(values)[:, items] = found[items]
        self._keep(self._finish(self.objective.clip(self.objective.parameters.free(values))))

    @cached_property
    def _rng(self) -> Generator:
        return self.objective.data.stream("restarts")

    def _keep(self, peak: Peak) -> None:
        if peak.log_posterior > self.best.log_posterior + HIGHER:
            self.best = peak

    def _finish(self, free: Floats) -> Peak:
        return climb_to_peak(copy.copy(self.objective), free, self.effort)

    def _finish_highest(self) -> Peak:
        return finish_highest(self.objective, [rival.optimizer for rival in self._explorer.highest()], self.effort)

    def _restart_weak_testlets(self) -> None:
        """Let each item in turn lead its testlet's specific trait. Testlets hardly interact, so they share climbs."""
        objective, parameters = self.objective, self.objective.parameters
        weak = weak_testlets(parameters, self.best.values, objective.data.persons)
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

    def _reach(self, nested: Nested) -> None:
        """Fit a nested model, and go on from its solution if that is the higher."""
        bound_model, smaller = self.objective.bound_model, _table_of(nested, self.objective.parameters)
        inner = smaller.bound_model
        same_parameters = bound_model.parts[0].item_set.columns == inner.parts[0].item_set.columns
        priors = tuple(term.prior for term in self.objective.prior.terms if same_parameters)
        solution = None if priors else _SOLUTIONS.get(self.objective.data, {}).get((smaller, self.effort))
        reached = self.best.integral.log_likelihood
        if solution is None:
            search = Search(type(self.objective)(smaller, self.objective.data, priors), self.effort)
            if search.first_log_likelihood < reached - OUT_OF_REACH * len(bound_model.items):
                return
            search.look_further()
            solution = search.solution
        if solution.log_likelihood < reached - HIGHER:
            return
        values = self.start.copy()
        for row, found in zip(
            self.objective.parameters.by_group(values), smaller.by_group(solution.values), strict=True
        ):
            _embed(nested, bound_model, row, inner, found)
        peak = self._finish(self.objective.clip(self.objective.parameters.free(values)))
        if peak.log_posterior > self.best.log_posterior:
            self.best = peak
            if items_have_peaks(self.objective) and self._explorer.go_on_from(peak.optimizer.point.free):
                self._keep(self._finish_highest())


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
