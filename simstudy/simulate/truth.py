"""True item parameters: drawn as the spec says, then put under the model's constraints."""

import numpy as np
from numpy.random import Generator

from simstudy.arrays import Floats, Ints
from simstudy.model.bound import BoundModel, Part
from simstudy.parameters import Parameter
from simstudy.simulate.correlated import correlated_draws
from simstudy.simulate.values import Drawn, Listed, Value


def draw_item_values(bound_model: BoundModel, given: dict[str, Value], rng: Generator) -> Floats:
    drawn: list[dict[str, Floats]] = [{} for _ in bound_model.parts]
    common = None
    correlated = correlated_draws(given, len(bound_model.items), rng)
    for name, value in sorted(given.items()):
        parameters = [declared(part, name) for part in bound_model.parts]
        widths = np.zeros(len(bound_model.items), int)
        for part, parameter in zip(bound_model.parts, parameters, strict=True):
            widths[part.items] = 0 if parameter is None else parameter.size - omits_fixed(value, parameter)
        if not widths.any():
            continue
        if isinstance(value, Drawn) and name in correlated:
            _check_correlated(value, name, parameters)
            rows = value.laid_out(correlated[name], rng, widths)
        else:
            rows = value.draw(rng, widths)
        if isinstance(value, Drawn) and value.shared:
            common = rng.standard_normal((len(rows), 1)) if common is None else common
            mean, sd = value.moments(len(rows))
            rows = mean + np.sqrt(1 - value.shared) * (rows - mean) + np.sqrt(value.shared) * sd * common
        if shared := next((parameter for parameter in parameters if parameter and parameter.shared), None):
            rows = _made_equal(rows, widths, bound_model, shared, value)
        for part, parameter, of_part in zip(bound_model.parts, parameters, drawn, strict=True):
            if parameter:
                of_part[name] = placed(rows[part.items, : widths[part.items[0]]], parameter, value)
    return np.concatenate(
        [assemble(bound_model, part, of_part, given) for part, of_part in zip(bound_model.parts, drawn, strict=True)]
    )


def _made_equal(rows: Floats, widths: Ints, bound_model: BoundModel, parameter: Parameter, value: Value) -> Floats:
    """Give the items that share their values those of the first of them."""
    sets = np.zeros(len(rows), int)
    for part in bound_model.parts:
        if of_part := declared(part, parameter.name):
            sets[part.items] = of_part.sharing_sets(len(part.items))
    _, firsts, kinds = np.unique(sets * (widths.max() + 1) + widths, return_index=True, return_inverse=True)
    equal = rows[firsts[kinds]]
    if isinstance(value, Drawn):
        for width in np.unique(widths[widths > 0]):
            equal[widths == width, :width] = parameter.identified(equal[widths == width, :width])
    elif not np.array_equal(rows, equal, equal_nan=True):
        whom = "all" if parameter.shared_within is None else "each testlet"
        value.origin.fail(f"differs between items, but {bound_model.model.name} has one {parameter.name} for {whom}.")
    return equal


def _check_correlated(value: Drawn, name: str, parameters: list[Parameter | None]) -> None:
    for parameter in filter(None, parameters):
        if parameter.shared:
            value.origin.fail(f"cannot be correlated over the items, since the model has one {name} for all.")
        if parameter.size > 1 and not value.draws_once:
            value.origin.fail("has several draws for each item, but a correlation needs one. Add spacing or gap.")


def declared(part: Part, name: str) -> Parameter | None:
    return next((p for p in (*part.item_set.parameters, *part.item_set.derived) if p.name == name), None)


def omits_fixed(value: Value, parameter: Parameter) -> bool:
    """Whether the spec gives only the free values, leaving out the one that is fixed at zero."""
    return parameter.fixed is not None and value.widths == {parameter.size - 1}


def with_fixed(rows: Floats, parameter: Parameter, value: Value) -> Floats:
    """Put zeros in where the spec left the fixed values out."""
    if not omits_fixed(value, parameter):
        return rows
    whole = np.zeros((len(rows), parameter.size))
    whole[~parameter.fixed_mask(len(rows))] = rows.ravel()
    return whole


def placed(rows: Floats, parameter: Parameter, value: Value) -> Floats:
    check_limits(rows, parameter, value)
    rows = with_fixed(rows, parameter, value)
    already_signed = isinstance(value, Listed) and min(np.min(entry) for entry in set(value.entries)) < 0
    return rows if parameter.signs is None or already_signed else rows * parameter.signs


def check_limits(values: Floats, parameter: Parameter, value: Value) -> None:
    low, high = parameter.limits
    if not (values.min() >= low and values.max() <= high):
        stray = values[~((values >= low) & (values <= high))][0]
        value.origin.fail(f"gives {stray:.4g}, but {parameter.name} must lie between {low:g} and {high:g}.")


def assemble(bound_model: BoundModel, part: Part, drawn: dict[str, Floats], given: dict[str, Value]) -> Floats:
    complete = part.item_set.complete(drawn)
    columns = []
    for parameter in part.item_set.parameters:
        values = complete[parameter.name]
        if parameter.constraint == "decreasing":
            values = -np.sort(-values, axis=1)
            if (values[:, 1:] == values[:, :-1]).any():
                names = [parameter.name, *bound_model.model.alternatives]
                next(given[name] for name in (*names, *given) if name in given).origin.fail(
                    "gives an item two equal thresholds, so a category could never occur. Make them differ."
                )
        values = parameter.identified(values)
        if parameter.fixed is not None:
            values = np.where(parameter.fixed, parameter.fixed_at, values)
        columns.append(values)
    return np.concatenate(columns, axis=1).ravel()
