"""Passes over the responses that sort persons by their summed score. `first_rows` has each item's row in a table."""

import numpy as np

from simstudy.arrays import Floats, Ints, Responses
from simstudy.compiled import kernel


@kernel
def sum_rows(responses: Responses, first_rows: Ints, by_row: Floats) -> Floats:
    """Return the sum of `by_row` over each person's responses."""
    sums = np.empty(len(responses))
    for person in range(len(responses)):
        total = 0.0
        for item in range(responses.shape[1]):
            if responses[person, item] >= 0:
                total += by_row[np.uint64(first_rows[item] + responses[person, item])]
        sums[person] = total
    return sums


@kernel
def count_by_group(responses: Responses, first_rows: Ints, groups: Ints, counts: Floats) -> None:
    """Add each response to `counts`, which is shaped (groups, rows)."""
    for person in range(len(responses)):
        of_group = counts[groups[person]]
        for item in range(responses.shape[1]):
            if responses[person, item] >= 0:
                of_group[np.uint64(first_rows[item] + responses[person, item])] += 1
