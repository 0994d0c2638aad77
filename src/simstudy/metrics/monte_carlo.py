"""Summaries with Monte Carlo errors, the replication being the unit (Morris, White and Crowther, 2019)."""

import math
from typing import NamedTuple

import numpy as np

from simstudy.arrays import Floats, Ints, sum_by


class Summary(NamedTuple):
    value: float
    mcse: float
    replications: int


UNDEFINED = Summary(math.nan, math.nan, 0)


def mean(values: Floats) -> Summary:
    """Summarise one number from each replication, leaving out any that is NaN."""
    values = values[~np.isnan(values)]
    return ratio(values, np.ones(len(values)))


def mean_within(values: Floats, replications: Ints) -> Summary:
    """Average within each replication first, leaving out any value that is NaN."""
    defined = ~np.isnan(values)
    counts = np.bincount(replications[defined])
    return mean(sum_by(replications[defined], values[defined])[counts > 0] / counts[counts > 0])


def ratio(sums: Floats, counts: Floats) -> Summary:
    """Pool each replication's sum over its count. With equal counts the error is sd(means) / sqrt(R)."""
    replications = len(sums)
    if not replications:
        return UNDEFINED
    value = float(sums.sum() / counts.sum())
    if replications == 1:
        return Summary(value, math.nan, 1)
    residuals = (sums - value * counts) / counts.mean()
    return Summary(value, math.sqrt((residuals**2).sum() / (replications - 1) / replications), replications)


def rate(outcomes: Floats) -> Summary:
    """Summarise one trial from each replication, with the binomial error."""
    if not len(outcomes):
        return UNDEFINED
    return Summary(float(outcomes.mean()), math.sqrt(outcomes.var() / len(outcomes)), len(outcomes))


def jackknife(value: float, leaving_one_out: Floats) -> Summary:
    replications = len(leaving_one_out)
    error = math.sqrt((replications - 1) * leaving_one_out.var()) if replications > 1 else math.nan
    return Summary(value, error, replications)


def median(values: Floats, replications: Ints) -> Summary:
    """Pool the values. The jackknife fails for a median, so the error is Woodruff's (1952)."""
    if not len(values):
        return UNDEFINED
    middle = float(np.median(values))
    counts = np.bincount(replications).astype(float)
    share = ratio(sum_by(replications, values <= middle)[counts > 0], counts[counts > 0])
    if share.replications == 1:
        return Summary(middle, math.nan, 1)
    low, high = np.quantile(values, np.clip([0.5 - 2 * share.mcse, 0.5 + 2 * share.mcse], 0, 1))
    return Summary(middle, float(high - low) / 4, share.replications)


def mean_of_medians(values: Floats, replications: Ints, units: Ints) -> Summary:
    """Average each unit's median over replications. The error comes from a seeded bootstrap of them."""
    rows, columns = (np.unique(labels, return_inverse=True)[1] for labels in (replications, units))
    table = np.full((rows.max() + 1, columns.max() + 1), np.nan)
    table[rows, columns] = values

    def statistic(chosen: Floats) -> float:
        return float(np.nanmedian(chosen[:, ~np.isnan(chosen).all(axis=0)], axis=0).mean())

    rng = np.random.Generator(np.random.PCG64(0))
    resampled = [statistic(table[rng.integers(len(table), size=len(table))]) for _ in range(200)]
    return Summary(statistic(table), float(np.std(resampled, ddof=1)) if len(table) > 1 else math.nan, len(table))
