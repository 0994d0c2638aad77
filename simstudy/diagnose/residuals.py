"""Standardised log-likelihoods z_h (Drasgow et al., 1985)."""

import numpy as np

from simstudy.arrays import MISSING, Floats
from simstudy.diagnose.context import FitContext, GroupContext
from simstudy.model.bound import table_pieces


def standardised_likelihoods(context: FitContext) -> dict[str, Floats]:
    """z_h = (l - E l) / sqrt(var l), for the log-likelihood l of an item's or a person's responses.

    It is taken at each person's estimated traits. Those follow the same responses, so z_h is no standard normal test.
    """
    by_group = zip(*map(_terms, context.groups), strict=True)
    excess, variance = (context.fitted_data.joined(list(terms)) for terms in by_group)
    of_items, of_persons = (excess.sum(axis=axis) / np.sqrt(variance.sum(axis=axis)) for axis in (0, 1))
    return {"zh": of_items, "zh_person": of_persons}


def _terms(group: GroupContext) -> tuple[Floats, Floats]:
    """Return l - E l and var l for each response, and 0 for a missing one."""
    values, theta, responses = group.values, group.fit.scores.estimate[group.members], group.responses
    excess, variance = group.bound_model.log_probabilities(values, theta, responses), np.empty(responses.shape)
    for part in group.bound_model.parts:
        for persons, table in table_pieces(part, values, theta.T):
            logs = np.log(table + 1e-300)
            mean = (table * logs).sum(axis=1)
            excess[persons, part.items] -= mean.T
            variance[persons, part.items] = ((table * logs**2).sum(axis=1) - mean**2).T
    excess[responses == MISSING] = variance[responses == MISSING] = 0.0
    return excess, variance
