"""The inner integrals of a bifactor likelihood: over a cluster's specific trait, at each node of the general one.

Pattern p of a cluster's responses has the rows entries[starts[p] : starts[p + 1]] of `table`. A row holds the general
trait's nodes, whose number is a multiple of LANES, once for each of the specific trait's `weights`.
"""

import numpy as np

from simstudy.arrays import Floats, Ints
from simstudy.compiled import kernel
from simstudy.compiled.lanes import LANES, any_above, load, spread, store, total

NEGLIGIBLE = 1e-12


@kernel
def integrate_specific(starts: Ints, entries: Ints, table: Floats, weights: Floats, integrals: Floats) -> None:
    """Sum weight times the pattern's probability over the specific trait, into a row of `integrals`."""
    width, nodes = integrals.shape[1], table.shape[1]
    for pattern in range(len(integrals)):
        rows = entries[starts[pattern] : starts[pattern + 1]]
        for node in range(0, width, LANES):
            mass = spread(0.0)
            for specific in range(len(weights)):
                at, value = specific * width + node, spread(weights[specific])
                for entry in range(len(rows)):
                    value *= load(table, rows[entry] * nodes + at)
                mass += value
            store(integrals, pattern * width + node, mass)


@kernel
def share_counts(
    starts: Ints, entries: Ints, table: Floats, weights: Floats, per_integral: Floats, counts: Floats
) -> None:
    """Add each term of `integrate_specific`, times `per_integral`, to the `counts` of the pattern's rows."""
    width, nodes = per_integral.shape[1], table.shape[1]
    for pattern in range(len(per_integral)):
        rows = entries[starts[pattern] : starts[pattern + 1]]
        for node in range(0, width, LANES):
            factor = load(per_integral, pattern * width + node)
            if any_above(factor, spread(0.0)):
                for specific in range(len(weights)):
                    at, value = specific * width + node, factor * spread(weights[specific])
                    for entry in range(len(rows)):
                        value *= load(table, rows[entry] * nodes + at)
                    for entry in range(len(rows)):
                        target = rows[entry] * nodes + at
                        store(counts, target, load(counts, target) + value)


@kernel
def average_functions(patterns: Ints, widths: Ints, functions: Floats, weights: Floats, averages: Floats) -> None:
    """Fill in what `average_by_pattern` returns. A person costs work only at the nodes where they have weight."""
    most, nodes = functions.shape[1], functions.shape[2]
    for person in range(len(patterns)):
        first, last, column = nodes, 0, 0
        for node in range(0, nodes, LANES):
            weight = load(weights, person * nodes + node)
            if any_above(weight * weight, spread(NEGLIGIBLE**2)):
                first, last = min(first, node), node + LANES
        for cluster in range(len(widths)):
            for function in range(widths[cluster]):
                start, average = (patterns[person, cluster] * most + function) * nodes, spread(0.0)
                for node in range(first, last, LANES):
                    average += load(weights, person * nodes + node) * load(functions, start + node)
                averages[person, np.uint64(column)] = total(average)
                column += 1
