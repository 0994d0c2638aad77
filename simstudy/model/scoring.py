"""Rules that merge or reorder an item's categories before a model is fitted."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import zip_longest
from typing import NamedTuple

import numpy as np

from simstudy.arrays import MISSING, Bools, Floats, Ints, Responses
from simstudy.errors import InputError
from simstudy.model.bound import item_models
from simstudy.model.contract import Model
from simstudy.model.formats import ATTEMPTS, NOMINAL, OMISSIONS, ORDERED, SELECTIONS, key_mask, masks, matches
from simstudy.model.items import Format, Item


class Rule(NamedTuple):
    formats: tuple[Format, ...]
    """Of the items that it scores."""
    scores: Callable[[Item], Floats | Ints | Bools]
    """A score for each category. Those that can occur are then numbered from 0."""


def _fully_right(item: Item) -> Bools:
    if not item.key:
        raise InputError("scoring dichotomous needs the key of each item. Give one.")
    return item.credit() == item.credit().max()


def _ripkey(item: Item) -> Ints:
    """Keyed options selected, or 0 if more options are selected than are keyed."""
    return np.bitwise_count(masks(item) & key_mask(item)) * (np.bitwise_count(masks(item)) <= sum(item.key))


OMIT_AS_INCORRECT = "omit-as-incorrect"
RULES = {
    "first-attempt": Rule((ATTEMPTS,), lambda item: np.arange(item.categories) == 0),
    "dichotomous": Rule((*SELECTIONS, NOMINAL), _fully_right),
    "ripkey": Rule(SELECTIONS, _ripkey),
    "partial": Rule(SELECTIONS, matches),
    OMIT_AS_INCORRECT: Rule((OMISSIONS,), lambda item: item.credit() if item.key else np.maximum(item.credit(), 1)),
}


class GivenRule(ABC):
    """A rule from outside the library, which scores items of any format."""

    @abstractmethod
    def scores(self, item: Item) -> tuple[Floats, float]:
        """Return a score for each category, and that of a missing response or else NaN."""


Scoring = str | GivenRule


def applies(rule: Scoring, item: Item) -> bool:
    if rule == OMIT_AS_INCORRECT and (item.format is ORDERED or (item.format is NOMINAL and item.key)):
        return True  # These items have no code for an omission, so it is a missing response.
    return isinstance(rule, GivenRule) or item.format in RULES[rule].formats


def apply_rule(rule: Scoring, item: Item) -> tuple[Item, Ints, int]:
    """Return the item after scoring, the new category of each old one, and that of a missing response."""
    scores: Floats | Ints | Bools
    if isinstance(rule, GivenRule):
        scores, of_missing = rule.scores(item)
    elif rule == OMIT_AS_INCORRECT and item.format is not OMISSIONS:
        scores, of_missing = item.credit(), 0.0
    else:
        scores, of_missing = RULES[rule].scores(item), np.nan
    levels = np.unique(scores if np.isnan(of_missing) else np.append(scores, of_missing))
    scored_item = Item(ORDERED, len(levels), _options_to_guess_among(item) if len(levels) == 2 else 0)
    if item.format is ORDERED:
        scored_item = scored_item._replace(traits=item.traits)
    missing = MISSING if np.isnan(of_missing) else int(np.searchsorted(levels, of_missing))
    return scored_item, np.searchsorted(levels, scores), missing


def _options_to_guess_among(item: Item) -> int:
    """Return 0 if that is unknown, as it is for an item whose categories are right and wrong already."""
    if item.format in SELECTIONS:
        return 0
    return item.options or (0 if item.format.is_right_or_wrong(item) else item.categories)


@dataclass(frozen=True, eq=False)
class Coding:
    """The items as a fit sees them."""

    items: tuple[Item, ...]
    lookups: tuple[Ints, ...]
    """The new category of each old one."""
    of_missing: tuple[int, ...] = ()
    """Each item's new category for a missing response, which may be MISSING. Empty if none is scored."""

    @cached_property
    def scores_missing(self) -> bool:
        return any(category != MISSING for category in self.of_missing)

    @cached_property
    def changed(self) -> Bools:
        pairs = zip(self.items, self.lookups, strict=True)
        return np.array([not np.array_equal(lookup, np.arange(item.categories)) for item, lookup in pairs])

    @cached_property
    def changes_data(self) -> bool:
        return bool(self.changed.any())

    def responses(self, responses: Responses) -> Responses:
        if not self.changes_data and not self.scores_missing:
            return responses
        return self.categories(slice(None), responses)

    def categories(self, items: Ints | slice, old: Responses) -> Responses:
        """Return the new categories of responses to these `items`."""
        flat, starts = self._flat
        return flat[old + starts[items]]

    @cached_property
    def mergings(self) -> list[Floats]:
        """For each item, the matrix that adds up its old categories into new ones."""
        return [
            1.0 * (np.arange(item.categories)[:, None] == lookup)
            for item, lookup in zip(self.items, self.lookups, strict=True)
        ]

    @cached_property
    def partition(self) -> list[list[int]]:
        """Which categories are merged. Likelihoods are comparable only if this is the same."""
        firsts = (np.unique(lookup, return_index=True, return_inverse=True)[1:] for lookup in self.lookups)
        merged: list[list[int]] = [
            first[inverse].tolist() if len(first) < len(inverse) else [] for first, inverse in firsts
        ]
        return [*merged, list(self.of_missing)] if self.scores_missing else merged

    @cached_property
    def _flat(self) -> tuple[Responses, Responses]:
        # Each item's lookup is preceded by an entry for MISSING, which is -1.
        pairs = zip_longest(self.of_missing, self.lookups, fillvalue=MISSING)
        flat = np.concatenate([np.r_[missing, lookup] for missing, lookup in pairs]).astype(np.int32)
        return flat, np.cumsum([1] + [len(lookup) + 1 for lookup in self.lookups[:-1]], dtype=np.int32)


