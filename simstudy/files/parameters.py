"""Tables of true values: a row for each item or person, as mirt writes them, or a row for each value, as a fit does."""

import re
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from simstudy.arrays import Floats
from simstudy.errors import InputError, suggest
from simstudy.files.table import Table, bare, place
from simstudy.model.scaling_constant import LARGEST_CONSTANT, SCALING_KEY

Rows = list[tuple[float, ...]]
"""Each item's values, which are none if it lacks the parameter."""
MOST_COLUMNS = 100
LONG_COLUMNS = (
    *("item", "parameter", "index", "estimate", "true", "value"),
    *("se", "flag", "lower", "upper", "rhat", "ess", "key_check"),
)
_ITEM_COLUMN = re.compile(r"(item|question)(id|name|no|number|)|id|name")
_LEFT_OUT = "leaves a value out. Fill it in."


@dataclass(frozen=True, eq=False)
class Parameters:
    table: Table
    scaling_constant: float | None = None
    """The D under which it states its slopes, if it tells. See `with_metric`."""

    @classmethod
    def of(cls, table: Table) -> "Parameters":
        table = table.without_empty_rows()
        if not len(table.cells):
            raise InputError(f"{table.source} has no rows of data.")
        table.refuse_summary()
        # R prefixes the names when it saves the whole of mirt's list of coefficients.
        return cls(replace(table, names=[name.removeprefix("items.") for name in table.names]))

    @cached_property
    def with_metric(self) -> "Parameters":
        """The same values, with a column or row D taken out as the scaling constant.

        A column D is one only if it is the same plausible constant throughout. Otherwise it holds the intercepts.
        """
        table, parameter = self.table, self.table.find("parameter")
        if SCALING_KEY in table.names:
            column = table.names.index(SCALING_KEY)
            values = table.column(column)
            if np.ptp(values) == 0 and 1 <= values[0] <= LARGEST_CONSTANT:
                return replace(self.without([column]), scaling_constant=float(values[0]))
        if parameter is None or not self.is_long:
            return self
        names = zip(self._item_names, table.texts(parameter), strict=True)
        kept = np.array([named != ("", SCALING_KEY) for named in names])
        if not kept.all():
            rest = replace(table, cells=table.cells[kept], lines=None if table.lines is None else table.lines[kept])
            return Parameters(rest, self.of_population(SCALING_KEY.lower())[0])
        # Only a fit's table has flags, and it would have had the row.
        return self if table.find("flag") is None else Parameters(table, 1.0)

    def without(self, columns: list[int]) -> "Parameters":
        names = [name for column, name in enumerate(self.table.names) if column not in columns]
        return Parameters(replace(self.table, names=names, cells=np.delete(self.table.cells, columns, axis=1)))

    @cached_property
    def names(self) -> list[str]:
        """Its parameters if it is a fit's table, and otherwise its columns."""
        return list(self._long) if self._long else [name for name in self.table.names if name]

    @property
    def is_long(self) -> bool:
        return bool(self._long)

    @cached_property
    def origins(self) -> list[str | None]:
        """The model of each row, where it is laid out as only mirt's tables of that model are.

        Rows of the gpcm and the nrm have scoring coefficients `ak`. Graded rows have none, and falling intercepts.
        """
        if self._long:
            return [None] * len(self._items)
        table = self.table
        scores = self._columns("ak") or [()] * len(table.cells)
        nominal = any(row != tuple(range(len(row))) for row in scores)
        intercepts = self._columns("d") if table.find("d2") is not None else [()] * len(scores)
        like_mirt = table.find("a1") is not None and (table.find("a2") is None or not table.names[0] or any(scores))
        plain = [row for row, ak in zip(intercepts, scores, strict=True) if not ak]
        graded = like_mirt and all((np.diff(row) < 0).all() for row in plain)
        origins: list[str | None] = []
        for ak, row in zip(scores, intercepts, strict=True):
            if not ak:
                origins.append("grm" if graded and len(row) > 1 else None)
            else:  # With two categories, the coefficients of both models are 0 and 1.
                origins.append("nrm" if ak != tuple(range(len(ak))) or (nominal and len(ak) == 2) else "gpcm")
        return origins

    @cached_property
    def item_names(self) -> tuple[str, ...]:
        """Empty unless a column names every item."""
        if self._long:
            return tuple(self._items)
        table = self.table
        columns = [column for column, name in enumerate(table.names) if _ITEM_COLUMN.fullmatch(bare(name))]
        # A first column with no heading has R's row names, or pandas' row numbers, which count from 0.
        if bare(table.names[0]) in ("", "x", "unnamed:0") and table.texts(0)[0] != "0":
            columns.append(0)
        filled = (column for column in columns if not table.blank[table.cells[:, column]].any())
        return next((tuple(table.texts(column)) for column in filled), ())

    def runaway_items(self) -> list[str]:
        column = self.table.find("flag")
        flags = zip(self._item_names, self.table.texts(column), strict=True) if column is not None else ()
        return list(dict.fromkeys(item or "the traits" for item, flag in flags if flag == "runaway"))

    def columns_of(self, name: str) -> list[int]:
        """Return the column `name` and the columns `name0`, `name1`, ..., as far as the table has them."""
        endings = {heading[len(bare(name)) :] for heading in map(bare, self.table.names)}
        numbers = sorted({int(ending) for ending in endings if ending.isdecimal() and int(ending) <= MOST_COLUMNS})
        found = map(self.table.find, (name, *(f"{name}{number}" for number in numbers)))
        return [column for column in found if column is not None]

    def has(self, name: str) -> bool:
        if name not in self._has:  # Checks ask again for every item.
            self._has[name] = bare(name) in map(bare, self._long) if self._long else bool(self._columns(name))
        return self._has[name]

    @cached_property
    def _has(self) -> dict[str, bool]:
        return {}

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
            by_item = next(values for key, values in self._long.items() if bare(key) == bare(name))
            return [tuple(value for _, value in sorted(by_item.get(item, {}).items())) for item in self._items]
        rows = self._columns(name)
        if name in ("a", "d") and (scores := self._columns("ak")):
            for number, (row, ak, origin) in enumerate(zip(rows, scores, self.origins, strict=True)):
                if (origin, name) == ("nrm", "a"):
                    if any(row[1:]):
                        raise InputError(f"{self.table.source} has nominal items with slopes on several traits.")
                    rows[number] = tuple(slope * score for slope in row[:1] for score in ak)
                elif (origin, name) == ("gpcm", "d") and len(row) == len(ak):
                    rows[number] = tuple(value - row[0] for value in row[1:])
        return rows

    def of_population(self, name: str) -> list[float]:
        """Return a fit's estimates that belong to no item, such as the traits' correlations."""
        return [value for _, value in sorted(self._long.get(name, {}).get("", {}).items())]

    def _columns(self, name: str) -> Rows:
        """Read a column `name`, or columns `name1`, `name2`, ... A test of mixed items may have both."""
        table = self.table
        single = table.find(name)
        several = [column for column in self.columns_of(name) if column != single]
        if single is None and not several:
            return []
        first = np.full(len(table.cells), np.nan) if single is None else table.column(single)
        values: Floats = np.column_stack([table.column(column) for column in several] or [first])
        blank = np.isnan(values)
        for row in np.flatnonzero(~np.isnan(first) & ~blank.all(axis=1)).tolist() if several else ():
            table.fail(
                row,
                several[int(blank[row].argmin())],
                f"is a value of {name}, and so is the column {name}. Keep one. To join a location and steps, write "
                f"each step's own value as {name}1, {name}2, ...",
            )
        numbers = [int(bare(table.names[column]).removeprefix(bare(name))) for column in several]
        if (np.diff(numbers) > 1).any():
            raise InputError(f"{table.source} has columns of {name} up to {numbers[-1]}, but not all. Add the others.")
        # An item with fewer categories leaves its last cells empty. In mirt's mixed tables only some have a value 0.
        gaps = blank[:, :-1] & ~blank[:, 1:]
        gaps[:, :1] &= numbers[:1] != [0]
        for row, column in np.argwhere(gaps):
            table.fail(row, several[column], _LEFT_OUT)
        return [
            tuple(row[~np.isnan(row)].tolist()) if np.isnan(lone) else (lone,)
            for lone, row in zip(first.tolist(), values, strict=True)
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
            of_item = found.setdefault(re.sub(r"\s+", "_", name.lower()), {}).setdefault(items[row], {})
            if np.isnan(value):
                table.fail(row, values[0], _LEFT_OUT)
            if places[row] in of_item:
                table.fail(row, parameter, f"is given twice for item {items[row]}. Remove one.")
            of_item[places[row]] = value
        return found
