"""Multiple-choice items with several attempts: SIRT-MM (Lu, Fowler and Cheng, 2025)."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from simstudy.arrays import Floats
from simstudy.model.contract import Block, Curves, Margins, Model, Parameter
from simstudy.model.items import Item
from simstudy.model.links import TINY, cumulative_start, odds
from simstudy.model.logistic import DIFFICULTY, GUESSING, INTERCEPT, SLOPE, USUAL_OPTIONS

SHIFT = "shift at attempt"


class AttemptsBlock(Block):
    """With K options, attempt u succeeds with probability (1 + E_u) / (K - u + 1 + E_u).

    E_u = K exp(a (theta - b + gamma_u)), and any gamma that is not free is 0. Category u - 1 is success at
    attempt u. The last category is failure in all the attempts before it.
    """

    survives_scoring = True

    def __init__(self, items: Sequence[Item], gammas: int) -> None:
        super().__init__(items)
        self.options = items[0].options
        self.gammas = gammas
        shifts = (Parameter(f"gamma{u}", f"{SHIFT} {u}", DIFFICULTY.bounds) for u in range(2, gammas + 2))
        self.parameters = (SLOPE, DIFFICULTY, *shifts)
        self.distractors = (self.options - np.arange(1.0, self.categories))[:, None]

    def curves(self, values: Floats, theta: Floats) -> Curves:
        slope = values[:, :1]
        shifts = np.repeat(-values[:, 1:2], self.categories - 1, axis=1)
        shifts[:, 1 : self.gammas + 1] += values[:, 2:]
        appeal = odds((slope * theta[0])[:, None] + (slope * shifts + np.log(self.options))[..., None])
        key = 1 + appeal
        per_option = 1 / (key + self.distractors)
        table = np.empty((len(values), self.categories, theta.shape[1]))
        reached: Floats | float = 1.0
        for attempt in range(self.categories - 1):
            share = reached * per_option[:, attempt]
            np.multiply(share, key[:, attempt], out=table[:, attempt])
            reached = share * self.distractors[attempt]
        table[:, -1] = reached

        def pullback(counts: Floats, _: Floats | None = None) -> Floats:
            tried = counts.copy()
            for attempt in range(self.categories - 2, -1, -1):
                tried[:, attempt] += tried[:, attempt + 1]
            residuals = appeal * (counts[:, :-1] / key - tried[:, :-1] * per_option)
            by_attempt = residuals.sum(axis=2)
            gradient = np.empty_like(values)
            gradient[:, 0] = (residuals @ theta[0] + by_attempt * shifts).sum(axis=1)
            gradient[:, 1] = -slope[:, 0] * by_attempt.sum(axis=1)
            gradient[:, 2:] = slope * by_attempt[:, 1 : self.gammas + 1]
            return gradient

        return table, pullback

    def start(self, margins: Margins) -> Floats:
        first, trend = margins.shares[:, :1], margins.trends[:, :1]
        later_trend = -first * trend / (1 - first + TINY)
        at_once = Margins(np.hstack([1 - first, first]), np.hstack([later_trend, trend]))
        slope, intercept = cumulative_start(at_once, 1 / self.options)
        slope = np.where(np.abs(slope) < 0.5, 0.5, slope)
        difficulty = np.where(first == 1, -np.inf, np.clip(-intercept / slope, -3, 3))
        return np.hstack([slope, difficulty, np.zeros((len(slope), self.gammas))])

    def rescale(self, values: Floats, mean: Floats, sd: Floats) -> Floats:
        return np.hstack([values[:, :1] * sd[0], (values[:, 1:2] - mean[0]) / sd[0], values[:, 2:] / sd[0]])

    def implied(self, values: Floats, meaning: str) -> Floats | float | None:
        if meaning == INTERCEPT.meaning:
            return -values[:, :1] * values[:, 1:2]
        if meaning == GUESSING.meaning:
            return 1 / self.options
        return 0.0 if meaning.startswith(SHIFT) else None


@dataclass(frozen=True)
class SirtMM(Model):
    name = "sirt-mm"
    summary = "Sequential model for multiple-choice items with several attempts"
    kind = "attempts"
    settings: ClassVar = {"gammas": lambda field: field.integer(0, 98)}
    item_settings: ClassVar = {"options": USUAL_OPTIONS, "attempts": None}
    gammas: int = 0

    def block(self, items: Sequence[Item]) -> Block:
        return AttemptsBlock(items, self.gammas)

    def item(self, **described: Any) -> Item:
        options = described["options"]
        return Item(self.kind, min(options, (described["attempts"] or options) + 1), options)

    def defaults(self) -> dict[str, Any]:
        shifts = {f"gamma{u}": (-1, 1) for u in range(2, self.gammas + 2)}
        ranges = {"a": (0.75, 1.33), "b": (-2, 2)} | shifts
        return {name: {"dist": "uniform", "low": low, "high": high} for name, (low, high) in ranges.items()}

    def takes(self, name: str) -> bool:
        return super().takes(name) or re.fullmatch(r"gamma([2-9]|[1-9]\d)", name) is not None

    def objection(self, item: Item) -> str | None:
        if item.kind != self.kind:
            return "needs items with several attempts"
        if self.gammas > item.categories - 2:
            return (
                f"has gammas: {self.gammas}, but {item.options} options and {item.categories - 1} informative "
                f"attempts allow at most {item.categories - 2}"
            )
        return None
