"""Rules that merge or reorder an item's categories before a model is fitted."""

import inspect
import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import zip_longest
from typing import Any, NamedTuple

import numpy as np

from simstudy.arrays import MISSING, Bools, Floats, Ints, Responses
from simstudy.errors import InputError
from simstudy.model.bound import item_models
from simstudy.model.contract import Model
from simstudy.model.items import SELECTIONS, Item, credit, key_mask, masks, matches, written_forms
from simstudy.plugins.code import Call, CodeError


class Rule(NamedTuple):
    kinds: tuple[str, ...]
    """The kinds of item that it scores."""
    scores: Callable[[Item], Floats | Ints | Bools]
    """A score for each category. Those that can occur are then numbered from 0."""


def _fully_right(item: Item) -> Bools:
    if not item.key:
        raise InputError("scoring dichotomous needs the key of each item. Give one.")
    return credit(item) == credit(item).max()


def _ripkey(item: Item) -> Ints:
    """Keyed options selected, or 0 if more options are selected than are keyed."""
    return np.bitwise_count(masks(item) & key_mask(item)) * (np.bitwise_count(masks(item)) <= sum(item.key))


OMIT_AS_INCORRECT = "omit-as-incorrect"
RULES = {
    "first-attempt": Rule(("attempts",), lambda item: np.arange(item.categories) == 0),
    "dichotomous": Rule((*SELECTIONS, "nominal"), _fully_right),
    "ripkey": Rule(SELECTIONS, _ripkey),
    "partial": Rule(SELECTIONS, matches),
    OMIT_AS_INCORRECT: Rule(("omissions",), lambda item: credit(item) if item.key else np.maximum(credit(item), 1)),
}


RULE_OFFERS = ("key", "options")
Scoring = str | Call
TESTS_FOR_NAN = re.compile(r"nan|isna|notna|isnull|notnull|isfinite", re.IGNORECASE)


def applies(rule: Scoring, item: Item) -> bool:
    if rule == OMIT_AS_INCORRECT and (item.kind == "ordered" or (item.kind == "nominal" and item.key)):
        return True  # These items have no code for an omission, so it is a missing response.
    return isinstance(rule, Call) or item.kind in RULES[rule].kinds


@lru_cache(maxsize=4096)
def _own_scores(rule: Call, item: Item) -> tuple[Floats, float]:
    """Ask a user's rule for the score of each possible response, written as in a data file, and of a missing one."""
    key = np.array(item.key) if item.kind in SELECTIONS else item.key[0] if item.key else None
    offered = {"key": lambda: key, "options": lambda: item.options or item.categories}
    forms = written_forms(item)
    scores = [rule(form if len(form) > 1 else int(form[0]), offered) for form in forms]
    for form, score in zip(forms, scores, strict=True):
        if not _is_number(score):
            rule.code.fail(f"must return a number, but returned {score!r} for the response {form}.")
    if len(set(scores)) < 2:
        rule.code.fail(f"gives every response to an item the score {scores[0]}.")
    # Any comparison with NaN is false, so a rule that never thought of it would score it as wrong by accident.
    missing = None
    if _tests_for_nan(rule.code.load()) or np.array_equal(scores, forms[:, 0]):
        with suppress(CodeError):
            missing = rule(np.full(forms.shape[1], np.nan) if forms.shape[1] > 1 else np.nan, offered)
    return np.array(scores, float), float(np.asarray(missing)) if _is_number(missing) else np.nan


def _is_number(score: Any) -> bool:
    return np.ndim(score) == 0 and np.asarray(score).dtype.kind in "biuf" and bool(np.isfinite(score))


def _tests_for_nan(function: Any) -> bool:
    """Whether a function, or one beside it that it calls, names a test such as `isnan` or `nan_to_num`."""
    if not inspect.isfunction(function):
        return bool(TESTS_FOR_NAN.search(getattr(function, "__name__", "")))
    called = [function.__globals__.get(name) for name in function.__code__.co_names]
    helpers = [helper for helper in called if inspect.isfunction(helper) and helper.__module__ == function.__module__]
    return any(TESTS_FOR_NAN.search(name) for each in (function, *helpers) for name in each.__code__.co_names)


def apply_rule(rule: Scoring, item: Item) -> tuple[Item, Ints, int]:
    """Return the item after scoring, the new category of each old one, and that of a missing response."""
    scores: Floats | Ints | Bools
    if isinstance(rule, Call):
        scores, of_missing = _own_scores(rule, item)
    elif rule == OMIT_AS_INCORRECT and item.kind != "omissions":
        scores, of_missing = credit(item), 0.0
    else:
        scores, of_missing = RULES[rule].scores(item), np.nan
    levels = np.unique(scores if np.isnan(of_missing) else np.append(scores, of_missing))
    guessable = item.kind not in SELECTIONS and len(levels) == 2
    scored_item = Item("ordered", len(levels), (item.options or item.categories) * guessable)
    if item.kind == "ordered":
        scored_item = scored_item._replace(traits=item.traits)
    missing = MISSING if np.isnan(of_missing) else int(np.searchsorted(levels, of_missing))
    return scored_item, np.searchsorted(levels, scores), missing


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
        flat, starts = self._flat
        return flat[responses + starts]

    @cached_property
    def mergings(self) -> list[Floats]:
        """For each item, the matrix that adds up its old categories into new ones."""
        return [
            1.0 * (np.arange(item.categories)[:, None] == own)
            for item, own in zip(self.items, self.lookups, strict=True)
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
        raise InputError(f"scoring {rule} does not apply to {items[0].kind} items. Leave it out.")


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
    if item.kind == "attempts" and attempts and attempts + 1 < item.categories:
        item, lookup = item._replace(categories=attempts + 1), np.minimum(lookup, attempts)
    if scoring and applies(scoring, item):
        item, categories, missing = apply_rule(scoring, item)
        lookup = categories[lookup]
    elif recoded := model.recode(item):
        item, lookup = recoded[0], recoded[1][lookup]
    if options and item.categories == 2:
        item = item._replace(options=options)
    if objection := model.objection(item):
        rules = [name for name, rule in RULES.items() if original.kind in rule.kinds and not scoring]
        rules = rules if original.key or original.kind != "nominal" else []
        helpful = [name for name in rules if not model.objection(apply_rule(name, original)[0])]
        way_out = f"Add scoring: {' or '.join(helpful)}" if helpful else "Change the model or its settings"
        raise InputError(f"{model.name} {objection}. {way_out}.")
    return item, lookup, missing
