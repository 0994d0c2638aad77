"""Estimates that have no finite optimum: hold them at their bounds and say which they are."""

import numpy as np

from simstudy.arrays import Bools, Floats
from simstudy.estimate.climb import Climber
from simstudy.estimate.coordinates import FIXED

LARGEST_SE = 100.0
"""Beyond this, with the traits taken as known, the data are silent about a value."""
TIED = 0.05
"""A value that would move this far if a bound were one unit wider depends on that bound."""
RIDGE = 1e-9


def at_bounds(climber: Climber) -> tuple[Bools, Bools]:
    """Return which coordinates are on a bound, and which of those are on one that merely stops them."""
    coordinates, free = climber.objective.coordinates, climber.point.free
    stopped = ((free >= coordinates.upper) & ~coordinates.natural_upper) | (
        (free <= coordinates.lower) & ~coordinates.natural_lower
    )
    return (free <= climber.objective.lower) | (free >= climber.objective.upper), stopped


def _inverse_information(climber: Climber, held: Bools) -> Floats:
    """Invert each group's information over its movable coordinates; the rest of the inverse is zero."""
    groups = climber.objective.groups
    movable = (groups != FIXED) & ~held[groups]
    pairs = movable[:, :, None] & movable[:, None, :]
    diagonal = np.where(movable, RIDGE, 1.0)[:, :, None] * np.eye(groups.shape[1])
    return np.linalg.inv(climber.information * pairs * (1 + 1e-13 * np.eye(groups.shape[1])) + diagonal) * pairs


def any_runaway(climber: Climber) -> bool:
    held, stopped = at_bounds(climber)
    return bool(stopped.any() or _inverse_information(climber, held).max() > LARGEST_SE**2 / 100)


def hasten_to_bounds(climber: Climber) -> bool:
    """Move the estimates that are creeping along a flat tail to their bounds. Return whether any moved."""
    objective = climber.objective
    climber.refresh()
    inverse = _inverse_information(climber, at_bounds(climber)[0])
    moved = False
    for group in np.flatnonzero(inverse.max(axis=(1, 2)) > LARGEST_SE**2):
        slots, point = objective.groups[group], climber.point
        direction = (inverse[group] @ point.gradient[slots])[slots != FIXED]
        slots = slots[slots != FIXED]
        room = np.where(direction > 0, objective.upper[slots], objective.lower[slots]) - point.free[slots]
        length = np.abs(room[direction != 0] / direction[direction != 0]).min(initial=np.inf)
        if not 0 < length < np.inf:
            continue
        free = point.free.copy()
        free[slots] += (1 + 1e-9) * length * direction
        candidate = objective.at(objective.clip(free))
        if candidate.height > point.height - 1e-7:
            climber.point, moved = candidate, True
    return moved


def flag_runaways(climber: Climber) -> Bools:
    """Return which values are on a bound, depend on one, or are not determined by the data."""
    coordinates = climber.objective.coordinates
    if not any_runaway(climber):
        return np.zeros(coordinates.form.size, bool)
    climber.refresh()
    held, stopped = at_bounds(climber)
    inverses = _inverse_information(climber, held)
    flags = []
    for chart in coordinates.charts:
        width = chart.slots.shape[1]
        inverse = inverses[chart.groups, :width, :width]
        response = np.eye(width) - inverse @ climber.information[chart.groups, :width, :width]
        tied = np.abs(chart.basis @ response) * (stopped[chart.slots] & (chart.slots != FIXED))[:, None]
        variance = ((chart.basis @ inverse) * chart.basis).sum(axis=2)
        flags.append(((tied.max(axis=2) > TIED) | (variance > LARGEST_SE**2)).ravel())
    return np.concatenate(flags)
