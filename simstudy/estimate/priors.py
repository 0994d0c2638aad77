"""Priors on families of item parameters."""

import math
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from simstudy.arrays import Floats, Ints
from simstudy.distributions import Density, Normal
from simstudy.distributions.univariate import Lognormal
from simstudy.errors import InputError
from simstudy.estimate.parameter_table import FIXED, ParameterTable
from simstudy.model.bound import BoundModel
from simstudy.traits.normal import CORRELATION
from simstudy.traits.regression import BETA

SCALES = {"": (-math.inf, math.inf), "log_": (0.0, math.inf), "logit_": (0.0, 1.0)}
"""Prefixes that put a prior on a transformed parameter, with the range that each allows."""
EDGE = 1e-9
WEAK = Normal(0.0, 2.0)
WEAK_RATIO = Lognormal(0.0, 1.0)
"""For a variance that is relative to the reference group's. It makes a ratio as likely as its inverse."""


@dataclass(frozen=True)
class Prior:
    parameter: str
    density: Density
    scale: str = ""

    @property
    def support(self) -> tuple[float, float]:
        return SCALES[self.scale] if self.scale else self.density.support

    @property
    def bounded(self) -> bool:
        return self.support != SCALES[""]

    def log_density(self, x: Floats, measure: str = "stated") -> tuple[Floats, Floats]:
        """Return the log density and its slope in x.

        It is a density on its `stated` scale, in the `value` itself, or on an `unbounded` log or logit scale.
        """
        if self.scale:
            rest = 1 - x if self.scale == "logit_" else 1.0
            density, slope = self.density.log_density(np.log(x / rest))
            slope = slope / (x * rest)
        else:
            density, slope = self.density.log_density(x)
        power = {"stated": 0, "value": -bool(self.scale), "unbounded": not self.scale}[measure]
        for edge in self.support if power else ():
            if math.isfinite(edge):
                density, slope = density + power * np.log(np.abs(x - edge)), slope + power / (x - edge)
        return density, slope

    def content(self) -> dict[str, Any]:
        return {self.scale + self.parameter: self.density.content()}


def proper_priors(priors: tuple[Prior, ...], bound_model: BoundModel) -> tuple[Prior, ...]:
    """Give every parameter a prior. Those of correlations and of beta, whose unit is the user's, are flat."""
    covered = {CORRELATION, BETA, *(prior.parameter for prior in priors)}
    added = bound_model.distribution.columns.keys() - bound_model.model.distribution().columns.keys()
    return priors + tuple(
        Prior(name, WEAK_RATIO if name in added and name.endswith("_variance") else WEAK)
        for name in dict.fromkeys(bound_model.labels.name)
        if name not in covered
    )


class Term(NamedTuple):
    prior: Prior
    positions: Ints
    signs: Floats
    """Where a key gives directions, the prior is on the value times its direction."""
    slots: Ints


class LogPrior:
    """The sum of the priors over a parameter table, and the bounds that remain within their supports."""

    def __init__(self, priors: tuple[Prior, ...], parameters: ParameterTable, measure: str = "stated") -> None:
        self.priors = priors
        self.measure, self._size = measure, parameters.size
        self.terms: list[Term] = []
        self.lower, self.upper = parameters.lower, parameters.upper
        if priors:
            self._add_terms(parameters)

    def _add_terms(self, parameters: ParameterTable) -> None:
        lower, upper = (parameters.unwarp(bound).copy() for bound in (parameters.lower, parameters.upper))
        labels = parameters.labels
        for prior, group in product(self.priors, range(parameters.groups)):
            estimated = parameters.distinct & ~labels.fixed & (labels.group == group)
            positions = np.flatnonzero((labels.name == prior.parameter) & estimated)
            if not len(positions):
                continue
            slots = parameters.slots_of(positions)
            if (slots != FIXED).all():
                slots, first = np.unique(slots, return_index=True)  # A shared value counts once.
                positions = positions[first]
            elif prior.bounded:
                raise InputError(f"{prior.parameter} is constrained, so its prior must be normal.")
            signs = np.where(labels.sign[positions] < 0, -1.0, 1.0)
            if prior.bounded:
                low, high = np.sort(np.outer(prior.support, signs), axis=0)
                lower[slots], upper[slots] = np.maximum(lower[slots], low + EDGE), np.minimum(upper[slots], high - EDGE)
            if (lower >= upper).any():
                raise InputError(f"the prior on {prior.parameter} lies outside that parameter's bounds.")
            self.terms.append(Term(prior, positions, signs, slots))
        if any(term.prior.bounded for term in self.terms):
            self.lower = np.maximum(parameters.warp(lower), parameters.lower)
            self.upper = np.minimum(parameters.warp(upper), parameters.upper)

    def add_to(self, gradient: Floats, values: Floats) -> Any:
        """Add the prior's gradient to `gradient`, and return the log prior. There may be a row for each chain."""
        if not self.terms:
            return 0.0
        means, precisions, others = self._normal_and_others
        offsets = means - values
        slopes = offsets * precisions
        log_prior = -0.5 * np.vecdot(offsets, slopes)
        for prior, positions, signs, _ in others:
            density, slope = prior.log_density(values.take(positions, axis=-1) * signs, self.measure)
            log_prior += density.sum(axis=-1)
            slopes[..., positions] = slope * signs
        gradient += slopes
        return log_prior

    @cached_property
    def _normal_and_others(self) -> tuple[Floats, Floats, list[Term]]:
        """The means and precisions of all plain normal priors, which are taken together, and the other terms."""
        means, precisions, others = np.zeros(self._size), np.zeros(self._size), []
        for term in self.terms:
            if type(density := term.prior.density) is Normal and not term.prior.scale:
                means[term.positions], precisions[term.positions] = density.mean * term.signs, density.sd**-2
            else:
                others.append(term)
        return means, precisions, others

    def add_by_row(self, gradient: Floats, values: Floats, positions: Ints) -> Floats:
        """As `add_to`, for rows of values that stand at `positions` in the table. Return each row's log prior."""
        log_prior = np.zeros(values.shape)
        for term in self.terms:
            signs = np.zeros(self._size)
            signs[term.positions] = term.signs
            signs = signs[positions]
            covered = signs != 0
            log_prior[covered], slope = term.prior.log_density((values * signs)[covered], self.measure)
            gradient[covered] += slope * signs[covered]
        return log_prior.sum(axis=1)

    def curvature(self, values: Floats) -> Floats:
        """Return minus the second derivative for each value, or zero where that is negative."""
        curvature = np.zeros(len(values))
        for prior, positions, signs, _ in self.terms:
            x = values[positions] * signs
            low, high = prior.support
            step = 1e-4 * np.minimum(1.0, np.minimum(x - low, high - x))
            below, above = (prior.log_density(x + way * step, self.measure)[1] for way in (-1, 1))
            curvature[positions] = (below - above) / (2 * step)
        return np.maximum(curvature, 0.0)

    def move_inside(self, values: Floats) -> Floats:
        """Move start values away from the edges of the supports, where a density may have no finite slope."""
        values = values.copy()
        for prior, positions, signs, _ in self.terms:
            low, high = prior.support
            margin = 0.05 * min(high - low, 1.0)
            values[positions] = signs * np.clip(values[positions] * signs, max(low + margin, -8), min(high - margin, 8))
        return values
