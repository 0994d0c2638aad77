"""Estimates on another scale of the traits, with their standard errors and posterior intervals."""

from dataclasses import replace

import numpy as np

from simstudy.arrays import Floats
from simstudy.estimate.result import Estimates, credible_interval
from simstudy.plugins.estimator import Reported

STEP = 1e-6


def rescaled(estimates: Estimates, origin: Floats, unit: Floats) -> Estimates:
    """Return the estimates on (theta - origin) / unit. Their covariance is J C J', by the delta method.

    A user's estimator gives no covariances, so a value that mixes several of its estimates has no standard error.
    """

    def convert(values: Floats) -> Floats:
        return estimates.parameters.rescale(values, origin, unit)

    def jacobian() -> Floats:
        centre = np.nan_to_num(estimates.values, nan=1.0)
        nudged = np.array([convert(centre + nudge) for nudge in STEP * np.eye(len(centre))])
        return (nudged - convert(centre)).T / STEP

    def find_covariance() -> Floats:
        slopes, covariance = jacobian(), estimates.covariance
        unknown = ~np.isfinite(np.diag(covariance))
        moved = slopes @ np.nan_to_num(covariance, posinf=0.0, neginf=0.0) @ slopes.T
        lost = (slopes[:, unknown] != 0).any(axis=1)
        return np.where(np.diag(lost), np.nan, moved)

    runaway = np.isnan(convert(np.where(estimates.runaway, np.nan, np.nan_to_num(estimates.values, nan=1.0))))
    moved = replace(estimates, values=convert(estimates.values), runaway=runaway, find_covariance=find_covariance)
    if isinstance(moved, Reported):
        slopes = jacobian()
        moved.errors = np.where((slopes != 0).sum(axis=1) == 1, np.abs(np.diag(slopes)) * estimates.se, np.nan)
    if posterior := estimates.posterior:
        draws = np.array([convert(draw) for draw in posterior.draws])
        lower, upper = credible_interval(draws)
        moved.posterior = posterior._replace(draws=draws, lower=lower, upper=upper)
    return moved
