"""Settings that come from a file."""

from collections.abc import Callable
from functools import lru_cache
from pathlib import Path
from typing import Any, TypeVar

from simstudy.errors import InputError
from simstudy.fields import Field
from simstudy.files.keys import Key, read_key
from simstudy.files.parameters import Parameters, Rows

Found = TypeVar("Found")


def table_rows(field: Field, name: str, every_item: bool = True) -> Rows:
    """Read `{file: ...}`, which gives the setting `name` unless it names another `column`."""
    given = field.mapping(["file", "column"])
    name = given["column"].text() if "column" in given else name
    if name == "key":
        return from_key(field, lambda key: list(key.options))
    if name == "design":
        return from_key(field, lambda key: list(key.rows))
    return from_parameters(field, lambda table: table.rows(name, every_item))


def from_key(field: Field, take: Callable[[Key], Found]) -> Found:
    return _from_file(field, read_key, take)


def from_parameters(field: Field, take: Callable[[Parameters], Found]) -> Found:
    return _from_file(field, Parameters.read, take)


def _from_file(field: Field, read: Callable[[Path], Any], take: Callable[[Any], Found]) -> Found:
    path = field.get("file").folder / field.get("file").text()
    try:
        version = path.stat().st_mtime_ns, path.stat().st_size
        return take(_read_once(read, path.resolve(), version))
    except InputError as error:
        field.fail(f"cannot be read. {error}")
    except (OSError, ValueError) as error:
        reason = getattr(error, "strerror", error)
        field.fail(f"names {path}, which cannot be read: {reason}. The path is relative to the spec.")


@lru_cache(maxsize=32)
def _read_once(read: Callable[[Path], Any], path: Path, version: tuple[int, int]) -> Any:
    return read(path)
