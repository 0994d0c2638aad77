"""One data set, prepared for repeated passes over tables of probabilities."""

from copy import copy
from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np

from simstudy.arrays import Bools, Floats, Ints, sum_by
from simstudy.compiled.lanes import TILE_BYTES, aligned_empty
from simstudy.estimate import table_kernels as kernels
from simstudy.estimate.bundles import Bundles, cheapest_bundles, ways_to_bundle
from simstudy.estimate.response_kernels import encode, list_responses, list_sparse_responses
from simstudy.model.bound import BoundModel
from simstudy.sparse import SparseResponses, Stored, categories_of

_NOTHING, _NOWHERE = np.empty((0, 0)), np.empty((0, 0), bool)


class Tilt(NamedTuple):
    """Gives each person a prior of their own, by moving the mean of standard normal traits to their shift s.

    The weight of the node z is multiplied by exp(s'z - s's / 2).
    """

    shifts: Floats
    """Shaped (persons, traits)."""
    standard_nodes: Floats


NO_TILT = Tilt(_NOTHING, _NOTHING)


class Focus(NamedTuple):
    """The part of a grid in which each person's posterior lies. It holds for tables like the one it was found with."""

    near: Bools
    """Shaped (tiles of nodes, persons), or empty for the whole grid."""
    negligible: float
    """A tile with less of a person's posterior adds nothing to the counts."""
    precision: Floats = np.empty(0)
    """An empty array of the type in which persons are added up."""

    @property
    def is_rough(self) -> bool:
        """Then a person's likelihood can be too small to hold, and the pass is made again in double precision."""
        return self.precision.dtype == np.float32


NO_FOCUS, _EVERYWHERE = Focus(_NOWHERE, 1e-12), Focus(_NOWHERE, 0.0)
ROUGH = Focus(_NOWHERE, 1e-5, np.empty(0, np.float32))
"""Twice as fast, for the early part of a climb. Rounding moves the log-likelihood by about 1e-9 of itself."""
SINGLE = ROUGH._replace(negligible=NO_FOCUS.negligible)
"""Its counts differ from the exact ones only by rounding."""


class Rows:
    """Where each item's categories lie in the table that stacks all parts."""

    def __init__(self, parts: list[tuple[Ints, int]]) -> None:
        """`parts` has each part's items and their number of categories."""
        self.order = np.concatenate([items for items, _ in parts])
        self.categories = np.empty(len(self.order), int)
        for items, categories in parts:
            self.categories[items] = categories
        ends = np.cumsum(self.categories[self.order])
        self.first = np.empty_like(ends)
        self.first[self.order] = ends - self.categories[self.order]
        self.count = int(ends[-1])
        self.item = np.repeat(self.order, self.categories[self.order])
        self._parts = [
            (slice(start, start + len(items) * categories), len(items))
            for items, categories in parts
            for start in [int(self.first[items[0]])]
        ]

    def split(self, stacked: Floats) -> list[Floats]:
        """Return a view for each part, shaped (items, categories, ...)."""
        return [stacked[rows].reshape(items, -1, *stacked.shape[1:]) for rows, items in self._parts]

    def by_item(self, stacked: Floats) -> Floats:
        return sum_by(self.item, stacked)


@lru_cache(maxsize=64)
def rows_of(bound_model: BoundModel) -> Rows:
    return Rows([(part.items, part.item_set.categories) for part in bound_model.parts])


def stack(tables: list[Floats]) -> Floats:
    if len(tables) == 1:
        return np.ascontiguousarray(tables[0].reshape(-1, tables[0].shape[-1]))
    return np.concatenate([table.reshape(-1, table.shape[-1]) for table in tables])


