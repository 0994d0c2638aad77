"""Whether a fit's constraints give every group's traits an origin and a unit."""

from functools import lru_cache

import numpy as np

from simstudy.arrays import Bools, Floats, sum_by
from simstudy.data import Forms
from simstudy.errors import listing
from simstudy.estimate.constraints import shared_values
from simstudy.estimate.parameter_table import ParameterTable
from simstudy.model.bound import NO_ITEM
from simstudy.traits.distribution import trait_family

STEP = 1e-4
NOTHING = 1e-3
"""A move that breaks the constraints by less than this, for each unit of its length, keeps them."""


@lru_cache(maxsize=256)
def scale_objection(parameters: ParameterTable, forms: Forms | None = None, names: tuple[str, ...] = ()) -> str | None:
    """Return why some group's scale is left open, or None.

    Shifting or stretching one group's trait, and its items with it, changes no likelihood. The scale is open if some
    combination of such moves keeps every value that is fixed, and every equality between groups that have the item.
    """
    if parameters.is_plain and parameters.bound_model.distribution == parameters.bound_model.model.distribution():
        return None
    distribution, given = parameters.bound_model.distribution, _given(parameters, forms)
    moves = [
        (group, trait, stretches)
        for group in range(parameters.groups)
        for trait in np.flatnonzero(distribution.movable).tolist()
        for stretches in (False, True)
    ]
    if not moves or not parameters.bound_model.parts:
        return None
    values = _arbitrary_values(parameters)
    breaches = np.array([_breaches(parameters, values, given, *move) for move in moves])
    spectrum, axes = np.linalg.eigh(breaches @ breaches.T)
    is_open = np.abs(axes[:, spectrum < NOTHING**2]).max(axis=1, initial=0) > 0.01
    if not is_open.any():
        return None
    group = moves[is_open.argmax()][0]
    open_moves = [move for move, chosen in zip(moves, is_open, strict=True) if chosen and move[0] == group]
    trait = open_moves[0][1]
    kinds = ["variance" if stretches else "mean" for _, other, stretches in open_moves if other == trait]
    return _reason(parameters, given, group, names, distribution.traits[trait], kinds)


def _given(parameters: ParameterTable, forms: Forms | None) -> Bools:
    """Return which values have a bearing on each group's responses, shaped (groups, values)."""
    item = parameters.bound_model.labels.item
    return np.ones(parameters.held.shape, bool) if forms is None else np.array(forms)[:, item] | (item == NO_ITEM)


def _arbitrary_values(parameters: ParameterTable) -> Floats:
    """Return values that keep the constraints and have no special relation to each other."""
    free = np.random.default_rng(0).uniform(0.3, 0.8, parameters.count)
    return parameters.by_group(parameters.values(np.clip(free, parameters.lower, parameters.upper)))


def _breaches(
    parameters: ParameterTable, values: Floats, given: Bools, group: int, trait: int, stretch: bool
) -> Floats:
    """Return the rate at which one move takes each value from where it is fixed, or from those that it equals."""
    bound_model, row = parameters.bound_model, values[group]
    nudge = STEP * (np.arange(bound_model.trait_count) == trait)
    mean, sd = (0 * nudge, 1 + nudge) if stretch else (nudge, 1 + 0 * nudge)
    moved, rates = bound_model.rescale(row, mean, sd), np.zeros(values.shape)
    # Where a model does not say how its values follow the scale, all of those that it estimates are taken to.
    rates[group] = np.where(np.isnan(moved), ~bound_model.labels.fixed * row**stretch, (moved - row) / STEP)

    # A moment that is no parameter of the distribution cannot follow.
    before, after = bound_model.moments(row), bound_model.moments(np.where(np.isnan(moved), row, moved))
    stuck = np.zeros((parameters.groups, 2, bound_model.trait_count))
    stuck[group] = np.array([after.mean - (before.mean - mean) / sd, after.sd - before.sd / sd]) / STEP

    positions, shared = np.arange(bound_model.size), shared_values(bound_model)
    for name in set(bound_model.labels.name[shared]):
        family = shared & (bound_model.labels.name == name)
        positions[family] = family.argmax()
        # It moves with any of its items that the group has.
        rates[group, family] = rates[group, family].mean()
    identity, rates = (parameters.sharing * bound_model.size + positions)[given], rates[given]
    common = sum_by(identity, rates)[identity] / np.bincount(identity)[identity]
    return np.concatenate([np.where(np.isnan(parameters.held[given]), rates - common, rates), stuck.ravel()])


def _reason(
    parameters: ParameterTable, given: Bools, group: int, names: tuple[str, ...], trait: str, kinds: list[str]
) -> str:
    what = f"the {listing(kinds)} of {trait}"
    keys = [f"theta_{kind}" for kind in kinds] if trait_family(trait) == "theta" else ["distributions"]
    if group == 0:
        where = " in the reference group" if parameters.groups > 1 else ""
        return f"nothing sets {what}{where}. Give {listing(keys)} a number, or fix the parameters of an item"
    name = names[group] if names else group + 1
    of_items = given[:, parameters.bound_model.labels.item != NO_ITEM]
    if not (of_items[group] & np.delete(of_items, group, axis=0).any(axis=0)).any():
        cause, way_out = "it shares no item with another group", "Give the forms common items"
    else:
        cause, way_out = (
            "no anchor links it to the reference group",
            "Add anchors that both groups answer",
        )
    return (
        f"{what} in group {name} cannot be estimated, since {cause}. "
        f"{way_out}, or if the groups are equivalent set {listing(keys)} to equal"
    )
