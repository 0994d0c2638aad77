"""The observed information of a bifactor or testlet model's items, by Louis's (1982) formula with clusters as items.

Let M_c be the probability of a person's responses to cluster c given the general trait, m_c the gradient of its
logarithm, and E that person's posterior mean. Summed over persons, the block of two clusters is -Cov(m_c, m_k), and
that of one cluster is E(m_c) E(m_c)' - E(M_c'' / M_c).
"""

from collections.abc import Iterator

import numpy as np

from simstudy.arrays import Floats, Ints
from simstudy.estimate.cluster_likelihood import ClusterGroup, ClusterLikelihood
from simstudy.estimate.cluster_patterns import SMALLEST, average_by_pattern
from simstudy.estimate.objective import STEP
from simstudy.estimate.parameter_table import FIXED
from simstudy.model.bound import Part

MOST_FLOATS = 2**25
"""For m of all patterns at all nodes."""
NEGLIGIBLE_SHARE = 1e-4
"""Of the variance of m. The first degree of polynomials that explains no more is the last to be used."""


def cluster_information(likelihood: ClusterLikelihood, free: Floats) -> tuple[Floats, list[int]]:
    """Return a matrix over the free coordinates without the priors, and the coordinates that it leaves at 0.

    Those are the ones that belong to no single cluster, such as a common slope or a trait's variance.
    """
    count = len(free)
    by_group = [_slots_by_cluster(likelihood, group) for group in range(len(likelihood.groups))]
    in_any_group = [np.unique(np.concatenate(slots)) for slots in zip(*by_group, strict=True)]
    clusters_of_slot = np.bincount(np.concatenate(in_any_group), minlength=count)
    information = np.zeros((count, count))
    for group, slots in enumerate(by_group):
        slots = [of_cluster[clusters_of_slot[of_cluster] == 1] for of_cluster in slots]
        every = np.concatenate(slots)
        for persons in _pieces(likelihood, group, slots) if len(every) else ():
            information[np.ix_(every, every)] += _information(likelihood, group, persons, free, slots)
    return information, np.flatnonzero(clusters_of_slot != 1).tolist()


def _slots_by_cluster(likelihood: ClusterLikelihood, group: int) -> list[Ints]:
    of_item = {
        item: slots
        for chart in likelihood.parameters.charts
        if chart.group == group and isinstance(chart.part, Part)
        for item, slots in zip(chart.part.items.tolist(), chart.slots, strict=True)
    }
    members = likelihood.cluster_groups[group].clusters.members
    return [np.setdiff1d(np.concatenate([of_item[item] for item in items]), FIXED) for items in members]


