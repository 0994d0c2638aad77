"""The tables of S-X2. Each score of each item has a row. `firsts` has each item's first row, and then their number.

A kind of person has a run of `chances`, which begins at its entry in `runs`. It has the rows of their own items only.
"""

import numpy as np

from simstudy.arrays import Bools, Floats, Ints
from simstudy.compiled import kernel
from simstudy.compiled.lanes import LANES, aligned, load, spread, store, total

SMALLEST_EXPECTED = 1.0
SMALLEST_CHANCE = 1e-11
"""Below this, the chance of a summed score is lost in rounding."""


@kernel
def add_joint_chances(
    table: Floats,
    weights: Floats,
    firsts: Ints,
    patterns: Bools,
    kinds: Ints,
    totals: Ints,
    length: int,
    runs: Ints,
    chances: Floats,
) -> None:
    """Find P(sum over a kind's items = its total, and an item's score = k).

    Given the traits, the Fourier transform of a sum is the product of its items' transforms. So the division of that
    product by one item's leaves the others' sum, and all items and patterns share the work. `length` is odd and above
    every sum. `kinds` has each pattern's first kind, and then their number. Complex arrays have their two parts apart.
    """
    rows, nodes = table.shape
    turns = np.exp(2j * np.pi * np.arange(length) / length)
    of_items, shares = aligned((len(firsts) - 1) * 2 * nodes), aligned(rows * 2 * nodes)
    of_sum, phases = aligned(2 * nodes).reshape(2, nodes), np.empty(len(totals), np.complex128)
    of_pattern, items = np.nonzero(patterns)
    starts = np.searchsorted(of_pattern, np.arange(len(patterns) + 1))
    for step in range(length // 2 + 1):
        for item in range(len(firsts) - 1):
            for node in range(0, nodes, LANES):
                real, imaginary = spread(1e-150), spread(0.0)
                for row in range(firsts[item], firsts[item + 1]):
                    turn, chance = turns[step * (row - firsts[item]) % length], load(table, row * nodes + node)
                    store(shares, 2 * row * nodes + node, chance * spread(turn.real))
                    store(shares, (2 * row + 1) * nodes + node, chance * spread(-turn.imag))
                    real, imaginary = real + chance * spread(turn.real), imaginary - chance * spread(turn.imag)
                store(of_items, 2 * item * nodes + node, real)
                store(of_items, (2 * item + 1) * nodes + node, imaginary)
                scale = spread(1.0) / (real * real + imaginary * imaginary)
                for at in range(2 * firsts[item] * nodes + node, 2 * firsts[item + 1] * nodes, 2 * nodes):
                    x, y = load(shares, at) * scale, load(shares, at + nodes) * scale
                    store(shares, at, x * real + y * imaginary)
                    store(shares, at + nodes, y * real - x * imaginary)

        for pattern in range(len(starts) - 1):
            of_sum[0], of_sum[1], answered = weights, 0.0, items[starts[pattern] : starts[pattern + 1]]
            for item in answered:
                for node in range(0, nodes, LANES):
                    x, y = load(of_items, 2 * item * nodes + node), load(of_items, (2 * item + 1) * nodes + node)
                    real, imaginary = load(of_sum, node), load(of_sum, nodes + node)
                    store(of_sum, node, x * real - y * imaginary)
                    store(of_sum, nodes + node, x * imaginary + y * real)
            for kind in range(kinds[pattern], kinds[pattern + 1]):
                phases[kind] = turns[step * totals[kind] % length] * ((2 if step else 1) / length)
            place = 0
            for item in answered:
                for row in range(firsts[item], firsts[item + 1]):
                    real, imaginary = spread(0.0), spread(0.0)
                    for node in range(0, nodes, LANES):
                        x, y = load(shares, 2 * row * nodes + node), load(shares, (2 * row + 1) * nodes + node)
                        real += x * load(of_sum, node) - y * load(of_sum, nodes + node)
                        imaginary += x * load(of_sum, nodes + node) + y * load(of_sum, node)
                    transform = complex(total(real), total(imaginary))
                    for kind in range(kinds[pattern], kinds[pattern + 1]):
                        chances[runs[kind] + place] += (transform * phases[kind]).real
                    place += 1


@kernel
def condition_on_sums(
    firsts: Ints, patterns: Bools, pattern: Ints, persons: Ints, group: Ints, runs: Ints, chances: Floats, due: Floats
) -> None:
    """Turn the joint `chances` into those given the sum, or into -1 where an item is not tested.

    Add what each kind's tested `persons` are expected to give to `due`, which is shaped (groups, rows).
    """
    for kind in range(len(pattern)):
        start = runs[kind]
        for item in range(patterns.shape[1]):
            if patterns[pattern[kind], item]:
                own, of_sum = chances[start : start + firsts[item + 1] - firsts[item]], 0.0
                for score in range(len(own)):
                    of_sum += max(own[score], 0.0)
                for score in range(len(own)):
                    own[score] = max(own[score], 0.0) / of_sum if persons[kind] and of_sum > SMALLEST_CHANCE else -1.0
                    due[group[kind], firsts[item] + score] += persons[kind] * max(own[score], 0.0)
                start += len(own)


@kernel
def count_scores(
    scores: Ints, kind: Ints, group: Ints, firsts: Ints, runs: Ints, chances: Floats, seen: Floats
) -> Ints:
    """Count the tested responses in `seen`, which is shaped (groups, rows).

    Return where each one's chances begin within its run, or else -1, shaped like the `scores`.
    """
    places = np.full(scores.shape, -1, np.int32)
    for person in range(len(scores)):
        counts, run, place = seen[group[kind[person]]], runs[kind[person]], 0
        for item in range(scores.shape[1]):
            if scores[person, item] >= 0:
                if chances[run + place] >= 0:
                    counts[firsts[item] + scores[person, item]] += 1
                    places[person, item] = place
                place += firsts[item + 1] - firsts[item]
    return places


@kernel
def pool_cells(expected: Floats, firsts: Ints, cells: Ints, free: Ints) -> None:
    """Number the cell of each group and row. Count each item's cells that are `free`, given the sizes of the groups.

    Neighbouring groups are pooled until two cells of each are large enough, then the sparse cells within a group. What
    is left at the end joins the pool before it.
    """
    groups, count = len(expected), 0
    ends, due = np.empty(groups + 1, np.int64), np.empty(expected.shape[1])
    for item in range(len(free)):
        first, last, pools, ends[0] = firsts[item], firsts[item + 1], 0, 0
        due[first:last] = 0.0
        for group in range(groups):
            large = 0
            for row in range(first, last):
                due[row] += expected[group, row]
                large += due[row] >= SMALLEST_EXPECTED
            if large >= 2:
                pools += 1
                ends[pools], due[first:last] = group + 1, 0.0
        ends[max(pools, 1)], free[item] = groups, 0
        for pool in range(max(pools, 1)):
            full, pooled = 0, 0.0
            for row in range(first, last):
                cells[ends[pool], row] = full
                for group in range(ends[pool], ends[pool + 1]):
                    pooled += expected[group, row]
                if pooled >= SMALLEST_EXPECTED:
                    full, pooled = full + 1, 0.0
            highest = max(full - 1, 0)
            for row in range(first, last):
                cell = count + min(cells[ends[pool], row], highest)
                for group in range(ends[pool], ends[pool + 1]):
                    cells[group, row] = cell
            count, free[item] = count + highest + 1, free[item] + highest


@kernel
def explain(axes: Floats, scores: Ints, group: Ints, starts: Ints, chances: Floats, cells: Ints, sums: Floats) -> None:
    """For one item, add each person's residuals times their `axes` to `sums`, which are shaped (cells, axes).

    `starts` has where each person's `chances` of that item begin.
    """
    for person in range(len(scores)):
        for score in range(cells.shape[1]):
            residual, cell = (scores[person] == score) - chances[starts[person] + score], cells[group[person], score]
            for axis in range(axes.shape[1]):
                sums[cell, axis] += residual * axes[person, axis]
