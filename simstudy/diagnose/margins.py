"""Fit to the one- and two-way margins: M2 (Maydeu-Olivares and Joe, 2006), M2* (Cai and Hansen, 2013) and SRMSR."""

import numpy as np

from simstudy.arrays import MISSING, Floats
from simstudy.diagnose.context import FitContext, Found, GroupContext, Undefined, chi_square_p
from simstudy.diagnose.correlations import NO_ORDER, has_order, item_scores, pairwise_correlations
from simstudy.diagnose.discrepancy import Measured, by_factors
from simstudy.diagnose.moments import Moments
from simstudy.diagnose.reduced_moments import residuals_of
from simstudy.diagnose.scattered_gaps import by_iteration

LARGEST_EXCESS = 0.15
"""The share by which M2's variance may exceed a chi-square's. The level at 0.05 is then about 0.06."""
PERSONS_AT_ONCE = 1000


def limited_information(context: FitContext, collapsed: bool) -> Found:
    """M2 is the `Discrepancy` of the observed less the implied moments, on moments less parameters df.

    Each moment uses everyone in its group who answered its items. In complete data, with N persons in G groups,
    RMSEA = sqrt(G max(M2 - df, 0) / (N df)). The factor G keeps its size that of one group's misfit (Steiger, 1998).
    With gaps it estimates the misfit of complete responses.
    """
    groups = [Moments(group, collapsed) for group in context.groups]
    measured = by_iteration(groups) or by_factors([residuals_of(group) for group in groups])
    (statistic, df, excess), sizes = measured[:3], [group.size for group in groups]
    rmsea = np.sqrt(len(groups) * np.maximum(excess, 0) / (sum(sizes) * df))
    p = chi_square_p(_steadied(measured), df)
    if not collapsed:
        return {"m2": statistic, "m2_df": np.array(df), "m2_p": p, "m2_rmsea": rmsea}
    found: Found = {"m2star": statistic, "m2star_df": np.array(df), "m2star_p": p}
    if not all(map(has_order, context.bound_model.items)):
        return found | dict.fromkeys(("rmsea", "cfi", "tli"), Undefined(NO_ORDER))
    return found | {"rmsea": rmsea} | _comparative_fit(context, excess, df, sizes)


def _steadied(measured: Measured) -> Floats:
    """Return the statistic, or in sparse data a version that keeps the chi-square's variance.

    M2 is a sum over pairs of persons. The pairs of two persons give it the variance 2 df. Those of a person with
    themself add up to df on average, and add their own variance, which is large where responses are rare or the test
    is long. They are then replaced by df, as Zelterman's statistic does with Pearson's.
    """
    statistic, df, _, groups, discrepancy, mean = measured

    def with_self(number: int, first: int) -> Floats:
        return discrepancy.of({number: groups[number].shares_of(slice(first, None, steps[number]))})

    steps = [-(-group.rows // PERSONS_AT_ONCE) for group in groups]
    some = [with_self(number, 0) for number in range(len(groups))]
    if sum(group.rows * terms.var() for group, terms in zip(groups, some, strict=True)) < LARGEST_EXCESS * 2 * df:
        return statistic
    others = [with_self(number, first) for number, step in enumerate(steps) for first in range(1, step)]
    return np.maximum(statistic - np.concatenate(some + others).sum() + mean, 0.0)


def _comparative_fit(context: FitContext, excess: Floats, df: int, sizes: list[float]) -> Found:
    """Compare the `excess` M2* - df with that of independent items (Bentler, 1990; Tucker and Lewis, 1973).

    CFI = 1 - excess / null excess, held within 0 and 1, and TLI = 1 - (excess / df) / (null excess / null df). The null
    model fits each item's categories exactly. Its M2* is N times the sum of the squared correlations, with a df for
    each pair. Like `excess`, its excess is that of complete responses in groups of these `sizes`.
    """
    null_excess, null_df = 0.0, 0
    for group, size in zip(context.groups, sizes, strict=True):
        given = group.responses != MISSING
        observed, persons = pairwise_correlations(item_scores(context.bound_model.items, group.responses), given)
        pairs = np.triu(np.isfinite(observed), 1)
        null_excess += size * (observed**2 - 1 / persons)[pairs].sum()
        null_df += pairs.sum()
    if not null_excess > 0:
        return dict.fromkeys(("cfi", "tli"), Undefined("the items correlate no more than independent ones would"))
    return {"cfi": np.clip(1 - excess / null_excess, 0, 1), "tli": 1 - excess / df / (null_excess / null_df)}


def srmsr(context: FitContext) -> dict[str, Floats]:
    """The root mean square of the residual correlations between the items' scores.

    A pair that n of the N persons answered has the weight n, and sheds the variance (1 - rho^2)^2 (1 / n - 1 / N)
    that its gaps add, less the share that one slope for each item absorbs. The result estimates the value that
    complete responses would give. Each group has its own correlations.
    """
    if not all(map(has_order, context.bound_model.items)):
        raise Undefined(NO_ORDER)
    squares, persons = np.hstack([_squared_residuals(group) for group in context.groups])
    if not len(squares):
        raise Undefined("no pair of items has a correlation")
    return {"srmsr": np.sqrt(np.maximum(np.average(squares, weights=persons), 0))}


def _squared_residuals(group: GroupContext) -> Floats:
    """Return a row with that of each pair of items, and a row with the numbers of their persons."""
    weights, credits = group.rule[1], [item.credit() for item in group.bound_model.items]
    means, squares = (
        np.array([score**power @ table for score, table in zip(credits, group.tables, strict=True)]) for power in (1, 2)
    )
    centred, sd = means - (means @ weights)[:, None], np.sqrt(squares @ weights - (means @ weights) ** 2)
    implied = (centred * weights) @ centred.T / np.outer(sd, sd)

    given = group.responses != MISSING
    observed, persons = pairwise_correlations(item_scores(group.bound_model.items, group.responses), given)
    from_gaps = (1 - implied**2) ** 2 * (1 / persons - 1 / given.any(axis=1).sum())
    pairs = np.triu(np.isfinite(observed - implied), 1)
    squared = (observed - implied) ** 2 - from_gaps * max(1 - given.any(axis=0).sum() / max(pairs.sum(), 1), 0)
    return np.array([squared[pairs], persons[pairs]])
