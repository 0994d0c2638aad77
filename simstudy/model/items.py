"""What an analyst knows about an item before seeing any response, and what its categories stand for."""

import math
from functools import cache
from itertools import permutations
from typing import NamedTuple

import numpy as np

from simstudy.arrays import MISSING, Floats, Ints

SELECTIONS = ("mtf", "cms", "select-n")
"""Kinds whose categories are the permitted patterns of selected options, in the order of their bit masks."""
RANKINGS = ("rank", "pick", "mole")
"""Kinds whose categories are rankings of statements in lexicographic order, or what is kept of those."""
FORCED_CHOICES = (*RANKINGS, "graded")
MOST_SELECTABLE = 16
MOST_STATEMENTS = 5


class Item(NamedTuple):
    kind: str
    """How to read its categories.

    `ordered`: higher is better. `nominal`: options in no order. `attempts`: 0 is success at once.
    `omissions`: 0 is an omission, and then come the options if there is a key, or else the scores.
    Or one of SELECTIONS and FORCED_CHOICES.
    """
    categories: int
    options: int = 0
    """The number of answer options or statements, or 0 if that is unknown."""
    key: tuple[int, ...] = ()
    """The right category, or for SELECTIONS a 0 or 1 for each option. Empty if there is none."""
    traits: tuple[int, ...] = ()
    """The trait of each statement or loading, from 1, and negative where it is keyed in reverse."""

    @property
    def shape(self) -> tuple[str, int, int, int, int]:
        """What the items of one block have in common."""
        return self.kind, self.categories, self.options, len(self.key), len(self.traits)


def selection_item(kind: str, key: tuple[int, ...]) -> Item:
    counts = {"mtf": 2 ** len(key), "cms": 2 ** len(key) - 1, "select-n": math.comb(len(key), sum(key))}
    return Item(kind, counts[kind], len(key), key)


def permitted_counts(item: Item) -> range:
    """Return how many options a response may select."""
    if item.kind == "select-n":
        return range(sum(item.key), sum(item.key) + 1)
    return range(int(item.kind == "cms"), item.options + 1)


def masks(item: Item) -> Ints:
    """Return each category's selected options as a bit mask, the first option being the lowest bit."""
    return _masks(item.options, permitted_counts(item))


@cache
def _masks(options: int, counts: range) -> Ints:
    every = np.arange(2**options)
    selected = np.bitwise_count(every)
    return every[(selected >= counts.start) & (selected < counts.stop)]


def key_mask(item: Item) -> int:
    return sum(keyed << option for option, keyed in enumerate(item.key))


def bits(patterns: Ints, options: int) -> Ints:
    """Unpack bit masks along a new last axis."""
    return (patterns[..., None] >> np.arange(options)) & 1


def matches(item: Item) -> Ints:
    """Return how many options each category judges as the key does."""
    return item.options - np.bitwise_count(masks(item) ^ key_mask(item)).astype(int)


@cache
def rankings(statements: int) -> Ints:
    """Return every order of the statements, most preferred first."""
    return np.array(list(permutations(range(statements))))


def ranks(statements: int) -> Ints:
    """Return each statement's rank, from 0, in each of the rankings."""
    return np.argsort(rankings(statements), axis=1)


@cache
def ranking_categories(kind: str, statements: int) -> Ints:
    """Return the category of each ranking: itself, its best statement, or its best and worst."""
    kept = {"rank": list(range(statements)), "pick": [0], "mole": [0, -1]}[kind]
    return np.unique(rankings(statements)[:, kept], axis=0, return_inverse=True)[1].ravel()


def credit(item: Item) -> Floats:
    """Return a score for each category that should rise with the trait, as far as the format tells."""
    codes = np.arange(float(item.categories))
    if item.kind in SELECTIONS:
        return matches(item).astype(float)
    if item.key:
        return (codes == item.key[0]).astype(float)
    return -codes if item.kind == "attempts" else codes


def written_forms(item: Item) -> Ints:
    """Return the cells of a data file that stand for each category, shaped (categories, columns)."""
    if item.kind in SELECTIONS:
        return bits(masks(item), item.options)
    if item.kind not in RANKINGS:
        return np.arange(item.categories)[:, None] + (item.kind in ("attempts", "graded"))
    full, forms = ranks(item.options) + 1, np.empty((item.categories, item.options), int)
    kept = (item.kind == "rank") | (full == 1) | ((item.kind == "mole") & (full == item.options))
    forms[ranking_categories(item.kind, item.options)] = np.where(kept, full, MISSING)
    return forms
