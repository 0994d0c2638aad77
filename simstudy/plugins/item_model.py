"""A model made of a user's parameters and their function for category probabilities."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from statistics import NormalDist
from typing import Any, ClassVar, NamedTuple

import numpy as np

from simstudy.arrays import Floats, Ints
from simstudy.model.bound import BoundModel
from simstudy.model.contract import ItemModel
from simstudy.model.formats import (
    NOMINAL,
    OMISSIONS,
    ORDERED,
)
from simstudy.model.item_set import Curves, Gradient, ItemSet, Margins
from simstudy.model.items import Format, Item
from simstudy.model.loadings import Loadings
from simstudy.model.logistic import SlopeInterceptModel
from simstudy.model.ordinal import best_last
from simstudy.parameters import Parameter
from simstudy.plugins.code import Code
from simstudy.plugins.scaling import Scaling, find_scaling
from simstudy.settings import FREE, Setting, settings_of
from simstudy.simulate.truth import draw_item_values
from simstudy.simulate.values import Value
from simstudy.streams import sobol_normals, stream
from simstudy.traits.normal import (
    Moment,
    NormalTraits,
    correlation_setting,
)

EXAMPLES = 1024
FLOOR = 1e-100
STEP = 1e-5
TRAIT = "trait"
EACH = ("step", "category", TRAIT)
"""What a parameter may have one value for, within an item."""


class Declared(NamedTuple):
    parameter: Parameter
    each: str | None
    """One of EACH, if an item has several values."""
    default: Any
    drawn: Value
    prior: Any
    start: float | None
    like: tuple[ItemModel, str] | None
    """Another model's parameter with the same meaning."""

    def for_items(self, item: Item, loadings: Loadings) -> Parameter:
        indices = self._indices(item.categories, loadings.count)
        parameter = replace(self.parameter, indices=indices, meaning=self._meaning(item, loadings))
        if parameter.constraint == "reference":
            return replace(parameter, fixed=np.arange(parameter.size) == 0)
        return parameter

    def _indices(self, categories: int, traits: int) -> range | None:
        if self.each == "step":
            return range(1, categories)
        if self.each == "category":
            return range(categories)
        return range(1, traits + 1) if self.each == TRAIT and traits > 1 else None

    def _meaning(self, item: Item, loadings: Loadings) -> str:
        meaning = self.parameter.meaning
        if self.like:
            model, name = self.like
            other = model.item_set([item._replace(options=item.options or item.categories)])
            meaning = next((twin.meaning for twin in (*other.parameters, *other.derived) if twin.name == name), meaning)
        if self.each != TRAIT or loadings.dimensions == 1:
            return meaning
        # A built-in model reverses the slope where this reverses the trait, so those slopes do not compare.
        return f"{meaning} in a design" if (loadings.signs > 0).all() else f"{meaning} along the key"


class Definition(NamedTuple):
    declared: tuple[Declared, ...]
    traits: tuple[str, ...]
    format: Format
    options: int
    takes_options: bool
    """Whether the functions ask for the number of categories."""
    has_derivatives: bool

    @property
    def counts_categories(self) -> bool:
        return self.takes_options or any(declared.each in ("step", "category") for declared in self.declared)

    @property
    def takes_design(self) -> bool:
        return any(declared.each == TRAIT for declared in self.declared)

    @property
    def item_settings(self) -> dict[str, Any]:
        options = {"options": self.options} if self.counts_categories else {}
        return options | {"design": None} if self.takes_design else options


@dataclass(frozen=True)
class UsersModel(ItemModel):
    summary = "A user's model"
    code: Code
    definition: Definition = dataclasses.field(compare=False, repr=False)
    correlation: Moment = correlation_setting(FREE)
    # These depend on the file, so they differ between instances.
    name: ClassVar[Any] = property(lambda self: self.code.name)
    format: ClassVar[Any] = property(lambda self: self.definition.format)
    item_settings: ClassVar[Any] = property(lambda self: self.definition.item_settings)
    counts_categories: ClassVar[Any] = property(lambda self: self.definition.counts_categories)

    @property
    def settings(self) -> Mapping[str, Setting]:
        return super().settings if len(self.traits) > 1 else {}

    @property
    def traits(self) -> tuple[str, ...]:
        return self.definition.traits

    def item_set(self, items: Sequence[Item]) -> UsersItems:
        return UsersItems(items, self)

    def item(self, **described: Any) -> Item:
        return Item(
            self.format, described.get("options") or self.definition.options, traits=described.get("design") or ()
        )

    def defaults(self) -> dict[str, Any]:
        return {declared.parameter.name: declared.default for declared in self.definition.declared}

    def priors(self, method: str) -> dict[str, Any]:
        return {
            declared.parameter.name: declared.prior
            for declared in self.definition.declared
            if declared.prior and method == "bayes"
        }

    def distribution(self) -> NormalTraits:
        return NormalTraits(self.traits, meaning=self.name).stating(correlation=self.correlation)

    def recode(self, item: Item) -> tuple[Item, Ints] | None:
        return best_last(item)

    def objection(self, item: Item) -> str | None:
        if not self.counts_categories and item.categories != self.definition.options:
            return f"needs items with {self.definition.options} categories, but these have {item.categories}"
        unordered = self.format is NOMINAL and item.format in (ORDERED, OMISSIONS)
        return None if unordered or (item.format is NOMINAL and not item.key) else super().objection(item)


