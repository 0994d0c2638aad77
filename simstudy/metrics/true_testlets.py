"""What the truth says about the testlets that a fit has."""

import numpy as np

from simstudy.arrays import Bools, Floats, Ints
from simstudy.model.bound import BoundModel
from simstudy.model.contract import Model
from simstudy.model.links import TINY
from simstudy.model.testlets import ClusteredItems, Structured
from simstudy.simulate.generator import Condition


def testlets_of(model: Model, items: int) -> Ints:
    """Return each item's testlet under the model's structure, or 0."""
    return np.array(model.testlets) if isinstance(model, Structured) and model.testlets else np.zeros(items, int)


def true_testlets(group: Condition) -> Ints:
    """Those of the generating model, or of its local dependence."""
    return np.array(group.testlets.labels) if group.testlets else testlets_of(group.model, group.items)


def in_same_testlet(testlets: Ints) -> Bools:
    """Shaped (items, items)."""
    return (testlets[:, None] == testlets) & (testlets > 0)


def has_true_testlet(fitted: Model, group: Condition) -> Bools:
    """Return the items that the fit puts together with the very same items as the truth does."""
    same = in_same_testlet(testlets_of(fitted, group.items)) == in_same_testlet(true_testlets(group))
    return np.all(same, axis=1)


def true_effects(fitted: Model, group: Condition, bound_model: BoundModel, values: Floats, unit: float) -> Floats:
    """Return the SD of the effect that each item's fitted testlet truly adds to the general trait.

    The true `values` are on a scale with this `unit`. It is NaN where the fit cuts across the true testlets, or the
    truth has other traits.
    """
    true, sds = true_testlets(group), np.zeros(group.items)
    if bound_model.trait_count > 1 and not testlets_of(group.model, group.items).any():
        return sds + np.nan
    if group.testlets:
        sds[true > 0] = group.testlets.sd / unit
    for part in bound_model.parts:
        if isinstance(part.item_set, ClusteredItems):
            rows = part.of(values)
            sds[part.items] = part.item_set.specific_slopes(rows)[:, 0] / (rows[:, 0] + TINY)
    testlets = testlets_of(fitted, group.items)
    has_no_effect = ~np.isin(testlets, testlets[sds != 0]) | (testlets == 0)
    return np.where(has_no_effect, 0.0, np.where(has_true_testlet(fitted, group), sds, np.nan))


def unmatched_traits(fitted: Model, condition: Condition) -> frozenset[str]:
    """Return the fit's specific traits whose true namesakes have other items."""
    if len(fitted.traits) == 1:
        return frozenset()
    testlets, true = (testlets_of(model, condition.items) for model in (fitted, condition.model))
    labels = range(1, min(testlets.max(), true.max()) + 1)
    return frozenset(fitted.traits[label] for label in labels if ((testlets == label) != (true == label)).any())
