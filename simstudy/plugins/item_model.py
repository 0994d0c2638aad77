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
from simstudy.model.ordinal import best_last
from simstudy.parameters import Parameter
from simstudy.plugins.code import Code
from simstudy.plugins.scaling import Scaling, find_scaling
from simstudy.settings import FREE, Setting
from simstudy.simulate.truth import draw_item_values
from simstudy.simulate.values import Value
from simstudy.streams import sobol_normals, stream
from simstudy.traits.normal import (
    CORRELATION,
    Moment,
    NormalTraits,
    correlation_setting,
)

EXAMPLES = 1024
FLOOR = 1e-100
STEP = 1e-5
RANGES = {"step": lambda categories: range(1, categories), "category": range}


class Declared(NamedTuple):
    parameter: Parameter
    each: str | None
    """One of RANGES, if an item has several values."""
    default: Any
    drawn: Value
    prior: Any
    start: float | None
    like: tuple[ItemModel, str] | None
    """Another model's parameter with the same meaning."""

    def for_item(self, item: Item) -> Parameter:
        indices = RANGES[self.each](item.categories) if self.each else None
        fixed = np.arange(len(indices or [0])) == 0 if self.parameter.constraint == "reference" else None
        parameter = replace(self.parameter, indices=indices, fixed=fixed)
        if self.like:
            item_set = self.like[0].item_set([item._replace(options=item.options or item.categories)])
            twins = [own.meaning for own in (*item_set.parameters, *item_set.derived) if own.name == self.like[1]]
            return replace(parameter, meaning=twins[0]) if twins else parameter
        return parameter


class Definition(NamedTuple):
    declared: tuple[Declared, ...]
    traits: tuple[str, ...]
    format: Format
    options: int
    takes_options: bool
    """Whether the functions ask for the number of categories."""
    has_derivatives: bool


@dataclass(frozen=True)
class UsersModel(ItemModel):
    summary = "A user's model"
    code: Code
    definition: Definition = dataclasses.field(compare=False, repr=False)
    correlation: Moment = correlation_setting(FREE)
    # These depend on the file, so each instance has its own.
    name: ClassVar[Any] = property(lambda self: self.code.name)
    format: ClassVar[Any] = property(lambda self: self.definition.format)
    item_settings: ClassVar[Any] = property(
        lambda self: {"options": self.definition.options} if self.counts_categories else {}
    )
    counts_categories: ClassVar[Any] = property(
        lambda self: self.definition.takes_options or any(own.each for own in self.definition.declared)
    )

    @property
    def settings(self) -> Mapping[str, Setting]:
        return super().settings if len(self.traits) > 1 else {}

    @property
    def traits(self) -> tuple[str, ...]:
        return self.definition.traits

    def item_set(self, items: Sequence[Item]) -> UsersItems:
        return UsersItems(items, self)

    def item(self, **described: Any) -> Item:
        return Item(self.format, described.get("options") or self.definition.options)

    def defaults(self) -> dict[str, Any]:
        return {own.parameter.name: own.default for own in self.definition.declared}

    def priors(self, method: str) -> dict[str, Any]:
        return {own.parameter.name: own.prior for own in self.definition.declared if own.prior and method == "bayes"}

    def distribution(self) -> NormalTraits:
        return NormalTraits(self.traits, meaning=self.name).stating(correlation=self.correlation)

    def recode(self, item: Item) -> tuple[Item, Ints] | None:
        return best_last(item)

    def objection(self, item: Item) -> str | None:
        if not self.counts_categories and item.categories != self.definition.options:
            return f"needs items with {self.definition.options} categories, but these have {item.categories}"
        unordered = self.format is NOMINAL and item.format in (ORDERED, OMISSIONS)
        return None if unordered or (item.format is NOMINAL and not item.key) else super().objection(item)

    def content(self) -> dict[str, Any]:
        return {"model": self.name} | ({} if self.correlation == "free" else {CORRELATION: self.correlation})


