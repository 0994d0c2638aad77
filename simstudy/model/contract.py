"""What a model is. The generator, the engines and the metrics know models through this file alone."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from enum import IntEnum
from functools import cached_property
from typing import Any, ClassVar, Literal, NamedTuple, Protocol, Self

import numpy as np
from numpy.random import Generator

from simstudy.arrays import Bools, Floats, Ints, Responses
from simstudy.fields import Field
from simstudy.model.items import Item
from simstudy.plugins.code import Code

SLOPE_BOUNDS = (-10.0, 10.0)
INTERCEPT_BOUNDS = (-30.0, 30.0)


class Pullback(Protocol):
    def __call__(self, counts: Floats, by_second_trait: Floats | None = None, /) -> Floats:
        """Return the gradient of sum(counts * log(table)) in the values.

        A block of two traits also adds the gradient in the second trait at each point to `by_second_trait`.
        """


Curves = tuple[Floats, Pullback | None]


class Margins(NamedTuple):
    """What start values may use, each shaped (items, categories)."""

    shares: Floats
    trends: Floats
    """The mean of a provisional, standardised trait score among those who chose the category."""


@dataclass(frozen=True, eq=False)
class Parameter:
    """One family of an item's parameters: a single value, or one for each of `indices`."""

    name: str
    meaning: str
    """A truth and an estimate are compared only if their meanings are the same."""
    bounds: tuple[float, float] = INTERCEPT_BOUNDS
    indices: range | None = None
    constraint: Literal["none", "shared", "decreasing", "reference", "sum-zero", "latent-sd"] = "none"
    """`shared`: one value for all items. `reference`: values are differences from the fixed one.

    `latent-sd`: the SD of a latent effect. Engines move in its variance, in which the likelihood is smooth.
    """
    fixed: Bools | None = None
    """Which values are held at zero, broadcast to (items, size)."""
    natural: tuple[bool, bool] = (False, False)
    """Whether an estimate on each bound is an ordinary one rather than a runaway."""
    limits: tuple[float, float] = (-1e3, 1e3)
    """The range in which true values are accepted."""
    signs: Floats | None = None
    """The direction that the key gives each value, shaped (items, size)."""

    @property
    def size(self) -> int:
        return 1 if self.indices is None else len(self.indices)


class Link(IntEnum):
    """How utilities u give the probability of an outcome r."""

    SOFTMAX = 0
    """Proportional to exp(scores[r] @ u + offset_r)."""
    SEQUENTIAL = 1
    """The statements scores[r] are chosen in turn, each by a softmax of the remaining utilities."""
    CUMULATIVE = 2
    """P(r or higher) = logistic(sum(u) + offset_(r-1))."""


class Utilities(NamedTuple):
    """A response function of utilities u_k = slope_k * theta[trait_k] + intercept_k. The slopes come first."""

    link: Link
    traits: Ints
    """From 0, shaped (items, utilities)."""
    scores: Floats
    categories: Ints
    """The category of each outcome."""
    has_intercepts: bool
    """Whether intercepts follow the slopes. Otherwise the remaining values times `offsets` are the offsets."""
    offsets: Floats = np.empty((0, 0))


class LatentResponses(NamedTuple):
    """Normal variables, several for each item, which are observed through thresholds."""

    loadings: Floats
    """Shaped (items, variables, traits)."""
    thresholds: Floats
    """Rising, shaped (items, variables, levels - 1)."""
    residuals: Floats
    """Covariances given the traits, shaped (items, variables, variables)."""
    levels: Ints
    """The level of each variable in each category, shaped (categories, variables), or MISSING if it is left open."""
    deciding: Ints
    """The variables whose levels imply all that a category tells, shaped (categories, count)."""


class Parameterised:
    parameters: tuple[Parameter, ...]
    derived: tuple[Parameter, ...] = ()
    """Other ways to state the parameters, such as difficulties in place of intercepts."""

    @cached_property
    def columns(self) -> dict[str, slice]:
        ends = np.cumsum([parameter.size for parameter in self.parameters], dtype=int).tolist()
        return {p.name: slice(end - p.size, end) for p, end in zip(self.parameters, ends, strict=True)}

    @cached_property
    def width(self) -> int:
        return sum(parameter.size for parameter in self.parameters)


