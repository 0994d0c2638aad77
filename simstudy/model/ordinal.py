"""Items with ordered categories: the graded and generalized partial credit models."""

from abc import ABC
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np

from simstudy.arrays import Floats, Ints
from simstudy.model.abilities import HasUtilities, Link, Utilities
from simstudy.model.category_kernels import graded_gradient, graded_table
from simstudy.model.citation import Citation
from simstudy.model.formats import ATTEMPTS, NOMINAL, ORDERED
from simstudy.model.item_set import Curves, Gradient, ItemSet, Margins
from simstudy.model.items import Item
from simstudy.model.links import TINY, discriminant_start, nominal_curves, softmax_residuals, whole_lanes
from simstudy.model.logistic import (
    DIFFICULTY,
    INTERCEPT,
    SLOPE,
    STANDARD_NORMAL,
    USUAL_SLOPES,
    CumulativeItems,
    DesignOrStructure,
    SlopeInterceptItems,
)
from simstudy.model.scaling_constant import TakesScalingConstant
from simstudy.model.testlets import TakesTestlets
from simstudy.parameters import Parameter

USUAL_THRESHOLDS = STANDARD_NORMAL | {"spacing": 0.8}
LOCATION = replace(DIFFICULTY, meaning="mean step")
THRESHOLD = Parameter("tau", "step less the mean step", DIFFICULTY.bounds, constraint="sum-zero", shared=True)


def _parameters(family: str, categories: int) -> tuple[Parameter, Parameter, Parameter]:
    """Return a, d and b. With two categories they are those of the 2PL."""
    steps = range(1, categories)
    a, d, b = SLOPE, replace(INTERCEPT, indices=steps), replace(DIFFICULTY, indices=steps)
    if categories > 2:
        a, d, b = (replace(each, meaning=each.meaning.replace("logistic", family)) for each in (a, d, b))
    return a, d, b


class GradedItems(CumulativeItems):
    """P(category >= k) = logistic(a theta + d_k), with d_1 > d_2 > ... (Samejima, 1969)."""

    def __init__(self, items: Sequence[Item], dimensions: int) -> None:
        a, d, b = _parameters("graded", items[0].categories)
        super().__init__(items, dimensions, a, replace(d, constraint="decreasing"), b)

    def curves_in_logits(self, values: Floats, theta: Floats) -> Curves:
        slopes, intercepts = values[:, self.slopes], values[:, self.columns["d"]].copy()
        logits, points = whole_lanes(self.loadings.combine(slopes, theta)), theta.shape[1]
        table = np.empty((len(values), self.categories, logits.shape[1]))
        graded_table(logits, intercepts, table)

        def pullback(counts: Floats) -> Gradient:
            by_logit, gradient = np.zeros(logits.shape), np.empty(values.shape)
            graded_gradient(intercepts, table, whole_lanes(counts), by_logit, gradient)
            gradient[:, self.slopes] = self.loadings.pullback(theta, by_logit[:, :points])
            return Gradient(gradient, self.loadings.in_trait(slopes, by_logit[:, :points]))

        return table[..., :points], pullback


