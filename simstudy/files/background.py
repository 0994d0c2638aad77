"""The columns of a data file that hold each person's group and covariates."""

import re
from dataclasses import dataclass, field
from typing import NamedTuple
from unicodedata import normalize

import numpy as np

from simstudy.arrays import MISSING, Bools, Floats, Ints
from simstudy.data import MOST_GROUPS
from simstudy.errors import InputError, listing
from simstudy.files.choices import Choices, one_column, select_columns
from simstudy.files.long import natural_order
from simstudy.files.table import Table, read_number

MOST_LEVELS = 30
_GROUPED_DIGITS = re.compile(r"-?\d{1,3}([,.'\s]\d{3})+([.,]\d+)?")


@dataclass(frozen=True, eq=False)
class Background:
    """Each array has a row for each person or pattern."""

    group_column: str = ""
    group_names: tuple[str, ...] = ()
    groups: Ints | None = None
    """MISSING where a row has neither a group nor a response."""
    covariate_names: tuple[str, ...] = ()
    covariates: Floats | None = None
    baselines: dict[str, str] = field(default_factory=dict)
    """For each covariate that holds text, the level that the others are compared with."""


class Rows(NamedTuple):
    """How the rows of a table stand for persons."""

    person: Ints
    """Of each row. Several rows have one person if each holds one response."""
    responded: Bools
    """For each person."""


def background_columns(table: Table, choices: Choices) -> tuple[int | None, list[int]]:
    """Return the column of the group and those of the covariates."""
    if choices.reference and not choices.group:
        choices.reference.fail("needs group, the column that holds each person's group. Add it.")
    group = one_column(table, choices.group) if choices.group else None
    covariates = select_columns(table, choices.covariates) if choices.covariates else []
    if choices.covariates and group in covariates:
        choices.covariates.fail(f"includes {table.label(group or 0)}, which is the group. Keep one of the two.")
    return group, covariates


def read_background(table: Table, choices: Choices, rows: Rows, declared: Bools) -> Background:
    """`declared` tells which of the table's words mean no response to an item."""
    group, columns = background_columns(table, choices)
    names: list[str] = []
    groups, covariates, baselines = None, {}, {}
    if group is not None:
        names, groups = _levels(table, _words(table, group, rows, declared, "group"))
        names, groups = _reference_first(table, group, choices, names, groups)
        for name, size in zip(names, np.bincount(groups[rows.responded], minlength=len(names)), strict=True):
            if not size:
                raise InputError(f"{table.source}: nobody in group {name} has a response. Remove that group's rows.")
            if size == 1 and not choices.counts:
                raise InputError(f"{table.source}: group {name} has only one person. Correct or remove that row.")
    for column in columns:
        label, words = table.label(column), _words(table, column, rows, declared, "value")
        is_number = np.isfinite(table.numbers[words])
        if is_number[rows.responded].all():
            _refuse_thousands(table, column)
            covariates[label] = np.where(words == MISSING, np.nan, table.numbers[words])
            continue
        row = _row_of(rows, rows.responded & ~is_number)
        if _GROUPED_DIGITS.fullmatch(table.words[table.cells[row, column]]):
            table.fail(row, column, "has a mark for the thousands. Write the numbers without one.")
        if is_number[rows.responded].mean() > 0.5:
            table.fail(row, column, "is not a number like the others. Correct it.")
        levels, level = _levels(table, np.where(rows.responded, words, MISSING))
        if not 1 < len(levels) <= MOST_LEVELS:
            raise InputError(
                f"{table.source}: the covariate {label} has {len(levels):,} different texts, "
                f"but must have numbers or 2 to {MOST_LEVELS} texts."
            )
        baselines[label] = levels[0]
        covariates |= {f"{label}={name}": (level == number) * 1.0 for number, name in enumerate(levels) if number}
    return Background(
        "" if group is None else table.label(group),
        tuple(names),
        groups,
        tuple(covariates),
        np.column_stack(list(covariates.values())) if covariates else None,
        baselines,
    )


