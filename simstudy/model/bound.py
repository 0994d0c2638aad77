"""A model bound to the items of one test, with all of its parameter values in one flat array."""

from __future__ import annotations

import copy
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import Generic, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from simstudy.arrays import MISSING, Bools, Floats, Ints, Responses
from simstudy.model.contract import ItemSet, Model, Parameter, Parameterised
from simstudy.model.items import Item
from simstudy.traits.normal import Population

NO_INDEX = -1
NO_ITEM = -1
TABLE_FLOATS = 30_000
Holder = TypeVar("Holder", bound=Parameterised, covariant=True)


@dataclass(frozen=True, eq=False)
class Span(Generic[Holder]):
    """Something with parameters, and where its items and values lie in the test."""

    item_set: Holder
    items: Ints
    span: slice

    def of(self, values: Floats) -> Floats:
        """Return a view of its values, shaped (items, parameters)."""
        return values[self.span].reshape(len(self.items), self.item_set.width)


Part = Span[ItemSet]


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
    bound: Floats


class BoundModel:
    def __init__(self, model: Model, items: tuple[Item, ...]) -> None:
        self.model = model
        self.items = items
        self.item_models = item_models(model, len(items))
        self.parts: list[Part] = []
        start = 0
        for own, section in model.sections(len(items)):
            by_shape: dict[object, list[int]] = {}
            for number in section.tolist():
                by_shape.setdefault(items[number].shape, []).append(number)
            for numbers in by_shape.values():
                item_set = own.item_set([items[number] for number in numbers])
                self.parts.append(
                    Span(item_set, np.array(numbers), slice(start, start + len(numbers) * item_set.width))
                )
                start = self.parts[-1].span.stop
        self.population = Population(model)
        self.size = start + self.population.width
        self.moments = slice(start, self.size)
        """Where the population's values lie."""
        self.spans: list[Span[Parameterised]] = [*self.parts]
        if self.population.width:
            self.spans.append(Span(self.population, np.array([NO_ITEM]), self.moments))

    @cached_property
    def labels(self) -> Labels:
        return _labels([(span.items, span.item_set.parameters) for span in self.spans])

    @cached_property
    def derived_labels(self) -> Labels:
        return _labels([(part.items, part.item_set.derived) for part in self.parts])

    def derive(self, values: Floats) -> Floats:
        """Return the values that `derived_labels` describes."""
        by_part = [list(part.item_set.derive(part.of(values)).values()) for part in self.parts]
        return np.concatenate([np.hstack(arrays).ravel() if arrays else [] for arrays in by_part])

    def tables(self, values: Floats, theta: Floats) -> Iterator[tuple[Part, Floats]]:
        for part in self.parts:
            yield part, part.item_set.curves(part.of(values), theta)[0]

    def item_tables(self, values: Floats, theta: Floats) -> list[Floats]:
        """Return each item's table, shaped (categories, points), in item order."""
        tables = [own for _, table in self.tables(values, theta) for own in table]
        return [tables[row] for row in np.argsort(np.concatenate([part.items for part in self.parts])).tolist()]

    def log_probabilities(self, values: Floats, theta: Floats, responses: Responses) -> Floats:
        """Return the log probability of each response at that person's row of `theta`, and 0 if missing."""
        chosen = np.empty(responses.shape)
        for part in self.parts:
            own = np.maximum(responses[:, part.items].T, 0)
            direct = part.item_set.chosen(part.of(values), theta.T, own)
            if direct is not None:
                chosen[:, part.items] = direct.T
                continue
            for persons, table in table_pieces(part, values, theta.T):
                chosen[persons, part.items] = np.take_along_axis(table, own[:, None, persons], axis=1)[:, 0].T
        chosen[responses == MISSING] = 1.0
        return np.log(np.maximum(chosen, 1e-300))

    def rescale(self, values: Floats, mean: Floats, sd: Floats) -> Floats:
        """Put the values on (theta - mean) / sd. They are NaN where the model does not say how."""
        rescaled = np.empty(self.size)
        for part in self.parts:
            own = part.item_set.rescale(part.of(values), mean, sd)
            rescaled[part.span] = np.nan if own is None else own.ravel()
        if self.population.width:
            rescaled[self.moments] = self.population.reflect(values[self.moments], np.sign(sd))
        return rescaled

    @cached_property
    def movable(self) -> Bools:
        """Which traits have an arbitrary origin, unit and direction."""
        return np.array([trait != self.model.absolute_trait for trait in self.model.traits])

    def direction(self, values: Floats) -> Floats:
        """Return -1 for each trait that must be reflected to point the conventional way, and otherwise 1."""
        lean = np.sum([part.item_set.direction(part.of(values)) for part in self.parts], axis=0)
        if len(lean) > 1:
            # A trait that the items leave open follows the first.
            lean = np.where(lean == 0, lean[0] * self.population.moments(values[self.moments])[2][0], lean)
        return np.where((lean < 0) & self.movable, -1.0, 1.0)

    def observed(self, responses: Responses) -> tuple[BoundModel, Responses]:
        """Return a form whose tables hold only the categories that occur, where they are many, and the data."""
        bound_model = self
        for number, part in enumerate(self.parts):
            if part.item_set.categories < max(64, len(responses) // 2):
                continue
            columns = responses[:, part.items].T
            found = [np.unique(np.maximum(column, 0)) for column in columns]
            count = max(map(len, found))
            item_set = part.item_set.restricted(np.array([np.resize(own, count) for own in found]))
            if item_set is None:
                continue
            if bound_model is self:
                bound_model, responses = copy.copy(self), responses.copy()
                bound_model.parts = list(self.parts)
            bound_model.parts[number] = replace(part, item_set=item_set)
            for item, own, column in zip(part.items, found, columns, strict=True):
                responses[:, item] = np.where(column == MISSING, MISSING, np.searchsorted(own, column))
        return bound_model, responses


def item_models(model: Model, items: int) -> list[Model]:
    owners = {number: own for own, section in model.sections(items) for number in section.tolist()}
    return [owners[number] for number in range(items)]


def by_name(labels: Labels, values: Floats, items: int) -> dict[str, Floats]:
    """Return each family with a row for each item, and NaN where an item has fewer values than others."""
    found = {}
    for name in dict.fromkeys(labels.name):
        own = labels.name == name
        rows, positions = labels.item[own], labels.position[own]
        if rows[0] == NO_ITEM:
            found[name] = values[own]
            continue
        columns = table_columns(labels, own)
        table = np.full((items, columns.max() + 1), np.nan)
        table[rows, columns] = values[own]
        found[name] = table[:, 0] if (positions == NO_INDEX).all() else table
    return found


def table_columns(labels: Labels, chosen: Bools) -> Ints:
    """Number the chosen values from 0 within each item."""
    _, firsts, rows = np.unique(labels.item[chosen], return_index=True, return_inverse=True)
    return np.arange(len(rows)) - firsts[rows]


@lru_cache(maxsize=64)
def bind(model: Model, items: tuple[Item, ...]) -> BoundModel:
    return BoundModel(model, items)


def table_pieces(part: Part, values: Floats, theta: Floats) -> Iterator[tuple[slice, Floats]]:
    """Yield a block's table for a few points at a time, so that memory stays small."""
    step = max(16, TABLE_FLOATS // (len(part.items) * part.item_set.categories))
    for first in range(0, theta.shape[1], step):
        points = slice(first, first + step)
        yield points, part.item_set.curves(part.of(values), theta[:, points])[0]


def fixed_mask(parameter: Parameter, items: int) -> Bools:
    return np.broadcast_to(False if parameter.fixed is None else parameter.fixed, (items, parameter.size))


def _labels(families: list[tuple[Ints, tuple[Parameter, ...]]]) -> Labels:
    kinds = (int, object, int, bool, float, float)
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
        fixed_mask(parameter, len(items)),
        0.0 if parameter.signs is None else parameter.signs,
        parameter.bounds[1],
    )
