"""Users' settings together with where they were written, so that every error can name its place."""

from __future__ import annotations

import math
import re
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from types import ModuleType
from typing import Any, NoReturn

from simstudy.errors import InputError, suggest

Scalar = int | float | str
DEEPEST = 20
LONGEST = 10_000_000


def read_scalar(value: object) -> Scalar:
    """Return a number where the text is one, and otherwise the text. Whole numbers become integers."""
    text = str(value).strip()
    try:
        return int(text)
    except ValueError:
        pass
    try:
        number = float(text)
    except ValueError:
        return text
    if not math.isfinite(number):
        return text
    return int(number) if number.is_integer() and abs(number) < 1e15 else number


@dataclass(frozen=True)
class Field:
    """One value of a spec or call: text, a list of fields or a mapping of fields."""

    value: str | list[Field] | dict[str, Field]
    path: str = ""
    """The keys that lead here, such as `conditions.N`."""
    place: str = ""
    """File and line, if there is a file."""
    folder: Path = Path()
    """What a file name in this field is relative to."""
    held: Any = None
    """A function, class or module given in place of a name."""
    may_run_code: bool = True

    @classmethod
    def of(cls, value: Any, path: str = "", place: str = "", folder: Path = Path(), depth: int = 0) -> Field:
        """Wrap a Python value. In a mapping, None stands for a key that was left out."""
        if isinstance(value, Field):
            return value
        if type(value) in (str, int, float):
            return cls(str(value), path, place, folder)
        if callable(value) or isinstance(value, ModuleType) or hasattr(type(value), "probabilities"):
            return cls(getattr(value, "__name__", type(value).__name__), path, place, folder, value)
        if depth > DEEPEST:
            raise InputError(f"{path[:80]} is nested more than {DEEPEST} deep.")
        if hasattr(value, "columns"):  # A DataFrame stands for a file, and is stored with the spec as its rows.
            value = {"file": [list(value.columns), *value.to_numpy(object).tolist()]}
        if hasattr(value, "tolist"):
            value = value.tolist()
        if isinstance(value, Mapping):
            given = {str(key): entry for key, entry in value.items() if entry is not None}
            value = {key: cls.of(entry, join(path, key), place, folder, depth + 1) for key, entry in given.items()}
        elif isinstance(value, list | tuple | range):
            if len(value) > LONGEST:
                raise InputError(f"{path} has more than the limit of {LONGEST:,} entries.")
            value = [cls.of(entry, path, place, folder, depth + 1) for entry in value]
        return cls(value if isinstance(value, dict | list) else str(value), path, place, folder)

    def fail(self, problem: str) -> NoReturn:
        raise InputError(f"{self.place + ': ' if self.place else ''}{self.path or 'the spec'} {problem}")

    def refuse(self, expected: str) -> NoReturn:
        shown = str(self) or "empty"
        self.fail(f"is {shown if len(shown) < 80 else shown[:75] + '...'}, but must be {expected}.")

    def __str__(self) -> str:
        if isinstance(self.value, dict):
            return "{" + ", ".join(f"{key}: {entry}" for key, entry in self.value.items()) + "}"
        if isinstance(self.value, list):
            return "[" + ", ".join(map(str, self.value)) + "]"
        return self.value

    def plain(self) -> Any:
        """Return the value as ordinary numbers, text, lists and dictionaries."""
        if isinstance(self.value, dict):
            return {key: entry.plain() for key, entry in self.value.items()}
        if isinstance(self.value, list):
            return [entry.plain() for entry in self.value]
        return read_scalar(self.value)

    @cached_property
    def rows(self) -> tuple[tuple[str, ...], ...]:
        """The text of a list of lists, such as the header and the rows of a DataFrame."""
        return tuple(tuple(map(str, row.entries())) for row in self.entries())

    def text(self) -> str:
        if not isinstance(self.value, str) or not self.value.strip():
            self.refuse("a word or a name")
        return self.value.strip()

    def number(self, low: float = -1e15, high: float = 1e15) -> float:
        number = self.plain()
        if not isinstance(number, int | float):
            self.refuse("a number")
        if not low <= number <= high:
            self.refuse(f"at least {low:g}" if number < low else f"at most {high:g}")
        return float(number)

    def positive(self) -> float:
        if self.number() <= 0:
            self.refuse("above 0")
        return self.number()

    def integer(self, low: int, high: int) -> int:
        number = self.plain()
        if re.fullmatch(r"[1-9]\d{0,2}(\.\d{3})+", text := str(self).strip()) and int(text.replace(".", "")) <= high:
            self.fail(f"is {text}, whose point may mark decimals or thousands. Write the whole number without it.")
        if not isinstance(number, int) or not low <= number <= high:
            self.refuse(f"a whole number from {low} to {high:,}")
        return number

    def choice(self, choices: Iterable[str]) -> str:
        """Return the choice that this field names, in any letter case."""
        choices = list(choices)
        chosen = spelt_as(self.text(), choices)
        if chosen is None:
            self.fail(f"cannot be {self.text()}. {suggest(self.text(), choices)}")
        return chosen

    def flag(self) -> bool:
        return self.choice(["true", "false", "yes", "no"]) in ("true", "yes")

    def entries(self) -> list[Field]:
        """Return the entries of a list. A lone value counts as a list of one."""
        if self.value == []:
            self.refuse("a list with at least one entry")
        return self.value if isinstance(self.value, list) else [self]

    def has(self, key: str) -> bool:
        return isinstance(self.value, dict) and key.lower() in map(str.lower, self.value)

    def named(self) -> dict[str, Field]:
        """Return a mapping whose keys are the user's own names."""
        if not isinstance(self.value, dict):
            self.refuse("a mapping, such as {name: value}")
        return dict(self.value)

    def get(self, key: str) -> Field:
        entries = self.named()
        written = spelt_as(key, entries)
        if written is None:
            self.fail(f"lacks {key}. Add it.")
        return entries[written]

    def mapping(self, allowed: Iterable[str], required: Iterable[str] = ()) -> dict[str, Field]:
        """Return a mapping whose keys, in any letter case, are all `allowed`."""
        allowed = list(allowed)
        found: dict[str, Field] = {}
        for written, entry in self.named().items():
            key = spelt_as(written, allowed)
            if key is None:
                entry.fail(f"is not a setting here. {suggest(written, allowed)}")
            if key in found:
                entry.fail("is given twice. Remove one.")
            found[key] = entry
        for key in required:
            self.get(key)
        return found

    def holding(self, value: str | list[Field] | dict[str, Field]) -> Field:
        """Return another value at the same place."""
        return replace(self, value=value)


def spelt_as(written: str, names: Collection[str]) -> str | None:
    """Return the name that is `written` in any letter case. The very spelling goes first, since D is not d."""
    if written in names:
        return written
    return next((name for name in names if name.lower() == written.lower()), None)


def join(path: str, key: str) -> str:
    return f"{path}.{key}" if path else key
