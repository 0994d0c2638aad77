"""Tests that a parameter lies on its natural limit, such as g = 0, where a Wald test has the wrong level."""

import numpy as np

from simstudy.arrays import Bools, Floats
from simstudy.data import Dataset
from simstudy.estimate.estimator import Method
from simstudy.estimate.marginal import MarginalML
from simstudy.estimate.on_clusters import likelihood_at
from simstudy.estimate.optimizer import Optimizer
from simstudy.estimate.parameter_table import FIXED, ParameterTable
from simstudy.estimate.result import Estimates
from simstudy.model.bound import BoundModel

NEARLY = 2e-3
"""Estimators stop this near to a limit at which the likelihood is not smooth."""


def on_limit(parameters: ParameterTable, values: Floats | float) -> Bools:
    """Return where `values`, one for each of the table's or one for all, lie on a natural limit."""
    slots = parameters.slots_of(np.arange(parameters.size))
    limits = [
        np.where(natural, parameters.unwarp(bound), np.nan)[slots]
        for natural, bound in [
            (parameters.natural_lower, parameters.lower),
            (parameters.natural_upper, parameters.upper),
        ]
    ]
    return (slots != FIXED) & ((values <= limits[0] + NEARLY) | (values >= limits[1] - NEARLY))


def limited_values(bound_model: BoundModel) -> Bools:
    """Return which of the items' values have a natural limit."""
    limited = np.zeros(bound_model.size)
    for part in bound_model.parts:
        for parameter in part.item_set.parameters:
            part.of(limited)[:, part.item_set.columns[parameter.name]] = any(parameter.natural)
    return limited.astype(bool)


def limit_p_values(estimates: Estimates, data: Dataset, method: Method, null: float) -> Floats:
    """Return for each value the p-value of the likelihood-ratio test that it equals `null`, its natural limit.

    LR = 2 (l(estimates) - max l with that value on the limit), and p = P(chi-square(1) > LR) / 2. Half of the
    estimates of a true null value fall on the limit, so LR is 0 that often (Self and Liang, 1987).

    It is NaN for other values, and where the estimate is not a peak of the likelihood in that parameter.
    """
    from scipy.special import chdtrc

    parameters, p_values = estimates.parameters, np.full(estimates.parameters.size, np.nan)
    if not isinstance(method, MarginalML) or not (objective := likelihood_at(estimates, data, method.priors)):
        return p_values
    tested = on_limit(parameters, null) & ~np.isin(parameters.labels.name, [prior.parameter for prior in method.priors])
    p_values[tested] = 1.0
    p_values[parameters.labels.fixed & np.isin(parameters.labels.name, parameters.labels.name[tested])] = 1.0

    bounds = (objective.lower, objective.upper)
    peak = objective.at(objective.clip(parameters.free(estimates.values)))
    inside = np.flatnonzero(tested & (estimates.values != null))
    for position, slot in zip(inside, parameters.slots_of(inside), strict=True):
        limit = (parameters.lower if estimates.values[position] > null else parameters.upper)[slot]
        if np.isclose(peak.free[slot], limit):
            continue
        objective.lower, objective.upper = (np.where(np.arange(len(ends)) == slot, limit, ends) for ends in bounds)
        optimizer = Optimizer(objective, objective.clip(peak.free))
        optimizer.climb(1e-4, method.max_iterations)
        p_values[position] = chdtrc(1, max(2 * (peak.log_posterior - optimizer.point.log_posterior), 0)) / 2
    return p_values
