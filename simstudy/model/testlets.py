"""Bifactor and testlet structures: each item measures the general trait, and at most one specific trait."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np

from simstudy.arrays import Floats, Ints
from simstudy.model.contract import ItemModel, Model
from simstudy.model.item_set import Curves, Gradient, ItemSet, Margins
from simstudy.model.items import Item
from simstudy.model.links import TINY
from simstudy.parameters import SLOPE_BOUNDS, Parameter
from simstudy.settings import FREE, Choice, setting
from simstudy.traits.clustered import SPECIFIC, ClusteredTraits
from simstudy.traits.normal import NormalTraits

NO_STRUCTURE = "none"
MOST_TESTLETS = 200
MOST_ITEMS_IN_A_TESTLET = 200
"""The probability of a longer pattern of responses could underflow."""
START_RATIO = 0.7
"""Of an item's specific slope to its general one."""


class ClusteredItems(ItemSet, ABC):
    """Items of one trait, with a theta replaced by a theta + s specific, where s is the item's specific slope.

    The values are those of the one-trait model, and then one that gives s. An item's `traits` are the general one and
    its testlet's. For an item in no testlet both are the general one, and s is fixed at 0.
    """

    name: ClassVar[str]
    """Of the parameter that gives s."""
    usual: ClassVar[Any]
    """Its generating default."""
    fewest_items: ClassVar[int]
    """That identify it in a testlet."""

    def __init__(self, model: "TakesTestlets", items: Sequence[Item], dimensions: int) -> None:
        super().__init__(items)
        self._model = model
        self.one_trait, self._all_traits = (model.item_set_on(items, count) for count in (1, dimensions))
        self.testlets: Ints = np.array([item.traits[1] - 1 for item in items])
        added = replace(self.declared(), fixed=self.testlets[:, None] == 0)
        self.parameters, self.derived = (*self.one_trait.parameters, added), self.one_trait.derived

    @abstractmethod
    def declared(self) -> Parameter: ...

    @abstractmethod
    def specific_slopes(self, values: Floats) -> Floats:
        """Shaped (items, 1)."""

    @abstractmethod
    def from_slopes(self, general: Floats, specific: Floats) -> Floats:
        """Return the last of the values."""

    @abstractmethod
    def chain_rule(self, values: Floats, gradient: Floats) -> Floats:
        """Turn a gradient that ends with that in the specific slopes into the gradient in the values."""

    def on_two_traits(self) -> Self:
        """Return the same items with one trait that stands for the specific trait of each."""
        return type(self)(self._model, [item._replace(traits=(1, 2)) for item in self.items], 2)

    def curves(self, values: Floats, theta: Floats) -> Curves:
        table, pull_slopes = self._all_traits.curves(self._slopes_first(values), theta)

        def pullback(counts: Floats) -> Gradient:
            assert pull_slopes is not None
            gradient, in_trait = pull_slopes(counts)
            return Gradient(self.chain_rule(values, _specific_last(gradient)), in_trait)

        return table, pullback

    def start(self, margins: Margins) -> Floats:
        values = self.one_trait.start(margins)
        return np.hstack([values, self.from_slopes(values[:, :1], START_RATIO * values[:, :1])])

    def rescale(self, values: Floats, mean: Floats, sd: Floats) -> Floats | None:
        rescaled = self._all_traits.rescale(self._slopes_first(values), mean, sd)
        assert rescaled is not None
        rescaled = _specific_last(rescaled)
        rescaled[:, -1:] = self.from_slopes(rescaled[:, :1], rescaled[:, -1:])
        return rescaled

    def direction(self, values: Floats) -> Floats:
        return self._all_traits.direction(self._slopes_first(values))

    def derive(self, values: Floats) -> dict[str, Floats]:
        return self.one_trait.derive(values[:, :-1])

    def complete(self, given: dict[str, Floats]) -> dict[str, Floats]:
        return given | self.one_trait.complete(given)

    def implied(self, values: Floats, meaning: str) -> Floats | float | None:
        return self.one_trait.implied(values[:, :-1], meaning)

    def _slopes_first(self, values: Floats) -> Floats:
        return np.concatenate([values[:, :1], self.specific_slopes(values), values[:, 1:-1]], axis=1)


def _specific_last(slopes_first: Floats) -> Floats:
    return np.concatenate([slopes_first[:, :1], slopes_first[:, 2:], slopes_first[:, 1:2]], axis=1)


class BifactorItems(ClusteredItems):
    """a theta + a_specific specific (Gibbons and Hedeker, 1992)."""

    name = "a_specific"
    usual: ClassVar = {"dist": "lognormal", "meanlog": 0, "sdlog": 0.2}
    fewest_items = 3

    def declared(self) -> Parameter:
        general = self.one_trait.parameters[0]
        return Parameter(self.name, f"specific {general.meaning}", SLOPE_BOUNDS).scaled(general.scaling)

    def specific_slopes(self, values: Floats) -> Floats:
        return values[:, -1:]

    def from_slopes(self, general: Floats, specific: Floats) -> Floats:
        return specific

    def chain_rule(self, values: Floats, gradient: Floats) -> Floats:
        return gradient


