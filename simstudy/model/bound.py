"""A model bound to the items of one test and to a distribution of its traits, with all values in one flat array."""

from __future__ import annotations

import copy
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache, reduce
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from simstudy.arrays import MISSING, Bools, Floats, Ints, Responses
from simstudy.model.abilities import HasManyCategories
from simstudy.model.contract import ItemModel, Model
from simstudy.model.item_set import ItemSet
from simstudy.model.items import Item
from simstudy.parameters import Parameter, Parameterised
from simstudy.sparse import Stored, as_matrix
from simstudy.traits.distribution import Moments, TraitDistribution
from simstudy.traits.grid import Grid, Quadrature

NO_INDEX = -1
NO_ITEM = -1
TABLE_FLOATS = 30_000


@dataclass(frozen=True, eq=False)
class Span:
    """Something with parameters, and where its items and values lie in the test."""

    holder: Parameterised
    items: Ints
    span: slice

    def of(self, values: Floats) -> Floats:
        """Return a view of its values, shaped (items, parameters)."""
        return values[self.span].reshape(len(self.items), self.holder.width)


@dataclass(frozen=True, eq=False)
class Part(Span):
    """The items of a test that form one item set."""

    holder: ItemSet
    model: ItemModel

    @property
    def item_set(self) -> ItemSet:
        return self.holder

    def subset(self, rows: Ints) -> ItemSet:
        """Return the item set of some of its items, which may repeat."""
        return self.model.item_set([self.holder.items[row] for row in rows.tolist()])


class Labels(NamedTuple):
    """What each entry of a flat array of values is."""

    item: Ints
    """From 0, or NO_ITEM for a parameter of the traits' distribution."""
    name: NDArray[np.object_]
    position: Ints
    """The option, category or pair of traits that the value belongs to, or NO_INDEX."""
    fixed: Bools
    sign: Floats
    """The direction that the key gives, or 0."""
    upper: Floats
    """The upper bound."""
    group: Ints
    """From 0."""


