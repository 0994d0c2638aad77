"""The distribution of a summed score given the traits.

`tables` has the chance of each score of each item at each node, and `tops` each item's highest score. The number of
nodes is a multiple of LANES.
"""

import numpy as np

from simstudy.arrays import Bools, Floats, Ints
from simstudy.compiled import kernel
from simstudy.compiled.lanes import LANES, aligned, load, spread, store


@kernel
def fill_chances_of_sums(tables: Floats, tops: Ints, items: Ints, least: int, most: int, chances: Floats) -> None:
    """Write the rows `least` to `most` of `chances`, shaped (sums, nodes), for the sum over these `items`.

    This is the recursion of Lord and Wingersky (1984), on those partial sums that can still end in that range.
    """
    (_, scores, nodes), highest = tables.shape, tops[items].sum()
    before, after = aligned((most + 1) * LANES), aligned((most + 1) * LANES)
    for node in range(0, nodes, LANES):
        store(before, 0, spread(1.0))
        reached = 0
        for item in items:
            top = tops[item]
            low, high = max(least - (highest - reached - top), 0), min(reached + top, most)
            for partial in range(low, high + 1):
                store(after, partial * LANES, spread(0.0))
            for score in range(top + 1):
                chance = load(tables, (item * scores + score) * nodes + node)
                for at in range(max(low, score) * LANES, (min(high, reached + score) + 1) * LANES, LANES):
                    store(after, at, load(after, at) + chance * load(before, at - score * LANES))
            before, after, reached = after, before, reached + top
        for final in range(least, most + 1):
            store(chances, final * nodes + node, load(before, final * LANES))


@kernel
def integrate_given_sums(tables: Floats, tops: Ints, patterns: Bools, kinds: Ints, sums: Ints, rows: Floats) -> Floats:
    """For each kind of person, add up over the nodes each of the `rows` times the chance of their sum.

    A kind has one of the `patterns` of answered items, and one of the `sums`. These rise within a pattern. `kinds` has
    each pattern's first kind, and then their number.
    """
    nodes, integrals = tables.shape[2], np.zeros((len(sums), len(rows)))
    chances = aligned((tops.sum() + 1) * nodes).reshape(-1, nodes)
    for pattern in range(len(patterns)):
        first, last = kinds[pattern], kinds[pattern + 1] - 1
        fill_chances_of_sums(tables, tops, np.flatnonzero(patterns[pattern]), sums[first], sums[last], chances)
        for kind in range(first, last + 1):
            for row in range(len(rows)):
                for node in range(rows.shape[1]):
                    integrals[kind, row] += chances[sums[kind], node] * rows[row, node]
    return integrals
