"""What a model is. The generator, the engines and the metrics know models through this file alone."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any, ClassVar, Literal, NamedTuple

import numpy as np

from simstudy.arrays import Bools, Floats, Responses
from simstudy.fields import Field

SLOPE_BOUNDS = (-10.0, 10.0)
INTERCEPT_BOUNDS = (-30.0, 30.0)

Pullback = Callable[[Floats], Floats]
"""Maps counts, shaped like a table, to the gradient of sum(counts * log(table)), shaped like the values."""

Curves = tuple[Floats, Pullback | None]


class Item(NamedTuple):
    """What an analyst knows about an item before seeing any response."""

    kind: str
    """How to read its categories: `ordered` (higher is better), `nominal` or `attempts` (0 is best)."""
    categories: int
    options: int = 0
    """The number of answer options, or 0 if that is unknown."""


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
    constraint: Literal["none", "shared", "decreasing", "reference"] = "none"
    """`shared`: one value for all items. `reference`: values are differences from the fixed one."""
    fixed: Bools | None = None
    """Which values are held at zero, broadcast to (items, size)."""
    natural_lower_bound: bool = False
    """Whether an estimate on the lower bound is an ordinary one rather than a runaway."""
    limits: tuple[float, float] = (-1e3, 1e3)
    """The range in which true values are accepted."""

    @property
    def size(self) -> int:
        return 1 if self.indices is None else len(self.indices)


class Block(ABC):
    """Items that share a response function and a shape.

    Their `values` are shaped (items, parameters), with columns in the order of `parameters`.
    Trait values `theta` are shaped (traits, points); the points may be nodes or persons.
    """

    parameters: tuple[Parameter, ...]
    derived: tuple[Parameter, ...] = ()
    """Other ways to state the parameters, such as difficulties in place of intercepts."""

    def __init__(self, items: Sequence[Item]) -> None:
        self.items = tuple(items)
        self.categories = items[0].categories

    @abstractmethod
    def curves(self, values: Floats, theta: Floats) -> Curves:
        """Return the table of P(category | theta), shaped (items, categories, points), and its pullback.

        Where the pullback is None, engines take finite differences.
        """

    @abstractmethod
    def start(self, margins: Margins) -> Floats:
        """Return start values. An infinite one is moved to its bound."""

    @abstractmethod
    def rescale(self, values: Floats, mean: Floats, sd: Floats) -> Floats:
        """Return the values that give the same curves in (theta - mean) / sd. A negative sd reflects."""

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

    @cached_property
    def columns(self) -> dict[str, slice]:
        ends = np.cumsum([parameter.size for parameter in self.parameters]).tolist()
        return {p.name: slice(end - p.size, end) for p, end in zip(self.parameters, ends, strict=True)}

    @cached_property
    def width(self) -> int:
        return sum(parameter.size for parameter in self.parameters)


@dataclass(frozen=True)
class Model(ABC):
    """A model for a whole test. Its dataclass fields are the settings that choose its structure."""

    name: ClassVar[str]
    summary: ClassVar[str]
    traits: ClassVar[tuple[str, ...]] = ("theta",)
    methods: ClassVar[tuple[str, ...]] = ("mml",)
    """The methods that can fit it, the default first."""
    kind: ClassVar[str] = "ordered"
    """The kind of item that it generates, and that a data file is taken to hold."""
    settings: ClassVar[Mapping[str, Callable[[Field], Any]]] = {}
    """How to read each of its fields."""
    item_settings: ClassVar[Mapping[str, Any]] = {}
    """Settings that describe its items, such as `options`, with their defaults."""
    counts_categories: ClassVar[bool] = False
    """Whether a data file's codes tell how many `options` each item has."""
    alternatives: ClassVar[Mapping[str, str]] = {}
    """Derived parameters, each with the parameter that it can replace in a spec."""

    @abstractmethod
    def block(self, items: Sequence[Item]) -> Block:
        """Return the response function for items of one shape."""

    @abstractmethod
    def item(self, **described: Any) -> Item:
        """Return the item that one value of each of `item_settings` describes."""

    @abstractmethod
    def defaults(self) -> dict[str, Any]:
        """Return the generating distribution of each parameter, as a spec would write it."""

    def takes(self, name: str) -> bool:
        """Whether `name` is a parameter under some structure of this model."""
        return name in self.defaults() or name in self.alternatives or name in self.alternatives.values()

    def objection(self, item: Item) -> str | None:
        """Return why it cannot model this item, and the way out, or None if it can."""
        return None

    def score(self, items: Sequence[Item], responses: Responses) -> Floats:
        """Return each person's score, for a model whose method is `direct`."""
        raise NotImplementedError

    def content(self) -> dict[str, Any]:
        return {"model": self.name} | {key: value for key, value in asdict(self).items() if value is not None}
