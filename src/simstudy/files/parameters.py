"""Tables of true values: a row for each item or person, as mirt writes them, or a row for each value, as a fit does."""

import re
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from simstudy.arrays import Floats
from simstudy.errors import InputError, suggest
from simstudy.files.table import Table, bare, place, read_table

Rows = list[tuple[float, ...]]
"""Each item's values, which are none if it lacks the parameter."""
MOST_COLUMNS = 100
_LEFT_OUT = "leaves a value out. Fill it in."


@dataclass(frozen=True, eq=False)
class Parameters:
    table: Table

    @classmethod
    def read(cls, path: Path) -> "Parameters":
        table = read_table(path).without_empty_rows()
        if not len(table.cells):
            raise InputError(f"{path} has no rows of data.")
        table.refuse_summary()
        # R prefixes the names when it saves the whole of mirt's list of coefficients.
        names = [name.removeprefix("items.") for name in table.names]
        return cls(Table(table.source, names, table.words, table.cells, table.lines))

    @cached_property
    def names(self) -> list[str]:
        """Its parameters if it is a fit's table, and otherwise its columns."""
        return list(self._long) if self._long else [name for name in self.table.names if name]

    @property
    def is_long(self) -> bool:
        return bool(self._long)

    @cached_property
    def model(self) -> str | None:
        """The model to which the table belongs, if mirt's scoring coefficients tell."""
        scores = [] if self._long else self._columns("ak")
        if not any(scores):
            return None
        return "gpcm" if all(row == tuple(range(len(row))) for row in scores) else "nrm"

    def has(self, name: str) -> bool:
        return bare(name) in map(bare, self._long) if self._long else bool(self._columns(name))

    def rows(self, name: str, every_item: bool = True) -> Rows:
        rows = self._rows(name)
        if every_item and () in rows:
            row, table = rows.index(()), self.table
            where = f"{table.source}, item {self._items[row]}" if self._long else place(table.source, table.lines, row)
            raise InputError(f"{where} has no value of {name}. Fill it in.")
        return rows

    @property
    def _items(self) -> list[str]:
        return list(dict.fromkeys(item for item in self._item_names if item))

    @cached_property
    def _item_names(self) -> list[str]:
        table, column = self.table, self.table.find("item")
        if column is None:
            raise InputError(f"{table.source} has a column parameter, so it also needs item.")
        return ["" if table.blank[word] else table.words[word] for word in table.cells[:, column]]

    def _rows(self, name: str) -> Rows:
        if not self.has(name):
            kind = "parameter" if self._long else "column"
            raise InputError(f"{self.table.source} has no {kind} {name}. {suggest(name, self.names)}")
        if self._long:
            by_item = next(own for key, own in self._long.items() if bare(key) == bare(name))
            return [tuple(value for _, value in sorted(by_item.get(item, {}).items())) for item in self._items]
        rows = self._columns(name)
        if self.model:
            scores = self._columns("ak")
            if (self.model, name) == ("nrm", "a"):
                return [
                    tuple(slope * score for slope in a[:1] for score in own or (0, 1))
                    for a, own in zip(rows, scores, strict=True)
                ]
            if (self.model, name) == ("gpcm", "d"):
                return [row[1:] if len(row) == len(own) else row for row, own in zip(rows, scores, strict=True)]
        return rows

    def of_population(self, name: str) -> list[float]:
        """Return a fit's estimates that belong to no item, such as the traits' correlations."""
        return [value for _, value in sorted(self._long.get(name, {}).get("", {}).items())]

    def _columns(self, name: str) -> Rows:
        """Read a column `name`, or columns `name1`, `name2`, ... A test of mixed items may have both."""
        table = self.table
        numbered = (table.find(f"{name}{number}") for number in range(MOST_COLUMNS + 1))
        single, several = table.find(name), [column for column in numbered if column is not None]
        if single is None and not several:
            return []
        first = np.full(len(table.cells), np.nan) if single is None else table.column(single)
        values: Floats = np.column_stack([table.column(column) for column in several] or [first])
        blank = np.isnan(values)
        # An item with fewer categories leaves its last cells empty.
        for row, column in np.argwhere(blank[:, :-1] & ~blank[:, 1:] & np.isnan(first)[:, None]):
            table.fail(row, several[column], _LEFT_OUT)
        return [
            tuple(row[~np.isnan(row)].tolist()) if np.isnan(own) else (own,)
            for own, row in zip(first.tolist(), values, strict=True)
        ]

    @cached_property
    def _long(self) -> dict[str, dict[str, dict[float, float]]]:
        """Each value by parameter, item and index, if the table has a row for each value."""
        table = self.table
        parameter, index = map(table.find, ("parameter", "index"))
        values = [column for column in map(table.find, ("estimate", "true", "value")) if column is not None]
        if parameter is None or not values:
            return {}
        places = np.arange(len(table.cells)) if index is None else np.nan_to_num(table.column(index))
        items = self._item_names
        found: dict[str, dict[str, dict[float, float]]] = {}
        for row, (name, value) in enumerate(zip(table.texts(parameter), table.column(values[0]).tolist(), strict=True)):
            own = found.setdefault(re.sub(r"\s+", "_", name.lower()), {}).setdefault(items[row], {})
            if np.isnan(value):
                table.fail(row, values[0], _LEFT_OUT)
            if places[row] in own:
                table.fail(row, parameter, f"is given twice for item {items[row]}. Remove one.")
            own[places[row]] = value
        return found
