"""The climb to one peak, on a grid that is accurate there."""

import copy
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np

from simstudy.arrays import Floats
from simstudy.estimate.block_optimizer import BlockOptimizer
from simstudy.estimate.grid_likelihood import GridLikelihood
from simstudy.estimate.integration import INACCURATE, Integral, integrate, integrate_accurately, start_grid
from simstudy.estimate.integrator import Effort
from simstudy.estimate.optimizer import STALE_AFTER, Optimizer
from simstudy.estimate.peak import settle, unfinished

FIRST_LIMIT = 60
"""The iterations before the grid is checked, which spares a long climb on one that is too coarse."""
POLISHED, PLAIN_ITERATIONS = 1e-4, 20
"""A peak lies on a ridge if so many iterations of L-BFGS do not reach this tolerance."""
FEWEST_NODES_TO_FOCUS, WIDEST_FOCUS, NEGLIGIBLE = 600, 0.7, 1e-10
"""When a `patterns.Focus` pays: the fewest nodes, the largest share of them in use, and the posterior left out."""
SETTLED = 100.0
"""With less than this left to gain, persons' posteriors stay about where they are."""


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
    return _climb_on(Optimizer(objective, free, stale_after), objective, effort)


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
    usual = copy.copy(objective)
    integrate_accurately(objective, values)
    if on_ridge[optimizer] and len(objective.grid.weights) > 2 * len(usual.grid.weights):
        optimizer.go_on_with(usual)
        optimizer.approach(polished)
    optimizer.go_on_with(objective)
    if on_ridge[optimizer]:
        with _in_focus(optimizer, objective):
            optimizer.approach(effort.tolerance)
    optimizer.stale_after = STALE_AFTER
    optimizer.refresh()
    return _climb_on(optimizer, objective, effort)


def _log_posterior(objective: GridLikelihood, values: Floats, integral: Integral) -> float:
    return integral.log_likelihood + objective.prior.add_to(np.zeros(len(values)), values)


def _climb_on(optimizer: Optimizer, objective: GridLikelihood, effort: Effort) -> Peak:
    limit = min(FIRST_LIMIT, effort.max_iterations)
    while True:
        is_settled = _is_worth_a_focus(objective) and optimizer.climb(SETTLED, limit)
        if is_settled and optimizer.step(expanding=True)[1] > 1000 * effort.tolerance:
            with _in_focus(optimizer, objective):
                optimizer.climb(effort.tolerance, min(limit, optimizer.iterations + FIRST_LIMIT))
        converged = settle(optimizer, effort.tolerance, limit)
        values = objective.parameters.values(optimizer.point.free)
        integral = integrate(objective, values, [each.table for each in optimizer.point.kept])
        log_posterior = _log_posterior(objective, values, integral)
        if integral.better_grid == objective.grid:
            return Peak(optimizer, objective, integral, INACCURATE, log_posterior)
        if integral.better_grid is not None:
            objective.grid = integral.better_grid
            optimizer.go_on_with(objective)
        elif converged or limit == effort.max_iterations:
            return Peak(optimizer, objective, integral, "" if converged else unfinished(optimizer), log_posterior)
        limit = effort.max_iterations


def _is_worth_a_focus(objective: GridLikelihood) -> bool:
    return objective.can_focus and len(objective.grid.weights) >= FEWEST_NODES_TO_FOCUS


@contextmanager
def _in_focus(optimizer: Optimizer, objective: GridLikelihood) -> Iterator[None]:
    """Look for each person only where they are now. Afterwards the whole grid decides whether that is the peak."""
    foci = objective.foci(optimizer.point, NEGLIGIBLE) if _is_worth_a_focus(objective) else []
    if any(focus.near.mean() < WIDEST_FOCUS for focus in foci):
        optimizer.objective = objective.focused(foci)
    yield
    if optimizer.objective is not objective:
        optimizer.go_on_with(objective)