@dataclass(frozen=True)
class UsersModelWithDesign(SlopeInterceptModel, UsersModel):
    """Its items say which traits they measure, and the user's function gets only those."""

    @property
    def settings(self) -> Mapping[str, Setting]:
        return settings_of(type(self))


class UsersItems(ItemSet):
    def __init__(self, items: Sequence[Item], model: UsersModel) -> None:
        super().__init__(items)
        self.model, self._declared = model, model.definition.declared
        self._takes_design = model.definition.takes_design
        # With no design, every item measures every trait.
        every_trait = items[0]._replace(traits=tuple(range(1, len(model.traits) + 1)))
        self.loadings = Loadings(items if self._takes_design else [every_trait] * len(items), len(model.traits))
        self.parameters = tuple(declared.for_items(items[0], self.loadings) for declared in self._declared)
        sizes = [parameter.size for parameter in self.parameters]
        self.low, self.high = np.repeat([parameter.bounds for parameter in self.parameters], sizes, axis=0).T

    @property
    def specimen(self) -> UsersItems:
        """One item of this shape, in a test that has only the traits which that item measures."""
        count, model = self.loadings.count, self.model
        if isinstance(model, UsersModelWithDesign):
            model = replace(model, dimensions=count)
        return model.item_set([self.items[0]._replace(traits=tuple(range(1, count + 1)))])

    def columns_about(self, place: int) -> Ints:
        """Return the columns that the trait at this place among an item's traits may bear on."""
        columns = []
        for declared in self._declared:
            family = np.arange(self.width)[self.columns[declared.parameter.name]]
            columns.append(family[place : place + 1] if declared.each == TRAIT else family)
        return np.concatenate(columns)

    def table(self, values: Floats, theta: Floats) -> Floats:
        """Return the probabilities as the user's function gives them."""
        table = np.empty((len(values), self.categories, theta.shape[1]))
        self._fill(table, self._call("probabilities", values, theta), "probabilities")
        return table

    def curves(self, values: Floats, theta: Floats) -> Curves:
        table = np.maximum(self.table(values, theta), FLOOR)

        def pullback(counts: Floats) -> Gradient:
            find = self._derivatives if self.model.definition.has_derivatives else self._differences
            return Gradient(np.einsum("pjcq,jcq->jp", find(values, theta), counts / table))

        return table, pullback

    def start(self, margins: Margins) -> Floats:
        """Take the example whose categories are closest to each item's in share and in mean trait."""
        trends = margins.trends
        if self._takes_design and len(self.model.traits) > 1:
            # The function gets each trait as keyed, whichever way the one provisional score points.
            falling = (margins.shares * trends) @ np.arange(self.categories) < 0
            trends = np.where(falling[:, None], -trends, trends)
        observed = np.hstack([np.sqrt(margins.shares), np.sqrt(margins.shares) * trends])
        values = self._sketch.values[(2 * observed @ self._sketch.margins.T - self._sketch.norms).argmax(axis=1)]
        for declared in self._declared:
            if declared.start is not None:
                values[:, self.columns[declared.parameter.name]] = declared.start
        return values

    @cached_property
    def monotone(self) -> bool:  # type: ignore[override]
        return self._sketch.monotone

    def rescale(self, values: Floats, mean: Floats, sd: Floats) -> Floats | None:
        values = values.copy()
        for place, scaling in enumerate(self._sketch.scalings):
            traits, signs = self.loadings.traits[:, place], self.loadings.signs[:, place]
            columns = self.columns_about(place)
            rescaled = scaling.apply(values[:, columns], signs * mean[traits], sd[traits])
            if rescaled is None:
                return None
            values[:, columns] = rescaled
        return values

    def direction(self, values: Floats) -> Floats:
        scalings = enumerate(self._sketch.scalings)
        slopes = [scaling.first_slope(values[:, self.columns_about(place)]) for place, scaling in scalings]
        return self.loadings.matrix(np.column_stack(slopes)).sum(axis=0)

    def examples(self, count: int) -> Floats:
        """Return items drawn from the file's defaults, the same ones every time."""
        drawn = {declared.parameter.name: declared.drawn for declared in self._declared}
        values = draw_item_values(BoundModel(self.model, self.items[:1] * count), drawn, stream("examples", 0, "items"))
        return np.clip(values.reshape(count, -1), self.low, self.high)

    @cached_property
    def _sketch(self) -> Sketch:
        specimen = self.specimen
        return _sketch(specimen.model, specimen.items[0])

    def _call(self, function: str, values: Floats, theta: Floats) -> Any:
        """`values` may hold the items several times over. The function gets copies, which it may change."""
        columns = values.T.copy()[..., None]
        given: dict[str, Any] = {}
        for declared in self._declared:
            family = columns[self.columns[declared.parameter.name]]
            given[declared.parameter.name] = family if declared.each else family[0]
        if self.model.definition.takes_options:
            given["options"] = self.categories
        if self._takes_design:
            rows = np.arange(len(values)) % len(self.items)
            traits = [theta[self.loadings.traits[rows].T] * self.loadings.signs[rows].T[..., None]]
        else:
            traits = list(theta.copy())
        call = getattr(self.model.code.load(), function)
        with self.model.code.blamed():
            return call(*traits, **given)

    def _fill(self, table: Floats, returned: Any, what: str) -> None:
        try:
            for category, entry in zip(table.swapaxes(0, 1), returned, strict=True):
                category[...] = entry
        except (TypeError, ValueError):
            shapes = [np.shape(entry) for entry in returned][:8] if np.iterable(returned) else returned
            self.model.code.fail(
                f"must return its {what} as a list of {self.categories} arrays, one for each category, each shaped "
                f"(items, points) = {table.shape[::2]}. It returned {shapes}."
            )

    def _differences(self, values: Floats, theta: Floats) -> Floats:
        """Items are independent, so one call takes every nudge, each as another item."""
        nudges = STEP * np.eye(self.width)[:, None]
        moved = np.clip([values + nudges, values - nudges], self.low, self.high)
        above, below = self.table(moved.reshape(-1, self.width), theta).reshape(*moved.shape[:3], self.categories, -1)
        return (above - below) / np.einsum("pjp->pj", moved[0] - moved[1])[..., None, None]

    def _derivatives(self, values: Floats, theta: Floats) -> Floats:
        returned = self._call("derivatives", values, theta)
        found = np.empty((self.width, len(values), self.categories, theta.shape[1]))
        for declared, parameter in zip(self._declared, self.parameters, strict=True):
            name = parameter.name
            if not isinstance(returned, Mapping) or name not in returned:
                self.model.code.fail(f"must return its derivatives in a dictionary that has {name}.")
            by_value = returned[name] if declared.each else [returned[name]]
            if len(by_value) != parameter.size:
                self.model.code.fail(f"must return derivatives for each of the {parameter.size} values of {name}.")
            for table, entry in zip(found[self.columns[name]], by_value, strict=True):
                self._fill(table, entry, f"derivatives in {name}")
        return found


