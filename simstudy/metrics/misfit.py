"""Which null hypotheses of the tests of fit are false, as the truth tells."""

import numpy as np

from simstudy.arrays import Bools, Floats, Ints
from simstudy.estimate.parameter_table import ParameterTable
from simstudy.estimate.result import Estimates
from simstudy.metrics.curves import nodes_and_weights, true_curves
from simstudy.metrics.scales import held_moments
from simstudy.metrics.true_testlets import has_true_testlet, in_same_testlet, testlets_of, true_testlets
from simstudy.metrics.truth import Truth, link, true_values
from simstudy.model.bound import NO_ITEM
from simstudy.model.contract import Model
from simstudy.model.item_set import ItemSet
from simstudy.model.scoring import Coding
from simstudy.simulate.generator import Condition, Sample
from simstudy.traits.clustered import SPECIFIC
from simstudy.traits.distribution import trait_family
from simstudy.traits.normal import NormalTraits

POINTS, REACH = 9, 3.0
SAME_CURVES = 1e-4
"""The largest difference between probabilities that counts as none."""
SAME_VALUES = 1e-3
MOST_STEPS = 40


def misfit(sample: Sample, condition: Condition, estimates: Estimates, coding: Coding) -> dict[str, Floats]:
    """Return 1 for a false null hypothesis and 0 for a true one: of the `fit`, of each of its `items` and `pairs`.

    All are NaN after a user's step, since it may have done anything to the data.
    """
    truth = link(sample, condition, estimates.parameters, "population", on_reference=False)
    items = _other_curves(truth, estimates, coding)
    lacks_a_trait = len(truth.traits) > len(estimates.bound_model.model.traits)
    testlets = testlets_of(condition.model, condition.items)
    pairs = np.outer(items, items) & (in_same_testlet(testlets) if testlets.any() else lacks_a_trait)
    for group, form in zip(condition.each_group, np.array(condition.forms), strict=True):
        of_items, of_pairs = _violated(group, estimates.bound_model.model, coding)
        given = form | (not condition.groups)
        items, pairs = items | (of_items & given), pairs | (of_pairs & np.outer(given, given))
    whole = np.array(items.any() or _other_population(truth, estimates.parameters))
    unknown = any(group.step for group in condition.each_group)
    return {
        over: np.where(unknown, np.nan, false) for over, false in {"fit": whole, "items": items, "pairs": pairs}.items()
    }


def _violated(group: Condition, fitted: Model, coding: Coding) -> tuple[Bools, Bools]:
    """Return the items and pairs that one group's violations affect."""
    count = len(coding.items)
    items, pairs = np.zeros(count, bool), np.zeros((count, count), bool)
    if group.testlets:
        ignored = true_testlets(group) * ~has_true_testlet(fitted, group)
        items, pairs = ignored > 0, in_same_testlet(ignored)
    if group.careless or group.omissions_by_response:
        items, pairs = np.ones(count, bool), np.ones((count, count), bool)
    if coding.scores_missing and (group.omission_rate or group.not_reached):
        items, pairs = np.ones(count, bool), pairs | bool(group.not_reached)
    return items, pairs


def _other_population(truth: Truth, fitted: ParameterTable) -> bool:
    """Whether the traits are not normal in a group of the fit, or it holds or equates their moments wrongly."""
    condition, distribution = truth.condition, fitted.bound_model.distribution
    drawn = [group.traits for group in condition.each_group]
    if isinstance(distribution, NormalTraits):  # The covariates are then part of what the fit takes for normal.
        drawn += [g.covariates.variables for g in condition.each_group if g.covariates and g.covariates.effects.any()]
    if not all(traits.are_normal for traits in drawn):
        return True
    if fitted.groups < len(condition.each_group):
        rows = [np.concatenate([moments.mean, moments.covariance.ravel()]) for moments in condition.populations]
        if np.ptp(rows, axis=0).max() > SAME_CURVES:
            return True
    movable, values = distribution.movable, []
    for group, held in enumerate(held_moments(fitted)):
        true = truth.moments(distribution, group)
        if true is None:
            return False
        gaps = [(held.mean - true.mean)[movable], (held.sd - true.sd)[movable], held.correlation - true.correlation]
        if any((np.abs(gap) > SAME_CURVES).any() for gap in gaps):
            return True
        values.append(distribution.values_of(true))
    return bool(_unequal(np.array(values), fitted.sharing[:, fitted.bound_model.trait_span]).any())