class PartialCreditItems(SlopeInterceptItems, HasUtilities):
    """P(category k) is proportional to exp(k a theta + d_k), with d_0 = 0 (Muraki, 1992)."""

    def __init__(self, items: Sequence[Item], dimensions: int) -> None:
        a, d, b = _parameters("partial credit", items[0].categories)
        bound = max(d.bounds[1], 6.0 * items[0].categories)  # These intercepts are sums over steps.
        super().__init__(items, dimensions, a, replace(d, bounds=(-bound, bound)), b)
        self.scores = np.arange(float(self.categories))
        self.intercept_steps = self.scores[1:]

    def curves_in_logits(self, values: Floats, theta: Floats) -> Curves:
        slopes = values[:, self.slopes]
        # A nominal item in a theta, whose slopes are the scores.
        scores, intercepts = np.zeros((2, len(values), self.categories))
        scores[:], intercepts[:, 1:] = self.scores, values[:, self.columns["d"]]
        table = nominal_curves(scores[None], intercepts, self.loadings.combine(slopes, theta)[None])

        def pullback(counts: Floats) -> Gradient:
            residuals = softmax_residuals(counts, table)
            by_logit = self.scores @ residuals
            gradient = np.concatenate([self.loadings.pullback(theta, by_logit), residuals[:, 1:].sum(axis=2)], axis=1)
            return Gradient(gradient, self.loadings.in_trait(slopes, by_logit))

        return table, pullback

    def start_in_logits(self, margins: Margins) -> Floats:
        shares = margins.shares
        centred = self.scores - (shares @ self.scores)[:, None]
        trend = (shares * centred * margins.trends).sum(axis=1) / ((shares * centred**2).sum(axis=1) + TINY)
        slopes, intercepts = discriminant_start(Margins(shares, trend[:, None] * centred))
        return np.hstack([self.start_slopes(slopes[:, 1:2]), intercepts[:, 1:]])

    def derive(self, values: Floats) -> dict[str, Floats]:
        return {"b": np.diff(super().derive(values)["b"], axis=1, prepend=0.0)}

    def complete(self, given: dict[str, Floats]) -> dict[str, Floats]:
        return super().complete(given | {"b": np.cumsum(given["b"], axis=1)}) if "b" in given else given

    def implied(self, values: Floats, meaning: str) -> Floats | float | None:
        if meaning == "nominal slope" and self.loadings.dimensions == 1:
            return values[:, :1] * self.scores
        if meaning == "nominal intercept" and self.loadings.dimensions == 1:
            return values * (self.scores > 0)
        if meaning in (LOCATION.meaning, THRESHOLD.meaning) and self.loadings.dimensions == 1:
            steps = self.derive(values)["b"]
            location = steps.mean(axis=1, keepdims=True)
            return location if meaning == LOCATION.meaning else steps - location
        return super().implied(values, meaning)

    def utilities(self) -> Utilities:
        scores = np.repeat(self.scores[:, None], self.loadings.count, axis=1)
        outcomes = np.arange(self.categories)
        return Utilities(Link.SOFTMAX, self.loadings.traits, scores, outcomes, False, np.eye(self.categories)[1:])


def best_last(item: Item) -> tuple[Item, Ints] | None:
    """Reverse the categories of attempts, so that success at once is the top score."""
    return (item._replace(format=ORDERED), np.arange(item.categories)[::-1]) if item.format is ATTEMPTS else None


@dataclass(frozen=True)
class OrderedCategories(TakesTestlets, ABC):
    item_settings: ClassVar = {"options": 5}
    counts_categories = True

    def recode(self, item: Item) -> tuple[Item, Ints] | None:
        return best_last(item)

    def objection(self, item: Item) -> str | None:
        return None if item.format is NOMINAL and not item.key else super().objection(item)


@dataclass(frozen=True)
class Graded(OrderedCategories, DesignOrStructure, TakesScalingConstant):
    name = "grm"
    summary = "Graded response model"
    citation = Citation(
        "graded response model", "GRM", "Samejima, 1969", "logit P(X ≥ k) = aθ + d[k], and b[k] = -d[k]/a"
    )
    item_settings: ClassVar = {"options": 5, "design": None}
    alternatives: ClassVar = {"b": "d"}

    def item_set_on(self, items: Sequence[Item], dimensions: int) -> ItemSet:
        return GradedItems(items, dimensions).scaled(self.scaling_constant)

    def item_defaults(self) -> dict[str, Any]:
        return {"a": USUAL_SLOPES, "b": USUAL_THRESHOLDS}


@dataclass(frozen=True)
class PartialCredit(Graded):
    name = "gpcm"
    summary = "Generalized partial credit model"
    citation = Citation(
        "generalized partial credit model", "GPCM", "Muraki, 1992", "log P(X = k)/P(X = k - 1) = a(θ - b[k])"
    )

    def item_set_on(self, items: Sequence[Item], dimensions: int) -> ItemSet:
        return PartialCreditItems(items, dimensions).scaled(self.scaling_constant)