class UsersItems(ItemSet):
    def __init__(self, items: Sequence[Item], model: UsersModel) -> None:
        super().__init__(items)
        self.model = model
        self.parameters = tuple(own.for_item(items[0]) for own in model.definition.declared)
        sizes = [parameter.size for parameter in self.parameters]
        self.low, self.high = np.repeat([parameter.bounds for parameter in self.parameters], sizes, axis=0).T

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
        observed = np.hstack([np.sqrt(margins.shares), np.sqrt(margins.shares) * margins.trends])
        values = self._sketch.values[(2 * observed @ self._sketch.margins.T - self._sketch.norms).argmax(axis=1)]
        for own in self.model.definition.declared:
            if own.start is not None:
                values[:, self.columns[own.parameter.name]] = own.start
        return values

    @cached_property
    def monotone(self) -> bool:  # type: ignore[override]
        return self._sketch.monotone

    @property
    def scalings(self) -> list[Scaling]:
        return self._sketch.scalings

    def rescale(self, values: Floats, mean: Floats, sd: Floats) -> Floats | None:
        for scaling, own_mean, own_sd in zip(self.scalings, mean.tolist(), sd.tolist(), strict=True):
            rescaled = scaling.apply(values, own_mean, own_sd)
            if rescaled is None:
                return None
            values = rescaled
        return values

    def direction(self, values: Floats) -> Floats:
        return np.array([scaling.lean(values) for scaling in self.scalings])

    def examples(self, count: int) -> Floats:
        """Return items drawn from the file's defaults, the same ones every time."""
        drawn = {own.parameter.name: own.drawn for own in self.model.definition.declared}
        values = draw_item_values(BoundModel(self.model, self.items[:1] * count), drawn, stream("examples", 0, "items"))
        return np.clip(values.reshape(count, -1), self.low, self.high)

    @cached_property
    def _sketch(self) -> Sketch:
        return _sketch(self.model, self.items[0])

    def _call(self, function: str, values: Floats, theta: Floats) -> Any:
        # Copies, since the function may change its arguments in place.
        columns = values.T.copy()[..., None]
        given: dict[str, Any] = {
            own.name: columns[self.columns[own.name]] if own.indices else columns[self.columns[own.name].start]
            for own in self.parameters
        }
        if self.model.definition.takes_options:
            given["options"] = self.categories
        call = getattr(self.model.code.load(), function)
        with self.model.code.blamed():
            return call(*theta.copy(), **given)

    def _fill(self, table: Floats, returned: Any, what: str) -> None:
        try:
            for own, entry in zip(table.swapaxes(0, 1), returned, strict=True):
                own[...] = entry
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
        for own in self.parameters:
            if not isinstance(returned, Mapping) or own.name not in returned:
                self.model.code.fail(f"must return its derivatives in a dictionary that has {own.name}.")
            each = returned[own.name] if own.indices else [returned[own.name]]
            if len(each) != own.size:
                self.model.code.fail(f"must return derivatives for each of the {own.size} values of {own.name}.")
            for table, entry in zip(found[self.columns[own.name]], each, strict=True):
                self._fill(table, entry, f"derivatives in {own.name}")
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
    margins = np.hstack([np.sqrt(shares), table @ theta[0] / theta.shape[1] / np.sqrt(shares)])
    steps = np.diff(np.arange(item.categories) @ table, axis=1)
    monotone = len(theta) > 1 or bool(((steps.min(axis=1) > -1e-9) | (steps.max(axis=1) < 1e-9)).all())
    # A default of 0 would not show how its parameter scales.
    probes = np.where(values[:3] == 0, np.where(item_set.high > 0, 0.1, -0.1), values[:3])
    scalings = [find_scaling(item_set.table, item_set.parameters, probes, theta[:, 3::9], t) for t in range(len(theta))]
    return Sketch(values, margins, (margins**2).sum(axis=1), monotone, scalings)


def _points(traits: int) -> Floats:
    if traits > 1:
        return sobol_normals(traits, 64).T
    return np.array([[NormalDist().inv_cdf((point + 0.5) / 40) for point in range(40)]])
