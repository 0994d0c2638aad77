"""How a group's true item parameters depart from those of the condition."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.random import Generator

from simstudy.arrays import Bools, Floats
from simstudy.model.bound import BoundModel, Part
from simstudy.parameters import Parameter
from simstudy.simulate.truth import assemble, check_limits, declared, omits_fixed, placed, with_fixed
from simstudy.simulate.values import Drawn, Value

How = Literal["replace", "multiply", "shift"]


@dataclass(frozen=True, eq=False)
class Change:
    """New values for some parameters of some items. Their other parameters stay as they are."""

    how: How
    items: tuple[int, ...]
    """From 1, in the order in which listed values are handed out."""
    values: dict[str, Value]

    def content(self) -> dict[str, Any]:
        return {self.how: {name: value.content() for name, value in self.values.items()}, "items": self.items}

    def apply(self, bound_model: BoundModel, values: Floats, stated: list[set[str]], rng: Generator) -> Floats:
        """Return the changed values.

        `stated` has the names by which each item's values were given. If those are a and b, a change of a leaves b as
        it is and so moves d. If they are a and d, it leaves d.
        """
        amounts = {name: self._draw(bound_model, name, rng) for name in sorted(self.values)}
        changed = values.copy()
        for part in bound_model.parts:
            chosen = np.isin(part.items + 1, self.items)
            names = [name for name in amounts if declared(part, name)]
            if not (chosen.any() and names):
                continue
            named = _by_name(part, values, stated[part.items[0]], names)
            for name in names:
                new = self._combined(part, name, named[name], amounts[name], chosen)
                named[name] = np.where(chosen[:, None], new, named[name])
            rows = assemble(bound_model, part, named, self.values).reshape(len(chosen), -1)
            part.of(changed)[chosen] = rows[chosen]
        return changed

    def _draw(self, bound_model: BoundModel, name: str, rng: Generator) -> Floats:
        """Return a row for each item of the test. Those that are not chosen get a copy of one that is."""
        value, widths = self.values[name], np.zeros(len(bound_model.items), int)
        for part in bound_model.parts:
            if parameter := declared(part, name):
                widths[part.items] = parameter.size - omits_fixed(value, parameter)
        numbers = np.array(self.items) - 1
        if not widths[numbers].any():
            value.origin.fail("is not a parameter of these items.")
        drawn = value.draw(rng, widths[numbers])
        rows = np.tile(drawn[widths[numbers].argmax()], (len(widths), 1))
        rows[numbers] = drawn
        return rows

    def _combined(self, part: Part, name: str, old: Floats, amounts: Floats, chosen: Bools) -> Floats:
        value, parameter = self.values[name], declared(part, name)
        assert parameter
        rows = amounts[part.items, : parameter.size - omits_fixed(value, parameter)]
        if parameter.shared:
            rows = _one_for_all(rows, parameter, value, chosen)
        if self.how == "replace":
            return placed(rows, parameter, value)
        rows = with_fixed(rows, parameter, value)
        if self.how == "multiply":
            new = old * rows
        else:
            if rows[chosen].any() and not parameter.identified(rows)[chosen].any():
                value.origin.fail("adds the same to every option, which changes no curve. Give a number for each.")
            new = old + rows * (1.0 if parameter.signs is None else parameter.signs)
        check_limits((new * (1.0 if parameter.signs is None else parameter.signs))[chosen], parameter, value)
        return new


def _by_name(part: Part, values: Floats, stated: set[str], changing: list[str]) -> dict[str, Floats]:
    """Return the part's parameters, with a derived one wherever that is what changes or what is to stay."""
    rows = part.of(values)
    named = {name: rows[:, columns] for name, columns in part.item_set.columns.items()}
    for name, derived in part.item_set.derive(rows).items():
        if name in changing or (name in stated and part.model.alternatives.get(name) not in changing):
            named[name] = derived
    return named


def _one_for_all(rows: Floats, parameter: Parameter, value: Value, chosen: Bools) -> Floats:
    if not chosen.all() or (not isinstance(value, Drawn) and (rows != rows[0]).any()):
        value.origin.fail(f"would make {parameter.name} differ between items, but this model has one for all.")
    return np.broadcast_to(rows[0], rows.shape)
