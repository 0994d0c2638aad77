"""Some of a test's items, as a test of their own."""

from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from simstudy.arrays import Floats, Ints
from simstudy.model.bound import NO_ITEM, BoundModel, bind
from simstudy.model.mixed import Mixed
from simstudy.score.sum_scores import category_scores


class Subtest(NamedTuple):
    bound_model: BoundModel
    positions: Ints
    """Where each of its values lies among those of the whole test."""

    def category_curves(self, values: Floats, theta: Floats) -> Floats:
        """Return a row for each category of each item, from the whole test's `values`."""
        tables = self.bound_model.tables(values[self.positions], theta[None])
        return np.concatenate([table.reshape(-1, len(theta)) for _, table in tables])

    def true_scores(self, values: Floats, theta: Floats) -> Floats:
        """Return the test characteristic curve, which is the expected summed score."""
        return _category_scores(self.bound_model) @ self.category_curves(values, theta)


@lru_cache(maxsize=256)
def subtest(whole: BoundModel, items: tuple[int, ...]) -> Subtest:
    """`items` count from 0, and rise."""
    model = whole.model
    if isinstance(model, Mixed):
        model = replace(model, pattern=tuple(np.resize(model.pattern, len(whole.items))[list(items)].tolist()))
    part = bind(model, tuple(whole.items[number] for number in items), whole.distribution)
    # The two tests may order their parts differently, but their values match once both are sorted by item.
    by_item = np.argsort(whole.labels.item, kind="stable")
    is_kept = np.isin(whole.labels.item[by_item], (NO_ITEM, *items))
    positions = np.empty(part.size, int)
    positions[np.argsort(part.labels.item, kind="stable")] = by_item[is_kept]
    return Subtest(part, positions)


@lru_cache(maxsize=256)
def _category_scores(bound_model: BoundModel) -> Floats:
    scores = [category_scores(item) for part in bound_model.parts for item in part.item_set.items]
    return np.concatenate(scores).astype(float)
