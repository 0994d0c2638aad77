"""Passes over the responses that sort persons by their summed score. `first_rows` has each item's row in a table."""

import numpy as np

from simstudy.arrays import Floats, Ints, Responses
from simstudy.compiled import kernel
from simstudy.compiled.lanes import LANES, exp, load, spread, store, total


@kernel
def sum_rows(responses: Responses, first_rows: Ints, by_row: Floats) -> Floats:
    """Return the sum of `by_row` over each person's responses."""
    sums = np.empty(len(responses))
    for person in range(len(responses)):
        added = 0.0
        for item in range(responses.shape[1]):
            if responses[person, item] >= 0:
                added += by_row[np.uint64(first_rows[item] + responses[person, item])]
        sums[person] = added
    return sums


@kernel
def count_by_group(responses: Responses, first_rows: Ints, groups: Ints, counts: Floats) -> None:
    """Add each response to `counts`, which is shaped (groups, rows)."""
    for person in range(len(responses)):
        of_group = counts[groups[person]]
        for item in range(responses.shape[1]):
            if responses[person, item] >= 0:
                of_group[np.uint64(first_rows[item] + responses[person, item])] += 1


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
