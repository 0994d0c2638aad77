"""Fit to the one- and two-way margins: M2 (Maydeu-Olivares and Joe, 2006), M2* (Cai and Hansen, 2013) and SRMSR."""

from collections.abc import Callable
from itertools import product

import numpy as np

from simstudy.arrays import MISSING, Bools, Floats, Ints
from simstudy.diagnose.context import FitContext, Found, Undefined, answer_patterns, chi_square_p
from simstudy.estimate.objective import STEP
from simstudy.estimate.parameter_table import FIXED
from simstudy.model.items import Item

MOST_MOMENTS = 6000
LARGEST_EXCESS = 0.15
"""The share by which M2's variance may exceed a chi-square's. The level at 0.05 is then about 0.06."""
PERSONS_AT_ONCE = 1000
NO_ORDER = "the options of nominal items have no order, and there is no key to score them by"


class Moments:
    """The means of the items' features, and of the products of two items' features.

    Features are the indicators of an item's categories but the likeliest, or if `collapsed` its score. A constant
    feature comes last, so that a mean is a product too. The others are centred, which changes nothing in complete
    data. With gaps it keeps the noise of a pair's own means out of its product.
    """

    def __init__(self, context: FitContext, collapsed: bool) -> None:
        counts = [item.categories for item in context.bound_model.items]
        sizes = np.array([1 if collapsed else count - 1 for count in counts] + [1])
        count = (sizes.sum() ** 2 - (sizes**2).sum()) // 2
        if count > MOST_MOMENTS:
            raise Undefined(f"it needs {count:,} moments, and the limit is {MOST_MOMENTS:,}")
        self.context, self.weights = context, context.rule[1]
        self.features = []
        for item, table in zip(context.bound_model.items, context.tables, strict=True):
            shares = table @ self.weights
            features = item.credit()[None] if collapsed else np.delete(np.eye(len(shares)), shares.argmax(), axis=0)
            self.features.append(features - (features @ shares)[:, None])
        self.owners = np.repeat(np.arange(len(sizes)), sizes)
        self.pairs = np.nonzero(self.owners[:, None] < self.owners)
        self.place: Ints = np.zeros((len(self.owners),) * 2, int)
        self.place[self.pairs] = self.place.T[self.pairs] = np.arange(count)
        self.means = self.given_traits(context.tables)

    def given_traits(self, tables: list[Floats]) -> Floats:
        return np.vstack(
            [
                *(of_item @ table for of_item, table in zip(self.features, tables, strict=True)),
                np.ones(len(self.weights)),
            ]
        )

    def implied(self, means: Floats) -> Floats:
        return ((means * self.weights) @ means.T)[self.pairs]

    def observed(self) -> tuple[Floats, Floats]:
        """Return the sample's moments, and how many persons inform each two of them."""
        values, given = self._of_persons(slice(None))
        kinds, kind = answer_patterns(given)
        informs = (kinds[:, self.owners[self.pairs[0]]] & kinds[:, self.owners[self.pairs[1]]]).astype(np.float32)
        shared = (informs.T * np.bincount(kind).astype(np.float32)) @ informs
        return (values.T @ values)[self.pairs] / np.diag(shared), shared.astype(float)

    def residuals_of(self, persons: slice) -> Floats:
        """Return these persons' products less the model's, or 0 where an item is missing: (moments, persons)."""
        values, given = self._of_persons(persons)
        (first, second), given = self.pairs, given.T[self.owners]
        return (values.T[first] * values.T[second] - self.implied(self.means)[:, None]) * (given[first] & given[second])

    def _of_persons(self, persons: slice) -> tuple[Floats, Bools]:
        responses = np.pad(self.context.responses[persons], ((0, 0), (0, 1)))
        given = responses != MISSING
        features = [
            of_item.T[column] for of_item, column in zip([*self.features, np.ones((1, 1))], responses.T, strict=True)
        ]
        return np.hstack(features) * given[:, self.owners], given

    def covariance(self) -> Floats:
        """For one person: that of the means given the traits, plus the mean of what shared items add given those."""
        centred = (self.means[self.pairs[0]] * self.means[self.pairs[1]] - self.implied(self.means)[:, None]) * np.sqrt(
            self.weights
        )
        covariance, within, members = centred @ centred.T, [], []
        for item, (features, table) in enumerate(zip(self.features, self.context.tables, strict=True)):
            of_item, others = np.flatnonzero(self.owners == item), self.owners != item
            for (a, first), (c, second) in product(zip(of_item, features, strict=True), repeat=2):
                within.append((first * second) @ table - self.means[a] * self.means[c])
                members.append((a, c))
                added = (self.means[others] * (within[-1] * self.weights)) @ self.means[others].T
                covariance[np.ix_(self.place[a, others], self.place[c, others])] += added
        left, right = np.transpose(members)
        one, other = np.nonzero(self.owners[left, None] < self.owners[left])
        both = (np.array(within) * self.weights) @ np.transpose(within)
        covariance[self.place[left[one], left[other]], self.place[right[one], right[other]]] += both[one, other]
        return covariance

    def jacobian(self) -> Floats:
        context, parameters = self.context, self.context.estimates.parameters
        free, jacobian = (
            parameters.free(context.estimates.values),
            np.zeros((len(self.pairs[0]), parameters.count + 1)),
        )
        for chart in parameters.charts:
            for slot, values in parameters.nudges(chart, free, STEP):
                change = (self.given_traits(context.tables_at(values)) - self.means) / STEP
                slopes = (change * self.weights) @ self.means.T
                columns = np.full(self.owners[-1] + 1, FIXED)
                columns[chart.part.items if chart.part.items[0] >= 0 else slice(None)] = chart.slots[:, slot]
                for mine, theirs in (self.pairs, self.pairs[::-1]):
                    jacobian[np.arange(len(jacobian)), columns[self.owners[mine]]] += slopes[mine, theirs]
        return jacobian[:, :-1]


