"""Right-or-wrong items: P(right) = g + (u - g) logistic(a theta + d)."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from copy import copy
from dataclasses import dataclass, fields, replace
from typing import Any, ClassVar, Self

import numpy as np
from numpy.random import Generator

from simstudy.arrays import Floats
from simstudy.model import logistic_kernels as kernels
from simstudy.model.abilities import HasUtilities, Link, Utilities
from simstudy.model.citation import Citation
from simstudy.model.contract import NeedsRestarts, Nested
from simstudy.model.formats import NOMINAL, ORDERED
from simstudy.model.item_set import Curves, Gradient, ItemSet, Margins
from simstudy.model.items import Item
from simstudy.model.links import LARGEST_LOGIT, TINY, cumulative_start
from simstudy.model.loadings import Confirmatory, Loadings, consecutive_design
from simstudy.model.scaling_constant import TakesScalingConstant
from simstudy.model.testlets import NO_STRUCTURE, TakesTestlets
from simstudy.parameters import SLOPE_BOUNDS, Parameter

SLOPE = Parameter("a", "logistic slope", SLOPE_BOUNDS)
INTERCEPT = Parameter("d", "logistic intercept")
DIFFICULTY = Parameter("b", "logistic difficulty", (-10.0, 10.0))
GUESSING = Parameter("g", "guessing", (0.0, 0.9), natural=(True, False), limits=(0.0, 1.0))
CEILING = Parameter("u", "upper asymptote", (0.5, 1.0), natural=(False, True), limits=(0.0, 1.0))
NO_ASYMPTOTES = {GUESSING.meaning: 0.0, CEILING.meaning: 1.0}
STANDARD_NORMAL = {"dist": "normal", "mean": 0, "sd": 1}
USUAL_SLOPES = {"dist": "lognormal", "meanlog": 0.2, "sdlog": 0.3}
USUAL_GUESSING = {"dist": "beta", "shape1": 5, "shape2": 17}
USUAL_CEILING = {"dist": "beta", "shape1": 18, "shape2": 2}
USUAL_OPTIONS = 4


class SlopeInterceptItems(ItemSet):
    """Items with a slope `a` for each of their traits, then intercepts `d`.

    With one trait, difficulties b = -d / a can replace the intercepts. Subclasses give their curves in logits. Under a
    scaling constant D those are D (a theta + d), so that b is the same on every metric.
    """

    scaling_constant = 1.0

    def __init__(self, items: Sequence[Item], dimensions: int, a: Parameter, d: Parameter, b: Parameter) -> None:
        super().__init__(items)
        self.loadings = Loadings(items, dimensions)
        self.slopes = slice(self.loadings.count)
        if dimensions > 1:
            indices = range(1, self.loadings.count + 1) if self.loadings.count > 1 else None
            a = replace(a, meaning=f"{a.meaning} in a design", indices=indices, signs=self.loadings.signs)
        self.parameters, self.derived = (a, d), (b,)
        self.intercept_steps: Floats = np.ones(d.size)
        """How often the slope counts in the term of each intercept."""

    def scaled(self, constant: float) -> Self:
        """Return the same items, with their slopes and intercepts stated under a scaling constant."""
        slope, intercept, *others = self.parameters
        restated = copy(self)
        restated.parameters = (slope.scaled(constant), intercept.scaled(constant), *others)
        restated.scaling_constant = constant
        return restated

    @abstractmethod
    def curves_in_logits(self, values: Floats, theta: Floats) -> Curves: ...

    def curves(self, values: Floats, theta: Floats) -> Curves:
        if self.scaling_constant == 1:
            return self.curves_in_logits(values, theta)
        scalings = self.scalings
        table, pull_logits = self.curves_in_logits(values * scalings, theta)

        def pullback(counts: Floats) -> Gradient:
            assert pull_logits is not None
            in_logits, in_trait = pull_logits(counts)
            return Gradient(in_logits * scalings, in_trait)

        return table, pullback

    def start(self, margins: Margins) -> Floats:
        in_logits = self.start_in_logits(margins)
        return in_logits if self.scaling_constant == 1 else in_logits / self.scalings

    def start_in_logits(self, margins: Margins) -> Floats:
        slope, intercepts = cumulative_start(margins)
        return np.concatenate([self.start_slopes(slope), intercepts], axis=1)

    def start_slopes(self, overall: Floats) -> Floats:
        """One provisional score says little about several traits, so those start from the key."""
        return overall if self.loadings.dimensions == 1 else 1.2 * self.loadings.signs / self.loadings.count

    def rescale(self, values: Floats, mean: Floats, sd: Floats) -> Floats:
        rescaled = values.copy()
        kernels.rescale_terms(rescaled, self.loadings.traits, self.intercept_steps, mean, sd)
        return rescaled

    def direction(self, values: Floats) -> Floats:
        return self.loadings.direction(values[:, self.slopes])

    def derive(self, values: Floats) -> dict[str, Floats]:
        return {"b": -values[:, self.columns["d"]] / self.steepness(values[:, self.slopes])}

    def complete(self, given: dict[str, Floats]) -> dict[str, Floats]:
        return given | {"d": -self.steepness(given["a"]) * given["b"]} if "b" in given else given

    def steepness(self, slopes: Floats) -> Floats:
        return TINY + (slopes if slopes.shape[1] == 1 else np.linalg.norm(slopes, axis=1, keepdims=True))

    def implied(self, values: Floats, meaning: str) -> Floats | float | None:
        return NO_ASYMPTOTES.get(meaning) if self.categories == 2 else None


class CumulativeItems(SlopeInterceptItems, HasUtilities):
    """P(category >= k) = logistic(a theta + d_k)."""

    def utilities(self) -> Utilities:
        outcomes = np.arange(self.categories)
        scores = np.empty((self.categories, 0))
        return Utilities(Link.CUMULATIVE, self.loadings.traits, scores, outcomes, False, np.eye(self.categories - 1))


class LogisticCurve(SlopeInterceptItems):
    """P(right) = logistic(a theta + d) (Birnbaum, 1968)."""

    def __init__(self, items: Sequence[Item], dimensions: int = 1, slope: Parameter = SLOPE) -> None:
        super().__init__(items, dimensions, slope, INTERCEPT, DIFFICULTY)

    def curves_in_logits(self, values: Floats, theta: Floats) -> Curves:
        values, theta, traits = np.ascontiguousarray(values), np.ascontiguousarray(theta), self.loadings.traits
        items, points = len(values), theta.shape[1]
        table = np.empty((items, 2, points))
        kernels.tabulate_logistic(values, traits, theta, LARGEST_LOGIT, table)

        def pullback(counts: Floats) -> Gradient:
            residuals, gradient = np.empty((items, points)), np.empty((items, self.loadings.count + 1))
            kernels.pull_back_logistic(np.ascontiguousarray(counts), table, traits, theta, residuals, gradient)
            return Gradient(gradient, self.loadings.in_trait(values[:, self.slopes], residuals))

        return table, pullback


class LogisticItems(LogisticCurve, CumulativeItems):
    """The logistic curve alone, which is a cumulative one with a single step."""


class FloorItems(LogisticCurve):
    """P(right) = floor + (1 - floor) logistic(a theta + d), with one given floor for all items."""

    def __init__(self, items: Sequence[Item], dimensions: int, floor: float) -> None:
        super().__init__(items, dimensions)
        self.floor = floor

    def curves_in_logits(self, values: Floats, theta: Floats) -> Curves:
        table, pullback = _between_asymptotes(super().curves_in_logits(values, theta), self.floor, 1.0)
        return table, lambda counts: pullback(counts)[0]

    def start_in_logits(self, margins: Margins) -> Floats:
        slope, intercept = cumulative_start(margins, self.floor)
        return np.hstack([self.start_slopes(slope), intercept])

    def implied(self, values: Floats, meaning: str) -> Floats | float | None:
        return self.floor if meaning == GUESSING.meaning else super().implied(values, meaning)


class GuessingItems(LogisticCurve, HasUtilities):
    """P(right) = g + (u - g) logistic(a theta + d). In the 3PL u = 1, and the 4PL (Barton and Lord, 1981) estimates it.

    The 4PL keeps g <= 1/2 <= u, since exchanging the two and negating a and d would give the same curve.
    """

    def __init__(self, items: Sequence[Item], dimensions: int, has_ceiling: bool = False) -> None:
        super().__init__(items, dimensions)
        self.has_ceiling = has_ceiling
        self.asymptotes = (replace(GUESSING, bounds=(0.0, 0.5)), CEILING) if has_ceiling else (GUESSING,)
        self.parameters += self.asymptotes

    def curves_in_logits(self, values: Floats, theta: Floats) -> Curves:
        floor, ceiling = values[:, self.columns["g"]], values[:, self.columns["u"]] if self.has_ceiling else 1.0
        table, pull_all = _between_asymptotes(super().curves_in_logits(values, theta), floor, ceiling)

        def pullback(counts: Floats) -> Gradient:
            (by_curve, in_trait), by_asymptote = pull_all(counts)
            return Gradient(np.hstack([by_curve, by_asymptote[:, : len(self.asymptotes)]]), in_trait)

        return table, pullback

    def start_in_logits(self, margins: Margins) -> Floats:
        floor = np.minimum(0.15, margins.shares[:, 1:] / 2)
        slope, intercept = cumulative_start(margins, floor)
        ceiling = 1 - np.minimum(0.05, margins.shares[:, :1] / 4)
        return np.hstack([self.start_slopes(slope), intercept, floor, ceiling])[:, : self.width]

    def utilities(self) -> Utilities:
        count = 1 + len(self.asymptotes)
        return Utilities(
            Link.ASYMPTOTES, self.loadings.traits, np.empty((count, 0)), np.arange(count), False, np.eye(count)
        )


def _between_asymptotes(
    logistic_curves: Curves, floor: Floats | float, ceiling: Floats | float
) -> tuple[Floats, Callable[[Floats], tuple[Gradient, Floats]]]:
    """Those who do not know are right with the chance `floor`, and those who do with the chance `ceiling`.

    The pullback gives the gradient of the logistic curve, and that in both asymptotes, shaped (items, 2).
    """
    knowing, pull_knowing = logistic_curves
    table, asymptotes = np.empty_like(knowing), np.empty((2, len(knowing), 1))
    asymptotes[0], asymptotes[1] = floor, ceiling
    kernels.mix_asymptotes(knowing, asymptotes[0].ravel(), asymptotes[1].ravel(), table)

    def pullback(counts: Floats) -> tuple[Gradient, Floats]:
        # Share each answer between those who know and those who do not.
        assert pull_knowing is not None
        per_wrong, per_right = counts[:, 0] / table[:, 0], counts[:, 1] / table[:, 1]
        states = np.empty_like(counts)
        states[:, 0] = knowing[:, 0] * (floor * per_right + (1 - floor) * per_wrong)
        states[:, 1] = knowing[:, 1] * (ceiling * per_right + (1 - ceiling) * per_wrong)
        return pull_knowing(states), (knowing @ (per_right - per_wrong)[..., None])[..., 0]

    return table, pullback


@dataclass(frozen=True)
class RightOrWrong(TakesTestlets, ABC):
    alternatives: ClassVar = {"b": "d"}

    def item(self, **described: Any) -> Item:
        return Item(ORDERED, 2, described.get("options") or 0, traits=described.get("design") or ())

    def item_defaults(self) -> dict[str, Any]:
        return {"a": USUAL_SLOPES, "d": STANDARD_NORMAL}

    def objection(self, item: Item) -> str | None:
        if item.categories == 2 and item.format in (ORDERED, NOMINAL):
            return None
        return f"needs right-or-wrong items, but these have {item.categories} categories"


@dataclass(frozen=True)
class SlopeInterceptModel(Confirmatory, ABC):
    """With several traits and no design, each trait gets an equal run of items."""

    def describe(self, rows: list[dict[str, Any]], rng: Generator) -> tuple[Item, ...]:
        if (self.dimensions or 1) > 1 and not rows[0].get("design"):
            design = consecutive_design(len(rows), len(self.traits))
            rows = [row | {"design": traits} for row, traits in zip(rows, design, strict=True)]
        return super().describe(rows, rng)


@dataclass(frozen=True)
class DesignOrStructure(TakesTestlets, SlopeInterceptModel, ABC):
    """Its several traits come from the items' design, or else from a structure."""

    def for_items(self, items: Sequence[Item]) -> Self:
        return super().for_items(items) if self.structure == NO_STRUCTURE else self


