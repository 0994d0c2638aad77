"""Posterior predictive p-values of each item."""

import numpy as np
from numpy.random import Generator

from simstudy.arrays import MISSING, Floats
from simstudy.diagnose.context import FitContext, GroupContext
from simstudy.simulate.responses import draw_like
from simstudy.streams import stream_of

DRAWS = 200


def predictive_p_values(context: FitContext) -> dict[str, Floats]:
    """Pearson's discrepancy over a response's categories is 1 / p - 1, for the p of the one given."""
    responses, draws = context.responses, context.posterior.thinned(DRAWS)
    rng, tails = stream_of(responses, "predictive"), np.zeros((2, responses.shape[1]))
    for draw in draws:
        theirs, ours = np.sum([_discrepancies(group, group.part_of(draw), rng) for group in context.groups], axis=0)
        tails += [theirs >= ours, theirs <= ours]  # A tie, as on an item that everyone gets right, is in both.
    shares = np.where((responses == MISSING).all(axis=0), np.nan, tails / len(draws))
    return {"ppp": shares[0], "ppp_p": shares.min(axis=0)}


def _discrepancies(group: GroupContext, draw: Floats, rng: Generator) -> list[Floats]:
    """Return each item's, in replicated data and in the group's own, at traits drawn from the persons' posteriors."""
    bound_model, grid, responses = group.bound_model, group.fit.grid, group.responses
    up_to = np.tri(len(grid.weights))
    cumulative = group.likelihood.patterns.posterior_means(group.table_on_grid(draw), grid.weights, up_to)[1]
    nodes = (cumulative[:, :-1] < rng.random((len(responses), 1))).sum(axis=1)
    theta = bound_model.quadrature(draw, grid).nodes.T[nodes]
    replicated = draw_like(responses, bound_model, draw, rng, theta)
    return [np.exp(-bound_model.log_probabilities(draw, theta, data)).sum(axis=0) for data in (replicated, responses)]