class Discrepancy:
    """The form r' (V^-1 - V^-1 D (D' V^-1 D)^-1 D' V^-1) r in residuals r, for a covariance V and a Jacobian D.

    It leaves out what any change of the parameters could explain, so it does not depend on how they were estimated.
    """

    def __init__(self, covariance: Floats, jacobian: Floats) -> None:
        try:
            self._factor = np.linalg.cholesky(covariance)
        except np.linalg.LinAlgError:
            raise Undefined("the moments' covariance matrix is singular") from None
        self._explained = np.linalg.qr(self._whiten(jacobian))[0]

    def of(self, residuals: Floats) -> Floats:
        """Return the form for a vector, or for each column of a matrix."""
        whitened = self._whiten(residuals)
        return np.maximum((whitened**2).sum(axis=0) - ((self._explained.T @ whitened) ** 2).sum(axis=0), 0.0)

    def mean_under(self, other: "Discrepancy") -> float:
        """Return the form's expectation for residuals that have the `other` one's covariance."""
        return float(self.of(other._factor).sum())

    def _whiten(self, columns: Floats) -> Floats:
        from scipy.linalg import solve_triangular

        return solve_triangular(self._factor, columns, lower=True, check_finite=False)


def limited_information(context: FitContext, collapsed: bool) -> Found:
    """M2 is the `Discrepancy` of the observed less the implied moments, on moments less parameters df.

    RMSEA = sqrt(max(M2 - df, 0) / (N df)) in complete data. Each moment uses everyone who answered its items.
    """
    moments = Moments(context, collapsed)
    observed, shared = moments.observed()
    covariance, persons = moments.covariance(), np.diag(shared)
    used = (persons > 0) & (np.diag(covariance) > 1e-8)
    jacobian = moments.jacobian()[used]
    # A parameter that moves no moment, such as a runaway or a distractor's in M2*, takes no degree of freedom.
    jacobian = jacobian[:, np.abs(jacobian).max(axis=0, initial=0) > 1e-7]
    df = len(jacobian) - jacobian.shape[1]
    if df < 1:
        counts = f"the model has {jacobian.shape[1]} parameters, and there are only {len(jacobian)} moments"
        has_more = collapsed and any(item.categories > 2 for item in context.bound_model.items)
        raise Undefined(counts + (" (the statistic m2 has more)" if has_more else ""))
    residuals, persons = (observed - moments.implied(moments.means))[used], persons[used]
    covariance, shared = covariance[np.ix_(used, used)], shared[np.ix_(used, used)]
    discrepancy = Discrepancy(covariance * shared / np.outer(persons, persons), jacobian)
    statistic = discrepancy.of(residuals)

    # RMSEA estimates the misfit of one person's complete responses, however many are missing.
    misfit = (statistic - df) / persons.max()
    if shared.min() < persons.max():
        complete = Discrepancy(covariance, jacobian)
        misfit = complete.of(residuals) - complete.mean_under(discrepancy)
    rmsea = np.sqrt(np.maximum(misfit, 0) / df)

    def terms_with_self(some: slice) -> Floats:
        return discrepancy.of(moments.residuals_of(some)[used] / persons[:, None])

    p = chi_square_p(_steadied(statistic, df, terms_with_self, len(context.responses)), df)
    if not collapsed:
        return {"m2": statistic, "m2_df": np.array(df), "m2_p": p, "m2_rmsea": rmsea}
    found: Found = {"m2star": statistic, "m2star_df": np.array(df), "m2star_p": p}
    return found | {"rmsea": rmsea if all(map(_has_order, context.bound_model.items)) else Undefined(NO_ORDER)}


