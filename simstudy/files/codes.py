"""Responses as the whole numbers that a file has for them."""

import re
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import NoReturn

import numpy as np

from simstudy.arrays import MISSING, Bools, Ints, Responses
from simstudy.errors import InputError
from simstudy.files.code_kernels import tally_codes
from simstudy.files.table import place

LARGEST_CODE = 999
INVALID = MISSING - 1
"""A cell that holds neither a code nor a missing response."""


@dataclass(frozen=True, eq=False)
class Codes:
    source: str
    names: list[str]
    values: Responses
    """The codes as written, with MISSING for a blank."""
    tally: Ints
    """How often each column has each code from 0, shaped (columns, codes)."""
    invalid: Ints
    """Each column's number of INVALID cells."""
    lines: Ints | None = None
    lettered: bool = False
    """Whether the file has A for 1, B for 2 and so on."""

    @classmethod
    def of(
        cls, source: str, names: list[str], values: Responses, highest: int, lines: Ints | None, lettered: bool
    ) -> "Codes":
        """No value may lie above `highest`."""
        by_column = np.zeros((len(names), max(highest, 0) + 1 - INVALID), np.int64)
        tally_codes(values, INVALID, by_column)
        return cls(source, names, values, by_column[:, -INVALID:], by_column[:, 0], lines, lettered)

    @cached_property
    def used(self) -> Bools:
        return self.tally > 0

    @cached_property
    def lowest(self) -> Ints:
        return self.used.argmax(axis=1)

    @cached_property
    def highest(self) -> Ints:
        """MISSING for a column with no code."""
        return np.where(self.used, np.arange(self.used.shape[1]), MISSING).max(axis=1)

    def invalid_rows(self, column: int) -> Bools:
        return self.values[:, column] == INVALID

    def take(self, columns: list[int]) -> "Codes":
        if columns == list(range(len(self.names))):
            return self
        names, values = [self.names[column] for column in columns], self.values.take(columns, axis=1)
        return replace(self, names=names, values=values, tally=self.tally[columns], invalid=self.invalid[columns])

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
