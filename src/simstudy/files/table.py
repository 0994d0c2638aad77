"""Tables as people save them: any common separator, a title, empty rows, decimal commas."""

import csv
import io
import math
import re
from array import array
from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property
from itertools import count, islice
from pathlib import Path
from typing import NoReturn

import numpy as np

from simstudy.arrays import Bools, Floats, Ints
from simstudy.errors import InputError
from simstudy.files.text import read_text

MOST_BYTES = 500_000_000
MOST_CELLS = 200_000_000
BLANKS = {"", "na", "n/a", "#n/a", "nan", "<na>", "null", "none", "."}
_SUMMARY = re.compile(r"((grand )?totals?|sum|mean|average|median|sd|std)[:.]?", re.IGNORECASE)
_NUMBER = re.compile(r"[-+]?(\d+[.,]?\d*|[.,]\d+)(e[-+]?\d{1,3})?", re.IGNORECASE)


@dataclass(frozen=True, eq=False)
class Table:
    source: str
    names: list[str]
    """Empty for a column with no header."""
    words: list[str]
    """Each distinct cell text once, since responses repeat a few."""
    cells: Ints
    """Positions in `words`, shaped (rows, columns)."""
    lines: Ints | None = None

    @cached_property
    def numbers(self) -> Floats:
        """The value of each word, or NaN."""
        return np.array([_number(word) for word in self.words])

    @cached_property
    def blank(self) -> Bools:
        return np.array([word.lower() in BLANKS for word in self.words])

    @cached_property
    def _columns(self) -> dict[str, list[int]]:
        columns: dict[str, list[int]] = {}
        for column, name in enumerate(self.names):
            columns.setdefault(bare(name), []).append(column)
        return columns

    def find(self, name: str) -> int | None:
        """Return the column with this name, whatever its letter case, spaces or underscores."""
        found = self._columns.get(bare(name), [])
        if len(found) > 1:
            raise InputError(f"{self.source} has {len(found)} columns named {name}. Keep one.")
        return found[0] if found else None

    def texts(self, column: int) -> list[str]:
        return [self.words[word] for word in self.cells[:, column]]

    def column(self, column: int) -> Floats:
        """Return a column of numbers, with NaN for blank cells."""
        cells = self.cells[:, column]
        for row in np.flatnonzero(np.isnan(self.numbers[cells]) & ~self.blank[cells]):
            self.fail(int(row), column, "is not a number. Correct it or leave the cell empty.")
        return self.numbers[cells]

    def fail(self, row: int, column: int, problem: str) -> NoReturn:
        word = self.words[self.cells[row, column]] or "an empty cell"
        name = self.names[column] or column + 1
        raise InputError(f"{place(self.source, self.lines, row)}, column {name}: {word[:40]} {problem}")

    def refuse_summary(self) -> None:
        """Refuse the totals or means that a spreadsheet has below its rows."""
        for row in range(max(len(self.cells) - 5, 1), len(self.cells)):
            if _SUMMARY.fullmatch(self.words[self.cells[row, 0]]):
                self.fail(row, 0, "looks like a summary of the rows above. Remove that row.")

    def without_empty_rows(self) -> "Table":
        used = ~self.blank[self.cells].all(axis=1)
        lines = None if self.lines is None else self.lines[used]
        return Table(self.source, self.names, self.words, self.cells[used], lines)


def place(source: str, lines: Ints | None, row: int) -> str:
    return f"{source}, row {row + 1}" if lines is None else f"{source}:{lines[row]} (row {row + 1})"


def read_table(path: Path, column: str = "") -> Table:
    """If the header must have a `column`, it alone tells the separator, since cells of text may hold the others."""
    lines = io.StringIO(read_text(path, MOST_BYTES), newline="").readlines()
    header = [line for line in lines[:60] if column and column in map(bare, re.split('[\t;|,"]', line))]
    try:
        return _parse(str(path), lines, _separator(header[:1] or lines))
    except csv.Error as error:
        raise InputError(f"{path} is not a readable table: {error}. Check its quotation marks.") from None


