"""The likelihood of other curves for one item, with the remaining items held where they are."""

import numpy as np

from simstudy.arrays import Floats, Ints
from simstudy.compiled import kernel
from simstudy.compiled.lanes import LANES, load, spread, store, total


@kernel
def weigh_curves(
    table: Floats, items: Ints, weights: Floats, sizes: Floats, bands: Ints, gains: Floats, counts: Floats
) -> None:
    """Add sum(sizes * log(weights @ table)) to `gains`, and its gradient in log(table) to `counts`.

    `table` is shaped (trials, categories, nodes), and `items` has each trial's item. `weights` is shaped
    (items, categories, strata, nodes). A stratum's weights count between its two `bands`, which are multiples of LANES.
    """
    _, categories, strata, nodes = weights.shape
    for trial in range(len(items)):
        for category in range(categories):
            curve = (trial * categories + category) * nodes
            for stratum in range(strata):
                size = sizes[items[trial], category, stratum]
                if size == 0:
                    continue
                row = ((items[trial] * categories + category) * strata + stratum) * nodes
                mass = spread(1e-300)
                for node in range(bands[stratum, 0], bands[stratum, 1], LANES):
                    mass += load(weights, row + node) * load(table, curve + node)
                likelihood = total(mass)
                gains[trial] += size * np.log(likelihood)
                scale = spread(size / likelihood)
                for node in range(bands[stratum, 0], bands[stratum, 1], LANES):
                    store(counts, curve + node, load(counts, curve + node) + scale * load(weights, row + node))
            for node in range(curve, curve + nodes, LANES):
                store(counts, node, load(counts, node) * load(table, node))
