"""From every person's noise to their traits, and back with gradients, for all chains at once.

The letters are those of `joint_target`. A vector has a row for each of a few persons, and a lane for each chain.
The work goes through the persons one vector at a time, so that it stays in the fastest cache.
"""

from typing import NamedTuple

import numpy as np

from simstudy.arrays import Floats, Ints
from simstudy.compiled import inlined, kernel
from simstudy.compiled.lanes import LANES, add, aligned, fold, get, get_column, get_row, lane_count, put, spread_like

RUN = 16
"""So many vectors stay in the cache together."""


class Tuning(NamedTuple):
    """What is known of the persons at the peak, in whole vectors."""

    means: Floats
    """m, shaped (vectors, traits, lanes)."""
    factors: Floats
    """F, which is upper triangular, shaped (vectors, traits, traits, rows)."""
    pulls: Floats
    """The slopes of g in some values, shaped (vectors, traits, values of each, rows)."""
    positions: Ints
    """Of those values, shaped (traits, values of each)."""


@inlined
def _by_chain(matrices: Floats, transposed: bool, x: Floats, added: Floats, product: Floats) -> None:
    """product = added + matrices @ x. The matrices are shaped (traits, traits, chains), and x (traits, lanes)."""
    traits = len(x)
    for row in range(traits):
        value = get(added, row)
        for column in range(traits):
            value += get_row(matrices, column * traits + row if transposed else row * traits + column) * get(x, column)
        put(product, row, value)


@inlined
def _by_person(factors: Floats, transposed: bool, x: Floats, added: Floats, product: Floats) -> None:
    """The same with one vector's `factors`."""
    traits = len(x)
    for row in range(traits):
        value = get(added, row)
        for column in range(0 if transposed else row, row + 1 if transposed else traits):
            entry = column * traits + row if transposed else row * traits + column
            value += get_column(factors, entry) * get(x, column)
        put(product, row, value)


@inlined
def _add_outer(sums: Floats, x: Floats, y: Floats) -> None:
    for row in range(len(x)):
        value = get(x, row)
        for column in range(len(y)):
            add(sums, row * len(y) + column, value * get(y, column))


@inlined
def _take(persons: Floats, vector: int, x: Floats) -> None:
    """Copy one vector's part of what is shaped (traits, persons times chains). Lanes past the end get zeros."""
    first = vector * lane_count(x)
    for trait in range(len(x)):
        put(x, trait, spread_like(x, 0.0))
        for lane in range(np.uint64(min(lane_count(x), persons.shape[1] - first))):
            x[trait, lane] = persons[trait, np.uint64(first) + lane]


@inlined
def _give(x: Floats, vector: int, persons: Floats) -> None:
    first = vector * lane_count(x)
    for trait in range(len(x)):
        for lane in range(np.uint64(min(lane_count(x), persons.shape[1] - first))):
            persons[trait, np.uint64(first) + lane] = x[trait, lane]


@kernel
def _zeros(count: int, rows: int, like: Floats) -> Floats:
    """Shaped (count, rows, lanes)."""
    memory = aligned(count * rows * lane_count(like) * like.itemsize // 8)
    memory[:] = 0.0
    return memory.view(like.dtype).reshape(count, rows, lane_count(like))


@kernel
def place_persons(
    tuning: Tuning, moved: Floats, change: Floats, shrink: Floats, noise: Floats, kept: Floats, thetas: Floats
) -> None:
    """Find g = pulls @ moved + change @ m, and the traits m + K' F (w + F' K g).

    `moved` is shaped (values, chains), `noise` (traits, persons times chains) and `thetas` (traits, persons, chains).
    `kept` has two arrays like the means, which get g and F (w + F' K g).
    """
    (vectors, traits, count, _), work = tuning.pulls.shape, _zeros(3, len(noise), kept)
    zero, x, w = work[0], work[1], work[2]
    for vector in range(vectors):
        means, factors, pulled, whitened = (
            tuning.means[vector],
            tuning.factors[vector],
            kept[0, vector],
            kept[1, vector],
        )
        for trait in range(traits):
            value, first = spread_like(x, 0.0), (vector * traits + trait) * count
            for k in range(count):
                value += get_column(tuning.pulls, first + k) * get_row(moved, tuning.positions[trait, k])
            put(x, trait, value)
        _take(noise, vector, w)
        _by_chain(change, False, means, x, pulled)
        _by_chain(shrink, False, pulled, zero, x)
        _by_person(factors, True, x, w, w)
        _by_person(factors, False, w, zero, whitened)
        _by_chain(shrink, True, whitened, means, x)
        for trait in range(traits):
            put(thetas, trait * vectors + vector, get(x, trait))


@kernel
def pull_back_persons(
    tuning: Tuning,
    shrink: Floats,
    prior: Floats,
    kept: Floats,
    thetas: Floats,
    log_likelihoods: Floats,
    by_thetas: Floats,
    by_noise: Floats,
) -> tuple[Floats, Floats]:
    """Return each chain's sum of log L + theta' prior theta / 2, and three matrices for each chain.

    Those are the sum of theta theta', and the gradients in `shrink` and in `change`. The gradient in the noise goes
    to `by_noise`, and that in g takes the place of g in `kept`. `prior` is minus the inverse of the correlations.
    """
    vectors, traits, _ = tuning.means.shape
    work, sums, density = _zeros(5, traits, kept), _zeros(3, traits * traits, kept), np.zeros(LANES)
    zero, theta, by_theta, x, y = work[0], work[1], work[2], work[3], work[4]
    scatter, by_shrink, by_change = sums[0], sums[1], sums[2]
    for vector in range(vectors):
        means, factors, pulled, whitened = (
            tuning.means[vector],
            tuning.factors[vector],
            kept[0, vector],
            kept[1, vector],
        )
        for trait in range(traits):
            put(theta, trait, get(thetas, trait * vectors + vector))
        _by_chain(prior, False, theta, zero, x)
        level = get(log_likelihoods, vector)
        for trait in range(traits):
            level += 0.5 * get(x, trait) * get(theta, trait)
            put(by_theta, trait, get(by_thetas, trait * vectors + vector) + get(x, trait))
        add(density, 0, fold(level))
        _add_outer(scatter, theta, theta)
        _add_outer(by_shrink, whitened, by_theta)
        _by_chain(shrink, False, by_theta, zero, x)
        _by_person(factors, True, x, zero, y)
        _give(y, vector, by_noise)
        _by_person(factors, False, y, zero, x)
        _add_outer(by_shrink, x, pulled)
        _by_chain(shrink, True, x, zero, pulled)
        _add_outer(by_change, pulled, means)
    matrices = np.zeros((3, traits, traits, LANES))
    for entry in range(3 * traits * traits):
        add(matrices, entry, fold(get(sums, entry)))
    return density, np.ascontiguousarray(matrices.transpose(0, 3, 1, 2))


@kernel
def pull_back_moved(tuning: Tuning, by_pulled: Floats, values: int) -> Floats:
    """Return the gradient in the `moved` of `place_persons`, given that in g."""
    (vectors, traits, count, _), by_moved = tuning.pulls.shape, np.zeros((values, LANES))
    for first in range(0, vectors, RUN):
        for trait in range(traits):
            for k in range(count):
                value = spread_like(by_pulled, 0.0)
                for vector in range(first, min(first + RUN, vectors)):
                    at = vector * traits + trait
                    value += get_column(tuning.pulls, at * count + k) * get(by_pulled, at)
                add(by_moved, tuning.positions[trait, k], fold(value))
    return by_moved
