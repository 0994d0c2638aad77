"""Functions of one trait that are tabulated on equally spaced nodes, with a row for each function.

A position counts nodes from the first, and may lie between two. There a function is the polynomial through the eight
nearest nodes, so a position needs MARGIN nodes below it and one more above. The number of nodes is a multiple of LANES.
"""

import numpy as np

from simstudy.arrays import Bools, Floats, Ints, Responses
from simstudy.compiled import inlined, kernel
from simstudy.compiled.lanes import LANES, load, spread, store, total

MARGIN = 3
LAGRANGE = np.linalg.inv(np.vander(np.arange(LANES) - float(MARGIN), increasing=True))
"""From the values at eight nodes to their polynomial's coefficients, shaped (powers, nodes)."""
NEWTON_STEPS = 3


@inlined
def _window(position: float, nodes: int):  # type: ignore[no-untyped-def]
    """Return the first of the eight nodes around a position, and their weights there."""
    cell = min(max(int(position), MARGIN), nodes - LANES + MARGIN)
    fraction, weights = spread(position - cell), load(LAGRANGE, (LANES - 1) * LANES)
    for power in range(LANES - 2, -1, -1):
        weights = weights * fraction + load(LAGRANGE, power * LANES)
    return cell - MARGIN, weights


@kernel
def interpolate(table: Floats, rows: Ints, positions: Floats) -> Floats:
    """Return each person's `rows` of the table, shaped (persons, count), at that person's position."""
    nodes, found = table.shape[1], np.empty(rows.shape)
    for person in range(len(positions)):
        first, weights = _window(positions[person], nodes)
        for column in range(rows.shape[1]):
            found[person, column] = total(load(table, rows[person, column] * nodes + first) * weights)
    return found


@kernel
def sum_responses(responses: Responses, first_rows: Ints, table: Floats, offsets: Floats, sums: Floats) -> None:
    """Write for each person their row of `offsets`, which recur, plus the table's row for each response above 0.

    `first_rows` has a row for each person, or one for all.
    """
    nodes, starts = table.shape[1], np.empty(responses.shape[1], np.int64)
    for person in range(responses.shape[0]):
        count, offset, firsts = 0, person % len(offsets) * nodes, first_rows[person % len(first_rows)]
        for item in range(responses.shape[1]):
            starts[np.uint64(count)] = (firsts[item] + responses[person, item]) * nodes
            count += responses[person, item] > 0
        for node in range(0, nodes, LANES):
            added = load(offsets, offset + node)
            for answer in range(count):
                added += load(table, starts[np.uint64(answer)] + node)
            store(sums, person * nodes + node, added)


@kernel
def highest_peaks(gradients: Floats) -> tuple[Floats, Floats]:
    """Return where the function of which each row is the gradient is highest, and the row's own slope there.

    The slope is for one spacing, and it is NaN if the function is highest at an end.
    """
    nodes = gradients.shape[1]
    lowest, highest = MARGIN, nodes - LANES + MARGIN
    positions, slopes = np.empty(len(gradients)), np.full(len(gradients), np.nan)
    coefficients = np.empty(LANES)
    for person in range(len(gradients)):
        gradient = gradients[person]
        height, best, cell = 0.0, 0.0 if gradient[lowest] <= 0 else -np.inf, -1
        for node in range(lowest, highest):
            left, right = gradient[np.uint64(node)], gradient[np.uint64(node + 1)]
            if right <= 0 < left:
                peak = height + left * left / (left - right) / 2
                if peak > best:
                    best, cell = peak, node
            height += (left + right) / 2
        if gradient[highest] > 0 and height > best:
            positions[person] = highest
        elif cell < 0:
            positions[person] = lowest
        else:
            window = load(gradients, person * nodes + cell - MARGIN)
            for power in range(LANES):
                coefficients[power] = total(load(LAGRANGE, power * LANES) * window)
            fraction, slope = gradient[cell] / (gradient[cell] - gradient[cell + 1]), 0.0
            for _ in range(NEWTON_STEPS):
                value, slope = coefficients[LANES - 1], 0.0
                for power in range(LANES - 2, -1, -1):
                    value, slope = value * fraction + coefficients[power], slope * fraction + value
                if slope < 0:
                    fraction = min(max(fraction - value / slope, 0.0), 1.0)
            positions[person], slopes[person] = cell + fraction, slope
    return positions, slopes


