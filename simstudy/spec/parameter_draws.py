"""`parameter_draws`: a file of plausible values of every item parameter, of which each replication picks one set."""

from functools import partial

import numpy as np

from simstudy.arrays import Floats
from simstudy.errors import InputError
from simstudy.estimate.parameter_table import parameter_table
from simstudy.fields import Field
from simstudy.files.table import Table
from simstudy.model.bound import NO_INDEX, BoundModel
from simstudy.simulate.generator import Condition
from simstudy.simulate.parameter_draws import ParameterDraws
from simstudy.spec.cell_settings import CellSettings
from simstudy.spec.tables import from_table

KEY = "parameter_draws"
LABELS = ("item", "parameter", "index")
ROUNDING = 1e-3
"""A file's values may break a constraint by this much."""


def parse_parameter_draws(settings: CellSettings, condition: Condition) -> ParameterDraws | None:
    if KEY not in settings:
        return None
    field = settings.take(KEY)
    if "parameters" not in settings:
        field.fail("needs the table that describes the test. Add parameters: {file: parameters.csv}.")
    field = field if isinstance(field.value, dict) else field.holding({"file": field})
    field.mapping(["file"], ["file"])
    bound_model, values, _ = condition.draw_items(1)
    draws = from_table(field, partial(_in_model_order, bound_model))
    _check_constraints(field, bound_model, draws, values[bound_model.trait_span])
    return ParameterDraws(draws)


def _in_model_order(bound_model: BoundModel, table: Table) -> Floats:
    """Items count in the order in which the file first names them."""
    item, parameter, index = places = [table.find(name) for name in LABELS]
    drawn = [column for column in range(len(table.names)) if column not in places]
    if item is None or parameter is None or len(drawn) < 2:
        raise InputError(f"{table.source} needs the columns item, parameter and index, and then one for each draw.")
    names = list(dict.fromkeys(table.texts(item)))
    numbers = {name: number for number, name in enumerate(names)}
    indices = np.full(len(table.cells), np.nan) if index is None else table.column(index)
    keys = zip(table.texts(item), table.texts(parameter), np.nan_to_num(indices, nan=NO_INDEX), strict=True)
    rows = {(numbers[name], family.lower(), place): row for row, (name, family, place) in enumerate(keys)}
    labels, count = bound_model.labels, bound_model.trait_span.start
    wanted = list(zip(labels.item[:count], labels.name[:count], labels.position[:count], strict=True))
    for number, family, place in wanted:
        if (number, family, place) not in rows:
            value = family if place == NO_INDEX else f"{family} with the index {place}"
            raise InputError(f"{table.source} has no row for {value} of item {number + 1}.")
    if len(table.cells) != count:
        raise InputError(f"{table.source} has {len(table.cells)} rows, but the test has {count} item parameters.")
    draws = np.array([table.column(column) for column in drawn])
    if np.isnan(draws).any():
        column, row = np.argwhere(np.isnan(draws))[0]
        table.fail(int(row), drawn[column], "is no value of a parameter. Fill it in, or remove that draw.")
    return draws[:, [rows[key] for key in wanted]]


def _check_constraints(field: Field, bound_model: BoundModel, draws: Floats, trait_values: Floats) -> None:
    parameters, labels = parameter_table(bound_model), bound_model.labels
    for number, draw in enumerate(draws, 1):
        allowed = parameters.nearest_allowed(np.concatenate([draw, trait_values]))[: len(draw)]
        if (broken := np.flatnonzero(np.abs(allowed - draw) > ROUNDING)).size:
            value = f"{labels.name[broken[0]]} = {draw[broken[0]]:.4g} for item {labels.item[broken[0]] + 1}"
            field.fail(
                f"has {value} in draw {number}, which the model's bounds or constraints forbid. Remove that draw."
            )
