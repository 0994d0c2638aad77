"""Passes over large symmetric matrices."""

import numpy as np

from simstudy.arrays import Floats, Ints
from simstudy.compiled import kernel

TILE = 32


@kernel
def add_transpose(matrix: Floats, factor: float, sums: Floats) -> None:
    """Write factor * (matrix + matrix') to `sums`, which may be the same array or a smaller one.

    A tile at a time keeps the columns in the processor's cache.
    """
    for top in range(0, len(sums), TILE):
        for left in range(0, top + 1, TILE):
            for row in range(top, min(top + TILE, len(sums))):
                for column in range(left, min(left + TILE, row + 1)):
                    sums[row, column] = sums[column, row] = factor * (matrix[row, column] + matrix[column, row])


@kernel
def mapped_entries(matrix: Floats, starts: Ints, places: Ints, slopes: Floats, rows: Ints, columns: Ints) -> Floats:
    """Return some entries of J M J'. Each row of J has its `slopes` at its `places`, from its entry of `starts` on."""
    entries = np.zeros(len(rows))
    for entry in range(len(rows)):
        for one in range(starts[rows[entry]], starts[rows[entry] + 1]):
            for other in range(starts[columns[entry]], starts[columns[entry] + 1]):
                entries[entry] += slopes[one] * matrix[places[one], places[other]] * slopes[other]
    return entries
