"""Read the ways in which data depart from their model."""

from typing import Any

from simstudy.fields import Field
from simstudy.model.contract import Model
from simstudy.plugins.code import Call
from simstudy.plugins.step import STEP_OFFERS, UsersStep
from simstudy.settings import Section
from simstudy.simulate.responses import Testlets
from simstudy.simulate.violations import OmissionsByResponse
from simstudy.spec.cell_settings import CellSettings
from simstudy.spec.keys import OMISSION_RATE
from simstudy.spec.structure import read_testlets


def parse_violations(model: Model, settings: CellSettings, items: int) -> dict[str, Any]:
    """Return fields of a Condition. A violation that touches nobody is the same as none."""
    found = _omissions(model, settings)
    for key in ("not_reached", "careless"):
        violation = settings.value(key)
        if violation.persons and violation.items:
            found[key] = violation
    found["testlets"] = _testlets(model, settings, items)
    step = settings.value("step")
    if str(step).lower() != "none":
        found["step"] = UsersStep(Call.read(step, STEP_OFFERS))
    return found


def _omissions(model: Model, settings: CellSettings) -> dict[str, Any]:
    name = model.violation_parameters.get("omission_rate")
    if name and "omission_rate" in settings:
        field = settings.take("omission_rate")
        if name in settings and (settings.take(name).has("mean") or not settings.take(name).has("dist")):
            field.fail(f"sets the same thing as the mean of {name}. Give only one of them.")
        if isinstance(field.value, dict):
            field.fail(f"must be one number, since {model.name} has its own process of omissions.")
        return {"omission_rate": field.number(1e-4, OMISSION_RATE.high)}
    if "omission_rate" in settings and isinstance(settings.take("omission_rate").value, dict):
        if "omission_slope" in settings and settings.value("omission_slope"):
            settings.take("omission_slope").fail("does not go with rates that depend on the response. Remove it.")
        return _by_response(settings.take("omission_rate"))
    found = {"omission_rate": settings.value("omission_rate")}
    if "omission_slope" in settings and not name:
        if "omission_rate" not in settings:
            settings.take("omission_slope").fail("needs omission_rate, the share of responses omitted. Add it.")
        slope = settings.value("omission_slope")
        found["omission_slope"] = slope if found["omission_rate"] else 0.0
    return found


def _by_response(field: Field) -> dict[str, Any]:
    """Chances that are all the same are a plain rate, and draw the same data as that."""
    omissions = Section(OmissionsByResponse).read(field)
    if set(omissions.content()) not in ({"wrong", "right"}, {"by_category"}):
        field.refuse("a number, {wrong: 0.3, right: 0.1}, or {by_category: [0.3, 0.2, 0.1]}")
    chances = set(omissions.by_category or (omissions.wrong, omissions.right))
    if len(chances) == 1:
        return {"omission_rate": OMISSION_RATE.read(field.holding(str(chances.pop())))}
    return {"omissions_by_response": omissions}


def _testlets(model: Model, settings: CellSettings, items: int) -> Testlets | None:
    modelled = any("local_dependence" in member.violation_parameters for member, _ in model.sections(items))
    if "local_dependence" not in settings or modelled:
        return None
    sd, labels = settings.value("local_dependence"), read_testlets(settings.value("testlets"), items)
    return Testlets(sd, labels) if sd and any(labels) else None
