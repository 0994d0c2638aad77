"""The observed information of the marginal posterior, by differencing its gradient."""

import numpy as np

from simstudy.arrays import Bools, Floats, Ints
from simstudy.estimate.objective import STEP, Objective, Point


def observed_information(objective: Objective, point: Point, slots: Ints) -> Floats:
    information = np.empty((len(slots), len(slots)))
    for row, slot in enumerate(slots):
        free = point.free.copy()
        step = STEP if free[slot] + STEP < objective.upper[slot] else -STEP
        free[slot] += step
        information[row] = (point.gradient - objective.at(free).gradient)[slots] / step
    return (information + information.T) / 2


def value_covariance(objective: Objective, point: Point, held: Bools, runaway: Bools) -> Floats:
    """Return the covariance of the values, given those on a bound. It is NaN unless the point is a peak."""
    coordinates = objective.coordinates
    slots = np.flatnonzero(~held)
    information = observed_information(objective, point, slots)
    jacobian = coordinates.jacobian()[:, slots]
    # A faint ridge keeps an undetermined value from taking the other standard errors with it.
    only_runaway = ~jacobian[~runaway].any(axis=0)
    information[np.diag_indices(len(slots))] += 1e-3 * only_runaway
    try:
        factor = np.linalg.cholesky(information)
    except np.linalg.LinAlgError:
        return np.full((len(jacobian), len(jacobian)), np.nan)
    whitened = np.linalg.solve(factor, jacobian.T)
    return whitened.T @ whitened
