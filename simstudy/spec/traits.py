"""Read the true distribution of the traits."""

import numpy as np

from simstudy.arrays import Floats
from simstudy.distributions import MultivariateNormal, parse_correlation
from simstudy.errors import InputError, listing
from simstudy.fields import Field
from simstudy.files.table import read_table
from simstudy.model.contract import Model
from simstudy.settings import changed_settings
from simstudy.simulate.true_traits import TrueTraits
from simstudy.simulate.values import Drawn, Listed, Value
from simstudy.spec.cell_settings import CellSettings
from simstudy.spec.values import parse_value
from simstudy.traits.clustered import SPECIFIC
from simstudy.traits.distribution import trait_family


def trait_fields(model: Model, settings: CellSettings) -> dict[str, Field]:
    """Numbered traits share `theta`."""
    return {name: settings.take(name, {"dist": "normal"}) for name in map(trait_family, model.traits)}


def parse_traits(model: Model, settings: CellSettings, persons: int) -> TrueTraits:
    fields, count = trait_fields(model, settings), len(model.traits)
    for field in fields.values():
        if field.has("grid") and count > 1:
            field.fail(f"is a grid, which needs a model of one trait, but this {model.name} has {count}.")
    if SPECIFIC in fields:
        each = {trait: _parse_trait(fields[trait_family(trait)], trait, persons, 1) for trait in model.traits}
        return TrueTraits(each, count)
    values = {name: _parse_trait(field, name, persons, count // len(fields)) for name, field in fields.items()}
    if count == 1 or (any(map(_sets_correlations, values.values())) and "correlation" not in settings):
        return TrueTraits(values, count)
    return correlated(values, count, settings.take("correlation", model.usual_correlation))


def correlated(values: dict[str, Value], count: int, field: Field) -> TrueTraits:
    """Return `count` variables with the correlations in `field`, each of which keeps its distribution."""
    joint = [value for value in values.values() if _sets_correlations(value)]
    if joint:
        field.fail(f"sets the same thing as {joint[0].origin.path}. Give only one of them.")
    traits = TrueTraits(values, count, _parse_matrix(field, count))
    try:
        _ = traits.copula
    except InputError as error:
        field.fail(f"is impossible: {error}.")
    return traits


def _sets_correlations(value: Value) -> bool:
    return not isinstance(value, Drawn) or isinstance(value.distribution, MultivariateNormal)


def _parse_trait(field: Field, name: str, persons: int, width: int) -> Value:
    value = parse_value(field, name, persons)
    if isinstance(value, Drawn) and (for_items := changed_settings(value)):
        field.fail(f"cannot have {listing(for_items, 'or')}, which only the parameters of items take.")
    rows = {np.size(entry) for entry in value.entries} if isinstance(value, Listed) else value.widths
    if rows - {width}:
        field.refuse("one value for each person" if width == 1 else f"{width} values for each person")
    if np.min(value.moments(persons)[1]) < 1e-9:
        field.refuse("something that varies between persons, such as {dist: normal, mean: 0, sd: 1}")
    if not np.isfinite(value.moments(persons)[1]).all():
        field.fail("has tails too heavy for an SD, so it sets no scale. Cut them off with low and high.")
    return value


def _parse_matrix(field: Field, size: int) -> Floats:
    if field.has("file"):
        name = field.mapping(["file"])["file"]
        try:
            table = read_table(name.folder / name.text()).without_empty_rows()
            rows = np.column_stack([table.column(column) for column in range(len(table.names))[-size:]])
        except InputError as error:
            field.fail(f"cannot be read. {error}")
        field = field.holding(Field.of(rows, field.path).value)
    elif isinstance(field.value, dict):
        field = field.mapping(["matrix", "file"], ["matrix"])["matrix"]
    return parse_correlation(field, size)
