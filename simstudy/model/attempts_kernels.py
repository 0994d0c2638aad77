"""The curves of `attempts.AttemptsItems` and their gradient.

A row of `values` has a, b, the `gammas` and the `deltas`. All weights are K times those of the formula, so that a
distractor's is 1 when c is 1 / K. `luck` is K c. `appeal` is K E, shaped (items, attempts, points). It holds the first
attempt, and those with a gamma or a delta. Later ones are like the first.
"""

import numpy as np

from simstudy.arrays import Floats
from simstudy.compiled import inlined, kernel


@inlined
def _slope_and_shift(values: Floats, gammas: int, deltas: int, item: int, attempt: int) -> tuple[float, float]:
    slope = values[item, 0] + (values[item, 1 + gammas + attempt] if 0 < attempt <= deltas else 0.0)
    return slope, (values[item, 1 + attempt] if 0 < attempt <= gammas else 0.0) - values[item, 1]


@kernel
def find_log_appeal(
    values: Floats, gammas: int, deltas: int, options: int, theta: Floats, largest: float, logs: Floats
) -> None:
    for item in range(logs.shape[0]):
        for attempt in range(logs.shape[1]):
            slope, shift = _slope_and_shift(values, gammas, deltas, item, attempt)
            intercept = slope * shift + np.log(options)
            for point in range(len(theta)):
                log = slope * theta[point] + intercept
                logs[item, attempt, point] = largest if log > largest else log


@kernel
def tabulate_attempts(appeal: Floats, luck: Floats, options: int, table: Floats) -> None:
    items, categories, points = table.shape
    reached = np.empty(points)
    for item in range(items):
        for point in range(points):
            reached[point] = 1.0
        for attempt in range(categories - 1):
            like, lucky = np.uint64(attempt if attempt < appeal.shape[1] else 0), luck[item]
            distractors = (options - 1 - attempt) * (options - lucky) / (options - 1)
            for point in range(points):
                key = lucky + appeal[item, like, point]
                share = reached[point] / (key + distractors)
                table[item, attempt, point], reached[point] = share * key, share * distractors
        for point in range(points):
            table[item, np.uint64(categories - 1), point] = reached[point]


@kernel
def pull_back_attempts(
    counts: Floats,
    appeal: Floats,
    luck: Floats,
    values: Floats,
    gammas: int,
    deltas: int,
    options: int,
    theta: Floats,
    gradient: Floats,
    in_trait: Floats,
) -> None:
    """Add that of sum(counts * log(table)) to `gradient` and `in_trait`. Any further column of `gradient` is for c."""
    items, categories, points = counts.shape
    failed = np.empty(points)
    for item in range(items):
        for point in range(points):
            failed[point] = counts[item, np.uint64(categories - 1), point]
        for attempt in range(categories - 2, -1, -1):
            like, lucky = np.uint64(attempt if attempt < appeal.shape[1] else 0), luck[item]
            share_left = (options - 1 - attempt) / (options - 1)
            distractors = share_left * (options - lucky)
            slope, shift = _slope_and_shift(values, gammas, deltas, item, attempt)
            by_logit = by_logit_and_trait = by_luck = 0.0
            for point in range(points):
                succeeded, key = counts[item, np.uint64(attempt), point], lucky + appeal[item, like, point]
                per_option = (succeeded + failed[point]) / (key + distractors)
                by_key = succeeded / key - per_option
                residual = appeal[item, like, point] * by_key
                by_logit += residual
                by_logit_and_trait += residual * theta[point]
                by_luck += by_key - share_left * (failed[point] / distractors - per_option)
                in_trait[point] += slope * residual
                failed[point] += succeeded
            by_slope, by_shift = by_logit_and_trait + by_logit * shift, by_logit * slope
            gradient[item, 0] += by_slope
            gradient[item, 1] -= by_shift
            if 0 < attempt <= gammas:
                gradient[item, 1 + attempt] += by_shift
            if 0 < attempt <= deltas:
                gradient[item, 1 + gammas + attempt] += by_slope
            if gradient.shape[1] > 2 + gammas + deltas:
                gradient[item, 2 + gammas + deltas] += options * by_luck
