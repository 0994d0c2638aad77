"""What a fit holds fixed, holds equal across groups or leaves free, and the parameter table that follows."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any, Literal, NamedTuple, Self

import numpy as np

from simstudy.arrays import Bools, Floats, Ints
from simstudy.data import Forms
from simstudy.errors import InputError, suggest
from simstudy.estimate.parameter_table import ParameterTable, parameter_table
from simstudy.model.bound import NO_ITEM, BoundModel, Part, bind
from simstudy.parameters import Parameter
from simstudy.settings import FREE
from simstudy.traits.normal import Moment, NormalTraits

EQUAL: Literal["equal"] = "equal"
AcrossGroups = Moment | Literal["equal"] | tuple[Moment, ...]
"""A moment of the traits: held or free in all groups, one value that all share, or one entry for each group."""
Row = float | tuple[float, ...]


class Selection(NamedTuple):
    """Some parameters of some items. One that all items share is selected only by its name, with no `items`."""

    parameters: tuple[str, ...] = ()
    """Empty for all of them."""
    items: tuple[int, ...] | None = None
    """From 1. None stands for every item that is not an anchor."""


class Sharing(NamedTuple):
    selection: Selection
    differs: bool


class Held(NamedTuple):
    """Values at which a parameter is fixed in every group."""

    parameter: str
    rows: tuple[Row, ...]
    """Recycled over the items. A row is one number, or one for each of the parameter's values."""
    items: tuple[int, ...] | None = None
    """From 1. None stands for every item that has the parameter."""


@dataclass(frozen=True)
class Constraints:
    """By default all items are equal, the reference group has the model's moments, and other groups have their own.

    Here items 1 to 4 are anchors, the others differ only in their intercepts, and every g is 0.2:

    >>> constraints = Constraints(anchors=(1, 2, 3, 4)).equating(Selection(("a",))).holding(Held("g", (0.2,)))
    """

    anchors: tuple[int, ...] | None = None
    """If given, all other items differ between the groups. Items count from 1."""
    sharing: tuple[Sharing, ...] = ()
    """Exceptions to that. A later one goes before an earlier one."""
    held: tuple[Held, ...] = ()
    moments: tuple[tuple[str, AcrossGroups], ...] = ()
    """By name, such as `theta_mean`."""
    equal_traits: bool = False
    """Whether all groups share the reference group's distribution."""

    def freeing(self, selection: Selection) -> Self:
        """Return the constraints under which each group has its own estimate of these values."""
        return replace(self, sharing=(*self.sharing, Sharing(selection, True)))

    def equating(self, selection: Selection) -> Self:
        return replace(self, sharing=(*self.sharing, Sharing(selection, False)))

    def holding(self, *held: Held) -> Self:
        return replace(self, held=(*self.held, *held))

    def stating(self, **moments: AcrossGroups) -> Self:
        return replace(self, moments=tuple(sorted((dict(self.moments) | moments).items())))

    def table(self, bound_model: BoundModel, groups: int = 1, forms: Forms | None = None) -> ParameterTable:
        """Return the same object for the same arguments. A group has no estimates of items outside its form."""
        return _table(self, bound_model, groups, forms if self.lets_items_differ else None)

    @property
    def lets_items_differ(self) -> bool:
        return self.anchors is not None or bool(self.sharing)

    def differing(self, bound_model: BoundModel) -> Bools:
        """Return which of the bound model's item values each group estimates for itself."""
        differs = self._selected(bound_model, Selection()) & (self.anchors is not None)
        for selection, is_free in self.sharing:
            differs[self._selected(bound_model, selection)] = is_free
        return differs

    def content(self) -> dict[str, Any]:
        """Return what departs from the default, as plain JSON."""
        content: dict[str, Any] = dict(self.moments)
        if self.anchors is not None:
            content["anchors"] = self.anchors
        if self.equal_traits:
            content["distributions"] = EQUAL
        if self.sharing:
            content["sharing"] = [selection._asdict() | {"differs": differs} for selection, differs in self.sharing]
        if self.held:
            content["fix"] = [held._asdict() for held in self.held]
        return content

    def _selected(self, bound_model: BoundModel, selection: Selection) -> Bools:
        labels = bound_model.labels
        _check_items(bound_model, (*(self.anchors or ()), *(selection.items or ())))
        if selection.items is None:
            selected = (labels.item != NO_ITEM) & ~np.isin(labels.item + 1, self.anchors or ())
        else:
            selected = np.isin(labels.item + 1, selection.items)
        shared = shared_values(bound_model)
        if not selection.parameters:
            return selected & ~shared
        named = np.isin(labels.name, [_estimated_name(bound_model, name) for name in selection.parameters])
        if selection.items is not None and (named & shared & selected).any():
            name = labels.name[named & shared][0]
            raise InputError(f"all items have one {name}, so it cannot differ between groups for only some of them.")
        return named & (selected | (shared & (selection.items is None)))


