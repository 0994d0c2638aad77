"""A metric of estimates and true values as a function of sums of terms, and its summary from those sums.

Persons can so be reduced to the sums on the worker.
"""

import math
from typing import ClassVar

import numpy as np

from simstudy.arrays import Floats, Ints
from simstudy.metrics import monte_carlo
from simstudy.metrics.comparison import TALLIED, Pairs, sum_terms
from simstudy.metrics.intervals import Scale
from simstudy.metrics.monte_carlo import UNDEFINED, Summary


class Formula:
    """By default it is the mean of one term."""

    tallied: ClassVar[tuple[str, ...]] = ()
    """Its terms, if they are among those that are tallied for persons. Otherwise it overrides `terms`."""
    root: ClassVar[bool] = False
    """Whether it is the square root of that mean."""
    is_mean: ClassVar[bool] = True
    """False for a metric of several terms, which overrides `value`."""
    scale: ClassVar[Scale] = Scale.SIZE

    def terms(self, pairs: Pairs) -> list[Floats]:
        return [TALLIED[term](pairs) for term in self.tallied]

    def value(self, sums: Floats) -> Floats:
        """The first axis of `sums` runs over the count and then the terms."""
        return np.sqrt(sums[1] / sums[0]) if self.root else sums[1] / sums[0]

    def summarise_terms(self, terms: Floats, records: Ints, units: Ints, average: str) -> Summary:
        """`terms` is shaped (1 + terms, estimates), and its first row is the count of each."""
        return self.summarise(sum_terms(terms, records, units, average), average)

    def summarise(self, sums: Floats, average: str) -> Summary:
        """Summarise `sums`, shaped (1 + terms, replications, parameters), whose first layer is the count."""
        counted = sums[0].any(axis=1)
        sums = sums[:, counted]
        if not sums.size:
            return UNDEFINED
        alone = one_in_each_replication(sums)
        if average != "by-parameter":
            sums = sums.sum(axis=2, keepdims=True)
        with np.errstate(all="ignore"):
            summary = self._averaged(sums, average, alone)
            by_replication = self.value(sums.sum(axis=2))
        if not math.isfinite(summary.value):
            return UNDEFINED
        # A spread or correlation over replications has no value within one, so its pseudo-values stand in.
        if not self.is_mean and (alone or average == "by-parameter"):
            by_replication = summary.by_replication
        placed = np.full((2, len(counted)), np.nan)
        placed[:, counted] = by_replication, summary.influence
        return summary._replace(by_replication=placed[0], influence=placed[1])

    def _averaged(self, sums: Floats, average: str, alone: bool) -> Summary:
        if average == "by-replication":
            return monte_carlo.mean(self.value(sums)[:, 0])
        if alone and self.scale is Scale.RATE:
            return monte_carlo.rate(sums[1].sum(axis=1))
        if average == "pooled" and self.is_mean:
            summary = monte_carlo.ratio(sums[1, :, 0], sums[0, :, 0])
            if self.root and summary.value > 0:
                root = math.sqrt(summary.value)
                return summary._replace(value=root, mcse=summary.mcse / (2 * root))
            return summary
        totals = sums.sum(axis=1, keepdims=True)
        value = float(_mean_of_defined(self.value(totals))[0])
        return monte_carlo.jackknife(value, _mean_of_defined(self.value(totals - sums)))


def one_in_each_replication(sums: Floats) -> bool:
    """Whether no replication has more than one estimate."""
    return bool((sums[0].sum(axis=1) <= 1).all())


def _mean_of_defined(values: Floats) -> Floats:
    defined = ~np.isnan(values)
    return np.where(defined, values, 0.0).sum(axis=1) / defined.sum(axis=1)
