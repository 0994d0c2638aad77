"""A model bound to the items of one test, with all of its parameter values in one flat array."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from simstudy.arrays import MISSING, Bools, Floats, Ints, Responses
from simstudy.model.contract import Block, Item, Model, Parameter

NO_INDEX = -1
TABLE_FLOATS = 30_000


@dataclass(frozen=True, eq=False)
class Part:
    """A block, and where its items and values lie in the test."""

    block: Block
    items: Ints
    span: slice

    def of(self, values: Floats) -> Floats:
        """Return a view of this block's values, shaped (items, parameters)."""
        return values[self.span].reshape(len(self.items), self.block.width)


class Labels(NamedTuple):
    """What each entry of a flat array of values is. Items count from 0."""

    item: Ints
    name: NDArray[np.object_]
    position: Ints
    """The option or category that the value belongs to, or NO_INDEX."""
    fixed: Bools


class Form:
    def __init__(self, model: Model, items: tuple[Item, ...]) -> None:
        self.model = model
        self.items = items
        by_shape: dict[Item, list[int]] = {}
        for number, item in enumerate(items):
            by_shape.setdefault(item, []).append(number)
        self.parts: list[Part] = []
        self.size = 0
        for numbers in by_shape.values():
            block = model.block([items[number] for number in numbers])
            end = self.size + len(numbers) * block.width
            self.parts.append(Part(block, np.array(numbers), slice(self.size, end)))
            self.size = end

    @cached_property
    def labels(self) -> Labels:
        return _labels([(part, part.block.parameters) for part in self.parts])

    @cached_property
    def derived_labels(self) -> Labels:
        return _labels([(part, part.block.derived) for part in self.parts])

    @cached_property
    def derived_bounds(self) -> Floats:
        by_part = [[p.bounds[1] for p in part.block.derived for _ in range(p.size)] for part in self.parts]
        return np.concatenate([np.tile(own, len(part.items)) for part, own in zip(self.parts, by_part, strict=True)])

    def derive(self, values: Floats) -> Floats:
        """Return the values that `derived_labels` describes."""
        by_part = [list(part.block.derive(part.of(values)).values()) for part in self.parts]
        return np.concatenate([np.hstack(arrays).ravel() if arrays else [] for arrays in by_part])

    def tables(self, values: Floats, theta: Floats) -> Iterator[tuple[Part, Floats]]:
        for part in self.parts:
            yield part, part.block.curves(part.of(values), theta)[0]

    def person_tables(self, values: Floats, theta: Floats) -> Iterator[tuple[Part, slice, Floats]]:
        """Yield each block's table for some rows of `theta` at a time, so that memory stays small."""
        for part in self.parts:
            step = max(16, TABLE_FLOATS // (len(part.items) * part.block.categories))
            for first in range(0, len(theta), step):
                persons = slice(first, first + step)
                yield part, persons, part.block.curves(part.of(values), theta[persons].T)[0]

    def log_probabilities(self, values: Floats, theta: Floats, responses: Responses) -> Floats:
        """Return the log probability of each response at that person's row of `theta`, and 0 if missing."""
        chosen = np.empty(responses.shape)
        for part, persons, table in self.person_tables(values, theta):
            own = responses[persons, part.items].T
            chosen[persons, part.items] = np.take_along_axis(table, own[:, None], axis=1)[:, 0].T
        chosen[responses == MISSING] = 1.0
        return np.log(np.maximum(chosen, 1e-300))

    def rescale(self, values: Floats, mean: Floats, sd: Floats) -> Floats:
        return np.concatenate([part.block.rescale(part.of(values), mean, sd).ravel() for part in self.parts])

    def direction(self, values: Floats) -> Floats:
        """Return -1 for each trait that must be reflected to point the conventional way, and otherwise 1."""
        lean = sum(part.block.direction(part.of(values)) for part in self.parts)
        return np.where(lean < 0, -1.0, 1.0)


@lru_cache(maxsize=64)
def form_of(model: Model, items: tuple[Item, ...]) -> Form:
    return Form(model, items)


def fixed_mask(parameter: Parameter, items: int) -> Bools:
    return np.broadcast_to(False if parameter.fixed is None else parameter.fixed, (items, parameter.size))


def _labels(families: list[tuple[Part, tuple[Parameter, ...]]]) -> Labels:
    pieces = []
    for part, parameters in families:
        count = len(part.items)
        names = np.array([p.name for p in parameters for _ in range(p.size)], dtype=object)
        positions = np.array([k for p in parameters for k in p.indices or [NO_INDEX]], dtype=int)
        fixed = np.hstack([np.zeros((count, 0), bool), *(fixed_mask(p, count) for p in parameters)])
        items = np.repeat(part.items, len(names))
        pieces.append((items, np.tile(names, count), np.tile(positions, count), fixed.ravel()))
    return Labels(*(np.concatenate(column) for column in zip(*pieces, strict=True)))