def shared_values(bound_model: BoundModel) -> Bools:
    """Return which values are one and the same for all items."""
    shared = np.zeros(bound_model.size)
    for part in bound_model.parts:
        for parameter in part.item_set.parameters:
            part.of(shared)[:, part.item_set.columns[parameter.name]] = parameter.shared
    return shared.astype(bool)


@lru_cache(maxsize=256)
def _table(constraints: Constraints, bound_model: BoundModel, groups: int, forms: Forms | None) -> ParameterTable:
    usual = parameter_table(_with_moments(bound_model, dict(constraints.moments), groups), groups)
    if constraints == Constraints():
        return usual
    bound_model, sharing, held = usual.bound_model, usual.sharing.copy(), usual.held.copy()
    differs = constraints.differing(bound_model)
    sharing[:, differs] = owners(bound_model, groups, forms)[:, differs]
    for fixed in _without_derived(bound_model, constraints.held):
        positions, values = _held_values(bound_model, fixed)
        held[:, positions] = values
    for name, moment in constraints.moments if groups > 1 else ():
        positions = np.flatnonzero(bound_model.labels.name == name)
        if not len(positions):
            raise InputError(f"the model itself fixes {name}.")
        if moment == EQUAL:
            sharing[:, positions], held[1:, positions] = 0, np.nan
        else:
            held[:, positions] = np.array([[np.nan if each == FREE else each] for each in _each(name, moment, groups)])
    if constraints.equal_traits:
        sharing[:, bound_model.trait_span], held[1:, bound_model.trait_span] = 0, np.nan
    return ParameterTable(bound_model, sharing, held)


def _each(name: str, moment: Moment | tuple[Moment, ...], groups: int) -> tuple[Moment, ...]:
    if isinstance(moment, tuple) and len(moment) != groups:
        raise InputError(f"{name} has {len(moment)} entries, but must have one for each of the {groups} groups.")
    return moment if isinstance(moment, tuple) else (moment,) * groups


def _with_moments(bound_model: BoundModel, moments: dict[str, AcrossGroups], groups: int) -> BoundModel:
    """One group's moments are stated by its distribution. With more, the table holds them group by group."""
    distribution = bound_model.distribution
    if not moments:
        return bound_model
    if not isinstance(distribution, NormalTraits):
        raise InputError(f"{next(iter(moments))} needs normal traits.")
    for name in moments.keys() - distribution.moment_names:
        raise InputError(f"the model has no {name}. {suggest(name, distribution.moment_names)}")
    if groups > 1:
        return bound_model
    stated = {name: _each(name, moment, 1)[0] for name, moment in moments.items() if moment != EQUAL}
    return bind(bound_model.model, bound_model.items, distribution.stating(**stated))


def owners(bound_model: BoundModel, groups: int, forms: Forms | None) -> Ints:
    """Return the `sharing` under which all values differ, shaped (groups, values).

    The reference group's value stands for the first group that has the item, and for every group that lacks it.
    """
    given = np.ones((groups, len(bound_model.items)), bool) if forms is None else np.array(forms)
    given = given[:, bound_model.labels.item] | shared_values(bound_model)
    return np.arange(groups)[:, None] * (given & (np.cumsum(given, axis=0) > 1))


def _check_items(bound_model: BoundModel, items: tuple[int, ...]) -> None:
    if max(items, default=0) > len(bound_model.items):
        raise InputError(f"it names item {max(items)}, but there are only {len(bound_model.items)} items.")


def _estimated_name(bound_model: BoundModel, name: str) -> str:
    """Return the parameter that `name` is or stands for, such as d for b."""
    names = {parameter.name: parameter.name for part in bound_model.parts for parameter in part.item_set.parameters}
    for part in bound_model.parts:
        names = {other: meant for other, meant in part.model.alternatives.items() if meant in names} | names
    if name not in names:
        raise InputError(f"the items have no parameter {name}. {suggest(name, names)}")
    return names[name]


def _held_rows(bound_model: BoundModel, held: Held) -> dict[int, Row]:
    """Return the row of each item that it holds, by the item's number from 0."""
    _check_items(bound_model, held.items or ())
    name = _estimated_name(bound_model, held.parameter)
    having = np.unique(bound_model.labels.item[bound_model.labels.name == name]).tolist()
    items = having if held.items is None else [item - 1 for item in held.items]
    if lacking := set(items) - set(having):
        raise InputError(f"item {min(lacking) + 1} has no parameter {held.parameter}.")
    labels = bound_model.labels
    if labels.fixed[(labels.name == name) & np.isin(labels.item, items)].all():
        raise InputError(f"{bound_model.model.name} itself fixes {name} of these items. Leave it out of fix.")
    if len(held.rows) > len(items):
        raise InputError(f"it fixes {held.parameter} at {len(held.rows)} values, but for only {len(items)} items.")
    return {item: held.rows[place % len(held.rows)] for place, item in enumerate(items)}


