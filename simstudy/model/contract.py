"""What a spec's `model` is: a family of item models, with its settings, its items and what it assumes of the traits."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from numpy.random import Generator

from simstudy.arrays import Floats, Ints, Responses
from simstudy.model.abilities import LatentResponses
from simstudy.model.citation import Citation
from simstudy.model.formats import ORDERED
from simstudy.model.item_set import ItemSet
from simstudy.model.items import Format, Item
from simstudy.settings import FREE, Setting, settings_of
from simstudy.traits.normal import NormalTraits


@dataclass(frozen=True)
class Model:
    """A model for a whole test. Its dataclass fields are the settings that choose its structure."""

    name: ClassVar[str]
    summary: ClassVar[str]
    citation: ClassVar[Citation | None] = None
    methods: ClassVar[tuple[str, ...]] = ("mml", "bayes")
    """The methods that can fit it, the default first."""
    format: ClassVar[Format] = ORDERED
    """Of the items that it generates by default, and that a data file is taken to hold."""
    item_settings: ClassVar[Mapping[str, Any]] = {}
    """Settings that describe its items, such as `options`, with their defaults."""
    counts_categories: ClassVar[bool] = False
    """Whether a data file's codes tell how many `options` each item has."""
    alternatives: ClassVar[Mapping[str, str]] = {}
    """Derived parameters, each with the parameter that it can replace in a spec."""
    usual_correlation: ClassVar[float] = 0.0
    """Of its true traits, when a spec gives none."""
    violation_parameters: ClassVar[Mapping[str, str]] = {}
    """Violations of other models that this one describes, such as `omission_rate`, each with its parameter."""

    # Its traits.

    @property
    def in_logits(self) -> bool:
        """Whether slopes that are fixed at 1 give the trait its unit, so that its variance is estimated."""
        return False

    @property
    def traits(self) -> tuple[str, ...]:
        return ("theta",)

    def distribution(self) -> NormalTraits:
        """Return the distribution of the traits that a fit assumes by default."""
        standard = NormalTraits(self.traits)
        return standard.stating(theta_variance=FREE) if self.in_logits else standard

    # Its parameters.

    def defaults(self) -> dict[str, Any]:
        """Return the generating distribution of each parameter, as a spec would write it."""
        return {}

    def priors(self, method: str) -> dict[str, Any]:
        """Return default priors, as a spec would write them. Under `bayes` any other is N(0, SD 2)."""
        return {}

    def takes(self, name: str) -> bool:
        """Whether `name` is a parameter under some structure of this model."""
        return name in self.defaults() or name in self.alternatives or name in self.alternatives.values()

    # Its items.

    def sections(self, items: int) -> list[tuple[Model, Ints]]:
        """Return the model of each part of the test, with its items' numbers from 0."""
        return [(self, np.arange(items))]

    def item(self, **described: Any) -> Item:
        """Return the item that one value of each of `item_settings` describes."""
        return Item(self.format, described.get("options") or 2, traits=described.get("design") or ())

    def describe(self, rows: list[dict[str, Any]], rng: Generator) -> tuple[Item, ...]:
        """Return a test's items. A model fills in here what is drawn or balanced over the test."""
        if all(row == rows[0] for row in rows):
            return (self.item(**rows[0]),) * len(rows)
        return tuple(self.item(**row) for row in rows)

    def for_items(self, items: Sequence[Item]) -> Self:
        """Return the model with what it inherits from the items' design filled in."""
        return self

    def placed(self, items: tuple[Item, ...]) -> tuple[Item, ...]:
        """Return the items as its item sets take them, if the model itself says which traits they measure."""
        return items

    def recode(self, item: Item) -> tuple[Item, Ints] | None:
        """Return an item as the model needs it, with the new category of each old one, if they differ."""
        return None

    def objection(self, item: Item) -> str | None:
        """Return why it cannot model this item, or None if it can."""
        return None if item.format is self.format else f"needs {self.format} items, but these are {item.format}"

    def design_objection(self, items: Sequence[Item]) -> str | None:
        """Return why the test as a whole cannot identify it, or None."""
        return None

    # Its settings.

    @property
    def settings(self) -> Mapping[str, Setting]:
        return settings_of(type(self))

    def setting(self, key: str) -> Any:
        return getattr(self, self.settings[key].attribute)

    def with_settings(self, given: Mapping[str, Any]) -> Self:
        return replace(self, **{self.settings[key].attribute: value for key, value in given.items()})

    def content(self) -> dict[str, Any]:
        """Return the name and the settings that differ from their defaults."""
        changed = (key for key, declared in self.settings.items() if self.setting(key) != declared.default)
        return {"model": self.name} | {key: self.setting(key) for key in changed}


@dataclass(frozen=True)
class ItemModel(Model, ABC):
    """A model with one response function for all of its items."""

    @abstractmethod
    def item_set(self, items: Sequence[Item]) -> ItemSet:
        """Return the response function for items of one shape."""


# What only some models have.


class Nested(NamedTuple):
    """A model that another contains, on the same items."""

    model: Model
    embed: Callable[[Any, Floats], Floats]
    """From an item set of the larger model and the values of the smaller, to values that give the same curves."""
    moments: Mapping[str, float]
    """The values that it implies for the moments of the traits that only the larger model estimates."""


def same_values(_: ItemSet, values: Floats) -> Floats:
    """Embed a nested model that differs only in its traits."""
    return values


class NeedsRestarts:
    """A climb from the usual start can end on a lower peak that several items share."""

    restarts: ClassVar[int] = 0
    """Climbs from random starts that a fit makes by default."""

    def restarts_for(self, totals: Floats) -> int:
        """Given how many persons chose each category, shaped (items, categories)."""
        return self.restarts

    def nested(self) -> tuple[Nested, ...]:
        """Return the models that it contains, and so must fit no worse than."""
        return ()


class MayBeUnidentified:
    def likelihood_objection(self) -> str | None:
        """Return why only priors can identify it with these settings, or None."""
        return None

    def data_objection(self, responses: Responses) -> str | None:
        """Return why these responses cannot identify it, or None."""
        return None


class ScoresDirectly(ABC):
    @abstractmethod
    def score(self, items: Sequence[Item], responses: Responses) -> Floats:
        """Return each person's score, for the method `direct`."""


class HasStandIn(ABC):
    @abstractmethod
    def stand_in(self, latents: Sequence[LatentResponses]) -> tuple[Model, tuple[Item, ...], list[Floats]] | None:
        """Return a model, its items and each item's values, if the variables of `latents` are scored as items."""
