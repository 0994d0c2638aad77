"""Which traits items load on, and the settings of models that can have several."""

from abc import ABC
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from simstudy.arrays import Floats
from simstudy.model.contract import ItemModel
from simstudy.model.items import Item
from simstudy.settings import FREE, Whole, setting
from simstudy.traits.normal import Moment, NormalTraits, correlation_setting

MOST_TRAITS = 30


class Loadings:
    """Each item's slopes, shaped (items, count), with the trait that each belongs to."""

    def __init__(self, items: Sequence[Item], dimensions: int) -> None:
        signed = np.array([item.traits if dimensions > 1 else (1,) for item in items])
        self.dimensions = dimensions
        self.count = signed.shape[1]
        self.traits = np.abs(signed) - 1
        self.signs = np.sign(signed).astype(float)
        self._incidence = (self.traits[..., None] == np.arange(dimensions)).astype(float)

    def matrix(self, slopes: Floats) -> Floats:
        """Shaped (items, traits)."""
        return slopes if self.dimensions == 1 else (slopes[..., None] * self._incidence).sum(axis=1)

    def combine(self, slopes: Floats, theta: Floats) -> Floats:
        """Return the sum of slope times trait for each item and point."""
        return slopes * theta[0] if self.dimensions == 1 else self.matrix(slopes) @ theta

    def pullback(self, theta: Floats, residuals: Floats) -> Floats:
        """Return the gradient in the slopes, given `residuals`, the gradient in `combine`."""
        by_trait = residuals @ theta.T
        return by_trait if self.dimensions == 1 else np.take_along_axis(by_trait, self.traits, axis=1)

    def in_trait(self, slopes: Floats, residuals: Floats) -> Callable[[int], Floats]:
        """Return the gradient in a trait at each point, given the same."""
        return lambda trait: self.matrix(slopes)[:, trait] @ residuals

    def direction(self, slopes: Floats) -> Floats:
        return self.matrix(slopes * self.signs).sum(axis=0)


@dataclass(frozen=True)
class Confirmatory(ItemModel, ABC):
    """A model whose items say which traits they measure. A fit takes their number from the design."""

    usual_correlation = 0.35
    dimensions: int | None = setting(None, Whole(1, MOST_TRAITS), "The number of traits.", key="traits")
    correlation: Moment = correlation_setting(FREE)

    @property
    def traits(self) -> tuple[str, ...]:
        count = self.dimensions or 1
        return ("theta",) if count == 1 else tuple(f"theta{number + 1}" for number in range(count))

    def distribution(self) -> NormalTraits:
        return NormalTraits(self.traits).stating(correlation=self.correlation)

    def for_items(self, items: Sequence[Item]) -> Self:
        count = self.dimensions or max(max(map(abs, item.traits), default=1) for item in set(items))
        return replace(self, dimensions=count if count > 1 else None)

    def design_objection(self, items: Sequence[Item]) -> str | None:
        count = len(self.traits)
        if count == 1:
            return None
        if not all(item.traits for item in items):
            return f"has {count} traits, but the items have no design that says which they measure"
        uses = Counter(trait for item in items for trait in set(map(abs, item.traits)))
        if max(uses) > count:
            return f"has {count} traits, but the design names trait {max(uses)}"
        for trait in range(1, count + 1):
            if uses[trait] < 2:
                return f"cannot identify trait {trait}, which only {uses[trait]} of the items measure"
        if self.correlation != "free" and self.correlation <= -1 / (count - 1):
            return f"cannot have {count} traits that all correlate {self.correlation}"
        return self.rotation_objection(items)

    def rotation_objection(self, items: Sequence[Item]) -> str | None:
        """A trait is not identified if another one is in every item that measures it: they could be mixed.

        A fixed correlation rules that out, unless the two have the very same items and so could be rotated.
        """
        measuring = [
            {n for n, item in enumerate(items) if t + 1 in map(abs, item.traits)} for t in range(len(self.traits))
        ]
        for trait, its_items in enumerate(measuring):
            for other, other_items in enumerate(measuring):
                mixable = its_items == other_items or (its_items < other_items and self.correlation == FREE)
                if other != trait and mixable:
                    return f"cannot identify trait {trait + 1}, since all of its items also measure trait {other + 1}"
        return None


def consecutive_design(items: int, traits: int) -> list[tuple[int, ...]]:
    """Give each trait an equal run of items."""
    return [(1 + number * traits // items,) for number in range(items)]
