"""Passes over every cell of a table of responses."""

import numpy as np

from simstudy.arrays import MISSING, Floats, Ints, Responses
from simstudy.compiled import kernel


@kernel
def convert_numbers(numbers: Floats | Ints, largest: int, codes: Responses) -> int:
    """Write each number as a code, and NaN as MISSING.

    Return the highest code, or more than `largest` if another number is not whole, from 0 to `largest`.
    """
    wrong, highest = False, np.int32(MISSING)
    for cell in range(len(numbers)):
        number = numbers[cell]
        code = np.int32(number if (number >= 0) & (number <= largest) else MISSING)
        wrong |= (number == number) & ((code != number) | (code == MISSING))
        codes[cell], highest = code, max(highest, code)
    return largest + 1 if wrong else int(highest)


@kernel
def tally_codes(values: Responses, lowest: int, counts: Ints) -> None:
    """Count each column's values, from `lowest`, in a row of `counts`."""
    for row in range(values.shape[0]):
        for column in range(values.shape[1]):
            counts[column, np.uint64(values[row, column] - lowest)] += 1


@kernel
def tally_listed(columns: Ints, values: Responses, lowest: int, counts: Ints) -> None:
    """The same for values that each have their own column. An unused place adds to the last one's MISSING."""
    for row in range(values.shape[0]):
        for place in range(values.shape[1]):
            counts[columns[row, place], np.uint64(values[row, place] - lowest)] += 1


@kernel
def find_ranges(tally: Ints, lowest: Ints, highest: Ints) -> None:
    """Write the first and the last code that each row of `tally` counts, or 0 and MISSING if it counts none."""
    for column in range(len(tally)):
        lowest[column], highest[column] = 0, MISSING
        for code in range(tally.shape[1]):
            if tally[column, code]:
                lowest[column] = code if highest[column] == MISSING else lowest[column]
                highest[column] = code


@kernel
def look_up_codes(responses: Responses, items: Ints, starts: Ints, lookup: Floats | Ints, codes: Floats | Ints) -> None:
    """Each column of `codes` spells one of the `items`, by the part of `lookup` that begins at one of `starts`."""
    for row in range(codes.shape[0]):
        for column in range(codes.shape[1]):
            codes[row, column] = lookup[np.uint64(starts[column] + responses[row, np.uint64(items[column])])]
