"""What is kept of one fit to one replication."""

from dataclasses import dataclass, field
from enum import IntEnum
from typing import Any

import numpy as np
from numpy.typing import NDArray

from simstudy.arrays import Bools, Ints
from simstudy.model.bound import NO_INDEX

Columns = dict[str, NDArray[Any]]
ALL_GROUPS = 0
"""The group of a value that belongs to no one group. Groups, like items and persons, are counted from 1."""


class Flag(IntEnum):
    ORDINARY = 0
    FIXED = 1
    RUNAWAY = 2
    UNSCALED = 3
    """A score that is not on the trait's scale, so that only its correlation means anything."""


class Null(IntEnum):
    """What the truth says of a test's null hypothesis."""

    NOT_ASKED = -1
    TRUE = 0
    FALSE = 1
    UNKNOWN = 2


DEFAULTS: dict[str, Any] = {
    "group": ALL_GROUPS,
    "item": 0,
    "index": NO_INDEX,
    "flag": Flag.ORDINARY.value,
    "null": Null.NOT_ASKED.value,
    "runaways": 0,
    **dict.fromkeys(("part", "reason"), ""),
    **dict.fromkeys(("se", "lower", "upper", "without_runaways"), np.nan),
}
"""A table may leave out any of these columns."""


@dataclass
class Record:
    series: str
    """The fingerprint of the data's settings, the fit's settings and the numerical code."""
    replication: int
    status: str
    message: str = ""
    seconds: float = np.nan
    iterations: int = 0
    log_likelihood: float = np.nan
    n_parameters: int = 0
    n_persons: int = 0
    n_runaway: int = 0
    data_hash: int = 0
    """A checksum of the responses, by which two runs can tell that they saw the same data."""
    reflected: float = np.nan
    """1 if a trait was turned round to point the way of the true one, and 0 if none was."""
    tables: dict[str, Columns] = field(default_factory=dict)
    """Any of `estimates`, `tallies`, `statistics` and `scores`."""


@dataclass(frozen=True, eq=False)
class Nested:
    """The rows of one table from many records. A text column holds positions in `words`."""

    record: Ints
    columns: Columns
    words: dict[str, list[str]]

    def __getitem__(self, name: str) -> Any:
        return self.columns[name]

    def equals(self, name: str, word: str) -> Bools:
        return self.columns[name] == (self.words[name].index(word) if word in self.words[name] else -1)

    def take(self, chosen: Bools | Ints) -> "Nested":
        rows = np.flatnonzero(chosen) if chosen.dtype == bool else chosen  # A mask is slow to apply to each column.
        return Nested(self.record[rows], {name: column[rows] for name, column in self.columns.items()}, self.words)

    def texts(self) -> Columns:
        spelled = {name: np.array(words, dtype=object)[self.columns[name]] for name, words in self.words.items()}
        return self.columns | spelled


def row_count(table: Columns) -> int:
    return len(next(iter(table.values()), ()))


def repeated(value: Any, count: int) -> NDArray[Any]:
    """Return a column of one number or text."""
    column = np.empty(count, object if isinstance(value, str) else type(value))
    column.fill(value)
    return column


def join_rows(tables: list[Columns]) -> Columns:
    """Stack tables. Where one lacks a column that another has, it gets the default."""
    tables = [table for table in tables if table]
    if len(tables) < 2:
        return tables[0] if tables else {}
    names = dict.fromkeys(name for table in tables for name in table)
    return {name: np.concatenate([column_of(table, name) for table in tables]) for name in names}


def column_of(table: Columns, name: str) -> NDArray[Any]:
    return table[name] if name in table else repeated(DEFAULTS[name], row_count(table))
