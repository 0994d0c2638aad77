"""The climb to one peak, on a grid that is accurate there."""

import copy
from typing import NamedTuple

import numpy as np

from simstudy.arrays import Floats
from simstudy.estimate.block_optimizer import BlockOptimizer
from simstudy.estimate.grid_likelihood import GridLikelihood
from simstudy.estimate.integration import (
    INACCURATE,
    Integral,
    integrate,
    integrate_accurately,
    needed_spacing,
    start_grid,
)
from simstudy.estimate.integrator import USUAL_TOLERANCE, Effort
from simstudy.estimate.optimizer import STALE_AFTER, Optimizer
from simstudy.estimate.peak import settle, unfinished
from simstudy.traits.clustered import ProductGrid
from simstudy.traits.grid import grid_with

FIRST_LIMIT = 60
"""The iterations before the grid is checked, which spares a long climb on one that is too coarse."""
POLISHED, PLAIN_ITERATIONS = 1e-4, 20
"""A peak lies on a ridge if so many iterations of L-BFGS do not reach this tolerance."""
MANY_NODES = 600
WIDEST_FOCUS, NEGLIGIBLE = 0.5, 1e-10
"""The largest share of many nodes for which a `patterns.Focus` pays, and the posterior that it leaves out."""
FAR, NEAR, ROUGH_REACH = 2.0, 1.3, 0.85
"""A climb on many nodes starts on two rough grids. These are their spacings and reach, beside the accurate grid's."""
SETTLED, CLOSE, ROUGH_ITERATIONS = 100.0, 1e-4, 40
"""The tolerances on those grids, and the most iterations on each."""
UNSEEN = 1e-5
"""The log-likelihood that may lie outside the focus."""


class Peak(NamedTuple):
    optimizer: Optimizer
    objective: GridLikelihood
    """Its grid is accurate at this peak."""
    integral: Integral
    problem: str
    log_posterior: float

    @property
    def values(self) -> Floats:
        return self.objective.parameters.values(self.optimizer.point.free)


def climb_to_peak(objective: GridLikelihood, free: Floats, effort: Effort, stale_after: float = STALE_AFTER) -> Peak:
    """Climb until the peak is reached on a grid that is accurate there."""
    start_grid(objective, objective.parameters.values(free))
    if _has_many_nodes(objective):
        optimizer = Optimizer(_coarser(objective, FAR), free, stale_after)
        _climb_roughly(optimizer, objective, SETTLED, effort)
        optimizer.go_on_with(_coarser(objective, NEAR))
        _climb_roughly(optimizer, objective, CLOSE, effort)
        _go_on_quickly(optimizer, objective)
    elif isinstance(objective.grid, ProductGrid) and len(objective.grid.weights) >= MANY_NODES:
        rough = copy.copy(objective)
        rough.grid = objective.grid.coarser().coarser().coarser()  # A third of the nodes.
        optimizer = Optimizer(rough, free, stale_after)
        optimizer.climb(max(CLOSE, effort.tolerance), min(ROUGH_ITERATIONS, effort.max_iterations))
        optimizer.go_on_with(objective)
    else:
        optimizer = Optimizer(objective, free, stale_after)
    return _climb_on(optimizer, objective, effort)


def finish_highest(objective: GridLikelihood, rivals: list[BlockOptimizer], effort: Effort) -> Peak:
    """Of some rough climbs on a coarse grid, finish the one that is highest on a finer one. Coarse steps cost least."""
    objective, polished = copy.copy(objective), max(POLISHED, effort.tolerance)
    on_ridge = {}
    distinct: dict[float, BlockOptimizer] = {}
    for rival in rivals:
        rival.start_again(rival.point)
        on_ridge[rival] = not rival.climb(polished, rival.iterations + PLAIN_ITERATIONS)
        if on_ridge[rival]:
            rival.approach(polished)
        distinct.setdefault(round(rival.point.log_posterior, 2), rival)

    def reached(rival: BlockOptimizer) -> float:
        values = objective.parameters.values(rival.point.free)
        start_grid(objective, values)
        return _log_posterior(objective, values, integrate(objective, values))

    optimizer = max(distinct.values(), key=reached) if len(distinct) > 1 else rivals[0]
    values = objective.parameters.values(optimizer.point.free)
    start_grid(objective, values)
    is_far = (
        _has_many_nodes(objective) and (_likelihood_of(optimizer).grid.spacing > FAR * objective.grid.spacing).any()
    )
    if is_far:
        optimizer.go_on_with(_coarser(objective, NEAR))
        if on_ridge[optimizer]:
            optimizer.approach(100 * CLOSE)
        _climb_roughly(optimizer, objective, CLOSE, effort)
    if on_ridge[optimizer] or not is_far:
        usual, rough = copy.copy(objective), objective.roughly_on(objective.grid)
        integrate_accurately(rough, objective.parameters.values(optimizer.point.free))
        objective.grid = rough.grid
        if on_ridge[optimizer] and len(objective.grid.weights) > 2 * len(usual.grid.weights):
            _go_on_quickly(optimizer, usual)
            optimizer.approach(polished)
    _go_on_quickly(optimizer, objective)
    if on_ridge[optimizer]:
        optimizer.approach(effort.tolerance)
    optimizer.stale_after = STALE_AFTER
    optimizer.refresh()
    return _climb_on(optimizer, objective, effort)


