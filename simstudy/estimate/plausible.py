"""Plausible values: draws from each person's posterior, for analyses of the population (Mislevy, 1991)."""

from dataclasses import replace

import numpy as np
from numpy.random import Generator

from simstudy.arrays import Floats
from simstudy.data import Dataset
from simstudy.estimate.grid_likelihood import GridLikelihood, GroupLikelihood
from simstudy.estimate.result import Estimates, Result
from simstudy.traits.grid import Grid
from simstudy.traits.shaped import Shaped


def with_plausible_values(result: Result, data: Dataset, count: int) -> Result:
    """Add `count` sets to a result with EAP scores, and make the first set its scores.

    A draw and the true trait are two draws from one posterior, so a draw's error has sqrt(2) times the posterior SD.
    """
    estimates, scores = result.estimates, result.scores
    if estimates is None or scores is None:
        return result
    assert estimates.grid
    likelihood, rng = GridLikelihood(estimates.parameters, data), data.stream("plausible values")
    sets = []
    for values in parameter_draws(estimates, count, rng):
        by_group = zip(likelihood.groups, estimates.parameters.by_group(values), strict=True)
        sets.append(data.joined([_trait_draws(group, row, estimates.grid, rng) for group, row in by_group]))
    return replace(
        result, scores=scores._replace(estimate=sets[0], se=2**0.5 * scores.se), plausible_values=np.array(sets)
    )


def parameter_draws(estimates: Estimates, count: int, rng: Generator) -> Floats:
    """Each set has its own draw of the parameters, so that the sets differ by the uncertainty of those too.

    Under mml that is a normal draw around the estimates, unless there are no standard errors that describe it.
    """
    parameters, draws = estimates.parameters, np.tile(estimates.values, (count, 1))
    if estimates.posterior:
        return estimates.posterior.thinned(count)
    if not parameters.count or isinstance(estimates.bound_model.distribution, Shaped):
        return draws
    moving = ~np.isnan(estimates.se)
    se = estimates.se[moving]
    spectrum, axes = np.linalg.eigh(estimates.covariance[np.ix_(moving, moving)] / np.outer(se, se))
    # The symmetric root gives the same draws with any LAPACK.
    root = axes * np.sqrt(np.maximum(spectrum, 0)) @ axes.T
    draws[:, moving] += rng.standard_normal((count, len(se))) @ root * se
    return np.array([parameters.nearest_allowed(np.nan_to_num(draw)) for draw in draws])


def _trait_draws(group: GroupLikelihood, values: Floats, grid: Grid, rng: Generator) -> Floats:
    """Draw a node and spread it over its neighbourhood, then take out the variance that the spreading added."""
    standard, traits = grid.nodes, len(grid.points)
    draws = np.empty((len(group.patterns.responses), traits))
    products = (standard[:, None] * standard).reshape(traits**2, -1)
    for persons, posteriors in group.posteriors(values, grid):
        mean = posteriors @ standard.T
        covariance = (posteriors @ products.T).reshape(-1, traits, traits) - mean[:, :, None] * mean[:, None]
        nodes = (posteriors.cumsum(axis=1)[:, :-1] < rng.random((len(posteriors), 1))).sum(axis=1)
        spread = standard.T[nodes] - mean + grid.spacing * rng.triangular(-1, 0, 1, mean.shape)
        wanted, found = (
            np.linalg.cholesky(covariance + np.diag(added)) for added in (1e-10 * grid.spacing, grid.spacing**2 / 6)
        )
        draws[persons] = mean + (wanted @ np.linalg.solve(found, spread[..., None]))[..., 0]
    # A distribution's nodes are a linear function of the grid's.
    placed = group.bound_model.quadrature(values, grid).nodes
    line = np.linalg.lstsq(np.vstack([np.ones(len(grid.weights)), standard]).T, placed.T)[0]
    return line[0] + draws @ line[1:]