@dataclass(frozen=True)
class OnePL(RightOrWrong, TakesScalingConstant):
    name = "1pl"
    summary = "One-parameter logistic model: one estimated slope for all items"
    citation = Citation(
        "one-parameter logistic model", "1PL", "Birnbaum, 1968", "logit P(X = 1) = aθ + d with one a for all items"
    )

    def item_set_on(self, items: Sequence[Item], dimensions: int) -> ItemSet:
        return LogisticItems(items, dimensions, replace(SLOPE, shared=True)).scaled(self.scaling_constant)

    def item_defaults(self) -> dict[str, Any]:
        return super().item_defaults() | {"a": 1}


@dataclass(frozen=True)
class TwoPL(RightOrWrong, DesignOrStructure, TakesScalingConstant):
    name = "2pl"
    summary = "Two-parameter logistic model"
    citation = Citation(
        "two-parameter logistic model", "2PL", "Birnbaum, 1968", "logit P(X = 1) = aθ + d, and b = -d/a"
    )
    item_settings: ClassVar = {"design": None}

    def item_set_on(self, items: Sequence[Item], dimensions: int) -> ItemSet:
        return LogisticItems(items, dimensions).scaled(self.scaling_constant)


@dataclass(frozen=True)
class FixedGuessing(RightOrWrong, TakesScalingConstant):
    name = "2.5pl"
    summary = "Logistic model with guessing fixed at 1 / options"
    citation = Citation(
        "three-parameter logistic model with guessing fixed at chance", "2.5PL", "Birnbaum, 1968", options="options"
    )
    item_settings: ClassVar = {"options": USUAL_OPTIONS}

    def item_set_on(self, items: Sequence[Item], dimensions: int) -> ItemSet:
        return FloorItems(items, dimensions, 1 / (items[0].options or USUAL_OPTIONS)).scaled(self.scaling_constant)


