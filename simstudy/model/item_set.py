"""What an item model is: parameters, curves and start values. `abilities.py` has what it may add."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import ClassVar, NamedTuple

from simstudy.arrays import Floats
from simstudy.model.items import Item
from simstudy.parameters import Parameterised


class Gradient(NamedTuple):
    """Of sum(counts * log(table)), for counts shaped like the table."""

    in_values: Floats
    in_trait: Callable[[int], Floats] | None = None
    """Gives the gradient in one trait's value at each point. Without it, finite differences do."""


Pullback = Callable[[Floats], Gradient]
"""From counts to the gradient."""
Curves = tuple[Floats, Pullback | None]


class Margins(NamedTuple):
    """What start values may use, each shaped (items, categories)."""

    shares: Floats
    trends: Floats
    """The mean of a provisional, standardised trait score among those who chose the category."""


class ItemSet(Parameterised, ABC):
    """Items that share a response function and a shape.

    Their `values` are shaped (items, parameters), with columns in the order of `parameters`.
    Trait values `theta` are shaped (traits, points); the points may be nodes or persons.
    """

    survives_scoring: ClassVar[bool] = False
    """Whether its parameters keep their meaning when categories are merged."""
    monotone = True
    """False if the expected score can rise and then fall, so that a summed score says little about the trait."""

    def __init__(self, items: Sequence[Item]) -> None:
        self.items = tuple(items)
        self.categories = items[0].categories

    @abstractmethod
    def curves(self, values: Floats, theta: Floats) -> Curves:
        """Return the table of P(category | theta), shaped (items, categories, points), and its pullback.

        Item-level latents are integrated out. Where the pullback is None, estimators take finite differences.
        """

    @abstractmethod
    def start(self, margins: Margins) -> Floats:
        """Return start values. An infinite one is moved to its bound."""

    def rescale(self, values: Floats, mean: Floats, sd: Floats) -> Floats | None:
        """Return the values that give the same curves in (theta - mean) / sd, if any do. A negative sd reflects."""
        return None

    def direction(self, values: Floats) -> Floats:
        """Return a number for each trait that is positive if the trait points the conventional way."""
        return values[:, :1].sum(axis=0)

    def implied(self, values: Floats, meaning: str) -> Floats | float | None:
        """Return what these values imply for another model's parameter, such as 0 for a nested model."""
        return None
