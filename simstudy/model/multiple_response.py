"""Items on which several options may be selected: MRM and MRM-LD (Zhou and Guo, 2025)."""

import copy
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, ClassVar

import numpy as np
from numpy.random import Generator

from simstudy.arrays import Bools, Floats, Ints, sum_by
from simstudy.compiled.lanes import LANES, aligned_empty
from simstudy.model.abilities import ChainCurves, HasLinearTerms, HasManyCategories, Samples
from simstudy.model.citation import Citation
from simstudy.model.contract import ItemModel
from simstudy.model.formats import (
    ITEM_TYPES,
    MOST_SELECTABLE,
    MTF,
    SELECT_N,
    SELECTIONS,
    bits,
    key_mask,
    masks,
    permitted_counts,
    selection_item,
)
from simstudy.model.item_set import Curves, Gradient, ItemSet, Margins
from simstudy.model.items import Item
from simstudy.model.links import TINY, centred, cumulative_start, odds, rescale_linear, whole_lanes
from simstudy.model.logistic import STANDARD_NORMAL
from simstudy.model.selection_kernels import (
    GROUP,
    GROUP_ROWS,
    WIDEST_IN_SINGLE,
    independent_gradient,
    independent_table,
    pattern_gradient,
    pattern_table,
    sums_row,
)
from simstudy.parameters import SLOPE_BOUNDS, Parameter

DEPENDENCE = "dependence of options"
STEP = 1e-6


