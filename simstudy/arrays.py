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


def answer_patterns(given: Bools) -> tuple[Bools, Ints]:
    """Return the distinct rows of `given`, and which of them each person has."""
    packed = np.ascontiguousarray(np.packbits(given, axis=1))
    _, firsts, pattern = np.unique(packed.view(f"V{packed.shape[1]}")[:, 0], return_index=True, return_inverse=True)
    return given[firsts], pattern
