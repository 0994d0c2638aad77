"""How close estimates come to the truth. The error e is the estimate minus the true value."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from simstudy.arrays import Floats, Ints
from simstudy.metrics import monte_carlo
from simstudy.metrics.comparison import Compared, Pairs
from simstudy.metrics.formula import one_in_each_replication
from simstudy.metrics.intervals import Scale
from simstudy.metrics.monte_carlo import Summary
from simstudy.metrics.record import Nested
from simstudy.metrics.recovery import Recovery

ADDS_TO_ZERO = "an item's values add up to zero, and so do their errors; see by: index"
NEAR_ZERO = "true values lie near 0"
NEAR_ZERO_SHARE = 0.05
"""Of the mean size of a parameter's true values."""


@dataclass(frozen=True)
class Bias(Recovery):
    """mean(e)"""

    name = "bias"
    tallied = ("error",)
    scale = Scale.ANY

    def objections(self, compared: Compared, rows: Sequence[Ints]) -> list[str]:
        return [ADDS_TO_ZERO if _cancels_within_items(compared.take(row)) else "" for row in rows]


def _cancels_within_items(compared: Compared) -> bool:
    errors = compared.pairs.error
    if not np.abs(errors).sum() > 0:
        return False
    starts = np.flatnonzero(np.diff(compared.records, prepend=-1) | np.diff(compared.holders, prepend=-1))
    return bool(np.abs(np.add.reduceat(errors, starts)).sum() < 1e-9 * np.abs(errors).sum())


@dataclass(frozen=True)
class RelativeBias(Recovery):
    """mean(e / true)"""

    name = "relative_bias"
    of_traits = False
    scale = Scale.ANY

    def terms(self, pairs: Pairs) -> list[Floats]:
        return [pairs.error / pairs.true]

    def objections(self, compared: Compared, rows: Sequence[Ints]) -> list[str]:
        """A ratio to values that may come near 0 has no mean, so that it never settles however long a study runs."""
        true, units = compared.pairs.true, compared.units
        sizes = np.abs(true[np.unique(np.concatenate(rows))])
        typical = 0.0 if np.isnan(sizes).all() else np.nanmean(sizes)
        takes_both_signs = np.isin(units, np.intersect1d(units[true > 0], units[true < 0]))
        near_zero = (np.abs(true) <= NEAR_ZERO_SHARE * typical) | takes_both_signs
        return [NEAR_ZERO if near_zero[row].any() else "" for row in rows]


@dataclass(frozen=True)
class MeanSquaredError(Recovery):
    """mean(e^2)"""

    name = "mse"
    tallied = ("squared",)


@dataclass(frozen=True)
class RootMeanSquaredError(MeanSquaredError):
    """sqrt(mean(e^2))"""

    name = "rmse"
    root = True


@dataclass(frozen=True)
class MeanAbsoluteError(Recovery):
    """mean(|e|)"""

    name = "mae"
    tallied = ("absolute",)


@dataclass(frozen=True)
class MedianAbsoluteError(Recovery):
    """median(|e|). Tallies hold the median of each replication, so that is the usual average for traits."""

    name = "median_absolute_error"
    tallied = ("absolute",)

    @property
    def reads_scores(self) -> bool:
        return self.average in ("pooled", "by-parameter")

    @property
    def tallies_average(self) -> str:
        return "by-replication"

    def within_tallies(self, table: Nested, sums: Floats) -> Floats:
        return table["median"]

    def summarise_terms(self, terms: Floats, records: Ints, units: Ints, average: str) -> Summary:
        errors = terms[1]
        if average == "pooled" or not len(errors):
            return monte_carlo.median(errors, records)
        if average == "by-replication":
            return monte_carlo.mean(monte_carlo.medians_within(errors, records))
        return monte_carlo.mean_of_medians(errors, records, units)


@dataclass(frozen=True)
class Correlation(Recovery):
    """Pearson's, of the true values x and the estimates y."""

    name = "correlation"
    tallied = ("true", "estimate", "true_squared", "estimate_squared", "product")
    is_mean = False
    usual_average = "by-replication"
    why_blank = "the true values or the estimates do not vary"
    scale = Scale.CORRELATION

    def value(self, sums: Floats) -> Floats:
        n, x, y, xx, yy, xy = sums
        spread_x, spread_y = xx - x * x / n, yy - y * y / n
        varies = (spread_x > 1e-11 * xx) & (spread_y > 1e-11 * yy)
        return np.where(varies, (xy - x * y / n) / np.sqrt(spread_x * spread_y), np.nan)


@dataclass(frozen=True)
class EmpiricalSE(Recovery):
    """sd(e). For one parameter its error is sd(e) / sqrt(2 (R - 1)) (Morris, White and Crowther, 2019)."""

    name = "empirical_se"
    tallied = ("error", "squared")
    is_mean = False
    usual_average = "by-parameter"
    of_traits = False
    why_blank = "it needs two estimates"

    def value(self, sums: Floats) -> Floats:
        n, error, squared = sums
        return np.where(n > 1, np.sqrt(np.maximum(squared - error * error / n, 0) / (n - 1)), np.nan)

    def summarise(self, sums: Floats, average: str) -> Summary:
        summary = super().summarise(sums, average)
        if summary.replications > 1 and one_in_each_replication(sums):
            return summary._replace(mcse=summary.value / math.sqrt(2 * (summary.replications - 1)))
        return summary