def _words(table: Table, column: int, rows: Rows, declared: Bools, what: str) -> Ints:
    """Return each person's word, or MISSING if they have none. Only a person with no response may have none."""
    cells = table.cells[:, column] % len(table.words)
    words = np.full(len(rows.responded), MISSING)
    # Of a person's several rows, only one needs to be filled in.
    filled = ~_means_missing(table, cells, declared)[cells]
    words[rows.person[filled]] = cells[filled]
    for row in np.flatnonzero(filled & (cells != words[rows.person])).tolist():
        if table.words[cells[row]] != table.words[words[rows.person[row]]]:
            table.fail(row, column, f"is not the {what} that another row gives this person. Make them agree.")
    if (lacking := rows.responded & (words == MISSING)).any():
        count = f"{lacking.sum():,} of the rows with responses lack one"
        table.fail(_row_of(rows, lacking), column, f"is no {what}, and {count}. Fill them in, or remove those rows.")
    return words


def _means_missing(table: Table, cells: Ints, declared: Bools) -> Bools:
    """A code for no response, such as 9, may be a real age. It is not if it stands apart from the other numbers."""
    others = table.numbers[cells[~declared[cells]]]
    others = others[np.isfinite(others)]
    if not len(others):
        return declared
    margin = max(others.std(), 1.0)
    return declared & ~((table.numbers >= others.min() - margin) & (table.numbers <= others.max() + margin))


def _refuse_thousands(table: Table, column: int) -> None:
    """A comma is read as a decimal point, unless every one in the column could be there for the thousands."""
    if "," not in "".join(table.words):
        return
    words, rows = np.unique(table.cells[:, column], return_index=True)
    with_comma = {
        row: table.words[word] for word, row in zip(words, rows.tolist(), strict=True) if "," in table.words[word]
    }
    if with_comma and all(re.fullmatch(r"-?[1-9]\d{0,2},\d{3}", text) for text in with_comma.values()):
        table.fail(min(with_comma), column, "has a comma that may mark decimals or thousands. Write it without one.")


def _row_of(rows: Rows, persons: Bools) -> int:
    return int(persons[rows.person].argmax())


def _levels(table: Table, words: Ints) -> tuple[list[str], Ints]:
    """Return the distinct texts in sorted order, and each person's place among them. 1 and 1.0 are the same."""
    used = np.unique(words[words != MISSING])
    numbers, texts = table.numbers[used], [normalize("NFC", table.words[word]) for word in used.tolist()]
    if np.isfinite(numbers).all():
        _, firsts, places = np.unique(numbers, return_index=True, return_inverse=True)
        names = [texts[first] for first in firsts.tolist()]
    else:
        names = sorted(set(texts), key=lambda text: (natural_order(text), text))
        spellings: dict[str, str] = {}
        for name in names:
            first = spellings.setdefault(" ".join(normalize("NFKC", name).casefold().rstrip(".").split()), name)
            if first != name:
                raise InputError(f"{table.source} has both {first} and {name}. Spell them alike, or rename one.")
        place_of = {name: place for place, name in enumerate(names)}
        places = np.array([place_of[text] for text in texts], int)
    of_word = np.full(len(table.words) + 1, MISSING)
    of_word[used] = places
    return names, of_word[words]


def _reference_first(
    table: Table, column: int, choices: Choices, names: list[str], groups: Ints
) -> tuple[list[str], Ints]:
    assert choices.group
    if len(names) > MOST_GROUPS:
        choices.group.fail(f"is {table.label(column)}, with {len(names):,} values. A fit takes {MOST_GROUPS} groups.")
    if not choices.reference:
        return names, groups
    written = choices.reference.text()
    found = [name.lower() == written.lower() or read_number(name) == read_number(written) for name in names]
    if not any(found):
        choices.reference.fail(f"is {written}, but the groups in {table.label(column)} are {listing(names)}.")
    order = np.argsort(np.logical_not(found), kind="stable")
    return [names[place] for place in order], np.append(np.argsort(order), MISSING)[groups]
