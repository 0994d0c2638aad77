"""Fit to the one- and two-way margins: M2 (Maydeu-Olivares and Joe, 2006), M2* (Cai and Hansen, 2013) and SRMSR."""

from collections.abc import Mapping
from itertools import product

import numpy as np

from simstudy.arrays import MISSING, Bools, Floats, Ints
from simstudy.diagnose.context import FitContext, Found, GroupContext, Undefined, answer_patterns, chi_square_p
from simstudy.diagnose.correlations import NO_ORDER, has_order, item_scores, pairwise_correlations
from simstudy.estimate.objective import STEP
from simstudy.estimate.parameter_table import FIXED

MOST_MOMENTS = 6000
LARGEST_EXCESS = 0.15
"""The share by which M2's variance may exceed a chi-square's. The level at 0.05 is then about 0.06."""
PERSONS_AT_ONCE = 1000


class Moments:
    """In one group, the means of the items' features, and of the products of two items' features.

    Features are the indicators of an item's categories but the likeliest, or if `collapsed` its score. A constant
    feature comes last, so that a mean is a product too. The others are centred, which changes nothing in complete
    data. With gaps it keeps the noise of a pair's own means out of its product.
    """

    def __init__(self, group: GroupContext, collapsed: bool) -> None:
        counts = [item.categories for item in group.bound_model.items]
        sizes = np.array([1 if collapsed else count - 1 for count in counts] + [1])
        count = (sizes.sum() ** 2 - (sizes**2).sum()) // 2
        if count > MOST_MOMENTS:
            raise Undefined(f"it needs {count:,} moments, and the limit is {MOST_MOMENTS:,}")
        self.group, self.weights = group, group.rule[1]
        self.features = []
        for item, table in zip(group.bound_model.items, group.tables, strict=True):
            shares = table @ self.weights
            features = item.credit()[None] if collapsed else np.delete(np.eye(len(shares)), shares.argmax(), axis=0)
            self.features.append(features - (features @ shares)[:, None])
        self.owners = np.repeat(np.arange(len(sizes)), sizes)
        self.pairs = np.nonzero(self.owners[:, None] < self.owners)
        self.place: Ints = np.zeros((len(self.owners),) * 2, int)
        self.place[self.pairs] = self.place.T[self.pairs] = np.arange(count)
        self.means = self.given_traits(group.tables)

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
        responses = np.pad(self.group.responses[persons], ((0, 0), (0, 1)))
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
        for item, (features, table) in enumerate(zip(self.features, self.group.tables, strict=True)):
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
        group, parameters = self.group, self.group.fit.estimates.parameters
        free, jacobian = (
            parameters.free(group.fit.estimates.values),
            np.zeros((len(self.pairs[0]), parameters.count + 1)),
        )
        for chart in group.charts:
            for slot, values in parameters.nudges(chart, free, STEP):
                change = (self.given_traits(group.tables_at(values)) - self.means) / STEP
                slopes = (change * self.weights) @ self.means.T
                columns = np.full(self.owners[-1] + 1, FIXED)
                columns[chart.part.items if chart.part.items[0] >= 0 else slice(None)] = chart.slots[:, slot]
                for mine, theirs in (self.pairs, self.pairs[::-1]):
                    jacobian[np.arange(len(jacobian)), columns[self.owners[mine]]] += slopes[mine, theirs]
        return jacobian[:, :-1]


class Residuals:
    """One group's observed less its implied moments, for those that vary and that somebody informs."""

    def __init__(self, group: GroupContext, collapsed: bool) -> None:
        self._moments = moments = Moments(group, collapsed)
        observed, shared = moments.observed()
        covariance = moments.covariance()
        self._used = used = (np.diag(shared) > 0) & (np.diag(covariance) > 1e-8)
        shared = shared[np.ix_(used, used)]
        self.values, self.jacobian = (observed - moments.implied(moments.means))[used], moments.jacobian()[used]
        self._persons, self.rows = np.diag(shared), len(group.responses)
        self.size = self._persons.max(initial=1.0)
        """The number of persons behind the best informed moment."""
        self.has_gaps = bool((shared < self.size).any())
        self.covariance_of_one = covariance[np.ix_(used, used)]
        """For one person with complete responses."""
        self.covariance = self.covariance_of_one * shared / np.outer(self._persons, self._persons)

    def shares_of(self, persons: slice) -> Floats:
        """Return what each of these persons adds to the `values`, shaped (moments, persons)."""
        return self._moments.residuals_of(persons)[self._used] / self._persons[:, None]


class Discrepancy:
    """The form r' (V^-1 - V^-1 D (D' V^-1 D)^-1 D' V^-1) r in residuals r, for a covariance V and a Jacobian D.

    It leaves out what any change of the parameters could explain, so it does not depend on how they were estimated.
    Groups are independent, so V has a block for each, and the arguments are lists by group.
    """

    def __init__(self, covariances: list[Floats], jacobians: list[Floats]) -> None:
        try:
            self._factors = list(map(np.linalg.cholesky, covariances))
        except np.linalg.LinAlgError:
            raise Undefined("the moments' covariance matrix is singular") from None
        explained = np.linalg.qr(np.vstack([self._whiten(group, rows) for group, rows in enumerate(jacobians)]))[0]
        self._explained = np.split(explained, np.cumsum(list(map(len, jacobians)))[:-1])

    def of(self, residuals: Mapping[int, Floats]) -> Floats:
        """Return the form for vectors, or for each column of matrices. A group that is left out has residuals of 0."""
        whitened = {group: self._whiten(group, columns) for group, columns in residuals.items()}
        whole = np.sum([(columns**2).sum(axis=0) for columns in whitened.values()], axis=0)
        explained = np.sum([self._explained[group].T @ columns for group, columns in whitened.items()], axis=0)
        return np.maximum(whole - (explained**2).sum(axis=0), 0.0)

    def mean_under(self, other: "Discrepancy") -> float:
        """Return the form's expectation for residuals that have the `other` one's covariance."""
        return float(sum(self.of({group: factor}).sum() for group, factor in enumerate(other._factors)))

    def _whiten(self, group: int, columns: Floats) -> Floats:
        from scipy.linalg import solve_triangular

        return solve_triangular(self._factors[group], columns, lower=True, check_finite=False)


def limited_information(context: FitContext, collapsed: bool) -> Found:
    """M2 is the `Discrepancy` of the observed less the implied moments, on moments less parameters df.

    Each moment uses everyone in its group who answered its items. In complete data, with N persons in G groups,
    RMSEA = sqrt(G max(M2 - df, 0) / (N df)). The factor G keeps its size that of one group's misfit (Steiger, 1998).
    """
    groups = [Residuals(group, collapsed) for group in context.groups]
    # A parameter that moves no moment, such as a runaway or a distractor's in M2*, takes no degree of freedom.
    moving = np.max([np.abs(group.jacobian).max(axis=0, initial=0) for group in groups], axis=0) > 1e-7
    jacobians, moments = [group.jacobian[:, moving] for group in groups], sum(len(group.values) for group in groups)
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
    if any(group.has_gaps for group in groups):
        complete = Discrepancy([group.covariance_of_one / group.size for group in groups], jacobians)
        excess = complete.of(residuals) - complete.mean_under(discrepancy)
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
