"""Summaries with Monte Carlo errors, the replication being the unit (Morris, White and Crowther, 2019).

Arrays have an entry for each replication, which is NaN where it does not count.
"""

import math
from typing import NamedTuple

import numpy as np

from simstudy.arrays import Floats, Ints, sum_by


class Summary(NamedTuple):
    value: float
    mcse: float
    replications: int
    by_replication: Floats = np.empty(0)
    """The metric within each replication."""
    influence: Floats = np.empty(0)
    """Proportional to each replication's effect on the value. It tells how two summaries of the same data covary."""

    @property
    def shares(self) -> Floats:
        """Each replication's share in the error. Their squares add up to mcse squared."""
        influence = np.where(np.isfinite(self.influence), self.influence, 0.0)
        size = math.sqrt(influence @ influence)  # The squares of tiny p-values round to 0.
        return influence * (self.mcse / size) if size else influence


UNDEFINED = Summary(math.nan, math.nan, 0)


def mean(values: Floats) -> Summary:
    """Summarise one number from each replication."""
    defined = ~np.isnan(values)
    return ratio(np.where(defined, values, 0.0), defined.astype(float))


def mean_within(values: Floats, replications: Ints) -> Summary:
    """Average within each replication first, leaving out any value that is NaN."""
    defined = ~np.isnan(values)
    return mean(_means(sum_by(replications[defined], values[defined]), np.bincount(replications[defined])))


def ratio(sums: Floats, counts: Floats) -> Summary:
    """Pool the replications' sums s and counts n, as v = sum(s) / sum(n).

    The error is that of a ratio estimator (Cochran, 1977), sqrt(R / (R - 1) sum((s - v n)^2)) / sum(n). With equal
    counts it is sd(s / n) / sqrt(R).
    """
    replications = int(np.count_nonzero(counts))
    if not replications:
        return UNDEFINED
    value = float(sums.sum() / counts.sum())
    influence = (sums - value * counts) / counts.sum()
    error = math.sqrt(influence @ influence * replications / (replications - 1)) if replications > 1 else math.nan
    return Summary(value, error, replications, _means(sums, counts), influence)


def rate(outcomes: Floats) -> Summary:
    """Summarise one trial from each replication, with the binomial error sqrt(p (1 - p) / R)."""
    summary = mean(outcomes)
    return summary._replace(mcse=math.hypot(*summary.influence)) if summary.replications else summary


def jackknife(value: float, leaving_one_out: Floats) -> Summary:
    """The error is sqrt((R - 1) var(leaving_one_out)). Tukey's pseudo-values stand for the replications' values."""
    replications = len(leaving_one_out)
    error = math.sqrt((replications - 1) * leaving_one_out.var()) if replications > 1 else math.nan
    influence = leaving_one_out.mean() - leaving_one_out
    return Summary(value, error, replications, value + (replications - 1) * influence, influence)


def median(values: Floats, replications: Ints) -> Summary:
    """Pool the values. The jackknife fails for a median, so the error is Woodruff's (1952).

    That is (Q(0.5 + 2 e) - Q(0.5 - 2 e)) / 4, for the quantiles Q and the error e of the share below the median.
    """
    if not len(values):
        return UNDEFINED
    middle = float(np.median(values))
    share = ratio(sum_by(replications, values <= middle), np.bincount(replications).astype(float))
    error = math.nan
    if share.replications > 1:
        low, high = np.quantile(values, np.clip([0.5 - 2 * share.mcse, 0.5 + 2 * share.mcse], 0, 1))
        error = float(high - low) / 4
    return Summary(middle, error, share.replications, medians_within(values, replications), -share.influence)


def medians_within(values: Floats, replications: Ints) -> Floats:
    ordered = np.append(values[np.lexsort((values, replications))], np.nan)
    counts = np.bincount(replications)
    firsts = np.cumsum(counts) - counts
    return np.where(counts, (ordered[firsts + (counts - 1) // 2] + ordered[firsts + counts // 2]) / 2, np.nan)


def mean_of_medians(values: Floats, replications: Ints, units: Ints) -> Summary:
    """Average each unit's median over replications. The error comes from a seeded bootstrap of them."""
    rows, columns = (np.unique(labels, return_inverse=True)[1] for labels in (replications, units))
    table = np.full((rows.max() + 1, columns.max() + 1), np.nan)
    table[rows, columns] = values

    def statistic(chosen: Floats) -> float:
        return float(np.nanmedian(chosen[:, ~np.isnan(chosen).all(axis=0)], axis=0).mean())

    rng = np.random.Generator(np.random.PCG64(0))
    resampled = [statistic(table[rng.integers(len(table), size=len(table))]) for _ in range(200)]
    error = float(np.std(resampled, ddof=1)) if len(table) > 1 else math.nan
    influence = sum_by(replications, np.sign(values - np.nanmedian(table, axis=0)[columns]))
    return Summary(statistic(table), error, len(table), medians_within(values, replications), influence)


def _means(sums: Floats, counts: Floats | Ints) -> Floats:
    return sums / np.where(counts, counts, np.nan)
