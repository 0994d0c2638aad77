"""The observed information of items' parameters on a grid, from one pass over the persons (Louis, 1982).

Let s_j be the gradient of log P_j(x_j | theta) in item j's parameters, and E a person's posterior mean. The block of
items j and k is the sum over persons of E(s_j) E(s_k)' - E(s_j s_k'). For j = k, E(P_j'' / P_j) takes the place of the
second term.
"""

from collections.abc import Callable, Iterator

import numpy as np

from simstudy.arrays import Floats, Ints
from simstudy.estimate import louis_kernels as kernels
from simstudy.estimate.factor_kernels import add_transpose
from simstudy.estimate.grid_likelihood import (
    GridLikelihood,
)
from simstudy.estimate.louis_factors import Factors
from simstudy.estimate.louis_pairs import Departures
from simstudy.estimate.louis_plans import PERSONS_AT_ONCE, everybody, plans
from simstudy.estimate.louis_slopes import Derivatives, alike_slopes, centred, item_derivatives
from simstudy.estimate.objective import Point
from simstudy.sparse import of_items

FLOATS_AT_ONCE = 2**23


def item_information(likelihood: GridLikelihood, point: Point) -> tuple[Floats | None, list[int]]:
    """Return a matrix over the free coordinates, and the items' slots in which the formula would lose its precision.

    It lacks their rows and columns, those of the traits' distribution, and the priors. It is None where the formula
    does not apply.
    """
    count, steep_slots = likelihood.parameters.count, []
    half = np.zeros((count + 1, count + 1))  # FIXED slots write to the last row and column.
    for group in range(len(likelihood.groups)):
        derivatives = item_derivatives(likelihood, point, group)
        if derivatives is None:
            return None, []
        steep_slots += derivatives.steep_slots
        item_blocks = _add_covariances(likelihood, point, group, derivatives, half)
        np.add.at(half, (derivatives.slots[:, :, None], derivatives.slots[:, None]), item_blocks / 2)
    information = np.empty((count, count))
    add_transpose(half, -1.0, information)
    return information, steep_slots


def item_gradients(likelihood: GridLikelihood, point: Point, group: int) -> tuple[Floats, Ints, list[int]] | None:
    """Return E(s) with a row for each person of a group, the slot of each column, and the steep slots as above."""
    derivatives = item_derivatives(likelihood, point, group)
    if derivatives is None:
        return None
    patterns, posteriors = likelihood.groups[group].patterns, _posteriors(likelihood, point, group)
    persons, items = everybody(patterns)
    gradients = [
        Departures(of_items(patterns.responses, some, items), derivatives, items).gradients(of_some)
        for some, of_some in posteriors(persons, derivatives.slots.size)
    ]
    return np.vstack(gradients), derivatives.slots.ravel(), derivatives.steep_slots


def by_slots(matrix: Floats, slots: Ints, count: int) -> Floats:
    """Add up the rows, and the columns, that have the same slot. Those that are FIXED are left out."""
    sums = np.zeros((count + 1, count + 1))
    kernels.add_at_slots(np.ascontiguousarray(matrix), slots, 1.0, sums)
    return sums[:count, :count]


def _add_covariances(
    likelihood: GridLikelihood, point: Point, group: int, derivatives: Derivatives, half: Floats
) -> Floats:
    """Add to `half` a matrix that with its transpose makes the sum of E(s s') - E(s) E(s)'.

    Return what the block of each item with itself has beyond that: the bends, less its E(s s').
    """
    patterns, posteriors = likelihood.groups[group].patterns, _posteriors(likelihood, point, group)
    counts, alike = point.kept[group].counts, alike_slopes(derivatives, patterns.rows)
    found = plans(patterns, derivatives, int((~alike).any(axis=0).sum()), likelihood.bound_model.trait_count)
    plan = min(found, key=lambda plan: plan.nanoseconds)
    if plan.by_pairs:
        derivatives = centred(derivatives, patterns.rows, counts, alike)
        item_blocks = derivatives.bends
        for persons, items in plan.booklets:
            for some, of_some in posteriors(persons, derivatives.slots[items].size):
                departures = Departures(of_items(patterns.responses, some, items), derivatives, items)
                item_blocks[items] += departures.add_covariances(of_some, half)
        return item_blocks
    factors = Factors(patterns, derivatives, counts)
    for persons, items in plan.booklets or [everybody(patterns)]:
        for some, of_some in posteriors(persons, 0):
            if plan.booklets:
                factors.add_together(some, of_some, items, half)
            else:
                factors.add_one_by_one(some, of_some, half)
    return derivatives.bends - factors.squares


def _posteriors(
    likelihood: GridLikelihood, point: Point, group: int
) -> Callable[[Ints, int], Iterator[tuple[Ints, Floats]]]:
    """Return a function that yields some of the persons at a time with their posteriors, given the floats of each."""
    parameters, of_group, grid = likelihood.parameters, likelihood.groups[group], likelihood.grid
    values = parameters.by_group(parameters.values(point.free))[group]
    weights, tilt = likelihood.bound_model.quadrature(values, grid).weights, of_group.tilt(values, grid)

    def in_pieces(persons: Ints, floats: int) -> Iterator[tuple[Ints, Floats]]:
        step = min(PERSONS_AT_ONCE, FLOATS_AT_ONCE // max(len(weights), floats))
        for first in range(0, len(persons), step):
            some = persons[first : first + step]
            yield some, of_group.patterns.posteriors(point.kept[group].table, weights, tilt, some)

    return in_pieces
