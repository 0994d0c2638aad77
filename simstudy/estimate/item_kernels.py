"""The likelihood of other curves for one item, with the remaining items held where they are."""

import numpy as np

from simstudy.arrays import Floats, Ints
from simstudy.compiled import inlined, kernel
from simstudy.compiled.lanes import LANES, add, aligned, get, put, split_powers, spread, total


@inlined
def _weighted_logs(weights: Floats, numbers: Floats) -> float:
    """Return sum(weights * log(numbers)), to 1e-11 of each weight. Numba's own logarithm does not vectorise."""
    sums = spread(0.0)
    for vector in range(len(numbers) // LANES):
        rest, twos = split_powers(get(numbers, vector))
        ratio, series = (rest - np.sqrt(2)) / (rest + np.sqrt(2)), spread(0.0)
        for power in range(13, 0, -2):
            series = series * (ratio * ratio) + 2 / power
        sums += get(weights, vector) * ((twos + 0.5) * np.log(2) + ratio * series)
    return total(sums)


@kernel
def weigh_curves(
    table: Floats,
    items: Ints,
    current: Floats,
    pooled: Floats,
    sizes: Floats,
    bands: Ints,
    gains: Floats,
    counts: Floats,
) -> None:
    """`gains` get sum(sizes * log(pooled @ (table / current) / sizes)), and `counts` its gradient in log(table).

    `table` is shaped (trials, categories, nodes), and `items` has each trial's item. `current` is shaped (items,
    categories, nodes), `pooled` (strata, items, categories, nodes) and `sizes` (items, categories, strata). A stratum
    counts between its two `bands`, which are in vectors.
    """
    strata, all_items, categories, nodes = pooled.shape
    vectors, padded = nodes // LANES, -(-strata // LANES) * LANES
    ratios, sums, means, persons = aligned(nodes), aligned(nodes), np.ones(padded), np.zeros(padded)
    for trial in range(len(items)):
        gains[trial] = 0.0
        for category in range(categories):
            curve, row = trial * categories + category, items[trial] * categories + category
            for vector in range(vectors):
                put(
                    ratios,
                    vector,
                    get(table, curve * vectors + vector) / (get(current, row * vectors + vector) + 1e-200),
                )
                put(sums, vector, spread(0.0))
            for stratum in range(strata):
                persons[stratum] = sizes[items[trial], category, stratum]
                if persons[stratum]:
                    first, mass = (stratum * all_items * categories + row) * vectors, spread(1e-100)
                    for vector in range(bands[stratum, 0], bands[stratum, 1]):
                        mass += get(pooled, first + vector) * get(ratios, vector)
                    means[stratum] = total(mass) / persons[stratum]
            for stratum in range(strata):
                if persons[stratum]:
                    first, scale = (stratum * all_items * categories + row) * vectors, spread(1 / means[stratum])
                    for vector in range(bands[stratum, 0], bands[stratum, 1]):
                        add(sums, vector, scale * get(pooled, first + vector))
            gains[trial] += _weighted_logs(persons, means)
            for vector in range(vectors):
                put(counts, curve * vectors + vector, get(sums, vector) * get(ratios, vector))
