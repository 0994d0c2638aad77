"""True item parameters: drawn as the spec says, then put under the model's constraints."""

import numpy as np
from numpy.random import Generator

from simstudy.arrays import Floats
from simstudy.model.contract import Parameter
from simstudy.model.form import Form, Part, fixed_mask
from simstudy.simulate.values import Drawn, Value


def draw_item_values(form: Form, given: dict[str, Value], rng: Generator) -> Floats:
    drawn: list[dict[str, Floats]] = [{} for _ in form.parts]
    for name, value in sorted(given.items()):
        declared = [_declared(part, name) for part in form.parts]
        widths = np.empty(len(form.items), int)
        for part, parameter in zip(form.parts, declared, strict=True):
            widths[part.items] = parameter.size
        rows = value.draw(rng, widths)
        if declared[0].constraint == "shared":
            if not isinstance(value, Drawn) and (rows != rows[0]).any():
                value.origin.fail(f"differs between items, but {form.model.name} has one {name} for all.")
            rows = np.broadcast_to(rows[0], rows.shape)
        for part, parameter, own in zip(form.parts, declared, drawn, strict=True):
            own[name] = rows[part.items, : parameter.size]
            _check_limits(own[name], parameter, value)
    return np.concatenate([_assemble(form, part, own, given) for part, own in zip(form.parts, drawn, strict=True)])


def _declared(part: Part, name: str) -> Parameter:
    return next(p for p in (*part.block.parameters, *part.block.derived) if p.name == name)


def _check_limits(values: Floats, parameter: Parameter, value: Value) -> None:
    low, high = parameter.limits
    if not (values.min() >= low and values.max() <= high):
        stray = values[~((values >= low) & (values <= high))][0]
        value.origin.fail(f"gives {stray:.4g}, but {parameter.name} must lie between {low:g} and {high:g}.")


def _assemble(form: Form, part: Part, drawn: dict[str, Floats], given: dict[str, Value]) -> Floats:
    complete = part.block.complete(drawn)
    columns = []
    for parameter in part.block.parameters:
        values = complete[parameter.name]
        if parameter.constraint == "decreasing":
            values = -np.sort(-values, axis=1)
            if (values[:, 1:] == values[:, :-1]).any():
                names = [parameter.name, *form.model.alternatives]
                next(given[name] for name in names if name in given).origin.fail(
                    "gives an item two equal thresholds, so a category could never occur. Make them differ."
                )
        if parameter.fixed is not None:
            fixed = fixed_mask(parameter, len(values))
            if parameter.constraint == "reference":
                values = values - values[fixed][:, None]
            values = np.where(fixed, 0.0, values)
        columns.append(values)
    return np.concatenate(columns, axis=1).ravel()
