"""Passes over `SparseResponses`."""

import numpy as np

from simstudy.arrays import MISSING, Ints, Responses
from simstudy.compiled import inlined, kernel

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
