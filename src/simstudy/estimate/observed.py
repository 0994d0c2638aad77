"""The observed information of the marginal posterior, by differencing its gradient."""

import numpy as np

from simstudy.arrays import Bools, Floats, Ints
from simstudy.estimate.climb import Climber
from simstudy.estimate.runaway import at_bounds
from simstudy.estimate.surface import STEP, Point, Surface


def covariance_at_peak(climber: Climber, runaway: Bools) -> Floats:
    held = at_bounds(climber)[0]
    with np.errstate(all="ignore"):
        information = observed_information(climber.objective, climber.point, np.flatnonzero(~held))
    return covariance_of_values(climber.objective, climber.point.free, information, held, runaway)


def observed_information(objective: Surface, point: Point, slots: Ints) -> Floats:
    information = np.empty((len(slots), len(slots)))
    for row, slot in enumerate(slots):
        free = point.free.copy()
        step = STEP if free[slot] + STEP < objective.upper[slot] else -STEP
        free[slot] += step
        information[row] = (point.gradient - objective.at(free).gradient)[slots] / step
    return (information + information.T) / 2


def covariance_of_values(surface: Surface, free: Floats, information: Floats, held: Bools, runaway: Bools) -> Floats:
    """Return the covariance of the values, given those `held` on a bound. It is NaN unless the point is a peak."""
    jacobian = (surface.coordinates.linear_map() * surface.coordinates.stretch(free))[:, ~held]
    # A faint ridge keeps an undetermined value from taking the other standard errors with it.
    only_runaway = ~jacobian[~runaway].any(axis=0)
    try:
        factor = np.linalg.cholesky(information + np.diag(1e-3 * only_runaway))
    except np.linalg.LinAlgError:
        return np.full((len(jacobian), len(jacobian)), np.nan)
    whitened = np.linalg.solve(factor, jacobian.T)
    return whitened.T @ whitened