class TestletItems(ClusteredItems):
    """a (theta + testlet_sd specific), with one SD for each testlet (Bradlow, Wainer and Wang, 1999)."""

    name = "testlet_sd"
    usual = 0.8
    fewest_items = 2

    def declared(self) -> Parameter:
        return Parameter(
            self.name,
            "SD of a testlet effect",
            (1e-4, 5.0),
            constraint="latent-sd",
            natural=(True, False),
            limits=(0.0, 10.0),
            shared=True,
            shared_within=self.testlets,
        )

    def specific_slopes(self, values: Floats) -> Floats:
        return values[:, :1] * values[:, -1:]

    def from_slopes(self, general: Floats, specific: Floats) -> Floats:
        return specific / (general + TINY)

    def chain_rule(self, values: Floats, gradient: Floats) -> Floats:
        gradient[:, 0] += gradient[:, -1] * values[:, -1]
        gradient[:, -1] *= values[:, 0]
        return gradient

    def start(self, margins: Margins) -> Floats:
        return np.pad(self.one_trait.start(margins), ((0, 0), (0, 1)), constant_values=START_RATIO)

    def rescale(self, values: Floats, mean: Floats, sd: Floats) -> Floats | None:
        """An SD is positive, so the traits can only be reflected all together."""
        rescaled = None if (sd * sd[0] < 0).any() else super().rescale(values, mean, sd)
        if rescaled is not None:
            rescaled[:, -1] = values[:, -1] * sd[self.testlets] / sd[0]  # Also where a is 0.
        return rescaled

    def direction(self, values: Floats) -> Floats:
        return np.full_like(super().direction(values), values[:, 0].sum())

    def implied(self, values: Floats, meaning: str) -> Floats | float | None:
        is_specific_slope = meaning == f"specific {self.parameters[0].meaning}"
        return self.specific_slopes(values) if is_specific_slope else super().implied(values, meaning)


STRUCTURES: dict[str, type[ClusteredItems]] = {"bifactor": BifactorItems, "testlet": TestletItems}


@dataclass(frozen=True, kw_only=True)
class Structured(Model):
    """A model that may have a specific trait for each testlet."""

    structure: str = setting(
        NO_STRUCTURE,
        Choice((NO_STRUCTURE, *STRUCTURES)),
        "A [specific trait](models.md#bifactor-and-testlet-models) for each of the `testlets`. It has a slope for "
        "each item in `bifactor`, and an SD for each testlet in `testlet`.",
    )
    testlets: tuple[int, ...] = ()
    """Under a structure, each item's testlet: from 1 without gaps, or 0 for none."""

    def with_testlets(self, labels: Sequence[int]) -> Self:
        """Return the model on the testlets that these labels name. It has none without a structure."""
        if self.structure == NO_STRUCTURE:
            return replace(self, testlets=())
        return replace(self, testlets=tuple(np.unique([0, *labels], return_inverse=True)[1][1:].tolist()))

    @property
    def traits(self) -> tuple[str, ...]:
        if not self.testlets:
            return super().traits
        return ("theta", *(f"{SPECIFIC}{number + 1}" for number in range(max(self.testlets))))

    def distribution(self) -> NormalTraits:
        if not self.testlets:
            return super().distribution()
        standard = ClusteredTraits(self.traits)
        return standard.stating(theta_variance=FREE) if self.in_logits else standard

    def structure_defaults(self) -> dict[str, Any]:
        """Return the generating distribution of the parameter that the structure adds."""
        kind = STRUCTURES.get(self.structure)
        return {kind.name: kind.usual} if kind else {}

    def takes(self, name: str) -> bool:
        return super().takes(name) or any(name == kind.name for kind in STRUCTURES.values())

    def placed(self, items: tuple[Item, ...]) -> tuple[Item, ...]:
        if not self.testlets:
            return items
        return tuple(item._replace(traits=(1, 1 + label)) for item, label in zip(items, self.testlets, strict=True))

    def content(self) -> dict[str, Any]:
        return super().content() | ({"testlets": self.testlets} if self.testlets else {})

    def design_objection(self, items: Sequence[Item]) -> str | None:
        if not self.testlets:
            return super().design_objection(items)
        sizes, fewest = Counter(filter(None, self.testlets)), STRUCTURES[self.structure].fewest_items
        smallest = min(sizes, key=sizes.__getitem__)
        if sizes[smallest] < fewest:
            return (
                f"needs {fewest} items in each testlet for the {self.structure} structure, but the testlet of item "
                f"{self.testlets.index(smallest) + 1} has {sizes[smallest]}. Its items can have the testlet 0, for none"
            )
        if max(sizes.values()) > MOST_ITEMS_IN_A_TESTLET:
            return f"takes at most {MOST_ITEMS_IN_A_TESTLET} items in a testlet"
        # As with one factor, three indicators identify free slopes on the general trait, and two identify tied ones.
        needed = 2 if self._has_tied_slopes(items) or (self.structure == "bifactor" and len(sizes) > 1) else 3
        if len(sizes) + self.testlets.count(0) < needed:
            return f"cannot tell the general trait from the specific ones without {needed} testlets or single items"
        return None

    def _has_tied_slopes(self, items: Sequence[Item]) -> bool:
        first, _ = self.sections(len(items))[0]
        assert isinstance(first, TakesTestlets)
        return self.structure == "testlet" and (self.in_logits or first.item_set_on(items[:1], 1).parameters[0].shared)


@dataclass(frozen=True)
class TakesTestlets(Structured, ItemModel, ABC):
    """A model whose items depend on the traits through one sum of slopes times traits."""

    @abstractmethod
    def item_set_on(self, items: Sequence[Item], dimensions: int) -> ItemSet:
        """Return the response function without a structure. Its values begin with a slope for each of `traits`."""

    @abstractmethod
    def item_defaults(self) -> dict[str, Any]:
        """As `defaults`, without a structure."""

    def item_set(self, items: Sequence[Item]) -> ItemSet:
        if self.testlets:
            return STRUCTURES[self.structure](self, items, len(self.traits))
        return self.item_set_on(items, len(self.traits))

    def defaults(self) -> dict[str, Any]:
        return self.item_defaults() | self.structure_defaults()
