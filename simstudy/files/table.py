"""Tables as people save them: any common separator, a title, empty rows, decimal commas."""

from __future__ import annotations

import csv
import io
import math
import re
from array import array
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain, compress, count, groupby, islice
from pathlib import Path
from typing import TYPE_CHECKING, NoReturn

import numpy as np

from simstudy.arrays import Bools, Floats, Ints
from simstudy.errors import InputError
from simstudy.files.formats import MOST_BYTES, PARQUET, SPSS, WORKBOOKS, cell_word, read_parquet, read_sheet, read_spss
from simstudy.files.text import read_text
from simstudy.sparse import MOST_CELLS

if TYPE_CHECKING:
    import pandas as pd

CELLS_AT_ONCE = 50_000
"""These stay in the processor's cache."""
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
    declared_missing: dict[str, list[str]] = field(default_factory=dict)
    """The values that the file itself declares missing, by column. Their cells are empty already."""
    holds_codes: bool = False
    """Whether each cell is the code that its word spells, or else MISSING for the last word, which is empty."""

    @cached_property
    def numbers(self) -> Floats:
        """The value of each word, or NaN."""
        return np.array([read_number(word) for word in self.words])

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

    def label(self, column: int) -> str:
        return self.names[column] or f"column {column + 1}"

    def holds_text(self, column: int) -> bool:
        cells = self.cells[:, column]
        return bool((np.isnan(self.numbers[cells]) & ~self.blank[cells]).any())

    def texts(self, column: int) -> list[str]:
        return [self.words[word] for word in self.cells[:, column].tolist()]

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
        if self.holds_codes:
            return
        for row in np.flatnonzero(~self.blank[self.cells[:, 0]])[-5:].tolist():
            if row and _SUMMARY.fullmatch(self.words[self.cells[row, 0]]):
                self.fail(row, 0, "looks like a summary of the rows above. Remove that row.")

    def without_empty_rows(self) -> Table:
        used = ~self.blank[self.cells].all(axis=1)
        return replace(self, cells=self.cells[used], lines=None if self.lines is None else self.lines[used])


def place(source: str, lines: Ints | None, row: int) -> str:
    return f"{source}, row {row + 1}" if lines is None else f"{source}:{lines[row]} (row {row + 1})"


def read_table(path: Path, column: str = "", sheet: str | None = None) -> Table:
    """Read text, or what the file's suffix names.

    If the header must have a `column`, it alone tells the separator, since cells of text may hold the others.
    """
    source, suffix = str(path), path.suffix.lower()
    if suffix in WORKBOOKS:
        source, frame = read_sheet(path, sheet)
        cells = frame.to_numpy()
        return _parse(source, ((line, list(map(cell_word, row))) for line, row in enumerate(cells, 1)), len(cells))
    if sheet is not None:
        raise InputError(f"{path} is not a workbook, so it has no sheet {sheet}. Leave sheet out.")
    if suffix in SPSS:
        frame, declared = read_spss(path)
        return replace(frame_table(source, frame), declared_missing=declared)
    if suffix in PARQUET:
        return frame_table(source, read_parquet(path))
    lines = io.StringIO(read_text(path, MOST_BYTES), newline="").readlines()
    header = [line for line in lines[:60] if column and column in map(bare, re.split('[\t;|,"]', line))]
    separator = _separator(header[:1] or lines)
    if separator == " ":
        lines = [line.strip() + "\n" for line in lines]
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    rows = ((reader.line_num, row) for row in reader if len(row) > 1 or "".join(row).strip())
    try:
        return _parse(source, rows, len(lines))
    except csv.Error as error:
        raise InputError(f"{path} is not a readable table: {error}. Check its quotation marks.") from None


def has_row_names(frame: pd.DataFrame) -> bool:
    """Whether its index is more than the numbers that pandas gives to rows."""
    return any(frame.index.names) or frame.index.dtype.kind not in "iu"


def frame_table(source: str, frame: pd.DataFrame) -> Table:
    import pandas as pd

    if frame.empty:
        raise InputError(f"{source} has no rows of data.")
    if frame.size > MOST_CELLS:
        raise InputError(f"{source} has more than the limit of {MOST_CELLS:,} cells.")
    levels = range(frame.index.nlevels if has_row_names(frame) else 0)
    names = [*(frame.index.names[n] or "" for n in levels), *frame.columns.tolist()]
    pieces = chain((frame.index.get_level_values(n).to_series() for n in levels), _pieces(frame))
    positions: defaultdict[str, int] = defaultdict(count().__next__)
    cells, column = np.empty((len(frame), len(names)), np.int32), 0
    for values in pieces:
        try:
            found, distinct = pd.factorize(values)
        except (TypeError, NotImplementedError):
            problem = "its cells hold several values each. Remove it."
            raise InputError(f"{source}, column {names[column]}: {problem}") from None
        # An empty cell is found as -1, the last word.
        places = np.array([positions[word] for word in (*map(cell_word, distinct.tolist()), "")], np.int32)
        width = len(found) // len(frame)
        cells[:, column : column + width] = places[found].reshape(width, -1).T
        column += width
    return Table(source, [str(name).strip() for name in names], list(positions), cells)


