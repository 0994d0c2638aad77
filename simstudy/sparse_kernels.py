"""Passes over `SparseResponses`."""

import numpy as np

from simstudy.arrays import MISSING, Ints, Responses
from simstudy.compiled import inlined, kernel

UNUSED = -1
"""In place of an item, where a person has fewer than others."""

# CRC-32 computes with polynomials over GF(2), modulo its generator. The highest of 32 bits stands for x^0.
GENERATOR, ONE, ALL_BITS = 0xEDB88320, 1 << 31, 0xFFFFFFFF
CELL_SHIFT = GENERATOR
"""x^32, by which each further cell multiplies the checksum."""


@kernel
def fill_matrix(items: Ints, categories: Responses, matrix: Responses) -> None:
    for person in range(len(items)):
        for place in range(items.shape[1]):
            if categories[person, place] != MISSING:
                matrix[person, items[person, place]] = categories[person, place]


@kernel
def list_cells(matrix: Responses, most: int) -> tuple[Ints, Responses]:
    """Return the items and categories of a matrix, or no rows if somebody has more than the `most` items."""
    persons, item_count = matrix.shape
    given = np.zeros(item_count + -item_count % 8, np.bool_)
    runs, filled = given.view(np.uint64), np.empty(len(given) // 8 + 1, np.int64)
    # Memory that is never written costs nothing.
    found, starts, end = np.empty(persons * most + len(given) + 1, np.int16), np.zeros(persons + 1, np.int64), 0
    for person in range(persons):
        for item in range(item_count):
            given[item] = matrix[person, item] != MISSING
        # Eight items are passed over at once. An entry that does not count is overwritten by the next one.
        count = 0
        for run in range(len(runs)):
            filled[np.uint64(count)] = run
            count += runs[run] != 0
        for run in filled[:count]:
            for item in range(8 * run, 8 * run + 8):
                found[np.uint64(end)] = item
                end += given[np.uint64(item)]
        starts[person + 1] = end
        if end - starts[person] > most:
            return np.empty((0, 0), np.int16), np.empty((0, 0), np.int32)
    shape = persons, max((starts[1:] - starts[:-1]).max(), 1)
    items, categories = np.full(shape, UNUSED, np.int16), np.full(shape, MISSING, np.int32)
    for person in range(persons):
        for place, item in enumerate(found[starts[person] : starts[person + 1]]):
            items[person, place], categories[person, place] = item, matrix[person, item]
    return items, categories


@inlined
def _times(left: int, right: int) -> int:
    product = 0
    for bit in range(31, -1, -1):
        product ^= right * ((left >> bit) & 1)
        right = (right >> 1) ^ (GENERATOR * (right & 1))
    return product


@kernel
def matrix_checksum(items: Ints, categories: Responses, item_count: int) -> int:
    """CRC-32 is linear in the bits, so a row's is that of a row of MISSING plus what each response changes in it."""
    changes = np.empty((item_count, max(categories.max(), 0) + 1), np.int64)
    shift, blank_row = ONE, 0
    for item in range(item_count - 1, -1, -1):
        shift = _times(shift, CELL_SHIFT)
        blank_row ^= _times(ALL_BITS, shift)
        for category in range(changes.shape[1]):
            changes[item, category] = _times(ALL_BITS ^ category, shift)
    checksum = ALL_BITS
    for person in range(len(items)):
        checksum = _times(checksum, shift) ^ blank_row
        for place in range(items.shape[1]):
            if categories[person, place] != MISSING:
                checksum ^= changes[items[person, place], categories[person, place]]
    return checksum ^ ALL_BITS
