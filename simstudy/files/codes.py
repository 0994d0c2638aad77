"""Responses as the whole numbers that a file has for them."""

import re
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import NoReturn

import numpy as np

from simstudy.arrays import MISSING, Bools, Ints, Responses
from simstudy.errors import InputError
from simstudy.files.code_kernels import find_ranges, tally_codes, tally_listed
from simstudy.files.table import place
from simstudy.sparse import SparseResponses, Stored, sparse_if_few

LARGEST_CODE = 999
INVALID = MISSING - 1
"""A cell that holds neither a code nor a missing response."""


@dataclass(frozen=True, eq=False)
class Codes:
    source: str
    names: list[str]
    values: Responses
    """The codes as written, with MISSING for a blank."""
    stored: Stored
    """The same, as sparse responses if they are few."""
    tally: Ints
    """How often each column has each code from 0, shaped (columns, codes)."""
    invalid: Ints
    """Each column's number of INVALID cells."""
    lowest: Ints
    highest: Ints
    """Of each column's codes. It is MISSING for a column with none."""
    lines: Ints | None = None
    lettered: bool = False
    """Whether the file has A for 1, B for 2 and so on."""

    @classmethod
    def of(
        cls, source: str, names: list[str], values: Responses, highest: int, lines: Ints | None, lettered: bool
    ) -> "Codes":
        """No value may lie above `highest`."""
        by_column = np.zeros((len(names), max(highest, 0) + 1 - INVALID), np.int64)
        stored = sparse_if_few(values)
        if isinstance(stored, SparseResponses):
            tally_listed(stored.items, stored.categories, INVALID, by_column)
        else:
            tally_codes(values, INVALID, by_column)
        tally, ranges = by_column[:, -INVALID:].copy(), np.empty((2, len(names)), np.int64)
        find_ranges(tally, ranges[0], ranges[1])
        return cls(source, names, values, stored, tally, by_column[:, 0], ranges[0], ranges[1], lines, lettered)

    @cached_property
    def used(self) -> Bools:
        return self.tally > 0

    @property
    def top(self) -> int:
        """The highest code of any column."""
        return max(self.highest.tolist())

    def invalid_rows(self, column: int) -> Bools:
        return self.values[:, column] == INVALID

    def take(self, columns: list[int]) -> "Codes":
        if columns == list(range(len(self.names))):
            return self
        names, values = [self.names[column] for column in columns], self.values.take(columns, axis=1)
        by_column = {name: getattr(self, name)[columns] for name in ("tally", "invalid", "lowest", "highest")}
        return replace(self, names=names, values=values, stored=sparse_if_few(values), **by_column)

    def written(self, code: int) -> str:
        return chr(64 + code) if self.lettered and 0 < code <= 26 else str(code)

    def fail(self, where: Bools, problem: str) -> NoReturn:
        """Refuse the first of the cells marked in `where`."""
        row, column = divmod(int(where.argmax()), where.shape[1])
        at = f"{place(self.source, self.lines, row)}, column {self.names[column]}"
        raise InputError(f"{at}: {self.written(int(self.values[row, column]))} {problem}")


@lru_cache(maxsize=4096)
def family(name: str) -> str | None:
    """Return what a numbered name has before its number, such as `anx` for `ANX3r`, or None if it has no number."""
    found = re.match(r"(\D*)\d", name)
    return found[1].lower() if found else None


def item_names(count: int) -> list[str]:
    return list(_item_names(count))


@lru_cache(maxsize=16)
def _item_names(count: int) -> tuple[str, ...]:
    return tuple(f"item{number + 1}" for number in range(count))
