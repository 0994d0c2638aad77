"""Passes over the responses that were given, at a cost that does not follow the missing ones.

Each response is listed in `chosen` as its row of the stacked table. A person's lie from their entry of `starts` up to
the next one, in the order of the rows.
"""

import numpy as np

from simstudy.arrays import Floats, Ints, Responses
from simstudy.compiled import kernel


@kernel
def list_responses(
    responses: Responses, order: Ints, first_rows: Ints, starts: Ints, chosen: Ints, totals: Floats
) -> None:
    """Fill in `starts` and `chosen`, which needs room for one entry more, and count each row in `totals`."""
    end = np.uint64(0)
    for person in range(responses.shape[0]):
        starts[person] = end
        for place in range(len(order)):
            category = responses[person, np.uint64(order[place])]
            # A missing response is overwritten by the next one, which spares a branch that is hard to predict.
            chosen[end] = first_rows[place] + category
            end += np.uint64(category >= 0)
    starts[len(responses)] = end
    for entry in range(end):
        totals[np.uint64(chosen[entry])] += 1


@kernel
def list_sparse_responses(
    items: Ints, categories: Responses, first_rows: Ints, starts: Ints, chosen: Ints, totals: Floats
) -> None:
    """The same from the arrays of `SparseResponses`. `first_rows` is in the order of the items."""
    end = 0
    for person in range(len(items)):
        starts[person] = end
        for place in range(items.shape[1]):
            if categories[person, place] >= 0:
                row, entry = first_rows[items[person, place]] + categories[person, place], end
                while entry > starts[person] and chosen[entry - 1] > row:  # Only in a test of several parts.
                    chosen[entry] = chosen[entry - 1]
                    entry -= 1
                chosen[entry] = row
                totals[row] += 1
                end += 1
    starts[len(items)] = end


@kernel
def sum_trait_by_category(starts: Ints, chosen: Ints, scores: Floats, sums: Floats) -> float:
    """Add each person's mean category score to the sums of their categories; return its mean square."""
    squares, persons = 0.0, 0
    for person in range(len(starts) - 1):
        first, end = np.uint64(starts[person]), np.uint64(starts[person + 1])
        if end > first:
            trait = 0.0
            for entry in range(first, end):
                trait += scores[np.uint64(chosen[entry])]
            trait /= end - first
            squares += trait * trait
            persons += 1
            for entry in range(first, end):
                sums[np.uint64(chosen[entry])] += trait
    return squares / max(persons, 1)


@kernel
def encode(starts: Ints, chosen: Ints, places: Ints, rows: Ints, lengths: Ints) -> None:
    """List each person's rows of the bundles in which they answered an item, and count those in `lengths`.

    For each row of the stacked table, `places` has its bundle's row of no responses, and how far it moves that.
    """
    for person in range(len(rows)):
        length, row, blank = 0, 0, -1
        for entry in range(np.uint64(starts[person]), np.uint64(starts[person + 1])):
            source = np.uint64(chosen[entry])
            is_new = places[source, 0] != blank
            blank = places[source, 0]
            length += is_new
            row = (blank if is_new else row) + places[source, 1]
            rows[person, np.uint64(length - 1)] = row
        lengths[person] = length
