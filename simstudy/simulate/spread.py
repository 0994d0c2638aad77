"""Multiple responses from a model of their partial scores: each score is spread over the patterns that earn it."""

from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from simstudy.arrays import Floats, Responses, sum_by
from simstudy.model.items import Item
from simstudy.model.scoring import Coding, scored

SCORING = "partial"


@dataclass(frozen=True, eq=False)
class Spread:
    items: tuple[Item, ...]
    coding: Coding
    shares: list[Floats]
    """Each pattern's share of its score."""

    @classmethod
    def draw(cls, items: tuple[Item, ...], how: str, rng: Generator) -> "Spread":
        coding = scored(items, SCORING)
        weights = [rng.random(item.categories) if how == "random" else np.ones(item.categories) for item in items]
        shares: list[Floats] = [
            weight / sum_by(scores, weight)[scores] for weight, scores in zip(weights, coding.lookups, strict=True)
        ]
        return cls(items, coding, shares)

    def responses(self, scores: Responses, rng: Generator) -> Responses:
        patterns = np.empty_like(scores)
        for item, (lookup, shares) in enumerate(zip(self.coding.lookups, self.shares, strict=True)):
            # In order of score, the running sum of the shares passes from s to s + 1 over the patterns of score s.
            order = np.argsort(lookup, kind="stable")
            places = np.searchsorted(
                np.cumsum(shares[order]), scores[:, item] + rng.uniform(1e-9, 1 - 1e-9, len(scores))
            )
            patterns[:, item] = order[places]
        return patterns

    def curves(self, tables: list[Floats]) -> list[Floats]:
        """Turn each item's table of scores into one of patterns."""
        each = zip(tables, self.coding.lookups, self.shares, strict=True)
        return [table[scores] * shares[:, None] for table, scores, shares in each]
