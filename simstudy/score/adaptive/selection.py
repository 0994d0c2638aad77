"""Ways to find the best next items for persons who have all answered the same number of items."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from enum import IntEnum
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.random import Generator

from simstudy.arrays import Bools, Floats, Ints, Responses
from simstudy.model.bound import by_name
from simstudy.score.adaptive.rules import AdaptiveTest, Criterion
from simstudy.score.tabulated import SMALLEST_PROBABILITY, TabulatedItems
from simstudy.score.tabulated_kernels import best_items, cell_ceilings, interpolate, random_items

NO_CANDIDATE = -1
KL_WIDTH = 3.0
KEPT_FLOATS = 20_000_000
"""Of the tables of Kullback-Leibler indices, which differ from step to step."""


class Bar(IntEnum):
    """Why a person may not get an item. Exposure control gives way if nothing else is left."""

    NONE = 0
    EXPOSURE = 1
    GIVEN = 2
    NO_RESPONSE = 3


@dataclass(frozen=True, eq=False)
class Turn:
    """The persons who are due another item."""

    step: int
    """How many items each has had."""
    persons: Ints
    """Their rows in `barred` and `responses`."""
    theta: Floats
    se: Floats
    barred: Ints
    responses: Responses
    rng: Callable[[], Generator]

    def only(self, chosen: Bools) -> Self:
        return replace(self, persons=self.persons[chosen], theta=self.theta[chosen], se=self.se[chosen])


class Selector(ABC):
    def __init__(self, bank: TabulatedItems, count: int) -> None:
        self.bank, self.count = bank, count

    @abstractmethod
    def candidates(self, turn: Turn, eligible: Bools, allowed: Bar) -> Ints:
        """Return up to `count` items for each person, the best first, and padded with NO_CANDIDATE."""


class Ranked(NamedTuple):
    """A criterion for each item at each node, prepared for `best_items`."""

    table: Floats
    ceilings: Floats
    ranking: Ints

    @classmethod
    def of(cls, table: Floats) -> Self:
        ceilings = cell_ceilings(table := np.ascontiguousarray(table))
        return cls(table, ceilings, np.argsort(ceilings, axis=1))


class ByTable(Selector):
    """The highest of a criterion that depends on the provisional trait and the step alone."""

    @abstractmethod
    def ranked(self, step: int) -> Ranked: ...

    def candidates(self, turn: Turn, eligible: Bools, allowed: Bar) -> Ints:
        positions = self.bank.position_of(turn.theta)
        ranked = self.ranked(turn.step)
        return best_items(*ranked, positions, turn.barred, turn.persons, eligible, int(allowed), self.count)


class ByOneTable(ByTable):
    def __init__(self, bank: TabulatedItems, count: int, table: Floats) -> None:
        super().__init__(bank, count)
        self._ranked = Ranked.of(table)

    def ranked(self, step: int) -> Ranked:
        return self._ranked


class ByKullbackLeibler(ByTable):
    """K(t) = integral from t - w to t + w of sum over categories of P(t) log(P(t) / P(u)) du (Chang and Ying, 1996).

    For the n-th item of a test, w = 3 / sqrt(n).
    """

    def __init__(self, bank: TabulatedItems, count: int) -> None:
        from scipy.interpolate import CubicSpline

        super().__init__(bank, count)
        extra = int(KL_WIDTH / bank.spacing) + 2
        wider = bank.trait_at(np.arange(-extra, len(bank.nodes) + float(extra)))
        tables = bank.bound_model.tables(bank.values, wider[None])
        self._logs = [(part, np.log(np.maximum(table, SMALLEST_PROBABILITY))) for part, table in tables]
        self._inner = slice(extra, -extra)
        self._integral_weights = CubicSpline(wider, np.eye(len(wider))).antiderivative()
        self._kept: dict[int, Ranked] = {}

    def ranked(self, step: int) -> Ranked:
        if step in self._kept:
            return self._kept[step]
        nodes, width = self.bank.nodes, KL_WIDTH / np.sqrt(step + 1)
        weights = (self._integral_weights(nodes + width) - self._integral_weights(nodes - width)).T
        table = np.empty((len(self.bank.bound_model.items), len(nodes)))
        for part, logs in self._logs:
            at_nodes, integrals = logs[..., self._inner], np.tensordot(logs, weights, axes=1)
            table[part.items] = (np.exp(at_nodes) * (2 * width * at_nodes - integrals)).sum(axis=1)
        ranked = Ranked.of(table)
        if 3 * table.size * step < KEPT_FLOATS:
            self._kept[step] = ranked
        return ranked


class AtRandom(Selector):
    def candidates(self, turn: Turn, eligible: Bools, allowed: Bar) -> Ints:
        return random_items(turn.rng().random(len(turn.persons)), turn.barred, turn.persons, eligible, int(allowed))


class ByCriterion(Selector):
    def __init__(self, bank: TabulatedItems, count: int, criterion: Criterion) -> None:
        super().__init__(bank, count)
        self.criterion = criterion

    def candidates(self, turn: Turn, eligible: Bools, allowed: Bar) -> Ints:
        bank, barred = self.bank, turn.barred[turn.persons]
        every_item = np.broadcast_to(np.arange(len(eligible)), barred.shape)
        offered: dict[str, Callable[[], Any]] = {
            "se": turn.se.copy,
            "step": lambda: turn.step,
            "information": lambda: interpolate(bank.information, every_item.copy(), bank.position_of(turn.theta)),
            "responses": lambda: np.where(barred == Bar.GIVEN, turn.responses[turn.persons], np.nan),
            "parameters": lambda: {name: values.copy() for name, values in self._parameters.items()},
        }
        merits = self.criterion.merits(turn.theta.copy(), offered, turn.rng(), len(eligible))
        merits = np.where(eligible & (barred <= allowed), np.maximum(merits, np.finfo(float).min), -np.inf)
        chosen, rows = np.empty((len(merits), self.count), np.int64), np.arange(len(merits))
        for place in range(self.count):
            best = merits.argmax(axis=1)
            chosen[:, place] = np.where(merits[rows, best] > -np.inf, best, NO_CANDIDATE)
            merits[rows, best] = -np.inf
        return chosen

    @cached_property
    def _parameters(self) -> dict[str, Floats]:
        return item_parameters(self.bank)


def selector_for(test: AdaptiveTest, bank: TabulatedItems) -> Selector:
    count = test.randomesque
    if isinstance(test.select, Criterion):
        return ByCriterion(bank, count, test.select)
    if test.select == "kl":
        return ByKullbackLeibler(bank, count)
    if test.select == "random":
        return AtRandom(bank, 1)
    if test.select == "a-stratified":
        # The square picks the same item as the distance would, and it can be interpolated.
        return ByOneTable(bank, count, -((slopes_and_locations(bank)[1][:, None] - bank.nodes) ** 2))
    if test.select == "in-order":
        return ByOneTable(bank, count, -np.indices(bank.information.shape, float)[0])
    return ByOneTable(bank, count, bank.information)


def item_parameters(bank: TabulatedItems) -> dict[str, Floats]:
    """Return each parameter by name, the derived ones included, with a row for each item."""
    bound_model, count = bank.bound_model, len(bank.bound_model.items)
    derived = by_name(bound_model.derived_labels, bound_model.derive(bank.values), count)
    return derived | by_name(bound_model.labels, bank.values, count)


def slopes_and_locations(bank: TabulatedItems) -> tuple[Floats, Floats]:
    """Return each item's |a| and mean b, or where a model lacks those, its highest information and where that lies."""
    parameters, count = item_parameters(bank), len(bank.information)
    slopes, locations = (parameters.get(name, np.full(count, np.nan)).reshape(count, -1) for name in "ab")
    if slopes.shape[1] == 1 and not np.isnan(slopes + locations[:, :1]).any():
        return np.abs(slopes[:, 0]), np.nanmean(locations, axis=1)
    return bank.information.max(axis=1), bank.nodes[bank.information.argmax(axis=1)]
