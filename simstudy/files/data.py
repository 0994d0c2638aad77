"""Response data from a file, a DataFrame or an array, as whole-number codes."""

import re
from collections import Counter
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from simstudy.arrays import MISSING, Bools, Floats, Ints
from simstudy.errors import InputError, listing
from simstudy.files.background import Background, Rows, background_columns, read_background
from simstudy.files.choices import Choices
from simstudy.files.code_kernels import convert_numbers
from simstudy.files.codes import INVALID, LARGEST_CODE, Codes, item_names
from simstudy.files.columns import SAMPLE, Roles, find_items, stated_roles
from simstudy.files.long import by_person, long_columns
from simstudy.files.table import (
    CELLS_AT_ONCE,
    Table,
    frame_table,
    has_row_names,
    holds_numbers,
    read_number,
    read_table,
)
from simstudy.selection import words
from simstudy.sparse import MOST_CELLS

MOST_RESPONSES = MOST_CELLS
IN_MEMORY = "the data"
LETTER_CODES = {word: code for code, letter in enumerate("ABCDEFGHIJKLMNOP", 1) for word in (letter, letter.lower())}


@dataclass(frozen=True, eq=False)
class Contents:
    """A data file with a row for each person or pattern, and the part that each column plays."""

    source: str
    codes: Codes
    """Of the items alone."""
    has_names: bool
    """Whether the columns came with names. Otherwise the items are called item1, item2 and so on."""
    ids: dict[str, list[str]]
    counts: tuple[str, Ints] | None
    """The column that says how many persons each row stands for."""
    long: list[str]
    """The columns of the person, the item and the response, if the file has a row for each response."""
    left_out: dict[str, str]
    """With the reason for each."""
    missing: list[str]
    """What stands for a missing response, besides an empty cell."""
    background: Background


def read_contents(data: Any, choices: Choices) -> Contents:
    table = _as_table(data, choices)
    table.refuse_summary()
    source, long_names, left_out = table.source, [], {}
    group, covariates = background_columns(table, choices)
    background = covariates if group is None else [group, *covariates]
    as_saved = table
    person_of_row: Ints = np.arange(len(table.cells))
    if long := long_columns(table, choices):
        for idle in filter(None, (choices.counts, choices.id)):
            idle.fail("does not apply to a file with a row for each response. Leave it out.")
        long_names = [table.label(column) for column in long]
        others = (column for column in range(len(table.names)) if column not in (*long, *background))
        left_out = {table.label(column): "not the person, item or response" for column in others}
        as_saved = table.without_empty_rows()
        table, person_of_row = by_person(as_saved, long)
        roles = Roles(list(range(1, len(table.names))), [0])
        if choices.items and not choices.all_items:
            roles = stated_roles(table, replace(choices, id=choices.items.holding(table.names[0])), [])
    else:
        roles = stated_roles(table, choices, background)
    declared = words(choices.missing) if choices.missing else []
    missing = _missing_words(table, declared)
    codes = _all_codes(table, missing, roles.items)
    if not choices.items and not long and roles.items:
        find_items(table, codes, roles, choices)
    if not roles.items:
        raise InputError(f"{source} has no columns of responses.")
    codes = codes.take(roles.items)
    if np.count_nonzero(codes.invalid):
        _refuse_invalid(table, codes, roles.items, declared)
    names = [name or f"item{number + 1}" for number, name in enumerate(codes.names)]
    if len(set(names)) < len(names):
        repeated = Counter(names).most_common(1)[0][0]
        raise InputError(f"{source} has more than one column named {repeated}. Rename or remove one.")
    blanks = [word for word, blank in zip(table.words, table.blank.tolist(), strict=True) if blank and word]
    in_file = [value for name in names if name in table.declared_missing for value in table.declared_missing[name]]
    counts = None if roles.counts is None else (table.label(roles.counts), _counts(table, roles.counts, codes))
    found = Background()
    if background:
        responded = (codes.values.max(axis=1) != MISSING) & (counts is None or counts[1] > 0)
        found = read_background(as_saved, choices, Rows(person_of_row, responded), _missing_words(as_saved, declared))
    return Contents(
        source,
        codes if names == codes.names else replace(codes, names=names),
        any(table.names) and (isinstance(data, str | PathLike) or hasattr(data, "columns")),
        _ids(table, roles.ids),
        counts,
        long_names,
        left_out | {table.label(column): reason for column, reason in sorted(roles.left_out.items())},
        list(dict.fromkeys([*blanks, *in_file, *declared])),
        found,
    )


def _as_table(data: Any, choices: Choices) -> Table:
    if isinstance(data, str | PathLike):
        return read_table(Path(data), sheet=choices.sheet.text() if choices.sheet else None)
    if choices.sheet:
        choices.sheet.fail("applies only to a workbook. Leave it out.")
    if hasattr(data, "columns"):
        _check_shape(data.shape)
        # One column of text would make a large array of objects, and asking for the types is slow for a small one.
        small = data.size < 100_000 and not choices.group
        plain = small or all(map(holds_numbers, data.dtypes.tolist()))
        names = [str(name) for name in data.columns.tolist()]
        table = _table_of_codes(names, data.to_numpy()) if plain and not has_row_names(data) else None
    else:
        try:
            data = np.ma.filled(data.astype(float), np.nan) if np.ma.isMaskedArray(data) else np.asarray(data)
        except ValueError:
            raise InputError("the data have rows of different lengths. Give each person every item.") from None
        _check_shape(data.shape)
        names = item_names(data.shape[1])
        table = _table_of_codes(names, data)
    if table:
        return table
    import pandas as pd

    return frame_table(IN_MEMORY, data if hasattr(data, "columns") else pd.DataFrame(data, columns=names))


