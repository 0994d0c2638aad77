"""Estimates that have no finite optimum: hold them at their bounds and say which they are."""

import numpy as np

from simstudy.arrays import Bools, Floats
from simstudy.estimate.optimizer import Optimizer
from simstudy.estimate.parameter_table import FIXED

LARGEST_SE = 100.0
"""Beyond this, with the traits taken as known, the data are silent about a value."""
TIED = 0.05
"""A value that would move this far if a bound were one unit wider depends on that bound."""
RIDGE = 1e-9


def at_bounds(optimizer: Optimizer) -> tuple[Bools, Bools]:
    """Return which coordinates are on a bound, and which of those are on one that merely stops them."""
    coordinates, free = optimizer.objective.coordinates, optimizer.point.free
    stopped = ((free >= coordinates.upper) & ~coordinates.natural_upper) | (
        (free <= coordinates.lower) & ~coordinates.natural_lower
    )
    return (free <= optimizer.objective.lower) | (free >= optimizer.objective.upper), stopped


def _inverse_information(optimizer: Optimizer, held: Bools) -> Floats:
    """Invert each group's information over its movable coordinates; the rest of the inverse is zero."""
    groups = optimizer.objective.groups
    movable = (groups != FIXED) & ~held[groups]
    pairs = movable[:, :, None] & movable[:, None, :]
    diagonal = np.where(movable, RIDGE, 1.0)[:, :, None] * np.eye(groups.shape[1])
    return np.linalg.inv(optimizer.information * pairs * (1 + 1e-13 * np.eye(groups.shape[1])) + diagonal) * pairs


def any_runaway(optimizer: Optimizer) -> bool:
    held, stopped = at_bounds(optimizer)
    return bool(stopped.any() or _inverse_information(optimizer, held).max() > LARGEST_SE**2 / 100)


def hasten_to_bounds(optimizer: Optimizer) -> bool:
    """Move the estimates that are creeping along a flat tail to their bounds. Return whether any moved."""
    objective = optimizer.objective
    optimizer.refresh()
    inverse = _inverse_information(optimizer, at_bounds(optimizer)[0])
    moved = False
    for group in np.flatnonzero(inverse.max(axis=(1, 2)) > LARGEST_SE**2):
        slots, point = objective.groups[group], optimizer.point
        direction = (inverse[group] @ point.gradient[slots])[slots != FIXED]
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
    coordinates = optimizer.objective.coordinates
    if not any_runaway(optimizer):
        return np.zeros(coordinates.bound_model.size, bool)
    optimizer.refresh()
    held, stopped = at_bounds(optimizer)
    inverses = _inverse_information(optimizer, held)
    flags = []
    for chart in coordinates.charts:
        width = chart.slots.shape[1]
        inverse = inverses[chart.groups, :width, :width]
        response = np.eye(width) - inverse @ optimizer.information[chart.groups, :width, :width]
        tied = np.abs(chart.basis @ response) * (stopped[chart.slots] & (chart.slots != FIXED))[:, None]
        variance = ((chart.basis @ inverse) * chart.basis).sum(axis=2)
        flags.append(((tied.max(axis=2) > TIED) | (variance > LARGEST_SE**2)).ravel())
    return np.concatenate(flags)
