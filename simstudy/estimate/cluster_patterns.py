"""One data set, prepared for passes over a general trait and a specific trait for each cluster of items."""

import numpy as np

from simstudy.arrays import MISSING, Floats, Ints, Responses
from simstudy.compiled.lanes import aligned_empty
from simstudy.estimate import cluster_kernels as kernels
from simstudy.estimate.patterns import Patterns, Rows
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
        clusters = [np.flatnonzero(testlets == label) for label in range(1, self.testlets + 1)]
        clusters += list(np.flatnonzero(testlets == 0)[:, None])
        numbers = np.empty((len(responses), len(clusters)), np.int32)
        entries, lengths = [], []
        for cluster, items in enumerate(clusters):
            distinct, numbers[:, cluster] = distinct_rows(responses[:, items])
            entries.append((distinct + rows.first[items])[distinct != MISSING])
            lengths.append((distinct != MISSING).sum(axis=1))
        self._entries, self._starts = np.concatenate(entries), np.cumsum(np.concatenate([[0], *lengths]))
        self._outer = Patterns(
            Rows([(np.array([cluster]), len(each)) for cluster, each in enumerate(lengths)]), numbers
        )

    def expected_counts(self, table: Floats, grid: ProductGrid) -> tuple[float, Floats]:
        """Return the log-likelihood, and the posterior counts over the general trait and each item's specific one."""
        table = _aligned(table)
        scaled, sums = self._scaled_integrals(table, grid)
        log_likelihood, per_integral = self._outer.expected_counts(scaled, grid.general.weights)
        per_integral /= scaled * sums[:, None] + SMALLEST
        counts = aligned_empty(table.shape)
        counts[:] = 0.0
        kernels.share_counts(self._starts, self._entries, table, grid.specific.weights, per_integral, counts)
        return log_likelihood + float(self._outer.totals @ np.log(sums)), counts

    def log_likelihoods(self, table: Floats, grid: ProductGrid) -> Floats:
        """Return each person's."""
        scaled, sums = self._scaled_integrals(_aligned(table), grid)
        of_scaled = self._outer.posterior_means(scaled, grid.general.weights, scaled[:0])[0]
        return of_scaled + np.log(sums)[self._outer.responses + self._outer.rows.first].sum(axis=1)

    def posterior_moments(self, table: Floats, grid: ProductGrid, general: Floats) -> Floats:
        """Return each person's posterior means of the traits and then of their squares. `general` has its nodes."""
        table, weights, specific = _aligned(table), grid.specific.weights, grid.specific.nodes[0]
        scaled, sums = self._scaled_integrals(table, grid)
        weighted = [self._integrals(table, weights * specific**power) for power in (1, 2)]
        given_general = np.stack(weighted, axis=1) / (scaled * sums[:, None] + SMALLEST)[:, None]
        patterns = self._outer.responses + self._outer.rows.first
        moments = np.empty((len(patterns), 2, 1 + self.testlets))
        for first in range(0, len(patterns), PERSONS_AT_ONCE):
            persons = slice(first, first + PERSONS_AT_ONCE)
            posterior = self._outer.posteriors(scaled, grid.general.weights, persons=persons)
            posterior /= posterior.sum(axis=1, keepdims=True)
            moments[persons, :, 0] = posterior @ np.column_stack([general, general**2])
            for testlet in range(self.testlets):
                theirs = given_general[patterns[persons, testlet]]
                moments[persons, :, 1 + testlet] = np.einsum("ipq,iq->ip", theirs, posterior)
        return moments.reshape(len(patterns), -1)

    def _integrals(self, table: Floats, weights: Floats) -> Floats:
        integrals = aligned_empty((len(self._starts) - 1, table.shape[1] // len(weights)))
        kernels.integrate_specific(self._starts, self._entries, table, weights, integrals)
        return integrals

    def _scaled_integrals(self, table: Floats, grid: ProductGrid) -> tuple[Floats, Floats]:
        """Return each pattern's M over its sum, which keeps their products in range, and those sums."""
        integrals = self._integrals(table, grid.specific.weights)
        sums = integrals @ np.ones(integrals.shape[1]) + SMALLEST
        integrals *= 1 / sums[:, None]
        return integrals, sums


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


def _aligned(table: Floats) -> Floats:
    copy = aligned_empty(table.shape)
    copy[:] = table
    return copy
