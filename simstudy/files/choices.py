"""The settings that say how to read a data file, and the columns that they name."""

import json
import re
from dataclasses import dataclass
from itertools import groupby

from simstudy.errors import suggest
from simstudy.fields import Field
from simstudy.files.table import Table
from simstudy.selection import positions, words
from simstudy.settings import Deferred, setting


@dataclass(frozen=True)
class Choices:
    items: Field | None = setting(
        None, Deferred(), "The columns that are items, or `all` for every column but the ids."
    )
    id: Field | None = setting(None, Deferred(), "The columns to keep beside the scores.")
    group: Field | None = setting(None, Deferred(), "The column that holds each person's [group](groups.md).")
    reference: Field | None = setting(
        None, Deferred(), "The reference group. Without it, that is the first in sorted order."
    )
    covariates: Field | None = setting(
        None, Deferred(), "The columns that predict the trait. Each text in a column but the first gets its own effect."
    )
    missing: Field | None = setting(
        None, Deferred(), "The codes or words that mean no response, such as `[8, 9, skipped]`."
    )
    counts: Field | None = setting(None, Deferred(), "The column that says how many persons gave each row.")
    long: Field | None = setting(
        None,
        Deferred(),
        "The columns of the person, the item and the response, if a row holds one response; or `false`.",
    )
    sheet: Field | None = setting(None, Deferred(), "The sheet of a workbook that has several tables.")
    keyed: frozenset[str] = frozenset()
    """The items that a key names, in lower case."""
    item_count: int | None = None
    """The number of items, if a key or a list of models tells."""

    @property
    def all_items(self) -> bool:
        return str(self.items).lower() == "all"


def select_columns(table: Table, field: Field) -> list[int]:
    """Return the columns that `field` gives by name, by number from 1, as a run `r1-r6` or as a pattern `r*`."""
    entries = [field.text()] if str(field) in table.names else words(field)
    columns = []
    for entry in entries:
        columns += positions(entry, table.names, table.find) or _refuse(table, field, entry)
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


def _refuse(table: Table, field: Field, entry: str) -> list[int]:
    way_out = suggest(entry, filter(None, table.names)) if any(table.names) else "Give the columns' numbers, from 1."
    field.fail(f"names {entry}, which is no column of {table.source}. {way_out}")
