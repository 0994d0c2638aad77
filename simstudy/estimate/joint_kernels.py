"""Products of small matrices with every person's traits, for all chains at once.

Arrays of persons are shaped (traits, persons, chains), with persons that fill whole vectors.
"""

import numpy as np

from simstudy.arrays import Floats, Ints
from simstudy.compiled import kernel
from simstudy.compiled.lanes import LANES, add, aligned, fold, get, get_column, get_row, lane_count, put, spread_like

RUN = 16
"""So many vectors stay in the cache, and gather little rounding before they are added in double precision."""


@kernel
def multiply_by_chain(matrices: Floats, x: Floats, added: Floats, product: Floats) -> None:
    """product = added + matrices @ x. The matrices are shaped (traits, traits, chains). `added` may be empty."""
    traits, vectors = len(x), x[0].size // lane_count(x)
    for vector in range(vectors):
        for row in range(traits):
            value = get(added, row * vectors + vector) if len(added) else spread_like(x, 0.0)
            for column in range(traits):
                value += get_row(matrices, row * traits + column) * get(x, column * vectors + vector)
            put(product, row * vectors + vector, value)


@kernel
def multiply_by_person(matrices: Floats, transposed: bool, x: Floats, added: Floats, product: Floats) -> None:
    """The same with an upper triangular matrix for each person, shaped (vectors, traits, traits, persons in each)."""
    traits, vectors = len(x), len(matrices)
    for vector in range(vectors):
        for row in range(traits):
            value = get(added, row * vectors + vector) if len(added) else spread_like(x, 0.0)
            for column in range(0 if transposed else row, row + 1 if transposed else traits):
                entry = column * traits + row if transposed else row * traits + column
                value += get_column(matrices, vector * traits * traits + entry) * get(x, column * vectors + vector)
            put(product, row * vectors + vector, value)


@kernel
def outer_products(x: Floats, y: Floats) -> Floats:
    """Return the sum of x y' over persons, shaped (chains, traits, traits)."""
    traits, vectors = len(x), x[0].size // lane_count(x)
    sums = np.zeros((traits, traits, LANES))
    for first in range(0, vectors, RUN):
        for row in range(traits):
            for column in range(traits):
                value = spread_like(x, 0.0)
                for vector in range(first, min(first + RUN, vectors)):
                    value += get(x, row * vectors + vector) * get(y, column * vectors + vector)
                add(sums, row * traits + column, fold(value))
    return np.ascontiguousarray(sums.transpose(2, 0, 1))


@kernel
def multiply_mixed(mixed: Floats, positions: Ints, moved: Floats, product: Floats) -> None:
    """Each trait's product is the sum of its `mixed` times the rows of `moved` at its `positions`.

    `mixed` is shaped (traits, vectors, positions, persons in each), and `moved` (values, chains).
    """
    traits, vectors, count, _ = mixed.shape
    for trait in range(traits):
        for at in range(trait * vectors, (trait + 1) * vectors):
            value = spread_like(moved, 0.0)
            for column in range(count):
                value += get_column(mixed, at * count + column) * get_row(moved, positions[trait, column])
            put(product, at, value)


@kernel
def pull_back_mixed(mixed: Floats, positions: Ints, by_product: Floats, values: int) -> Floats:
    """Return the gradient in `moved`, given that in the product of `multiply_mixed`."""
    (traits, vectors, count, _), by_moved = mixed.shape, np.zeros((values, LANES))
    sums = aligned(count * lane_count(mixed)).view(mixed.dtype)
    for trait in range(traits):
        for column in range(count):
            put(sums, column, spread_like(mixed, 0.0))
        for at in range(trait * vectors, (trait + 1) * vectors):
            value = get(by_product, at)
            for column in range(count):
                add(sums, column, get_column(mixed, at * count + column) * value)
        for column in range(count):
            add(by_moved, positions[trait, column], fold(get(sums, column)))
    return by_moved
