"""The sampler's map and its pullback, for LANES chains at a time. Work arrays have a vector for each coordinate."""

import numpy as np

from simstudy.arrays import Bools, Floats, Ints
from simstudy.compiled import inlined, kernel
from simstudy.compiled.lanes import LANES, aligned, exp, get, put, spread

SIDE = 8
"""Of the squares of a matrix."""
OF_WARPED, OF_VALUE, OF_JACOBIAN = range(3)

Squares = tuple[Ints, Floats]
"""The squares of a matrix that are not all 0: their first rows and columns, and their entries."""
Splines = tuple[Floats, Floats, Bools]
"""For each bounded coordinate: the cubic pieces of its logit, shaped (pieces, 4); its lower end, its width and its
warped mode; and whether it is an SD."""


@kernel
def _zeros(count: int) -> Floats:
    """With room for the overhang of a square."""
    vectors = aligned((count + SIDE) * LANES)
    for at in range(count + SIDE):
        put(vectors, at, spread(0.0))
    return vectors.reshape(count + SIDE, LANES)


@inlined
def _add_product(matrix: Squares, transposed: bool, vectors: Floats, product: Floats) -> None:
    corners, entries = matrix
    for square in range(len(corners)):
        row, column = corners[square, int(transposed)], corners[square, int(not transposed)]
        given = (
            get(vectors, column), get(vectors, column + 1), get(vectors, column + 2), get(vectors, column + 3),
            get(vectors, column + 4), get(vectors, column + 5), get(vectors, column + 6), get(vectors, column + 7),
        )  # fmt: skip
        for down in range(SIDE):
            value = get(product, row + down)
            for across in range(SIDE):
                value += given[across] * (
                    entries[square, across, down] if transposed else entries[square, down, across]
                )
            put(product, row + down, value)


@inlined
def _follow_splines(splines: Splines, places: Floats, first: int, mapped: Floats, slopes: Floats, logs: Floats) -> None:
    """Map `places`, counted in pieces from the middle, into bounded ranges. Add the log Jacobians to `logs`.

    From `first` on, `mapped` gets the warped values less their modes, and then the values. `slopes`, shaped
    (3, coordinates, LANES), gets the derivatives of those two and of the log Jacobian.
    """
    pieces, ranges, is_sd = splines
    count = len(pieces)
    for at in range(count):
        for lane in range(LANES):
            place = places[at, lane] + pieces.shape[1] / 2
            piece = np.uint64(min(place, pieces.shape[1] - 1) if place > 0 else 0)
            t, c1, c2, c3 = place - piece, pieces[at, piece, 1], pieces[at, piece, 2], pieces[at, piece, 3]
            places[at, lane] = pieces[at, piece, 0] + t * (c1 + t * (c2 + t * c3))
            slopes[OF_VALUE, at, lane] = c1 + t * (2 * c2 + 3 * t * c3)
            slopes[OF_JACOBIAN, at, lane] = 2 * c2 + 6 * t * c3
    for at in range(count):
        slope, bend = get(slopes, OF_VALUE * count + at), get(slopes, OF_JACOBIAN * count + at)
        share = 1.0 / (1.0 + exp(-1.0 * get(places, at)))
        value, growth = ranges[at, 0] + ranges[at, 1] * share, share * (1.0 - share) * slope
        put(places, at, growth)
        put(mapped, first + at, value - ranges[at, 2])
        put(mapped, first + count + at, value)
        put(slopes, OF_WARPED * count + at, ranges[at, 1] * growth)
        put(slopes, OF_VALUE * count + at, ranges[at, 1] * growth)
        put(slopes, OF_JACOBIAN * count + at, (1.0 - 2.0 * share) * slope + bend / slope)
        for lane in range(LANES if is_sd[at] else 0):
            sd = mapped[first + count + at, lane]
            mapped[first + at, lane] = np.log1p(sd * sd) - ranges[at, 2]
            slopes[OF_WARPED, at, lane] *= 2 * sd / (1 + sd * sd)
    for lane in range(LANES):
        product = 1.0
        for at in range(count):
            product *= places[at, lane]
            if at == count - 1 or not 1e-100 < product < 1e100:
                logs[lane], product = logs[lane] + np.log(product), 1.0


@kernel
def map_forward(
    z: Floats,
    copula: Squares,
    splines: Splines,
    matrix: Squares,
    base: Floats,
    values: Floats,
    slopes: Floats,
    logs: Floats,
) -> None:
    """Fill a row of `values` for each column of `z`, and a row of `slopes` and of log Jacobians for every LANES."""
    size, count = len(z), len(splines[0])
    mapped, places, found = _zeros(size + count), _zeros(count), _zeros(len(base))
    for first in range(0, len(values), LANES):
        chains = min(LANES, len(values) - first)
        for at in range(size):
            for lane in range(chains):
                mapped[at, lane] = z[at, np.uint64(first + lane)]
        for at in range(size, size + count):
            put(mapped, at, spread(0.0))
            put(places, at - size, spread(0.0))
        _add_product(copula, False, mapped, places)
        _follow_splines(splines, places, size - count, mapped, slopes[first // LANES], logs[first // LANES])
        for at in range(len(base)):
            put(found, at, spread(base[at]))
        _add_product(matrix, False, mapped, found)
        for lane in range(chains):
            for at in range(len(base)):
                values[np.uint64(first + lane), at] = found[at, lane]


@kernel
def map_backward(by_value: Floats, copula: Squares, matrix: Squares, slopes: Floats, by_z: Floats) -> None:
    """Fill a column of `by_z` for each row of `by_value`, and add the gradient of the log Jacobian."""
    size, count = len(by_z), slopes.shape[2]
    for first in range(0, len(by_value), LANES):
        given, by_mapped, by_place = _zeros(by_value.shape[1]), _zeros(size + count), _zeros(count)
        chains, of_group = min(LANES, len(by_value) - first), slopes[first // LANES]
        for lane in range(chains):
            for at in range(by_value.shape[1]):
                given[at, lane] = by_value[np.uint64(first + lane), at]
        _add_product(matrix, True, given, by_mapped)
        for at in range(count):
            by_warped = get(by_mapped, size - count + at) * get(of_group, OF_WARPED * count + at)
            by_natural = get(by_mapped, size + at) * get(of_group, OF_VALUE * count + at)
            put(by_place, at, by_warped + by_natural + get(of_group, OF_JACOBIAN * count + at))
            put(by_mapped, size - count + at, spread(0.0))
        _add_product(copula, True, by_place, by_mapped)
        for at in range(size):
            for lane in range(chains):
                by_z[at, np.uint64(first + lane)] = by_mapped[at, lane]
