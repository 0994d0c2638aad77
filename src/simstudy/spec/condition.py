"""One cell's settings, resolved to everything that decides its data."""

from collections.abc import Callable, Mapping
from functools import cache
from typing import Any

import numpy as np

from simstudy.errors import suggest
from simstudy.fields import Field
from simstudy.files.data import MOST_RESPONSES
from simstudy.files.layout import MOST_CATEGORIES
from simstudy.model import MODELS
from simstudy.model.contract import Model
from simstudy.simulate.generator import Condition
from simstudy.simulate.values import Drawn, Listed, Value
from simstudy.spec.values import parse_listed, parse_value, table_rows

MOST_PERSONS = 10_000_000
MOST_ITEMS = 5_000
GENERAL_KEYS = ("model", "N", "J", "theta", "omission_rate")
ITEM_SETTINGS: dict[str, Callable[[Field], Any]] = {
    "options": lambda field: field.integer(2, MOST_CATEGORIES),
    "attempts": lambda field: field.integer(1, MOST_CATEGORIES),
}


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


class Settings:
    """A cell's settings, which remember what has been read, defaults included."""

    def __init__(self, given: Mapping[str, Field], origin: Field) -> None:
        self.given, self.origin = given, origin
        self.read: dict[str, Field] = {}

    def take(self, key: str, default: Any = None) -> Field:
        if key in self.given:
            self.read[key] = self.given[key]
        elif default is not None:
            self.read[key] = Field(Field.of(default).value, f"the default {key}", self.origin.place)
        elif key not in self.read:
            self.origin.fail(f"lacks {key}. A study needs at least model, N and J.")
        return self.read[key]

    def __contains__(self, key: str) -> bool:
        return key in self.given


def parse_model(name: Field, settings: Settings) -> Model:
    kind = MODELS[name.choice(MODELS)]
    return kind(**{key: read(settings.take(key)) for key, read in kind.settings.items() if key in settings})


def resolve_condition(settings: Settings, seed: int, truth: str) -> Condition:
    model = parse_model(settings.take("model"), settings)
    if not model.defaults():
        settings.take("model").fail(f"is {model.name}, which only scores data. Put it under fit.")
    fields = _parameter_fields(model, settings)
    theta = settings.take("theta", {"dist": "normal"})
    items = settings.take("J", _rows_in_tables(fields)).integer(1, MOST_ITEMS)
    persons = settings.take("N", _rows_in_tables({"theta": theta})).integer(1, MOST_PERSONS)
    if persons * items > MOST_RESPONSES:
        settings.take("N").fail(f"is {persons} with J = {items}, but N x J may be at most {MOST_RESPONSES:,}.")
    item_settings = {
        key: parse_listed(settings.take(key, default), key, items, ITEM_SETTINGS[key])
        for key, default in model.item_settings.items()
        if key in settings or default is not None
    }
    condition = Condition(
        model,
        persons,
        items,
        _without_idle_limit(item_settings),
        {name: parse_value(field, name, items) for name, field in fields.items()},
        _parse_theta(theta, persons),
        settings.take("omission_rate", 0).number(0, 0.99),
        seed,
        truth,
    )
    _check_by_drawing(condition, settings)
    return condition


def _parameter_fields(model: Model, settings: Settings) -> dict[str, Field]:
    fields = {}
    for name, default in model.defaults().items():
        ways = next((list(pair) for pair in model.alternatives.items() if name in pair), [name])
        given = [way for way in ways if way in settings]
        if len(given) > 1:
            settings.take(given[0]).fail(f"sets the same thing as {given[1]}. Give only one of them.")
        name = given[0] if given else name
        fields[name] = settings.take(name, default)
    return fields


def _rows_in_tables(fields: dict[str, Field]) -> int | None:
    return next((len(table_rows(field, name)) for name, field in fields.items() if field.has("file")), None)


def _without_idle_limit(item_settings: dict[str, Listed]) -> dict[str, Listed]:
    """A limit on attempts that no item reaches must give the same data as none."""
    if "attempts" in item_settings:
        fewest, most = np.min(item_settings["attempts"].entries), np.max(item_settings["options"].entries)
        if fewest >= most - 1:
            del item_settings["attempts"]
    return item_settings


def _parse_theta(field: Field, persons: int) -> Value:
    theta = parse_value(field, "theta", persons)
    if isinstance(theta, Drawn) and (theta.sort or theta.spacing):
        field.fail("cannot have sort or spacing, which are for an item's options.")
    rows = theta.entries if isinstance(theta, Listed) else ()
    if any(isinstance(row, tuple) for row in rows) or (isinstance(theta, Drawn) and theta.distribution.width):
        field.refuse("one value for each person")
    if np.min(theta.moments(persons)[1]) < 1e-9:
        field.refuse("something that varies between persons, such as {dist: normal, mean: 0, sd: 1}")
    return theta


def _check_by_drawing(condition: Condition, settings: Settings) -> None:
    for item in dict.fromkeys(condition.draw_design(1)):
        if objection := condition.model.objection(item):
            settings.take("model").fail(f"{condition.model.name} {objection}.")
    condition.draw_items(1)
