"""Tests that a parameter lies on its natural limit, such as g = 0, where a Wald test has the wrong level."""

import numpy as np

from simstudy.arrays import Bools, Floats, Responses
from simstudy.estimate.grid_likelihood import GridLikelihood
from simstudy.estimate.optimizer import Optimizer
from simstudy.estimate.parameter_table import FIXED, parameter_table
from simstudy.estimate.result import Estimates, Options
from simstudy.model.bound import BoundModel

NEARLY = 2e-3
"""Engines stop this near to a limit at which the likelihood is not smooth."""


def on_limit(bound_model: BoundModel, values: Floats | float) -> Bools:
    """Return where `values`, one for each of the form's or one for all, lie on a natural limit."""
    coordinates = parameter_table(bound_model)
    slots = coordinates.own_slots(np.arange(bound_model.size))
    limits = [
        np.where(natural, coordinates.unwarp(bound), np.nan)[slots]
        for natural, bound in [
            (coordinates.natural_lower, coordinates.lower),
            (coordinates.natural_upper, coordinates.upper),
        ]
    ]
    return (slots != FIXED) & ((values <= limits[0] + NEARLY) | (values >= limits[1] - NEARLY))


def limit_p_values(estimates: Estimates, responses: Responses, options: Options, null: float) -> Floats:
    """Return for each value the p-value of the likelihood-ratio test that it equals `null`, its natural limit.

    LR = 2 (l(estimates) - max l with that value on the limit), and p = P(chi-square(1) > LR) / 2. Half of the
    estimates of a true null value fall on the limit, so LR is 0 that often (Self and Liang, 1987).

    It is NaN for other values, and where the estimate is not a peak of the likelihood in that parameter.
    """
    from scipy.special import chdtrc

    bound_model, p_values = estimates.bound_model, np.full(estimates.bound_model.size, np.nan)
    if options.method != "mml" or estimates.grid is None:
        return p_values
    tested = on_limit(bound_model, null) & ~np.isin(
        bound_model.labels.name, [prior.parameter for prior in options.priors]
    )
    p_values[tested] = 1.0
    p_values[bound_model.labels.fixed & np.isin(bound_model.labels.name, bound_model.labels.name[tested])] = 1.0

    objective = GridLikelihood(bound_model, responses, options.priors)
    objective.grid, coordinates, bounds = estimates.grid, objective.coordinates, (objective.lower, objective.upper)
    peak = objective.at(objective.clip(coordinates.free(estimates.values)))
    inside = np.flatnonzero(tested & (estimates.values != null))
    for position, slot in zip(inside, coordinates.own_slots(inside), strict=True):
        limit = (coordinates.lower if estimates.values[position] > null else coordinates.upper)[slot]
        if np.isclose(peak.free[slot], limit):
            continue
        objective.lower, objective.upper = (np.where(np.arange(len(ends)) == slot, limit, ends) for ends in bounds)
        optimizer = Optimizer(objective, objective.clip(peak.free))
        optimizer.climb(1e-4, options.max_iterations)
        p_values[position] = chdtrc(1, max(2 * (peak.log_posterior - optimizer.point.log_posterior), 0)) / 2
    return p_values
