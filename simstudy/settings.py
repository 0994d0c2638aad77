"""A setting is declared once, with its type, default and description.

Its reader, the editor's schema and the reference tables all come from that declaration.

>>> @dataclass(frozen=True)
... class Search:
...     restarts: int = setting(0, Whole(0, 100), "Climbs from random starts.")
>>> Section(Search).read(Field.of({"Restarts": "5"}))
Search(restarts=5)
"""

import dataclasses
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cache
from operator import attrgetter
from typing import Any, Generic, Literal, TypeVar

from simstudy.fields import Field

FREE: Literal["free"] = "free"
REQUIRED: Any = dataclasses.MISSING
"""The default of a setting that must be given."""

Schema = dict[str, Any]
"""A piece of JSON Schema."""
Holder = TypeVar("Holder")

# The reader takes a number in quotes too, and YAML 1.1 takes 1e-6 for text.
NUMBER: Schema = {"type": ["number", "string"], "pattern": r"^[-+]?[\d._]+([eE][-+]?\d+)?$"}
MAPPING: Schema = {"type": "object"}


def any_of(*shapes: Schema) -> Schema:
    return {"anyOf": list(shapes)}


def one_or_more(shape: Schema) -> Schema:
    return any_of(shape, {"type": "array", "items": shape})


class Kind(ABC):
    """The values that a setting takes."""

    @abstractmethod
    def read(self, field: Field) -> Any:
        """Return the value, or refuse it with its file and line."""

    def schema(self) -> Schema:
        """Return what an editor is to accept, which is at least what `read` does."""
        return {}

    def content(self, value: Any) -> Any:
        """Return a value as results store it, in plain JSON. A value that is an object has a `content` method."""
        return value.content() if hasattr(value, "content") else value


@dataclass(frozen=True)
class Whole(Kind):
    low: int
    high: int

    def read(self, field: Field) -> int:
        return field.integer(self.low, self.high)

    def schema(self) -> Schema:
        return NUMBER | {"type": ["integer", "string"], "minimum": self.low, "maximum": self.high}


@dataclass(frozen=True)
class Number(Kind):
    low: float = -1e15
    high: float = 1e15

    def read(self, field: Field) -> float:
        return field.number(self.low, self.high)

    def schema(self) -> Schema:
        return NUMBER | {"minimum": self.low, "maximum": self.high}


@dataclass(frozen=True)
class Positive(Kind):
    high: float = 1e15

    def read(self, field: Field) -> float:
        field.positive()
        return field.number(high=self.high)

    def schema(self) -> Schema:
        return NUMBER | {"exclusiveMinimum": 0, "maximum": self.high}


@dataclass(frozen=True)
class NumberOrFree(Kind):
    low: float
    high: float

    def read(self, field: Field) -> float | Literal["free"]:
        return FREE if str(field).lower() == FREE else field.number(self.low, self.high)

    def schema(self) -> Schema:
        return any_of(Number(self.low, self.high).schema(), {"enum": [FREE]})


@dataclass(frozen=True)
class Flag(Kind):
    def read(self, field: Field) -> bool:
        return field.flag()

    def schema(self) -> Schema:
        return {"enum": [True, False, "true", "false", "yes", "no"]}


@dataclass(frozen=True)
class Text(Kind):
    def read(self, field: Field) -> str:
        return field.text()

    def schema(self) -> Schema:
        return {"type": ["string", "number", "boolean"]}


@dataclass(frozen=True)
class Choice(Kind):
    words: tuple[str, ...]

    def read(self, field: Field) -> str:
        return field.choice(self.words)

    def schema(self) -> Schema:
        return {"enum": list(self.words)}


@dataclass(frozen=True)
class ListOf(Kind):
    """A lone value counts as a list of one."""

    entry: Kind

    def read(self, field: Field) -> tuple[Any, ...]:
        return tuple(self.entry.read(entry) for entry in field.entries())

    def schema(self) -> Schema:
        return one_or_more(self.entry.schema())

    def content(self, value: Any) -> Any:
        return [self.entry.content(entry) for entry in value]


@dataclass(frozen=True)
class Scores(Kind):
    """A score for each rank, or a matrix with a row of scores for each category."""

    rows = ListOf(ListOf(Number(-20, 20)))

    def read(self, field: Field) -> tuple[Any, ...]:
        rows = self.rows.read(field)
        if len({len(row) for row in rows}) > 1 or len(set(rows)) < 2:
            field.refuse("a score for each rank, or a row of statements' scores for each category; not all the same")
        return tuple(row[0] if len(row) == 1 else row for row in rows)

    def schema(self) -> Schema:
        return self.rows.schema()


