"""Items whose options are in no order: the nominal model, with one trait or two."""

from abc import ABC
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np
from numpy.random import Generator

from simstudy.arrays import Floats, Ints
from simstudy.model.abilities import HasLocalPeaks
from simstudy.model.category_kernels import nominal_pullback
from simstudy.model.citation import Citation
from simstudy.model.contract import ItemModel, MayBeUnidentified, Model, NeedsRestarts
from simstudy.model.formats import NOMINAL, OMISSIONS, ORDERED
from simstudy.model.item_set import Curves, Gradient, ItemSet, Margins
from simstudy.model.items import Format, Item
from simstudy.model.links import (
    centred,
    discriminant_start,
    key_lean,
    keys_of,
    nominal_curves,
    rescale_linear,
    whole_lanes,
)
from simstudy.model.logistic import STANDARD_NORMAL
from simstudy.model.ordinal import best_last
from simstudy.parameters import SLOPE_BOUNDS, Parameter
from simstudy.settings import FREE, Choice, setting
from simstudy.traits.normal import CORRELATION, Moment, NormalTraits, correlation_setting


def centred_pair(meaning: str, indices: range, names: tuple[str, str] = ("lambda", "zeta")) -> tuple[Parameter, ...]:
    """Return slopes and intercepts that add up to zero over the options."""
    return (
        Parameter(names[0], f"{meaning} slope", SLOPE_BOUNDS, indices, "sum-zero"),
        Parameter(names[1], f"{meaning} intercept", indices=indices, constraint="sum-zero"),
    )


def centred_start(margins: Margins) -> Floats:
    slopes, intercepts = discriminant_start(margins, margins.shares.argmax(axis=1))
    return np.hstack([centred(slopes), centred(np.maximum(intercepts, -25))])


class NominalItems(ItemSet):
    """P(category k) is proportional to exp(a_k theta + d_k) (Bock, 1972)."""

    def __init__(self, items: Sequence[Item], sum_zero: bool) -> None:
        super().__init__(items)
        self.sum_zero = sum_zero
        self.slopes, self.intercepts = slice(self.categories), slice(self.categories, 2 * self.categories)
        self.parameters = centred_pair("centred nominal", range(self.categories), ("a", "d"))
        if not sum_zero:
            first = np.arange(self.categories) == 0
            self.parameters = tuple(
                replace(p, meaning=p.meaning.removeprefix("centred "), constraint="reference", fixed=first)
                for p in self.parameters
            )

    def curves(self, values: Floats, theta: Floats) -> Curves:
        slopes = self.slopes_by_trait(values)
        table = nominal_curves(slopes, values[:, self.intercepts], theta)

        def pullback(counts: Floats) -> Gradient:
            padded = whole_lanes(theta)
            gradient, in_traits = np.empty((len(slopes) + 1, *slopes.shape[1:])), np.zeros(padded.shape)
            nominal_pullback(slopes, padded, whole_lanes(table), whole_lanes(counts), gradient, in_traits)
            return Gradient(self.in_values(gradient), lambda trait: in_traits[trait, : theta.shape[1]])

        return table, pullback

    def slopes_by_trait(self, values: Floats) -> Floats:
        """Shaped (traits, items, categories)."""
        return values[None, :, self.slopes].copy()

    def in_values(self, gradient: Floats) -> Floats:
        """Return the gradient in the values, from that in each trait's slopes and in the intercepts."""
        return np.concatenate(gradient, axis=1)

    def start(self, margins: Margins) -> Floats:
        return centred_start(margins) if self.sum_zero else np.hstack(discriminant_start(margins))

    def rescale(self, values: Floats, mean: Floats, sd: Floats) -> Floats:
        return rescale_linear(values, self.slopes, self.intercepts, mean[0], sd[0])

    def direction(self, values: Floats) -> Floats:
        popularity = values[:, self.intercepts] * (self.items[0].format is NOMINAL)
        return np.array([key_lean(values[:, self.slopes], popularity, keys_of(self.items))])

    def implied(self, values: Floats, meaning: str) -> Floats | float | None:
        by_role = {"slope": values[:, self.slopes], "intercept": values[:, self.intercepts]}
        meanings: dict[str, Floats | float] = {
            f"centred nominal {name}": centred(each) for name, each in by_role.items()
        }
        meanings |= {f"nominal {name}": each - each[:, :1] for name, each in by_role.items()}
        return (meanings | {"pull to the first option": 0.0}).get(meaning)


