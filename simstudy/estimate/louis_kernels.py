"""Posterior moments of the gradients of the items' log probabilities.

Each item has a usual response, which may be a missing one. Any other is a departure, and has a row in the arrays here.
A person costs work only for their departures. Rows rise with the item. The number of nodes is a multiple of LANES.
"""

import numpy as np

from simstudy.arrays import Floats, Ints, Responses
from simstudy.compiled import kernel
from simstudy.compiled.lanes import LANES, any_above, exp, load, spread, store, total

NEGLIGIBLE = 1e-12
USUAL = -1


@kernel
def count_pairs(
    responses: Responses,
    row_of: Ints,
    log_usual: Floats,
    log_changes: Floats,
    slopes: Floats,
    posteriors: Floats,
    gradients: Floats,
    pairs: Floats,
) -> None:
    """Find each person's posterior, and add it to every pair of their departures.

    `row_of[item, response + 1]` is a row or USUAL. `log_usual` is the log posterior after the usual responses, and
    `log_changes` what each departure adds to it. `slopes`, shaped (rows, columns, nodes), are the gradients of those.
    `gradients`, shaped (persons, items, columns), gets their posterior means. `pairs` is a lower triangle, row by row,
    whose diagonal has the single departures. If it is empty, they are not counted.
    """
    nodes, columns = len(log_usual), slopes.shape[1]
    rows, items = np.empty(responses.shape[1], np.int64), np.empty(responses.shape[1], np.int64)
    for person in range(len(responses)):
        count = 0
        for item in range(responses.shape[1]):
            rows[count], items[count] = row_of[item, responses[person, item] + 1], item
            count += rows[count] != USUAL

        posterior = posteriors[person]
        for node in range(0, nodes, LANES):
            value = load(log_usual, node)
            for one in range(count):
                value += load(log_changes, rows[one] * nodes + node)
            store(posterior, node, value)
        highest, mass = posterior[0], spread(0.0)
        for node in range(nodes):
            highest = max(highest, posterior[node])
        for node in range(0, nodes, LANES):
            value = exp(load(posterior, node) - spread(highest))
            store(posterior, node, value)
            mass += value
        scale, first, last = spread(1 / total(mass)), nodes, 0
        for node in range(0, nodes, LANES):
            value = load(posterior, node) * scale
            if any_above(value, spread(NEGLIGIBLE)):
                first, last = min(first, node), node + LANES
            else:
                value = spread(0.0)
            store(posterior, node, value)

        for one in range(count):
            for column in range(columns):
                start, mean = (rows[one] * columns + column) * nodes, spread(0.0)
                for node in range(first, last, LANES):
                    mean += load(posterior, node) * load(slopes, start + node)
                gradients[person, items[one], column] = total(mean)
        for node in range(first, last if pairs.size else first, LANES):
            value = load(posterior, node)
            for one in range(count):
                start = rows[one] * (rows[one] + 1) // 2
                for other in range(one + 1):
                    target = (start + rows[other]) * nodes + node
                    store(pairs, target, load(pairs, target) + value)


@kernel
def add_pair_products(pairs: Floats, slopes: Floats, item_of: Ints, products: Floats) -> None:
    """Add the sums over nodes of pairs * slopes * slopes to the lower blocks of `products`.

    It is shaped (items, columns, items, columns).
    """
    rows, columns, nodes = slopes.shape
    weighted = np.empty((columns, nodes))
    for row in range(rows):
        start, other = row * (row + 1) // 2, 0
        while item_of[other] < item_of[row]:
            item = item_of[other]
            weighted[:] = 0.0
            while item_of[other] == item:
                for column in range(columns):
                    for node in range(nodes):
                        weighted[column, node] += pairs[start + other, node] * slopes[other, column, node]
                other += 1
            for column in range(columns):
                for its_column in range(columns):
                    product = 0.0
                    for node in range(nodes):
                        product += slopes[row, column, node] * weighted[its_column, node]
                    products[item_of[row], column, item, its_column] += product
