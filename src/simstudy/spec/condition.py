"""One cell's settings, resolved to everything that decides its data."""

from functools import cache

import numpy as np

from simstudy.errors import InputError, suggest
from simstudy.fields import Field
from simstudy.files.data import MOST_RESPONSES
from simstudy.model import MODELS
from simstudy.model.contract import Model
from simstudy.model.items import SELECTIONS
from simstudy.model.multiple_response import Mrm
from simstudy.model.population import MOMENT_READERS
from simstudy.simulate.generator import Condition
from simstudy.spec.items import ITEM_SETTINGS, parse_booklets, parse_item_settings
from simstudy.spec.settings import Settings
from simstudy.spec.traits import parse_traits, trait_fields
from simstudy.spec.values import parse_value, table_rows

MOST_PERSONS = 10_000_000
MOST_ITEMS = 5_000
GENERAL_KEYS = ("model", "N", "J", "theta", "xi", "eta", "omission_rate", "local_dependence", "booklets", "spread")


@cache
def known_keys() -> dict[str, str]:
    keys = [*GENERAL_KEYS, *ITEM_SETTINGS]
    for model in (kind() for kind in MODELS.values()):
        keys += [*model.settings, *model.defaults(), *model.alternatives, *model.alternatives.values()]
    return {key.lower(): key for key in keys}


def standard_key(written: str) -> str | None:
    """Return the condition key that `written` names in any letter case, or None."""
    lower = written.lower()
    return known_keys().get(lower) or (lower if any(kind().takes(lower) for kind in MODELS.values()) else None)


def require_key(written: str, field: Field) -> str:
    return standard_key(written) or field.fail(f"is not a setting. {suggest(written, known_keys().values())}")


def parse_model(name: Field, settings: Settings) -> Model:
    """Under `conditions`, a correlation is a true value rather than a setting of the model."""
    model = MODELS[name.choice(MODELS)]()
    own = {key: read for key, read in model.settings.items() if key in settings and key not in MOMENT_READERS}
    return model.with_settings({key: read(settings.take(key)) for key, read in own.items()})


def resolve_condition(settings: Settings, seed: int, truth: str) -> Condition:
    model = parse_model(settings.take("model"), settings)
    if not model.defaults():
        settings.take("model").fail(f"is {model.name}, which only scores data. Put it under fit.")
    spread = _parse_spread(model, settings)
    describer = spread[0] if spread else model
    fields = _parameter_fields(model, settings)
    keys = {key: settings.take(key) for key in ("key", "design") if key in settings and key in describer.item_settings}
    items = settings.take("J", _rows_in_tables(fields | keys)).integer(1, MOST_ITEMS)
    item_settings = parse_item_settings(describer, settings, items)
    if "design" in item_settings and "traits" not in settings:
        model = model.with_settings({"traits": int(max(np.abs(row).max() for row in item_settings["design"].entries))})
    persons = settings.take("N", _rows_in_tables(trait_fields(model, settings))).integer(1, MOST_PERSONS)
    if persons * items > MOST_RESPONSES:
        settings.take("N").fail(f"is {persons} with J = {items}, but N x J may be at most {MOST_RESPONSES:,}.")
    condition = Condition(
        model,
        persons,
        items,
        item_settings,
        {name: parse_value(field, name, items) for name, field in fields.items()},
        parse_traits(model, settings, persons),
        _parse_omission_rate(model, settings),
        seed,
        truth,
        parse_booklets(settings.take("booklets"), items) if "booklets" in settings else None,
        spread,
    )
    _check_by_drawing(condition, settings)
    return condition


def _parse_spread(model: Model, settings: Settings) -> tuple[Model, str] | None:
    """A model of scores generates multiple responses if `item_type` names one of their formats."""
    of_scores = model.counts_categories and model.kind in ("ordered", "nominal") and len(model.traits) == 1
    if (
        of_scores
        and "item_type" in settings
        and any(kind in str(settings.given["item_type"]).lower() for kind in SELECTIONS)
    ):
        return Mrm(), settings.take("spread", "even").choice(["even", "random"])
    return None


def _parse_omission_rate(model: Model, settings: Settings) -> float:
    field, name = settings.take("omission_rate", 0), model.omission_parameter
    rate = field.number(0, 0.99)
    if name and "omission_rate" in settings:
        if name in settings and (settings.take(name).has("mean") or not settings.take(name).has("dist")):
            field.fail(f"sets the same thing as the mean of {name}. Give only one of them.")
        return field.number(1e-4, 0.99)
    return rate


def _parameter_fields(model: Model, settings: Settings) -> dict[str, Field]:
    fields = {}
    for name, default in model.defaults().items():
        ways = next((list(pair) for pair in model.alternatives.items() if name in pair), [name])
        ways += ["local_dependence"] * (name == model.dependence_parameter)
        given = [way for way in ways if way in settings]
        if len(given) > 1:
            settings.take(given[0]).fail(f"sets the same thing as {given[1]}. Give only one of them.")
        way = given[0] if given else name
        fields[name if way == "local_dependence" else way] = settings.take(way, default)
    return fields


def _rows_in_tables(fields: dict[str, Field]) -> int | None:
    return next((len(table_rows(field, name)) for name, field in fields.items() if field.has("file")), None)


def _check_by_drawing(condition: Condition, settings: Settings) -> None:
    model, name = condition.model, settings.take("model")
    try:
        items = condition.draw_design(1)
    except ValueError as error:
        name.fail(f"is {model.name}, but {error}.")
    for item in dict.fromkeys(items):
        if objection := (condition.spread[0] if condition.spread else model).objection(item):
            name.fail(f"{model.name} {objection}.")
    if max((abs(trait) for item in set(items) for trait in item.traits), default=0) > len(model.traits):
        settings.take("design").fail(f"names more than the {len(model.traits)} traits. Make them agree.")
    if condition.omission_rate and model.omission_parameter:
        try:
            _ = condition.omission_shift
        except InputError as error:
            settings.take("omission_rate").fail(str(error))
    condition.draw_items(1)
