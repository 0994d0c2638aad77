"""Values that a spec lists, which go into tables and not into the running text."""

from dataclasses import replace
from typing import Any

from simstudy.report.formats import Grid
from simstudy.report.methods.notation import settings, written
from simstudy.report.wording import parameter_name

MOST_IN_TEXT = 5


def needs_table(value: Any) -> bool:
    entries = value.get("each", []) if isinstance(value, dict) else []
    return len(entries) > MOST_IN_TEXT


class GivenTables:
    """Equal values get one table, however many cells have them."""

    def __init__(self) -> None:
        self._titles: dict[str, str] = {}
        self._grids: dict[str, Grid] = {}
        self._levels: dict[str, dict[str, Any]] = {}

    @property
    def grids(self) -> list[Grid]:
        """Where there are several, each table of items has a note on the conditions that it serves."""
        notes = {title: [f"It holds where {settings(levels)}."] for title, levels in self._levels.items() if levels}
        return [
            replace(grid, notes=notes.get(title, []) if len(self._levels) > 1 else [])
            for title, grid in self._grids.items()
        ]

    def note_use(self, title: str, levels: dict[str, Any]) -> None:
        """Keep the levels that all cells with this table share."""
        shared = self._levels.setdefault(title, levels)
        self._levels[title] = {factor: level for factor, level in shared.items() if levels[factor] == level}

    def of_items(self, given: dict[str, Any], items: int) -> str:
        """Return the title of the table of these settings, whose entries are recycled over the items."""
        key = repr([given, items])
        if key not in self._titles:
            columns: dict[str, list[str]] = {}
            for name, value in given.items():
                rows = [value["each"][item % len(value["each"])] for item in range(items)]
                columns |= _columns(parameter_name(name), rows)
            entries = [list(row) for row in zip(*columns.values(), strict=True)]
            self._add(key, "Given values for the items", "Item", list(columns), entries)
        return self._titles[key]

    def of_matrix(self, caption: str, stub: str, matrix: list[list[float]]) -> str:
        key = repr([caption, matrix])
        if key not in self._titles:
            numbers = [str(number + 1) for number in range(len(matrix))]
            self._add(key, caption, stub, numbers, [list(map(written, row)) for row in matrix])
        return self._titles[key]

    def of_booklets(self, booklets: list[str], shares: list[str]) -> str:
        key = repr([booklets, shares])
        if key not in self._titles:
            entries = [list(row) for row in zip(shares, booklets, strict=True)]
            self._add(key, "Booklets", "Booklet", ["Share of persons", "Items"], entries)
        return self._titles[key]

    def _add(self, key: str, caption: str, stub: str, headings: list[str], entries: list[list[str]]) -> None:
        number = len(self._grids) + 1
        title = self._titles[key] = f"Table M{number}"
        stubs = [[str(row + 1)] for row in range(len(entries))]
        header = [[(heading, 1) for heading in headings]]
        self._grids[title] = Grid(f"methods.{number}", f"{title}. {caption}", [stub], header, stubs, entries)


def _columns(name: str, rows: list[Any]) -> dict[str, list[str]]:
    """An item with several values takes a column for each."""
    lists = [row if isinstance(row, list) else [row] for row in rows]
    width = max(map(len, lists))
    return {
        name if width == 1 else f"{name}[{place + 1}]": [written(row[place]) if row[place:] else "" for row in lists]
        for place in range(width)
    }
