"""A limit on one row of a summary, and how clearly one value of the setting meets or misses it."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy.special import ndtri, rel_entr

from simstudy.metrics.intervals import Scale

TINY = 1e-9


class Estimate(NamedTuple):
    """A row of the summary at one value. A blank row has NaN for its value."""

    value: float
    mcse: float
    replications: int

    @property
    def is_blank(self) -> bool:
        return math.isnan(self.value) or math.isnan(self.mcse)


@dataclass(frozen=True)
class Requirement:
    """A target makes one for each of its rows and limits, such as one for each item."""

    row: Any
    """Whatever tells the caller which row this is."""
    scale: Scale
    limit: float
    side: int
    """1 if the row must be at least the limit, and -1 if at most."""

    def straightened(self, value: float) -> float:
        """Return a value on a scale without bounds: a rate's probit, a size's log or a correlation's Fisher z."""
        if self.scale is Scale.RATE:
            return float(ndtri(np.clip(value, TINY, 1 - TINY)))
        if self.scale is Scale.SIZE:
            return math.log(max(value, TINY * self.limit))
        if self.scale is Scale.CORRELATION:
            return math.atanh(np.clip(value, TINY - 1, 1 - TINY))
        return value

    def straightened_error(self, estimate: Estimate) -> float:
        """By the delta method. A rate's error follows from the rate instead."""
        error = estimate.mcse
        if self.scale is Scale.SIZE:
            error /= max(estimate.value, TINY * self.limit)
        elif self.scale is Scale.CORRELATION:
            error /= max(1 - estimate.value**2, TINY)
        return max(error, TINY * max(abs(self.straightened(self.limit)), TINY))

    def tempered(self, estimate: Estimate) -> float:
        """Move a rate towards the limit by half a replication, so that one of 0 or 1 has a probit."""
        if self.scale is not Scale.RATE:
            return estimate.value
        return (estimate.replications * estimate.value + self.limit / 2) / (estimate.replications + 0.5)

    def margin(self, estimate: Estimate) -> float:
        """Return by how much an estimate meets the limit, on the straightened scale. A blank misses it."""
        if estimate.is_blank:
            return -math.inf
        return self.side * (self.straightened(self.tempered(estimate)) - self.straightened(self.limit))

    def z_score(self, estimate: Estimate) -> float:
        """Return the margin as a standard normal deviate.

        For a rate it is the signed root of the deviance, which holds near 0 and 1 too.
        """
        margin = self.margin(estimate)
        if estimate.is_blank:
            return margin
        if self.scale is not Scale.RATE:
            return margin / self.straightened_error(estimate)
        rate, trials = min(max(estimate.value, 0), 1), estimate.replications / dispersion([estimate])
        return math.copysign(math.sqrt(trials * deviance(rate, self.limit)), margin)


def deviance(observed: Any, expected: Any) -> Any:
    """Return the binomial deviance of one trial, 2 [p log(p / e) + (1 - p) log((1 - p) / (1 - e))]."""
    return np.maximum(2 * (rel_entr(observed, expected) + rel_entr(1 - observed, 1 - expected)), 0)


def dispersion(rates: list[Estimate]) -> float:
    """Return the variance of these rates over that of one trial a replication. With many items it is below 1."""
    seen = sum((rate.replications * rate.mcse) ** 2 for rate in rates)
    binomial = sum(rate.replications * rate.value * (1 - rate.value) for rate in rates)
    return seen / binomial if seen > TINY and binomial > TINY else 1.0
