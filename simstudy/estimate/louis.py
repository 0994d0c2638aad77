"""The observed information of items' parameters on a grid, from one pass over the persons (Louis, 1982).

Let s_j be the gradient of log P_j(x_j | theta) in item j's parameters, and E a person's posterior mean. The block of
items j and k is the sum over persons of E(s_j) E(s_k)' - E(s_j s_k'). For j = k, E(P_j'' / P_j) takes the place of the
second term.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from simstudy.arrays import Floats, Ints, answer_patterns
from simstudy.compiled.lanes import LANES
from simstudy.estimate import louis_kernels as kernels
from simstudy.estimate.factor_kernels import add_transpose
from simstudy.estimate.grid_likelihood import (
    GridLikelihood,
)
from simstudy.estimate.louis_factors import Factors
from simstudy.estimate.louis_pairs import Departures
from simstudy.estimate.louis_slopes import Derivatives, alike_slopes, centred, item_derivatives
from simstudy.estimate.objective import Point
from simstudy.estimate.patterns import Patterns
from simstudy.sparse import of_items

MOST_ROWS = 3000
"""Of departures, since every pair of them is counted."""
PERSONS_AT_ONCE = 8192
FLOATS_AT_ONCE = 2**23
RUN = 8
"""Persons share a booklet if they answered something in the same runs of this many items."""
BOOKLET_NANOSECONDS = 200_000
"""To begin on a booklet."""


class Booklet(NamedTuple):
    persons: Ints
    items: Ints
    """They answered no others."""


class Plan(NamedTuple):
    """How to add up the persons' covariances."""

    nanoseconds: float
    by_pairs: bool
    """Otherwise by factors."""
    booklets: list[Booklet]
    """Without any, persons are taken one by one."""


def item_information(likelihood: GridLikelihood, point: Point) -> Floats | None:
    """Return a matrix over the free coordinates, with 0 for those of the traits' distribution. Priors are left out.

    It is None where the formula does not apply or would lose its precision.
    """
    count = likelihood.parameters.count
    half = np.zeros((count + 1, count + 1))  # FIXED slots write to the last row and column.
    for group in range(len(likelihood.groups)):
        derivatives = item_derivatives(likelihood, point, group)
        if derivatives is None:
            return None
        item_blocks = _add_covariances(likelihood, point, group, derivatives, half)
        np.add.at(half, (derivatives.slots[:, :, None], derivatives.slots[:, None]), item_blocks / 2)
    information = np.empty((count, count))
    add_transpose(half, -1.0, information)
    return information


def item_gradients(likelihood: GridLikelihood, point: Point, group: int) -> tuple[Floats, Ints] | None:
    """Return E(s) with a row for each person of a group, and the slot of each column. It is None as above."""
    derivatives = item_derivatives(likelihood, point, group)
    if derivatives is None:
        return None
    patterns, posteriors = likelihood.groups[group].patterns, _posteriors(likelihood, point, group)
    persons, items = _everybody(patterns)
    gradients = [
        Departures(of_items(patterns.responses, some, items), derivatives, items).gradients(of_some)
        for some, of_some in posteriors(persons, derivatives.slots.size)
    ]
    return np.vstack(gradients), derivatives.slots.ravel()


def by_slots(matrix: Floats, slots: Ints, count: int) -> Floats:
    """Add up the rows, and the columns, that have the same slot. Those that are FIXED are left out."""
    sums = np.zeros((count + 1, count + 1))
    kernels.add_at_slots(np.ascontiguousarray(matrix), slots, 1.0, sums)
    return sums[:count, :count]


def _add_covariances(
    likelihood: GridLikelihood, point: Point, group: int, derivatives: Derivatives, half: Floats
) -> Floats:
    """Add to `half` a matrix that with its transpose makes the sum of E(s s') - E(s) E(s)'.

    Return what the block of each item with itself has beyond that: the bends, less its E(s s').
    """
    patterns, posteriors = likelihood.groups[group].patterns, _posteriors(likelihood, point, group)
    counts, alike = point.kept[group].counts, alike_slopes(derivatives, patterns.rows)
    found = plans(patterns, derivatives, int((~alike).any(axis=0).sum()), likelihood.bound_model.trait_count)
    plan = min(found, key=lambda plan: plan.nanoseconds)
    if plan.by_pairs:
        derivatives = centred(derivatives, patterns.rows, counts, alike)
        item_blocks = derivatives.bends
        for persons, items in plan.booklets:
            for some, of_some in posteriors(persons, derivatives.slots[items].size):
                departures = Departures(of_items(patterns.responses, some, items), derivatives, items)
                item_blocks[items] += departures.add_covariances(of_some, half)
        return item_blocks
    factors = Factors(patterns, derivatives, counts)
    for persons, items in plan.booklets or [_everybody(patterns)]:
        for some, of_some in posteriors(persons, 0):
            if plan.booklets:
                factors.add_together(some, of_some, items, half)
            else:
                factors.add_one_by_one(some, of_some, half)
    return derivatives.bends - factors.squares


