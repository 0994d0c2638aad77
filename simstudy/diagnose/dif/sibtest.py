"""SIBTEST (Shealy and Stout, 1993), which also serves ordered scores (Chang, Mazzeo and Roussos, 1996)."""

import numpy as np

from simstudy.arrays import Bools
from simstudy.diagnose.dif.matching import Matching
from simstudy.diagnose.dif.procedure import ItemTest, largest

FEWEST_PERSONS = 6
"""Of each group, for a stratum to count."""


def sibtest(matching: Matching, item: int, anchors: Bools) -> ItemTest:
    """The effect is beta = sum over strata k of p_k (Y_reference,k - Y_focal,k), and X2 = beta' V^-1 beta.

    Strata are by the anchors' sum, and p_k is their share of the persons. Y is a group's mean item score, moved along
    its regression on the true score to the true score that the groups have on average in that stratum. The first and
    last strata are left out, as is any in which a group's item scores do not vary.
    """
    others = matching.others(item, anchors)
    strata = matching.strata(item, anchors, with_item=False, whole_points=True) if others.sum() > 1 else None
    if strata is None:
        return ItemTest()
    counts, scores, sizes = strata.counts, np.arange(strata.counts.shape[2]), strata.counts.sum(axis=2)
    reliabilities = np.array([matching.reliability(others, group) for group in strata.groups])
    centres = np.nansum(strata.scores * sizes, axis=0) / sizes.sum(axis=0)
    true_scores = centres + reliabilities * (strata.scores - centres)
    means = counts @ scores / np.where(sizes > 0, sizes, np.nan)
    variances = (counts * (scores - means[..., None]) ** 2).sum(axis=2) / np.maximum(sizes - 1, 1)

    inner = slice(1, -1)
    slopes = (means[2:] - means[:-2]) / (true_scores[2:] - true_scores[:-2])
    corrected = means[inner] + slopes * (true_scores[inner].mean(axis=1, keepdims=True) - true_scores[inner])
    used = ((sizes[inner] >= FEWEST_PERSONS) & (variances[inner] > 0) & np.isfinite(corrected)).all(axis=1)
    if not used.any() or not (reliabilities > 0).all():
        return ItemTest()
    shares = sizes[inner][used].sum(axis=1) / sizes[inner][used].sum()
    weighted, errors = shares @ corrected[used], shares**2 @ (variances[inner][used] / sizes[inner][used])
    betas, covariance = weighted[0] - weighted[1:], errors[0] + np.diag(errors[1:])
    focal = largest(betas)
    statistic = betas @ np.linalg.solve(covariance, betas)
    return ItemTest(statistic, len(betas), betas[focal], np.sqrt(covariance[focal, focal]))
