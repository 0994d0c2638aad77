"""Items or columns that a user picks: by name, by number from 1, as a run such as `1-4` or by a pattern like `r*`."""

import dataclasses
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import lru_cache

from simstudy.errors import suggest
from simstudy.fields import Field
from simstudy.settings import Kind, Schema, Text, one_or_more

Finder = Callable[[str], int | None]
"""Returns the position of a name that is spelt loosely, or None."""


@dataclass(frozen=True)
class ItemSelection:
    """A set of items as written, such as `[1-4, 7]`. Which items those are is known once the test is."""

    entries: tuple[str, ...]
    origin: Field = dataclasses.field(default=Field(""), compare=False, repr=False)

    def numbers(self, items: int | Sequence[str]) -> tuple[int, ...]:
        """Return the items' numbers from 0, in rising order. `items` is the test's length, or its items' names.

        >>> ItemSelection(("1-3", "7")).numbers(10)
        (0, 1, 2, 6)
        >>> ItemSelection(("anx*", "4")).numbers(["anx1", "dep1", "anx2", "dep2"])
        (0, 2, 3)
        """
        names, by_lower_case = _named(items if isinstance(items, int) else tuple(items))
        chosen: set[int] = set()
        for entry in self.entries:
            found = positions(entry, names, lambda name: by_lower_case.get(name.lower()))
            if not found and (isinstance(items, int) or re.fullmatch(r"[\d\s:-]+", entry)):
                self.origin.fail(f"names {entry}, but the items are numbered from 1 to {len(names)}.")
            if not found:
                self.origin.fail(f"names {entry}, which is no item. {suggest(entry, names)}")
            chosen.update(found)
        return tuple(sorted(chosen))

    def content(self) -> list[str]:
        return list(self.entries)


@lru_cache(maxsize=16)
def _named(items: int | tuple[str, ...]) -> tuple[tuple[str, ...], dict[str, int]]:
    """Return the items' names, and each one's position by its name in lower case. Many booklets ask for the same."""
    names = tuple(f"item{number + 1}" for number in range(items)) if isinstance(items, int) else items
    return names, {name.lower(): number for number, name in enumerate(names)}


@dataclass(frozen=True)
class Items(Kind):
    """A setting whose value is an `ItemSelection`."""

    def read(self, field: Field) -> ItemSelection:
        return ItemSelection(tuple(words(field)), field)

    def schema(self) -> Schema:
        return one_or_more(Text().schema())


def words(field: Field) -> list[str]:
    """Return the entries of a list, which at a command line may lack its brackets."""
    if isinstance(field.value, str):
        return [word.strip() for word in field.text().split(",")]
    return [entry.text() for entry in field.entries()]


def positions(entry: str, names: Sequence[str], find: Finder) -> list[int]:
    """Return the positions from 0 that one entry picks. A name goes before a number, a run or a pattern."""
    if (position := _single(entry, names, find)) is not None:
        return [position]
    for dash in re.finditer("[-:]", entry):
        first, last = (_single(end.strip(), names, find) for end in (entry[: dash.start()], entry[dash.end() :]))
        if first is not None and last is not None:
            return list(range(min(first, last), max(first, last) + 1))
    return [position for position, name in enumerate(names) if fnmatchcase(name.lower(), entry.lower())]


def _single(entry: str, names: Sequence[str], find: Finder) -> int | None:
    if not entry:
        return None
    if entry in names:
        return names.index(entry)
    if entry.isdecimal() and len(entry) < 9:
        return int(entry) - 1 if 0 < int(entry) <= len(names) else None
    return find(entry)
