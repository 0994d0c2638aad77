"""The marginal likelihood of LANES chains in one pass over the persons.

Each row of a vector has one node for all chains, so sums over nodes never cross lanes. A tile is the nodes of one
vector. The pass takes a tile at a time, whose tables then stay in the first-level cache. It works in logarithms, which
single precision can hold.
"""

from typing import Any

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
"""Persons whose counts are added up one by one, which keeps the rounding of single precision small."""
NEGLIGIBLE = 1e-9


@kernel
def chains_to_lanes(by_chain: Floats, in_lanes: Floats) -> None:
    """Copy rows into the columns of an array that has LANES. The last row also fills those that are left."""
    for lane in range(LANES):
        for at in range(by_chain.shape[1]):
            in_lanes[at, lane] = by_chain[min(lane, len(by_chain) - 1), at]


@kernel
def lanes_to_chains(in_lanes: Floats, by_chain: Floats) -> None:
    for lane in range(len(by_chain)):
        for at in range(by_chain.shape[1]):
            by_chain[lane, at] = in_lanes[at, lane]


@inlined
def _bundle(logs: Floats, members: Ints, tiles: int, bundled: Floats) -> None:
    for tile in range(tiles):
        for row in range(len(members)):
            value = spread_like(logs, 0.0)
            for member in range(members.shape[1]):
                if members[row, member] < len(logs):
                    value += get(logs, members[row, member] * tiles + tile)
            put(bundled, tile * len(members) + row, value)


@inlined
def _unbundle(counted: Floats, members: Ints, tiles: int, counts: Floats) -> None:
    """This leaves zeros in `counted`."""
    for tile in range(tiles):
        for row in range(len(members)):
            for member in range(members.shape[1]):
                if members[row, member] < len(counts):
                    add(counts, members[row, member] * tiles + tile, get(counted, tile * len(members) + row))
            put(counted, tile * len(members) + row, spread_like(counted, 0.0))


@inlined
def _highest_row(vectors: Floats, at: int) -> Any:
    """Return a vector with the maximum over the rows of one of `vectors` in each row."""
    depth = lane_count(vectors) // LANES
    top = get_row(vectors, at * depth)
    for row in range(1, depth):
        top = maximum(get_row(vectors, at * depth + row), top)
    return top


@kernel
def visit_persons(
    starts: Ints,
    rows: Ints,
    copies: Ints,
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

    `logs` and `counts` are shaped (rows, nodes, LANES). Person i stands for copies[i] persons, and has
    rows[starts[i]:starts[i + 1]] of the bundles. Their `members` are rows of `logs`, or the number of those for none.
    Posteriors are added to `counts` unless it is empty. `means`, shaped (powers, persons, LANES), gets their means of
    `powers`, shaped (powers, nodes, LANES). If there are `slopes`, shaped (persons, LANES), the first is theta.

    `memory` has a vector for each tile and bundle twice, one for each tile and person of a BLOCK, and one for each such
    person. It starts with zeros. All arrays but `means` have one precision.
    """
    bundled, counted, work, spare = memory
    persons, depth = len(copies), lane_count(work) // LANES
    tiles, log_likelihoods, products = logs.shape[1] // depth, np.zeros(LANES), np.ones(LANES)
    tops, scales, rounded = np.empty((BLOCK, LANES)), np.empty(BLOCK * LANES), np.empty(BLOCK * LANES, work.dtype)
    _bundle(logs, members, tiles, bundled)
    for first in range(0, persons, BLOCK):
        size = min(BLOCK, persons - first)
        for tile in range(tiles):
            for at in range(size):
                value = get(log_weights, tile)
                if slopes.size:
                    value += get_row(slopes, first + at) * get(powers, tile)
                for entry in range(starts[np.uint64(first + at)], starts[np.uint64(first + at + 1)]):
                    value += get(bundled, tile * len(members) + rows[np.uint64(entry)])
                put(work, tile * size + at, value)
                put(spare, at, maximum(value, get(spare, at)) if tile else value)
        for at in range(size):
            top, mass = _highest_row(spare, at), spread_like(work, 0.0)
            for tile in range(tiles):
                value = exp(get(work, tile * size + at) - top)
                put(work, tile * size + at, value)
                mass += value
            put(tops, at, fold(top))
            put(scales, at, fold(mass))
        for at in range(size):
            likelihood = get(scales, at)
            add(log_likelihoods, 0, get(tops, at) * (copies[np.uint64(first + at)] / depth))
            for _ in range(copies[np.uint64(first + at)]):
                put(products, 0, get(products, 0) * likelihood)
                if any_above(get(products, 0), 1e250):
                    for chain in range(LANES):
                        log_likelihoods[chain] += np.log(products[chain])
                        products[chain] = 1.0
            scale = spread(1.0) / likelihood
            put(scales, at, scale * copies[np.uint64(first + at)])
            for power in range(len(powers)):
                mass = spread_like(work, 0.0)
                for tile in range(tiles):
                    mass += get(work, tile * size + at) * get(powers, power * tiles + tile)
                put(means, power * persons + first + at, fold(mass) * scale)
        if counts.size:
            for at in range(size * LANES):
                rounded[at] = scales[at]
            for tile in range(tiles):
                for at in range(size):
                    value = get(work, tile * size + at) * get_row(rounded, at)
                    if any_above(value, NEGLIGIBLE):
                        for entry in range(starts[np.uint64(first + at)], starts[np.uint64(first + at + 1)]):
                            add(counted, tile * len(members) + rows[np.uint64(entry)], value)
            if (first + BLOCK) % MOST_ADDED == 0 or first + size == persons:
                _unbundle(counted, members, tiles, counts)
    return log_likelihoods + np.log(products)
