"""Posterior moments of the gradients of the items' log probabilities.

Each item has a usual response, which may be a missing one. Any other is a departure, and has a row of `slopes`, which
are shaped (rows, columns, nodes). A person costs work only for their departures. Rows rise with the item. The number of
nodes is a multiple of LANES.
"""

import numpy as np

from simstudy.arrays import Bools, Floats, Ints, Responses
from simstudy.compiled import kernel
from simstudy.compiled.lanes import LANES, any_above, load, spread, store, total

NEGLIGIBLE = 1e-12
USUAL = -1


@kernel
def mark_answered(starts: Ints, chosen: Ints, column_of_row: Ints, marks: Bools) -> None:
    """`starts` and `chosen` list the responses as `Patterns` does, and `marks` has a row for each person."""
    for person in range(len(marks)):
        for row in chosen[starts[person] : starts[person + 1]]:
            marks[person, column_of_row[row]] = True


@kernel
def count_responses(responses: Responses, frequencies: Ints) -> None:
    """Column 0 of `frequencies` is for missing ones."""
    for person in range(len(responses)):
        for item in range(responses.shape[1]):
            frequencies[item, responses[person, item] + 1] += 1


@kernel
def list_departures(responses: Responses, row_of: Ints, rows: Ints, lengths: Ints) -> None:
    """`row_of[item, response + 1]` is a row or USUAL."""
    for person in range(len(responses)):
        count = 0
        for item in range(responses.shape[1]):
            rows[person, count] = row = row_of[item, responses[person, item] + 1]
            count += row != USUAL
        lengths[person] = count


@kernel
def find_means(rows: Ints, lengths: Ints, item_of: Ints, posteriors: Floats, slopes: Floats, means: Floats) -> None:
    """Put the posterior means of each person's `slopes` in `means`, shaped (persons, items, columns)."""
    _, columns, nodes = slopes.shape
    near = np.empty(nodes // LANES + 1, np.int64)
    for person in range(len(rows)):
        count, posterior = 0, posteriors[person]
        for node in range(0, nodes, LANES):
            near[count] = node
            count += any_above(load(posterior, node), spread(NEGLIGIBLE))
        for one in range(lengths[person]):
            row = rows[person, one]
            for column in range(columns):
                start, mean = (row * columns + column) * nodes, spread(0.0)
                for tile in range(count):
                    mean += load(posterior, near[tile]) * load(slopes, start + near[tile])
                means[person, item_of[row], column] = total(mean)


@kernel
def count_pairs(rows: Ints, lengths: Ints, posteriors: Floats, node: int, pairs: Floats) -> bool:
    """Add up LANES nodes of the posteriors for every pair of departures. Return whether anybody is near those nodes.

    `pairs` is a lower triangle, row by row, whose diagonal has the single departures.
    """
    found = False
    for person in range(len(rows)):
        value = load(posteriors, person * posteriors.shape[1] + node)
        if any_above(value, spread(NEGLIGIBLE)):
            if not found:
                pairs[:], found = 0.0, True
            of_person = rows[person]
            for one in range(lengths[person]):
                start = np.int64(of_person[one]) * (of_person[one] + 1) // 2
                for other in range(one + 1):
                    target = (start + of_person[np.uint64(other)]) * LANES
                    store(pairs, target, load(pairs, target) + value)
    return found


@kernel
def add_pair_products(pairs: Floats, slopes: Floats, firsts: Ints, slots: Ints, weighted: Floats, sums: Floats) -> None:
    """For two different items, add pairs * slopes * slopes over LANES nodes to `sums`, at the later item's rows.

    `firsts` has each item's first row and then their number. `weighted` is room for as many floats as `slopes`.
    """
    columns = slopes.shape[1]
    for item in range(len(slots)):
        first, last = firsts[item], firsts[item + 1]
        for other in range(item if last > first else 0):
            for row in range(first, last):
                start = row * (row + 1) // 2
                for column in range(columns):
                    value = spread(0.0)
                    for its_row in range(firsts[other], firsts[other + 1]):
                        value += load(pairs, (start + its_row) * LANES) * load(
                            slopes, (its_row * columns + column) * LANES
                        )
                    store(weighted, (row * columns + column) * LANES, value)
            for column in range(columns):
                for its_column in range(columns):
                    value = spread(0.0)
                    for place in range(first * columns, last * columns, columns):
                        value += load(slopes, (place + column) * LANES) * load(weighted, (place + its_column) * LANES)
                    sums[slots[item, column], slots[other, its_column]] += total(value)


@kernel
def add_at_slots(matrix: Floats, slots: Ints, factor: float, sums: Floats) -> None:
    for row in range(len(slots)):
        target = sums[slots[row]]
        for column in range(len(slots)):
            target[slots[column]] += factor * matrix[row, column]
