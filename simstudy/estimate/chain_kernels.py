"""The marginal likelihood of up to LANES chains in one pass over the persons.

Each row of a vector has one node for all chains, so sums over nodes never cross lanes. A tile is the nodes of one
vector. The pass takes a tile at a time, whose tables then stay in the first-level cache. It works in logarithms, which
single precision can hold.
"""

import numpy as np

from simstudy.arrays import Floats, Ints
from simstudy.compiled import inlined, kernel
from simstudy.compiled.lanes import (
    LANES,
    add,
    any_above,
    exp,
    fold,
    get,
    get_row,
    lane_count,
    maximum,
    put,
    spread,
    spread_like,
)

BLOCK = 256
"""Persons whose posteriors are kept at a time."""
MOST_ADDED = 16 * BLOCK
"""Persons whose counts are added up in single precision."""
NEGLIGIBLE = 1e-9


@inlined
def _bundle(logs: Floats, members: Ints, scratch: Floats, bundled: Floats) -> None:
    chains, rows, nodes = logs.shape
    depth = lane_count(scratch) // LANES
    for tile in range(nodes // depth):
        for chain in range(LANES):
            for row in range(rows):
                for node in range(depth):
                    scratch[row, node, chain] = logs[min(chain, chains - 1), row, np.uint64(tile * depth + node)]
        for row in range(len(members)):
            value = spread_like(scratch, 0.0)
            for member in range(members.shape[1]):
                value += get(scratch, members[row, member])
            put(bundled, tile * len(members) + row, value)


@inlined
def _unbundle(counted: Floats, members: Ints, scratch: Floats, counts: Floats) -> None:
    """This leaves zeros in `counted`."""
    chains, rows, nodes = counts.shape
    depth, zero = lane_count(scratch) // LANES, spread_like(scratch, 0.0)
    for tile in range(nodes // depth):
        for row in range(rows):
            put(scratch, row, zero)
        for row in range(len(members)):
            for member in range(members.shape[1]):
                add(scratch, members[row, member], get(counted, tile * len(members) + row))
            put(counted, tile * len(members) + row, zero)
        for chain in range(chains):
            for row in range(rows):
                for node in range(depth):
                    counts[chain, row, np.uint64(tile * depth + node)] += scratch[row, node, chain]
    put(scratch, rows, zero)


@kernel
def visit_persons(
    starts: Ints,
    rows: Ints,
    members: Ints,
    logs: Floats,
    log_weights: Floats,
    slopes: Floats,
    powers: Floats,
    memory: tuple[Floats, ...],
    counts: Floats,
    means: Floats,
) -> Floats:
    """Return each chain's sum over persons i of log sum over nodes q of w_q exp(slopes_i theta_q + i's rows of logs).

    `logs` and `counts` are shaped (chains, rows, nodes). Person i has rows[starts[i]:starts[i + 1]] of the bundles,
    whose `members` are rows of `logs`, or the number of those for none. Posteriors are added to `counts` unless it is
    empty. `means`, shaped (powers, persons, LANES), gets their means of `powers`, shaped (powers, nodes, LANES). Unless
    `slopes`, shaped (persons, LANES), is empty, the first power is theta.

    `memory` sets the precision. It has a vector for each row of `logs` and one more, for each tile and bundle twice,
    and for each person of a BLOCK one more than there are tiles. It starts with zeros.
    """
    scratch, bundled, counted, work = memory
    persons, depth = len(starts) - 1, lane_count(work) // LANES
    tiles = logs.shape[2] // depth
    spare, log_likelihoods, products = tiles * BLOCK, np.zeros(LANES), np.ones(LANES)
    scales = np.empty((BLOCK, LANES))
    _bundle(logs, members, scratch, bundled)
    for first in range(0, persons, BLOCK):
        size = min(BLOCK, persons - first)
        for tile in range(tiles):
            for at in range(size):
                value = get(log_weights, tile)
                if slopes.size:
                    value += get_row(slopes, first + at) * get(powers, tile)
                for entry in range(starts[np.uint64(first + at)], starts[np.uint64(first + at + 1)]):
                    value += get(bundled, tile * len(members) + rows[np.uint64(entry)])
                put(work, at * tiles + tile, value)
        for at in range(size):
            top = get(work, at * tiles)
            for tile in range(1, tiles):
                top = maximum(get(work, at * tiles + tile), top)
            put(work, spare + at, top)
        for at in range(size):
            top, mass = get_row(work, (spare + at) * depth), spread_like(work, 0.0)
            for node in range(1, depth):
                top = maximum(get_row(work, (spare + at) * depth + node), top)
            for tile in range(tiles):
                value = exp(get(work, at * tiles + tile) - top)
                put(work, at * tiles + tile, value)
                mass += value
            likelihood = fold(mass)
            add(log_likelihoods, 0, fold(top) * (1.0 / depth))
            put(products, 0, get(products, 0) * likelihood)
            if any_above(get(products, 0), 1e250):
                for chain in range(LANES):
                    log_likelihoods[chain] += np.log(products[chain])
                    products[chain] = 1.0
            scale = spread(1.0) / likelihood
            put(scales, at, scale)
            for power in range(len(powers)):
                mass = spread_like(work, 0.0)
                for tile in range(tiles):
                    mass += get(work, at * tiles + tile) * get(powers, power * tiles + tile)
                put(means, power * persons + first + at, fold(mass) * scale)
        if counts.size:
            for at in range(size):
                for chain in range(LANES):
                    work[spare + at, 0, chain] = scales[at, chain]
            for tile in range(tiles):
                for at in range(size):
                    value = get(work, at * tiles + tile) * get_row(work, (spare + at) * depth)
                    if any_above(value, NEGLIGIBLE):
                        for entry in range(starts[np.uint64(first + at)], starts[np.uint64(first + at + 1)]):
                            add(counted, tile * len(members) + rows[np.uint64(entry)], value)
            if (first + BLOCK) % MOST_ADDED == 0 or first + size == persons:
                _unbundle(counted, members, scratch, counts)
    return (log_likelihoods + np.log(products))[: len(logs)]
