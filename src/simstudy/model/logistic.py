"""Right-or-wrong items: P(right) = g + (1 - g) logistic(a theta + d)."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np

from simstudy.arrays import Floats
from simstudy.model.contract import SLOPE_BOUNDS, Block, Curves, Item, Margins, Model, Parameter
from simstudy.model.links import TINY, cumulative_start, logistic, rescale_linear

SLOPE = Parameter("a", "logistic slope", SLOPE_BOUNDS)
INTERCEPT = Parameter("d", "logistic intercept")
DIFFICULTY = Parameter("b", "logistic difficulty", (-10.0, 10.0))
GUESSING = Parameter("g", "guessing", (0.0, 0.9), natural_lower_bound=True, limits=(0.0, 1.0))
USUAL_SLOPES = {"dist": "lognormal", "meanlog": 0.2, "sdlog": 0.3}
USUAL_OPTIONS = 4


class SlopeInterceptBlock(Block):
    """Items with one slope `a`, then intercepts `d`, which difficulties b = -d / a can replace."""

    def rescale(self, values: Floats, mean: Floats, sd: Floats) -> Floats:
        return rescale_linear(values, self.columns["a"], self.columns["d"], mean[0], sd[0])

    def derive(self, values: Floats) -> dict[str, Floats]:
        return {"b": -values[:, self.columns["d"]] / (values[:, :1] + TINY)}

    def complete(self, given: dict[str, Floats]) -> dict[str, Floats]:
        return given | {"d": -given["a"] * given["b"]} if "b" in given else given

    def implied(self, values: Floats, meaning: str) -> Floats | float | None:
        return 0.0 if meaning == GUESSING.meaning and self.categories == 2 else None


class LogisticBlock(SlopeInterceptBlock):
    derived = (DIFFICULTY,)

    def __init__(self, items: Sequence[Item], slope: Parameter = SLOPE) -> None:
        super().__init__(items)
        self.parameters = (slope, INTERCEPT)

    def curves(self, values: Floats, theta: Floats) -> Curves:
        right, wrong = logistic(values[:, :1] * theta[0] + values[:, 1:2])
        table = np.empty((len(values), 2, theta.shape[1]))
        table[:, 0], table[:, 1] = wrong, right

        def pullback(counts: Floats) -> Floats:
            residuals = counts[:, 1] * wrong - counts[:, 0] * right
            gradient = np.empty((len(values), 2))
            gradient[:, 0], gradient[:, 1] = residuals @ theta[0], residuals.sum(axis=1)
            return gradient

        return table, pullback

    def start(self, margins: Margins) -> Floats:
        return np.hstack(cumulative_start(margins))


class GuessingBlock(LogisticBlock):
    """The logistic curve above a floor, which is estimated unless it is given."""

    def __init__(self, items: Sequence[Item], floor: float | None = None) -> None:
        super().__init__(items)
        self.floor = floor
        if floor is None:
            self.parameters = (SLOPE, INTERCEPT, GUESSING)

    def curves(self, values: Floats, theta: Floats) -> Curves:
        knowing, pull_knowing = super().curves(values, theta)
        floor = values[:, 2:] if self.floor is None else self.floor
        table = np.empty_like(knowing)
        lucky = floor * knowing[:, 0]
        table[:, 0], table[:, 1] = (1 - floor) * knowing[:, 0], knowing[:, 1] + lucky

        def pullback(counts: Floats) -> Floats:
            # Share the right answers between knowing and guessing.
            assert pull_knowing is not None
            per_probability = counts[:, 1] / table[:, 1]
            states = np.empty_like(counts)
            states[:, 0] = counts[:, 0] + per_probability * lucky
            states[:, 1] = per_probability * knowing[:, 1]
            if self.floor is not None:
                return pull_knowing(states)
            by_floor = (per_probability * knowing[:, 0] - counts[:, 0] / (1 - floor)).sum(axis=1)
            return np.column_stack([pull_knowing(states), by_floor])

        return table, pullback

    def start(self, margins: Margins) -> Floats:
        if self.floor is not None:
            return np.hstack(cumulative_start(margins, self.floor))
        floor = np.minimum(0.15, margins.shares[:, 1:] / 2)
        return np.hstack([*cumulative_start(margins, floor), floor])

    def implied(self, values: Floats, meaning: str) -> Floats | float | None:
        return self.floor if meaning == GUESSING.meaning else None


@dataclass(frozen=True)
class TwoPL(Model):
    name = "2pl"
    summary = "Two-parameter logistic model"
    alternatives: ClassVar = {"b": "d"}

    def block(self, items: Sequence[Item]) -> Block:
        return LogisticBlock(items)

    def item(self, **described: Any) -> Item:
        return Item("ordered", 2, described.get("options", 0))

    def defaults(self) -> dict[str, Any]:
        return {"a": USUAL_SLOPES, "d": {"dist": "normal", "mean": 0, "sd": 1}}

    def objection(self, item: Item) -> str | None:
        if item.categories == 2:
            return None
        return f"needs right-or-wrong items, but these have {item.categories} categories"


@dataclass(frozen=True)
class OnePL(TwoPL):
    name = "1pl"
    summary = "One-parameter logistic model: one estimated slope for all items"

    def block(self, items: Sequence[Item]) -> Block:
        return LogisticBlock(items, replace(SLOPE, constraint="shared"))

    def defaults(self) -> dict[str, Any]:
        return super().defaults() | {"a": 1}


@dataclass(frozen=True)
class FixedGuessing(TwoPL):
    name = "2.5pl"
    summary = "Logistic model with guessing fixed at 1 / options"
    item_settings: ClassVar = {"options": USUAL_OPTIONS}

    def block(self, items: Sequence[Item]) -> Block:
        return GuessingBlock(items, 1 / (items[0].options or USUAL_OPTIONS))


@dataclass(frozen=True)
class ThreePL(TwoPL):
    name = "3pl"
    summary = "Three-parameter logistic model"

    def block(self, items: Sequence[Item]) -> Block:
        return GuessingBlock(items)

    def defaults(self) -> dict[str, Any]:
        return super().defaults() | {"g": {"dist": "beta", "shape1": 5, "shape2": 17}}
