"""The logistic curve, its gradient, scale and start. On a few nodes, NumPy's cost for each call would be most.

A row of `values` has a slope for each of the item's `traits`, and then the intercept. The rows of `traits` recur.
"""

import numpy as np

from simstudy.arrays import Floats, Ints
from simstudy.compiled import kernel
from simstudy.compiled.lanes import LANES, exp, load, store


@kernel
def tabulate_logistic(values: Floats, traits: Ints, theta: Floats, largest: float, table: Floats) -> None:
    """Write the probabilities of a wrong and of a right answer, each accurate in both tails.

    The logits a theta + d count up to `largest`.
    """
    slopes, points = traits.shape[1], theta.shape[1]
    logits, odds = np.zeros(points + LANES), np.empty(points + LANES)
    for item in range(len(values)):
        for point in range(points):
            logits[point] = values[item, slopes]
        for slope in range(slopes):
            trait, steepness = np.uint64(traits[item % len(traits), slope]), values[item, slope]
            for point in range(points):
                logits[point] += steepness * theta[trait, point]
        for point in range(points):
            logits[point] = largest if logits[point] > largest else logits[point]
        for point in range(0, points, LANES):
            store(odds, point, exp(load(logits, point)))
        for point in range(points):
            wrong = 1 / (1 + odds[point])
            table[item, 0, point], table[item, 1, point] = wrong, wrong * odds[point]


@kernel
def mix_asymptotes(knowing: Floats, floors: Floats, ceilings: Floats, table: Floats) -> None:
    """Write the table in which those who do not know are right at the `floors`, and the others at the `ceilings`."""
    for item in range(len(table)):
        floor, ceiling = floors[item], ceilings[item]
        for point in range(table.shape[2]):
            does_not, does = knowing[item, 0, point], knowing[item, 1, point]
            table[item, 0, point] = (1 - floor) * does_not + (1 - ceiling) * does
            table[item, 1, point] = floor * does_not + ceiling * does


@kernel
def pull_back_logistic(
    counts: Floats, table: Floats, traits: Ints, theta: Floats, residuals: Floats, gradient: Floats
) -> None:
    """Write the gradient of sum(counts * log(table)): `residuals` in the logits, and `gradient` in the values."""
    slopes = traits.shape[1]
    for item in range(len(table)):
        total = 0.0
        for point in range(theta.shape[1]):
            residual = counts[item, 1, point] * table[item, 0, point] - counts[item, 0, point] * table[item, 1, point]
            residuals[item, point] = residual
            total += residual
        gradient[item, slopes] = total
        for slope in range(slopes):
            trait, total = np.uint64(traits[item % len(traits), slope]), 0.0
            for point in range(theta.shape[1]):
                total += residuals[item, point] * theta[trait, point]
            gradient[item, slope] = total


@kernel
def rescale_terms(values: Floats, traits: Ints, steps: Floats, mean: Floats, sd: Floats) -> None:
    """Put the terms step a theta + d on (theta - mean) / sd, in place. Each intercept has its entry of `steps`."""
    slopes = traits.shape[1]
    for item in range(len(values)):
        for slope in range(slopes):
            trait = traits[item % len(traits), slope]
            for intercept in range(len(steps)):
                values[item, slopes + intercept] += steps[intercept] * values[item, slope] * mean[trait]
            values[item, slope] *= sd[trait]


@kernel
def start_cumulative(
    shares: Floats, trends: Floats, floors: Floats, tiny: float, slopes: Floats, intercepts: Floats
) -> None:
    """As `links.cumulative_start`, with no bounds on the intercepts."""
    steps = shares.shape[1] - 1
    for item in range(len(shares)):
        floor, covariance, variance, largest_share = floors[item], 0.0, tiny, shares[item, 0]
        for step in range(steps):
            below = above = 0.0
            for category in range(step + 1):
                below += shares[item, category]
            for category in range(step + 1, steps + 1):
                above += shares[item, category]
                covariance += shares[item, category] * trends[item, category] / (1 - floor)
            above = max((above - floor) / (1 - floor), above * floor / 2)
            below = min(below / (1 - floor), 1 - above if floor > 0 else 1.0)
            variance += above * below
            intercepts[item, step] = np.log((above + tiny) / (below + tiny))
            largest_share = max(largest_share, shares[item, step + 1])
        difference = covariance / variance
        within = max(1 - difference * covariance / steps, 0.4)
        slope = np.copysign(min(max(abs(difference) / within, 0.2), 2.5), difference) if largest_share < 1 else 0.0
        slopes[item, 0] = slope
        for step in range(steps):
            intercepts[item, step] *= np.sqrt(1 + 0.35 * slope**2)
