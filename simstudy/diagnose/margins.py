"""Fit to the one- and two-way margins: M2 (Maydeu-Olivares and Joe, 2006), M2* (Cai and Hansen, 2013) and SRMSR."""

from collections.abc import Mapping

import numpy as np

from simstudy.arrays import MISSING, Floats
from simstudy.diagnose.context import FitContext, Found, GroupContext, Undefined, chi_square_p
from simstudy.diagnose.correlations import NO_ORDER, has_order, item_scores, pairwise_correlations
from simstudy.diagnose.moment_residuals import Residuals, Split
from simstudy.diagnose.moments import Moments
from simstudy.diagnose.reduced_moments import residuals_of

LARGEST_EXCESS = 0.15
"""The share by which M2's variance may exceed a chi-square's. The level at 0.05 is then about 0.06."""
PERSONS_AT_ONCE = 1000


class Discrepancy:
    """The quadratic form r' (V^-1 - V^-1 D (D' V^-1 D)^-1 D' V^-1) r in residuals r.

    V is their covariance, and D is the Jacobian of the moments in the parameters.
    The form leaves out what any change of the parameters could explain, whichever way they were estimated.
    Groups are independent, so V has a block for each, and the arguments are lists by group.
    """

    def __init__(self, covariances: list[Floats], jacobians: list[Floats]) -> None:
        from scipy.linalg import cholesky, qr

        try:
            self._factors = [cholesky(covariance.T, lower=True, check_finite=False) for covariance in covariances]
        except np.linalg.LinAlgError:
            raise Undefined("the moments' covariance matrix is singular") from None
        whitened = np.vstack([self._whiten(group, rows) for group, rows in enumerate(jacobians)])
        explained = qr(whitened, mode="economic", check_finite=False)[0]
        self._explained = np.split(explained, np.cumsum(list(map(len, jacobians)))[:-1])

    def of(self, residuals: Mapping[int, Split]) -> Floats:
        """Return the form for vectors, or for each column of matrices. A group that is left out has residuals of 0."""
        whitened = {group: self._whiten(group, split.coordinates) for group, split in residuals.items()}
        squares = [np.einsum("i...,i...->...", each, each) + residuals[group].rest for group, each in whitened.items()]
        explained = np.sum([self._explained[group].T @ columns for group, columns in whitened.items()], axis=0)
        return np.maximum(np.sum(squares, axis=0) - (explained**2).sum(axis=0), 0.0)

    def mean_under(self, other: "Discrepancy") -> float:
        """Return the form's expectation for coordinates that have the `other` one's covariance, and no rest."""
        return float(sum(self.of({group: Split(factor)}).sum() for group, factor in enumerate(other._factors)))

    def _whiten(self, group: int, columns: Floats) -> Floats:
        from scipy.linalg.blas import dtrsm

        if not columns.size:
            return columns
        # Transposed, the columns are in the order that BLAS wants.
        whitened: Floats = dtrsm(1.0, self._factors[group], np.atleast_2d(columns.T), side=1, lower=True, trans_a=True)
        return whitened.T.reshape(columns.shape)


def limited_information(context: FitContext, collapsed: bool) -> Found:
    """M2 is the `Discrepancy` of the observed less the implied moments, on moments less parameters df.

    Each moment uses everyone in its group who answered its items. In complete data, with N persons in G groups,
    RMSEA = sqrt(G max(M2 - df, 0) / (N df)). The factor G keeps its size that of one group's misfit (Steiger, 1998).
    """
    groups = [residuals_of(Moments(group, collapsed)) for group in context.groups]
    slopes, largest = zip(*(group.jacobian() for group in groups), strict=True)
    # A parameter that moves no moment, such as a runaway or a distractor's in M2*, takes no degree of freedom.
    moving = np.max(largest, axis=0) > 1e-7
    jacobians, moments = [jacobian[:, moving] for jacobian in slopes], sum(group.count for group in groups)
    df = int(moments - moving.sum())
    if df < 1:
        counts = f"the model has {moving.sum()} parameters, and there are only {moments} moments"
        has_more = collapsed and any(item.categories > 2 for item in context.bound_model.items)
        raise Undefined(counts + (" (the statistic m2 has more)" if has_more else ""))
    discrepancy = Discrepancy([group.covariance for group in groups], jacobians)
    residuals = {number: group.values for number, group in enumerate(groups)}
    statistic = discrepancy.of(residuals)

    # RMSEA estimates the misfit of complete responses, however many are missing.
    excess = statistic - df
    if any(group.moments.has_gaps for group in groups):
        complete = Discrepancy([group.complete_covariance for group in groups], jacobians)
        mean_of_rest = moments - sum(map(len, jacobians))
        excess = complete.of(residuals) - complete.mean_under(discrepancy) - mean_of_rest
    rmsea = np.sqrt(len(groups) * np.maximum(excess, 0) / (sum(group.size for group in groups) * df))

    p = chi_square_p(_steadied(statistic, df, discrepancy, groups), df)
    if not collapsed:
        return {"m2": statistic, "m2_df": np.array(df), "m2_p": p, "m2_rmsea": rmsea}
    found: Found = {"m2star": statistic, "m2star_df": np.array(df), "m2star_p": p}
    if not all(map(has_order, context.bound_model.items)):
        return found | dict.fromkeys(("rmsea", "cfi", "tli"), Undefined(NO_ORDER))
    return found | {"rmsea": rmsea} | _comparative_fit(context, excess, df, [group.size for group in groups])


def _steadied(statistic: Floats, df: int, discrepancy: Discrepancy, groups: list[Residuals]) -> Floats:
    """Return the statistic, or in sparse data a version that keeps the chi-square's variance.

    M2 is a sum over pairs of persons. The pairs of two persons give it the variance 2 df. Those of a person with
    themself add up to df on average, and add their own variance, which is large where responses are rare or the test
    is long. They are then replaced by df, as Zelterman's statistic does with Pearson's.
    """

    def with_self(number: int, persons: slice) -> Floats:
        return discrepancy.of({number: groups[number].shares_of(persons)})

    some = [with_self(n, slice(None, None, -(-group.rows // PERSONS_AT_ONCE))) for n, group in enumerate(groups)]
    if sum(group.rows * terms.var() for group, terms in zip(groups, some, strict=True)) < LARGEST_EXCESS * 2 * df:
        return statistic
    for number, (group, terms) in enumerate(zip(groups, some, strict=True)):
        if len(terms) < group.rows:
            starts = range(0, group.rows, PERSONS_AT_ONCE)
            terms = np.concatenate([with_self(number, slice(start, start + PERSONS_AT_ONCE)) for start in starts])
        statistic = statistic - terms.sum()
    return np.maximum(statistic + df, 0.0)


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
