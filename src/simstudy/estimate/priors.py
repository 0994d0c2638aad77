"""Priors on families of item parameters."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from simstudy.arrays import Floats, Ints
from simstudy.distributions import Density
from simstudy.errors import InputError
from simstudy.estimate.coordinates import FIXED, Coordinates

SCALES = {"": (-math.inf, math.inf), "log_": (0.0, math.inf), "logit_": (0.0, 1.0)}
"""Prefixes that put a prior on a transformed parameter, with the range that each allows."""
EDGE = 1e-9


@dataclass(frozen=True)
class Prior:
    parameter: str
    density: Density
    scale: str = ""

    @property
    def support(self) -> tuple[float, float]:
        return SCALES[self.scale] if self.scale else self.density.support

    def log_density(self, x: Floats) -> tuple[Floats, Floats]:
        """Return the log density on the prior's own scale, where the mode is taken, and its slope in x."""
        if not self.scale:
            return self.density.log_density(x)
        rest = 1 - x if self.scale == "logit_" else 1.0
        density, slope = self.density.log_density(np.log(x / rest))
        return density, slope / (x * rest)

    def content(self) -> dict[str, Any]:
        return {self.scale + self.parameter: self.density.content()}


class LogPrior:
    """The sum of the priors over one form, and the bounds that remain within their supports."""

    def __init__(self, priors: tuple[Prior, ...], coordinates: Coordinates) -> None:
        self.lower, self.upper = coordinates.lower.copy(), coordinates.upper.copy()
        self.terms: list[tuple[Prior, Ints]] = []
        labels = coordinates.form.labels
        for prior in priors:
            positions = np.flatnonzero((labels.name == prior.parameter) & ~labels.fixed)
            slots = coordinates.own_slots(positions)
            if (slots != FIXED).all():
                slots, first = np.unique(slots, return_index=True)  # A shared value counts once.
                positions = positions[first]
                low, high = prior.support
                self.lower[slots] = np.maximum(self.lower[slots], low + EDGE)
                self.upper[slots] = np.minimum(self.upper[slots], high - EDGE)
            elif prior.support != SCALES[""]:
                raise InputError(f"{prior.parameter} is constrained, so its prior must be normal.")
            if (self.lower >= self.upper).any():
                raise InputError(f"the prior on {prior.parameter} lies outside that parameter's bounds.")
            self.terms.append((prior, positions))

    def add_to(self, gradient: Floats, values: Floats) -> float:
        """Add the prior's gradient in the values to `gradient`, and return the log prior."""
        log_prior = 0.0
        for prior, positions in self.terms:
            density, slope = prior.log_density(values[positions])
            log_prior += density.sum()
            gradient[positions] += slope
        return log_prior

    def curvature(self, values: Floats) -> Floats:
        """Return minus the second derivative for each value, or zero where that is negative."""
        curvature = np.zeros(len(values))
        for prior, positions in self.terms:
            x = values[positions]
            low, high = prior.support
            step = 1e-4 * np.minimum(1.0, np.minimum(x - low, high - x))
            curvature[positions] = (prior.log_density(x - step)[1] - prior.log_density(x + step)[1]) / (2 * step)
        return np.maximum(curvature, 0.0)

    def move_inside(self, values: Floats) -> Floats:
        """Move start values away from the edges of the supports, where a density may have no finite slope."""
        values = values.copy()
        for prior, positions in self.terms:
            low, high = prior.support
            margin = 0.05 * min(high - low, 1.0)
            values[positions] = np.clip(values[positions], max(low + margin, -8), min(high - margin, 8))
        return values
