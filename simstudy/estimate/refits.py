"""Many fits that differ from one finished fit only in which values are equal, as tests of single items need."""

from dataclasses import dataclass

import numpy as np

from simstudy.arrays import Bools, Floats, Ints, sum_by
from simstudy.data import Dataset
from simstudy.estimate.accurate_peak import climb_to_peak
from simstudy.estimate.factors import positive_inverse
from simstudy.estimate.grid_likelihood import GridLikelihood
from simstudy.estimate.integrator import Effort
from simstudy.estimate.louis import by_slots
from simstudy.estimate.observed import observed_information, prior_gradient, prior_information
from simstudy.estimate.parameter_table import ParameterTable
from simstudy.estimate.priors import LogPrior, Prior
from simstudy.estimate.result import Estimates

TOLERANCE = 1e-3
"""Twice the log posterior still to gain. That gain is predicted and added, so the error is a small part of it."""
MOST_STEPS = 10
FARTHEST = 1.5
"""After a longer move of any coordinate, the first fit's grid has to be checked again."""


@dataclass(frozen=True, eq=False)
class Refit:
    objective: GridLikelihood
    free: Floats
    log_posterior: float
    """NaN if the peak was not reached."""

    @property
    def values(self) -> Floats:
        return self.objective.parameters.values(self.free)

    def covariance(self) -> Floats:
        """Of the coordinates, from the observed information. It is NaN for those on a bound, or if there is no peak."""
        on_no_bound = inside_bounds(self.objective, self.free)
        covariance, inside = np.full((len(self.free), len(self.free)), np.nan), np.ix_(on_no_bound, on_no_bound)
        inverse = positive_inverse(observed_information(self.objective, self.objective.at(self.free))[inside])
        if inverse is not None and np.isfinite(self.log_posterior):
            covariance[inside] = inverse
        return covariance


class Refits:
    """All share the data's patterns, the grid and one observed information, so each takes two or three passes.

    The `widest` table has the same fixed values as all the others, and ties no values that any of them leaves free.
    """

    def __init__(self, estimates: Estimates, data: Dataset, priors: tuple[Prior, ...], widest: ParameterTable) -> None:
        assert estimates.grid
        self.values, self.priors = estimates.values, priors
        self.likelihood = GridLikelihood(widest, data)
        self.likelihood.grid = estimates.grid
        self.point = self.likelihood.at(self.likelihood.clip(widest.free(estimates.values)))
        self.information = observed_information(self.likelihood, self.point)
        self._found: dict[tuple[ParameterTable, ParameterTable | None], Refit] = {}

    def peak(self, table: ParameterTable, priors_as_in: ParameterTable) -> Refit:
        """Each of the values that the table `priors_as_in` tells apart has the prior, even where `table` ties them.

        Two nested fits then maximise the same function.
        """
        key = (table, priors_as_in if self.priors else None)
        if key not in self._found:
            objective = self.likelihood.under(table, self.priors)
            if self.priors:
                objective.prior = LogPrior(self.priors, priors_as_in)
            start = objective.clip(table.free(self.values))
            self._found[key] = self._by_newton(objective, start) or _by_general_climb(objective, start)
        return self._found[key]

    def _by_newton(self, objective: GridLikelihood, start: Floats) -> Refit | None:
        """Newton's method with BFGS updates. It gives up at a bound, far from the start, or after a step downhill."""
        slots, count = narrower_slots(self.likelihood.parameters, objective.parameters), len(start)
        information = by_slots(self.information, slots, count)
        gradient = sum_by(slots, self.point.gradient - self.information @ (start[slots] - self.point.free), count)
        if self.priors:
            information += prior_information(objective, start)
            gradient += prior_gradient(objective, start)
        inverse = positive_inverse(information) if inside_bounds(objective, start).all() else None
        if inverse is None:
            return None
        free, step, log_posterior = start, inverse @ gradient, -np.inf
        for _ in range(MOST_STEPS):
            free = free + step
            if not (inside_bounds(objective, free).all() and np.abs(free - start).max() < FARTHEST):
                return None
            point = objective.at(free)
            if not point.log_posterior > log_posterior:
                return None
            if np.isfinite(log_posterior):  # The gradient at the start was only predicted.
                inverse = _updated(inverse, step, gradient - point.gradient)
            gradient, log_posterior = point.gradient, point.log_posterior
            step = inverse @ gradient
            if (decrement := float(gradient @ step)) < TOLERANCE:
                return Refit(objective, objective.clip(free + step), log_posterior + decrement / 2)
        return None


def narrower_slots(wider: ParameterTable, narrower: ParameterTable) -> Ints:
    """Return the coordinate of the narrower table that each coordinate of the wider one equals."""
    slots = np.empty(wider.count + 1, int)  # FIXED slots write to the last entry.
    for wide, narrow in zip(wider.charts, narrower.charts, strict=True):
        slots[wide.slots] = narrow.slots
    return slots[:-1]


def _by_general_climb(objective: GridLikelihood, start: Floats) -> Refit:
    peak = climb_to_peak(objective, start, Effort())
    return Refit(objective, peak.optimizer.point.free, np.nan if peak.problem else peak.log_posterior)


def inside_bounds(objective: GridLikelihood, free: Floats) -> Bools:
    return (free > objective.lower + 1e-7) & (free < objective.upper - 1e-7)


def _updated(inverse: Floats, move: Floats, change: Floats) -> Floats:
    """Return the BFGS update of an inverse information, after a `move` that lowered the gradient by `change`."""
    curvature, mapped = move @ change, inverse @ change
    if not curvature > 0:
        return inverse
    half = np.outer(move, (1 + change @ mapped / curvature) * move / 2 - mapped) / curvature
    return inverse + half + half.T