class ItemSet(Parameterised, ABC):
    """Items that share a response function and a shape.

    Their `values` are shaped (items, parameters), with columns in the order of `parameters`.
    Trait values `theta` are shaped (traits, points); the points may be nodes or persons.
    """

    survives_scoring: ClassVar[bool] = False
    """Whether its parameters keep their meaning when categories are merged."""
    complete_table = True
    """False for the result of `restricted`."""
    monotone = True
    """False if the expected score can rise and then fall, so that a summed score says little about the trait."""

    other_starts = 0
    """How many draws of `scatter` a fit tries for each item at a time. It is 0 unless an item can have local peaks."""

    def __init__(self, items: Sequence[Item]) -> None:
        self.items = tuple(items)
        self.categories = items[0].categories

    @abstractmethod
    def curves(self, values: Floats, theta: Floats) -> Curves:
        """Return the table of P(category | theta), shaped (items, categories, points), and its pullback.

        Item-level latents are integrated out. Where the pullback is None, engines take finite differences.
        """

    @abstractmethod
    def start(self, margins: Margins) -> Floats:
        """Return start values. An infinite one is moved to its bound."""

    @abstractmethod
    def rescale(self, values: Floats, mean: Floats, sd: Floats) -> Floats | None:
        """Return the values that give the same curves in (theta - mean) / sd. A negative sd reflects."""

    def scatter(self, values: Floats, rng: Generator) -> Floats:
        """Return random start values, which differ from `values` enough to lead to other peaks."""
        spans = np.concatenate([np.full(p.size, p.bounds[1] - p.bounds[0]) for p in self.parameters])
        return values + np.minimum(spans / 6, 1.0) * rng.standard_normal(values.shape)

    def direction(self, values: Floats) -> Floats:
        """Return a number for each trait that is positive if the trait points the conventional way."""
        return values[:, :1].sum(axis=0)

    def derive(self, values: Floats) -> dict[str, Floats]:
        """Return each of `derived` by name, shaped (items, size)."""
        return {}

    def complete(self, given: dict[str, Floats]) -> dict[str, Floats]:
        """Return every one of `parameters`, from true values of which some may be `derived` ones."""
        return given

    def implied(self, values: Floats, meaning: str) -> Floats | float | None:
        """Return what these values imply for another model's parameter, such as 0 for a nested model."""
        return None

    # Optional hooks, each tested against `curves`.

    def restricted(self, categories: Ints) -> ItemSet | None:
        """Return a block whose table has only these `categories`, shaped (items, count), if that saves work."""
        return None

    def chosen(self, values: Floats, theta: Floats, responses: Ints) -> Floats | None:
        """Return the probability of one category at each point, both shaped (items, points)."""
        return None

    def sample(self, values: Floats, theta: Floats, rng: Generator) -> Ints | None:
        """Draw a category for each item and point without the whole table."""
        return None

    def utilities(self) -> Utilities | None:
        """Describe the response function to the engine for three or more traits."""
        return None

    def latent_responses(self, values: Floats) -> LatentResponses | None:
        """Describe it to the limited-information engine."""
        return None


class Nested(NamedTuple):
    """A model that another contains, on the same items."""

    model: Model
    embed: Callable[[Any, Floats], Floats]
    """From a block of the larger model and the values of the smaller, to values that give the same curves."""
    moments: Mapping[str, float]
    """The values that it implies for the moments of the traits that only the larger model estimates."""


def same_values(_: ItemSet, values: Floats) -> Floats:
    """Embed a nested model that differs only in its traits."""
    return values