def _parse(source: str, lines: list[str], separator: str) -> Table:
    if separator == " ":
        lines = [line.strip() + "\n" for line in lines]
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    rows = ((reader.line_num, row) for row in reader if len(row) > 1 or "".join(row).strip())
    head = list(islice(rows, 50))
    filled = [sum(bool(cell.strip()) for cell in row) for _, row in head]
    while head and _is_title(head[0][1], filled[0], max(filled)):
        del head[0], filled[0]
    names = [""] * len(head[0][1]) if head else []
    if head and _is_header(head[0][1], [row for _, row in head[1:]]):
        names = [" ".join(cell.split()) for cell in head.pop(0)[1]]
        if head and all(len(row) == len(names) + 1 and row[-1].strip() for _, row in head[:1]):
            names.insert(0, "")  # R's write.table gives row names no header.

    positions: defaultdict[str, int] = defaultdict(count().__next__)
    cells, numbers = array("i"), array("i")
    width = len(names)
    if width * (len(lines) - 50) > MOST_CELLS:
        raise InputError(f"{source} has more than the limit of {MOST_CELLS:,} cells.")
    needed = max((column + 1 for column, name in enumerate(names) if name), default=width)
    for part in (head, rows):
        for line, row in part:
            if len(row) != width:
                if "".join(row[width:]).strip() or (len(row) < needed and "".join(row).strip()):
                    raise InputError(
                        f"{source}:{line} has {len(row)} cells, but the table has {width} columns. "
                        "Give every row one cell for each column."
                    )
                row = (row + [""] * width)[:width]
            cells.extend(map(positions.__getitem__, row))
            numbers.append(line)
    if not numbers:
        raise InputError(f"{source} has no rows of data.")
    words = [word.strip() for word in positions]
    return _trimmed(Table(source, names, words, np.asarray(cells).reshape(-1, width), np.asarray(numbers)))


def _separator(lines: list[str]) -> str:
    sample = [line for line in lines[:60] if line.strip()]
    for separator in "\t;|,":
        if 2 * sum(separator in line for line in sample) > len(sample):
            # A lone column of numbers with decimal commas has a header without one.
            lone = separator == "," and "," not in sample[0] and len(sample[0].split()) == 1
            return ";" if lone and all(_NUMBER.fullmatch(line.strip()) for line in sample[1:]) else separator
    return " " if 2 * sum(len(line.split()) > 1 for line in sample) > len(sample) else ";"


def _is_title(row: list[str], filled: int, most_filled: int) -> bool:
    if not filled or row[0].lstrip().lower().startswith(("#", "sep=")):
        return len(row) < most_filled or filled < most_filled
    narrow = 2 * filled <= most_filled and (filled < most_filled - 1 or bool(row[0].strip()))
    return narrow and _has_text(row)


def _is_header(row: list[str], below: list[list[str]]) -> bool:
    if _has_text(row):
        # Letters for options are responses if they recur below.
        return not {cell.strip() for cell in row} <= {cell.strip() for other in below for cell in other}
    numbered = [_number(cell.strip()) for cell in row if cell.strip()]
    largest = np.nanmax([0.0, *(_number(cell.strip()) for other in below for cell in other[-len(numbered) :])])
    return len(numbered) > 2 and bool((np.diff(numbered) == 1).all()) and numbered[-1] > largest


def _trimmed(table: Table) -> Table:
    """Drop the empty rows at the end and the empty, unnamed columns that spreadsheets leave."""
    empty = np.array([not word for word in table.words])[table.cells]
    rows = len(empty) - int(np.argmax(~empty[::-1].all(axis=1)))
    unnamed = np.array([not name for name in table.names])
    kept = ~(unnamed & empty.all(axis=0))
    if not kept.any() or empty.all():
        raise InputError(f"{table.source} has no rows of data.")
    cells = table.cells[:rows] if kept.all() else table.cells[:rows, kept]
    names = [name for name, keep in zip(table.names, kept, strict=True) if keep]
    assert table.lines is not None
    return Table(table.source, names, table.words, cells, table.lines[:rows])


def _has_text(row: list[str]) -> bool:
    return any(cell.strip().lower() not in BLANKS and math.isnan(_number(cell.strip())) for cell in row)


def _number(word: str) -> float:
    word = word.replace("\N{MINUS SIGN}", "-")
    if _NUMBER.fullmatch(word):
        return float(word.replace(",", "."))
    return {"true": 1.0, "false": 0.0}.get(word.lower(), math.nan)


def bare(name: str) -> str:
    return re.sub(r"[\s_.]", "", name.lower())
