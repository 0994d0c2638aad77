"""Passes over every cell of a table of responses."""

import numpy as np

from simstudy.arrays import MISSING, Floats, Ints, Responses
from simstudy.compiled import kernel


@kernel
def convert_floats(numbers: Floats, largest: int, codes: Responses) -> bool:
    """Write each number as a code, and NaN as MISSING. Return whether all others are whole, from 0 to `largest`."""
    wrong = 0
    for cell in range(len(numbers)):
        number = numbers[cell]
        code = np.int32(number if (number >= 0) & (number <= largest) else MISSING)
        wrong += (number == number) & ((code != number) | (code == MISSING))
        codes[cell] = code
    return wrong == 0


@kernel
def tally_codes(values: Responses, lowest: int, counts: Ints) -> None:
    """Count each column's values, from `lowest`, in a row of `counts`."""
    for row in range(values.shape[0]):
        for column in range(values.shape[1]):
            counts[column, np.uint64(values[row, column] - lowest)] += 1


@kernel
def look_up_codes(responses: Responses, items: Ints, starts: Ints, lookup: Floats | Ints, codes: Floats | Ints) -> None:
    """Each column of `codes` spells one of the `items`, by the part of `lookup` that begins at one of `starts`."""
    for row in range(codes.shape[0]):
        for column in range(codes.shape[1]):
            codes[row, column] = lookup[np.uint64(starts[column] + responses[row, np.uint64(items[column])])]
