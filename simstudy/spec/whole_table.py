"""`parameters`: one table, from a fit or from mirt, as every true item parameter of a cell."""

import re
from collections.abc import Sequence
from functools import lru_cache
from itertools import cycle
from typing import Any

import numpy as np

from simstudy.fields import Field
from simstudy.files.parameters import Parameters, Rows
from simstudy.model.bound import item_models
from simstudy.model.contract import ItemModel, Model
from simstudy.model.formats import (
    ORDERED,
)
from simstudy.model.item_set import ItemSet
from simstudy.model.items import Item
from simstudy.model.scaling_constant import SCALING_KEY
from simstudy.plugins.used import model_codes
from simstudy.spec.cell_settings import CellSettings
from simstudy.spec.leftovers import (
    Leftover,
    check_agreement,
    check_columns,
    check_long_table,
    check_scaling_constant,
    check_unused,
    scaled_trait,
)
from simstudy.spec.tables import from_parameters, table_name
from simstudy.traits.normal import CORRELATION


def with_table(settings: CellSettings, model: Model) -> CellSettings:
    """Return the settings with those that the table gives."""
    if "parameters" not in settings:
        return settings
    field = settings.take("parameters")
    field = field if isinstance(field.value, dict) else field.holding({"file": field})
    field.mapping(["file", "ignore"], ["file"])
    table = from_parameters(field, lambda table: table)
    members = [member for member, _ in model.sections(1)]
    count = len(from_parameters(field, lambda table: table.origins))
    models = item_models(model, count)
    check_origin(field, models)
    for member in members:
        for name in member.defaults():
            check_column(field, member, name)
    sources = dict(source_of(table, member, name) for member in members for name in member.defaults())
    rows = from_parameters(field, lambda whole: {k: whole.rows(v, len(members) == 1) for k, v in sources.items()})
    if "J" in settings and settings.take("J").plain() != count:
        settings.take("J").fail(f"is {settings.take('J')}, but {table_name(field)} has {count} items. Leave J out.")
    check_used_whole(field, table, model, rows, settings, models)
    found: dict[str, Any] = _population(table, model)
    if "design" in model.item_settings and not table.is_long and "item_type" not in model.item_settings:
        found |= _design(field, rows, settings)
    _require_key(field, model, settings, CORRELATION in found and "design" not in found)
    found |= {name: {"each": column} for name, column in rows.items()}
    ways = {way for member in members for pair in member.alternatives.items() for way in pair}
    for key in (*found, *ways, *["local_dependence"] * ("local_dependence" in model.violation_parameters)):
        if key in settings:
            settings.take(key).fail(f"is set by {table_name(field)} too. Give only one of them.")
    if "options" not in settings and any(_counts_options(member) for member in members):
        found["options"] = {"each": [options_of_row(member, row, rows) for row, member in enumerate(models)]}
    stated = {key: Field.of(value, f"{field.path}.{key}", field.place) for key, value in found.items()}
    return settings.within(stated | {"J": field.holding(str(count))})


def check_origin(field: Field, models: Sequence[Model | None]) -> None:
    """Refuse mirt's rows of one model as those of another. `models` are the used rows', or one for all."""
    origins = from_parameters(field, lambda table: table.origins)
    for origin, model in ((origin, model) for origin, model in zip(origins, cycle(models)) if model):
        if origin == "grm" and model.name in ("gpcm", "pcm"):
            field.fail(
                f"is mirt's table of a grm, whose parameters mean something else in {model.name}. mirt's gpcm tables "
                "have columns ak0, ak1, ... If this is a table of your own, name its first column item and its slope a."
            )
        family = "gpcm" if model.name == "pcm" else model.name
        if origin not in (None, "grm", family) and not model_codes(model):
            field.fail(f"is mirt's table of a {origin}, whose parameters mean something else in {model.name}.")


def check_column(field: Field, model: Model, name: str) -> None:
    """Refuse a column that would be taken for something else."""
    stem, table = name.rstrip("0123456789"), from_parameters(field, lambda table: table)
    if name in ("a", "d") and SCALING_KEY in model.settings:
        try:
            check_scaling_constant(table, model)
        except Leftover as error:
            field.fail(str(error))
    # A column lambda2 may be that parameter, or the second value of lambda.
    if stem != name and stem in model.defaults() and not table.is_long and not field.has("column"):
        numbered = [column for column in table.names if re.fullmatch(rf"{stem}[ _.]?\d+", column, re.IGNORECASE)]
        if len(numbered) > 1:
            field.fail(
                f"cannot tell the column {name} from a value of {stem}. Give it another name, as in "
                f"{name}: {{file: {table_name(field)}, column: other}}."
            )


def source_of(table: Parameters, model: Model, name: str) -> tuple[str, str]:
    """Return the way in which the table gives a parameter, and its name there."""
    ways = next(([usual, other] for other, usual in model.alternatives.items() if name in (usual, other)), [name])
    # Other programs call both guessing and the nominal model's intercepts c.
    if (name == "g" or (model.name, name) == ("nrm", "d")) and not table.has(name) and table.has("c"):
        return name, "c"
    return (next((way for way in ways if table.has(way)), name),) * 2


