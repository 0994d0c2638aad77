"""The sparse linear maps between a parameter table's values and its free coordinates."""

import numpy as np

from simstudy.arrays import Floats, Ints
from simstudy.compiled import kernel


@kernel
def add_product(rows: Ints, columns: Ints, entries: Floats, vector: Floats, sums: Floats) -> None:
    """Add A @ vector to `sums`, for the matrix A that has these `entries` in these `rows` and `columns`."""
    for place in range(len(entries)):
        sums[np.uint64(rows[place])] += entries[place] * vector[np.uint64(columns[place])]
