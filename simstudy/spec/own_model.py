"""Read a user's model: a file or a class with `parameters` and `probabilities`."""

import inspect
import re
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from simstudy.distributions import parse_distribution
from simstudy.fields import Field
from simstudy.files.layout import MOST_CATEGORIES
from simstudy.model import MODELS
from simstudy.model.contract import ItemModel
from simstudy.model.formats import (
    ATTEMPTS,
    NOMINAL,
    ORDERED,
)
from simstudy.model.items import format_named
from simstudy.parameters import INTERCEPT_BOUNDS, Parameter
from simstudy.plugins.code import Code, names_code
from simstudy.plugins.item_model import EXAMPLES, RANGES, Declared, Definition, UsersModel
from simstudy.spec.keys import GENERAL_KEYS, built_in_settings
from simstudy.spec.values import parse_value

PARAMETER_KEYS = ("default", "bounds", "each", "constraint", "prior", "start", "like")
CONSTRAINTS: tuple[Any, ...] = ("none", "shared", "decreasing", "sum-zero", "reference")
SECOND_TRAITS = ("eta", "xi")


def is_model(code: Code) -> bool:
    return hasattr(code.load(), "probabilities") or not callable(code.load())


@lru_cache(maxsize=64)
def own_model(code: Code) -> UsersModel:
    holder = code.load()
    for name in ("parameters", "probabilities"):
        if not hasattr(holder, name):
            code.fail(f"is not a model, since it has no {name}. A model has parameters and probabilities.")
    place = code.place or code.name

    def attribute(name: str, default: Any) -> Field:
        return Field.of(getattr(holder, name, default), name, place, Path(code.place).parent)

    declared = tuple(_declare(name, field, code) for name, field in attribute("parameters", None).named().items())
    names = [own.parameter.name for own in declared]
    with code.blamed():
        arguments = list(inspect.signature(holder.probabilities).parameters)
    traits = ("theta", *(name for name in arguments[1:2] if name in SECOND_TRAITS))
    if not names or set(arguments[len(traits) :]) - {"options"} != set(names):
        code.fail(
            f"has probabilities({', '.join(arguments)}), which must take theta and then each of its parameters: "
            f"probabilities({', '.join([*traits, *names])})."
        )
    definition = Definition(
        declared,
        traits,
        format_named(attribute("kind", "ordered").choice(["ordered", "nominal"])),
        attribute("options", 2).integer(2, MOST_CATEGORIES),
        "options" in arguments,
        hasattr(holder, "derivatives"),
    )
    return UsersModel(code, definition)


@lru_cache(maxsize=256)
def check_probabilities(model: UsersModel, categories: int) -> None:
    """Refuse at once what would otherwise give wrong numbers. `simstudy check-model` looks further."""
    item_set = model.item_set([model.item(options=categories)])
    values = item_set.examples(EXAMPLES)[: categories + 5]
    theta = np.linspace(-3, 3, categories + 7) * np.array([[1.0], [-0.5]])[: len(model.traits)]
    with np.errstate(all="ignore"):
        table, alone = item_set.table(values, theta), item_set.table(values[2:3], theta[:, 1:4])
    wrong = ~(np.abs(table.sum(axis=1) - 1) < 1e-8) | (table.min(axis=1) < -1e-12)
    for item, point in np.argwhere(wrong):
        given = ", ".join(f"{name} = {values[item, own].round(3)}" for name, own in item_set.columns.items())
        model.code.fail(
            f"gives the probabilities {table[item, :, point].round(4)} at theta = {theta[0, point]:.2f} for {given}. "
            "They must lie between 0 and 1 and add up to 1."
        )
    if not np.allclose(alone, table[2:3, :, 1:4], rtol=0, atol=1e-9):
        model.code.fail(
            "gives other probabilities for an item alone than among others. Sum only over an item's own values, "
            "which are on axis 0, and draw no random numbers."
        )


def _declare(name: str, field: Field, code: Code) -> Declared:
    if not re.fullmatch("[a-z][a-z0-9_]*", name) or name in (*map(str.lower, GENERAL_KEYS), *built_in_settings()):
        field.fail("must have a name in lower case that is no other setting's. Rename it.")
    given = field.mapping(PARAMETER_KEYS, ["default"])
    bounds = tuple(entry.number() for entry in given["bounds"].entries()) if "bounds" in given else INTERCEPT_BOUNDS
    if len(bounds) != 2 or bounds[1] - bounds[0] < 1e-3:
        given["bounds"].refuse("a lower and an upper bound, both finite")
    each = given["each"].choice(RANGES) if "each" in given else None
    constraint: Any = given["constraint"].choice(CONSTRAINTS) if "constraint" in given else "none"
    if constraint != "none" and (constraint == "shared") == bool(each):
        given["constraint"].fail(f"is {constraint}, which {'cannot have' if each else 'needs'} each.")
    if "prior" in given:
        parse_distribution(given["prior"])
    # As with guessing, an estimate of 0 where that is the least possible value is an ordinary one.
    shared = constraint == "shared"
    parameter = Parameter(
        name, f"{code.place} {code.name} {name}", bounds, None, "none" if shared else constraint, shared=shared
    )
    return Declared(
        replace(parameter, natural=(bounds[0] == 0, False), limits=bounds),
        each,
        given["default"].plain(),
        parse_value(given["default"], name, 1),
        given["prior"].plain() if "prior" in given else None,
        given["start"].number(*bounds) if "start" in given else None,
        _like(given["like"], code) if "like" in given else None,
    )


def _like(field: Field, code: Code) -> tuple[ItemModel, str]:
    written, _, name = field.text().rpartition(":")
    if not written:
        field.refuse("a model and one of its parameters, such as 2pl:a")
    other = field.holding(written)
    if names_code(other) and Code.read(other) == code:
        field.refuse("a parameter of another model")
    model = own_model(Code.read(other)) if names_code(other) else MODELS[other.choice(MODELS)]()
    if not isinstance(model, ItemModel) or not model.takes(name) or model.format not in (ORDERED, NOMINAL, ATTEMPTS):
        field.refuse(
            f"a parameter of a model of single responses, such as {written}:{next(iter(model.defaults()), 'a')}"
        )
    return model, name
