"""Items that take a column for each option or statement."""

import re
from dataclasses import replace
from typing import NoReturn

import numpy as np

from simstudy.arrays import MISSING, Bools, Responses
from simstudy.errors import InputError
from simstudy.files.codes import Codes
from simstudy.files.keys import Key
from simstudy.files.table import place
from simstudy.model.formats import (
    BlockFormat,
)
from simstudy.model.items import Item


def item_and_option(name: str) -> tuple[str, int]:
    found = re.fullmatch(r"(.+)[_.](\d+)", name)
    return (found[1], int(found[2])) if found else (name, 1)


def group_columns(codes: Codes, key: Key, widths: list[int]) -> tuple[list[str], list[list[int]]]:
    """Return each item's name and columns, in the key's order: by name, or in order if columns are only numbered."""
    groups: dict[str, list[tuple[int, int]]] = {}
    for column, name in enumerate(codes.names):
        item, number = item_and_option(name)
        groups.setdefault(item, []).append((number, column))
    if len(groups) == len(codes.names) == sum(widths) > len(widths):
        names = key.names or [f"item{number + 1}" for number in range(len(widths))]
        return names, [numbers.tolist() for numbers in np.split(np.arange(sum(widths)), np.cumsum(widths)[:-1])]
    names = [list(groups)[row] for row in match_items(list(groups), key, codes.source)]
    for name, width in zip(names, widths, strict=True):
        if len(groups[name]) != width:
            raise InputError(
                f"{key.source}, row {names.index(name) + 1}: item {name} needs {width} columns, but {codes.source} "
                f"has {len(groups[name])}. Make the key and the data agree."
            )
    return names, [[column for _, column in sorted(groups[name])] for name in names]


def match_items(names: list[str], key: Key, source: str) -> list[int]:
    """Return the position in `names` of each row of the key. Rows that are unnamed or only numbered go in order."""
    if len(key.rows) != len(names):
        raise InputError(f"{key.source} has {len(key.rows)} items, but {source} has {len(names)}. Make them agree.")
    numbers = [str(number + 1) for number in range(len(names))]
    if key.names in (None, numbers) or (names == [f"item{n}" for n in numbers] and not set(names) & set(key.names)):
        return list(range(len(names)))
    unmatched = {name.lower(): position for position, name in enumerate(names)}
    order = []
    for row, name in enumerate(key.names or []):
        if name.lower() not in unmatched:
            raise InputError(
                f"{key.source}, row {row + 1}: item {name} is repeated or not in {source}. Correct its name."
            )
        order.append(unmatched.pop(name.lower()))
    return order


def read_blocks(codes: Codes, names: list[str], columns: list[list[int]], items: tuple[Item, ...]) -> Responses:
    """Take an item's cells as the digits of one number, and look that up among those of its categories.

    A row of empty cells gives the number 0, and is a missing response.
    """
    responses = np.empty((len(codes.values), len(items)), np.int32)
    for number, (name, numbers, item) in enumerate(zip(names, columns, items, strict=True)):
        cells = codes.values[:, numbers]
        assert isinstance(item.format, BlockFormat)
        if item.format.zero_is_blank:
            cells = np.where(cells == 0, MISSING, cells)
        forms = item.written()
        radix = int(forms.max()) + 3
        known, given = ((np.minimum(each, radix - 2) + 1) @ radix ** np.arange(len(numbers)) for each in (forms, cells))
        order = np.argsort(known)
        found = order[np.minimum(np.searchsorted(known[order], given), len(known) - 1)]
        if ((known[found] != given) & (given > 0)).any():
            _refuse(
                replace(codes, values=codes.values[:, numbers]),
                (known[found] != given) & (given > 0),
                name,
                item.format,
            )
        responses[:, number] = np.where(given > 0, found, MISSING)
    return responses


def _refuse(codes: Codes, rows: Bools, name: str, format: BlockFormat) -> NoReturn:
    row = int(rows.argmax())
    shown = " ".join("_" if code == MISSING else str(code) for code in codes.values[row])
    raise InputError(
        f"{place(codes.source, codes.lines, row)}, item {name}: {shown} is not a response to a {format} item. "
        f"It must {format.rule}. Leave all of its cells empty if it is missing, or set item_type."
    )
