"""Tables of true values, with a row for each item or person."""

from pathlib import Path

import numpy as np

from simstudy.errors import InputError, suggest
from simstudy.files.table import Table, read_table

Rows = list[float | tuple[float, ...]]


def read_parameter(path: Path, name: str) -> Rows:
    """Read a column `name`, columns `name1`, `name2`, ..., or the rows of a table that a fit saved."""
    table = read_table(path).without_empty_rows()
    rows = _from_estimates(table, name) if table.find("estimate") is not None else _from_columns(table, name)
    return [row[0] if len(row) == 1 else row for row in rows]


def _from_columns(table: Table, name: str) -> list[tuple[float, ...]]:
    single = table.find(name)
    columns = [single] if single is not None else [table.find(f"{name}{number}") for number in range(101)]
    found = [column for column in columns if column is not None]
    if not found:
        raise InputError(f"{table.source} has no column {name}. {suggest(name, filter(None, table.names))}")
    values = np.column_stack([table.column(column) for column in found])
    blank = np.isnan(values)
    # An item with fewer categories leaves its last cells empty.
    for row, column in np.argwhere(np.column_stack([blank[:, 0], blank[:, :-1] & ~blank[:, 1:]])):
        table.fail(row, found[max(column - 1, 0)], "leaves a value out. Fill it in.")
    return [tuple(row[~np.isnan(row)].tolist()) for row in values]


def _from_estimates(table: Table, name: str) -> list[tuple[float, ...]]:
    item, parameter, estimate = (table.find(column) for column in ("item", "parameter", "estimate"))
    if item is None or parameter is None or estimate is None:
        raise InputError(f"{table.source} has a column estimate, so it also needs item and parameter.")
    by_item: dict[str, tuple[float, ...]] = {}
    names = table.texts(parameter)
    for row, (own, value) in enumerate(zip(table.texts(item), table.column(estimate), strict=True)):
        if names[row].lower() == name.lower():
            if np.isnan(value):
                table.fail(row, estimate, "leaves a value out. Fill it in.")
            by_item[own] = (*by_item.get(own, ()), float(value))
    if not by_item:
        raise InputError(f"{table.source} has no parameter {name}. {suggest(name, names)}")
    return list(by_item.values())
