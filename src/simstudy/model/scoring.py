"""Rules that merge or reorder an item's categories before a model is fitted."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np

from simstudy.arrays import MISSING, Floats, Ints, Responses
from simstudy.errors import InputError
from simstudy.model.contract import Item, Model

Scored = tuple[Item, Ints]
"""The item after scoring, and the new category of each old one."""


class Rule(NamedTuple):
    kinds: tuple[str, ...]
    """The kinds of item that it scores. A data file is taken to hold the first."""
    apply: Callable[[Item], Scored]


def _first_attempt(item: Item) -> Scored:
    return Item("ordered", 2, item.options), (np.arange(item.categories) == 0).astype(int)


RULES = {"first-attempt": Rule(("attempts",), _first_attempt)}


@dataclass(frozen=True, eq=False)
class Coding:
    """The items as a fit sees them."""

    items: tuple[Item, ...]
    lookups: tuple[Ints, ...]
    changes_data: bool

    def responses(self, responses: Responses) -> Responses:
        if not self.changes_data:
            return responses
        # Each item's lookup is preceded by an entry for MISSING, which is -1.
        flat = np.concatenate([np.r_[MISSING, lookup] for lookup in self.lookups]).astype(np.int32)
        starts = np.cumsum([1] + [len(lookup) + 1 for lookup in self.lookups[:-1]], dtype=np.int32)
        return flat[responses + starts]

    def curves(self, items: Ints, table: Floats) -> Floats:
        """Add up the curves of these items' old categories, shaped (items, categories, points), into new ones."""
        lookups = np.array([self.lookups[item] for item in items])
        return (np.arange(self.items[items[0]].categories)[:, None] == lookups[:, None]) @ table

    @cached_property
    def partition(self) -> list[list[int]]:
        """Which categories are merged. Likelihoods are comparable only if this is the same."""
        firsts = (np.unique(lookup, return_index=True, return_inverse=True)[1:] for lookup in self.lookups)
        return [first[inverse].tolist() for first, inverse in firsts]


@lru_cache(maxsize=64)
def code_items(
    items: tuple[Item, ...], model: Model, scoring: str | None, attempts: int | None, options: int | None
) -> Coding:
    """Prepare items for `model`: use at most `attempts`, apply `scoring` and fill in unknown `options`."""
    scored = {item: _score(item, model, scoring, attempts, options) for item in dict.fromkeys(items)}
    changes_data = any((lookup != np.arange(len(lookup))).any() for _, lookup in scored.values())
    new_items, lookups = zip(*(scored[item] for item in items), strict=True)
    return Coding(new_items, lookups, changes_data)


def _score(item: Item, model: Model, scoring: str | None, attempts: int | None, options: int | None) -> Scored:
    original = item
    lookup: Ints = np.arange(item.categories)
    if item.kind == "attempts" and attempts and attempts + 1 < item.categories:
        item, lookup = item._replace(categories=attempts + 1), np.minimum(lookup, attempts)
    if scoring:
        if item.kind not in RULES[scoring].kinds:
            raise InputError(f"scoring {scoring} does not apply to {item.kind} items. Leave it out.")
        item, scores = RULES[scoring].apply(item)
        lookup = scores[lookup]
    elif item.kind == "attempts" and model.kind in ("ordered", "nominal"):
        item, lookup = item._replace(kind="ordered"), item.categories - 1 - lookup
    if options and "options" in model.item_settings and item.categories == 2:
        item = item._replace(options=options)
    if objection := model.objection(item):
        rules = [name for name, rule in RULES.items() if original.kind in rule.kinds and not scoring]
        helpful = [name for name in rules if not model.objection(RULES[name].apply(original)[0])]
        way_out = f"Add scoring: {' or '.join(helpful)}" if helpful else "Change the model or its settings"
        raise InputError(f"{model.name} {objection}. {way_out}.")
    return item, lookup
