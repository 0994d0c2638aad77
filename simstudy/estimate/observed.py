"""The observed information of the marginal posterior, and the covariance of the estimates that it gives."""

from collections.abc import Callable

import numpy as np

from simstudy.arrays import Z_95, Bools, Floats, Ints
from simstudy.estimate.cluster_information import cluster_information
from simstudy.estimate.cluster_likelihood import ClusterLikelihood
from simstudy.estimate.covariance import Covariance, Jacobian, MappedCovariance
from simstudy.estimate.factors import positive_inverse
from simstudy.estimate.grid_likelihood import GridLikelihood
from simstudy.estimate.louis import item_information
from simstudy.estimate.objective import STEP, Objective, Point
from simstudy.estimate.optimizer import Optimizer
from simstudy.estimate.parameter_table import FIXED, ParameterTable
from simstudy.estimate.runaway import at_bounds

RIDGE = 1e-3


def covariance_at_peak(optimizer: Optimizer, runaway: Bools) -> Covariance:
    """Return the inverse of the observed information, for the values. Those on a natural limit get a variance alone."""
    objective, point = optimizer.objective, optimizer.point
    held, stopped = at_bounds(optimizer)
    with np.errstate(all="ignore"):
        information = _among(observed_information(objective, point), ~stopped)
    moving = ~held[~stopped]
    covariance = covariance_of_values(objective, point.free, _among(information, moving), held, runaway)
    if not moving.all() and isinstance(covariance, MappedCovariance):
        errors = _errors_on_limits(objective, point, information, moving, np.flatnonzero(held & ~stopped))
        every = np.arange(len(errors))
        covariance.added = np.where(covariance[every, every] == 0, errors**2, 0)
    return covariance


def _among(matrix: Floats, chosen: Bools) -> Floats:
    return matrix if chosen.all() else matrix.compress(chosen, axis=0).compress(chosen, axis=1)


def _errors_on_limits(objective: Objective, point: Point, information: Floats, moving: Bools, slots: Ints) -> Floats:
    """Return for each value on a natural limit, such as g = 0, the distance to its 95% likelihood bound over 1.96.

    At a distance u from the limit the profile log-likelihood has fallen by about s u + c u^2 / 2, where s is the
    slope at the limit and c the information that the other parameters leave. The bound is where that is 1.96^2 / 2.
    With s = 0 this gives the usual standard error. `slots` are those of `information` that are not `moving`.
    """
    among, across = _among(information, moving), information[np.ix_(moving, ~moving)]
    explained = (across * np.linalg.solve(among + RIDGE * np.eye(len(among)), across)).sum(axis=0)
    curvature, slope = np.maximum(np.diag(information)[~moving] - explained, 0), np.abs(point.gradient[slots])
    distance = Z_95**2 / (slope + np.sqrt(slope**2 + curvature * Z_95**2) + 1e-12)
    bound = point.free.copy()
    bound[slots] += np.where(point.free[slots] <= objective.lower[slots], distance, -distance)
    return np.abs(objective.parameters.values(objective.clip(bound)) - objective.parameters.values(point.free)) / Z_95


def observed_information(objective: Objective, point: Point) -> Floats:
    """Return minus the Hessian in the free coordinates. Where it can, Louis's formula gives the items' part."""
    of_items, others = None, trait_slots(objective.parameters)
    if isinstance(objective, ClusterLikelihood):
        of_items, others = cluster_information(objective, point.free)
    elif isinstance(objective, GridLikelihood):
        of_items, steep_slots = item_information(objective, point)
        others = sorted({*others, *steep_slots})
    if of_items is None:
        return information_by_differences(objective, point)
    information = of_items + prior_information(objective, point.free) if objective.prior.terms else of_items
    if len(others):
        rows = _differenced_rows(objective, point.free, others)
        information[others], information[:, others] = rows, rows.T
        information[np.ix_(others, others)] = (rows[:, others] + rows[:, others].T) / 2
    return information


