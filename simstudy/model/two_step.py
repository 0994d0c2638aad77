"""Choices made in two steps: SRM-MC (Deng and Bolt, 2016) and the nested logit model (Bolt, Wollack and Suh, 2012)."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.random import Generator

from simstudy.arrays import Bools, Floats, Ints
from simstudy.model.abilities import Bend, HasLocalPeaks, HasRidges
from simstudy.model.citation import Citation
from simstudy.model.contract import NeedsRestarts, Nested, same_values
from simstudy.model.item_set import Curves, ItemSet, Margins
from simstudy.model.items import Item
from simstudy.model.links import (
    TINY,
    centred,
    compiled_curves,
    cumulative_start,
    key_lean,
    keys_of,
    random_tail,
    rescale_linear,
    take_over,
)
from simstudy.model.logistic import INTERCEPT, SLOPE, STANDARD_NORMAL, USUAL_SLOPES
from simstudy.model.nominal import Nominal, SingleAnswer, WithEta, centred_pair, centred_start
from simstudy.model.ridges import FirstOptionRidge
from simstudy.model.state_kernels import two_step_gradient, two_step_table
from simstudy.parameters import INTERCEPT_BOUNDS
from simstudy.traits.normal import CORRELATION


class TwoStepItems(ItemSet):
    """A logistic step, a theta + d, decides between one sure option and a nominal choice.

    P(option k) = (1 - w) [k is sure] + w softmax(lambda theta + zeta)_k, where w is the chance of going on to choose.
    """

    step_trait: int
    choice_trait: int
    step_leads_to_choice: bool
    sure: Bools

    def __init__(self, items: Sequence[Item], dimensions: int) -> None:
        super().__init__(items)
        self.dimensions = dimensions

    @cached_property
    def _sure_categories(self) -> Ints:
        return self.sure.argmax(axis=1)

    def curves(self, values: Floats, theta: Floats) -> Curves:
        sign = 1.0 if self.step_leads_to_choice else -1.0
        steps = self._sure_categories, sign, self.step_trait, self.choice_trait
        return compiled_curves((two_step_table, two_step_gradient), self.categories, values, theta, *steps)

    def rescale(self, values: Floats, mean: Floats, sd: Floats) -> Floats:
        values = rescale_linear(values, slice(1), slice(1, 2), mean[self.step_trait], sd[self.step_trait])
        slopes, intercepts = self.columns["lambda"], self.columns["zeta"]
        return rescale_linear(values, slopes, intercepts, mean[self.choice_trait], sd[self.choice_trait])


class SequentialItems(TwoStepItems, HasLocalPeaks, HasRidges):
    """Those who do not pass the step take the first option. The others compare all the options."""

    step_leads_to_choice = True
    other_starts = 5

    def __init__(self, items: Sequence[Item], dimensions: int) -> None:
        super().__init__(items, dimensions)
        self.step_trait, self.choice_trait, self.steep_traits = dimensions - 1, 0, tuple(range(dimensions))
        self.sure = np.tile(np.arange(self.categories) == 0, (len(items), 1))
        self.parameters = (
            replace(SLOPE, meaning=f"recognition slope on trait {dimensions}"),
            replace(INTERCEPT, meaning="recognition intercept"),
            *centred_pair("correction", range(1, self.categories + 1)),
        )

    def start(self, margins: Margins) -> Floats:
        # Half of the first option's share, or less, is put down to the step.
        stopped = np.clip(margins.shares[:, :1] / 2, 1e-3, 0.15)
        shares = np.maximum(margins.shares - stopped * self.sure, margins.shares / 2) / (1 - stopped)
        step = np.hstack([np.full_like(stopped, 0.8), 1.1 * np.log(1 / stopped - 1)])
        return np.hstack([step, centred_start(Margins(shares, margins.trends))])

    def scatter(self, values: Floats, turn: int, rng: Generator) -> Floats:
        """Five kinds of peak take turns.

        The step is steep and stops one end of its trait, or the other. The step is gentle. Or the step explains most
        first options, and the choice gives the rest to one end of its trait, or to the other.
        """
        count, kind, start = len(values), turn % 5, values.copy()
        if turn < self.other_starts:
            tail = random_tail(count, kind, rng, places=(1.5, 3.5))
        elif self.dimensions == 1:
            # Gentler curves reach more persons, so that a restart's climb can find out who belongs at the end.
            tail = random_tail(count, kind, rng, steepest=4.0, places=(1.5, 2.5))
        else:
            # The data say least about the second trait, so restarts keep to the kinds of step.
            kind = turn % 3
            tail = random_tail(count, kind, rng, steepest=4.0, places=(2.0, 3.2))
        if kind < 2:
            steepness, place = tail
            start[:, :2] = np.hstack([-steepness, steepness * place + 1])
        elif kind == 2:
            start[:, 0] = rng.normal(0, 0.7, count)
            start[:, 1] += rng.uniform(0, 2, count)
        else:
            stopped = 0.9 * self.curves(values, np.zeros((self.dimensions, 1)))[0][:, 0, 0] + 1e-4
            start[:, 0], start[:, 1] = 0.0, np.log(1 / stopped - 1)
            slopes, intercepts = values[:, self.columns["lambda"]], values[:, self.columns["zeta"]]
            choice = take_over(slopes, intercepts, np.zeros(count, int), tail)
            start[:, 2:] = np.hstack([centred(each) for each in choice])
        return start

    def bend(self, mode: Floats, low: Floats, high: Floats, persons: int) -> Bend | None:
        only_a_is_bounded = not np.isnan(low[:, 0]).any() and np.isnan(low[:, 1:]).all()
        return FirstOptionRidge(mode, low, high, persons, self.dimensions == 1) if only_a_is_bounded else None

    def from_nominal(self, values: Floats) -> Floats:
        """The NRM is the case in which everybody passes the step."""
        return np.hstack([np.tile([0.0, INTERCEPT_BOUNDS[1]], (len(values), 1)), values])

    def direction(self, values: Floats) -> Floats:
        lean = key_lean(values[:, self.columns["lambda"]], values[:, self.columns["zeta"]], keys_of(self.items))
        return np.array([lean, values[:, 0].sum()])[: self.dimensions]


class NestedLogitItems(TwoStepItems):
    """Those who pass the step give the key. The others choose among the distractors."""

    step_leads_to_choice = False
    survives_scoring = True

    def __init__(self, items: Sequence[Item], dimensions: int) -> None:
        super().__init__(items, dimensions)
        self.step_trait, self.choice_trait = 0, dimensions - 1
        self.sure = np.array([item.key for item in items]) == np.arange(self.categories)
        self.parameters = (SLOPE, INTERCEPT, *centred_pair(f"trait {dimensions} distractor", range(1, self.categories)))

    def start(self, margins: Margins) -> Floats:
        right, trend = (each[self.sure][:, None] for each in margins)
        scored = Margins(np.hstack([1 - right, right]), np.hstack([-right * trend / (1 - right + TINY), trend]))
        shares, trends = (each[~self.sure].reshape(len(right), -1) for each in margins)
        shares = shares / (1 - right + TINY)
        trends = trends - (shares * trends).sum(axis=1, keepdims=True)
        return np.hstack([*cumulative_start(scored), centred_start(Margins(shares, trends))])

    def direction(self, values: Floats) -> Floats:
        return np.array([values[:, 0].sum(), 0.0])[: self.dimensions]


@dataclass(frozen=True)
class SrmMC(SingleAnswer, NeedsRestarts):
    name = "srm-mc"
    summary = "Sequential model: the first option is taken unless an error is suspected"
    citation = Citation(
        "sequential response model for multiple-choice items", "SRM-MC", "Deng & Bolt, 2016", options="options"
    )
    restarts = 10

    def item_set(self, items: Sequence[Item]) -> ItemSet:
        return SequentialItems(items, len(self.traits))

    def nested(self) -> tuple[Nested, ...]:
        return (Nested(Nominal("sum-zero"), SequentialItems.from_nominal, {}),)

    def defaults(self) -> dict[str, Any]:
        step = {"a": USUAL_SLOPES | {"meanlog": 0}, "d": {"dist": "normal", "mean": 2, "sd": 0.5}}
        return step | {"lambda": STANDARD_NORMAL | {"sort": "increasing"}, "zeta": STANDARD_NORMAL | {"sd": 0.5}}

    def priors(self, method: str) -> dict[str, Any]:
        papers = dict.fromkeys(self.defaults(), STANDARD_NORMAL) | {"a": {"dist": "lognormal"}}
        return papers if method == "bayes" else {}

    def objection(self, item: Item) -> str | None:
        return super().objection(item) or ("needs at least 3 options" if item.categories < 3 else None)


@dataclass(frozen=True)
class SrmMCWithEta(WithEta, SrmMC):
    name = "srm-mc-2d"
    summary = "Sequential model in which a second trait decides whether an error is suspected"
    citation = Citation(
        "two-trait sequential response model for multiple-choice items",
        "2D-SRM-MC",
        "Deng & Bolt, 2016",
        options="options",
    )
    restarts = 12

    def nested(self) -> tuple[Nested, ...]:
        return (Nested(SrmMC(), same_values, {CORRELATION: 1.0}),) if self.correlation == "free" else super().nested()


@dataclass(frozen=True)
class NestedLogit(SrmMC):
    name = "nlm"
    summary = "Nested logit model: right or wrong, and then which distractor"
    citation = Citation("nested logit model", "NLM", "Suh & Bolt, 2010", options="options")
    restarts = 0

    def nested(self) -> tuple[Nested, ...]:
        return ()

    def item_set(self, items: Sequence[Item]) -> ItemSet:
        return NestedLogitItems(items, len(self.traits))

    def describe(self, rows: list[dict[str, Any]], rng: Generator) -> tuple[Item, ...]:
        return super().describe([row | {"key": row["key"] or row["options"]} for row in rows], rng)

    def defaults(self) -> dict[str, Any]:
        of_distractors = STANDARD_NORMAL | {"sd": 0.7}
        return {"a": USUAL_SLOPES, "d": STANDARD_NORMAL, "lambda": of_distractors, "zeta": of_distractors}

    def objection(self, item: Item) -> str | None:
        return super().objection(item) or (None if item.key else "needs the key of each item")


@dataclass(frozen=True)
class NestedLogitWithEta(WithEta, NestedLogit):
    name = "nlm-2d"
    summary = "Nested logit model in which a second trait chooses the distractor"
    citation = Citation("two-trait nested logit model", "2D-NLM", "Deng & Bolt, 2016", options="options")

    def nested(self) -> tuple[Nested, ...]:
        return (Nested(NestedLogit(), same_values, {CORRELATION: 1.0}),) if self.correlation == "free" else ()
