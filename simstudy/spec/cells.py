"""Factors, variations and exclusions, expanded to the settings of each cell."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product

from simstudy.errors import suggest
from simstudy.fields import Field, Scalar, read_scalar, spelt_as
from simstudy.spec.keys import Keys

MOST_CELLS = 10_000
SUMMARY_COLUMNS: tuple[str, ...] = ("fit", "parameter", "metric", "value", "mcse", "n_used", "n_attempted", "n_dropped")
SUMMARY_COLUMNS += ("n_runaway", "value_without_runaways", "mcse_without_runaways", "ci_low", "ci_high")
DETAIL_COLUMNS = ("average", "detail", "item", "index", "band", "note")
RECORD_COLUMNS = (
    "replication",
    "status",
    "message",
    "seconds",
    "true",
    "estimate",
    "se",
    "flag",
    "person",
    "trait",
)
RESERVED = (*SUMMARY_COLUMNS, *DETAIL_COLUMNS, *RECORD_COLUMNS, "done", "missing", "failed", "failures")

VALUE_KEYS = (
    "dist",
    "each",
    "mix",
    "file",
    "by",
    "matrix",
    "function",
    "persons",
    "items",
    "grid",
    "wrong",
    "by_category",
)
BY_USERS_NAMES = ("groups", "covariates")
"""Keys whose value is a mapping of the user's own names."""

Level = dict[str, Field]
"""The keys that one level of a factor sets."""


@dataclass(frozen=True)
class Layout:
    """One cell as the spec writes it."""

    labels: dict[str, Scalar]
    settings: dict[str, Field]

    def label(self, name: str) -> Scalar | None:
        """Return the level of a factor or the value of a constant."""
        if key := spelt_as(name, [*self.labels, *self.settings]):
            return self.labels[key] if key in self.labels else level_name(self.settings[key])
        return None

    def resolve(self, field: Field) -> Field:
        """Replace each `{by: factor, level: value, ...}` within `field` by this cell's value.

        `{by: factor}` alone stands for the level itself.
        """
        if isinstance(field.value, list):
            return field.holding([self.resolve(entry) for entry in field.value])
        if not isinstance(field.value, dict):
            return field
        if not field.has("by"):
            return field.holding({key: self.resolve(entry) for key, entry in field.value.items()})
        factor = field.get("by").text()
        label = self.label(factor)
        if label is None:
            field.get("by").fail(f"is {factor}, which is not a factor. {suggest(factor, self.labels)}")
        if len(field.value) == 1:
            return field.holding(str(label))
        for key, entry in field.value.items():
            if same_level(key, label):
                return self.resolve(entry)
        field.fail(f"has no value for {factor} = {label}. Add one.")


def same_level(written: object, label: Scalar | None) -> bool:
    return str(read_scalar(written)).lower() == str(label).lower()


def level_name(field: Field) -> Scalar:
    if field.has("dist"):
        arguments = (f"{key}={entry}" for key, entry in field.named().items() if key.lower() != "dist")
        return f"{field.get('dist')}({', '.join(arguments)})"
    return read_scalar(field)


