"""Files with a row for each response, laid out again with a row for each person."""

import re
from functools import lru_cache
from itertools import combinations
from typing import NamedTuple

import numpy as np

from simstudy.arrays import Ints
from simstudy.errors import InputError
from simstudy.files.choices import Choices, as_setting, one_column, select_columns
from simstudy.files.codes import family
from simstudy.files.columns import names_persons
from simstudy.files.table import Table
from simstudy.sparse import MOST_CELLS

_ITEM = re.compile(r"(item|question)[ _.]?(id|name|number|no)?|variable", re.IGNORECASE)
_RESPONSE = re.compile(r"resp(onse)?|answer|score|value|correct", re.IGNORECASE)
MOST_UNNAMED_COLUMNS = 6


class Long(NamedTuple):
    """Columns by their numbers from 0."""

    person: int
    item: int
    response: int


def long_columns(table: Table, choices: Choices) -> Long | None:
    """Return the columns of a long file, or None if the file has a row for each person."""
    if choices.long is not None:
        if str(choices.long).lower() in ("false", "no"):
            return None
        if isinstance(choices.long.value, dict):
            given = choices.long.mapping(Long._fields, Long._fields)
            columns = [one_column(table, given[part]) for part in Long._fields]
        else:
            columns = select_columns(table, choices.long)
        if len(set(columns)) != 3:
            choices.long.refuse("three columns, as in [person, item, response], or false")
        return Long(*columns)
    if named := _by_names(table):
        return named
    if not choices.items and not choices.counts:
        _refuse_if_long(table)
    return None


@lru_cache(maxsize=4096)
def _names_items(name: str) -> bool:
    return _ITEM.fullmatch(name) is not None


def _by_names(table: Table) -> Long | None:
    items = [column for column, name in enumerate(table.names) if _names_items(name)]
    if len(items) != 1:
        return None
    rest = [column for column, name in enumerate(table.names) if name and column not in items]
    persons = [column for column in rest if names_persons(table.names[column]) and _recurs(table, column)]
    responses = [column for column in rest if _RESPONSE.fullmatch(table.names[column])]
    if len(rest) == 2 and (persons or responses):
        persons = persons or [column for column in rest if column not in responses]
        responses = responses or [column for column in rest if column not in persons]
    if len(persons) == len(responses) == 1:
        return Long(persons[0], items[0], responses[0])
    if persons and responses:
        _ask(table, Long(persons[0], items[0], responses[0]))
    return None


def _refuse_if_long(table: Table) -> None:
    """In a long file, the values of two columns recur, but no pair of them does."""
    if not 3 <= len(table.names) <= MOST_UNNAMED_COLUMNS or len(table.cells) < 30:
        return
    if sum(family(name) is not None for name in table.names) > 3:
        return
    cells = table.without_empty_rows().cells
    counts = [len(np.unique(column)) for column in cells.T]
    recurring = [column for column, count in enumerate(counts) if 2 * count <= len(cells)]
    for pair in combinations(recurring, 2):
        others = [column for column in recurring if column not in pair]
        if others and counts[pair[0]] * counts[pair[1]] >= len(cells) == len(np.unique(cells[:, pair], axis=0)):
            item, person = sorted(pair, key=counts.__getitem__)
            _ask(table, Long(person, item, others[-1]))


def _recurs(table: Table, column: int) -> bool:
    return len(np.unique(table.cells[:, column])) < len(table.cells)


def _ask(table: Table, likely: Long) -> None:
    columns = ",".join(as_setting(table, [column]) for column in likely)
    raise InputError(
        f"{table.source} may have a row for each response, or one for each person. For the first, name the columns "
        f"of the person, the item and the response, as in long=[{columns}]. For the second, set long=false."
    )


def by_person(table: Table, long: Long) -> tuple[Table, Ints]:
    """Return a table with the persons' names and then a column for each item, and the person of each old row."""
    if not len(table.cells):
        raise InputError(f"{table.source} holds no responses.")
    persons, rows = _levels(table, long.person)
    items, columns = _levels(table, long.item)
    if len(persons) * len(items) > MOST_CELLS:
        raise InputError(f"{table.source} has {len(persons):,} persons and {len(items):,} items, which is too many.")
    places = rows * len(items) + columns
    firsts = np.unique(places, return_index=True)[1]
    if len(firsts) < len(places):
        row = int(np.setdiff1d(np.arange(len(places)), firsts)[0])
        table.fail(row, long.item, f"is answered a second time by {persons[rows[row]]}. Keep one of the two rows.")
    # The rows may come in any order, so numbered items are put in theirs.
    numbered = all(family(name) is not None for name in items)
    order = sorted(range(len(items)), key=lambda item: natural_order(items[item]) if numbered else [])
    blank = len(table.words)
    cells = np.full((len(persons), 1 + len(items)), blank, np.int32)
    cells[:, 0] = blank + 1 + np.arange(len(persons))
    cells[rows, 1 + np.argsort(order)[columns]] = table.cells[:, long.response]
    names = [table.names[long.person] or "id", *(items[item] for item in order)]
    declared = dict.fromkeys(items, table.declared_missing.get(table.names[long.response], []))
    return Table(f"{table.source} by person", names, [*table.words, "", *persons], cells, None, declared), rows


def _levels(table: Table, column: int) -> tuple[list[str], Ints]:
    """Return a column's distinct texts in the order of their first rows, and each row's place among them."""
    places: dict[str, int] = {}
    rows = np.array([places.setdefault(text, len(places)) for text in table.texts(column)])
    if "" in places:
        table.fail(int((rows == places[""]).argmax()), column, "leaves a response without its person or item.")
    return list(places), rows


def natural_order(name: str) -> list[str]:
    return [part.zfill(20) if part.isdecimal() else part for part in re.split(r"(\d+)", name.lower())]
