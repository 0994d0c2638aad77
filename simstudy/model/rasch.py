"""The Rasch family: every slope is 1, so results are in logits and the trait's variance is estimated."""

from abc import ABC
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np

from simstudy.arrays import Floats
from simstudy.model.citation import Citation
from simstudy.model.item_set import Curves, Gradient, ItemSet, Margins
from simstudy.model.items import Item
from simstudy.model.logistic import STANDARD_NORMAL, LogisticItems, RightOrWrong, SlopeInterceptItems
from simstudy.model.ordinal import LOCATION, THRESHOLD, USUAL_THRESHOLDS, OrderedCategories, PartialCreditItems
from simstudy.model.testlets import TakesTestlets

VARIANCE_PRIOR = {"dist": "lognormal", "meanlog": 0, "sdlog": 1}


class StepItems(ItemSet):
    """P(category k) is proportional to exp(sum over steps h <= k of a (theta - b_h)) (Rasch, 1960; Masters, 1982).

    A fit holds a at 1. It is among the values so that true values can be put on the scale of a model with free slopes.
    """

    def __init__(self, items: Sequence[Item], dimensions: int) -> None:
        super().__init__(items)
        family = LogisticItems if self.categories == 2 else PartialCreditItems
        self.general: SlopeInterceptItems = family(items, dimensions)
        """The same curves in slopes and intercepts."""
        (slope, intercepts), (steps,) = self.general.parameters, self.general.derived
        self.parameters, self.derived = (replace(slope, fixed=np.array(True), fixed_at=1.0), steps), (intercepts,)
        self.slopes = self.general.slopes
        self._to_sums: Floats = np.tri(self.categories - 1).T
        """From the values after the slopes to the sum of the steps up to each category."""

    def curves(self, values: Floats, theta: Floats) -> Curves:
        general_values = self._general_values(values)
        table, pull_general = self.general.curves(general_values, theta)

        def pullback(counts: Floats) -> Gradient:
            assert pull_general is not None
            by_general, in_trait = pull_general(counts)
            by_step = by_general[:, self.slopes.stop :] @ self._to_sums.T
            gradient = np.concatenate([by_general[:, self.slopes], -values[:, :1] * by_step], axis=1)
            gradient[:, 0] -= np.vecdot(by_step, values[:, self.slopes.stop :])
            return Gradient(gradient, in_trait)

        return table, pullback

    def start(self, margins: Margins) -> Floats:
        intercepts = self.general.start(margins)[:, 1:]
        return self._assemble(-np.diff(intercepts, axis=1, prepend=0.0))

    def rescale(self, values: Floats, mean: Floats, sd: Floats) -> Floats:
        slopes, loadings = values[:, self.slopes], self.general.loadings
        rescaled = values / sd[0]
        rescaled[:, self.slopes] = slopes * sd[loadings.traits]
        rescaled[:, self.columns["b"]] -= loadings.combine(slopes, mean[:, None]) / rescaled[:, :1]
        return rescaled

    def direction(self, values: Floats) -> Floats:
        return self.general.direction(values)

    def derive(self, values: Floats) -> dict[str, Floats]:
        return {"d": self._general_values(values)[:, 1:]}

    def complete(self, given: dict[str, Floats]) -> dict[str, Floats]:
        steps = -np.diff(given["d"], axis=1, prepend=0.0) if "d" in given else given["b"]
        return given | {"a": np.ones((len(steps), 1)), "b": steps}

    def implied(self, values: Floats, meaning: str) -> Floats | float | None:
        general_values = self._general_values(values)
        if meaning == self.general.derived[0].meaning:
            return self.general.derive(general_values)["b"]
        return self.general.implied(general_values, meaning)

    def _assemble(self, steps: Floats) -> Floats:
        return np.hstack([np.ones((len(steps), 1)), steps])

    def _general_values(self, values: Floats) -> Floats:
        intercepts = -values[:, :1] * (values[:, self.slopes.stop :] @ self._to_sums)
        return np.concatenate([values[:, self.slopes], intercepts], axis=1)


class RatingScaleItems(StepItems):
    """Step k is b + tau_k, with thresholds tau that all items share and that add up to 0 (Andrich, 1978)."""

    def __init__(self, items: Sequence[Item], dimensions: int) -> None:
        super().__init__(items, dimensions)
        self.parameters = (self.parameters[0], LOCATION, replace(THRESHOLD, indices=range(1, self.categories)))
        self._to_sums = np.vstack([np.arange(1.0, self.categories), self._to_sums])

    def complete(self, given: dict[str, Floats]) -> dict[str, Floats]:
        """Thresholds that do not add up to 0 leave their mean in the location, so that the steps are as given."""
        excess = given["tau"].mean(axis=1, keepdims=True)
        return super().complete({"b": given["b"] + excess, "tau": given["tau"] - excess})

    def _assemble(self, steps: Floats) -> Floats:
        """Medians keep the huge steps of a category that one item lacks from the others."""
        thresholds = np.median(steps - np.median(steps, axis=1, keepdims=True), axis=0)
        thresholds -= thresholds.mean()
        locations = np.median(steps - thresholds, axis=1, keepdims=True)
        return super()._assemble(np.hstack([locations, np.tile(thresholds, (len(steps), 1))]))


@dataclass(frozen=True)
class InLogits(TakesTestlets, ABC):
    alternatives: ClassVar = {"d": "b"}

    @property
    def in_logits(self) -> bool:
        return True

    def item_set_on(self, items: Sequence[Item], dimensions: int) -> ItemSet:
        return StepItems(items, dimensions)

    def priors(self, method: str) -> dict[str, Any]:
        return {"theta_variance": VARIANCE_PRIOR} if method == "bayes" else {}


@dataclass(frozen=True)
class Rasch(InLogits, RightOrWrong):
    name = "rasch"
    summary = "Rasch model: difficulties in logits, and a free variance"
    citation = Citation("Rasch model", "", "Rasch, 1960", "logit P(X = 1) = θ - b")

    def item_defaults(self) -> dict[str, Any]:
        return {"b": STANDARD_NORMAL}


@dataclass(frozen=True)
class MastersPartialCredit(InLogits, OrderedCategories):
    name = "pcm"
    summary = "Partial credit model: steps in logits, and a free variance"
    citation = Citation("partial credit model", "PCM", "Masters, 1982", "log P(X = k)/P(X = k - 1) = θ - b[k]")

    def item_defaults(self) -> dict[str, Any]:
        return {"b": USUAL_THRESHOLDS}


@dataclass(frozen=True)
class RatingScale(InLogits, OrderedCategories):
    name = "rsm"
    summary = "Rating scale model: item locations and common thresholds in logits, and a free variance"
    citation = Citation("rating scale model", "RSM", "Andrich, 1978", "log P(X = k)/P(X = k - 1) = θ - b - τ[k]")
    alternatives: ClassVar = {}

    def item_set_on(self, items: Sequence[Item], dimensions: int) -> ItemSet:
        return (StepItems if items[0].categories == 2 else RatingScaleItems)(items, dimensions)

    def item_defaults(self) -> dict[str, Any]:
        return {"b": STANDARD_NORMAL, "tau": USUAL_THRESHOLDS}