class BoundModel:
    """It describes one group of persons. The items' values come first, part by part, and then the distribution's."""

    def __init__(self, model: Model, items: tuple[Item, ...], distribution: TraitDistribution | None = None) -> None:
        self.model = model
        self.items = items
        self.distribution = distribution or model.distribution()
        self.parts: list[Part] = []
        start, placed = 0, model.placed(items)
        for member, section in model.sections(len(items)):
            if not isinstance(member, ItemModel):
                continue
            by_shape: dict[object, list[int]] = {}
            for number in section.tolist():
                by_shape.setdefault(placed[number].shape, []).append(number)
            for numbers in by_shape.values():
                item_set = member.item_set([placed[number] for number in numbers])
                span = slice(start, start + len(numbers) * item_set.width)
                self.parts.append(Part(item_set, np.array(numbers), span, member))
                start = span.stop
        self.size = start + self.distribution.width
        self.trait_span = slice(start, self.size)
        """Where the distribution's values lie."""
        self.spans: list[Span] = [*self.parts]
        if self.distribution.width:
            self.spans.append(Span(self.distribution, np.array([NO_ITEM]), self.trait_span))

    @property
    def trait_count(self) -> int:
        return len(self.distribution.traits)

    @cached_property
    def labels(self) -> Labels:
        return _labels([(span.items, span.holder.parameters) for span in self.spans])

    @cached_property
    def derived_labels(self) -> Labels:
        return _labels([(part.items, part.item_set.derived) for part in self.parts])

    def derive(self, values: Floats) -> Floats:
        """Return the values that `derived_labels` describes."""
        by_part = [list(part.item_set.derive(part.of(values)).values()) for part in self.parts]
        return np.concatenate([np.concatenate(arrays, axis=1).ravel() if arrays else [] for arrays in by_part])

    def moments(self, values: Floats) -> Moments:
        return self.distribution.moments(values[self.trait_span])

    def quadrature(self, values: Floats, grid: Grid) -> Quadrature:
        return self.distribution.quadrature(values[self.trait_span], grid)

    def tables(self, values: Floats, theta: Floats) -> Iterator[tuple[Part, Floats]]:
        for part in self.parts:
            yield part, part.item_set.curves(part.of(values), theta)[0]

    def item_tables(self, values: Floats, theta: Floats) -> list[Floats]:
        """Return each item's table, shaped (categories, points), in item order."""
        tables = [of_item for _, table in self.tables(values, theta) for of_item in table]
        return [tables[row] for row in self._places]

    @cached_property
    def _places(self) -> list[int]:
        """Where each item stands when the parts follow one another."""
        return np.argsort(np.concatenate([part.items for part in self.parts])).tolist()

    def log_probabilities(self, values: Floats, theta: Floats, responses: Responses) -> Floats:
        """Return the log probability of each response at that person's row of `theta`, and 0 if missing."""
        chosen = np.empty(responses.shape)
        for part in self.parts:
            categories = np.maximum(responses[:, part.items].T, 0)
            if isinstance(part.item_set, HasManyCategories):
                chosen[:, part.items] = part.item_set.chosen(part.of(values), theta.T, categories).T
                continue
            for persons, table in table_pieces(part, values, theta.T):
                chosen[persons, part.items] = np.take_along_axis(table, categories[:, None, persons], axis=1)[:, 0].T
        chosen[responses == MISSING] = 1.0
        return np.log(np.maximum(chosen, 1e-300))

    def rescale(self, values: Floats, mean: Floats, sd: Floats) -> Floats:
        """Put the values on (theta - mean) / sd. They are NaN where the model does not say how."""
        rescaled = np.empty(self.size)
        for part in self.parts:
            of_part = part.item_set.rescale(part.of(values), mean, sd)
            rescaled[part.span] = np.nan if of_part is None else of_part.ravel()
        if self.distribution.width:
            rescaled[self.trait_span] = self.distribution.rescale(values[self.trait_span], mean, sd)
        return rescaled

    def direction(self, values: Floats) -> Floats:
        """Return -1 for each trait that must be reflected to point the conventional way, and otherwise 1."""
        lean = reduce(np.add, [part.item_set.direction(part.of(values)) for part in self.parts])
        if len(lean) > 1:
            # A trait that the items leave open follows the first.
            lean = np.where(lean == 0, lean[0] * self.moments(values).correlation[0], lean)
        return np.where((lean < 0) & self.distribution.movable, -1.0, 1.0)

    def observed(self, responses: Stored) -> tuple[BoundModel, Stored]:
        """Return a model whose tables hold only the categories that occur, where they are many, and the data."""
        narrowed = self
        for number, part in enumerate(self.parts):
            item_set = part.item_set
            if item_set.categories < max(64, len(responses) // 2) or not isinstance(item_set, HasManyCategories):
                continue
            if narrowed is self:
                narrowed, responses = copy.copy(self), as_matrix(responses).copy()
                narrowed.parts = list(self.parts)
            matrix = as_matrix(responses)
            columns = matrix[:, part.items].T
            occurring = [np.unique(np.maximum(column, 0)) for column in columns]
            count = max(map(len, occurring))
            padded = np.array([np.resize(categories, count) for categories in occurring])
            narrowed.parts[number] = replace(part, holder=item_set.restricted(padded))
            for item, categories, column in zip(part.items, occurring, columns, strict=True):
                matrix[:, item] = np.where(column == MISSING, MISSING, np.searchsorted(categories, column))
        return narrowed, responses


def bind(model: Model, items: tuple[Item, ...], distribution: TraitDistribution | None = None) -> BoundModel:
    """Return the same object for the same arguments, so that what is worked out about it is kept."""
    return _bind(model, items, distribution)


_bind = lru_cache(maxsize=64)(BoundModel)


def item_models(model: Model, items: int) -> list[Model]:
    owners = {number: member for member, section in model.sections(items) for number in section.tolist()}
    return [owners[number] for number in range(items)]


def by_name(labels: Labels, values: Floats, items: int) -> dict[str, Floats]:
    """Return each family with a row for each item, and NaN where an item has fewer values than others."""
    found = {}
    for name in dict.fromkeys(labels.name):
        chosen = labels.name == name
        rows, positions = labels.item[chosen], labels.position[chosen]
        if rows[0] == NO_ITEM:
            found[name] = values[chosen]
            continue
        columns = table_columns(labels, chosen)
        table = np.full((items, columns.max() + 1), np.nan)
        table[rows, columns] = values[chosen]
        found[name] = table[:, 0] if (positions == NO_INDEX).all() else table
    return found


def table_columns(labels: Labels, chosen: Bools) -> Ints:
    """Number the chosen values from 0 within each item."""
    _, firsts, rows = np.unique(labels.item[chosen], return_index=True, return_inverse=True)
    return np.arange(len(rows)) - firsts[rows]


def table_pieces(part: Part, values: Floats, theta: Floats) -> Iterator[tuple[slice, Floats]]:
    """Yield a part's table for a few points at a time, so that memory stays small."""
    step = max(16, TABLE_FLOATS // (len(part.items) * part.item_set.categories))
    for first in range(0, theta.shape[1], step):
        points = slice(first, first + step)
        yield points, part.item_set.curves(part.of(values), theta[:, points])[0]


def _labels(families: list[tuple[Ints, tuple[Parameter, ...]]]) -> Labels:
    kinds = (int, object, int, bool, float, float, int)
    pieces = [[np.empty(0, kind) for kind in kinds]]
    for items, parameters in families:
        by_parameter = [_label_columns(items, parameter) for parameter in parameters]
        if by_parameter:
            pieces.append([np.hstack(column).ravel() for column in zip(*by_parameter, strict=True)])
    return Labels(*(np.concatenate(column) for column in zip(*pieces, strict=True)))


def _label_columns(items: Ints, parameter: Parameter) -> tuple[np.ndarray, ...]:
    return np.broadcast_arrays(
        items[:, None],
        np.array(parameter.name, object),
        np.array(parameter.indices or [NO_INDEX]),
        parameter.fixed_mask(len(items)),
        0.0 if parameter.signs is None else parameter.signs,
        parameter.bounds[1],
        0,
    )
