"""Refuse a table of true values that the models would not use whole, or would take for something else."""

import re

import numpy as np

from simstudy.errors import InputError, listing
from simstudy.files.keys import KEY_COLUMN
from simstudy.files.parameters import LONG_COLUMNS, Parameters
from simstudy.files.table import bare
from simstudy.model.contract import Model
from simstudy.model.item_set import ItemSet
from simstudy.model.scaling_constant import SCALING_KEY, scaling_constant_of
from simstudy.spec.cell_settings import CellSettings
from simstudy.traits.normal import CORRELATION

_DESCRIBES_ITEMS = re.compile(r"(irt|item)?(model|type)|key|answer|scoring")
"""Text in such a column is more than a label."""


class Leftover(InputError):
    """The message follows the name of the setting."""


def check_columns(table: Parameters, names: set[str], settings: CellSettings) -> None:
    """Refuse the columns that are neither one of these parameters nor labels."""
    cells = table.table
    if table.is_long:
        values = [name for name in ("estimate", "true", "value") if cells.find(name) is not None]
        if len(values) > 1:
            raise Leftover(f"has the columns {listing(values)}. Name those that are not the truth under ignore.")
        known = {cells.find(name) for name in LONG_COLUMNS}
    else:
        known = {column for name in names for column in table.columns_of(name)}
    has_key = "key" in settings or "design" in settings
    unknown = []
    for column, name in enumerate(cells.names):
        filled = ~cells.blank[cells.cells[:, column]]
        if column in known or not filled.any() or (has_key and _in_key(name)):
            continue
        numbers = cells.numbers[cells.cells[filled, column]]
        labels = np.isnan(numbers).any() and not _DESCRIBES_ITEMS.fullmatch(bare(name))
        numbering = re.fullmatch(r"(item|question)?(id|name|no|number|)|x|unnamed:0", bare(name))
        if not labels and not (numbering and (numbers % 1 == 0).all()):
            unknown.append(column)
    if unknown:
        shown = [cells.names[column] or str(column + 1) for column in unknown]
        raise Leftover(
            f"has values of {listing(shown)}, which the model lacks here. Change the model or its settings, or leave "
            f"them out, as in {{file: ..., ignore: [{', '.join(shown[:30])}]}}."
        )


def _in_key(name: str) -> bool:
    return bool(KEY_COLUMN.fullmatch(name)) or bare(name) in ("itemtype", "firstcode")


def check_scaling_constant(table: Parameters, model: Model) -> None:
    """Refuse a table whose slopes and intercepts are on another metric than the model's."""
    stated = table.scaling_constant
    if stated is None or stated == scaling_constant_of(model):
        return
    if not any(SCALING_KEY in member.settings for member, _ in model.sections(1)):
        raise Leftover(f"has the scaling constant {stated:g}, but {model.name} is in logits. Restate its values.")
    raise Leftover(
        f"has the scaling constant {stated:g}, but the model has {scaling_constant_of(model):g}. Set D: {stated:g}."
    )


def scaled_trait(model: Model) -> str | None:
    """Return the trait whose moments belong to a table of the model's estimates, if there is one."""
    return model.traits[0] if model.in_logits else model.distribution().absolute_trait


def check_long_table(table: Parameters, model: Model, allowed: tuple[str, ...]) -> None:
    if runaways := table.runaway_items():
        raise Leftover(
            f"has runaway estimates for {listing(runaways)}, which their data did not determine. Remove those "
            "items' rows, or clear their flags to use them as they are."
        )
    absolute = scaled_trait(model)
    moments = [f"{absolute}_mean", f"{absolute}_variance"] if absolute else []
    several = len(model.traits) > 1 or "traits" in model.settings
    for name in table.names:
        if table.of_population(name) and name not in (*allowed, *moments, *[CORRELATION] * several):
            raise Leftover(f"has a value of {name} for no item, which {model.name} lacks. Remove that row.")


def neutral_values(model: Model, options: int) -> dict[str, float]:
    """Programs list the asymptotes and slopes even where the model fixes them."""
    floor = 1 / options if "options" in model.item_settings and not model.counts_categories and options else 0.0
    return {"g": floor, "c": floor, "u": 1.0} | ({"a": 1.0} if model.in_logits else {})


def check_unused(name: str, row: tuple[float, ...], model: Model, options: int) -> None:
    """Refuse an item's values of a parameter that its model does not take."""
    neutral = neutral_values(model, options).get(name)
    if neutral is None or not np.allclose(row, neutral, atol=0.005):
        raise Leftover(f"has values of {name}, which {model.name} lacks here. Change the model or its settings.")


def check_agreement(block: ItemSet, given: dict[str, tuple[float, ...]], derived: str, stated: str) -> None:
    """Both b and d may be there, if one follows from the other up to rounding."""
    others = {name: np.array([row]) for name, row in given.items() if name != stated}
    implied = block.complete(others)[stated][0]
    if len(implied) != len(given[stated]) or not np.allclose(implied, given[stated], rtol=0.03, atol=0.03):
        raise Leftover(
            f"has both {derived} and {stated}, which disagree. Here {stated} is the intercept, not an upper asymptote "
            f"or a step from the location {derived}. Leave one out, as in {{file: ..., ignore: [{stated}]}}"
            f", and give each step its own {derived}1, {derived}2, ..."
        )
