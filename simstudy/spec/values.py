"""Read a number, a distribution, per-item values or a table."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from simstudy.distributions import DISTRIBUTIONS, parse_distribution
from simstudy.fields import Field
from simstudy.settings import (
    MAPPING,
    NUMBER,
    REQUIRED,
    Choice,
    Deferred,
    ListOf,
    Number,
    Schema,
    Section,
    Setting,
    Whole,
    any_of,
    mapping_schema,
    one_or_more,
    read_settings,
    setting,
    settings_of,
)
from simstudy.simulate.values import Drawn, Entry, Gridded, Listed, Value
from simstudy.spec.tables import table_name, table_rows

FORMS = "{each: [...]}, {mix: [...], counts: [...]} or {file: items.csv}"
TRUE_VALUE = Deferred({"$ref": "#/definitions/value"})
"""The kind of a setting that `parse_value` reads, once the number of items or persons is known."""
CODE: Schema = {"type": "string", "pattern": r"\.py(::?\w+)?$"}
"""The schema of a name for a user's Python."""
DRAW_KEYS = settings_of(Drawn)
MOST_POINTS = 10_000


@dataclass(frozen=True)
class EvenGrid:
    low: float = setting(REQUIRED, Number(), "The first point.")
    high: float = setting(REQUIRED, Number(), "The last point.")
    step: float | None = setting(None, Number(1e-9), "The distance between points.")
    points: int | None = setting(None, Whole(2, MOST_POINTS), "The number of points, in place of `step`.")


def value_schema() -> Schema:
    points = any_of(one_or_more(NUMBER), Section(EvenGrid).schema())
    grid = MAPPING | {"required": ["grid"], "properties": {"grid": points}}
    return any_of(listed_schema(one_or_more(NUMBER)), grid, *_distribution_schemas())


def _distribution_schemas() -> list[Schema]:
    shapes = []
    for name, kind in DISTRIBUTIONS.items():
        named = {"dist": Setting(REQUIRED, Choice((name,)), "The distribution's name.")}
        shapes.append(mapping_schema(named | kind.keys() | DRAW_KEYS))
    return shapes


def listed_schema(entry: Schema) -> Schema:
    """Return the schema of what `parse_listed` reads, given that of one item's entry."""
    counts = one_or_more(NUMBER)
    lists = [
        MAPPING | {"required": [way], "properties": {way: one_or_more(entry), "counts": counts}}
        for way in ("each", "mix")
    ]
    return any_of(entry, *lists, MAPPING | {"required": ["file"], "properties": {"file": {}, "column": {}}})


def numbers(field: Field) -> float | tuple[float, ...]:
    if isinstance(field.value, list):
        row = tuple(entry.number() for entry in field.value)
        return row[0] if len(row) == 1 else row
    return field.number()


def parse_value(field: Field, name: str, count: int) -> Value:
    """Read the true values of `name` for `count` items or persons."""
    if field.has("dist"):
        return _parse_drawn(field)
    if field.has("grid"):
        return Gridded(field, _parse_points(field.mapping(["grid"])["grid"], count))
    if isinstance(field.value, str) and isinstance(field.plain(), str):
        field.refuse("a number, a distribution such as {dist: normal, mean: 0, sd: 1}, " + FORMS)
    return parse_listed(field, name, count, numbers)


def _parse_drawn(field: Field) -> Drawn:
    distribution = parse_distribution(field, also=DRAW_KEYS)
    given = {key: field.get(key) for key in DRAW_KEYS if field.has(key)}
    if "shared" in given and (distribution.name != "normal" or "sort" in given):
        given["shared"].fail("needs a normal distribution that is not sorted.")
    if distribution.name == "lkj":
        field.fail("cannot be lkj, which is only a prior.")
    for key in ("spacing", "gap"):
        if key in given and distribution.width:
            given[key].fail("does not apply to a multivariate distribution. Leave it out.")
    for key in ("spacing", "shared"):
        if key in given and "gap" in given:
            given[key].fail("does not go with gap. Give only one of them.")
    return Drawn(field, distribution, **read_settings(Drawn, given))


def _parse_points(field: Field, count: int) -> tuple[float, ...]:
    """With neither a step nor a number of points, each of the `count` items or persons gets a point of its own."""
    if isinstance(field.value, dict):
        grid = Section(EvenGrid).read(field)
        if grid.high <= grid.low:
            field.get("high").refuse(f"above low, which is {grid.low:g}")
        if grid.step and grid.points:
            field.get("step").fail("sets the same thing as points. Give only one of them.")
        size = (grid.high - grid.low) / grid.step + 1 if grid.step else grid.points or count
        if size > MOST_POINTS:
            field.fail(f"has more than the limit of {MOST_POINTS:,} points. Give a larger step.")
        if abs(size - round(size)) > 1e-6:
            field.get("step").refuse("such that a whole number of steps leads from low to high")
        # Adding 0 turns a rounded -0.0 into 0.0.
        points = tuple((np.linspace(grid.low, grid.high, round(size)).round(12) + 0.0).tolist())
    else:
        points = ListOf(Number()).read(field)
        if len(points) < 2:
            field.refuse("a list of points, or {low: -3, high: 3, step: 1}")
    if len(points) > count:
        field.fail(f"has {len(points):,} points, but there are only {count:,} to fill. Use fewer points.")
    return points


def parse_listed(field: Field, name: str, count: int, read: Callable[[Field], Entry]) -> Listed:
    if not isinstance(field.value, dict):
        return Listed(field, (read(field),))
    if field.has("file"):
        rows = table_rows(field, name)
        if len(rows) != count:
            field.fail(f"has {len(rows)} rows in {table_name(field)}, but {count} are needed. Make them agree.")
        return Listed(field, tuple(read(field.holding(Field.of(row, field.path).value)) for row in rows))
    if not (field.has("each") or field.has("mix")):
        field.refuse("a value, a distribution with `dist`, " + FORMS)
    shuffled = field.has("mix")
    given = field.mapping(["mix", "counts"] if shuffled else ["each", "counts"])
    listed = given["mix" if shuffled else "each"]
    entries = [read(entry) for entry in listed.entries()]
    if "counts" in given:
        counts = [entry.integer(0, count) for entry in given["counts"].entries()]
        if len(counts) != len(entries) or sum(counts) != count:
            given["counts"].refuse(f"{len(entries)} counts that add up to {count}")
        entries = [entry for entry, times in zip(entries, counts, strict=True) for _ in range(times)]
    if len(entries) > count:
        listed.fail(f"has {len(entries)} values, but there are only {count} to fill. Shorten it.")
    return Listed(field, tuple(entries), shuffled)
