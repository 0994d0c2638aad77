"""Read the ways in which data depart from their model."""

from typing import Any

import numpy as np

from simstudy.model.contract import Model
from simstudy.plugins.code import Call
from simstudy.plugins.step import STEP_OFFERS, UsersStep
from simstudy.simulate.responses import Testlets
from simstudy.spec.cell_settings import CellSettings
from simstudy.spec.values import parse_listed


def parse_violations(model: Model, settings: CellSettings, items: int) -> dict[str, Any]:
    """Return fields of a Condition. A violation that touches nobody is the same as none."""
    found: dict[str, Any] = {"omission_rate": _omission_rate(model, settings)}
    if "omission_slope" in settings and "omission_rate" not in model.violation_parameters:
        if "omission_rate" not in settings:
            settings.take("omission_slope").fail("needs omission_rate, the share of responses omitted. Add it.")
        slope = settings.value("omission_slope")
        found["omission_slope"] = slope if found["omission_rate"] else 0.0
    for key in ("not_reached", "careless"):
        violation = settings.value(key)
        if violation.persons and violation.items:
            found[key] = violation
    found["testlets"] = _testlets(model, settings, items)
    step = settings.value("step")
    if str(step).lower() != "none":
        found["step"] = UsersStep(Call.read(step, STEP_OFFERS))
    return found


def _omission_rate(model: Model, settings: CellSettings) -> float:
    rate, name = settings.value("omission_rate"), model.violation_parameters.get("omission_rate")
    if name and "omission_rate" in settings:
        field = settings.take("omission_rate")
        if name in settings and (settings.take(name).has("mean") or not settings.take(name).has("dist")):
            field.fail(f"sets the same thing as the mean of {name}. Give only one of them.")
        return field.number(low=1e-4)
    return rate


def _testlets(model: Model, settings: CellSettings, items: int) -> Testlets | None:
    modelled = any("local_dependence" in member.violation_parameters for member, _ in model.sections(items))
    if "local_dependence" not in settings or modelled:
        return None
    sd, field = settings.value("local_dependence"), settings.value("testlets")
    if isinstance(field.value, str):
        labels = 1 + np.arange(items) // field.integer(1, 10**6)
    else:
        listed = parse_listed(field, "testlet", items, lambda entry: entry.integer(0, 10**6))
        if listed.shuffled:
            field.refuse("a number of items, or each item's testlet: {each: [1, 1, 2, 2, 0]}")
        labels = np.resize(listed.entries, items)
    return Testlets(sd, tuple(labels.tolist())) if sd and labels.any() else None