def _without_derived(bound_model: BoundModel, every: tuple[Held, ...]) -> list[Held]:
    """Turn held difficulties into intercepts, which takes the items' slopes."""
    found = [held for held in every if _estimated_name(bound_model, held.parameter) == held.parameter]
    values = np.full(bound_model.size, np.nan)
    for held in found:
        positions, fixed_at = _held_values(bound_model, held)
        values[positions] = fixed_at
    for held in (held for held in every if held not in found):
        name = _estimated_name(bound_model, held.parameter)
        for item, row in _held_rows(bound_model, held).items():
            part, place = _place_of(bound_model, item)
            item_set = part.subset(np.array([place]))
            given = {other: part.of(values)[None, place, columns] for other, columns in item_set.columns.items()}
            derived = next(parameter for parameter in item_set.derived if parameter.name == held.parameter)
            implied = item_set.complete(given | {held.parameter: _spread(row, derived, item)[None]})[name][0]
            if np.isnan(implied).any():
                raise InputError(f"{held.parameter} can be fixed only together with the slopes. Fix those, or {name}.")
            found.append(Held(name, (tuple(implied.tolist()),), (item + 1,)))
    return found


def _place_of(bound_model: BoundModel, item: int) -> tuple[Part, int]:
    part = next(part for part in bound_model.parts if item in part.items)
    return part, part.items.tolist().index(item)


def _held_values(bound_model: BoundModel, held: Held) -> tuple[Ints, Floats]:
    """Return the positions of the values that it fixes, and those values."""
    values, rows = np.full(bound_model.size, np.nan), _held_rows(bound_model, held)
    for part in bound_model.parts:
        for parameter in (parameter for parameter in part.item_set.parameters if parameter.name == held.parameter):
            family = part.of(values)[:, part.item_set.columns[parameter.name]]
            for place, item in enumerate(part.items.tolist()):
                if item in rows:
                    family[place] = _checked(rows[item], parameter, parameter.fixed_mask(len(family))[place], item)
            if parameter.signs is not None and not (family < 0).any():
                family *= parameter.signs  # As with true values, sizes take their directions from the key.
            if parameter.shared:
                _check_shared(parameter, family)
    positions = np.flatnonzero(~np.isnan(values))
    return positions, values[positions]


def _check_shared(parameter: Parameter, family: Floats) -> None:
    """`family` has each item's held values, or NaN."""
    sets, rows = parameter.sharing_sets(len(family)), np.nan_to_num(family, nan=np.inf)
    if any(len(np.unique(rows[sets == number], axis=0)) > 1 for number in np.unique(sets)):
        whom = "all items" if parameter.shared_within is None else "the items of a testlet"
        raise InputError(f"{whom} have one {parameter.name}, so fix it for all of them at one value.")


def _spread(row: Row, parameter: Parameter, item: int) -> Floats:
    if isinstance(row, tuple) and len(row) != parameter.size:
        needs = f"item {item + 1} needs {parameter.size}"
        raise InputError(f"it fixes {parameter.name} at {len(row)} numbers, but {needs}.")
    return np.broadcast_to(np.array(row, float), parameter.size)


def _checked(row: Row, parameter: Parameter, is_fixed: Bools, item: int) -> Floats:
    """Return all of an item's values of the parameter. A row may leave out those that the model itself fixes."""
    values = np.full(parameter.size, parameter.fixed_at)
    if np.size(row) in (1, (~is_fixed).sum()):
        values[~is_fixed] = row
    else:
        values[:] = _spread(row, parameter, item)
    low, high = parameter.bounds
    keeps_constraint = {
        "decreasing": (np.diff(values) < 0).all(),
        "sum-zero": abs(values.sum()) < 1e-6,
    }.get(parameter.constraint, (values[is_fixed] == parameter.fixed_at).all())
    if not keeps_constraint:
        rule = {"decreasing": "decrease", "sum-zero": "add up to 0"}
        needs = rule.get(parameter.constraint, f"be {parameter.fixed_at:g} where the model fixes them")
        raise InputError(f"it fixes {parameter.name} of item {item + 1} at {row}, but those values must {needs}.")
    if values.min() < low or values.max() > high:
        raise InputError(f"it fixes {parameter.name} at {row}, but that must lie between {low:g} and {high:g}.")
    return values