def _pieces(likelihood: ClusterLikelihood, group: int, slots: list[Ints]) -> Iterator[ClusterGroup]:
    """Yield the group, in pieces if its patterns are too many."""
    whole = likelihood.cluster_groups[group]
    most_patterns = MOST_FLOATS // (max(map(len, slots)) * likelihood.grid.points[0])
    if whole.clusters.count <= most_patterns:
        yield whole
        return
    responses, step = likelihood.data.responses[likelihood.data.members[group]], max(most_patterns // len(slots), 64)
    for first in range(0, len(responses), step):
        yield ClusterGroup(likelihood.bound_model, responses[first : first + step])


def _information(
    likelihood: ClusterLikelihood, group: int, persons: ClusterGroup, free: Floats, slots: list[Ints]
) -> Floats:
    """Return the matrix of some `persons` of a group, over the clusters' `slots` side by side."""
    parameters, grid = likelihood.parameters, likelihood.grid
    values = parameters.by_group(parameters.values(free))[group]
    table = persons.table(values, likelihood.bound_model.quadrature(values, grid).nodes)
    held = persons.holding(persons.clusters.outer_gradient(table, grid)[1])
    slopes, bends = _derivatives(likelihood, group, held, free, slots)

    widths = np.array([*map(len, slots)])
    blocks = [slice(end - width, end) for end, width in zip(np.cumsum(widths), widths, strict=True)]
    within = [-bends[:width, block] for block, width in zip(blocks, widths, strict=True)]
    information = np.zeros((widths.sum(), widths.sum()))
    for patterns, posteriors in persons.clusters.posteriors(table, grid):
        information -= _covariance(patterns, widths, slopes, posteriors, grid.general.nodes[0])
        means = average_by_pattern(patterns, widths, slopes, posteriors)
        for block, matrix in zip(blocks, within, strict=True):
            matrix += means[:, block].T @ means[:, block]
    for block, matrix in zip(blocks, within, strict=True):
        information[block, block] = (matrix + matrix.T) / 2
    return information


def _derivatives(
    likelihood: ClusterLikelihood, group: int, held: ClusterGroup, free: Floats, slots: list[Ints]
) -> tuple[Floats, Floats]:
    """Return m, shaped (patterns, columns, nodes), and the sums of E(M'' / M), shaped (columns, slots).

    Both come from differences. Clusters are independent, so one nudge serves the same column of all. The group is
    `held` at its outer gradient, so that its own gradient is the sum of M' / M over the present posteriors.
    """
    parameters, grid = likelihood.parameters, likelihood.grid

    def integrals_and_gradient(free: Floats) -> tuple[Floats, Floats]:
        gradient = np.zeros(parameters.size)
        values = parameters.by_group(parameters.values(free))[group]
        table = held.expect(values, grid, parameters.by_group(gradient)[group], moves_traits=False).table
        return held.clusters.integrals(table, grid.specific.weights), parameters.gradient(gradient, free)

    columns, every = max(map(len, slots)), np.concatenate(slots)
    integrals, gradient = integrals_and_gradient(free)
    slopes, bends = np.empty((len(integrals), columns, integrals.shape[1])), np.empty((columns, len(every)))
    for column in range(columns):
        nudged = free.copy()
        nudged[[of_cluster[column] for of_cluster in slots if column < len(of_cluster)]] += STEP
        moved, moved_gradient = integrals_and_gradient(nudged)
        slopes[:, column] = (moved - integrals) / (STEP * integrals + SMALLEST)
        bends[column] = (moved_gradient - gradient)[every] / STEP
    return slopes, bends


def _covariance(patterns: Ints, widths: Ints, slopes: Floats, posteriors: Floats, nodes: Floats) -> Floats:
    """Return the sum over persons of the posterior covariance of the `slopes` of their patterns.

    It is the sum of E(m p) E(m p)' over the polynomials p of degree 1, 2, ... that are orthonormal under the person's
    posterior. A posterior is narrow and m is smooth, so few are needed.
    """
    covariance = np.zeros((widths.sum(), widths.sum()))
    for polynomials in _orthonormal_polynomials(posteriors, nodes):
        coefficients = average_by_pattern(patterns, widths, slopes, polynomials * posteriors)
        covariance += (term := coefficients.T @ coefficients)
        if np.mean(np.diag(term) / (np.diag(covariance) + SMALLEST)) < NEGLIGIBLE_SHARE:
            break
    return covariance


def _orthonormal_polynomials(posteriors: Floats, nodes: Floats) -> Iterator[Floats]:
    """Yield those of degree 1, 2, ... at the nodes, with a row for each person, by the three-term recurrence."""
    before, current, norm = np.zeros_like(posteriors), np.ones_like(posteriors), np.zeros((len(posteriors), 1))
    for _ in range(len(nodes) // 2):
        centre = (posteriors * current**2) @ nodes
        following = (nodes - centre[:, None]) * current - norm * before
        norm = np.sqrt(np.vecdot(posteriors, following**2))[:, None]
        # A posterior on a few nodes has no more polynomials than those.
        before, current = current, following / np.where(norm > 1e-6, norm, np.inf)
        yield current
