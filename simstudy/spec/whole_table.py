"""`parameters`: one table, from a fit or from mirt, as every true item parameter of a cell."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from simstudy.fields import Field
from simstudy.files import parameter_checks as checks
from simstudy.files.parameter_checks import counts_options, example_items, options_of_row, scaled_trait, source_of
from simstudy.files.parameters import Parameters, Rows
from simstudy.model.bound import item_models
from simstudy.model.contract import Model
from simstudy.model.scaling_constant import SCALING_KEY
from simstudy.spec.cell_settings import CellSettings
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
    if "local_dependence" in model.violation_parameters:
        ways.add("local_dependence")
    for key in (*found, *ways):
        if key in settings:
            settings.take(key).fail(f"is set by {table_name(field)} too. Give only one of them.")
    if "options" not in settings and any(counts_options(member) for member in members):
        found["options"] = {"each": [options_of_row(member, row, rows) for row, member in enumerate(models)]}
    stated = {key: Field.of(value, f"{field.path}.{key}", field.place) for key, value in found.items()}
    return settings.within(stated | {"J": field.holding(str(count))})


def check_origin(field: Field, models: Sequence[Model | None]) -> None:
    """Refuse mirt's rows of one model as those of another. `models` are the used rows', or one for all."""
    with _table_of(field) as table:
        checks.check_origins(table, models)


def check_column(field: Field, model: Model, name: str) -> None:
    """Refuse the values of one parameter if they would be taken for something else."""
    with _table_of(field) as table:
        if name in ("a", "d") and SCALING_KEY in model.settings:
            checks.check_scaling_constant(table, model)
        if not field.has("column"):
            checks.check_numbered_name(table, model, name, table_name(field))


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
    names = checks.parameters_in(table, model, rows)
    given = from_parameters(field, lambda table: {name: table.rows(name, every_item=False) for name in names})
    options = settings.peek("options").plain() if "options" in settings else None
    with _table_of(field):
        checks.check_scaling_constant(table, model)
        checks.check_columns(table, names, has_key="key" in settings or "design" in settings)
        if table.is_long:
            checks.check_long_table(table, model, moments)
        for row, member in enumerate(models):
            if member:
                values = {name: column[row] for name, column in sorted(given.items()) if column[row]}
                checks.check_item(table, member, values, options_of_row(member, row, rows), row, options)


@contextmanager
def _table_of(field: Field) -> Iterator[Parameters]:
    """Give a check's objection the place where the spec names the table."""
    try:
        yield from_parameters(field, lambda table: table)
    except checks.Unsuitable as error:
        field.fail(str(error))


def _population(table: Parameters, model: Model) -> dict[str, Any]:
    found: dict[str, Any] = {}
    if pairs := table.of_population(CORRELATION):
        traits = round((1 + np.sqrt(1 + 8 * len(pairs))) / 2)  # T traits have T (T - 1) / 2 pairs.
        matrix = np.eye(traits)
        upper = np.triu_indices(len(matrix), 1)
        matrix[upper] = matrix.T[upper] = np.resize(pairs, len(upper[0]))
        found[CORRELATION] = {"matrix": matrix}
    absolute = scaled_trait(model)
    mean, variance = (table.of_population(f"{absolute}_{moment}") for moment in ("mean", "variance"))
    if mean or variance:
        sd = abs(variance[0]) ** 0.5 if variance else 1
        found[str(absolute)] = {"dist": "normal", "mean": mean[0] if mean else 0, "sd": sd}
    return found


def _design(field: Field, rows: dict[str, Rows], settings: CellSettings) -> dict[str, Any]:
    """mirt gives every item a slope on every trait, and 0 where it has none. Those zeros are taken out of `rows`."""
    if max(map(len, rows["a"])) < 2:
        return {}
    if CORRELATION not in settings:
        field.fail(f"has slopes on several traits, but not their {CORRELATION}. Set it.")
    design = [[int(np.sign(a)) * trait for trait, a in enumerate(row, 1) if a] for row in rows["a"]]
    rows["a"] = [tuple(abs(a) for a in row if a) for row in rows["a"]]
    return {"design": {"each": design}}


def _require_key(field: Field, model: Model, settings: CellSettings, correlated: bool) -> None:
    in_blocks = "item_type" in model.item_settings
    keyed = "key" in model.item_settings and (in_blocks or bool(example_items(model, 3)[0].key))
    for key, needed in (("key", keyed), ("design", in_blocks or correlated)):
        if needed and key in model.item_settings and key not in settings:
            field.fail(f"needs the {key} that goes with it. Add {key}: {{file: key.csv}}.")