@dataclass(frozen=True)
class ThreePL(RightOrWrong, DesignOrStructure, TakesScalingConstant):
    name = "3pl"
    summary = "Three-parameter logistic model"
    citation = Citation(
        "three-parameter logistic model",
        "3PL",
        "Birnbaum, 1968",
        "P(X = 1) = g + (1 - g) logistic(aθ + d), and b = -d/a",
    )
    item_settings: ClassVar = {"design": None}

    def item_set_on(self, items: Sequence[Item], dimensions: int) -> ItemSet:
        return GuessingItems(items, dimensions).scaled(self.scaling_constant)

    def item_defaults(self) -> dict[str, Any]:
        return super().item_defaults() | {"g": USUAL_GUESSING}

    def priors(self, method: str) -> dict[str, Any]:
        return {"g": USUAL_GUESSING} if method == "bayes" else {}


@dataclass(frozen=True)
class FourPL(ThreePL, NeedsRestarts):
    name = "4pl"
    summary = "Four-parameter logistic model: the 3PL with an upper asymptote"
    citation = Citation(
        "four-parameter logistic model",
        "4PL",
        "Barton & Lord, 1981",
        "P(X = 1) = g + (u - g) logistic(aθ + d), and b = -d/a",
    )

    def item_set_on(self, items: Sequence[Item], dimensions: int) -> ItemSet:
        return GuessingItems(items, dimensions, has_ceiling=True).scaled(self.scaling_constant)

    def item_defaults(self) -> dict[str, Any]:
        return super().item_defaults() | {"u": USUAL_CEILING}

    def priors(self, method: str) -> dict[str, Any]:
        return super().priors(method) | ({"u": USUAL_CEILING} if method == "bayes" else {})

    def nested(self) -> tuple[Nested, ...]:
        three = ThreePL(**{field.name: getattr(self, field.name) for field in fields(ThreePL)})
        return (Nested(three, lambda items, values: np.insert(values, items.columns["u"].start, 1.0, axis=1), {}),)