def scored(items: tuple[Item, ...], rule: str) -> Coding:
    _check_applies(rule, items)
    coded = [apply_rule(rule, i) if applies(rule, i) else (i, np.arange(i.categories), MISSING) for i in items]
    return Coding(*zip(*coded, strict=True))


def _check_applies(rule: Scoring, items: tuple[Item, ...]) -> None:
    """In a test of mixed formats, a rule leaves the other items as they are."""
    if not any(applies(rule, item) for item in items):
        raise InputError(f"scoring {rule} does not apply to {items[0].format} items. Leave it out.")


@lru_cache(maxsize=64)
def code_items(
    items: tuple[Item, ...], model: Model, scoring: Scoring | None, attempts: int | None, options: int | None
) -> Coding:
    """Prepare items for `model`: use at most `attempts`, apply `scoring` and fill in unknown `options`."""
    if scoring:
        _check_applies(scoring, items)
    pairs = list(zip(items, item_models(model, len(items)), strict=True))
    coded = {pair: _code(*pair, scoring, attempts, options) for pair in dict.fromkeys(pairs)}
    coding = Coding(*zip(*map(coded.__getitem__, pairs), strict=True))
    if objection := model.design_objection(coding.items):
        raise InputError(f"{model.name} {objection}. Change the design or the model's settings.")
    return coding


def _code(
    item: Item, model: Model, scoring: Scoring | None, attempts: int | None, options: int | None
) -> tuple[Item, Ints, int]:
    original, missing = item, MISSING
    lookup: Ints = np.arange(item.categories)
    if item.format is ATTEMPTS and attempts and attempts + 1 < item.categories:
        item, lookup = item._replace(categories=attempts + 1), np.minimum(lookup, attempts)
    if scoring and applies(scoring, item):
        item, categories, missing = apply_rule(scoring, item)
        lookup = categories[lookup]
    elif recoded := model.recode(item):
        item, lookup = recoded[0], recoded[1][lookup]
    if options and item.categories == 2:
        item = item._replace(options=options)
    if objection := model.objection(item):
        rules = [name for name, rule in RULES.items() if original.format in rule.formats and not scoring]
        rules = rules if original.key or original.format is not NOMINAL else []
        helpful = [name for name in rules if not model.objection(apply_rule(name, original)[0])]
        way_out = f"Add scoring: {' or '.join(helpful)}" if helpful else "Change the model or its settings"
        raise InputError(f"{model.name} {objection}. {way_out}.")
    return item, lookup, missing