def _check_shape(shape: tuple[int, ...]) -> None:
    if len(shape) != 2 or 0 in shape:
        raise InputError(f"the data have shape {shape}. Give a row for each person, a column for each item.")
    if shape[0] * shape[1] > MOST_RESPONSES:
        raise InputError(f"the data hold more than the limit of {MOST_RESPONSES:,} responses.")


def _table_of_codes(names: list[str], array: np.ndarray) -> Table | None:
    """Convert numbers that are all codes or NaN, without a second copy of a large array."""
    if array.dtype.kind not in "biuf":
        return None
    values, step = np.empty(array.shape, np.int32), max(CELLS_AT_ONCE // array.shape[1], 1)
    highest, kind = MISSING, np.int32 if np.can_cast(array.dtype, np.int32) else float
    for first in range(0, len(array), step):
        numbers = np.ascontiguousarray(array[first : first + step], kind).ravel()
        highest = max(highest, convert_numbers(numbers, LARGEST_CODE, values[first : first + step].ravel()))
        if highest > LARGEST_CODE:
            return None
    return Table(IN_MEMORY, names, [*map(str, range(highest + 1)), ""], values, holds_codes=True)


def _missing_words(table: Table, declared: list[str]) -> Bools:
    if not declared:
        return table.blank
    texts = {word.lower() for word in declared}
    by_text = np.array([word.lower() in texts for word in table.words])
    return table.blank | by_text | np.isin(table.numbers, [read_number(word) for word in declared])


def _all_codes(table: Table, missing: Bools, items: list[int]) -> Codes:
    """Read every column as codes. They are letters if more of the items' cells hold letters than numbers."""
    if table.holds_codes and not np.count_nonzero(missing[:-1]):
        values = table.cells.astype(np.int32, copy=False)
        return Codes.of(table.source, table.names, values, len(table.words) - 2, table.lines, False)
    letters, lettered = letter_codes(table), False
    if np.isfinite(letters).any():
        cells = table.cells[:: 1 + len(table.cells) // SAMPLE, items]
        cells = cells[~missing[cells]]
        lettered = bool(np.isfinite(letters)[cells].sum() > np.isfinite(table.numbers)[cells].sum())
    numbers = letters if lettered else table.numbers
    valid = (numbers >= 0) & (numbers <= LARGEST_CODE) & (numbers == np.floor(numbers))
    of_word = np.where(missing, MISSING, np.where(valid, numbers, INVALID)).astype(np.int32)
    values = np.ascontiguousarray(of_word[table.cells])
    return Codes.of(table.source, table.names, values, int(values.max()), table.lines, lettered)


def letter_codes(table: Table) -> Floats:
    """Return 1 for the word A, 2 for B and so on, and NaN for any other."""
    return np.array([LETTER_CODES.get(word, np.nan) for word in table.words])


def _refuse_invalid(table: Table, codes: Codes, columns: list[int], declared: list[str]) -> None:
    invalid = codes.values == INVALID
    row, column = divmod(int(invalid.argmax()), len(columns))
    found = sorted({table.words[word] for word in np.unique(table.cells[:, columns][invalid])})
    usual = "the other responses are letters" if codes.lettered else "codes are whole numbers from 0 or 1"
    problem = f"is not a response code: {usual}."
    decimals = any(read_number(word) % 1 > 0 for word in found)
    if decimals or len(found) > 6 or 2 * invalid.sum() > invalid.size:
        table.fail(row, columns[column], f"{problem} Recode the responses, or set items to the columns that hold them.")
    them = f"{listing(word[:40] for word in found)} {'means' if len(found) == 1 else 'mean'}"
    setting = ", ".join(word if re.fullmatch(r"[\w.-]+", word) else repr(word[:40]) for word in (*declared, *found))
    way_out = f"If {them} no response, set missing=[{setting}]. Otherwise recode the responses."
    table.fail(row, columns[column], f"{problem} {way_out}")


def _ids(table: Table, columns: list[int]) -> dict[str, list[str]]:
    ids: dict[str, list[str]] = {}
    for column in columns:
        name = table.names[column] or "row"
        ids[f"{name}_{column + 1}" if name in ids else name] = table.texts(column)
    return ids


def _counts(table: Table, column: int, codes: Codes) -> Ints:
    counts = table.column(column)
    counts[np.isnan(counts) & (codes.values.max(axis=1) == MISSING)] = 0
    for row in np.flatnonzero(~((counts >= 0) & (counts == np.floor(counts)))):
        table.fail(int(row), column, "is not a number of persons. Use a whole number from 0.")
    if not 0 < counts.sum() * len(codes.names) <= MOST_RESPONSES:
        raise InputError(
            f"{table.source}: {table.label(column)} counts {counts.sum():,.0f} persons, but a fit takes from 1 to "
            f"{MOST_RESPONSES:,} responses."
        )
    return counts.astype(int)
