"""Item parameters that a fit takes as known, and the parameter table that follows."""

from collections.abc import Mapping, Sequence
from itertools import product
from typing import NamedTuple

import numpy as np

from simstudy.arrays import Floats
from simstudy.data import Outline
from simstudy.errors import InputError
from simstudy.estimate.constraints import Constraints
from simstudy.estimate.identification import scale_objection
from simstudy.estimate.parameter_table import ParameterTable
from simstudy.model.bound import NO_ITEM, BoundModel, Part
from simstudy.parameters import Parameter
from simstudy.settings import FREE
from simstudy.traits.normal import NormalTraits

STANDARD_MOMENTS = {"theta_mean": 0.0, "theta_variance": 1.0}
Row = tuple[float, ...]


class KnownValues(NamedTuple):
    of_items: Floats
    """In the order of the bound model's values, up to those of the traits. Unknown ones are NaN."""
    moments: Mapping[str, Sequence[float]]
    """Of the population that goes with the items, by names such as `correlation`, as far as they are known."""


def table_with_known(
    known: KnownValues, constraints: Constraints, bound_model: BoundModel, outline: Outline, studies_population: bool
) -> ParameterTable:
    """Return the table of `constraints` in which known values are held too. Those that it fixes itself go first.

    A fit that knows every item only scores, under the known moments or else N(0, 1), unless it `studies_population`.
    Otherwise the known items set the scale, so the trait's mean and variance are estimated. A moment that the
    constraints state stays as it is.
    """
    of_items = _with_shared_values(bound_model, known.of_items)

    def table(freed: Sequence[str]) -> ParameterTable:
        stating = constraints.stating(**dict.fromkeys(freed, FREE))
        found = stating.table(bound_model, outline.group_count, outline.forms)
        held = found.held.copy()
        held[:, : len(of_items)] = np.where(np.isnan(held[:, : len(of_items)]), of_items, held[:, : len(of_items)])
        return found.holding(held)

    stated, distribution = dict(constraints.moments), bound_model.distribution
    offered = distribution.moment_names if isinstance(distribution, NormalTraits) else ()
    unstated = [name for name in STANDARD_MOMENTS if name in offered and name not in stated]
    usual = table([name for name in unstated if name in known.moments])
    unknown = ~usual.labels.fixed & (usual.labels.item != NO_ITEM)
    if not unknown.any() and not studies_population:
        return _holding_moments(usual, STANDARD_MOMENTS | dict(known.moments), stated)
    some_whole_item = len(np.unique(usual.labels.item[unknown])) < len(bound_model.items)
    # Known slopes alone give the trait a unit but no origin, and known asymptotes give it neither.
    for chosen in product((True, False), repeat=len(unstated)):
        found = table([name for name, is_free in zip(unstated, chosen, strict=True) if is_free])
        if some_whole_item or not scale_objection(found, outline.forms, outline.group_names):
            break
    return found


def _with_shared_values(bound_model: BoundModel, of_items: Floats) -> Floats:
    """A value that items share is known for all of them if it is known for one."""
    families: dict[tuple[str, int, int], list[Floats]] = {}
    of_items = of_items.copy()
    for part in bound_model.parts:
        for parameter in (parameter for parameter in part.item_set.parameters if parameter.shared):
            views = part.of(of_items)[:, part.item_set.columns[parameter.name]]
            for view, number in zip(views, parameter.sharing_sets(len(views)).tolist(), strict=True):
                families.setdefault((parameter.name, parameter.size, number), []).append(view)
    for (name, _, testlet), of_family in families.items():
        rows = np.array(of_family)
        if len(rows := rows[~np.isnan(rows[:, 0])]):
            if not np.allclose(rows, rows[0]):
                whom = f"testlet {testlet}" if testlet else "all items"
                raise InputError(f"{bound_model.model.name} has one {name} for {whom}, but the known ones differ.")
            for view in of_family:
                view[:] = rows[0]
    return of_items


def _holding_moments(
    table: ParameterTable, moments: Mapping[str, float | Sequence[float]], stated: Mapping[str, object]
) -> ParameterTable:
    values, names = np.full(table.bound_model.size, np.nan), table.bound_model.labels.name
    of_traits = np.arange(table.bound_model.trait_span.start, len(values))
    for name in moments.keys() - stated.keys():
        positions = of_traits[names[of_traits] == name]
        if len(positions) and np.size(moments[name]) not in (1, len(positions)):
            raise InputError(f"known has {np.size(moments[name])} values of {name}, but needs {len(positions)}.")
        if len(positions):
            values[positions] = moments[name]
    return table if np.isnan(values).all() else table.holding(values)


def placed_values(bound_model: BoundModel, rows: Mapping[str, Sequence[Row]], names: Sequence[str]) -> Floats:
    """Return `KnownValues.of_items` from each parameter's row for each item, which is empty if it is not known."""
    values = np.full(bound_model.trait_span.start, np.nan)
    for part in bound_model.parts:
        item_set = part.item_set
        derived = [p for p in item_set.derived if p.name in rows and any(rows[p.name][item] for item in part.items)]
        given = {p.name: _family(part, p, rows.get(p.name), names) for p in (*item_set.parameters, *derived)}
        complete = item_set.complete(given)
        for parameter in item_set.parameters:
            # Some items may be known by a derived parameter, such as b, and others by the one that it replaces.
            found = complete[parameter.name]
            family = parameter.identified(np.where(np.isnan(found), given[parameter.name], found))
            _check_family(family, parameter, [names[item] for item in part.items])
            part.of(values)[:, item_set.columns[parameter.name]] = family
        for name in given.keys() - item_set.columns.keys():
            lost = ~np.isnan(given[name][:, 0]) & np.isnan(complete[part.model.alternatives[name]][:, 0])
            if lost.any():
                raise InputError(f"{name} of {names[part.items[lost.argmax()]]} can be known only with its slope.")
    return values


def _family(part: Part, parameter: Parameter, rows: Sequence[Row] | None, names: Sequence[str]) -> Floats:
    """Return a parameter's values, shaped (items, size). A row may leave out those that the model fixes."""
    is_fixed = parameter.fixed_mask(len(part.items))
    family = np.where(is_fixed, parameter.fixed_at, np.nan)
    for place, item in enumerate(part.items.tolist() if rows else ()):
        assert rows
        if len(row := rows[item]) == parameter.size:
            family[place] = row
        elif row and len(row) == (~is_fixed[place]).sum():
            family[place, ~is_fixed[place]] = row
        elif row:
            raise InputError(
                f"known has {len(row)} values of {parameter.name} for {names[item]}, but in these data it needs "
                f"{parameter.size}. Check the item's categories and its traits."
            )
    # As with true values, sizes take their directions from the key.
    return family if parameter.signs is None or (family < 0).any() else family * parameter.signs


def _check_family(family: Floats, parameter: Parameter, names: Sequence[str]) -> None:
    low, high = parameter.limits
    faults = {f"must lie between {low:g} and {high:g}": (family < low) | (family > high)}
    if parameter.constraint == "decreasing":
        faults["must be in the order of the categories"] = np.diff(family) >= 0
    for rule, broken in faults.items():
        if broken.any():
            raise InputError(f"the known {parameter.name} of {names[int(broken.any(axis=1).argmax())]} {rule}.")
