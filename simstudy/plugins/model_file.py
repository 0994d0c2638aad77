"""Read a user's model: a file or a class with `parameters` and `probabilities`."""

import inspect
import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from simstudy.distributions import parse_distribution
from simstudy.fields import Field
from simstudy.files.layout import MOST_CATEGORIES
from simstudy.model import MODELS
from simstudy.model.contract import ItemModel, Model
from simstudy.model.formats import (
    ATTEMPTS,
    NOMINAL,
    ORDERED,
)
from simstudy.model.items import Item, format_named
from simstudy.parameters import INTERCEPT_BOUNDS, Parameter
from simstudy.plugins.code import Code, names_code
from simstudy.plugins.item_model import EACH, EXAMPLES, TRAIT, Declared, Definition, UsersModel, UsersModelWithDesign
from simstudy.simulate.values import Value

PARAMETER_KEYS = ("default", "bounds", "each", "constraint", "prior", "start", "like")
CONSTRAINTS: tuple[Any, ...] = ("none", "shared", "decreasing", "sum-zero", "reference")
SECOND_TRAITS = ("eta", "xi")


class SpecRules(NamedTuple):
    """What a model's file shares with a spec."""

    reserved: frozenset[str]
    """The names of settings, in lower case, which no parameter may have."""
    read_value: Callable[[Field, str, int], Value]
    """Reads a parameter's true values, given its name and the number of items."""


def is_model(code: Code) -> bool:
    return hasattr(code.load(), "probabilities") or not callable(code.load())


@lru_cache(maxsize=64)
def read_model(code: Code, rules: SpecRules) -> UsersModel:
    holder = code.load()
    for name in ("parameters", "probabilities"):
        if not hasattr(holder, name):
            code.fail(f"is not a model, since it has no {name}. A model has parameters and probabilities.")
    place = code.place or code.name

    def attribute(name: str, default: Any) -> Field:
        return Field.of(getattr(holder, name, default), name, place, Path(code.place).parent)

    declared = tuple(
        _declare(name, field, code, rules) for name, field in attribute("parameters", None).named().items()
    )
    names = [each.parameter.name for each in declared]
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
    if definition.takes_design and len(traits) > 1:
        code.fail(
            f"takes {traits[1]}, but with each: {TRAIT} all of an item's traits come in theta. Remove one of them."
        )
    model = (UsersModelWithDesign if definition.takes_design else UsersModel)(code, definition)
    _check_probabilities(model, model.item())
    return model


def check_users_models(model: Model, items: Sequence[Item]) -> None:
    """Try the users' models within `model` on each shape of item that they have."""
    for member, numbers in model.sections(len(items)):
        if isinstance(member, UsersModel):
            for item in {items[number].shape: items[number] for number in numbers.tolist()}.values():
                _check_probabilities(member, item)


@lru_cache(maxsize=256)
def _check_probabilities(model: UsersModel, item: Item) -> None:
    """Refuse at once what would otherwise give wrong numbers. `simstudy check-model` looks further."""
    item_set = model.item_set([item]).specimen
    # No two axes are equally long, so that a function which confuses them fails.
    traits = item_set.loadings.count
    values = item_set.examples(EXAMPLES)[: item.categories + traits + 4]
    theta = np.linspace(-3, 3, len(values) + 2) * (-0.5) ** np.arange(traits)[:, None]
    with np.errstate(all="ignore"):
        table, alone = item_set.table(values, theta), item_set.table(values[2:3], theta[:, 1:4])
    wrong = ~(np.abs(table.sum(axis=1) - 1) < 1e-8) | (table.min(axis=1) < -1e-12)
    if wrong.any():
        row, point = np.argwhere(wrong)[0]
        given = ", ".join(f"{name} = {values[row, columns].round(3)}" for name, columns in item_set.columns.items())
        model.code.fail(
            f"gives the probabilities {table[row, :, point].round(4)} at theta = {theta[0, point]:.2f} for {given}. "
            "They must lie between 0 and 1 and add up to 1."
        )
    if not np.allclose(alone, table[2:3, :, 1:4], rtol=0, atol=1e-9):
        model.code.fail(
            "gives other probabilities for an item alone than among others. Sum only over an item's own values, "
            "which are on axis 0, and draw no random numbers."
        )


def _declare(name: str, field: Field, code: Code, rules: SpecRules) -> Declared:
    if not re.fullmatch("[a-z][a-z0-9_]*", name) or name in rules.reserved:
        field.fail("must have a name in lower case that is no other setting's. Rename it.")
    given = field.mapping(PARAMETER_KEYS, ["default"])
    bounds = tuple(entry.number() for entry in given["bounds"].entries()) if "bounds" in given else INTERCEPT_BOUNDS
    if len(bounds) != 2 or bounds[1] - bounds[0] < 1e-3:
        given["bounds"].refuse("a lower and an upper bound, both finite")
    each = given["each"].choice(EACH) if "each" in given else None
    constraint: Any = given["constraint"].choice(CONSTRAINTS) if "constraint" in given else "none"
    if constraint != "none" and (constraint == "shared") == bool(each):
        given["constraint"].fail(f"is {constraint}, which {'cannot have' if each else 'needs'} each.")
    if each == TRAIT and constraint != "none":
        given["constraint"].fail(f"does not apply with each: {TRAIT}. Remove it.")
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
        rules.read_value(given["default"], name, 1),
        given["prior"].plain() if "prior" in given else None,
        given["start"].number(*bounds) if "start" in given else None,
        _like(given["like"], code, rules) if "like" in given else None,
    )


def _like(field: Field, code: Code, rules: SpecRules) -> tuple[ItemModel, str]:
    written, _, name = field.text().rpartition(":")
    if not written:
        field.refuse("a model and one of its parameters, such as 2pl:a")
    other = field.holding(written)
    if names_code(other) and Code.read(other) == code:
        field.refuse("a parameter of another model")
    model = read_model(Code.read(other), rules) if names_code(other) else MODELS[other.choice(MODELS)]()
    if not isinstance(model, ItemModel) or not model.takes(name) or model.format not in (ORDERED, NOMINAL, ATTEMPTS):
        field.refuse(
            f"a parameter of a model of single responses, such as {written}:{next(iter(model.defaults()), 'a')}"
        )
    return model, name
