"""Passes that sort persons by their summed score. `starts` and `chosen` list the responses as `Patterns` does."""

import numpy as np

from simstudy.arrays import Floats, Ints
from simstudy.compiled import kernel
from simstudy.compiled.lanes import LANES, exp, load, spread, store, total


@kernel
def sum_rows(starts: Ints, chosen: Ints, by_row: Floats) -> Floats:
    """Return the sum of `by_row` over each person's responses."""
    sums = np.empty(len(starts) - 1)
    for person in range(len(sums)):
        added = 0.0
        for entry in range(np.uint64(starts[person]), np.uint64(starts[person + 1])):
            added += by_row[np.uint64(chosen[entry])]
        sums[person] = added
    return sums


@kernel
def count_by_group(starts: Ints, chosen: Ints, groups: Ints, counts: Floats) -> None:
    """Add each response to `counts`, which is shaped (groups, rows)."""
    for person in range(len(groups)):
        of_group = counts[groups[person]]
        for entry in range(np.uint64(starts[person]), np.uint64(starts[person + 1])):
            of_group[np.uint64(chosen[entry])] += 1


@kernel
def to_posteriors(rows: Floats, weights: Floats) -> Floats:
    """Turn each row of log-likelihoods at the nodes into its posterior, and return the logarithms of the integrals.

    The number of nodes is a multiple of LANES.
    """
    nodes, log_integrals = len(weights), np.empty(len(rows))
    for row in range(len(rows)):
        highest, mass = rows[row, 0], spread(0.0)
        for node in range(nodes):
            highest = max(highest, rows[row, node])
        for node in range(0, nodes, LANES):
            joint = exp(load(rows, row * nodes + node) - spread(highest)) * load(weights, node)
            store(rows, row * nodes + node, joint)
            mass += joint
        for node in range(0, nodes, LANES):
            store(rows, row * nodes + node, load(rows, row * nodes + node) * spread(1 / total(mass)))
        log_integrals[row] = highest + np.log(total(mass))
    return log_integrals
