"""The one- and two-way margins of one group, as the model implies them and as its persons show them."""

import copy
from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np

from simstudy.arrays import MISSING, Bools, Floats, Ints, Responses
from simstudy.diagnose.context import GroupContext, Undefined
from simstudy.estimate.objective import STEP
from simstudy.estimate.parameter_table import FIXED

LARGEST_MATRIX = 6000
"""The rows of any matrix that has to be factored in double precision."""
MOST_MOMENTS = 10_000
"""Those of one in single precision."""


class Moments:
    """The means of the items' features, and of the products of two items' features.

    Features are the indicators of an item's categories but the likeliest, or if `collapsed` its score. A constant
    feature comes last, so that a mean is a product too. The others are centred, which changes nothing in complete
    data. With gaps it keeps the noise of a pair's own means out of its product.
    """

    def __init__(self, group: GroupContext, collapsed: bool) -> None:
        self.group, self.weights = group, group.rule[1]
        given = group.responses != MISSING
        self.has_gaps = bool(given.sum() < given.any(axis=1).sum() * given.any(axis=0).sum())
        """Whether somebody lacks an item that others answered."""
        self.sizes = np.array([1 if collapsed else item.categories - 1 for item in group.bound_model.items] + [1])
        """Each item's number of features, and then the constant's."""
        self.merges_categories = collapsed and any(item.categories > 2 for item in group.bound_model.items)
        if (self.sizes**2).sum() > LARGEST_MATRIX:
            count = (self.sizes.sum() ** 2 - (self.sizes**2).sum()) // 2
            require_few(count, LARGEST_MATRIX, "with so many categories ")

        self.features = []
        for item, table in zip(group.bound_model.items, group.tables, strict=True):
            shares = table @ self.weights
            features = item.credit()[None] if collapsed else np.delete(np.eye(len(shares)), shares.argmax(), axis=0)
            self.features.append(features - (features @ shares)[:, None])
        self.owners = np.repeat(np.arange(len(self.sizes)), self.sizes)
        self.means = self._given_traits(group.tables)
        """Shaped (features, nodes)."""
        self.implied = (self.means * self.weights) @ self.means.T
        """Shaped (features, features). It means nothing for two features of one item."""

        self.siblings = np.nonzero(self.owners[:, None] == self.owners)
        """Every two features of one item, in both orders, and each with itself."""
        squares = [
            (features[:, None] * features).reshape(-1, len(table)) @ table
            for features, table in zip(self.features, group.tables, strict=True)
        ]
        products = np.vstack([*squares, self.means[-1]])
        self.within: Floats = products - self.means[self.siblings[0]] * self.means[self.siblings[1]]
        """The covariances of the `siblings` at each node."""
        squared = products[self.siblings[0] == self.siblings[1]]
        self.variances = (squared * self.weights) @ squared.T - self.implied**2

        marks = np.column_stack([given, given.any(axis=1)]).astype(np.float32)
        persons = (marks.T @ marks)[np.ix_(self.owners, self.owners)].astype(float)
        self.used: Bools = (self.owners[:, None] != self.owners) & (self.variances > 1e-8) & (persons > 0)
        """The moments that vary, of items that somebody answered together."""
        self.count, self.persons = int(self.used.sum()) // 2, np.maximum(persons, 1)
        """The number of moments, and of those who inform each."""
        self.size = float(self.persons[self.used].max(initial=1))

    def with_noise(self, within: Floats, size: float) -> "Moments":
        """Return the same moments, as if so many persons had features with these covariances given the traits."""
        other = copy.copy(self)
        other.within, other.size = within, size
        vars(other).pop("within_both", None)
        return other

    def _given_traits(self, tables: list[Floats]) -> Floats:
        means = (of_item @ table for of_item, table in zip(self.features, tables, strict=True))
        return np.vstack([*means, np.ones(len(self.weights))])

    @cached_property
    def within_both(self) -> Floats:
        """The population's mean of the product of every two rows of `within`."""
        weighted = self.within * np.sqrt(self.weights)
        return weighted @ weighted.T

    def within_blocks(self, functions: Floats) -> Iterator[tuple[slice, Floats]]:
        """Yield each item's features, and E(S_ac phi_k phi_l) for its `within` S, with rows ak and columns cl."""
        means = self.within @ (functions[:, None] * functions * self.weights).reshape(-1, len(self.weights)).T
        feature = sibling = 0
        for size in self.sizes[:-1].tolist():
            block = means[sibling : sibling + size**2].reshape(size, size, len(functions), len(functions))
            yield slice(feature, feature + size), block.swapaxes(1, 2).reshape(size * len(functions), -1)
            feature, sibling = feature + size, sibling + size**2

    @cached_property
    def by_left(self) -> Any:
        """A sparse matrix that adds up the rows of `siblings` with the same first feature, without the constant."""
        from scipy.sparse import csr_array

        left = self.siblings[0][:-1]
        return csr_array((np.ones(len(left)), (left, np.arange(len(left)))))

    def by_blocks(self, blocks: Floats, products: Floats) -> Floats:
        """Multiply a symmetric matrix over the items' features by one with a block for each pair of items.

        In `blocks`, the entry of ab and cd stands at the siblings ac and bd.
        """
        right = self.siblings[1][:-1]
        return self.by_left @ (self.by_left @ (blocks * products[np.ix_(right, right)])).T

    @cached_property
    def observed(self) -> Floats:
        """The `residuals` of the group's own responses."""
        return self.residuals(self.group.responses)

    def residuals(self, responses: Responses) -> Floats:
        """Return the observed less the `implied` moments, for responses with the group's gaps."""
        features = self.features_of(responses)[0]
        return (features @ features.T / self.persons - self.implied) * self.used

    def features_of(self, responses: Responses) -> tuple[Floats, Bools]:
        """Return the features, with 0 for a missing item, and which are given. Both are (features, persons)."""
        responses = responses.T
        given = np.vstack([responses != MISSING, (responses != MISSING).any(axis=0)])[self.owners]
        features = [of_item[:, row] for of_item, row in zip(self.features, responses, strict=True)]
        return np.ascontiguousarray(np.vstack([*features, given[-1]]) * given), np.ascontiguousarray(given)

    def slopes(self) -> Iterator[tuple[Ints, Floats]]:
        """Yield a coordinate for each feature, which may be FIXED, and the slopes in it of `means` times `weights`."""
        group, parameters = self.group, self.group.fit.estimates.parameters
        free = parameters.free(group.fit.estimates.values)
        for chart in group.charts:
            for column, values in parameters.nudges(chart, free, STEP):
                slots = np.full(len(self.sizes), FIXED)
                slots[chart.part.items if chart.part.items[0] >= 0 else slice(None)] = chart.slots[:, column]
                change = self._given_traits(group.tables_at(values)) - self.means
                yield slots[self.owners], change * (self.weights / STEP)


def require_few(count: int, limit: int, circumstance: str) -> None:
    if count > limit:
        raise Undefined(f"it needs {count:,} moments, and {circumstance}the limit is {limit:,}")
