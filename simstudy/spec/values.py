"""Read a number, a distribution, per-item values or a table."""

from collections.abc import Callable

from simstudy.distributions import DISTRIBUTIONS, parse_distribution
from simstudy.fields import Field
from simstudy.settings import MAPPING, NUMBER, Deferred, Schema, any_of, one_or_more
from simstudy.simulate.values import Drawn, Entry, Listed, Value
from simstudy.spec.tables import table_name, table_rows

FORMS = "{each: [...]}, {mix: [...], counts: [...]} or {file: items.csv}"
TRUE_VALUE = Deferred({"$ref": "#/definitions/value"})
"""The kind of a setting that `parse_value` reads, once the number of items or persons is known."""
CODE: Schema = {"type": "string", "pattern": r"\.py(::?\w+)?$"}
"""The schema of a name for a user's Python."""


def value_schema() -> Schema:
    drawn = MAPPING | {"required": ["dist"], "properties": {"dist": {"enum": list(DISTRIBUTIONS)}}}
    return any_of(listed_schema(one_or_more(NUMBER)), drawn)


def listed_schema(entry: Schema) -> Schema:
    """Return the schema of what `parse_listed` reads, given that of one item's entry."""
    counts = one_or_more(NUMBER)
    lists = [
        MAPPING | {"required": [way], "properties": {way: one_or_more(entry), "counts": counts}}
        for way in ("each", "mix")
    ]
    return any_of(entry, *lists, MAPPING | {"required": ["file"], "properties": {"file": {}, "column": {}}})


def numbers(field: Field) -> Entry:
    if isinstance(field.value, list):
        row = tuple(entry.number() for entry in field.value)
        return row[0] if len(row) == 1 else row
    return field.number()


def parse_value(field: Field, name: str, count: int) -> Value:
    """Read the true values of `name` for `count` items or persons."""
    if field.has("dist"):
        distribution = parse_distribution(field, also=("sort", "spacing", "shared"))
        if field.has("shared") and (distribution.name != "normal" or field.has("sort")):
            field.get("shared").fail("needs a normal distribution that is not sorted.")
        if distribution.name == "lkj":
            field.fail("cannot be lkj, which is only a prior.")
        if field.has("spacing") and distribution.width:
            field.get("spacing").fail("does not apply to a multivariate distribution. Leave it out.")
        return Drawn(
            field,
            distribution,
            field.get("sort").choice(["increasing", "decreasing"]) if field.has("sort") else None,
            field.get("spacing").number() if field.has("spacing") else None,
            field.get("shared").number(0, 1) if field.has("shared") else None,
        )
    if isinstance(field.value, str) and isinstance(field.plain(), str):
        field.refuse("a number, a distribution such as {dist: normal, mean: 0, sd: 1}, " + FORMS)
    return parse_listed(field, name, count, numbers)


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
