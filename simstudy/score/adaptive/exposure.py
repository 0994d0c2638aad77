"""Sympson and Hetter's (1985) control of exposure: an item that is selected is given only with a set chance."""

from collections.abc import Callable

import numpy as np

from simstudy.arrays import Floats

SIMULATED_PERSONS = 5_000
MOST_CYCLES = 100
AVERAGED_CYCLES = 5
NOISE = 4.0
"""In standard errors: how far the highest of many simulated exposures may exceed the limit by chance."""


def find_chances(simulate: Callable[[Floats], Floats], items: int, limit: float) -> tuple[Floats, str]:
    """Return each item's chance k, and why the chances do not keep the `limit`, if they do not.

    `simulate` gives the exposures r of SIMULATED_PERSONS under some chances. An item is then selected for the share
    r / k of them, and the next cycle sets k = min(1, limit / that share). The last few cycles are averaged.
    """
    chances = np.ones(items)
    settled: list[Floats] = []
    allowed = limit + NOISE * np.sqrt(2 * limit * (1 - limit) / SIMULATED_PERSONS)
    for _ in range(MOST_CYCLES):
        exposure = simulate(chances)
        selected = np.minimum(exposure / chances, 1.0)
        if settled or exposure.max() <= allowed:
            settled.append(selected)
        if len(settled) == AVERAGED_CYCLES:
            return limit / np.maximum(np.mean(settled, axis=0), limit), ""
        chances = limit / np.maximum(selected, limit)
    return chances, (
        f"max_exposure could not be held at {limit:g}: in simulated tests an item still reached {exposure.max():.2f}. "
        "Raise it, or use more items or shorter tests"
    )
