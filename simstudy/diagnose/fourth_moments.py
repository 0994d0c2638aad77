"""Weighted sums over points of the products of several rows of a table."""

import numpy as np

from simstudy.arrays import Bools, Floats, Ints
from simstudy.diagnose.moment_kernels import FourthMoments, multiply_pairs

POINTS_AT_ONCE = 1024
FACTORS_AT_ONCE = 4
PAIRS_AT_ONCE = 512


def fourth_moments(factors: Floats, weights: Floats | Ints, wanted: Bools) -> FourthMoments:
    """Multiply every two `wanted` pairs of `factors`, which are shaped (factors, points) and set the precision.

    The order of four factors does not matter. So if most pairs are wanted, each need only meet the pairs of later
    factors, which is a third of the work.
    """
    in_order = bool(wanted.mean() > 0.6)
    columns = rows = _listed(wanted | in_order)
    if in_order:
        rows = columns.take(np.argsort(columns[1], kind="stable"), axis=1)
        firsts = np.arange(0, len(factors), FACTORS_AT_ONCE)
        row_starts, column_starts = np.searchsorted(rows[1], firsts), np.searchsorted(columns[0], firsts)
    else:
        row_starts = column_starts = np.arange(0, rows.shape[1], PAIRS_AT_ONCE)
    sums = np.zeros((rows.shape[1],) * 2, factors.dtype)
    for points in _slices(factors):
        piece = factors[:, points].copy()
        weighted = piece * weights[points].astype(factors.dtype)
        left, right = multiply_pairs(weighted, piece, *rows), multiply_pairs(piece, piece, *columns)
        for start, stop, later in zip(row_starts, [*row_starts[1:], None], column_starts, strict=False):
            sums[start:stop, later:] += left[start:stop] @ right[later:].T
    return FourthMoments(sums, _numbers(rows, len(factors)), _numbers(columns, len(factors)), in_order)


def third_moments(factors: Floats, weights: Floats, wanted: Bools) -> tuple[Floats, Ints]:
    """Multiply each row of `weights` by each `wanted` pair of `factors`. Return the sums, and each pair's column."""
    pairs = _listed(wanted)
    sums = np.zeros((len(weights), pairs.shape[1]), factors.dtype)
    for points in _slices(factors):
        piece = factors[:, points].copy()
        sums += weights[:, points].astype(factors.dtype) @ multiply_pairs(piece, piece, *pairs).T
    return sums, _numbers(pairs, len(factors))


def _slices(factors: Floats) -> list[slice]:
    return [slice(start, start + POINTS_AT_ONCE) for start in range(0, factors.shape[1], POINTS_AT_ONCE)]


def _listed(wanted: Bools) -> Ints:
    return np.argwhere(np.triu(wanted)).T.copy()


def _numbers(pairs: Ints, factors: int) -> Ints:
    numbers = np.full((factors, factors), -1)
    numbers[pairs[0], pairs[1]] = numbers[pairs[1], pairs[0]] = np.arange(pairs.shape[1])
    return numbers
