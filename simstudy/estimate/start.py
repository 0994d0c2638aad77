"""Start values, from the responses alone."""

from functools import lru_cache

import numpy as np

from simstudy.arrays import Floats
from simstudy.estimate.patterns import Patterns
from simstudy.estimate.response_kernels import sum_trait_by_category
from simstudy.model.bound import BoundModel
from simstudy.model.contract import MayBeUnidentified
from simstudy.model.item_set import ItemSet, Margins
from simstudy.sparse import as_matrix

NOMINAL_PASSES = 12


def start_values(bound_model: BoundModel, patterns: Patterns) -> Floats:
    """Give each person a provisional trait score, and let each item set start from its `Margins` on that score."""
    rows = patterns.rows
    shares = patterns.totals / np.maximum(patterns.answered, 1)[rows.item]
    credits = _credits(bound_model)
    scores = credits - rows.by_item(shares * credits)[rows.item]
    trends = _trends(patterns, shares, scores)
    if any(_unordered(part.item_set) for part in bound_model.parts):
        # Reciprocal averaging finds an order of the categories, which their codes do not give.
        for _ in range(NOMINAL_PASSES):
            trends = _trends(patterns, shares, trends)
    elif _has_reversed_items(patterns, shares, scores, trends):
        for _ in range(3):
            trends = _trends(patterns, shares, scores * rows.by_item(shares * scores * trends)[rows.item])
    margins = map(Margins, rows.split(shares), rows.split(trends))
    starts = [part.item_set.start(of_part).ravel() for part, of_part in zip(bound_model.parts, margins, strict=True)]
    return np.concatenate([*starts, bound_model.distribution.start()] if bound_model.distribution.width else starts)


def _unordered(item_set: ItemSet) -> bool:
    return not item_set.items[0].format.has_order(item_set.items[0]) or not item_set.monotone


@lru_cache(maxsize=64)
def _credits(bound_model: BoundModel) -> Floats:
    return np.concatenate([item.credit() for part in bound_model.parts for item in part.item_set.items])


def _trends(patterns: Patterns, shares: Floats, scores: Floats) -> Floats:
    """Score persons by their categories, and return the standardised mean score in each category."""
    sums = np.zeros(len(scores))
    variance = sum_trait_by_category(patterns.starts, patterns.chosen, scores, sums)
    # Shrunk, so that a rare category does not capture the provisional trait.
    trends = sums / ((patterns.totals + 2) * (variance + 1e-30) ** 0.5)
    return trends - patterns.rows.by_item(shares * trends)[patterns.rows.item]


def _has_reversed_items(patterns: Patterns, shares: Floats, scores: Floats, trends: Floats) -> bool:
    """Whether some item goes against the others, once its own part in the provisional trait is allowed for."""
    weighted = shares * scores
    covariance, variance = patterns.rows.by_item(weighted * trends), patterns.rows.by_item(weighted * scores)
    return bool(np.count_nonzero(covariance * weighted.dot(trends) < variance))


def degeneracy(bound_model: BoundModel, patterns: Patterns) -> str | None:
    """Return why these responses cannot be fitted, or None."""
    varying = np.count_nonzero(patterns.rows.by_item(np.sign(patterns.totals)) > 1)
    if varying < 2:
        return f"only {varying} of the items have responses that vary"
    model = bound_model.model
    return model.data_objection(as_matrix(patterns.responses)) if isinstance(model, MayBeUnidentified) else None