def _gradient_function(objective: Objective, around: Floats) -> Callable[[Floats], Floats]:
    """On a grid, it passes only over the groups whose values differ from those `around`."""
    if type(objective) is not GridLikelihood:
        return lambda free: objective.at(free).gradient
    likelihood, parameters, before = objective, objective.parameters, objective.parameters.values(around)
    unchanged = np.zeros(parameters.size)
    likelihood.expect(before, unchanged)

    def gradient_at(free: Floats) -> Floats:
        values, gradient = parameters.values(free), unchanged.copy()
        for group in np.flatnonzero(parameters.by_group(values != before).any(axis=1)).tolist():
            row, its_gradient = parameters.by_group(values)[group], parameters.by_group(gradient)[group]
            its_gradient[:] = 0.0
            likelihood.groups[group].expect(row, likelihood.grid, its_gradient, parameters.moves_traits[group])
        likelihood.prior.add_to(gradient, values)
        return parameters.gradient(gradient, free)

    return gradient_at


def trait_slots(parameters: ParameterTable) -> list[int]:
    """Return the free coordinates of the traits' distribution."""
    charts = (chart for chart in parameters.charts if chart.part.holder is parameters.bound_model.distribution)
    return sorted({slot for chart in charts for slot in chart.slots.ravel().tolist()} - {FIXED})


def information_by_differences(objective: Objective, point: Point) -> Floats:
    information = _differenced_rows(objective, point.free, list(range(len(point.free))))
    return (information + information.T) / 2


def _differenced_rows(objective: Objective, free: Floats, slots: list[int]) -> Floats:
    """The gradient at `free` is found again, since a climb's last pass may have left out the posteriors' far tails."""
    gradient_at = _gradient_function(objective, free)
    here, rows = gradient_at(free), np.empty((len(slots), len(free)))
    for row, slot in zip(rows, slots, strict=True):
        nudged, step = free.copy(), STEP if free[slot] + STEP < objective.upper[slot] else -STEP
        nudged[slot] += step
        row[:] = (here - gradient_at(nudged)) / step
    return rows


def prior_gradient(objective: Objective, free: Floats) -> Floats:
    by_value = np.zeros(objective.parameters.size)
    objective.prior.add_to(by_value, objective.parameters.values(free))
    return objective.parameters.gradient(by_value, free)


def prior_information(objective: Objective, free: Floats) -> Floats:
    """A prior ties no two blocks together, so one nudge serves the same column of all."""
    information = np.zeros((len(free) + 1, len(free) + 1))  # FIXED slots write to the last row and column.
    if objective.prior.terms:
        gradient, blocks = prior_gradient(objective, free), objective.blocks
        steps = np.where(free + STEP < objective.upper, STEP, -STEP)
        for slots in blocks.T:
            nudged = free.copy()
            nudged[slots[slots != FIXED]] += steps[slots[slots != FIXED]]
            change = gradient - prior_gradient(objective, nudged)
            information[slots[:, None], blocks] = change[blocks] / steps[slots, None]
    return (information + information.T)[:-1, :-1] / 2


def covariance_of_values(
    objective: Objective, free: Floats, information: Floats, held: Bools, runaway: Bools, spread: Floats | None = None
) -> Covariance:
    """Return the covariance of the values, given those `held` on a bound. It is NaN unless the point is a peak.

    `spread` is the gradient's covariance, if that is not the `information`.
    """
    jacobian = Jacobian.at(objective.parameters, free, ~held)
    if runaway.any():  # A faint ridge keeps an undetermined value from taking the other standard errors with it.
        undetermined = jacobian.rows(runaway)
        information = information + RIDGE * undetermined.T @ undetermined
    covariance = positive_inverse(information)
    if covariance is None:
        return np.broadcast_to(np.nan, (len(runaway), len(runaway)))
    return MappedCovariance(covariance if spread is None else covariance @ spread @ covariance, jacobian)
