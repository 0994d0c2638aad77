"""Which row of a table of parameters belongs to which item of the data."""

import re
from collections import Counter
from collections.abc import Sequence

from simstudy.errors import InputError, listing
from simstudy.files.codes import item_names
from simstudy.files.table import bare


def match_rows(
    source: str, rows: Sequence[str] | int, items: Sequence[str], chosen: Sequence[int] | None = None
) -> dict[int, int]:
    """Return the row of each item that has one, or of each `chosen` item. All count from 0.

    `rows` has the names in the table, or is its length if it has none. Either side may have items that the other
    lacks. If both do, a name is probably misspelt, and that is refused unless the items are `chosen`.
    """
    found = {} if isinstance(rows, int) else _by_name(source, rows, items) or _by_number(source, rows, items)
    if not found:
        found = _in_order(source, rows, items, chosen)
    if chosen is not None:
        if lacking := [items[item] for item in chosen if item not in found]:
            raise InputError(f"{source} has no row for {listing(lacking)}. Add it, or leave it out of items.")
        return {item: found[item] for item in chosen}
    if not isinstance(rows, int) and len(found) < min(len(rows), len(items)):
        used = set(found.values())
        raise InputError(
            f"{source} and the data do not match. Only the table has "
            f"{listing(name for row, name in enumerate(rows) if row not in used)}, and only the data have "
            f"{listing(name for item, name in enumerate(items) if item not in found)}. Correct the names, or list "
            "the items that are known, as in known: {from: ..., items: [...]}."
        )
    return found


def _by_name(source: str, rows: Sequence[str], items: Sequence[str]) -> dict[int, int]:
    """Letter case, spaces, dots and underscores may differ, as R changes them, unless they tell two names apart."""
    for name, count in Counter(rows).most_common(1):
        if count > 1:
            raise InputError(f"{source} has {count} rows for the item {name}. Keep one.")
    if all(len(set(map(bare, names))) == len(names) for names in (rows, items)):
        rows, items = list(map(bare, rows)), list(map(bare, items))
    row_of = {name: row for row, name in enumerate(rows)}
    return {item: row_of[name] for item, name in enumerate(items) if name in row_of}


def _by_number(source: str, rows: Sequence[str], items: Sequence[str]) -> dict[int, int]:
    """A table that only numbers its items counts the data's columns from 1."""
    if not all(name.isdecimal() for name in rows) or any(name.isdecimal() for name in items):
        return {}
    numbers = list(map(int, rows))
    if min(numbers) < 1 or max(numbers) > len(items):
        raise InputError(
            f"{source} numbers its items from {min(numbers)} to {max(numbers)}, but the data have {len(items)} items, "
            "which count from 1. Give the table the names of the data's columns."
        )
    endings = [re.fullmatch(r"(\D+)(\d+)", name) for name in items]
    if len({ending and ending[1] for ending in endings}) == 1:
        for place, ending in enumerate(endings, 1):
            if ending and int(ending[2]) != place:
                raise InputError(
                    f"{source} only numbers its items, and {ending[0]} may be number {int(ending[2])} by its name or "
                    f"{place} by its place. Give the table the names of the data's columns."
                )
    return {number - 1: row for row, number in enumerate(numbers)}


def _in_order(
    source: str, rows: Sequence[str] | int, items: Sequence[str], chosen: Sequence[int] | None
) -> dict[int, int]:
    """Where one side has no names, the two must have as many items."""
    count = rows if isinstance(rows, int) else len(rows)
    if not isinstance(rows, int) and list(items) != item_names(len(items)):
        raise InputError(
            f"{source} and the data have no item in common. The table has {listing(rows, most=4)}, and the data have "
            f"{listing(items, most=4)}. Give them the same names."
        )
    for places in (range(len(items)), chosen or ()):
        if len(places) == count:
            return {item: row for row, item in enumerate(places)}
    raise InputError(
        f"{source} has {count} items and the data have {len(items)}, and no names tell which are which. Name them "
        "alike, or list the items that are known, as in known: {from: ..., items: [...]}."
    )