class Sketch(NamedTuple):
    """What is learnt of a model by trying it on examples."""

    values: Floats
    margins: Floats
    norms: Floats
    monotone: bool
    scalings: list[Scaling]


@lru_cache(maxsize=64)
def _sketch(model: UsersModel, item: Item) -> Sketch:
    item_set = model.item_set([item])
    values = item_set.examples(EXAMPLES)
    theta = _points(len(model.traits))
    table = np.maximum(item_set.table(values, theta), FLOOR)
    shares = table.mean(axis=2)
    overall = theta.sum(axis=0) / np.sqrt(len(theta)) if model.definition.takes_design else theta[0]
    margins = np.hstack([np.sqrt(shares), table @ overall / theta.shape[1] / np.sqrt(shares)])
    steps = np.diff(np.arange(item.categories) @ table, axis=1)
    monotone = len(theta) > 1 or bool(((steps.min(axis=1) > -1e-9) | (steps.max(axis=1) < 1e-9)).all())
    # A default of 0 would not show how its parameter scales.
    probes = np.where(values[:3] == 0, np.where(item_set.high > 0, 0.1, -0.1), values[:3])
    scalings = [_scaling(item_set, probes, theta[:, 3::9], place) for place in range(len(theta))]
    return Sketch(values, margins, (margins**2).sum(axis=1), monotone, scalings)


def _scaling(item_set: UsersItems, probes: Floats, theta: Floats, place: int) -> Scaling:
    """Find how the columns about one trait follow it, while the others stay as they are."""
    columns = item_set.columns_about(place)
    pairs = zip(item_set.model.definition.declared, item_set.parameters, strict=True)
    parameters = [replace(each, indices=None) if declared.each == TRAIT else each for declared, each in pairs]

    def table(changed: Floats, theta: Floats) -> Floats:
        values = np.resize(probes, (len(changed), item_set.width))
        values[:, columns] = changed
        return item_set.table(values, theta)

    return find_scaling(table, parameters, probes[:, columns], theta, place)


def _points(traits: int) -> Floats:
    if traits > 1:
        return sobol_normals(traits, 64).T
    return np.array([[NormalDist().inv_cdf((point + 0.5) / 40) for point in range(40)]])
