"""Names for array types."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.floating[Any]]
Ints = NDArray[np.integer[Any]]
Bools = NDArray[np.bool_]

Responses = NDArray[np.int32]
"""Category numbers from 0, shaped (persons, items), in C order."""

MISSING = -1


def sum_by(groups: Ints, values: Floats | Bools, size: int = 0) -> Floats:
    """Add up `values` within each group number, giving at least `size` sums."""
    return np.bincount(groups, values, size).astype(float, copy=False)