def check_used_whole(
    field: Field,
    table: Parameters,
    model: Model,
    rows: dict[str, Rows],
    settings: CellSettings,
    models: Sequence[Model | None],
    moments: tuple[str, ...] = (),
) -> None:
    """Refuse values that the `models` of its rows would drop, and so give another test than the table describes.

    It may have these `moments` of the traits besides the model's own.
    """
    members = [member for member, _ in model.sections(1)]
    known = {*rows, *(name for m in members for pair in m.alternatives.items() for name in pair), "g", "c", "u"}
    if model.in_logits:
        known.add("a")
    known = {name for name in (table.names if table.is_long else known) if table.has(name)}
    given = from_parameters(field, lambda table: {name: table.rows(name, every_item=False) for name in known})
    try:
        check_scaling_constant(table, model)
        check_columns(table, known | ({"ak"} if {"gpcm", "nrm"} & set(table.origins) else set()), settings)
        if table.is_long:
            check_long_table(table, model, moments)
        for number, member in ((number, member) for number, member in enumerate(models) if member):
            values = {name: column[number] for name, column in sorted(given.items()) if column[number]}
            _check_item(table, member, values, options_of_row(member, number, rows), number, settings)
    except Leftover as error:
        field.fail(str(error))


def _check_item(
    table: Parameters,
    model: Model,
    values: dict[str, tuple[float, ...]],
    options: int,
    row: int,
    settings: CellSettings,
) -> None:
    sources = dict(source_of(table, model, name) for name in model.defaults())
    stated = settings.peek("options").plain() if "options" in settings else model.item_settings.get("options")
    for name in values.keys() - sources.values():
        if model.alternatives.get(name) in sources.keys() & values.keys() and "a" in values:
            check_agreement(_item_set(model, options), values, name, model.alternatives[name])
        else:
            check_unused(name, values[name], model, stated if isinstance(stated, int) else 0)
    if not _counts_options(model) or table.is_long:
        return
    for parameter in (*_item_set(model, options).parameters, *_item_set(model, options).derived):
        name = sources.get(parameter.name, "")
        if len(values.get(name, ())) == 1 < parameter.size:
            raise Leftover(f"has one value of {name} for item {row + 1}, but {model.name} needs {parameter.size}.")
        zeroth = table.table.find(f"{name}0") if name and f"{name}0" not in sources else None
        from_1 = model.format is ORDERED and not model_codes(model) and table.origins[row] != "gpcm"
        if zeroth is not None and from_1 and not table.table.blank[table.table.cells[row, zeroth]]:
            raise Leftover(
                f"has a column {name}0, but {model.name} counts {name} from 1. If it only holds the 0 of the lowest "
                f"category, leave it out, as in {{file: ..., ignore: [{name}0]}}."
            )


def _population(table: Parameters, model: Model) -> dict[str, Any]:
    found: dict[str, Any] = {}
    if pairs := table.of_population(CORRELATION):
        matrix = np.eye(round((1 + np.sqrt(1 + 8 * len(pairs))) / 2))
        upper = np.triu_indices(len(matrix), 1)
        matrix[upper] = matrix.T[upper] = np.resize(pairs, len(upper[0]))
        found[CORRELATION] = {"matrix": matrix}
    absolute = scaled_trait(model)
    mean, variance = (table.of_population(f"{absolute}_{moment}") for moment in ("mean", "variance"))
    if mean or variance:
        found[str(absolute)] = {
            "dist": "normal",
            "mean": [*mean, 0][0],
            "sd": abs([*variance, 1][0]) ** 0.5,
        }
    return found


def _design(field: Field, rows: dict[str, Rows], settings: CellSettings) -> dict[str, Any]:
    """mirt gives every item a slope on every trait, and 0 where it has none."""
    if max(map(len, rows["a"])) < 2:
        return {}
    if CORRELATION not in settings:
        field.fail(f"has slopes on several traits, but not their {CORRELATION}. Set it.")
    design = [[int(np.sign(a)) * trait for trait, a in enumerate(row, 1) if a] for row in rows["a"]]
    rows["a"] = [tuple(abs(a) for a in row if a) for row in rows["a"]]
    return {"design": {"each": design}}


def _require_key(field: Field, model: Model, settings: CellSettings, correlated: bool) -> None:
    in_blocks = "item_type" in model.item_settings
    keyed = "key" in model.item_settings and (in_blocks or bool(_example(model, 3)[0].key))
    for key, needed in (("key", keyed), ("design", in_blocks or correlated)):
        if needed and key in model.item_settings and key not in settings:
            field.fail(f"needs the {key} that goes with it. Add {key}: {{file: key.csv}}.")


def _counts_options(model: Model) -> bool:
    return (
        "options" in model.item_settings
        and "item_type" not in model.item_settings
        and _width(model, 3) > _width(model, 2)
    )


def options_of_row(model: Model, number: int, rows: dict[str, Rows]) -> int:
    """Return the number of options that gives an item as many values as its row has."""
    if not _counts_options(model):
        return model.item_settings.get("options") or 2
    names = [name for name in rows if model.takes(name) and not ("design" in model.item_settings and name == "a")]
    return max(2, max((len(rows[name][number]) for name in names), default=0) + 3 - _width(model, 3))


def _width(model: Model, options: int) -> int:
    return max(parameter.size for parameter in _item_set(model, options).parameters)


@lru_cache(maxsize=256)
def _item_set(model: Model, options: int) -> ItemSet:
    assert isinstance(model, ItemModel)
    return model.item_set(_example(model, options))


def _example(model: Model, options: int) -> tuple[Item, ...]:
    described: dict[str, Any] = dict.fromkeys(model.item_settings) | {"options": options}
    return model.describe([described | ({"design": (1,)} if "design" in described else {})], np.random.default_rng(0))
