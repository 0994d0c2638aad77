"""Key files: which options are right, or which traits items measure."""

import re
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from typing import Any, Literal

import numpy as np

from simstudy.errors import InputError
from simstudy.files.data import letter_codes
from simstudy.files.table import Table, frame_table, read_table, rows_table
from simstudy.model.items import Item

LAYOUTS = "item,key for single answers; item,option1,option2,... for multiple responses; item,trait1,... for a design"
KEY_COLUMN = re.compile(r"(key|answer|option|trait|design)[ _.]?\d*", re.IGNORECASE)


@dataclass(frozen=True, eq=False)
class Key:
    source: str
    rows: list[tuple[int, ...]]
    names: list[str] | None = None
    item_types: list[str] | None = None
    first_code: int | None = None
    """That of an item's first option, where letters or a column of that name tell."""
    holds: Literal["answers", "traits"] | None = None
    """What its entries are, where letters or its header tell."""

    def require(self, needed: Literal["answers", "traits"], way_out: str = "") -> "Key":
        if self.holds == "answers" != needed:
            raise InputError(
                f"{self.source} holds right answers, but a key here would give each item's traits, in columns "
                f"item,trait1,... {way_out}".strip()
            )
        if self.holds == "traits" != needed:
            raise InputError(f"{self.source} holds traits, but these items need their answers, in columns item,key.")
        return self

    def without(self, items: set[str]) -> "Key":
        """Leave out the rows of these items, named in lower case."""
        kept = [row for row, name in enumerate(self.names or ()) if name.lower() not in items]
        if not self.names or not kept:
            return self
        types = self.item_types and [self.item_types[row] for row in kept]
        return replace(self, rows=[self.rows[n] for n in kept], names=[self.names[n] for n in kept], item_types=types)

    @property
    def options(self) -> list[tuple[int, ...]]:
        """The rows, with single answers counted from 1."""
        first = int(all(row != (0,) for row in self.rows)) if self.first_code is None else self.first_code
        return [row if len(row) > 1 else (row[0] + 1 - first,) for row in self.rows]


def read_key(key: Any) -> Key:
    """Read a file, a DataFrame laid out like one, or a list with an entry for each item."""
    if isinstance(key, str | PathLike):
        return key_of(read_table(Path(key)))
    if hasattr(key, "columns"):
        return key_of(frame_table("the key", key))
    rows = [list(row) if np.ndim(row) else [row] for row in key] if np.iterable(key) else []
    if not rows:
        raise InputError(f"the key is {key!r}. Give a file, or an entry for each item.")
    width = max(map(len, rows))
    cells = [[*map(str, row), *[""] * (width - len(row))] for row in rows]
    return _read_rows(rows_table("the key", [f"key{n + 1}" for n in range(width)], cells))


def key_table(items: tuple[Item, ...], names: list[str]) -> list[dict[str, Any]]:
    """Return the rows of a key file, or none if the items need no key."""
    rows = []
    for name, item in zip(names, items, strict=True):
        traits = {f"trait{number}": trait for number, trait in enumerate(item.traits, 1)}
        rows.append({"item": name} | item.format.key_row(item) | traits)
    return rows if max(map(len, rows)) > 1 else []


def key_of(table: Table) -> Key:
    key = _read_rows(table.without_empty_rows())
    headings = {found[1].lower() for found in map(KEY_COLUMN.fullmatch, table.names) if found}
    of_traits = headings & {"trait", "design"}
    if of_traits and of_traits != headings:
        raise InputError(f"{table.source} has columns of both answers and traits. Keep those that the model needs.")
    single = all(len(row) == 1 and row[0] >= 0 for row in key.rows)
    return replace(key, holds=key.holds or ("traits" if of_traits else "answers" if single else None))


def _read_rows(table: Table) -> Key:
    columns = [column for column, name in enumerate(table.names) if KEY_COLUMN.fullmatch(name)]
    if not columns:
        raise InputError(f"{table.source} is not a key. Its header must be {LAYOUTS}.")
    if not len(table.cells):
        raise InputError(f"{table.source} has no rows of data.")
    table.refuse_summary()
    columns.sort(key=lambda column: int(re.sub(r"\D", "", table.names[column])[:9] or 0))
    cells = table.cells[:, columns]
    lettered = not np.isfinite(table.numbers[cells]).any()
    codes, blank = (letter_codes(table) if lettered else table.numbers)[cells], table.blank[cells]
    # An item with fewer options leaves its last cells empty.
    needed = np.logical_or.accumulate(~blank[:, ::-1], axis=1)[:, ::-1] | (np.arange(len(columns)) == 0)
    for row, column in np.argwhere(needed & ~((codes == np.floor(codes)) & (np.abs(codes) < 1000))):
        table.fail(row, columns[column], "is not an entry of a key. Use a whole number, or a letter for an answer.")
    names, types = (
        None if column is None else table.texts(column) for column in map(table.find, ("item", "item_type"))
    )
    rows = [tuple(row[filled].astype(int).tolist()) for row, filled in zip(codes, needed, strict=True)]
    first = 1 if lettered else None
    if first is None and (stated := table.find("first_code")) is not None:
        first = int(table.column(stated)[0] != 0)
    return Key(table.source, rows, names, types, first, "answers" if lettered else None)