def _other_curves(truth: Truth, estimates: Estimates, coding: Coding) -> Bools:
    """Return the items whose true curves, in all groups that were given them, the fit cannot take by any values."""
    fitted, bound_model, names = estimates.parameters, estimates.bound_model, list(truth.traits)
    if len(names) > len(bound_model.model.traits) and not set(bound_model.model.traits) <= set(names):
        return np.ones(len(bound_model.items), bool)
    generated, theta = truth.nodes(nodes_and_weights(POINTS, REACH, "uniform", len(names))[0])
    # A trait that the truth lacks can be a copy of the first, and a specific one can have no effect.
    theta = theta[[names.index(trait) if trait in names else 0 for trait in bound_model.model.traits]]
    theta[[trait_family(trait) == SPECIFIC and trait not in names for trait in bound_model.model.traits]] = 0.0
    forms = np.array(truth.condition.forms) | (not truth.condition.groups)
    differs, nearest = np.zeros(len(bound_model.items), bool), np.zeros((len(forms), bound_model.size))
    for group, form in enumerate(forms):
        true, held = true_curves(truth, coding, generated, group), fitted.held[group % fitted.groups]
        known = true_values(truth, bound_model, coding, derived=False, group=group)
        start = np.where(np.isnan(known), fitted.by_group(estimates.values)[0], known)
        start = np.where(np.isnan(held), start, held)
        for part in bound_model.parts:
            target = np.array([true[item] for item in part.items])
            values, gaps = _nearest(part.item_set, part.of(start), np.isnan(part.of(held)), theta, target)
            differs[part.items] |= form[part.items] & ((gaps > SAME_CURVES) | _unshared(part.item_set, values))
            part.of(nearest[group])[:] = values
    items = bound_model.labels.item
    nearest[~forms[:, items] | (items == NO_ITEM)] = np.nan
    sharing = np.broadcast_to(fitted.sharing, nearest.shape)
    return differs | np.isin(np.arange(len(differs)), items[_unequal(nearest, sharing)])


def _unshared(item_set: ItemSet, values: Floats) -> Bools:
    """Return the items that share a parameter in the model, but whose `values` of it differ."""
    differs = np.zeros(len(values), bool)
    for parameter in (parameter for parameter in item_set.parameters if parameter.shared):
        sets, column = parameter.sharing_sets(len(values)), values[:, item_set.columns[parameter.name]]
        for number in np.unique(sets):
            differs[sets == number] |= np.ptp(column[sets == number], axis=0).max() > SAME_VALUES
    return differs


def _unequal(values: Floats, sharing: Ints) -> Bools:
    """Return the columns in which two groups that share a value differ. Both arrays are shaped (groups, values)."""
    gaps = np.abs(values[:, None] - values[None])
    return ((gaps > SAME_VALUES) & (sharing[:, None] == sharing[None])).any(axis=(0, 1))


def _nearest(item_set: ItemSet, values: Floats, movable: Bools, theta: Floats, target: Floats) -> tuple[Floats, Floats]:
    """Return the values whose curves are nearest to `target`, and each item's largest gap. By Levenberg-Marquardt."""
    count = len(values)
    lower, upper = np.hstack([np.tile(np.c_[list(p.bounds)], p.size) for p in item_set.parameters])

    def gaps_at(trial: Floats) -> Floats:
        return np.nan_to_num(item_set.curves(trial, theta)[0] - target, nan=1.0).reshape(count, -1)

    gaps, damping = gaps_at(values), np.full(count, 1e-4)
    unfinished = np.abs(gaps).max(axis=1) > SAME_CURVES / 10
    for _ in range(MOST_STEPS):
        if not unfinished.any():
            break
        slopes = np.stack([gaps_at(values + nudge) - gaps for nudge in 1e-6 * np.eye(item_set.width)], axis=2) * 1e6
        slopes *= movable[:, None]
        normal = slopes.mT @ slopes + damping[:, None, None] * np.eye(item_set.width)
        trial = np.clip(values - np.linalg.solve(normal, slopes.mT @ gaps[..., None])[..., 0], lower, upper)
        trial_gaps = gaps_at(trial)
        left = (trial_gaps**2).sum(axis=1) / ((gaps**2).sum(axis=1) + 1e-300)
        values, gaps = (np.where(left[:, None] < 1, *pair) for pair in ((trial, values), (trial_gaps, gaps)))
        damping *= np.where(left < 1, 0.1, 30)
        unfinished &= (np.abs(left - 1) > 1e-3) & (np.abs(gaps).max(axis=1) > SAME_CURVES / 10)
    return values, np.abs(gaps).max(axis=1)
