"""Read the persons' covariates and their true effects on the traits."""

import re

import numpy as np

from simstudy.arrays import Floats
from simstudy.distributions.univariate import Bernoulli
from simstudy.fields import Field
from simstudy.model.contract import Model
from simstudy.simulate.covariates import Covariates
from simstudy.simulate.true_traits import TrueTraits
from simstudy.simulate.values import Drawn, Listed, Value
from simstudy.spec.cell_settings import CellSettings
from simstudy.spec.traits import correlated
from simstudy.spec.values import parse_value
from simstudy.traits.distribution import trait_family

MOST_COVARIATES = 100
EFFECT = "effect"


def parse_covariates(model: Model, settings: CellSettings, of_all: CellSettings, persons: int) -> Covariates | None:
    """`settings` may be a group's, which can change the distribution or the effect of each covariate `of_all`."""
    if "covariates" not in settings:
        return None
    if "covariates" not in of_all:
        settings.take("covariates").fail("needs covariates under conditions, since all groups have the same ones.")
    common = of_all.take("covariates")
    if not 1 <= len(common.named()) <= MOST_COVARIATES:
        common.refuse(f"1 to {MOST_COVARIATES} covariates, such as {{age: {{dist: normal, effect: 0.3}}}}")
    of_group = settings.take("covariates").mapping(common.named())
    values, effects = {}, []
    for name, field in common.named().items():
        if re.fullmatch(r"group|item\d.*", name, re.IGNORECASE):
            field.fail("has the name of another column of the data. Rename it.")
        ways = [of_group.get(name, field), field]
        shapes = [way.holding({k: v for k, v in way.named().items() if k.lower() != EFFECT}) for way in ways]
        standard = field.holding({"dist": field.holding("normal")})
        values[name] = _parse_variable(next((shape for shape in shapes if shape.value), standard), name, persons)
        effects.append(_parse_effect(next((way.get(EFFECT) for way in ways if way.has(EFFECT)), Field("0")), model))
    variables = TrueTraits(values, len(values))
    if "covariate_correlation" in settings:
        field = settings.take("covariate_correlation")
        if len(values) < 2 or not all(map(_is_continuous, values.values())):
            field.fail("needs two or more covariates, each with a continuous distribution.")
        variables = correlated(values, len(values), field)
    return Covariates(variables, np.array(effects))


def _is_continuous(value: Value) -> bool:
    return isinstance(value, Drawn) and not isinstance(value.distribution, Bernoulli)


def _parse_variable(field: Field, name: str, persons: int) -> Value:
    value = parse_value(field, name, persons)
    if value.widths or (not isinstance(value, Listed) and any(map(field.has, ("sort", "spacing", "shared")))):
        field.refuse("one value for each person, such as {dist: normal, mean: 0, sd: 1, effect: 0.3}")
    return value


def _parse_effect(field: Field, model: Model) -> Floats:
    """One number serves the first trait, and those that are numbered along with it."""
    effects = np.array([entry.number(-100, 100) for entry in field.entries()])
    if not isinstance(field.value, list):
        return effects * [trait_family(trait) == trait_family(model.traits[0]) for trait in model.traits]
    if len(effects) != len(model.traits):
        field.refuse(f"one number, or a list with one for each trait ({', '.join(model.traits)})")
    return effects
