"""Correlations between items' scores, and Yen's Q3 between their residuals."""

import numpy as np

from simstudy.arrays import MISSING, Bools, Floats, Responses
from simstudy.diagnose.context import FitContext, Found, Undefined
from simstudy.model.bound import table_pieces
from simstudy.model.items import Item

NO_ORDER = "the options of nominal items have no order, and there is no key to score them by"
FEWEST_PERSONS = 20
"""For a pair's Q3. With fewer, chance would decide which pair has the largest."""
MOST_ITEMS = 5000


def has_order(item: Item) -> bool:
    return item.format.has_order(item) or item.categories == 2


def item_scores(items: tuple[Item, ...], responses: Responses) -> Floats:
    """Shaped like the responses. Where those are missing, it means nothing."""
    return np.column_stack([item.credit()[column] for item, column in zip(items, responses.T, strict=True)])


def pairwise_correlations(values: Floats, given: Bools) -> tuple[Floats, Floats]:
    """Return the correlation of each two columns over the persons who have both, and the numbers of those."""
    counted, values = given * 1.0, np.where(given, values, 0.0)
    persons, sums = counted.T @ counted, values.T @ counted
    spread = np.sqrt((values**2).T @ counted - sums**2 / persons)
    return (values.T @ values - sums * sums.T / persons) / (spread * spread.T), persons


def residual_correlations(context: FitContext) -> Found:
    """Q3 is the correlation of two items' scores, each less its expectation at the person's score (Yen, 1984).

    Its mean is about -1 / (J - 1) if the model fits, since the scores come from the same responses. So `q3_star` is the
    largest Q3 less their mean (Christensen, Makransky and Horton, 2017).
    """
    bound_model = context.bound_model
    if not all(map(has_order, bound_model.items)):
        raise Undefined(NO_ORDER)
    if len(bound_model.items) > MOST_ITEMS:
        raise Undefined(f"there are more than {MOST_ITEMS:,} items")
    residuals = item_scores(bound_model.items, context.responses)
    for group in context.groups:
        expected = np.empty(group.responses.shape)
        for part in bound_model.parts:
            credits = np.array([item.credit() for item in part.item_set.items])
            for persons, table in table_pieces(part, group.values, context.scores.estimate[group.members].T):
                expected[persons, part.items] = np.einsum("jc,jci->ij", credits, table)
        residuals[group.members] -= expected
    q3, counts = pairwise_correlations(residuals, context.responses != MISSING)
    q3[(counts < FEWEST_PERSONS) | np.eye(len(q3), dtype=bool) | ~np.isfinite(q3)] = np.nan
    if np.isnan(q3).all():
        raise Undefined(f"no two items that vary were answered by the same {FEWEST_PERSONS} persons")
    return {"q3": q3, "q3_max": np.array(np.nanmax(q3)), "q3_star": np.array(np.nanmax(q3) - np.nanmean(q3))}