@dataclass(frozen=True)
class Model(ABC):
    """A model for a whole test. Its dataclass fields are the settings that choose its structure."""

    name: ClassVar[str]
    summary: ClassVar[str]
    methods: ClassVar[tuple[str, ...]] = ("mml", "bayes")
    """The methods that can fit it, the default first."""
    kind: ClassVar[str] = "ordered"
    """The kind of item that it generates by default, and that a data file is taken to hold."""
    settings: ClassVar[Mapping[str, Callable[[Field], Any]]] = {}
    """How to read each of its fields. The setting `traits` fills the field `dimensions`."""
    item_settings: ClassVar[Mapping[str, Any]] = {}
    """Settings that describe its items, such as `options`, with their defaults."""
    counts_categories: ClassVar[bool] = False
    """Whether a data file's codes tell how many `options` each item has."""
    alternatives: ClassVar[Mapping[str, str]] = {}
    """Derived parameters, each with the parameter that it can replace in a spec."""
    absolute_trait: ClassVar[str | None] = None
    """A second trait whose scale the response function fixes, so that its mean and variance are estimable."""
    usual_correlation: ClassVar[float] = 0.0
    """Of its traits, when a spec gives none."""
    dependence_parameter: ClassVar[str | None] = None
    """The parameter that `local_dependence` sets, if the model has one."""
    omission_parameter: ClassVar[str | None] = None
    """The intercept that sets the rate of omissions, if the model has its own process for them."""
    restarts: ClassVar[int] = 0
    """Climbs from random starts that a fit makes by default, because several items can share a local peak."""
    codes: ClassVar[tuple[Code, ...]] = ()
    """The users' Python that it runs."""

    @property
    def traits(self) -> tuple[str, ...]:
        return ("theta",)

    @abstractmethod
    def item_set(self, items: Sequence[Item]) -> ItemSet:
        """Return the response function for items of one shape."""

    @abstractmethod
    def item(self, **described: Any) -> Item:
        """Return the item that one value of each of `item_settings` describes."""

    @abstractmethod
    def defaults(self) -> dict[str, Any]:
        """Return the generating distribution of each parameter, as a spec would write it."""

    def sections(self, items: int) -> list[tuple[Model, Ints]]:
        """Return the model of each group of items, with their numbers from 0."""
        return [(self, np.arange(items))]

    def describe(self, rows: list[dict[str, Any]], rng: Generator) -> tuple[Item, ...]:
        """Return a test's items. A model fills in here what is drawn or balanced over the test."""
        if all(row == rows[0] for row in rows):
            return (self.item(**rows[0]),) * len(rows)
        return tuple(self.item(**row) for row in rows)

    def priors(self, method: str) -> dict[str, Any]:
        """Return default priors, as a spec would write them. Under `bayes` any other is N(0, SD 2)."""
        return {}

    def moments(self) -> dict[str, float | None]:
        """Return the traits' correlation, mean or variance where it is fixed, and None where it is estimated."""
        return {}

    def nested(self) -> tuple[Nested, ...]:
        """Return the models that it contains, if a climb from its usual start can end below them."""
        return ()

    def takes(self, name: str) -> bool:
        """Whether `name` is a parameter under some structure of this model."""
        return name in self.defaults() or name in self.alternatives or name in self.alternatives.values()

    def for_items(self, items: Sequence[Item]) -> Self:
        """Return the model with what it inherits from the items' design filled in."""
        return self

    def recode(self, item: Item) -> tuple[Item, Ints] | None:
        """Return an item as the model needs it, with the new category of each old one, if they differ."""
        return None

    def objection(self, item: Item) -> str | None:
        """Return why it cannot model this item, or None if it can."""
        return None if item.kind == self.kind else f"needs {self.kind} items, but these are {item.kind}"

    def design_objection(self, items: Sequence[Item]) -> str | None:
        """Return why the test as a whole cannot identify it, or None."""
        return None

    def likelihood_objection(self) -> str | None:
        """Return why only priors can identify it with these settings, or None."""
        return None

    def data_objection(self, responses: Responses) -> str | None:
        """Return why these responses cannot identify it, or None."""
        return None

    def score(self, items: Sequence[Item], responses: Responses) -> Floats:
        """Return each person's score, for a model whose method is `direct`."""
        raise NotImplementedError

    def stand_in(self, latents: Sequence[LatentResponses]) -> tuple[Model, tuple[Item, ...], list[Floats]] | None:
        """Return a model, its items and each item's values, if the variables of `latents` are scored as items."""
        return None

    def with_settings(self, settings: Mapping[str, Any]) -> Self:
        return replace(self, **{"dimensions" if key == "traits" else key: value for key, value in settings.items()})

    def content(self) -> dict[str, Any]:
        """Return the name and the settings that differ from their defaults."""
        given = {key: value for key, value in vars(self).items() if value != getattr(type(self), key, None)}
        return {"model": self.name} | {"traits" if key == "dimensions" else key: value for key, value in given.items()}
