"""How a table gives a model's parameters, and whether the model would use it whole and as it was meant."""

import re
from collections.abc import Iterable, Sequence
from functools import lru_cache
from itertools import cycle
from typing import Any

import numpy as np

from simstudy.errors import InputError, listing
from simstudy.files.keys import KEY_COLUMN
from simstudy.files.parameters import LONG_COLUMNS, Parameters, Rows
from simstudy.files.table import bare
from simstudy.model import MODELS
from simstudy.model.contract import ItemModel, Model
from simstudy.model.formats import ORDERED
from simstudy.model.item_set import ItemSet
from simstudy.model.items import Item
from simstudy.model.scaling_constant import SCALING_KEY, scaling_constant_of
from simstudy.traits.normal import CORRELATION

_DESCRIBES_ITEMS = re.compile(r"(irt|item)?(model|type)|key|answer|scoring")
"""Text in such a column is more than a label."""


class Unsuitable(InputError):
    """The message follows the name of the setting."""


def source_of(table: Parameters, model: Model, name: str) -> tuple[str, str]:
    """Return the way in which the table gives a parameter, and its name there."""
    ways = next(([usual, other] for other, usual in model.alternatives.items() if name in (usual, other)), [name])
    # Other programs call both guessing and the nominal model's intercepts c.
    if (name == "g" or (model.name, name) == ("nrm", "d")) and not table.has(name) and table.has("c"):
        return name, "c"
    way = next((way for way in ways if table.has(way)), name)
    return way, way


def parameters_in(table: Parameters, model: Model, used: Iterable[str]) -> set[str]:
    """Return the parameters that the table has: those `used`, and others that programs print beside them."""
    if table.is_long:
        return set(table.names)
    ways = (name for member, _ in model.sections(1) for pair in member.alternatives.items() for name in pair)
    return {name for name in (*used, *ways, *_neutral_values(model, 0)) if table.has(name)}


def check_origins(table: Parameters, models: Sequence[Model | None]) -> None:
    for origin, model in zip(table.origins, cycle(models)):
        if model is None or not _is_built_in(model):
            continue
        family = "gpcm" if model.name == "pcm" else model.name
        if (origin, family) == ("grm", "gpcm"):
            raise Unsuitable(
                f"is mirt's table of a grm, whose parameters mean something else in {model.name}. mirt's gpcm tables "
                "have columns ak0, ak1, ... If this is a table of your own, name its first column item and its slope a."
            )
        if origin not in (None, "grm", family):
            raise Unsuitable(f"is mirt's table of a {origin}, whose parameters mean something else in {model.name}.")


def _is_built_in(model: Model) -> bool:
    return type(model) in MODELS.values()


def check_numbered_name(table: Parameters, model: Model, name: str, file: str) -> None:
    """A column lambda2 may be that parameter, or the second value of lambda."""
    stem = name.rstrip("0123456789")
    if stem != name and stem in model.defaults() and not table.is_long:
        numbered = [column for column in table.names if re.fullmatch(rf"{stem}[ _.]?\d+", column, re.IGNORECASE)]
        if len(numbered) > 1:
            raise Unsuitable(
                f"cannot tell the column {name} from a value of {stem}. Give it another name, as in "
                f"{name}: {{file: {file}, column: other}}."
            )


