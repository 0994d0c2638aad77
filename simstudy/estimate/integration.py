"""Persons' posterior moments on a grid, and a check of that grid's error."""

from typing import NamedTuple

import numpy as np

from simstudy.arrays import Floats
from simstudy.estimate.grid_likelihood import GridLikelihood
from simstudy.estimate.result import Scores
from simstudy.traits.grid import Grid, grid_with, spacing_for

FARTHEST_REACH = 12.0


class Integral(NamedTuple):
    log_likelihood: float
    scores: Scores
    better_grid: Grid | None
    """The grid to go on with, if this one is not accurate enough."""


def needed_spacing(objective: GridLikelihood, table: Floats) -> Floats:
    patterns = objective.patterns
    return spacing_for(table, patterns.answered[patterns.rows.item] / len(patterns.responses), objective.grid)


def posterior_moments(
    objective: GridLikelihood, values: Floats, grid: Grid, table: Floats | None = None
) -> tuple[Floats, Floats]:
    """Return each person's log-likelihood, and their posterior means of the traits, their squares and the rim."""
    nodes = objective.nodes(values, grid)
    table = objective.table(values, grid) if table is None else table
    return objective.patterns.posterior_means(table, grid.weights, np.vstack([nodes, nodes**2, grid.rim]))


def scores_from(means: Floats) -> Scores:
    traits = means.shape[1] // 2
    mean, squares = means[:, :traits], means[:, traits : 2 * traits]
    return Scores(mean, np.sqrt(np.maximum(squares - mean**2, 0.0)), np.zeros(mean.shape, bool))


def integrate(objective: GridLikelihood, values: Floats, table: Floats | None = None) -> Integral:
    """Integrate on the grid and on its midpoints. Their difference is twice the error of either."""
    grid = objective.grid
    table = objective.table(values, grid) if table is None else table
    first, first_means = posterior_moments(objective, values, grid, table)
    second, second_means = posterior_moments(objective, values, grid.midpoints)

    allowed = (1e-3 + 1e-6 * len(first)) * len(grid.points) ** 2
    errors, beyond = (first - second) / 2, first_means[:, -1]
    too_coarse = not max(abs(errors.sum()), np.sqrt(errors @ errors)) < allowed
    too_narrow = grid.reach < FARTHEST_REACH and (beyond.max() > 2e-3 or beyond.sum() > 2 * allowed)
    better_grid = None
    if too_coarse or too_narrow:
        spacing = grid.spacing
        if too_coarse:
            needed = needed_spacing(objective, table)
            spacing = needed if (needed < spacing / 1.3).any() else spacing / 1.3
        better_grid = grid_with(np.minimum(spacing, grid.spacing), grid.reach + 1.5 * too_narrow / len(grid.points))
    return Integral(float(first.sum() + second.sum()) / 2, scores_from((first_means + second_means) / 2), better_grid)
