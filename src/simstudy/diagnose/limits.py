"""Tests that a parameter lies on its natural limit, such as g = 0, where a Wald test has the wrong level."""

import numpy as np

from simstudy.arrays import Bools, Floats, Responses
from simstudy.estimate.climb import Climber
from simstudy.estimate.coordinates import FIXED, coordinates_of
from simstudy.estimate.objective import Objective
from simstudy.estimate.result import Estimates, Options
from simstudy.model.form import Form

NEARLY = 2e-3
"""Engines stop this near to a limit at which the likelihood is not smooth."""


def on_limit(form: Form, values: Floats | float) -> Bools:
    """Return where `values`, one for each of the form's or one for all, lie on a natural limit."""
    coordinates = coordinates_of(form)
    slots = coordinates.own_slots(np.arange(form.size))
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

    form, p_values = estimates.form, np.full(estimates.form.size, np.nan)
    if options.method != "mml" or estimates.grid is None:
        return p_values
    tested = on_limit(form, null) & ~np.isin(form.labels.name, [prior.parameter for prior in options.priors])
    p_values[tested] = 1.0
    p_values[form.labels.fixed & np.isin(form.labels.name, form.labels.name[tested])] = 1.0

    objective = Objective(form, responses, options.priors)
    objective.grid, coordinates, bounds = estimates.grid, objective.coordinates, (objective.lower, objective.upper)
    peak = objective.at(objective.clip(coordinates.free(estimates.values)))
    inside = np.flatnonzero(tested & (estimates.values != null))
    for position, slot in zip(inside, coordinates.own_slots(inside), strict=True):
        limit = (coordinates.lower if estimates.values[position] > null else coordinates.upper)[slot]
        if np.isclose(peak.free[slot], limit):
            continue
        objective.lower, objective.upper = (np.where(np.arange(len(ends)) == slot, limit, ends) for ends in bounds)
        climber = Climber(objective, objective.clip(peak.free))
        climber.climb(1e-4, options.max_iterations)
        p_values[position] = chdtrc(1, max(2 * (peak.height - climber.point.height), 0)) / 2
    return p_values
