"""How fast a table changes from node to node."""

import numpy as np

from simstudy.arrays import Floats, Ints
from simstudy.compiled import kernel


@kernel
def largest_change(table: Floats, weights: Floats, before: Ints, after: Ints) -> float:
    """Return the largest weighted sum over the rows of (table[:, after] - table[:, before])^2, or NaN if one is."""
    changes = np.zeros(len(before))
    for row in range(len(table)):
        for pair in range(len(before)):
            change = table[row, np.uint64(after[pair])] - table[row, np.uint64(before[pair])]
            changes[pair] += weights[row] * change**2
    largest = 0.0
    for change in changes:  # Loading a kernel that calls `max` on an array would import SciPy.
        if change > largest or change != change:
            largest = change
    return largest
