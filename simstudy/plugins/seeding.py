"""The global generators, which users' code may draw from without knowing it, as SciPy's `rvs` does."""

import random
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from numpy.random import Generator


@contextmanager
def globally_seeded(rng: Generator) -> Iterator[None]:
    """Otherwise forked workers would draw the same numbers, and a replication could not be drawn again."""
    numpy: Any = np.random  # Its stubs lack these functions.
    earlier = numpy.get_bit_generator(), random.getstate()
    numpy.set_bit_generator(rng.bit_generator.jumped())  # type: ignore[attr-defined]
    random.seed(numpy.bytes(16))
    try:
        yield
    finally:
        numpy.set_bit_generator(earlier[0])
        random.setstate(earlier[1])
