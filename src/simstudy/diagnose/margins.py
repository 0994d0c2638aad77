"""Fit to the one- and two-way margins: M2 (Maydeu-Olivares and Joe, 2006), M2* (Cai and Hansen, 2013) and SRMSR."""

from itertools import product

import numpy as np

from simstudy.arrays import MISSING, Floats, Ints
from simstudy.diagnose.evidence import Evidence, Undefined, chi_square_p
from simstudy.estimate.coordinates import FIXED, coordinates_of
from simstudy.estimate.surface import STEP

MOST_MOMENTS = 6000


class Moments:
    """The means of the items' features, and of the products of two items' features.

    Features are the indicators of an item's categories but the first, or if `collapsed` its code. A constant
    feature comes last, so that a mean is a product too.
    """

    def __init__(self, evidence: Evidence, collapsed: bool) -> None:
        counts = [item.categories for item in evidence.form.items]
        sizes = np.array([1 if collapsed else count - 1 for count in counts] + [1])
        count = (sizes.sum() ** 2 - (sizes**2).sum()) // 2
        if count > MOST_MOMENTS:
            raise Undefined(f"it needs {count:,} moments, and the limit is {MOST_MOMENTS:,}")
        self.evidence, self.weights = evidence, evidence.rule[1]
        self.features = [np.arange(count)[None] * 1.0 if collapsed else np.eye(count)[1:] for count in counts]
        self.owners = np.repeat(np.arange(len(sizes)), sizes)
        self.pairs = np.nonzero(self.owners[:, None] < self.owners)
        self.place: Ints = np.zeros((len(self.owners),) * 2, int)
        self.place[self.pairs] = self.place.T[self.pairs] = np.arange(count)
        self.means = self.given_traits(evidence.tables)

    def given_traits(self, tables: list[Floats]) -> Floats:
        return np.vstack(
            [*(own @ table for own, table in zip(self.features, tables, strict=True)), np.ones(len(self.weights))]
        )

    def implied(self, means: Floats) -> Floats:
        return ((means * self.weights) @ means.T)[self.pairs]

    def observed(self) -> tuple[Floats, Floats]:
        """Return the sample's moments, and how many persons inform each two of them."""
        responses = np.pad(self.evidence.responses, ((0, 0), (0, 1)))
        given = responses != MISSING
        features = [own.T[column] for own, column in zip([*self.features, np.ones((1, 1))], responses.T, strict=True)]
        values = np.hstack(features) * given[:, self.owners]
        kinds, persons = np.unique(given, axis=0, return_counts=True)
        informs = (kinds[:, self.owners[self.pairs[0]]] & kinds[:, self.owners[self.pairs[1]]]).astype(np.float32)
        shared = (informs.T * persons.astype(np.float32)) @ informs
        return (values.T @ values)[self.pairs] / np.diag(shared), shared.astype(float)

    def covariance(self) -> Floats:
        """For one person: that of the means given the traits, plus the mean of what shared items add given those."""
        centred = (self.means[self.pairs[0]] * self.means[self.pairs[1]] - self.implied(self.means)[:, None]) * np.sqrt(
            self.weights
        )
        covariance, within, members = centred @ centred.T, [], []
        for item, (features, table) in enumerate(zip(self.features, self.evidence.tables, strict=True)):
            own, others = np.flatnonzero(self.owners == item), self.owners != item
            for (a, first), (c, second) in product(zip(own, features, strict=True), repeat=2):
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
        evidence, coordinates = self.evidence, coordinates_of(self.evidence.form)
        free, jacobian = (
            coordinates.free(evidence.estimates.values),
            np.zeros((len(self.pairs[0]), coordinates.count + 1)),
        )
        for chart in coordinates.charts:
            for slot, values in coordinates.nudges(chart, free, STEP):
                change = (self.given_traits(evidence.tables_at(values)) - self.means) / STEP
                slopes = (change * self.weights) @ self.means.T
                columns = np.full(self.owners[-1] + 1, FIXED)
                columns[chart.part.items if chart.part.items[0] >= 0 else slice(None)] = chart.slots[:, slot]
                for mine, theirs in (self.pairs, self.pairs[::-1]):
                    jacobian[np.arange(len(jacobian)), columns[self.owners[mine]]] += slopes[mine, theirs]
        return jacobian[:, :-1]


def limited_information(evidence: Evidence, collapsed: bool) -> dict[str, Floats]:
    """Each moment uses everyone who answered its items."""
    from scipy.linalg import LinAlgError, cholesky, qr, solve_triangular

    moments = Moments(evidence, collapsed)
    observed, shared = moments.observed()
    covariance, persons = moments.covariance(), np.diag(shared)
    used = (persons > 0) & (np.diag(covariance) > 1e-8)
    jacobian = moments.jacobian()[used]
    df = len(jacobian) - jacobian.shape[1]
    if df < 1:
        raise Undefined(f"the model has {jacobian.shape[1]} parameters, and there are only {len(jacobian)} moments")
    try:
        factor = cholesky((covariance * shared / np.outer(persons, persons))[np.ix_(used, used)], lower=True)
    except LinAlgError:
        raise Undefined("the moments' covariance matrix is singular") from None
    whitened = solve_triangular(
        factor, np.column_stack([jacobian, (observed - moments.implied(moments.means))[used]]), lower=True
    )
    statistic, name = qr(whitened, mode="r")[0][jacobian.shape[1], -1] ** 2, "m2star" if collapsed else "m2"
    found = {name: statistic, f"{name}_df": np.array(float(df)), f"{name}_p": chi_square_p(statistic, df)}
    return found | {"rmsea" if collapsed else "m2_rmsea": np.sqrt(max(statistic - df, 0) / (persons.max() * df))}


def srmsr(evidence: Evidence) -> dict[str, Floats]:
    """Of the correlations between the items' codes."""
    weights, codes = evidence.rule[1], [np.arange(item.categories) for item in evidence.form.items]
    means, squares = (
        np.array([own**power @ table for own, table in zip(codes, evidence.tables, strict=True)]) for power in (1, 2)
    )
    centred, sd = means - (means @ weights)[:, None], np.sqrt(squares @ weights - (means @ weights) ** 2)
    given, values = (evidence.responses != MISSING) * 1.0, np.maximum(evidence.responses, 0) * 1.0
    persons, sums = given.T @ given, values.T @ given
    spread = np.sqrt((values**2).T @ given - sums**2 / persons)
    residuals = (values.T @ values - sums * sums.T / persons) / (spread * spread.T) - (
        centred * weights
    ) @ centred.T / np.outer(sd, sd)
    return {"srmsr": np.sqrt(np.ma.masked_invalid(residuals[np.triu_indices(len(sd), 1)] ** 2).mean())}
