"""Response data from a file, a DataFrame or an array, as whole-number codes."""

import re
from collections import Counter
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any, NoReturn

import numpy as np

from simstudy.arrays import MISSING, Bools, Floats, Ints, Responses
from simstudy.errors import InputError
from simstudy.files.table import MOST_CELLS, Table, place, read_table

MOST_RESPONSES = MOST_CELLS
LARGEST_CODE = 999
_ID_NAME = re.compile(
    r"unnamed: 0|row ?names?|index|"
    r"(person|subject|student|respondent|participant|examinee|case|row)?[ _.]?(id|)",
    re.IGNORECASE,
)
_NOT_A_CODE = "is not a response code. Use whole numbers from 0 or 1, and leave missing responses empty."


@dataclass(frozen=True, eq=False)
class Codes:
    source: str
    names: list[str]
    values: Responses
    """The codes as written, with MISSING for a blank."""
    lines: Ints | None = None

    def fail(self, where: Bools, problem: str) -> NoReturn:
        """Refuse the first of the cells marked in `where`."""
        row, column = divmod(int(where.argmax()), where.shape[1])
        code = self.values[row, column]
        at = f"{place(self.source, self.lines, row)}, column {self.names[column]}"
        raise InputError(f"{at}: {'an empty cell' if code == MISSING else code} {problem}")


def read_codes(data: Any) -> Codes:
    if isinstance(data, str | PathLike):
        return _from_table(read_table(Path(data)))
    names = [str(name) for name in data.columns.tolist()] if hasattr(data, "columns") else None
    try:
        array = np.ma.filled(data.astype(float), np.nan) if np.ma.isMaskedArray(data) else _as_array(data)
    except ValueError:
        raise InputError("the data have rows of different lengths. Give each person every item.") from None
    if array.ndim != 2 or not array.size:
        raise InputError(f"the data have shape {array.shape}. Give a row for each person, a column for each item.")
    if array.size > MOST_RESPONSES:
        raise InputError(f"the data hold more than the limit of {MOST_RESPONSES:,} responses.")
    names = names or [f"item{number + 1}" for number in range(array.shape[1])]
    values = _clean_codes(array)
    if values is not None and not any(map(_ID_NAME.fullmatch, names)) and values.max() < 20:
        return Codes("the data", _distinct(names, "the data"), values)
    import pandas as pd

    cells, words = pd.factorize(array.ravel(), use_na_sentinel=False)
    texts = [str(word).strip().removesuffix(".0") for word in words]
    return _from_table(Table("the data", names, texts, cells.reshape(array.shape)))


def _as_array(data: Any) -> np.ndarray:
    return data.to_numpy() if hasattr(data, "columns") else np.asarray(data)


def _clean_codes(array: np.ndarray) -> Responses | None:
    """Convert numbers that are all codes or NaN, without a second copy of a large array."""
    if array.dtype.kind not in "biuf":
        return None
    values = np.empty(array.shape, np.int32)
    for first in range(0, len(array), 10_000):
        rows = array[first : first + 10_000]
        if np.fmin.reduce(rows, axis=None) < 0 or np.fmax.reduce(rows, axis=None) > LARGEST_CODE:
            return None
        rows = np.where(np.isnan(rows), MISSING, rows) if array.dtype.kind == "f" else rows
        values[first : first + 10_000] = rows
        if array.dtype.kind == "f" and (values[first : first + 10_000] != rows).any():
            return None
    return values


def _from_table(table: Table) -> Codes:
    table.refuse_summary()
    columns = [column for column in range(len(table.names)) if not _identifies_persons(table, column)]
    if not columns:
        raise InputError(f"{table.source} has no columns of responses.")
    cells = table.cells if len(columns) == len(table.names) else table.cells[:, columns]
    numbers = word_codes(table, cells)
    valid = table.blank | ((numbers >= 0) & (numbers <= LARGEST_CODE) & (numbers == np.floor(numbers)))
    stray = ~valid[cells]
    if stray.any():
        row, column = divmod(int(stray.argmax()), len(columns))
        if np.isnan(numbers[cells[:, column]]).all() and not np.isnan(numbers[cells]).all():
            table.fail(
                row, columns[column], "is text, like all of this column. Remove the column, or code it as an item."
            )
        table.fail(row, columns[column], _NOT_A_CODE)
    values = np.where(valid & ~table.blank, numbers, MISSING).astype(np.int32)[cells]
    names = [table.names[column] or f"item{number + 1}" for number, column in enumerate(columns)]
    return Codes(table.source, _distinct(names, table.source), np.ascontiguousarray(values), table.lines)


def word_codes(table: Table, cells: Ints) -> Floats:
    """Return each word's number. Where `cells` hold letters and no numbers, A is 1, B is 2 and so on."""
    letters = [re.fullmatch("[A-Pa-p]", word) is not None for word in table.words]
    if not any(letters) or np.isfinite(table.numbers)[cells].any():
        return table.numbers
    return np.array([ord(w.upper()) - 64 if ok else np.nan for w, ok in zip(table.words, letters, strict=True)])


def _identifies_persons(table: Table, column: int) -> bool:
    name = table.names[column]
    if name and _ID_NAME.fullmatch(name):
        return True
    cells = table.cells[:200, column]
    cells = cells[~table.blank[cells]]
    all_differ = len(cells) > 15 and len(np.unique(cells)) == len(cells)
    if all_differ and (name or column):
        raise InputError(
            f"{table.source}, column {name or column + 1}: every row has another value, so this does not look "
            "like an item. Name the column id if it identifies persons, or remove it."
        )
    return all_differ or (not name and not column and any(table.names))


def _distinct(names: list[str], source: str) -> list[str]:
    if len(set(names)) < len(names):
        repeated = Counter(names).most_common(1)[0][0]
        raise InputError(f"{source} has more than one column named {repeated}. Rename or remove one.")
    return names
