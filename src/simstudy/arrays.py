"""Names for array types."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.integer[Any]]
Bools = NDArray[np.bool_]

Responses = NDArray[np.int32]
"""Category numbers from 0, shaped (persons, items), in C order."""

MISSING = -1
