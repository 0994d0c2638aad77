"""Estimates beside their true values, and the terms that recovery metrics add up."""

import math
from collections.abc import Callable
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from simstudy.arrays import Bools, Floats, Ints
from simstudy.metrics.record import Flag, Nested

USUAL_LEVEL = 0.95
"""Of the posterior intervals and the tallies that records hold."""


class Pairs(NamedTuple):
    true: Floats
    estimate: Floats
    error: Floats
    """NaN where the two are on different scales."""
    se: Floats
    posterior_interval: tuple[Floats, Floats] | None = None
    """At the usual level. It takes the place of estimate +- z se."""
    p_value: Floats | None = None
    """Of a test of the null value. It takes the place of the interval's test."""

    @classmethod
    def stored_in(cls, table: Nested) -> "Pairs":
        """`table` has rows of estimates or scores."""
        true, estimate = table["true"], table["estimate"]
        pairs = cls(true, estimate, np.where(table["flag"] == Flag.UNSCALED, np.nan, estimate - true), table["se"])
        if "lower" in table.columns and not np.isnan(table["lower"]).all():
            return pairs._replace(posterior_interval=(table["lower"], table["upper"]))
        return pairs

    def take(self, chosen: Ints | Bools) -> "Pairs":
        ends, p_value = self.posterior_interval, self.p_value
        return Pairs(
            self.true[chosen],
            self.estimate[chosen],
            self.error[chosen],
            self.se[chosen],
            None if ends is None else (ends[0][chosen], ends[1][chosen]),
            None if p_value is None else p_value[chosen],
        )

    def turned(self, signs: Floats) -> "Pairs":
        """Return the pairs with each multiplied by its sign."""
        turned = self._replace(true=self.true * signs, estimate=self.estimate * signs, error=self.error * signs)
        if self.posterior_interval is None:
            return turned
        lower, upper = (end * signs for end in self.posterior_interval)
        return turned._replace(posterior_interval=(np.minimum(lower, upper), np.maximum(lower, upper)))

    def interval(self, level: float = USUAL_LEVEL) -> tuple[Floats, Floats]:
        if self.posterior_interval:
            lower, upper = self.posterior_interval
            return (lower, upper) if math.isclose(level, USUAL_LEVEL) else (lower * np.nan, upper * np.nan)
        half = NormalDist().inv_cdf((1 + level) / 2) * self.se
        return self.estimate - half, self.estimate + half

    def covers(self, value: Floats | float, level: float = USUAL_LEVEL) -> Floats:
        """Return 1 where the interval holds the value, 0 where it does not, and NaN where there is none."""
        lower, upper = self.interval(level)
        return np.where(np.isnan(lower), np.nan, (lower <= value) & (value <= upper))


TALLIED: dict[str, Callable[[Pairs], Floats]] = {
    "error": lambda p: p.error,
    "squared": lambda p: p.error * p.error,
    "absolute": lambda p: np.abs(p.error),
    "true": lambda p: p.true,
    "estimate": lambda p: p.estimate,
    "true_squared": lambda p: p.true * p.true,
    "estimate_squared": lambda p: p.estimate * p.estimate,
    "product": lambda p: p.true * p.estimate,
    "se": lambda p: p.se,
    "variance": lambda p: p.se * p.se,
    "covered": lambda p: p.covers(p.true),
}
"""The terms whose sums over persons every record holds. Any other metric of traits needs the scores in full."""


class Compared(NamedTuple):
    """The estimates of one parameter or trait, from all of a fit's records that are used."""

    pairs: Pairs
    flags: Ints
    records: Ints
    units: Ints
    """Tells the parameters or persons of one replication apart."""
    holders: Ints
    """Tells apart the items of one replication, and each group's version of one."""

    def take(self, chosen: Ints | Bools) -> "Compared":
        return Compared(self.pairs.take(chosen), *(column[chosen] for column in self[1:]))


def sum_terms(terms: Floats, records: Ints, units: Ints, average: str) -> Floats:
    """Return sums shaped (terms, replications, parameters), with one parameter unless the average needs each."""
    columns = np.unique(units, return_inverse=True)[1] if average == "by-parameter" else np.zeros_like(units)
    shape = (records.max(initial=0) + 1, columns.max(initial=0) + 1)
    cells = records * shape[1] + columns
    return np.array([np.bincount(cells, term, shape[0] * shape[1]).reshape(shape) for term in terms], float)
