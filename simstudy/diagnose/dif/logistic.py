"""DIF by logistic regression (Swaminathan and Rogers, 1990), on cumulative logits for ordered scores (Zumbo, 1999)."""

import numpy as np

from simstudy.arrays import Bools, Floats
from simstudy.diagnose.dif.matching import Matching
from simstudy.diagnose.dif.procedure import ItemTest
from simstudy.model.links import logistic

MOST_STEPS = 60
TOLERANCE = 1e-8


def logistic_regression(
    matching: Matching, item: int, anchors: Bools, uniform: bool = True, crossing: bool = True
) -> ItemTest:
    """Compare regressions of the item on the score, on that and the group, and on both and their product.

    The statistic is the fall in deviance from adding the group (`uniform`), the product (`crossing`) or both.
    The effect is the gain in Nagelkerke's R2.
    """
    strata = matching.strata(item, anchors, with_item=True)
    if strata is None:
        return ItemTest()
    occupied = strata.counts.any(axis=2)
    counts, score = strata.counts[occupied][:, strata.counts.any(axis=(0, 1))], strata.scores[occupied]
    if counts.shape[1] < 2 or not np.ptp(score):
        return ItemTest()
    score = ((score - score.mean()) / score.std())[:, None]
    focal = np.eye(len(strata.groups))[np.nonzero(occupied)[1], 1:]
    smaller = score if uniform else np.hstack([score, focal])
    larger = np.hstack([score, focal, focal * score] if crossing else [score, focal])
    df = _rank(larger) - _rank(smaller)

    totals, persons = counts.sum(axis=0), counts.sum()
    above = np.cumsum(totals[::-1])[::-1][1:]
    empty = float(totals @ np.log(totals / persons))
    before, coefficients = _maximise(counts, smaller, np.log(above / (persons - above)))
    after = _maximise(counts, larger, coefficients)[0]
    explained = [np.expm1(2 * (empty - each) / persons) / np.expm1(2 * empty / persons) for each in (before, after)]
    return ItemTest(2 * (after - before), df, explained[1] - explained[0]) if df else ItemTest()


def _rank(predictors: Floats) -> int:
    return int(np.linalg.matrix_rank(predictors - predictors.mean(axis=0)))


def _maximise(counts: Floats, predictors: Floats, start: Floats) -> tuple[float, Floats]:
    """Fit P(score >= k) = logistic(c_k + predictors @ b) by Fisher scoring. Return log L, and c followed by b.

    `counts` is shaped (cells, scores). Coefficients that `start` lacks begin at 0.
    """
    cuts = counts.shape[1] - 1
    design = np.zeros((len(counts), cuts, cuts + predictors.shape[1]))
    design[:, :, :cuts], design[:, :, cuts:] = np.eye(cuts), predictors[:, None]
    # A score's probability is the difference of two neighbouring curves.
    differences = np.eye(cuts + 1, cuts, -1) - np.eye(cuts + 1, cuts)
    coefficients, step = np.zeros((2, design.shape[2]))
    coefficients[: len(start)], best = start, -np.inf
    for _ in range(MOST_STEPS):
        above, below = logistic(design @ (coefficients + step))
        chances = above @ differences.T
        chances[:, 0] = below[:, 0]
        chances = np.maximum(chances, 1e-300)
        log_likelihood = float((counts * np.log(chances)).sum())
        if log_likelihood < best:
            step /= 2
            continue
        coefficients, best = coefficients + step, log_likelihood
        slopes = (differences @ ((above * below)[..., None] * design)).reshape(-1, len(step))
        gradient = (counts / chances).ravel() @ slopes
        information = slopes.T @ (slopes * (counts.sum(axis=1, keepdims=True) / chances).reshape(-1, 1))
        step = np.linalg.solve(information + 1e-9 * np.eye(len(step)), gradient)
        if gradient @ step < TOLERANCE:
            break
    return best, coefficients
