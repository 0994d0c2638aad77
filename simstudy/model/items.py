"""What an analyst knows about an item before seeing any response, and what its categories stand for."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from simstudy.arrays import Floats, Ints


class Item(NamedTuple):
    format: Format
    categories: int
    options: int = 0
    """The number of answer options or statements, or 0 if that is unknown."""
    key: tuple[int, ...] = ()
    """The right category, or for a selection a 0 or 1 for each option. Empty if there is none."""
    traits: tuple[int, ...] = ()
    """The trait of each statement or loading, from 1, and negative where it is keyed in reverse."""

    @property
    def shape(self) -> tuple[Format, int, int, int, int]:
        """What the items of one set have in common."""
        return self.format, self.categories, self.options, len(self.key), len(self.traits)

    def credit(self) -> Floats:
        return self.format.credit(self)

    def written(self) -> Ints:
        return self.format.written(self)


_FORMATS: dict[str, Format] = {}


def format_named(name: str) -> Format:
    return _FORMATS[name]


class Format:
    """How responses are read, written, credited and guessed. The defaults suit one column of scores.

    There is one instance of each format, so formats are compared by identity.
    """

    first_code: int | None = None
    """What a file has for the first category, where the format leaves no choice."""
    codes_omissions = False
    """Whether category 0 is an omission."""
    counts_attempts = False
    """Whether a category is the attempt that succeeded."""
    has_answer_key = False
    """Whether a key may name the right option."""
    code_meaning = ""
    """What the account of a reading says of the codes."""

    def __init__(self, name: str) -> None:
        self.name = name
        _FORMATS[name] = self

    def __repr__(self) -> str:
        return self.name

    def __reduce__(self) -> tuple[object, ...]:
        return format_named, (self.name,)

    def credit(self, item: Item) -> Floats:
        """Return a score for each category that should rise with the trait, as far as the format tells."""
        codes = np.arange(float(item.categories))
        return (codes == item.key[0]).astype(float) if item.key else codes

    def written(self, item: Item) -> Ints:
        """Return the cells of a data file that stand for each category, shaped (categories, columns)."""
        return np.arange(item.categories)[:, None] + (self.first_code or 0)

    def key_row(self, item: Item) -> dict[str, int | str]:
        """Return the item's cells in a key file, but for its name and traits."""
        return {"key": item.key[0], "first_code": int(self.codes_omissions)} if item.key else {}

    def guess(self, item: Item, places: Floats, right: float | None) -> Ints:
        """Return the categories that blind answers fall in, for `places` that are uniform from 0 to 1.

        A right-or-wrong item is right with the chance `right`, by default 1 / options, or 1 / 2 if those are unknown.
        """
        first = int(self.codes_omissions)
        if self.is_right_or_wrong(item):
            return first + (places < (1 / (item.options or 2) if right is None else right))
        return first + (places * (item.categories - first)).astype(int)

    def is_right_or_wrong(self, item: Item) -> bool:
        """Whether its answers are the scores 0 and 1."""
        return False

    def has_order(self, item: Item) -> bool:
        """Whether `credit` puts the categories in an order that means something."""
        return True

    def has_summed_score(self, item: Item) -> bool:
        return self.has_order(item)

    def category_types(self, item: Item) -> list[str]:
        """Name each category as correct, incorrect or an omission, or else by its number."""
        credit = self.credit(item)
        if item.key or self.is_right_or_wrong(item):
            types = ["correct" if score == credit.max() else "incorrect" for score in credit]
        else:
            types = [f"category {number}" for number in range(item.categories)]
        return ["omission", *types[1:]] if self.codes_omissions else types
