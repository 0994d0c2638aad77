"""One data set, prepared for passes over a general trait and a specific trait for each cluster of items."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from simstudy.arrays import MISSING, Floats, Ints, Responses
from simstudy.compiled.lanes import LANES, aligned_empty
from simstudy.estimate import cluster_kernels as kernels
from simstudy.estimate.patterns import Patterns, Rows
from simstudy.sparse import as_matrix
from simstudy.traits.clustered import ProductGrid

SMALLEST = 1e-300
PERSONS_AT_ONCE = 4096


class ClusterPatterns:
    """L = sum_q w_q prod_c M_c(q), where M_c(q) = sum_s v_s prod_j P_j(x_j | q, s) over the items j of cluster c.

    So two nested sums serve for any number of specific traits (Gibbons and Hedeker, 1992). M_c is worked out once for
    each pattern of the cluster's responses that occurs. For the outer sum, a cluster is then one item whose categories
    are those patterns. A `table` is shaped (rows, nodes of the grid).
    """

    def __init__(self, rows: Rows, testlets: Ints, responses: Responses) -> None:
        """`testlets` has each item's, from 1. An item with 0 forms a cluster by itself, after the others."""
        self.testlets = int(testlets.max())
        self.members = [np.flatnonzero(testlets == label) for label in range(1, self.testlets + 1)]
        self.members += list(np.flatnonzero(testlets == 0)[:, None])
        numbers = np.empty((len(responses), len(self.members)), np.int32)
        entries, lengths = [], []
        for cluster, items in enumerate(self.members):
            distinct, numbers[:, cluster] = distinct_rows(responses[:, items])
            entries.append((distinct + rows.first[items])[distinct != MISSING])
            lengths.append((distinct != MISSING).sum(axis=1))
        self._entries, self._starts = np.concatenate(entries), np.cumsum(np.concatenate([[0], *lengths]))
        self._outer = Patterns(
            Rows([(np.array([cluster]), len(each)) for cluster, each in enumerate(lengths)]), numbers
        )

    @property
    def count(self) -> int:
        """The patterns of all clusters."""
        return self._outer.rows.count

    @cached_property
    def of_persons(self) -> Ints:
        """Each person's pattern in each cluster, as a row of the `integrals`."""
        return as_matrix(self._outer.responses) + self._outer.rows.first

    def integrals(self, table: Floats, weights: Floats) -> Floats:
        """Return M under these weights of the specific trait, shaped (patterns, nodes of the general trait)."""
        integrals = aligned_empty((self.count, table.shape[1] // len(weights)))
        kernels.integrate_specific(self._starts, self._entries, aligned_table(table), weights, integrals)
        return integrals

    def outer_gradient(self, table: Floats, grid: ProductGrid) -> tuple[float, Floats]:
        """Return the log-likelihood, and its derivative in each M."""
        scaled, sums = self._scaled_integrals(table, grid)
        log_likelihood, counts = self._outer.expected_counts(scaled, grid.general.weights)
        counts /= scaled * sums[:, None] + SMALLEST
        return log_likelihood + float(self._outer.totals @ np.log(sums)), counts

    def expected_counts(self, table: Floats, grid: ProductGrid, outer_gradient: Floats) -> Floats:
        """Return the posterior counts over the general trait and each item's specific one."""
        counts = aligned_empty(table.shape)
        counts[:] = 0.0
        kernels.share_counts(
            self._starts, self._entries, aligned_table(table), grid.specific.weights, outer_gradient, counts
        )
        return counts

    def log_likelihoods(self, table: Floats, grid: ProductGrid) -> Floats:
        """Return each person's."""
        scaled, sums = self._scaled_integrals(table, grid)
        of_scaled = self._outer.posterior_means(scaled, grid.general.weights, scaled[:0])[0]
        return of_scaled + np.log(sums)[self.of_persons].sum(axis=1)

    def posteriors(self, table: Floats, grid: ProductGrid) -> Iterator[tuple[Ints, Floats]]:
        """Yield for some persons at a time their patterns, and their posteriors over the general trait."""
        scaled = self._scaled_integrals(table, grid)[0]
        for first in range(0, len(self.of_persons), PERSONS_AT_ONCE):
            persons = slice(first, first + PERSONS_AT_ONCE)
            posteriors = self._outer.posteriors(scaled, grid.general.weights, persons=persons)
            yield self.of_persons[persons], posteriors / posteriors.sum(axis=1, keepdims=True)

    def posterior_moments(self, table: Floats, grid: ProductGrid, general: Floats) -> Floats:
        """Return each person's posterior means of the traits and then of their squares. `general` has its nodes."""
        weights, specific = grid.specific.weights, grid.specific.nodes[0]
        plain, *weighted = (self.integrals(table, weights * specific**power) for power in (0, 1, 2))
        given_general = np.stack(weighted, axis=1) / (plain + SMALLEST)[:, None]
        pieces = []
        for patterns, posteriors in self.posteriors(table, grid):
            moments = np.empty((len(patterns), 2, 1 + self.testlets))
            moments[:, :, 0] = posteriors @ np.column_stack([general, general**2])
            of_specific = average_by_pattern(
                patterns[:, : self.testlets], np.full(self.testlets, 2), given_general, posteriors
            )
            moments[:, :, 1:] = of_specific.reshape(len(patterns), -1, 2).mT
            pieces.append(moments.reshape(len(patterns), -1))
        return np.concatenate(pieces)

    def _scaled_integrals(self, table: Floats, grid: ProductGrid) -> tuple[Floats, Floats]:
        """Return each pattern's M over its sum, which keeps their products in range, and those sums."""
        integrals = self.integrals(table, grid.specific.weights)
        sums = integrals @ np.ones(integrals.shape[1]) + SMALLEST
        integrals *= 1 / sums[:, None]
        return integrals, sums


def average_by_pattern(patterns: Ints, widths: Ints, functions: Floats, weights: Floats) -> Floats:
    """Return the sums over nodes of each person's `weights` times the `functions` of their `patterns`.

    The functions are shaped (patterns, functions, nodes), and each cluster has as many as its entry of `widths`.
    The result has a row for each person, with the clusters' sums side by side.
    """
    averages = np.empty((len(patterns), widths.sum()))
    kernels.average_functions(np.ascontiguousarray(patterns), widths, functions, weights, averages)
    return averages


def distinct_rows(responses: Responses) -> tuple[Responses, Ints]:
    """Return the distinct rows, and which of them each person has."""
    numbers, bound = np.zeros(len(responses), np.int64), 1
    for column in responses.T:
        radix = int(column.max()) + 2
        if bound * radix >= 2**62:
            numbers, bound = np.unique(numbers, return_inverse=True)[1], len(responses)
        numbers, bound = numbers * radix + column + 1, bound * radix
    _, firsts, inverse = np.unique(numbers, return_index=True, return_inverse=True)
    return responses[firsts], inverse


def aligned_table(table: Floats) -> Floats:
    """The kernels read an aligned table a third faster."""
    if table.flags.c_contiguous and not table.ctypes.data % (8 * LANES):
        return table
    copy = aligned_empty(table.shape)
    copy[:] = table
    return copy
