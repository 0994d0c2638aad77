"""Settings that come from a file."""

from collections.abc import Callable
from functools import lru_cache
from pathlib import Path
from typing import Any, TypeVar

from simstudy.errors import InputError
from simstudy.fields import Field
from simstudy.files.choices import select_columns
from simstudy.files.keys import Key, key_of
from simstudy.files.parameters import Parameters, Rows
from simstudy.files.table import Table, read_table, rows_table

Found = TypeVar("Found")


def table_rows(field: Field, name: str, every_item: bool = True) -> Rows:
    """Read `{file: ...}`, which gives the setting `name` unless it names another `column`."""
    given = field.mapping(["file", "column"])
    name = given["column"].text() if "column" in given else name
    if name == "key":
        return from_key(field, lambda key: list(key.require("answers").options))
    if name == "design":
        return from_key(field, lambda key: list(key.require("traits").rows))
    return from_parameters(field, lambda table: table.rows(name, every_item))


def table_name(field: Field) -> str:
    return str(field.get("file")) if isinstance(field.get("file").value, str) else "the table"


def from_key(field: Field, take: Callable[[Key], Found]) -> Found:
    return _from_file(field, key_of, take)


def from_parameters(field: Field, take: Callable[[Parameters], Found]) -> Found:
    if not field.has("ignore"):
        return _from_file(field, Parameters.of, lambda parameters: take(parameters.with_metric))
    whole = _from_file(field, Parameters.of, lambda parameters: parameters.table)
    ignored = select_columns(whole, field.get("ignore"))
    return _from_file(field, Parameters.of, lambda parameters: take(parameters.without(ignored).with_metric))


def from_table(field: Field, take: Callable[[Table], Found]) -> Found:
    return _from_file(field, Table.without_empty_rows, take)


def _from_file(field: Field, parse: Callable[[Table], Any], take: Callable[[Any], Found]) -> Found:
    source = field.get("file")
    source = source.get("file") if source.has("file") else source  # As in {"file": frame, "column": "slope"}.
    rows = _rows(source) if isinstance(source.value, list) else None
    path = source.folder / ("" if rows else source.text())
    try:
        if rows:
            return take(_parse_once(parse, rows))
        version = path.stat().st_mtime_ns, path.stat().st_size
        return take(_read_once(parse, path.resolve(), version))
    except InputError as error:
        field.fail(f"cannot be read. {error}")
    except (OSError, ValueError) as error:
        reason = getattr(error, "strerror", error)
        field.fail(f"names {path}, which cannot be read: {reason}. The path is relative to the spec.")


def _rows(field: Field) -> tuple[tuple[str, ...], ...]:
    """A DataFrame comes as its header and its rows."""
    rows = field.rows
    if len(rows) < 2 or len(set(map(len, rows))) > 1:
        field.refuse("the name of a file, or a DataFrame with rows")
    return rows


@lru_cache(maxsize=8)
def _parse_once(parse: Callable[[Table], Any], rows: tuple[tuple[str, ...], ...]) -> Any:
    return parse(rows_table("the table", list(rows[0]), list(map(list, rows[1:]))))


@lru_cache(maxsize=32)
def _read_once(parse: Callable[[Table], Any], path: Path, version: tuple[int, int]) -> Any:
    return parse(read_table(path))
