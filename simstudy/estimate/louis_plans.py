"""The ways to add up persons' posterior covariances, and what each costs.

All give the same sums. The times are rough ones of one processor, and only their order matters.
"""

from typing import NamedTuple

import numpy as np

from simstudy.arrays import Ints, answer_patterns
from simstudy.compiled.lanes import LANES
from simstudy.estimate import louis_kernels as kernels
from simstudy.estimate.louis_slopes import Derivatives
from simstudy.estimate.patterns import Patterns

MOST_ROWS = 3000
"""Of departures, since every pair of them is counted."""
PERSONS_AT_ONCE = 8192
RUN = 8
"""Persons share a booklet if they answered something in the same runs of this many items."""
BOOKLET_NANOSECONDS = 200_000
"""To begin on a booklet."""
FLOPS_A_NANOSECOND = 50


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


def plans(patterns: Patterns, derivatives: Derivatives, moving: int, traits: int) -> list[Plan]:
    """In complete data, pairs cost work only for the `moving` columns, whose slopes differ between categories."""
    (persons, items), (_, columns, nodes) = patterns.responses.shape, derivatives.slopes.shape
    answered, is_complete = len(patterns.chosen) / persons, len(patterns.chosen) == persons * items
    # A person's posterior covers about this many vectors of nodes, and their factor has about this many rows.
    vectors, rank = (3, 6) if traits == 1 else (nodes / LANES / 4, 18)

    to_factor = persons * answered * columns * (rank + 2) * (1.5 + vectors / 4)
    one_by_one = to_factor + 0.6 * persons * (answered * columns) ** 2
    slots_an_item = len(np.unique(derivatives.slots)) / items

    moving = moving if is_complete else columns
    departures = patterns.rows.count / items - is_complete if moving else 0
    of_two_items = 0.6 * nodes / LANES * moving * (departures**2 + departures * moving + moving)

    found = [Plan(one_by_one, False, [])]
    for booklets in filter(None, ([everybody(patterns)], _booklets(patterns, one_by_one))):
        sizes, lengths = np.array([(len(booklet.persons), len(booklet.items)) for booklet in booklets], float).T
        to_begin, cross_product = len(booklets) * BOOKLET_NANOSECONDS, sizes @ lengths**2 / FLOPS_A_NANOSECOND
        # Single precision is twice as fast.
        found.append(Plan(to_begin + to_factor + cross_product * slots_an_item**2 * rank / 2, False, booklets))
        if lengths.max() * departures <= MOST_ROWS:
            departing = np.minimum(answered, lengths * departures / (departures + 1.5))
            to_count = 0.4 * vectors * sizes @ departing**2
            to_multiply = np.ceil(sizes / PERSONS_AT_ONCE) @ lengths**2 * of_two_items
            found.append(Plan(to_begin + to_count + to_multiply + cross_product * moving**2, True, booklets))
    return found


def everybody(patterns: Patterns) -> Booklet:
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
