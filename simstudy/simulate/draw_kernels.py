"""Loops over the responses that are drawn."""

import numpy as np

from simstudy.arrays import Floats, Ints
from simstudy.compiled import inlined, kernel

_HALF, _LOW_HALF = np.uint64(32), np.uint64(0xFFFFFFFF)


@kernel
def choose_categories(table: Floats, uniforms: Floats, first: int, columns: Ints, responses: Ints) -> None:
    """Write the category into whose share of (0, 1) each uniform falls.

    `uniforms` is shaped (items, persons). The points of `table` are the persons from the `first` on, and its items
    have these `columns` of `responses`.
    """
    _, categories, points = table.shape
    remaining, chosen, start = np.empty(points), np.empty(points, np.int64), np.uint64(first)
    for row in range(len(columns)):
        for point in range(points):
            remaining[point], chosen[point] = uniforms[row, start + np.uint64(point)], 0
        for category in range(categories - 1):
            for point in range(points):
                remaining[point] -= table[row, category, point]
                chosen[point] += remaining[point] >= 0
        column = np.uint64(columns[row])
        for point in range(points):
            responses[start + np.uint64(point), column] = chosen[point]


@kernel
def list_by_person(counts: Ints, persons: Ints, responses: Ints, items: Ints, categories: Ints) -> None:
    """Fill in the arrays of `SparseResponses`. `persons` and `responses` run item by item, with `counts` of each."""
    filled, entry = np.zeros(len(items), np.uint16), 0
    for item in range(len(counts)):
        for _ in range(counts[item]):
            person = persons[entry]
            items[person, filled[person]], categories[person, filled[person]] = item, responses[entry]
            filled[person] += 1
            entry += 1


@kernel
def sample_items(uniforms: Floats, pool: Ints, sampled: Ints) -> None:
    """Fill each row of `sampled` with different entries of `pool`, by the first steps of a Fisher-Yates shuffle."""
    for person in range(uniforms.shape[0]):
        for place in range(uniforms.shape[1]):
            other = place + int(uniforms[person, place] * (len(pool) - place))
            pool[place], pool[other] = pool[other], pool[place]
            sampled[person, place] = pool[place]


@inlined
def _leap(leaps: Ints, row: int, high: np.uint64, low: np.uint64) -> tuple[np.uint64, np.uint64]:
    """Return multiplier * state + increment, modulo 2^128. Each number is a high and a low word."""
    factor_high, factor_low = leaps[row, 0], leaps[row, 1]
    middle = (factor_low >> _HALF) * (low & _LOW_HALF) + (((factor_low & _LOW_HALF) * (low & _LOW_HALF)) >> _HALF)
    other = (factor_low & _LOW_HALF) * (low >> _HALF) + (middle & _LOW_HALF)
    carried = (factor_low >> _HALF) * (low >> _HALF) + (middle >> _HALF) + (other >> _HALF)
    new_low = factor_low * low + leaps[row, 3]
    return carried + factor_high * low + factor_low * high + leaps[row, 2] + np.uint64(new_low < leaps[row, 3]), new_low


@kernel
def repeat_leap(leaps: Ints) -> None:
    """Fill each row of `leaps` with the first one, taken once more than in the row before.

    A leap is the multiplier and the increment of some steps of a linear congruential generator.
    """
    multiplier = leaps[:1].copy()
    multiplier[0, 2] = multiplier[0, 3] = 0
    for row in range(1, len(leaps)):
        leaps[row, 0], leaps[row, 1] = _leap(multiplier, 0, leaps[row - 1, 0], leaps[row - 1, 1])
        leaps[row, 2], leaps[row, 3] = _leap(leaps, 0, leaps[row - 1, 2], leaps[row - 1, 3])


@kernel
def uniforms_at(state: Ints, by_row: Ints, by_column: Ints, rows: Ints, columns: Ints, uniforms: Floats) -> None:
    """Write what PCG64 (O'Neill, 2014) gives after the leaps of all earlier rows, and then that of each column.

    `columns` has a row for each of `rows`, or one for all.
    """
    for row in range(len(rows)):
        start_high, start_low, of_row = state[0], state[1], columns[row % len(columns)]
        if rows[row]:
            start_high, start_low = _leap(by_row, rows[row] - 1, start_high, start_low)
        for column in range(len(of_row)):
            high, low = _leap(by_column, of_row[column], start_high, start_low)
            folded, turn = high ^ low, high >> np.uint64(58)
            bits = (folded >> turn) | (folded << ((np.uint64(64) - turn) & np.uint64(63)))
            uniforms[row, column] = (bits >> np.uint64(11)) * 2.0**-53
