"""Factors F of persons' posterior covariances F'F, and their sums.

`starts` and `chosen` list the responses as `Patterns` does. F has a column for each of the person's responses and each
column of its `slopes`, which are shaped (rows, columns, nodes). The number of nodes is a multiple of LANES.
"""

import numpy as np

from simstudy.arrays import Floats, Ints
from simstudy.compiled import inlined, kernel
from simstudy.compiled.lanes import (
    LANES,
    SINGLE_LANES,
    aligned,
    any_above,
    get,
    load,
    put,
    spread,
    spread_like,
    store,
    total,
)

NEGLIGIBLE = 1e-12


@kernel
def add_squares(slopes: Floats, counts: Floats, item_of_row: Ints, squares: Floats) -> None:
    """Add up counts * s s' over each item's rows and the nodes."""
    _, columns, nodes = slopes.shape
    for row in range(len(counts)):
        for one in range(columns):
            for other in range(columns):
                product = 0.0
                for node in range(nodes):
                    product += counts[row, node] * slopes[row, one, node] * slopes[row, other, node]
                squares[item_of_row[row], one, other] += product


@kernel
def factor_covariances(
    starts: Ints,
    chosen: Ints,
    persons: Ints,
    posteriors: Floats,
    slopes: Floats,
    importances: Floats,
    factors: Floats,
    ends: Ints,
) -> int:
    """Stack the `persons`' F in `factors` while there is room, and note where each `ends`. Return how many are done.

    This is a Cholesky factorisation with pivoting. It stops when the variances that it leaves, each times its entry of
    `importances`, add up to less than 1. Those are shaped (rows, columns).
    """
    (_, columns, nodes), most = slopes.shape, factors.shape[1]
    deviations, basis, roots = aligned(most * nodes), aligned(min(most, nodes) * nodes), aligned(nodes)
    left, importance, near = np.empty(most), np.empty(most), np.empty(nodes // LANES + 1, np.int64)
    end = 0
    for number in range(len(persons)):
        posterior, tiles = posteriors[number], 0
        for node in range(0, nodes, LANES):
            near[tiles] = node
            tiles += any_above(load(posterior, node), spread(NEGLIGIBLE))
        if end + tiles * LANES > len(factors):
            return number
        for tile in range(tiles):
            for lane in range(LANES):
                roots[tile * LANES + lane] = np.sqrt(posterior[near[tile] + lane])
        size = 0
        for row in chosen[starts[persons[number]] : starts[persons[number] + 1]]:
            for column in range(columns):
                importance[size] = importances[row, column]
                left[size] = _deviate(slopes, (row * columns + column) * nodes, near[:tiles], roots, deviations, size)
                size += 1
        for rank in range(min(size, tiles * LANES)):
            unexplained, largest, pivot = 0.0, 0.0, 0
            for entry in range(size):
                share = left[entry] * importance[entry]
                unexplained += share
                if share > largest:
                    largest, pivot = share, entry
            if unexplained < 1 or not _extend_basis(basis, rank, deviations, pivot, tiles):
                break
            for entry in range(size):
                factors[end, entry] = loading = _dot(deviations, entry, basis, rank, tiles)
                left[entry] -= loading * loading
            end += 1
        ends[number] = end
    return len(persons)


@inlined
def _deviate(slopes: Floats, start: int, near: Ints, roots: Floats, deviations: Floats, entry: int) -> float:
    """Write a slope's deviations from its mean, times the `roots` of the posterior. Return its variance."""
    sums, squares = spread(0.0), spread(0.0)
    for tile in range(len(near)):
        sums += get(roots, tile) * get(roots, tile) * load(slopes, start + near[tile])
    mean = spread(total(sums))
    for tile in range(len(near)):
        deviation = get(roots, tile) * (load(slopes, start + near[tile]) - mean)
        put(deviations, entry * len(near) + tile, deviation)
        squares += deviation * deviation
    return total(squares)


@inlined
def _dot(left: Floats, one: int, right: Floats, other: int, tiles: int) -> float:
    sums = spread(0.0)
    for tile in range(tiles):
        sums += get(left, one * tiles + tile) * get(right, other * tiles + tile)
    return total(sums)


@inlined
def _extend_basis(basis: Floats, rank: int, deviations: Floats, pivot: int, tiles: int) -> bool:
    """Add the part of the pivot's deviations that the basis does not span, by Gram-Schmidt. Return if there is any."""
    new = rank * tiles
    for tile in range(tiles):
        put(basis, new + tile, get(deviations, pivot * tiles + tile))
    for earlier in range(rank):
        along = spread(_dot(basis, rank, basis, earlier, tiles))
        for tile in range(tiles):
            put(basis, new + tile, get(basis, new + tile) - along * get(basis, earlier * tiles + tile))
    length = np.sqrt(_dot(basis, rank, basis, rank, tiles))
    for tile in range(tiles):
        put(basis, new + tile, get(basis, new + tile) * spread(1 / length))
    return length > 0


@kernel
def align_factors(
    starts: Ints, chosen: Ints, persons: Ints, ends: Ints, factors: Floats, places: Ints, by_place: Floats
) -> None:
    """Add each column of the `factors` to the column of `by_place` that `places[row, column]` names."""
    targets, columns = np.empty(factors.shape[1], np.uint32), places.shape[1]
    for number in range(len(persons)):
        size = 0
        for row in chosen[starts[persons[number]] : starts[persons[number] + 1]]:
            for column in range(columns):
                targets[size] = places[row, column]
                size += 1
        for line in range(ends[number - 1] if number else 0, ends[number]):
            source, target = factors[line], by_place[line]
            for entry in range(size):
                target[targets[entry]] += source[entry]


@kernel
def add_covariances(
    starts: Ints, chosen: Ints, persons: Ints, ends: Ints, factors: Floats, slots: Ints, half: Floats
) -> None:
    """Add the lower half of each person's F'F to `half`, at the `slots[row, column]`.

    The `factors` are in single precision, and their columns are padded to a multiple of SINGLE_LANES.
    """
    width, columns = factors.shape[1], slots.shape[1]
    targets, products = np.empty(width, np.uint32), np.empty(width, factors.dtype)
    for number in range(len(persons)):
        size, first, end = 0, ends[number - 1] if number else 0, ends[number]
        for row in chosen[starts[persons[number]] : starts[persons[number] + 1]]:
            for column in range(columns):
                targets[size] = slots[row, column] % len(half)
                size += 1
        for entry in range(size if end > first else 0):
            for other in range(0, entry + 1, SINGLE_LANES):
                sums = spread_like(load(factors, 0), 0.0)
                for line in range(first, end):
                    sums += spread_like(sums, factors[line, entry]) * load(factors, line * width + other)
                store(products, other, sums)
            products[entry] /= 2
            target = half[targets[entry]]
            for other in range(entry + 1):
                target[targets[other]] += products[other]