@dataclass(frozen=True)
class ReadBy(Kind):
    """A kind that one function reads."""

    reader: Callable[[Field], Any]
    shape: Schema = dataclasses.field(default_factory=dict, hash=False)

    def read(self, field: Field) -> Any:
        return self.reader(field)

    def schema(self) -> Schema:
        return self.shape


@dataclass(frozen=True)
class Deferred(Kind):
    """The field itself, for a value that can only be read once more is known, such as the study's labels."""

    shape: Schema = dataclasses.field(default_factory=dict, hash=False)

    def read(self, field: Field) -> Field:
        return field

    def schema(self) -> Schema:
        return self.shape

    def content(self, value: Any) -> Any:
        return value.plain() if isinstance(value, Field) else super().content(value)


@dataclass(frozen=True)
class Section(Kind, Generic[Holder]):
    """A mapping whose keys are the settings of a dataclass."""

    holder: type[Holder]
    short_for: str = ""
    """The key that a lone value stands for, as `careless: 0.1` stands for `careless: {persons: 0.1}`."""

    def read(self, field: Field) -> Holder:
        declared = settings_of(self.holder)
        if self.short_for and not isinstance(field.value, dict):
            given = {self.short_for: field}
        else:
            given = field.mapping(declared, required_keys(declared))
        return self.holder(**read_settings(self.holder, given))

    def schema(self) -> Schema:
        declared = settings_of(self.holder)
        shape = mapping_schema(declared)
        return any_of(declared[self.short_for].kind.schema(), shape) if self.short_for else shape

    def content(self, value: Any) -> Any:
        return value.content() if hasattr(value, "content") else changed_settings(value)


@dataclass(frozen=True)
class Setting:
    default: Any
    kind: Kind
    description: str
    """Full sentences, in Markdown with links relative to docs/. The first is the comment in a new spec."""
    default_text: str = ""
    """The default in words, where the value does not tell, such as "the model's"."""
    example: str = ""
    """A value for a new spec to offer, where there is no default."""
    attribute: str = ""
    """The dataclass field that holds it, if any."""

    def read(self, field: Field) -> Any:
        return self.kind.read(field)

    def schema(self) -> Schema:
        return {"description": self.description, "allOf": [self.kind.schema()]}


def setting(default: Any, kind: Kind, description: str, key: str = "", default_text: str = "") -> Any:
    """Declare a dataclass field as a setting. Users write the field's name, unless there is a `key`."""
    declared = Setting(default, kind, description, default_text)
    return dataclasses.field(default=default, metadata={"setting": declared, "key": key})


def included(holder: type) -> Any:
    """Declare a dataclass field that holds another dataclass, whose settings users write beside this one's."""
    return dataclasses.field(default_factory=holder, metadata={"included": holder})


def settings_of(holder: type) -> dict[str, Setting]:
    """Return the settings that a dataclass declares or includes, by the keys that users write."""
    return _declared_in(holder)


@cache
def _declared_in(holder: type) -> dict[str, Setting]:
    found = {}
    for field in dataclasses.fields(holder):
        if "setting" in field.metadata:
            found[field.metadata["key"] or field.name] = replace(field.metadata["setting"], attribute=field.name)
        elif "included" in field.metadata:
            for key, inner in settings_of(field.metadata["included"]).items():
                found[key] = replace(inner, attribute=f"{field.name}.{inner.attribute}")
    return found


def required_keys(declared: Mapping[str, Setting]) -> list[str]:
    return [key for key, entry in declared.items() if entry.default is REQUIRED]


def read_settings(holder: type, given: Mapping[str, Field]) -> dict[str, Any]:
    """Return the arguments of a dataclass for those of its settings that are `given`. Other keys are ignored."""
    arguments = {}
    for field in dataclasses.fields(holder):
        if inner := field.metadata.get("included"):
            arguments[field.name] = inner(**read_settings(inner, given))
        elif "setting" in field.metadata and (key := field.metadata["key"] or field.name) in given:
            arguments[field.name] = field.metadata["setting"].read(given[key])
    return arguments


def changed_settings(instance: Any) -> dict[str, Any]:
    """Return the settings that differ from their defaults, as results store them.

    A default stays out, so that adding a setting changes the fingerprint of nothing that exists.
    """
    changed = {}
    for key, declared in settings_of(type(instance)).items():
        value = attrgetter(declared.attribute)(instance)
        if value != declared.default:
            changed[key] = declared.kind.content(value)
    return changed


def mapping_schema(declared: Mapping[str, Setting], others: Schema | bool = False) -> Schema:
    """Return the schema of a mapping with these settings. `others` is that of any further key."""
    properties = {key: entry.schema() for key, entry in declared.items()}
    return MAPPING | {"properties": properties, "required": required_keys(declared), "additionalProperties": others}
