"""One group's responses, prepared for passes that serve several chains at once."""

from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from simstudy.arrays import MISSING, Floats, Ints
from simstudy.compiled.lanes import LANES, aligned_empty, lanes_of
from simstudy.estimate.chain_kernels import BLOCK, visit_persons

CACHED_ROWS = 300
"""About as many bundles' rows as the first-level cache serves."""
NO_POWERS, NO_SLOPES = np.empty((0, 0, LANES)), np.empty((0, LANES))


class Visit(NamedTuple):
    """The last axis of each has the LANES chains."""

    log_likelihoods: Floats
    counts: Floats
    """Shaped like the logarithms of the tables."""
    means: Floats
    """Shaped (powers, persons, chains)."""


class ChainPass:
    def __init__(self, rows: Ints, count: int, copies: Ints) -> None:
        """`rows` has each response's row among the `count` of a table, or MISSING. A person stands for `copies`."""
        bundles, members = _bundles(np.where(rows == MISSING, count, rows), count)
        answered = members.min(axis=1)[bundles] < count
        self._starts, self._rows = np.append(0, answered.sum(axis=1).cumsum()), bundles[answered].astype(np.int32)
        self._members, self._copies = np.ascontiguousarray(members, np.int32), copies
        self._prepared_for: tuple[bytes, np.dtype] | None = None

    def visit(
        self, logs: Floats, weights: Floats, counting: bool, powers: Floats = NO_POWERS, slopes: Floats = NO_SLOPES
    ) -> Visit:
        """`logs` set the precision. For the shapes, see `visit_persons`."""
        dtype = logs.dtype
        if self._prepared_for != (weights.tobytes(), dtype):
            self._prepare(weights, dtype)
        counts = np.zeros(logs.shape if counting else (0, 0, 0), dtype)
        means = np.empty((len(powers), len(self._copies), LANES))
        persons = self._starts, self._rows, self._copies, self._members
        terms = logs, self._log_weights, slopes.astype(dtype, copy=False), powers.astype(dtype, copy=False)
        return Visit(visit_persons(*persons, *terms, self._memory, counts, means), counts, means)

    def _prepare(self, weights: Floats, dtype: np.dtype) -> None:
        depth = lanes_of(dtype) // LANES
        tiles, bundles = len(weights) // depth, len(self._members)
        sizes = tiles * bundles, tiles * bundles, tiles * BLOCK, BLOCK
        self._memory = tuple(aligned_empty((size, depth, LANES), dtype) for size in sizes)
        self._memory[1][:] = 0.0
        self._log_weights = every_lane(np.log(weights)[:, None], dtype)
        self._prepared_for = weights.tobytes(), dtype


def every_lane(array: Floats, dtype: DTypeLike = float) -> Floats:
    """Fill the lanes beyond the last axis with its last entry."""
    full = array if array.shape[-1] == LANES else array.take(np.arange(LANES), axis=-1, mode="clip")
    return np.ascontiguousarray(full, dtype)


def _bundles(rows: Ints, count: int) -> tuple[Ints, Ints]:
    """Merge pairs of columns while that saves work. Return the persons' rows of bundles, and each row's members.

    The last row has no members, which are written as `count`.
    """

    def cost(rows: Ints, members: Ints) -> float:
        return (members.min(axis=1)[rows] < count).sum() * (1 + (len(members) > CACHED_ROWS) / 2) + 2 * members.size

    members = np.arange(count + 1)[:, None]
    while rows.shape[1] > 1:
        padded = np.pad(rows, ((0, 0), (0, rows.shape[1] % 2)), constant_values=len(members) - 1)
        pairs, merged = np.unique(padded[:, ::2] * len(members) + padded[:, 1::2], return_inverse=True)
        joined = np.hstack([members[side] for side in np.divmod(pairs, len(members))])
        larger = merged.reshape(len(rows), -1), np.pad(joined, ((0, 1), (0, 0)), constant_values=count)
        if cost(*larger) > cost(rows, members):
            break
        rows, members = larger
    return rows, members
