"""The response formats."""

import math
from functools import cache
from itertools import permutations

import numpy as np

from simstudy.arrays import MISSING, Floats, Ints
from simstudy.model.items import Format, Item

MOST_SELECTABLE = 16
MOST_STATEMENTS = 5


class Ordered(Format):
    """Higher is better."""

    def is_right_or_wrong(self, item: Item) -> bool:
        return item.categories == 2 + self.codes_omissions and not item.key


class Unordered(Format):
    """Options in no order, one of which may be the key."""

    has_answer_key = True

    def has_order(self, item: Item) -> bool:
        return bool(item.key)


class Attempts(Format):
    """Category 0 is success at once."""

    first_code = 1
    counts_attempts = True
    code_meaning = "a code is the number of the successful attempt"

    def credit(self, item: Item) -> Floats:
        return -np.arange(float(item.categories))

    def guess(self, item: Item, places: Floats, right: float | None) -> Ints:
        return np.minimum(places * item.options, item.categories - 1).astype(int)


class Omissions(Ordered):
    """Category 0 is an omission. Then come the options if there is a key, or else the scores."""

    first_code = 0
    codes_omissions = True
    has_answer_key = True
    code_meaning = "0 is an omission"


class BlockFormat(Format):
    """An item of several options or statements, which `item_type` names and a key file describes."""

    key_heading: str
    """Of the key file's columns."""
    zero_is_blank = False

    def __init__(self, name: str, rule: str) -> None:
        super().__init__(name)
        self.rule = rule
        """What a response must do, as an error message says it."""

    @property
    def variants(self) -> dict[str, "BlockFormat"]:
        """The formats that the same models describe, by name."""
        return {name: other for name, other in ITEM_TYPES.items() if other.key_heading == self.key_heading}

    def key_row(self, item: Item) -> dict[str, int | str]:
        return {"item_type": self.name}


class Selection(BlockFormat):
    """The categories are the permitted patterns of selected options, in the order of their bit masks."""

    key_heading = "option"

    def credit(self, item: Item) -> Floats:
        return matches(item).astype(float)

    def written(self, item: Item) -> Ints:
        return _selections(item.options, permitted_counts(item))

    def key_row(self, item: Item) -> dict[str, int | str]:
        return super().key_row(item) | {f"option{number}": keyed for number, keyed in enumerate(item.key, 1)}


class Comparison(BlockFormat):
    """Statements are compared with one another. Their codes count as ordered, as in Furr and Fu (2025)."""

    key_heading = "trait"

    def has_summed_score(self, item: Item) -> bool:
        return False


class GradedPair(Comparison):
    first_code = 1


class Ranking(Comparison):
    """The categories are the rankings of the statements in lexicographic order, or what is kept of those."""

    def __init__(self, name: str, rule: str, kept: tuple[int, ...] | None = None) -> None:
        super().__init__(name, rule)
        self.kept = kept
        """The places in a ranking that are recorded, if not all are."""
        self.zero_is_blank = kept is not None

    def written(self, item: Item) -> Ints:
        full, cells = ranks(item.options) + 1, np.empty((item.categories, item.options), int)
        recorded = np.arange(1, item.options + 1)[list(self.kept or range(item.options))]
        cells[ranking_categories(self, item.options)] = np.where(np.isin(full, recorded), full, MISSING)
        return cells


ORDERED = Ordered("ordered")
NOMINAL = Unordered("nominal")
ATTEMPTS = Attempts("attempts")
OMISSIONS = Omissions("omissions")
ANY = Format("any")
"""Of a model that takes a file's codes as they come."""
MTF = Selection("mtf", "mark each option 0 or 1")
CMS = Selection("cms", "mark each option 0 or 1, and select at least one")
SELECT_N = Selection("select-n", "mark each option 0 or 1, and select as many as the key has")
RANK = Ranking("rank", "give each statement another rank, from 1, with no ties and none left out")
PICK = Ranking("pick", "give 1 to one statement and leave the others empty", (0,))
MOLE = Ranking("mole", "give the first and the last rank to one statement each and leave the others empty", (0, -1))
GRADED_PAIR = GradedPair("graded", "give one grade, from 1")
SELECTIONS = (MTF, CMS, SELECT_N)
ITEM_TYPES: dict[str, BlockFormat] = {each.name: each for each in (*SELECTIONS, RANK, PICK, MOLE, GRADED_PAIR)}


def selection_item(selection: Format, key: tuple[int, ...]) -> Item:
    counts: dict[Format, int] = {MTF: 2 ** len(key), CMS: 2 ** len(key) - 1, SELECT_N: math.comb(len(key), sum(key))}
    return Item(selection, counts[selection], len(key), key)


def permitted_counts(item: Item) -> range:
    """Return how many options a response may select."""
    if item.format is SELECT_N:
        return range(sum(item.key), sum(item.key) + 1)
    return range(int(item.format is CMS), item.options + 1)


def masks(item: Item) -> Ints:
    """Return each category's selected options as a bit mask, the first option being the lowest bit."""
    return _masks(item.options, permitted_counts(item))


@cache
def _masks(options: int, counts: range) -> Ints:
    every = np.arange(2**options)
    selected = np.bitwise_count(every)
    return every[(selected >= counts.start) & (selected < counts.stop)]


@cache
def _selections(options: int, counts: range) -> Ints:
    """Items share it, since it has 2^options rows."""
    return bits(_masks(options, counts), options)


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
def ranking_categories(ranking: Ranking, statements: int) -> Ints:
    """Return the category of each ranking: itself, its best statement, or its best and worst."""
    kept = list(ranking.kept or range(statements))
    return np.unique(rankings(statements)[:, kept], axis=0, return_inverse=True)[1].ravel()
