"""A setting is declared once, with its type, default and description.

Its reader, the editor's schema and the reference tables all come from that declaration.
"""

import dataclasses
from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cache
from typing import Any, Literal

from simstudy.fields import Field

FREE: Literal["free"] = "free"


class Kind(ABC):
    """The values that a setting takes."""

    @abstractmethod
    def read(self, field: Field) -> Any:
        """Return the value, or refuse it with its file and line."""


@dataclass(frozen=True)
class Whole(Kind):
    low: int
    high: int

    def read(self, field: Field) -> int:
        return field.integer(self.low, self.high)


@dataclass(frozen=True)
class Number(Kind):
    low: float = -1e15
    high: float = 1e15

    def read(self, field: Field) -> float:
        return field.number(self.low, self.high)


@dataclass(frozen=True)
class NumberOrFree(Kind):
    low: float
    high: float

    def read(self, field: Field) -> float | Literal["free"]:
        return FREE if str(field).lower() == FREE else field.number(self.low, self.high)


@dataclass(frozen=True)
class Choice(Kind):
    words: tuple[str, ...]

    def read(self, field: Field) -> str:
        return field.choice(self.words)


@dataclass(frozen=True)
class ListOf(Kind):
    entry: Kind

    def read(self, field: Field) -> tuple[Any, ...]:
        return tuple(self.entry.read(entry) for entry in field.entries())


@dataclass(frozen=True)
class Scores(Kind):
    """A score for each rank, or a matrix with a row of scores for each category."""

    def read(self, field: Field) -> tuple[Any, ...]:
        rows = ListOf(ListOf(Number(-20, 20))).read(field)
        if len({len(row) for row in rows}) > 1 or len(set(rows)) < 2:
            field.refuse("a score for each rank, or a row of statements' scores for each category; not all the same")
        return tuple(row[0] if len(row) == 1 else row for row in rows)


@dataclass(frozen=True)
class Setting:
    default: Any
    kind: Kind
    description: str
    attribute: str = ""
    """The dataclass field that holds it."""

    def read(self, field: Field) -> Any:
        return self.kind.read(field)


def setting(default: Any, kind: Kind, description: str, key: str = "") -> Any:
    """Declare a dataclass field as a setting. Users write the field's name, unless there is a `key`."""
    return dataclasses.field(default=default, metadata={"kind": kind, "description": description, "key": key})


def settings_of(holder: type) -> dict[str, Setting]:
    """Return the settings that a dataclass declares, by the keys that users write."""
    return _declared_in(holder)


@cache
def _declared_in(holder: type) -> dict[str, Setting]:
    found = {}
    for field in dataclasses.fields(holder):
        if about := field.metadata:
            found[about["key"] or field.name] = Setting(field.default, about["kind"], about["description"], field.name)
    return found