class Design:
    def __init__(self, conditions: Field, vary: Field | None, keys: Keys, fits: Field | None = None) -> None:
        self.keys = keys
        self._followed = {name.lower() for name in _followed_names(Field([conditions, fits or Field("")]))}
        self.constants: Level = {}
        self.crossed: dict[str, dict[Scalar, Level]] = {}
        for written, field in conditions.named().items():
            name = self.keys.standard(written, field) or written
            if name in self.constants or name in self.crossed:
                field.fail("is given twice. Remove one.")
            if isinstance(field.value, list) or field.has("levels") or self._is_only_a_label(name, field):
                self.crossed[name] = self._levels(name, field)
            else:
                self.constants[self.keys.require(written, field)] = field
        self.varied: dict[str, dict[Scalar, Level]] = {}
        for written, field in vary.named().items() if vary else ():
            name = self.keys.standard(written, field) or written
            self.varied[name] = self._levels(name, field)
            crossed_keys = {key for levels in self.crossed.values() for level in levels.values() for key in level}
            for key in {name, *(key for level in self.varied[name].values() for key in level)}:
                if key in self.crossed or key in crossed_keys:
                    field.fail(f"varies {key}, which a factor under conditions sets. Keep one of the two.")
        count = math.prod(map(len, self.crossed.values())) * (1 + sum(map(len, self.varied.values())))
        if count > MOST_CELLS:
            conditions.fail(f"make {count:,} cells, but a study may have {MOST_CELLS:,}. Split it.")

    def baselines(self) -> Iterator[Layout]:
        for combination in product(*(levels.items() for levels in self.crossed.values())):
            settings = dict(self.constants)
            for _, level in combination:
                for key, field in level.items():
                    if key in settings:
                        field.fail(f"sets {key}, and so does {settings[key].path}. Set it in one place.")
                    settings[key] = field
            yield Layout(dict(zip(self.crossed, (label for label, _ in combination), strict=True)), settings)

    def selector(self, field: Field) -> dict[str, list[Field]]:
        """Read a mapping that picks cells by their levels, as in `exclude` and `where`."""
        levels: dict[str, list[Scalar]] = {key: [level_name(value)] for key, value in self.constants.items()}
        for name, named in (self.crossed | self.varied).items():
            levels.setdefault(name, []).extend(named)
            for key, value in (entry for level in named.values() for entry in level.items() if entry[0] != name):
                levels.setdefault(key, []).append(level_name(value))
        chosen = {name: entry.entries() for name, entry in field.mapping(levels).items()}
        for name, entries in chosen.items():
            for entry in entries:
                if not any(same_level(level_name(entry), label) for label in levels[name]):
                    entry.fail(f"has no level {entry}. {suggest(str(entry), map(str, levels[name]))}")
        if not chosen:
            field.refuse("a mapping from factors to levels, such as {N: 250}")
        return chosen

    def is_followed(self, name: str) -> bool:
        """Whether some value of a condition or a fit depends on this factor, through `by`."""
        return name.lower() in self._followed

    def _is_only_a_label(self, name: str, field: Field) -> bool:
        """Whether it is a factor of the user's own, which sets nothing but is followed through `by`."""
        return self.is_followed(name) and not self.keys.standard(name, field)

    def _levels(self, name: str, field: Field) -> dict[Scalar, Level]:
        if name.lower() in RESERVED:
            field.fail("cannot be a factor, since the results have a column of that name. Rename it.")
        if field.has("levels"):
            named = field.mapping(["levels"])["levels"]
            if not named.named():
                named.refuse("a mapping with at least one level")
            levels = [(read_scalar(key), entry, _level(name, entry, self.keys)) for key, entry in named.named().items()]
        else:
            only_a_label = self._is_only_a_label(name, field)
            levels = [
                (level_name(entry), entry, {} if only_a_label else {self.keys.require(name, field): entry})
                for entry in field.entries()
            ]
        found: dict[Scalar, Level] = {}
        seen: set[str] = set()
        for label, entry, level in levels:
            if str(label).lower() in seen:
                entry.fail(f"has the level {label} twice. Remove one.")
            if name == "N" and str(entry).startswith("0"):
                entry.refuse("a positive number, with no comma between thousands")
            seen.add(str(label).lower())
            found[label] = level
        return found


def selects(selector: dict[str, list[Field]], layout: Layout) -> bool:
    return all(
        any(same_level(level_name(entry), layout.label(name)) for entry in entries)
        for name, entries in selector.items()
    )


def _level(factor: str, field: Field, keys: Keys) -> Level:
    if field.value == "":
        return {}
    is_value = not isinstance(field.value, dict) or any(map(field.has, VALUE_KEYS))
    is_value |= factor in BY_USERS_NAMES and not field.has(factor)
    if is_value and keys.standard(factor, field):
        return {factor: field}
    return {keys.require(key, entry): entry for key, entry in field.named().items()}


def _followed_names(field: Field) -> Iterator[str]:
    if field.has("by"):
        yield str(field.get("by"))
    if not isinstance(field.value, str):
        for entry in field.value.values() if isinstance(field.value, dict) else field.value:
            yield from _followed_names(entry)
