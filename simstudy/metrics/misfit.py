"""Which null hypotheses of the tests of fit are false, as the truth tells."""

import numpy as np

from simstudy.arrays import Bools, Floats
from simstudy.distributions import MultivariateNormal, Normal
from simstudy.estimate.result import Estimates
from simstudy.metrics.curves import nodes_and_weights, true_curves
from simstudy.metrics.truth import Truth, true_values
from simstudy.model.item_set import ItemSet
from simstudy.model.scoring import Coding
from simstudy.settings import FREE
from simstudy.traits.normal import CORRELATION

POINTS, REACH = 9, 3.0
SAME_CURVES = 1e-4
"""The largest difference between probabilities that counts as none."""
MOST_STEPS = 40


def misfit(truth: Truth, estimates: Estimates, coding: Coding) -> dict[str, Floats]:
    """Return 1 for a false null hypothesis and 0 for a true one: of the `fit`, of each of its `items` and `pairs`.

    All are NaN after a user's step, since it may have done anything to the data.
    """
    condition, count = truth.condition, len(coding.items)
    items = _other_curves(truth, estimates, coding)
    lacks_a_trait = len(truth.traits) > len(estimates.bound_model.model.traits)
    pairs = np.outer(items, items) & lacks_a_trait
    if condition.testlets:
        testlet = np.array(condition.testlets.labels)
        items, pairs = items | (testlet > 0), pairs | ((testlet[:, None] == testlet) & (testlet > 0))
    if condition.careless:
        items, pairs = np.ones(count, bool), np.ones((count, count), bool)
    if coding.scores_missing and (condition.omission_rate or condition.not_reached):
        items, pairs = np.ones(count, bool), pairs | bool(condition.not_reached)
    found = {"fit": np.array(items.any() or _other_population(truth, estimates)), "items": items, "pairs": pairs}
    return {over: np.where(bool(condition.step), np.nan, false) for over, false in found.items()}


def _other_population(truth: Truth, estimates: Estimates) -> bool:
    """Whether the traits are not normal, or the fit fixes their correlation at another value than the true one."""
    drawn = [getattr(value, "distribution", None) for value in truth.condition.traits.values.values()]
    if not all(isinstance(distribution, Normal | MultivariateNormal) for distribution in drawn):
        return True
    model = estimates.bound_model.model
    if len(model.traits) < 2 or model.traits != tuple(truth.traits):
        return False
    fixed, true = model.distribution().moment(CORRELATION), truth.condition.population[2]
    return fixed != FREE and not np.allclose(true[np.triu_indices(len(true), 1)], fixed)


def _other_curves(truth: Truth, estimates: Estimates, coding: Coding) -> Bools:
    """Return the items whose true curves the fitted model cannot take, whatever its parameters."""
    bound_model, names = estimates.bound_model, list(truth.traits)
    if len(names) > len(bound_model.model.traits) and not set(bound_model.model.traits) <= set(names):
        return np.ones(len(bound_model.items), bool)
    nodes = nodes_and_weights(POINTS, REACH, "uniform", len(names))[0]
    generated = truth.mean[:, None] + truth.sd[:, None] * nodes
    true = true_curves(truth, coding, generated)
    # A trait that the truth lacks can be a copy of the first.
    rows = [names.index(trait) if trait in names else 0 for trait in bound_model.model.traits]
    theta = np.where(bound_model.distribution.movable[:, None], nodes[rows], generated[rows])
    known = true_values(truth, bound_model, coding, derived=False)
    start, differs = np.where(np.isnan(known), estimates.values, known), np.zeros(len(bound_model.items), bool)
    for part in bound_model.parts:
        values, gaps = _nearest(part.item_set, part.of(start), theta, np.array([true[item] for item in part.items]))
        shared = [values[:, part.item_set.columns[p.name]] for p in part.item_set.parameters if p.shared]
        differs[part.items] = (gaps > SAME_CURVES) | any(np.ptp(column) > 10 * SAME_CURVES for column in shared)
    return differs


def _nearest(item_set: ItemSet, values: Floats, theta: Floats, target: Floats) -> tuple[Floats, Floats]:
    """Return the values whose curves are nearest to `target`, and each item's largest gap. By Levenberg-Marquardt."""
    count = len(values)
    movable = ~np.hstack([parameter.fixed_mask(count) for parameter in item_set.parameters])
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
