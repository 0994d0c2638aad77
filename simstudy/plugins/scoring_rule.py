"""A user's function as a scoring rule."""

import inspect
import re
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np

from simstudy.arrays import Floats
from simstudy.model.items import Item
from simstudy.model.scoring import GivenRule
from simstudy.plugins.code import Call, CodeError

RULE_OFFERS = ("key", "options")
TESTS_FOR_NAN = re.compile(r"nan|isna|notna|isnull|notnull|isfinite", re.IGNORECASE)


@dataclass(frozen=True)
class UsersRule(GivenRule):
    call: Call

    def scores(self, item: Item) -> tuple[Floats, float]:
        return _ask(self.call, item)


@lru_cache(maxsize=4096)
def _ask(rule: Call, item: Item) -> tuple[Floats, float]:
    """Ask a user's rule for the score of each possible response, written as in a data file, and of a missing one."""
    key = np.array(item.key) if len(item.key) > 1 else item.key[0] if item.key else None
    offered = {"key": lambda: key, "options": lambda: item.options or item.categories}
    responses = item.written()
    scores = [rule(response if len(response) > 1 else int(response[0]), offered) for response in responses]
    for response, score in zip(responses, scores, strict=True):
        if not _is_number(score):
            rule.code.fail(f"must return a number, but returned {score!r} for the response {response}.")
    if len(set(scores)) < 2:
        rule.code.fail(f"gives every response to an item the score {scores[0]}.")
    # Any comparison with NaN is false, so a rule that never thought of it would score it as wrong by accident.
    missing = None
    if _tests_for_nan(rule.code.load()) or np.array_equal(scores, responses[:, 0]):
        with suppress(CodeError):
            missing = rule(np.full(responses.shape[1], np.nan) if responses.shape[1] > 1 else np.nan, offered)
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
