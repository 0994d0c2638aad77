"""The items of a one-trait model on a fine grid, from which their values at any trait are interpolated.

A person then costs the same under every model, a user's included.
"""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from simstudy.arrays import Floats, Ints
from simstudy.compiled.lanes import LANES
from simstudy.errors import InputError
from simstudy.model.bound import BoundModel
from simstudy.model.item_set import ItemSet
from simstudy.score.information import item_information
from simstudy.score.tabulated_kernels import MARGIN

STEP = 1e-3
SMALLEST_PROBABILITY = 1e-250
MOST_CELLS = 2040
MOST_FLOATS = 50_000_000


def curves_and_derivatives(item_set: ItemSet, values: Floats, theta: Floats) -> tuple[Floats, Floats, Floats]:
    """Return P, P' and P'' at the points `theta` of one trait, each shaped (items, categories, points)."""
    below, at, above = (item_set.curves(values, theta[None] + shift)[0] for shift in (-STEP, 0.0, STEP))
    return np.maximum(at, SMALLEST_PROBABILITY), (above - below) / (2 * STEP), (above + below - 2 * at) / STEP**2


@dataclass(frozen=True, eq=False)
class TabulatedItems:
    """Each table has a column for each node, and a row for each item or for each category of each item."""

    bound_model: BoundModel
    values: Floats
    centre: float
    reach: float
    """How far from the centre a trait may lie."""
    cells: int
    """The number of spacings from one end to the other, a multiple of LANES."""

    def __post_init__(self) -> None:
        check_size(self.bound_model, self.cells)

    @property
    def spacing(self) -> float:
        return 2 * self.reach / self.cells

    @cached_property
    def nodes(self) -> Floats:
        return self.trait_at(np.arange(self.cells + float(LANES)))

    def trait_at(self, positions: Floats) -> Floats:
        return self.centre - self.reach + (positions - MARGIN) * self.spacing

    def position_of(self, theta: Floats) -> Floats:
        return (theta - (self.centre - self.reach)) / self.spacing + MARGIN

    def finer(self, spacing: float) -> "TabulatedItems":
        """Return the items on a grid with no more than this spacing, which may be the present one."""
        cells = min(LANES * math.ceil(2 * self.reach / spacing / LANES), MOST_CELLS)
        return replace(self, cells=cells) if cells > self.cells else self

    @cached_property
    def first_rows(self) -> Ints:
        """The row of each item's first category."""
        first, start = np.empty(len(self.bound_model.items), np.int64), 0
        for part in self.bound_model.parts:
            first[part.items] = start + part.item_set.categories * np.arange(len(part.items))
            start += part.item_set.categories * len(part.items)
        return first

    @cached_property
    def item_of_row(self) -> Ints:
        return np.concatenate([part.items.repeat(part.item_set.categories) for part in self.bound_model.parts])

    @cached_property
    def probabilities(self) -> Floats:
        tables = [table for _, table in self.bound_model.tables(self.values, self.nodes[None])]
        return np.maximum(self._by_category(tables), SMALLEST_PROBABILITY)

    @cached_property
    def information(self) -> Floats:
        return item_information(self.bound_model, self.values, self.nodes[None])[:, :, 0, 0]

    @cached_property
    def steepness(self) -> float:
        """The slope of the two-parameter item that has as much information as the best of these."""
        return 2 * math.sqrt(self.information.max()) + 1e-9

    @cached_property
    def gradients(self) -> Floats:
        """P' / P of each category."""
        return self._by_category([first / curves for curves, first, _ in self._derivatives])

    @cached_property
    def warm_terms(self) -> Floats:
        """J = sum over categories of P' P'' / P, for each item (Warm, 1989)."""
        terms = np.empty((len(self.bound_model.items), len(self.nodes)))
        for part, (curves, first, second) in zip(self.bound_model.parts, self._derivatives, strict=True):
            terms[part.items] = (first * second / curves).sum(axis=1)
        return terms

    @cached_property
    def _derivatives(self) -> list[tuple[Floats, Floats, Floats]]:
        parts = self.bound_model.parts
        return [curves_and_derivatives(part.item_set, part.of(self.values), self.nodes) for part in parts]

    def _by_category(self, by_part: list[Floats]) -> Floats:
        return np.concatenate([table.reshape(-1, len(self.nodes)) for table in by_part])


def check_size(bound_model: BoundModel, cells: int) -> None:
    categories = sum(part.item_set.categories * len(part.items) for part in bound_model.parts)
    if categories * cells > MOST_FLOATS:
        raise InputError(
            f"the items have {categories:,} categories in all, and at most {MOST_FLOATS // cells:,} can be tabulated. "
            "Use fewer items or options."
        )
