"""Names for array types, and the few constants and helpers that all parts share."""

from statistics import NormalDist
from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.floating[Any]]
Ints = NDArray[np.integer[Any]]
Bools = NDArray[np.bool_]

Responses = NDArray[np.int32]
"""Category numbers from 0, shaped (persons, items), in C order."""

MISSING = -1
Z_95 = NormalDist().inv_cdf(0.975)
"""A 95% normal interval reaches this many standard errors to each side."""


def sum_by(groups: Ints, values: Floats | Bools, size: int = 0) -> Floats:
    """Add up `values` within each group number, giving at least `size` sums."""
    return np.bincount(groups, values, size).astype(float, copy=False)