def check_columns(table: Parameters, names: set[str], has_key: bool) -> None:
    """Refuse the columns that are neither one of these parameters nor labels."""
    cells = table.table
    if table.is_long:
        values = [name for name in ("estimate", "true", "value") if cells.find(name) is not None]
        if len(values) > 1:
            raise Unsuitable(f"has the columns {listing(values)}. Name those that are not the truth under ignore.")
        known = {cells.find(name) for name in LONG_COLUMNS}
    else:
        if {"gpcm", "nrm"} & set(table.origins):
            names = names | {"ak"}
        known = {column for name in names for column in table.columns_of(name)}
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
        raise Unsuitable(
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
    if stated == 1 and table.is_long:
        raise Unsuitable("is a fit's table with no row D, so it is in logits. Set D: 1, or put that row back.")
    if not any(SCALING_KEY in member.settings for member, _ in model.sections(1)):
        raise Unsuitable(f"has the scaling constant {stated:g}, but {model.name} is in logits. Restate its values.")
    raise Unsuitable(
        f"has the scaling constant {stated:g}, but the model has {scaling_constant_of(model):g}. Set D: {stated:g}."
    )


def scaled_trait(model: Model) -> str | None:
    """Return the trait whose moments belong to a table of the model's estimates, if there is one."""
    return model.traits[0] if model.in_logits else model.distribution().absolute_trait


def check_long_table(table: Parameters, model: Model, allowed: tuple[str, ...]) -> None:
    if runaways := table.runaway_items():
        raise Unsuitable(
            f"has runaway estimates for {listing(runaways)}, which their data did not determine. Remove those "
            "items' rows, or clear their flags to use them as they are."
        )
    absolute = scaled_trait(model)
    moments = [f"{absolute}_mean", f"{absolute}_variance"] if absolute else []
    if len(model.traits) > 1 or "traits" in model.settings:
        moments.append(CORRELATION)
    for name in table.names:
        if table.of_population(name) and name not in (*allowed, *moments):
            raise Unsuitable(f"has a value of {name} for no item, which {model.name} lacks. Remove that row.")


def _neutral_values(model: Model, options: int) -> dict[str, float]:
    """Programs list the asymptotes and slopes even where the model fixes them."""
    floor = 1 / options if "options" in model.item_settings and not model.counts_categories and options else 0.0
    return {"g": floor, "c": floor, "u": 1.0} | ({"a": 1.0} if model.in_logits else {})


def check_item(
    table: Parameters,
    model: Model,
    values: dict[str, tuple[float, ...]],
    options: int,
    row: int,
    stated: object,
) -> None:
    """`options` is the number that the item's row implies, and `stated` is any that the user gave."""
    sources = dict(source_of(table, model, name) for name in model.defaults())
    stated = stated or model.item_settings.get("options")
    for name in values.keys() - sources.values():
        if model.alternatives.get(name) in sources.keys() & values.keys() and "a" in values:
            _check_agreement(_item_set(model, options), values, name, model.alternatives[name])
        else:
            _check_unused(name, values[name], model, stated if isinstance(stated, int) else 0)
    if not counts_options(model) or table.is_long:
        return
    for parameter in (*_item_set(model, options).parameters, *_item_set(model, options).derived):
        name = sources.get(parameter.name, "")
        if len(values.get(name, ())) == 1 < parameter.size:
            raise Unsuitable(f"has one value of {name} for item {row + 1}, but {model.name} needs {parameter.size}.")
        zeroth = table.table.find(f"{name}0") if name and f"{name}0" not in sources else None
        from_1 = model.format is ORDERED and _is_built_in(model) and table.origins[row] != "gpcm"
        if zeroth is not None and from_1 and not table.table.blank[table.table.cells[row, zeroth]]:
            raise Unsuitable(
                f"has a column {name}0, but {model.name} counts {name} from 1. If it only holds the 0 of the lowest "
                f"category, leave it out, as in {{file: ..., ignore: [{name}0]}}."
            )


def _check_unused(name: str, row: tuple[float, ...], model: Model, options: int) -> None:
    """Refuse an item's values of a parameter that its model does not take."""
    neutral = _neutral_values(model, options).get(name)
    if neutral is None or not np.allclose(row, neutral, atol=0.005):
        raise Unsuitable(f"has values of {name}, which {model.name} lacks here. Change the model or its settings.")


def _check_agreement(item_set: ItemSet, given: dict[str, tuple[float, ...]], derived: str, stated: str) -> None:
    """Both b and d may be there, if one follows from the other up to rounding."""
    others = {name: np.array([row]) for name, row in given.items() if name != stated}
    implied = item_set.complete(others)[stated][0]
    if len(implied) != len(given[stated]) or not np.allclose(implied, given[stated], rtol=0.03, atol=0.03):
        raise Unsuitable(
            f"has both {derived} and {stated}, which disagree. Here {stated} is the intercept, not an upper asymptote "
            f"or a step from the location {derived}. Leave one out, as in {{file: ..., ignore: [{stated}]}}"
            f", and give each step its own {derived}1, {derived}2, ..."
        )


def counts_options(model: Model) -> bool:
    return (
        "options" in model.item_settings
        and "item_type" not in model.item_settings
        and _width(model, 3) > _width(model, 2)
    )


def options_of_row(model: Model, number: int, rows: dict[str, Rows]) -> int:
    """Return the number of options that gives an item as many values as its row has."""
    if not counts_options(model):
        return model.item_settings.get("options") or 2
    names = [name for name in rows if model.takes(name) and not ("design" in model.item_settings and name == "a")]
    return max(2, max((len(rows[name][number]) for name in names), default=0) + 3 - _width(model, 3))


def _width(model: Model, options: int) -> int:
    return max(parameter.size for parameter in _item_set(model, options).parameters)


@lru_cache(maxsize=256)
def _item_set(model: Model, options: int) -> ItemSet:
    assert isinstance(model, ItemModel)
    return model.item_set(example_items(model, options))


def example_items(model: Model, options: int) -> tuple[Item, ...]:
    described: dict[str, Any] = dict.fromkeys(model.item_settings) | {"options": options}
    return model.describe([described | ({"design": (1,)} if "design" in described else {})], np.random.default_rng(0))
