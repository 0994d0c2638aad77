"""What one model's values say about another model's parameters, by their meanings."""

from functools import lru_cache

import numpy as np

from simstudy.arrays import Floats, Ints
from simstudy.model.bound import BoundModel, Part
from simstudy.model.item_set import ItemSet
from simstudy.model.logistic import SlopeInterceptItems
from simstudy.parameters import Parameter


def values_meaning(item_set: ItemSet, values: Floats, wanted: Parameter) -> Floats | None:
    """Return what an item set's values give for a parameter of any model, shaped (items, size), or None.

    They are on the metric of the wanted parameter.
    """
    for parameter in item_set.parameters:
        if (parameter.meaning, parameter.size) == (wanted.meaning, wanted.size):
            return values[:, item_set.columns[parameter.name]] * (parameter.scaling / wanted.scaling)
    for parameter in item_set.derived:
        if (parameter.meaning, parameter.size) == (wanted.meaning, wanted.size):
            return item_set.derive(values)[parameter.name] * (parameter.scaling / wanted.scaling)
    implied = item_set.implied(values * item_set.scalings, wanted.meaning)
    if implied is None or np.shape(implied)[1:] not in ((), (wanted.size,)):
        return None
    return np.broadcast_to(implied, (len(values), wanted.size)) / wanted.scaling


@lru_cache(maxsize=64)
def overlaps(first: BoundModel, second: BoundModel) -> list[tuple[Part, Ints, Part, Ints]]:
    """List the pairs of parts that share items, each with those items' rows in it."""
    found: list[tuple[Part, Ints, Part, Ints]] = []
    for part in first.parts:
        for other in second.parts:
            _, rows, other_rows = np.intersect1d(part.items, other.items, return_indices=True)
            if len(rows):
                found.append((part, rows, other, other_rows))
    return found


def item_values_in(target: BoundModel, source: BoundModel, values: Floats) -> Floats:
    """Return the target's item values that the source's `values` stand for, with NaN where they give none.

    A slope on a trait that the source's item does not measure is 0. One source trait stands for all of the target's.
    """
    found = np.full(target.trait_span.start, np.nan)
    for part, rows, other, other_rows in overlaps(target, source):
        wanted, given = part.item_set, other.item_set
        in_logits = other.of(values) * given.scalings
        for parameter in wanted.parameters:
            value = values_meaning(given, other.of(values), parameter)
            if value is None and type(given) is type(wanted) and given.columns == wanted.columns:
                # The same curves, on another trait.
                value = in_logits[:, given.columns[parameter.name]] / parameter.scaling
            if value is not None:
                part.of(found)[rows, wanted.columns[parameter.name]] = value[other_rows]
        if isinstance(wanted, SlopeInterceptItems) and isinstance(given, SlopeInterceptItems):
            by_trait = given.loadings.matrix(in_logits[:, given.slopes])[other_rows] / wanted.scaling_constant
            traits = wanted.loadings.traits[rows] % given.loadings.dimensions
            part.of(found)[rows, wanted.slopes] = np.take_along_axis(by_trait, traits, axis=1)
    return found
