"""The classical weighted sum, as a comparator for trait scores."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from simstudy.arrays import Floats, Responses
from simstudy.model.contract import ItemSet, Model
from simstudy.model.items import Item

ATTEMPT_WEIGHTS = (1.0, 0.5, 0.1)


@dataclass(frozen=True)
class SumScore(Model):
    name = "sum-score"
    summary = "Weighted sum of the responses; scores persons and cannot generate data"
    methods = ("direct",)
    kind = "any"
    counts_categories = True
    settings: ClassVar = {"weights": lambda field: tuple(entry.number() for entry in field.entries())}
    weights: tuple[float, ...] | None = None

    def item_set(self, items: Sequence[Item]) -> ItemSet:
        raise NotImplementedError("A sum score has no response function.")

    def item(self, **described: Any) -> Item:
        return Item("ordered", len(self.weights) if self.weights else described["options"])

    def defaults(self) -> dict[str, Any]:
        return {}

    def objection(self, item: Item) -> str | None:
        if item.kind not in ("ordered", "attempts") and self.weights is None:
            return f"needs scored items or weights, but these items are {item.kind}"
        lengths = (item.categories, item.options) if item.kind == "attempts" else (item.categories,)
        if self.weights is None or len(self.weights) in lengths:
            return None
        return f"has {len(self.weights)} weights, but an item has {item.categories} categories"

    def score(self, items: Sequence[Item], responses: Responses) -> Floats:
        scores = np.zeros(len(responses))
        for item, column in zip(items, responses.T, strict=True):
            scores += np.array([*self._credit(item), 0.0])[column]  # MISSING takes the last entry.
        return scores

    def _credit(self, item: Item) -> Sequence[float]:
        if item.kind != "attempts":
            return self.weights or range(item.categories)
        weights = self.weights or ATTEMPT_WEIGHTS + (0.0,) * item.options
        return (*weights[: item.categories - 1], weights[-1])