@kernel
def update_posteriors(
    posteriors: Floats, persons: Ints, table: Floats, rows: Ints, nodes: Floats, means: Floats, sds: Floats
) -> None:
    """Multiply the posterior of each of `persons` by one of the table's `rows`, and write their mean and SD."""
    count = len(nodes)
    for number in range(len(persons)):
        person = persons[number]
        start, source = person * count, rows[number] * count
        mass, first, second = spread(0.0), spread(0.0), spread(0.0)
        for node in range(0, count, LANES):
            weight, theta = load(posteriors, start + node) * load(table, source + node), load(nodes, node)
            store(posteriors, start + node, weight)
            mass += weight
            first += weight * theta
            second += weight * theta * theta
        scale = 1.0 / total(mass)
        means[person] = total(first) * scale
        sds[person] = np.sqrt(max(total(second) * scale - means[person] ** 2, 0.0))
        if scale > 1e20:  # A long test would underflow.
            for node in range(0, count, LANES):
                store(posteriors, start + node, load(posteriors, start + node) * spread(scale))


@kernel
def cell_ceilings(table: Floats) -> Floats:
    """Return a number that no row exceeds within each window's middle cell, shaped (windows, rows).

    A curve rises above its chord by an eighth of its second difference. Four times that is allowed for.
    """
    ceilings = np.empty((table.shape[1] - LANES + 1, len(table)))
    for window in range(len(ceilings)):
        node = np.uint64(window + MARGIN - 1)
        for row in range(len(table)):
            before, left = table[row, node], table[row, node + np.uint64(1)]
            right, after = table[row, node + np.uint64(2)], table[row, node + np.uint64(3)]
            bends = abs(before - 2 * left + right) + abs(left - 2 * right + after)
            ceilings[window, row] = max(left, right) + bends / 4 + 1e-12 * abs(left)
    return ceilings


@kernel
def best_items(
    table: Floats,
    ceilings: Floats,
    ranking: Ints,
    positions: Floats,
    barred: Ints,
    persons: Ints,
    eligible: Bools,
    allowed: int,
    count: int,
) -> Ints:
    """Return for each of `persons` the `count` open items that are highest at their position, padded with -1.

    An item is open if it is `eligible`, and the person's entry in `barred` is at most `allowed`. `ranking` lists the
    items by rising `ceilings`, so that a search from its end can stop after a few. Of equal items the first wins.
    """
    nodes, chosen, heights = table.shape[1], np.full((len(persons), count), -1), np.empty(count)
    for number in range(len(persons)):
        person = persons[number]
        first, weights = _window(positions[number], nodes)
        for place in range(count):
            heights[place] = -np.inf
        for rank in range(len(table) - 1, -1, -1):
            item = np.uint64(ranking[first, np.uint64(rank)])
            if barred[person, item] > allowed or not eligible[item]:
                continue
            if ceilings[first, item] < heights[count - 1]:
                break
            height, place = total(load(table, np.int64(item) * nodes + first) * weights), count
            while place and (
                height > heights[place - 1] or (height == heights[place - 1] and item < chosen[number, place - 1])
            ):
                place -= 1
                if place < count - 1:
                    heights[place + 1], chosen[number, place + 1] = heights[place], chosen[number, place]
            if place < count:
                heights[place], chosen[number, place] = height, item
    return chosen


@kernel
def random_items(uniforms: Floats, barred: Ints, persons: Ints, eligible: Bools, allowed: int) -> Ints:
    """Return for each of `persons` one of their open items, or -1 if they have none. See `best_items`."""
    chosen, open_items = np.full((len(persons), 1), -1), np.empty(len(eligible), np.int64)
    for number in range(len(persons)):
        count = 0
        for item in range(len(eligible)):
            open_items[np.uint64(count)] = item
            count += eligible[item] & (barred[persons[number], item] <= allowed)
        if count:
            chosen[number, 0] = open_items[int(uniforms[number] * count)]
    return chosen
