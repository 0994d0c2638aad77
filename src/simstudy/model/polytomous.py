"""Items with several categories: the graded, generalized partial credit and nominal models."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np

from simstudy.arrays import Floats, Ints
from simstudy.model.contract import SLOPE_BOUNDS, Block, Curves, Item, Margins, Model, Parameter
from simstudy.model.links import (
    TINY,
    cumulative_start,
    discriminant_start,
    logistic,
    rescale_linear,
    softmax,
    softmax_residuals,
)
from simstudy.model.logistic import DIFFICULTY, INTERCEPT, SLOPE, USUAL_SLOPES, SlopeInterceptBlock


def _ordinal_parameters(family: str, categories: int) -> tuple[Parameter, Parameter, Parameter]:
    """Return a, d and b. With two categories they are those of the 2PL."""
    steps = range(1, categories)
    a, d, b = SLOPE, replace(INTERCEPT, indices=steps), replace(DIFFICULTY, indices=steps)
    if categories > 2:
        a, d, b = (replace(each, meaning=each.meaning.replace("logistic", family)) for each in (a, d, b))
    return a, d, b


class GradedBlock(SlopeInterceptBlock):
    """P(category >= k) = logistic(a theta + d_k), with d_1 > d_2 > ... (Samejima, 1969)."""

    def __init__(self, items: Sequence[Item]) -> None:
        super().__init__(items)
        a, d, b = _ordinal_parameters("graded", self.categories)
        self.parameters, self.derived = (a, replace(d, constraint="decreasing")), (b,)

    def curves(self, values: Floats, theta: Floats) -> Curves:
        above, below = logistic((values[:, :1] * theta[0])[:, None] + values[:, 1:, None])
        # A difference of two logistic curves, written as a product so that it keeps its precision.
        opening = -np.expm1(values[:, 2:] - values[:, 1:-1])
        table = np.empty((len(values), self.categories, theta.shape[1]))
        table[:, 0], table[:, -1] = below[:, 0], above[:, -1]
        np.multiply(above[:, :-1] * opening[..., None], below[:, 1:], out=table[:, 1:-1])

        def pullback(counts: Floats) -> Floats:
            residuals = counts[:, 1:] * below - counts[:, :-1] * above
            by_gap = counts[:, 1:-1].sum(axis=2) * (1 - opening) / opening
            gradient = np.empty_like(values)
            gradient[:, 0], gradient[:, 1:] = (residuals @ theta[0]).sum(axis=1), residuals.sum(axis=2)
            gradient[:, 1:-1] += by_gap
            gradient[:, 2:] -= by_gap
            return gradient

        return table, pullback

    def start(self, margins: Margins) -> Floats:
        return np.hstack(cumulative_start(margins))


class PartialCreditBlock(SlopeInterceptBlock):
    """P(category k) is proportional to exp(k a theta + d_k), with d_0 = 0 (Muraki, 1992)."""

    def __init__(self, items: Sequence[Item]) -> None:
        super().__init__(items)
        a, d, b = _ordinal_parameters("partial credit", self.categories)
        bound = max(d.bounds[1], 6.0 * self.categories)  # These intercepts are sums over steps.
        self.parameters, self.derived = (a, replace(d, bounds=(-bound, bound))), (b,)
        self.scores = np.arange(float(self.categories))

    def curves(self, values: Floats, theta: Floats) -> Curves:
        logits = (values[:, :1] * self.scores)[..., None] * theta[0]
        logits[:, 1:] += values[:, 1:, None]
        table = softmax(logits)

        def pullback(counts: Floats) -> Floats:
            residuals = softmax_residuals(counts, table)
            gradient = residuals.sum(axis=2)
            gradient[:, 0] = residuals @ theta[0] @ self.scores
            return gradient

        return table, pullback

    def start(self, margins: Margins) -> Floats:
        shares = margins.shares
        centred = self.scores - (shares @ self.scores)[:, None]
        trend = (shares * centred * margins.trends).sum(axis=1) / ((shares * centred**2).sum(axis=1) + TINY)
        slopes, intercepts = discriminant_start(Margins(shares, trend[:, None] * centred))
        return np.hstack([slopes[:, 1:2], intercepts[:, 1:]])

    def rescale(self, values: Floats, mean: Floats, sd: Floats) -> Floats:
        slope = values[:, :1]
        return np.hstack([slope * sd[0], values[:, 1:] + slope * mean[0] * self.scores[1:]])

    def derive(self, values: Floats) -> dict[str, Floats]:
        return {"b": -np.diff(values[:, 1:], axis=1, prepend=0.0) / (values[:, :1] + TINY)}

    def complete(self, given: dict[str, Floats]) -> dict[str, Floats]:
        return given | {"d": -given["a"] * np.cumsum(given["b"], axis=1)} if "b" in given else given

    def implied(self, values: Floats, meaning: str) -> Floats | float | None:
        if meaning == "nominal slope":
            return values[:, :1] * self.scores
        if meaning == "nominal intercept":
            return values * (self.scores > 0)
        return super().implied(values, meaning)


class NominalBlock(Block):
    """P(category k) is proportional to exp(a_k theta + d_k), with a_0 = d_0 = 0 (Bock, 1972)."""

    def __init__(self, items: Sequence[Item]) -> None:
        super().__init__(items)
        indices = range(self.categories)
        first = np.arange(self.categories) == 0
        self.parameters = (
            Parameter("a", "nominal slope", SLOPE_BOUNDS, indices, "reference", first),
            Parameter("d", "nominal intercept", indices=indices, constraint="reference", fixed=first),
        )

    def curves(self, values: Floats, theta: Floats) -> Curves:
        table = softmax(values[:, : self.categories, None] * theta[0] + values[:, self.categories :, None])

        def pullback(counts: Floats) -> Floats:
            residuals = softmax_residuals(counts, table)
            return np.concatenate([residuals @ theta[0], residuals.sum(axis=2)], axis=1)

        return table, pullback

    def start(self, margins: Margins) -> Floats:
        return np.hstack(discriminant_start(margins))

    def rescale(self, values: Floats, mean: Floats, sd: Floats) -> Floats:
        return rescale_linear(values, self.columns["a"], self.columns["d"], mean[0], sd[0])

    def direction(self, values: Floats) -> Floats:
        # Slopes should rise with the code, as on a rating scale, or with popularity, as for a right answer.
        rising = _unit_rows(np.arange(self.categories)[None])
        slopes, intercepts = (_unit_rows(values[:, self.columns[name]]) for name in "ad")
        popular = intercepts if self.items[0].kind == "nominal" else 0
        return (slopes * (rising + popular)).sum().reshape(1)


def _unit_rows(rows: Floats | Ints) -> Floats:
    centred = rows - rows.mean(axis=1, keepdims=True)
    return centred / np.sqrt((centred**2).sum(axis=1, keepdims=True) + TINY)


@dataclass(frozen=True)
class Graded(Model):
    name = "grm"
    summary = "Graded response model"
    item_settings: ClassVar = {"options": 5}
    counts_categories = True
    alternatives: ClassVar = {"b": "d"}

    def block(self, items: Sequence[Item]) -> Block:
        return GradedBlock(items)

    def item(self, **described: Any) -> Item:
        return Item(self.kind, described["options"])

    def defaults(self) -> dict[str, Any]:
        return {"a": USUAL_SLOPES, "b": {"dist": "normal", "mean": 0, "sd": 1, "spacing": 0.8}}


@dataclass(frozen=True)
class PartialCredit(Graded):
    name = "gpcm"
    summary = "Generalized partial credit model"

    def block(self, items: Sequence[Item]) -> Block:
        return PartialCreditBlock(items)


@dataclass(frozen=True)
class Nominal(Graded):
    name = "nrm"
    summary = "Nominal response model"
    kind = "nominal"
    item_settings: ClassVar = {"options": 4}
    alternatives: ClassVar = {}

    def block(self, items: Sequence[Item]) -> Block:
        return NominalBlock(items)

    def defaults(self) -> dict[str, Any]:
        standard = {"dist": "normal", "mean": 0, "sd": 1}
        return {"a": standard | {"sort": "increasing"}, "d": standard}
