"""Start values, from the responses alone."""

import numpy as np

from simstudy.arrays import Floats
from simstudy.estimate.patterns import Patterns
from simstudy.estimate.table_kernels import sum_trait_by_category
from simstudy.model.contract import Margins
from simstudy.model.form import Form

NOMINAL_PASSES = 12


def start_values(form: Form, patterns: Patterns) -> Floats:
    rows = patterns.rows
    shares = patterns.totals / np.maximum(patterns.answered, 1)[rows.item]
    scores = rows.category - rows.by_item(shares * rows.category)[rows.item]
    trends = _trends(patterns, shares, scores)
    if any(part.block.items[0].kind == "nominal" for part in form.parts):
        # Reciprocal averaging finds an order of the categories, which their codes do not give.
        for _ in range(NOMINAL_PASSES):
            trends = _trends(patterns, shares, trends)
    elif _has_reversed_items(patterns, shares * scores, trends):
        for _ in range(3):
            trends = _trends(patterns, shares, scores * rows.by_item(shares * scores * trends)[rows.item])
    margins = map(Margins, rows.split(shares), rows.split(trends))
    return np.concatenate([p.block.start(m).ravel() for p, m in zip(form.parts, margins, strict=True)])


def _trends(patterns: Patterns, shares: Floats, scores: Floats) -> Floats:
    """Score persons by their categories, and return the standardised mean score in each category."""
    sums = np.zeros(len(scores))
    variance = sum_trait_by_category(patterns.responses, patterns.rows.first, scores, sums)
    # Shrunk, so that a rare category does not capture the provisional trait.
    trends = sums / ((patterns.totals + 2) * np.sqrt(variance + 1e-30))
    return trends - patterns.rows.by_item(shares * trends)[patterns.rows.item]


def _has_reversed_items(patterns: Patterns, weighted_scores: Floats, trends: Floats) -> bool:
    """Whether some item goes against the others, once its own part in the provisional trait is allowed for."""
    covariance = patterns.rows.by_item(weighted_scores * trends)
    variance = patterns.rows.by_item(weighted_scores * patterns.rows.category)
    return bool((covariance * covariance.sum() < variance).any())
