"""One group's responses, prepared for passes that serve several chains at once."""

from typing import NamedTuple

import numpy as np

from simstudy.arrays import MISSING, Floats, Ints
from simstudy.compiled.lanes import LANES, aligned_empty, lanes_of
from simstudy.estimate.chain_kernels import BLOCK, visit_persons

CACHED_ROWS = 300
"""About as many bundles' rows as the first-level cache serves."""


class Visit(NamedTuple):
    log_likelihoods: Floats
    counts: Floats
    """Shaped (chains, rows, nodes)."""
    means: Floats
    """Shaped (powers, persons, chains)."""


class ChainPass:
    def __init__(self, rows: Ints, count: int) -> None:
        """`rows` has each response's row among the `count` of a table, or MISSING."""
        bundles, members = _bundles(np.where(rows == MISSING, count, rows), count)
        answered = members.min(axis=1)[bundles] < count
        self._starts, self._rows = np.append(0, answered.sum(axis=1).cumsum()), bundles[answered].astype(np.int32)
        self._members, self._count = np.ascontiguousarray(members, np.int32), count
        self._prepared_for: tuple[bytes, type] | None = None

    def visit(
        self, tables: Floats, weights: Floats, powers: Floats, slopes: Floats, dtype: type, counting: bool
    ) -> Visit:
        """`tables` are shaped (chains, rows, nodes) and are overwritten. For the rest see `visit_persons`."""
        if self._prepared_for != (weights.tobytes(), dtype):
            self._prepare(weights, dtype)
        counts = np.zeros(tables.shape if counting else (0, 0, 0))
        logs, means = np.log(tables, out=tables), np.empty((len(powers), len(self._starts) - 1, LANES))
        persons, lanes = (self._starts, self._rows, self._members), (_lanes(powers, dtype), self._memory)
        found = visit_persons(*persons, logs, self._log_weights, _lanes(slopes, dtype), *lanes, counts, means)
        return Visit(found, counts, means[..., : len(tables)])

    def _prepare(self, weights: Floats, dtype: type) -> None:
        depth = lanes_of(dtype) // LANES
        tiles, bundles = len(weights) // depth, len(self._members)
        sizes = np.cumsum([self._count + 1, tiles * bundles, tiles * bundles, (tiles + 1) * BLOCK])
        memory = aligned_empty((sizes[-1], depth, LANES), dtype)
        memory[: sizes[-2]] = 0.0
        self._memory = tuple(np.split(memory, sizes[:-1]))
        self._log_weights, self._prepared_for = _lanes(np.log(weights)[:, None], dtype), (weights.tobytes(), dtype)


def _lanes(array: Floats, dtype: type) -> Floats:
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