class SelectionItems(HasManyCategories, HasLinearTerms, Samples):
    """P(pattern) is proportional to exp(sum over its options of a theta + d + sign a_star gamma).

    The sign is that of the key, and gamma is standard normal for each person and item.
    """

    def __init__(self, items: Sequence[Item], dependent: bool) -> None:
        super().__init__(items)
        self.options = items[0].options
        key = np.array([item.key for item in items])
        self.signs = 2.0 * key - 1
        counts = np.array([(allowed[0], allowed[-1]) for allowed in map(permitted_counts, items)])
        self.layout = np.column_stack([key.sum(axis=1), counts, np.argsort(-key, axis=1, kind="stable")])
        """This and `patterns` are described in `selection_kernels`."""
        self.key_masks = np.array([key_mask(item) for item in items])[:, None]
        self.slopes, self.intercepts = slice(self.options), slice(self.options, 2 * self.options)

        self.classes = self.options + 1 if dependent else 1

        self.fixed_count = items[0].format is SELECT_N
        constraint: Any = "sum-zero" if self.fixed_count else "none"
        options = range(1, self.options + 1)
        self.parameters = (
            Parameter("a", "option slope", SLOPE_BOUNDS, options, constraint, signs=self.signs),
            Parameter("d", "option intercept", indices=options, constraint=constraint),
        )
        if dependent:
            single_choice = np.array(self.fixed_count and self.categories == self.options)
            self.parameters += (
                Parameter(
                    "a_star",
                    DEPENDENCE,
                    (1e-4, 5.0),
                    constraint="latent-sd",
                    fixed=single_choice,
                    natural=(True, False),
                    limits=(0, 5),
                ),
            )

    @cached_property
    def masks(self) -> Ints:
        return np.array([masks(item) for item in self.items])

    @cached_property
    def patterns(self) -> Ints:
        groups = np.arange(-(-self.options // GROUP))
        rows = (self.masks[..., None] >> GROUP * groups) % GROUP_ROWS + GROUP_ROWS * groups
        return np.dstack([self._matches(self.masks), rows]).astype(np.int16)

    @cached_property
    def _class_patterns(self) -> Ints:
        return np.tile(np.arange(self.classes, dtype=np.int16)[:, None], (len(self.items), 1, 1))

    def curves(self, values: Floats, theta: Floats) -> Curves:
        return self._curves(values, theta, self.patterns)

    def class_logs(self, values: Floats, theta: Floats) -> ChainCurves:
        """Items whose numbers are too large or small for single precision are done again in double."""
        table, spans, pullback = self._in_lanes(values, theta, self._class_patterns)
        logs = np.log(table, out=table)
        if theta.dtype != np.float32 or spans.max() < WIDEST_IN_SINGLE:
            return logs, pullback
        wide = ~(spans < WIDEST_IN_SINGLE)
        table, _, of_wide = self._in_lanes(values[wide], theta.astype(float), self._class_patterns, wide)
        logs[wide] = np.log(table)

        def pull_both(counts: Floats) -> Floats:
            gradient = pullback(counts)
            gradient[wide] = of_wide(counts[wide].astype(float))
            return gradient

        return logs, pull_both

    def statistics(self, responses: Ints) -> tuple[Ints, Ints]:
        """The features are the selected options. With dependence, a class is a number of matches with the key."""
        given = np.take_along_axis(self.masks, responses.T, axis=1)
        return np.minimum(self._matches(given), self.classes - 1).T, bits(given.T, self.options)

    def _curves(self, values: Floats, theta: Floats, patterns: Ints) -> Curves:
        table, _, pullback = self._in_lanes(*_points_in_lanes(values, theta), patterns)
        by_point = table.reshape(*table.shape[:2], -1)[..., : theta.shape[1]]
        return by_point, lambda counts: Gradient(pullback(whole_lanes(counts).reshape(table.shape)).sum(axis=2))

    def _in_lanes(
        self, values: Floats, theta: Floats, patterns: Ints, items: Bools | slice = slice(None)
    ) -> tuple[Floats, Floats, Callable[[Floats], Floats]]:
        """Return the table of these `items` in the precision of `theta`, their spans and the pullback."""
        table, spans = aligned_empty((len(values), patterns.shape[1], *theta.shape), theta.dtype), np.zeros(len(values))
        given = values.astype(theta.dtype), self.layout[items], patterns[items], theta
        (independent_table if self._is_product(patterns) else pattern_table)(*given, table, spans)
        return table, spans, partial(self._gradient, *given)

    def _gradient(self, values: Floats, layout: Ints, patterns: Ints, theta: Floats, counts: Floats) -> Floats:
        gradient, find = (
            np.empty(values.shape),
            independent_gradient if self._is_product(patterns) else pattern_gradient,
        )
        find(values, layout, patterns, theta, counts, gradient)
        return gradient

    def _is_product(self, patterns: Ints) -> bool:
        return patterns.shape[1:] == (1, 1) and not self.fixed_count

    def start(self, margins: Margins) -> Floats:
        occurring = np.nonzero(margins.shares)
        selected = bits(self.masks[occurring], self.options) * margins.shares[occurring][:, None]
        cells = (occurring[0][:, None] * self.options + np.arange(self.options)).ravel()
        share, moment = (
            sum_by(cells, each.ravel(), self.signs.size)[:, None]
            for each in (selected, selected * margins.trends[occurring][:, None])
        )
        share = np.clip(share, 0, 1)
        options = Margins(
            np.hstack([1 - share, share]), np.hstack([-moment / (1 - share + TINY), moment / (share + TINY)])
        )
        slopes, intercepts = (each.reshape(len(self.items), -1) for each in cumulative_start(options))
        if self.fixed_count:
            slopes, intercepts = (0.8 * centred(each) for each in (slopes, np.clip(intercepts, -12, 12)))
        return np.hstack([slopes, intercepts, np.full((len(slopes), self.width - 2 * self.options), 0.4)])

    def rescale(self, values: Floats, mean: Floats, sd: Floats) -> Floats:
        return rescale_linear(values, self.slopes, self.intercepts, mean[0], sd[0])

    def direction(self, values: Floats) -> Floats:
        return (self.signs * values[:, self.slopes]).sum().reshape(1)

    def implied(self, values: Floats, meaning: str) -> Floats | float | None:
        return 0.0 if meaning == DEPENDENCE else None

    def restricted(self, categories: Ints) -> "SelectionItems":
        return self._with_masks(np.take_along_axis(self.masks, categories, axis=1))

    def chosen(self, values: Floats, theta: Floats, responses: Ints) -> Floats:
        classes, selected = self.statistics(responses.T)
        means = np.take_along_axis(self._curves(values, theta, self._class_patterns)[0], classes.T[:, None], axis=1)[
            :, 0
        ]
        return means * np.exp(np.einsum("qjo,joq->jq", selected, self._logits(values, theta)))

    def information(self, values: Floats, theta: Floats, persons: Floats) -> Floats:
        """It is minus the Hessian of sum(expected counts * log(M)), since the other terms of log P are linear."""
        scores = np.arange(self.classes)
        patterns = np.tile(np.column_stack([scores, scores + sums_row(self.options)]), (len(values), 1, 1))
        shares = self._curves(values, theta, patterns.astype(np.int16))[0] if self.classes > 1 else 1.0
        in_lanes, trait = _points_in_lanes(values, theta)
        counts = whole_lanes(persons[:, None] * shares).reshape(len(values), self.classes, *trait.shape)
        moved = in_lanes + STEP * np.eye(1 + self.width, self.width, -1)[:, None, :, None]
        each = (self._gradient(nudged, self.layout, self._class_patterns, trait, counts) for nudged in moved)
        gradients = np.array([gradient @ np.ones(LANES) for gradient in each])
        information = (gradients[0] - gradients[1:]).swapaxes(0, 1) / STEP
        return (information + information.mT) / 2

    def sample(self, values: Floats, theta: Floats, rng: Generator) -> Ints:
        step = max(1, 20_000 // len(values))
        pieces = [self._sample_masks(values, theta[:, at : at + step], rng) for at in range(0, theta.shape[1], step)]
        return np.array(
            [np.searchsorted(every, drawn) for every, drawn in zip(self.masks, np.hstack(pieces), strict=True)]
        )

    def _sample_masks(self, values: Floats, theta: Floats, rng: Generator) -> Ints:
        """Decide each option in turn, given the total weight of the permitted ways to go on."""
        gamma = values[:, 2 * self.options :].sum(axis=1)[:, None] * rng.standard_normal((len(values), theta.shape[1]))
        weights = odds(self._logits(values, theta) + self.signs[..., None] * gamma[:, None])
        counts = np.arange(self.options + 1)[:, None]
        permitted = (counts >= self.layout[:, 1]) & (counts <= self.layout[:, 2])
        ways = [np.broadcast_to(1.0 * permitted[..., None], (self.options + 1, *gamma.shape))]
        for option in range(self.options - 1, -1, -1):
            ways.insert(0, ways[0][:-1] + weights[:, option] * ways[0][1:])
        patterns, selected = np.zeros((2, 1, *gamma.shape), int)
        for option in range(self.options):
            without, either = (np.take_along_axis(ways[at], selected, axis=0) for at in (option + 1, option))
            chosen = rng.random(gamma.shape) * either >= without
            patterns += chosen << option
            selected += chosen
        return patterns[0]

    def _logits(self, values: Floats, theta: Floats) -> Floats:
        return values[:, self.slopes, None] * theta[0] + values[:, self.intercepts, None]

    def _matches(self, patterns: Ints) -> Ints:
        return self.options - np.bitwise_count(patterns ^ self.key_masks).astype(int)

    def _with_masks(self, patterns: Ints) -> "SelectionItems":
        item_set = copy.copy(self)
        item_set.masks, item_set.categories, item_set.is_restricted = patterns, patterns.shape[1], True
        vars(item_set).pop("patterns", None)
        return item_set


def _points_in_lanes(values: Floats, theta: Floats) -> tuple[Floats, Floats]:
    """Return the values in every lane, and LANES of the points in each row."""
    return np.repeat(values[..., None], LANES, axis=2), whole_lanes(theta[0]).reshape(-1, LANES)


@dataclass(frozen=True)
class Mrm(ItemModel):
    name = "mrm"
    summary = "Multiple-response model"
    citation = Citation("multiple response model", "MRM", "Zhou & Guo, 2025", options="options")
    methods = ("bayes", "mml")
    format = MTF
    item_settings: ClassVar = {"item_type": "mtf", "options": 5, "keyed": None, "key": None}

    def item_set(self, items: Sequence[Item]) -> ItemSet:
        return SelectionItems(items, dependent="a_star" in self.defaults())

    def item(self, **described: Any) -> Item:
        return selection_item(ITEM_TYPES[described["item_type"]], described["key"])

    def describe(self, rows: list[dict[str, Any]], rng: Generator) -> tuple[Item, ...]:
        items = []
        for number, row in enumerate(rows, 1):
            options, keyed = row["options"], row["keyed"] or (row["options"] or 0) // 2
            if row["key"] is None and (keyed > options or options > MOST_SELECTABLE):
                raise ValueError(
                    f"item {number} has {keyed} keyed of {options} options; at most {MOST_SELECTABLE} work"
                )
            if row["key"] is not None and (np.ndim(row["key"]) != 1 or not set(row["key"]) <= {0, 1}):
                raise ValueError(f"the key of item {number} must have a 0 or 1 for each option, such as 01100")
            key = row["key"] or tuple((rng.permutation(options) < keyed).astype(int).tolist())
            items.append(self.item(**row | {"key": key}))
        return tuple(items)

    def defaults(self) -> dict[str, Any]:
        return {"a": {"dist": "lognormal", "meanlog": 0, "sdlog": 0.5}, "d": STANDARD_NORMAL}

    def objection(self, item: Item) -> str | None:
        if item.format not in SELECTIONS:
            return f"needs multiple-response items, but these are {item.format}"
        return "has a select-n item with every option keyed, or none" if item.categories < 2 else None


@dataclass(frozen=True)
class MrmLD(Mrm):
    name = "mrm-ld"
    summary = "Multiple-response model with local dependence among an item's options"
    citation = Citation(
        "multiple response model with local dependence", "MRM-LD", "Zhou & Guo, 2025", options="options"
    )
    violation_parameters: ClassVar = {"local_dependence": "a_star"}

    def defaults(self) -> dict[str, Any]:
        return super().defaults() | {"a_star": {"mix": [0.25, 0.5, 1]}}

    def priors(self, method: str) -> dict[str, Any]:
        return {"a_star": {"dist": "lognormal", "meanlog": 0, "sdlog": 2}} if method == "bayes" else {}
