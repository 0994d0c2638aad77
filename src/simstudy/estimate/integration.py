"""Persons' posterior moments on a grid, and a check of that grid's error."""

from typing import NamedTuple

import numpy as np

from simstudy.arrays import Floats
from simstudy.estimate.grid import Grid, grid_with, spacing_for
from simstudy.estimate.objective import Objective

FARTHEST_REACH = 12.0


class Integral(NamedTuple):
    log_likelihood: float
    mean: Floats
    sd: Floats
    better_grid: Grid | None
    """The grid to go on with, if this one is not accurate enough."""


def needed_spacing(objective: Objective, table: Floats) -> float:
    patterns = objective.patterns
    return spacing_for(table, patterns.answered[patterns.rows.item] / len(patterns.responses), objective.grid)


def integrate(objective: Objective, free: Floats, table: Floats) -> Integral:
    """Integrate on the grid and on its midpoints. Their difference is twice the error of either."""
    grid, patterns = objective.grid, objective.patterns
    other = grid.midpoints
    first, first_means = patterns.posterior_means(table, grid.weights, grid.powers)
    second, second_means = patterns.posterior_means(objective.table(free, other), other.weights, other.powers)
    means = (first_means + second_means) / 2
    traits = len(grid.nodes)
    mean, squares, outermost = means[:, :traits], means[:, traits:-1], first_means[:, -1]

    allowed = 1e-3 + 1e-6 * len(first)
    errors = (first - second) / 2
    too_coarse = not max(abs(errors.sum()), np.sqrt(errors @ errors)) < allowed
    too_narrow = grid.reach < FARTHEST_REACH and (outermost.max() > 2e-3 or outermost.sum() > 2 * allowed)
    better_grid = None
    if too_coarse or too_narrow:
        spacing = min(grid.spacing / 1.3, needed_spacing(objective, table)) if too_coarse else grid.spacing
        better_grid = grid_with(spacing, grid.reach + 1.5 * too_narrow)
    sd = np.sqrt(np.maximum(squares - mean**2, 0.0))
    return Integral(float(first.sum() + second.sum()) / 2, mean, sd, better_grid)