def _posteriors(
    likelihood: GridLikelihood, point: Point, group: int
) -> Callable[[Ints, int], Iterator[tuple[Ints, Floats]]]:
    """Return a function that yields some of the persons at a time with their posteriors, given the floats of each."""
    parameters, of_group, grid = likelihood.parameters, likelihood.groups[group], likelihood.grid
    values = parameters.by_group(parameters.values(point.free))[group]
    weights, tilt = likelihood.bound_model.quadrature(values, grid).weights, of_group.tilt(values, grid)

    def in_pieces(persons: Ints, floats: int) -> Iterator[tuple[Ints, Floats]]:
        step = min(PERSONS_AT_ONCE, FLOATS_AT_ONCE // max(len(weights), floats))
        for first in range(0, len(persons), step):
            some = persons[first : first + step]
            yield some, of_group.patterns.posteriors(point.kept[group].table, weights, tilt, some)

    return in_pieces


def plans(patterns: Patterns, derivatives: Derivatives, moving: int, traits: int) -> list[Plan]:
    """All plans give the same sums. The times are rough ones of one processor, and only their order matters.

    In complete data, pairs cost work only for the `moving` columns, whose slopes differ between an item's categories.
    """
    (persons, items), (_, columns, nodes) = patterns.responses.shape, derivatives.slopes.shape
    answered, is_complete = len(patterns.chosen) / persons, len(patterns.chosen) == persons * items
    # A person's posterior covers about this many tiles of nodes, and their factor has about this many rows.
    tiles, rank = (3, 6) if traits == 1 else (nodes / LANES / 4, 18)
    to_factor = persons * answered * columns * (rank + 2) * (1.5 + tiles / 4)
    found = [Plan(to_factor + persons * (answered * columns) ** 2 * 0.6, False, [])]

    moving = moving if is_complete else columns
    departures = patterns.rows.count / items - is_complete if moving else 0
    of_two_items = nodes / LANES * moving * (departures**2 + departures * moving + moving) * 0.7
    for booklets in filter(None, ([_everybody(patterns)], _booklets(patterns, found[0].nanoseconds))):
        sizes, lengths = np.array([(len(booklet.persons), len(booklet.items)) for booklet in booklets], float).T
        to_begin, squares = len(booklets) * BOOKLET_NANOSECONDS, sizes @ lengths**2
        shared = (len(np.unique(derivatives.slots)) / items) ** 2
        found.append(Plan(to_begin + to_factor + squares * shared * rank / 110, False, booklets))
        if lengths.max() * departures <= MOST_ROWS:
            departing = np.minimum(answered, lengths * departures / (departures + 1.5))
            to_count = (
                sizes @ departing**2 * tiles * 0.45 + np.ceil(sizes / PERSONS_AT_ONCE) @ lengths**2 * of_two_items / 2
            )
            found.append(Plan(to_begin + to_count + squares * moving**2 / 50, True, booklets))
    return found


def _everybody(patterns: Patterns) -> Booklet:
    return Booklet(*map(np.arange, patterns.responses.shape))


def _booklets(patterns: Patterns, most_nanoseconds: float) -> list[Booklet]:
    """Return none if persons answered most items, or if it would take too long to begin on all."""
    persons, items = patterns.responses.shape
    if 3 * len(patterns.chosen) >= 2 * persons * items:
        return []
    runs = np.zeros((persons, -(-items // RUN)), bool)
    kernels.mark_answered(patterns.starts, patterns.chosen, patterns.rows.item // RUN, runs)
    kinds, kind = answer_patterns(runs)
    if len(kinds) * BOOKLET_NANOSECONDS > most_nanoseconds:
        return []
    members = np.split(kind.argsort(kind="stable"), np.cumsum(np.bincount(kind))[:-1])
    each = zip(members, kinds.repeat(RUN, axis=1)[:, :items], strict=True)
    return [Booklet(its_persons, np.flatnonzero(given)) for its_persons, given in each if given.any()]