def _log_posterior(objective: GridLikelihood, values: Floats, integral: Integral) -> float:
    return integral.log_likelihood + objective.prior.add_to(np.zeros(len(values)), values)


def _climb_on(optimizer: Optimizer, objective: GridLikelihood, effort: Effort) -> Peak:
    """The optimizer may start in a focus or in single precision. The `objective` decides whether it is at the peak."""
    limit = min(FIRST_LIMIT, effort.max_iterations)
    while True:
        if in_focus := optimizer.objective is not objective:
            is_rough = optimizer.objective.rounding > 0
            tolerance = max(effort.tolerance, is_rough * USUAL_TOLERANCE)
            if optimizer.climb(tolerance, min(limit, optimizer.iterations + FIRST_LIMIT)) and not is_rough:
                optimizer.objective = objective
            else:
                optimizer.go_on_with(objective)
        converged = settle(optimizer, effort.tolerance, limit)
        values, kept = objective.parameters.values(optimizer.point.free), optimizer.point.kept
        integral = integrate(objective, values, [each.table for each in kept])
        if in_focus and integral.on_grid > sum(each.log_likelihood for each in kept) + UNSEEN:
            optimizer.go_on_with(objective)
            continue
        log_posterior = _log_posterior(objective, values, integral)
        if integral.better_grid == objective.grid:
            return Peak(optimizer, objective, integral, INACCURATE, log_posterior)
        if integral.better_grid is None and (converged or limit == effort.max_iterations):
            return Peak(optimizer, objective, integral, "" if converged else unfinished(optimizer), log_posterior)
        if integral.better_grid or _has_many_nodes(objective):
            objective.grid = integral.better_grid or objective.grid
            _go_on_quickly(optimizer, objective)
        limit = effort.max_iterations


def _has_many_nodes(objective: GridLikelihood) -> bool:
    return objective.can_focus and len(objective.grid.weights) >= MANY_NODES


def _likelihood_of(optimizer: Optimizer) -> GridLikelihood:
    assert isinstance(optimizer.objective, GridLikelihood)
    return optimizer.objective


def _coarser(objective: GridLikelihood, ratio: float) -> GridLikelihood:
    return objective.roughly_on(grid_with(ratio * objective.grid.spacing, ROUGH_REACH * objective.grid.reach))


def _climb_roughly(optimizer: Optimizer, objective: GridLikelihood, tolerance: float, effort: Effort) -> None:
    """Climb on the optimizer's own grid. Then give the objective the grid that is needed there."""
    limit = min(optimizer.iterations + ROUGH_ITERATIONS, effort.max_iterations)
    optimizer.climb(max(tolerance, effort.tolerance), limit)
    objective.grid = grid_with(needed_spacing(_likelihood_of(optimizer), [each.table for each in optimizer.point.kept]))


def _go_on_quickly(optimizer: Optimizer, objective: GridLikelihood) -> None:
    """Go on with the objective's grid, and look for each person only where they are now, or in single precision."""
    values = objective.parameters.values(optimizer.point.free)
    foci = objective.foci(values, NEGLIGIBLE) if _has_many_nodes(objective) else []
    if any(focus.near.mean() < WIDEST_FOCUS for focus in foci):
        objective = objective.focused(foci)
    elif objective.can_focus and len(objective.grid.points) > 1:
        objective = objective.roughly_on(objective.grid)
    optimizer.go_on_with(objective)