class PulledNominalItems(NominalItems, HasLocalPeaks):
    """A second trait adds lambda2 eta to the first option's logit, and takes it evenly from the others."""

    def __init__(self, items: Sequence[Item]) -> None:
        super().__init__(items, sum_zero=True)
        pull = Parameter("lambda2", "pull to the first option", SLOPE_BOUNDS)
        self.parameters = (*centred_pair("centred nominal", range(1, self.categories + 1)), pull)
        self.contrast = np.r_[1.0, np.full(self.categories - 1, -1 / (self.categories - 1))]

    def slopes_by_trait(self, values: Floats) -> Floats:
        return np.array([values[:, self.slopes], values[:, -1:] * self.contrast])

    def in_values(self, gradient: Floats) -> Floats:
        return np.column_stack([gradient[0], gradient[2], gradient[1] @ self.contrast])

    def start(self, margins: Margins) -> Floats:
        return np.column_stack([super().start(margins), np.full(len(self.items), -0.4)])

    def scatter(self, values: Floats, turn: int, rng: Generator) -> Floats:
        """A weak second trait has a peak for each small set of items that could define it."""
        return np.column_stack([values[:, :-1], 0.3 * rng.standard_cauchy(len(values)).clip(-10, 10)])

    def rescale(self, values: Floats, mean: Floats, sd: Floats) -> Floats:
        rescaled = super().rescale(values, mean, sd)
        rescaled[:, self.intercepts] += values[:, -1:] * mean[1] * self.contrast
        rescaled[:, -1] *= sd[1]
        return rescaled

    def direction(self, values: Floats) -> Floats:
        return np.r_[super().direction(values), -values[:, -1].sum()]


@dataclass(frozen=True)
class SingleAnswer(ItemModel, ABC):
    format: ClassVar[Format] = NOMINAL
    item_settings: ClassVar = {"options": 5, "key": None}
    counts_categories = True

    def item(self, **described: Any) -> Item:
        key = described.get("key")
        if isinstance(key, tuple):
            raise ValueError("the key of a single-answer item is the number of one option")
        return Item(self.format, described["options"], key=() if key is None else (key - 1,))

    def objection(self, item: Item) -> str | None:
        if item.key and item.format is self.format and item.key[0] >= item.categories:
            return f"has an item with {item.categories} options whose key is option {item.key[0] + 1}"
        return None if item.format is ORDERED else super().objection(item)


@dataclass(frozen=True)
class WithEta(Model, NeedsRestarts):
    usual_correlation = 0.233
    correlation: Moment = correlation_setting(FREE)

    @property
    def traits(self) -> tuple[str, ...]:
        return ("theta", "eta")

    def distribution(self) -> NormalTraits:
        may_merge = any(nested.moments.get(CORRELATION) == 1 for nested in self.nested())
        return NormalTraits(self.traits, meaning=self.name, may_merge=may_merge).stating(correlation=self.correlation)


@dataclass(frozen=True)
class Nominal(SingleAnswer):
    name = "nrm"
    summary = "Nominal response model"
    citation = Citation("nominal response model", "NRM", "Bock, 1972", "P(X = k) is proportional to exp(a[k]θ + d[k])")
    item_settings: ClassVar = {"options": 4, "key": None}
    constraint: str = setting(
        "reference",
        Choice(("reference", "sum-zero")),
        "Whether the first category's values are 0, or each item's add up to 0.",
    )

    def item_set(self, items: Sequence[Item]) -> ItemSet:
        return NominalItems(items, self.constraint == "sum-zero")

    def defaults(self) -> dict[str, Any]:
        return {"a": STANDARD_NORMAL | {"sort": "increasing"}, "d": STANDARD_NORMAL}

    def recode(self, item: Item) -> tuple[Item, Ints] | None:
        return best_last(item)

    def objection(self, item: Item) -> str | None:
        return None if item.format is OMISSIONS else super().objection(item)


@dataclass(frozen=True)
class NominalWithPull(WithEta, SingleAnswer, MayBeUnidentified):
    name = "nrm-2d"
    summary = "Nominal model with a second trait that draws persons away from the first option"
    citation = Citation("two-trait nominal response model", "2D-NRM", "Deng & Bolt, 2016", options="options")
    usual_correlation = 0.0
    restarts = 6
    correlation: Moment = correlation_setting(0.0)

    def likelihood_objection(self) -> str | None:
        return "its slopes can absorb any correlation of the traits" if self.correlation == "free" else None

    def item_set(self, items: Sequence[Item]) -> ItemSet:
        return PulledNominalItems(items)

    def defaults(self) -> dict[str, Any]:
        pull = {"dist": "uniform", "low": -1, "high": -0.3}
        return {"lambda": STANDARD_NORMAL | {"sort": "increasing"}, "zeta": STANDARD_NORMAL, "lambda2": pull}

    def priors(self, method: str) -> dict[str, Any]:
        return dict.fromkeys(self.defaults(), STANDARD_NORMAL) if method == "bayes" else {}