def _pieces(frame: pd.DataFrame) -> Iterator[pd.Series | np.ndarray]:
    """Yield the cells column after column. Neighbours with one type of number come together, as pandas is slow."""
    first, most = 0, max(CELLS_AT_ONCE // len(frame), 1)
    for _, alike in groupby(frame.dtypes.tolist(), lambda kind: kind.str if holds_numbers(kind) else object()):
        kinds = list(alike)
        end = first + len(kinds)
        if holds_numbers(kinds[0]):
            for start in range(first, end, most):
                yield frame.iloc[:, start : min(start + most, end)].to_numpy().T.reshape(-1)
        else:
            yield frame.iloc[:, first]
        first = end


def holds_numbers(kind: object) -> bool:
    """Whether a column's type is one of NumPy's own for numbers."""
    return isinstance(kind, np.dtype) and kind.kind in "biuf"


def rows_table(source: str, names: list[str], rows: list[list[str]]) -> Table:
    words = [cell.strip() for row in rows for cell in row]
    return Table(source, names, words, np.arange(len(words)).reshape(len(rows), len(names)))


def _parse(source: str, rows: Iterator[tuple[int, list[str]]], most_rows: int) -> Table:
    """`rows` come with their line numbers."""
    head = list(islice(rows, 50))
    filled = [sum(bool(cell.strip()) for cell in row) for _, row in head]
    while head and _is_title(head[0][1], filled[0], max(filled), [row for _, row in head[1:]]):
        del head[0], filled[0]
    names = [""] * len(head[0][1]) if head else []
    if head and _is_header(head[0][1], [row for _, row in head[1:]]):
        names = [" ".join(cell.split()) for cell in head.pop(0)[1]]
        if head and all(len(row) == len(names) + 1 and row[-1].strip() for _, row in head[:1]):
            names.insert(0, "")  # R's write.table gives row names no header.

    positions: defaultdict[str, int] = defaultdict(count().__next__)
    cells, numbers = array("i"), array("i")
    width = len(names)
    if width * (most_rows - 50) > MOST_CELLS:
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


def _is_title(row: list[str], filled: int, most_filled: int, below: list[list[str]]) -> bool:
    if not filled or row[0].lstrip().lower().startswith(("#", "sep=")):
        return len(row) < most_filled or filled < most_filled
    narrow = 2 * filled <= most_filled and (filled < most_filled - 1 or bool(row[0].strip()))
    return narrow and _has_text(row) and not (filled > 1 and _recurs(row, below))


def _is_header(row: list[str], below: list[list[str]]) -> bool:
    if _has_text(row):
        return not _recurs(row, below)
    numbered = [read_number(cell.strip()) for cell in row if cell.strip()]
    largest = np.nanmax([0.0, *(read_number(cell.strip()) for other in below for cell in other[-len(numbered) :])])
    return len(numbered) > 2 and bool((np.diff(numbered) == 1).all()) and numbered[-1] > largest


def _recurs(row: list[str], below: list[list[str]]) -> bool:
    """Letters for options are responses, and no title or header, if they recur below."""
    return {cell.strip() for cell in row} - {""} <= {cell.strip() for other in below for cell in other}


def _trimmed(table: Table) -> Table:
    """Drop the empty, unnamed columns that spreadsheets leave."""
    empty = np.array([not word for word in table.words])
    kept = [bool(name) or not empty[table.cells[:, column]].all() for column, name in enumerate(table.names)]
    if empty.all():
        raise InputError(f"{table.source} has no rows of data.")
    if all(kept):
        return table
    return replace(table, names=list(compress(table.names, kept)), cells=table.cells[:, kept])


def _has_text(row: list[str]) -> bool:
    return any(cell.strip().lower() not in BLANKS and math.isnan(read_number(cell.strip())) for cell in row)


def read_number(word: str) -> float:
    """Return NaN for a word that is no finite number. Python's 1_0 is none either."""
    try:
        number = float(word.replace("\N{MINUS SIGN}", "-").replace(",", "."))
    except ValueError:
        return {"true": 1.0, "false": 0.0}.get(word.lower(), math.nan)
    return number if math.isfinite(number) and "_" not in word else math.nan


def bare(name: str) -> str:
    return re.sub(r"[\s_.]", "", name.lower())
