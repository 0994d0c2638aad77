"""Estimates that have no finite optimum: hold them at their bounds and say which they are."""

import numpy as np

from simstudy.arrays import Bools, Floats
from simstudy.estimate.optimizer import Optimizer
from simstudy.estimate.parameter_table import FIXED
from simstudy.estimate.runaway_kernels import is_ample

LARGEST_SE = 100.0
"""Beyond this, with the traits taken as known, the data are silent about a value."""
TIED = 0.05
"""A value that would move this far if a bound were one unit wider depends on that bound."""
RIDGE = 1e-9


def at_bounds(optimizer: Optimizer) -> tuple[Bools, Bools]:
    """Return which coordinates are on a bound, and which of those are on one that merely stops them."""
    objective, free = optimizer.objective, optimizer.point.free
    return (free <= objective.lower) | (free >= objective.upper), _stopped(optimizer)


def _stopped(optimizer: Optimizer) -> Bools:
    (lower, upper), free = optimizer.objective.parameters.stops, optimizer.point.free
    return (free <= lower) | (free >= upper)


def _inverse_information(optimizer: Optimizer, held: Bools) -> Floats:
    """Invert each block's information over its movable coordinates; the rest of the inverse is zero."""
    blocks = optimizer.objective.blocks
    movable = (blocks != FIXED) & ~held[blocks]
    pairs = movable[:, :, None] & movable[:, None, :]
    diagonal = np.where(movable, RIDGE, 1.0)[:, :, None] * np.eye(blocks.shape[1])
    return np.linalg.inv(optimizer.information * pairs * (1 + 1e-13 * np.eye(blocks.shape[1])) + diagonal) * pairs


def any_runaway(optimizer: Optimizer) -> bool:
    """A quick check, which spares most fits the rest: is a coordinate stopped by a bound, or hardly determined?"""
    if np.count_nonzero(_stopped(optimizer)):
        return True
    smallest = 100 / LARGEST_SE**2
    if is_ample(optimizer.information, optimizer.objective.blocks, smallest):
        return False
    return bool(_inverse_information(optimizer, at_bounds(optimizer)[0]).max() > 1 / smallest)


def hasten_to_bounds(optimizer: Optimizer) -> bool:
    """Move the estimates that are creeping along a flat tail to their bounds. Return whether any moved."""
    objective = optimizer.objective
    optimizer.refresh()
    inverse = _inverse_information(optimizer, at_bounds(optimizer)[0])
    moved = False
    for block in np.flatnonzero(inverse.max(axis=(1, 2)) > LARGEST_SE**2):
        slots, point = objective.blocks[block], optimizer.point
        direction = (inverse[block] @ point.gradient[slots])[slots != FIXED]
        slots = slots[slots != FIXED]
        room = np.where(direction > 0, objective.upper[slots], objective.lower[slots]) - point.free[slots]
        length = np.abs(room[direction != 0] / direction[direction != 0]).min(initial=np.inf)
        if not 0 < length < np.inf:
            continue
        free = point.free.copy()
        free[slots] += (1 + 1e-9) * length * direction
        candidate = objective.at(objective.clip(free))
        if candidate.log_posterior > point.log_posterior - 1e-7:
            optimizer.point, moved = candidate, True
    return moved


def flag_runaways(optimizer: Optimizer) -> Bools:
    """Return which values are on a bound, depend on one, or are not determined by the data."""
    parameters = optimizer.objective.parameters
    if not any_runaway(optimizer):
        return np.zeros(parameters.size, bool)
    optimizer.refresh()
    held, stopped = at_bounds(optimizer)
    inverses = _inverse_information(optimizer, held)
    responses = np.eye(inverses.shape[1]) - inverses @ optimizer.information
    flags = []
    for chart in parameters.charts:
        inverse, response = (parameters.blocks.of_chart(chart, each) for each in (inverses, responses))
        is_stopped = stopped[chart.slots] & (chart.slots != FIXED)
        tied = (np.abs(chart.basis @ response) * is_stopped[:, None]).max(axis=2) > TIED
        # A shared value has a block to itself, but all the values of its items depend on it.
        tied |= (is_stopped & chart.columns.shared).any(axis=1, keepdims=True)
        variance = ((chart.basis @ inverse) * chart.basis).sum(axis=2)
        flags.append((tied | (variance > LARGEST_SE**2)).ravel())
    return np.concatenate(flags) & ~parameters.labels.fixed
