"""The Mantel-Haenszel test of DIF (Holland and Thayer, 1988), and Mantel's (1963) for ordered scores."""

import numpy as np

from simstudy.arrays import Bools, Floats
from simstudy.diagnose.dif.matching import Matching
from simstudy.diagnose.dif.procedure import ItemTest, largest

DELTA_SCALE = -2.35


def mantel_haenszel(matching: Matching, item: int, anchors: Bools) -> ItemTest:
    """X2 = t' V^-1 t, where t has each focal group's sum of item scores less its expectation within the strata.

    A right-or-wrong item in two groups has the continuity correction. The effect is ETS's delta.
    """
    strata = matching.strata(item, anchors, with_item=True)
    if strata is None:
        return ItemTest()
    counts = strata.counts[strata.counts.sum(axis=(1, 2)) > 1]
    scores, sizes, by_score = np.arange(counts.shape[2]), counts.sum(axis=2), counts.sum(axis=1)
    persons = sizes.sum(axis=1)
    centred = scores - (by_score @ scores / persons)[:, None]
    excess = np.einsum("sgk,sk->g", counts, centred)[1:]
    weighted = sizes * ((by_score * centred**2).sum(axis=1) / (persons - 1))[:, None]
    covariance = (np.diag(weighted.sum(axis=0)) - weighted.T @ (sizes / persons[:, None]))[1:, 1:]
    df = int(np.linalg.matrix_rank(covariance, tol=1e-9))
    if not df:
        return ItemTest()
    if counts.shape[1:] == (2, 2) and abs(excess[0]) >= 0.5:
        excess = np.abs(excess) - 0.5
    logs = np.array([_log_odds_ratio(counts[:, 0], focal) for focal in counts.swapaxes(0, 1)[1:]])
    log_ratio, se = logs[largest(logs[:, 0])]
    return ItemTest(excess @ np.linalg.pinv(covariance) @ excess, df, DELTA_SCALE * log_ratio, -DELTA_SCALE * se)


def _log_odds_ratio(reference: Floats, focal: Floats) -> tuple[float, float]:
    """Return the log of the common ratio of the reference group's odds of a higher score to the focal group's.

    The counts are shaped (strata, scores). Ordered scores are pooled over all cuts (Liu and Agresti, 1996). The
    standard error is that of Robins, Breslow and Greenland (1986), for right-or-wrong items only.
    """
    persons = np.maximum((reference + focal).sum(axis=1, keepdims=True), 1)
    low, focal_low = (np.cumsum(counts, axis=1)[:, :-1] for counts in (reference, focal))
    high, focal_high = reference.sum(axis=1, keepdims=True) - low, focal.sum(axis=1, keepdims=True) - focal_low
    above, below = high * focal_low / persons, low * focal_high / persons
    if not (above.any() and below.any()):
        return np.nan, np.nan
    share = (high + focal_low) / persons
    variance = (
        (above / above.sum() + below / below.sum()) * (share / above.sum() + (1 - share) / below.sum())
    ).sum() / 2
    return np.log(above.sum() / below.sum()), np.sqrt(variance) if reference.shape[1] == 2 else np.nan
