"""The classical weighted sum, as a comparator for trait scores."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from simstudy.arrays import Floats, Responses
from simstudy.model.citation import Citation
from simstudy.model.contract import Model, ScoresDirectly
from simstudy.model.formats import ANY, ATTEMPTS, ORDERED
from simstudy.model.items import Item
from simstudy.settings import ListOf, Number, setting

ATTEMPT_WEIGHTS = (1.0, 0.5, 0.1)


@dataclass(frozen=True)
class SumScore(Model, ScoresDirectly):
    name = "sum-score"
    summary = "Weighted sum of the responses; scores persons and cannot generate data"
    citation = Citation("weighted sum score")
    methods = ("direct",)
    format = ANY
    counts_categories = True
    weights: tuple[float, ...] | None = setting(None, ListOf(Number()), "The score of each category.")

    def item(self, **described: Any) -> Item:
        return Item(ORDERED, len(self.weights) if self.weights else described["options"])

    def objection(self, item: Item) -> str | None:
        if item.format not in (ORDERED, ATTEMPTS) and self.weights is None:
            return f"needs scored items or weights, but these items are {item.format}"
        lengths = (item.categories, item.options) if item.format is ATTEMPTS else (item.categories,)
        if self.weights is None or len(self.weights) in lengths:
            return None
        return f"has {len(self.weights)} weights, but an item has {item.categories} categories"

    def score(self, items: Sequence[Item], responses: Responses) -> Floats:
        scores = np.zeros(len(responses))
        for item, column in zip(items, responses.T, strict=True):
            scores += np.array([*self._credit(item), 0.0])[column]  # MISSING takes the last entry.
        return scores

    def _credit(self, item: Item) -> Sequence[float]:
        if item.format is not ATTEMPTS:
            return self.weights or range(item.categories)
        weights = self.weights or ATTEMPT_WEIGHTS + (0.0,) * item.options
        return (*weights[: item.categories - 1], weights[-1])