def _steadied(statistic: Floats, df: int, terms_with_self: Callable[[slice], Floats], persons: int) -> Floats:
    """Return the statistic, or in sparse data a version that keeps the chi-square's variance.

    M2 is a sum over pairs of persons. The pairs of two persons give it the variance 2 df. Those of a person with
    themself add up to df on average, and add their own variance, which is large where responses are rare or the test
    is long. They are then replaced by df, as Zelterman's statistic does with Pearson's.
    """
    terms = terms_with_self(slice(None, None, -(-persons // PERSONS_AT_ONCE)))
    if persons * terms.var() < LARGEST_EXCESS * 2 * df:
        return statistic
    if len(terms) < persons:
        starts = range(0, persons, PERSONS_AT_ONCE)
        terms = np.concatenate([terms_with_self(slice(start, start + PERSONS_AT_ONCE)) for start in starts])
    return np.maximum(statistic - terms.sum() + df, 0.0)


def _has_order(item: Item) -> bool:
    return item.format.has_order(item) or item.categories == 2


def srmsr(context: FitContext) -> dict[str, Floats]:
    """The root mean square of the residual correlations between the items' scores.

    A pair that n of the N persons answered has the weight n, and sheds the variance (1 - rho^2)^2 (1 / n - 1 / N)
    that its gaps add, less the share that one slope for each item absorbs. The result estimates the value that
    complete responses would give.
    """
    if not all(map(_has_order, context.bound_model.items)):
        raise Undefined(NO_ORDER)
    weights, credits = context.rule[1], [item.credit() for item in context.bound_model.items]
    means, squares = (
        np.array([score**power @ table for score, table in zip(credits, context.tables, strict=True)])
        for power in (1, 2)
    )
    centred, sd = means - (means @ weights)[:, None], np.sqrt(squares @ weights - (means @ weights) ** 2)
    implied = (centred * weights) @ centred.T / np.outer(sd, sd)

    given = (context.responses != MISSING) * 1.0
    values = given * np.column_stack(
        [score[column] for score, column in zip(credits, context.responses.T, strict=True)]
    )
    persons, sums = given.T @ given, values.T @ given
    spread = np.sqrt((values**2).T @ given - sums**2 / persons)
    observed = (values.T @ values - sums * sums.T / persons) / (spread * spread.T)
    from_gaps = (1 - implied**2) ** 2 * (1 / persons - 1 / given.any(axis=1).sum())
    pairs = np.triu(np.isfinite(observed - implied), 1)
    if not pairs.any():
        raise Undefined("no pair of items has a correlation")
    squared = (observed - implied) ** 2 - from_gaps * max(1 - len(credits) / pairs.sum(), 0)
    return {"srmsr": np.sqrt(np.maximum(np.average(squared[pairs], weights=persons[pairs]), 0))}
