"""Persons' posterior moments on a grid, and a check of that grid's error."""

from functools import reduce
from typing import NamedTuple

import numpy as np

from simstudy.arrays import Floats
from simstudy.estimate.cluster_likelihood import ClusterLikelihood
from simstudy.estimate.grid_likelihood import GridLikelihood
from simstudy.score.scores import Scores
from simstudy.traits.clustered import ProductGrid
from simstudy.traits.grid import Grid, grid_with, spacing_for

INACCURATE = "the finest grid does not integrate these items accurately"


class Integral(NamedTuple):
    log_likelihood: float
    scores: Scores
    better_grid: Grid | None
    """The grid to go on with, if this one is not accurate enough."""
    on_grid: float
    """The log-likelihood on the grid alone, which a climb sees."""


def needed_spacing(likelihood: GridLikelihood, tables: list[Floats]) -> Floats:
    """Return for each trait the spacing of nodes that resolves the posteriors of every group."""
    spacings = []
    for group, table in zip(likelihood.groups, tables, strict=True):
        patterns = group.patterns
        response_rates = patterns.answered[patterns.rows.item] / len(patterns.responses)
        spacings.append(spacing_for(table, response_rates, likelihood.grid))
    return reduce(np.minimum, spacings)


def start_grid(likelihood: GridLikelihood, values: Floats) -> None:
    """Give the likelihood a grid that is fine enough to climb on from these values."""
    likelihood.grid = likelihood.coarsest_grid()
    if isinstance(likelihood, ClusterLikelihood):
        while (better := _check_product_grid(likelihood, values)[1]) not in (None, likelihood.grid):
            likelihood.grid = better or likelihood.grid
    else:
        likelihood.grid = grid_with(needed_spacing(likelihood, likelihood.tables(values)))


def scores_from(means: Floats) -> Scores:
    """Return EAP scores from each person's posterior means of the traits and then of their squares."""
    traits = means.shape[1] // 2
    mean, squares = means[:, :traits], means[:, traits : 2 * traits]
    return Scores(mean, np.sqrt(np.maximum(squares - mean**2, 0.0)), np.zeros(mean.shape, bool))


def integrate(likelihood: GridLikelihood, values: Floats, tables: list[Floats] | None = None) -> Integral:
    """Integrate on the grid and on its midpoints. Their difference is twice the error of either."""
    grid = likelihood.grid
    tables = tables or likelihood.tables(values)
    if isinstance(likelihood, ClusterLikelihood):
        log_likelihood, better = _check_product_grid(likelihood, values)
        here, means = likelihood.posterior_moments(values, grid, tables)
        return Integral(log_likelihood, scores_from(means), better, here.sum())
    first, first_means = likelihood.posterior_moments(values, grid, tables)
    second, second_means = likelihood.posterior_moments(values, grid.midpoints)

    allowed = _allowed_error(len(first)) * len(grid.points) ** 2
    errors, beyond = (first - second) / 2, first_means[:, -1]
    too_coarse = not _total_error(errors) < allowed
    farthest = likelihood.bound_model.distribution.farthest_reach
    too_narrow = grid.reach < farthest and (beyond.max() > 2e-3 or beyond.sum() > 2 * allowed)
    better_grid = None
    if too_coarse or too_narrow:
        spacing = grid.spacing
        if too_coarse:
            needed = needed_spacing(likelihood, tables)
            spacing = needed if (needed < spacing / 1.3).any() else spacing / 1.3
        better_grid = grid_with(np.minimum(spacing, grid.spacing), grid.reach + 1.5 * too_narrow / len(grid.points))
    means = np.add(first_means, second_means, order="F") / 2  # Loops along the short rows would be slow.
    return Integral(float((first + second).sum()) / 2, scores_from(means), better_grid, first.sum())


def integrate_accurately(likelihood: GridLikelihood, values: Floats) -> Integral:
    """Refine the likelihood's grid until it is accurate at these values, or can get no finer."""
    while True:
        integral = integrate(likelihood, values)
        if integral.better_grid is None or integral.better_grid == likelihood.grid:
            return integral
        likelihood.grid = integral.better_grid


def _check_product_grid(likelihood: ClusterLikelihood, values: Floats) -> tuple[float, ProductGrid | None]:
    """Return the log-likelihood less the grid's errors, and a better grid if one of those is too large.

    Each axis is shifted by itself. Shifting both would miss an item that is steep along the diagonal.
    """
    grid = likelihood.grid
    here = likelihood.log_likelihoods(values, grid)
    by_axis = [(likelihood.log_likelihoods(values, shifted) - here) / 2 for shifted in grid.midpoints_of_axes]
    allowed = _allowed_error(len(here))
    too_coarse = [not _total_error(errors) < allowed for errors in by_axis]
    if any(too_coarse) and grid.finer(*too_coarse) != grid:
        # The tails are judged later, since on a coarse grid they would add too much.
        return float(np.sum([here, *by_axis])), grid.finer(*too_coarse)
    beyond = likelihood.log_likelihoods(values, grid.wider()) - here
    too_narrow = grid.reach < likelihood.bound_model.distribution.farthest_reach and _total_error(beyond) > allowed
    log_likelihood = float(np.sum([here, *by_axis, beyond]))
    if too_narrow:
        return log_likelihood, grid.wider()
    return log_likelihood, grid if any(too_coarse) else None


def _allowed_error(persons: int) -> float:
    return 1e-3 + 1e-6 * persons


def _total_error(errors: Floats) -> float:
    """Persons' errors may cancel in the sum by chance, so their spread counts too."""
    return float(max(abs(errors.sum()), (errors @ errors) ** 0.5))
