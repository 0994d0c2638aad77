"""Read the ways in which data depart from their model."""

from typing import Any

import numpy as np

from simstudy.fields import Field
from simstudy.model.contract import Model
from simstudy.plugins.code import Call
from simstudy.plugins.step import STEP_OFFERS, UsersStep
from simstudy.simulate.responses import Testlets
from simstudy.simulate.violations import Careless, NotReached
from simstudy.spec.settings import Settings
from simstudy.spec.values import parse_listed

USUAL_TESTLET = 5
STEEPEST = 10


def parse_violations(model: Model, settings: Settings, items: int) -> dict[str, Any]:
    """Return fields of a Condition. A violation that touches nobody is the same as none."""
    found = {"omission_rate": _omission_rate(model, settings)}
    if "omission_slope" in settings and "omission_rate" not in model.violation_parameters:
        if "omission_rate" not in settings:
            settings.take("omission_slope").fail("needs omission_rate, the share of responses omitted. Add it.")
        found["omission_slope"] = settings.take("omission_slope").number(-STEEPEST, STEEPEST) * any(found.values())
    not_reached, careless = (settings.take(key, 0) for key in ("not_reached", "careless"))
    style = careless.get("style").choice(["random", "straight"]) if careless.has("style") else "random"
    right = careless.get("right").number(0, 1) if careless.has("right") else None
    some = {
        "not_reached": NotReached(*_some(not_reached, 0.5)),
        "careless": Careless(*_some(careless, 1.0, "style", "right"), style, right),
    }
    step = settings.take("step", "none")
    return (
        found
        | {key: own for key, own in some.items() if own.persons and own.items}
        | {"testlets": _testlets(model, settings, items)}
        | {"step": None if str(step).lower() == "none" else UsersStep(Call.read(step, STEP_OFFERS))}
    )


def _omission_rate(model: Model, settings: Settings) -> float:
    field, name = settings.take("omission_rate", 0), model.violation_parameters.get("omission_rate")
    rate = field.number(0, 0.99)
    if name and "omission_rate" in settings:
        if name in settings and (settings.take(name).has("mean") or not settings.take(name).has("dist")):
            field.fail(f"sets the same thing as the mean of {name}. Give only one of them.")
        return field.number(1e-4, 0.99)
    return rate


def _some(field: Field, items: float, *others: str) -> tuple[float, float, float]:
    if not isinstance(field.value, dict):
        return field.number(0, 1), 0.0, items
    given = field.mapping(["persons", "slope", "items", *others], ["persons"])
    slope = given["slope"].number(-STEEPEST, STEEPEST) if "slope" in given else 0.0
    return given["persons"].number(0, 1), slope, given["items"].number(0, 1) if "items" in given else items


def _testlets(model: Model, settings: Settings, items: int) -> Testlets | None:
    if "local_dependence" not in settings or any(
        "local_dependence" in member.violation_parameters for member, _ in model.sections(items)
    ):
        return None
    sd, field = settings.take("local_dependence").number(0, 10), settings.take("testlets", USUAL_TESTLET)
    if isinstance(field.value, str):
        labels = 1 + np.arange(items) // field.integer(1, 10**6)
    else:
        listed = parse_listed(field, "testlet", items, lambda entry: entry.integer(0, 10**6))
        if listed.shuffled:
            field.refuse("a number of items, or each item's testlet: {each: [1, 1, 2, 2, 0]}")
        labels = np.resize(listed.entries, items)
    return Testlets(sd, tuple(labels.tolist())) if sd and labels.any() else None
