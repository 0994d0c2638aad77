"""Posterior predictive p-values of each item."""

import numpy as np

from simstudy.arrays import MISSING, Floats
from simstudy.diagnose.context import FitContext
from simstudy.simulate.responses import draw_like
from simstudy.streams import stream_of

DRAWS = 200


def predictive_p_values(context: FitContext) -> dict[str, Floats]:
    """Pearson's discrepancy over a response's categories is 1 / p - 1, for the p of the one given."""
    bound_model, grid, responses = context.bound_model, context.grid, context.responses
    draws, rng = context.posterior.thinned(DRAWS), stream_of(responses, "predictive")
    up_to, tails = np.tri(len(grid.weights)), np.zeros((2, len(bound_model.items)))
    for draw in draws:
        cumulative = context.likelihood.patterns.posterior_means(context.table_on_grid(draw), grid.weights, up_to)[1]
        theta = bound_model.quadrature(draw, grid).nodes.T[
            (cumulative[:, :-1] < rng.random((len(responses), 1))).sum(axis=1)
        ]
        replicated = draw_like(responses, bound_model, draw, rng, theta)
        theirs, ours = (
            np.exp(-bound_model.log_probabilities(draw, theta, data)).sum(axis=0) for data in (replicated, responses)
        )
        tails += [theirs >= ours, theirs <= ours]  # A tie, as on an item that everyone gets right, is in both.
    shares = np.where((responses == MISSING).all(axis=0), np.nan, tails / len(draws))
    return {"ppp": shares[0], "ppp_p": shares.min(axis=0)}
