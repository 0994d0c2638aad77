"""Read the cells and fits of a study that has `generate` in place of `model`."""

from simstudy.fields import Field
from simstudy.plugins.code import Call, Code, names_code, python_value
from simstudy.plugins.estimator import ByFunction
from simstudy.plugins.plain_study import ANALYSIS_OFFERS, NoModel, PlainCondition
from simstudy.spec.cell_settings import CellSettings
from simstudy.spec.fits import FUNCTION, Fit
from simstudy.spec.keys import GENERATE, Keys


def plain_keys(conditions: Field) -> Keys:
    """The conditions are the arguments of the generating functions."""
    names = [GENERATE]
    for field in conditions.get(GENERATE).entries():
        for argument in Call(Code.read(field)).arguments(field)[1:]:
            if argument.name.lower() in (GENERATE, "seed", "model", "files"):
                field.fail(f"is {field}, whose argument {argument.name} has a name that studies use. Rename it.")
            names.append(argument.name)
    return Keys(names, built_in=False)


def resolve_plain(settings: CellSettings, seed: int) -> PlainCondition:
    field = settings.take(GENERATE)
    bare = Call(Code.read(field))
    arguments = bare.arguments(field)
    if not arguments or arguments[0].name != "rng":
        field.fail(f"is {field}, which must take rng first, and draw every random number from it.")
    values = {}
    for argument in arguments[1:]:
        if argument.name in settings:
            values[argument.name] = python_value(settings.take(argument.name))
        elif argument.default is argument.empty:
            settings.origin.fail(f"lacks {argument.name}, which {field} needs. Add it.")
    return PlainCondition(Call(bare.code, tuple(sorted(values.items()))), seed)


def parse_analysis(entry: Field, condition: PlainCondition) -> Fit:
    """An analysis is told a condition only if it has an argument of that name."""
    if not entry.has(FUNCTION) or not names_code(entry.get(FUNCTION)):
        entry.fail("needs an analysis under fit, such as fit: mine.py:analyse, since the study has no model.")
    asked = {argument.name for argument in Call(Code.read(entry.get(FUNCTION))).arguments(entry.get(FUNCTION))[1:]}
    told = {name: Field.of(value) for name, value in condition.generate.every_setting().items() if name in asked}
    entry = entry.holding({name: field for name, field in told.items() if not entry.has(name)} | entry.named())
    return Fit(NoModel(), ByFunction(), function=Call.read(entry, ANALYSIS_OFFERS, ("label", "where")))