class Patterns:
    def __init__(self, bound_model: BoundModel | Rows, responses: Stored) -> None:
        self.responses = responses
        self.rows = bound_model if isinstance(bound_model, Rows) else rows_of(bound_model)
        self.totals, self.starts = np.zeros(self.rows.count), np.empty(len(responses) + 1, np.int64)
        # Memory that is never written costs nothing, so missing responses take none.
        room: Ints = np.empty(categories_of(responses).size + 1, np.uint16 if self.rows.count < 2**16 else np.int32)
        order, first, lists = self.rows.order, self.rows.first, (self.starts, room, self.totals)
        if isinstance(responses, SparseResponses):
            list_sparse_responses(responses.items, responses.categories, first, *lists)
        else:
            list_responses(responses, order, first[order], *lists)
        self.chosen = room[: self.starts[-1]]
        """The row of each response that was given. A person's begin at their entry of `starts`."""
        self.answered = self.rows.by_item(self.totals)

    def expected_counts(
        self, table: Floats, weights: Floats, focus: Focus = NO_FOCUS, some: slice | Ints = slice(None)
    ) -> tuple[float, Floats]:
        """Return the log-likelihood and the posterior counts, shaped like `table`."""
        counts = np.zeros(table.shape)
        log_likelihood = self._visit(table, weights, NO_TILT, focus, counts, some=some)
        if log_likelihood == -np.inf and focus.is_rough:
            return self.expected_counts(table, weights, NO_FOCUS, some)
        return log_likelihood, counts

    def tilted_counts(self, table: Floats, weights: Floats, tilt: Tilt) -> tuple[float, Floats, Floats]:
        """As `expected_counts`, followed by each person's posterior means of the tilt's nodes."""
        counts, persons = np.zeros(table.shape), np.zeros((len(self.responses), 1 + len(tilt.standard_nodes)))
        return self._visit(table, weights, tilt, NO_FOCUS, counts, tilt.standard_nodes, persons), counts, persons[:, 1:]

    def counts_within(self, sets: list[Ints], table: Floats, weights: Floats) -> tuple[Floats, Floats]:
        """Return the posterior counts and the `totals` of each set of persons. The sets are the first axis.

        The counts are only as exact as single precision.
        """
        counts, totals = aligned_empty((len(sets), *table.shape)), np.empty((len(sets), len(table)))
        for number, persons in enumerate(sets):
            counts[number] = self._unbundled.expected_counts(table, weights, SINGLE, persons)[1]
            totals[number] = (counts[number] @ np.ones(len(weights))).round()
        return counts, totals

    def focus(self, table: Floats, weights: Floats, negligible: float) -> Focus:
        """Return where each person's posterior is more than `negligible`."""
        tiles = -(-len(weights) * 8 // TILE_BYTES)
        matters = np.zeros((-(-tiles // 2), len(self.responses)), bool)  # A rough tile is two of the others.
        self._visit(table, weights, NO_TILT, ROUGH._replace(negligible=negligible), matters=matters)
        matters[:, ~matters.any(axis=0)] = True  # Those too unlikely for single precision may be anywhere.
        return Focus(matters.repeat(2, axis=0)[:tiles], negligible)

    def persons_at_nodes(self, table: Floats, weights: Floats, counts: Floats) -> Floats:
        """Return the sum of all persons' posteriors. An item that everyone answered has it in its `counts`."""
        item = int(self.answered.argmax())
        if self.answered[item] == len(self.responses):
            return counts[self.rows.item == item].sum(axis=0)
        return self.posterior_means(table, weights, np.eye(len(weights)))[1].sum(axis=0)

    def posterior_means(
        self, table: Floats, weights: Floats, powers: Floats, tilt: Tilt = NO_TILT, focus: Focus = _EVERYWHERE
    ) -> tuple[Floats, Floats]:
        """Return each person's log-likelihood, and their posterior means of the rows of `powers`."""
        persons = np.zeros((len(self.responses), 1 + len(powers)))
        if self._visit(table, weights, tilt, focus, powers=powers, persons=persons) == -np.inf and focus.is_rough:
            return self.posterior_means(table, weights, powers, tilt)
        return persons[:, 0], persons[:, 1:]

    def posteriors(
        self, table: Floats, weights: Floats, tilt: Tilt = NO_TILT, persons: slice | Ints = slice(None)
    ) -> Floats:
        """Return a row for each of the `persons`, with their posterior over the nodes."""
        posteriors = np.zeros((len(self.starts[:-1][persons]), len(weights)))
        tilt = tilt._replace(shifts=tilt.shifts[persons]) if tilt.shifts.size else tilt
        self._visit(table, weights, tilt, _EVERYWHERE, posteriors=posteriors, some=persons)
        return posteriors

    def _visit(
        self,
        table: Floats,
        weights: Floats,
        tilt: Tilt,
        focus: Focus,
        counts: Floats = _NOTHING,
        powers: Floats = _NOTHING,
        persons: Floats = _NOTHING,
        posteriors: Floats = _NOTHING,
        matters: Bools = _NOWHERE,
        some: slice | Ints = slice(None),
    ) -> float:
        rows, lengths, layout = self._encoded
        return kernels.visit_persons(
            rows[some],
            lengths[some],
            layout,
            table,
            weights,
            *tilt,
            focus.near,
            focus.negligible,
            focus.precision,
            counts,
            powers,
            persons,
            posteriors,
            matters,
        )

    @cached_property
    def _encoded(self) -> tuple[Ints, Ints, Ints]:
        """Each person's rows of the bundles' tables, their number, and the bundles' layout."""
        return self._encode(cheapest_bundles(self._ways, self.chosen, len(self.responses)))

    @cached_property
    def _unbundled(self) -> "Patterns":
        """A copy for passes over a few persons, who would not repay the work on the bundles' tables."""
        other = copy(self)
        other._encoded = self._encode(self._ways[0])
        return other

    @property
    def _ways(self) -> list[Bundles]:
        return _ways_to_bundle(self.rows, tuple((self.answered < len(self.responses)).tolist()))

    def _encode(self, bundles: Bundles) -> tuple[Ints, Ints, Ints]:
        persons, width = len(self.responses), bundles.count
        if len(self.chosen) < self.responses.size:
            width = min(width, int(np.diff(self.starts).max()))
        rows, lengths = np.empty((persons, width), np.uint32), np.empty(persons, np.uint32)
        encode(self.starts, self.chosen, bundles.places, rows, lengths)
        return rows, lengths, bundles.layout


@lru_cache(maxsize=64)
def _ways_to_bundle(rows: Rows, incomplete: tuple[bool, ...]) -> list[Bundles]:
    return ways_to_bundle(rows.order, rows.categories[rows.order], np.array(incomplete)[rows.order])
