"""The settings that say how to read a data file, and the columns that they name."""

import json
import re
from dataclasses import dataclass
from fnmatch import fnmatchcase
from itertools import groupby

from simstudy.errors import suggest
from simstudy.fields import Field
from simstudy.files.table import Table

READING_KEYS = ("items", "id", "missing", "counts", "long", "sheet")


@dataclass(frozen=True)
class Choices:
    items: Field | None = None
    id: Field | None = None
    missing: Field | None = None
    counts: Field | None = None
    long: Field | None = None
    sheet: Field | None = None
    keyed: frozenset[str] = frozenset()
    """The items that a key names, in lower case."""
    item_count: int | None = None
    """The number of items, if a key or a list of models tells."""

    @property
    def all_items(self) -> bool:
        return str(self.items).lower() == "all"


def words(field: Field) -> list[str]:
    """Return the entries of a list, which at a command line may lack its brackets."""
    if isinstance(field.value, str):
        return [word.strip() for word in field.text().split(",")]
    return [entry.text() for entry in field.entries()]


def select_columns(table: Table, field: Field) -> list[int]:
    """Return the columns that `field` gives by name, by number from 1, as a run `r1-r6` or as a pattern `r*`."""
    entries = [field.text()] if str(field) in table.names else words(field)
    columns = [column for entry in entries for column in _matching(table, entry) or _refuse(table, field, entry)]
    return list(dict.fromkeys(columns))


def one_column(table: Table, field: Field) -> int:
    columns = select_columns(table, field)
    if len(columns) > 1:
        field.refuse("one column")
    return columns[0]


def as_setting(table: Table, columns: list[int]) -> str:
    """Write columns as `select_columns` reads them."""
    entries = []
    for _, numbered in groupby(enumerate(columns), lambda pair: pair[1] - pair[0]):
        run = [table.names[column] or str(column + 1) for _, column in numbered]
        entries += [f"{run[0]}-{run[-1]}"] if len(run) > 2 else run
    entries = [entry if re.fullmatch(r"[\w.-]+", entry) else json.dumps(entry, ensure_ascii=False) for entry in entries]
    return entries[0] if len(entries) == 1 else f"[{','.join(entries)}]"


def _matching(table: Table, entry: str) -> list[int]:
    if (column := _single(table, entry)) is not None:
        return [column]
    for dash in re.finditer("[-:]", entry):
        first, last = _single(table, entry[: dash.start()].strip()), _single(table, entry[dash.end() :].strip())
        if first is not None and last is not None:
            return list(range(min(first, last), max(first, last) + 1))
    return [column for column, name in enumerate(table.names) if fnmatchcase(name.lower(), entry.lower())]


def _single(table: Table, entry: str) -> int | None:
    if entry and entry in table.names:
        return table.names.index(entry)
    if entry.isdecimal() and len(entry) < 9:
        return int(entry) - 1 if 0 < int(entry) <= len(table.names) else None
    return table.find(entry) if entry else None


def _refuse(table: Table, field: Field, entry: str) -> list[int]:
    way_out = suggest(entry, filter(None, table.names)) if any(table.names) else "Give the columns' numbers, from 1."
    field.fail(f"names {entry}, which is no column of {table.source}. {way_out}")
