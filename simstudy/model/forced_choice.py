"""Blocks of statements that are ranked or compared: MGPPM (Furr and Fu, 2025) and Rank-2PL."""

from abc import ABC
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np
from numpy.random import Generator

from simstudy.arrays import Floats, Ints
from simstudy.model.abilities import HasUtilities, Link, Utilities
from simstudy.model.block_designs import balanced_design
from simstudy.model.citation import Citation
from simstudy.model.formats import (
    GRADED_PAIR,
    ITEM_TYPES,
    MOST_STATEMENTS,
    RANK,
    Comparison,
    Ranking,
    ranking_categories,
    rankings,
    ranks,
)
from simstudy.model.item_set import Curves, Gradient, ItemSet, Margins
from simstudy.model.items import Item
from simstudy.model.links import centred, softmax, softmax_residuals
from simstudy.model.loadings import Confirmatory, Loadings
from simstudy.parameters import SLOPE_BOUNDS, Parameter
from simstudy.settings import Choice, Scores, setting

USUAL_TRAITS = 5


class StatementItems(ItemSet, ABC):
    """Statement k has the utility a_k theta + b_k on its own trait. Outcomes are rankings, or grades of a pair."""

    def __init__(self, items: Sequence[Item], dimensions: int, family: str) -> None:
        super().__init__(items)
        self.loadings = Loadings(items, dimensions)
        self.statements = items[0].options
        self.graded = items[0].format is GRADED_PAIR
        self.merged: Ints = np.arange(self.categories)
        """The category of each outcome."""
        if isinstance(items[0].format, Ranking):
            self.merged = ranking_categories(items[0].format, self.statements)
        self.merging = (np.arange(self.categories)[:, None] == self.merged).astype(float)
        self._outcomes_are_categories = np.array_equal(self.merged, np.arange(self.categories))
        indices = range(1, self.statements + 1)
        self.parameters = (
            Parameter("a", f"{family} slope", SLOPE_BOUNDS, indices, signs=self.loadings.signs),
            Parameter("b", f"{family} intercept", indices=indices, fixed=np.arange(self.statements) == 0),
        )

    def slope_terms(self, values: Floats, theta: Floats) -> Floats:
        return values[:, : self.statements, None] * theta[self.loadings.traits]

    def gradient(self, values: Floats, theta: Floats, by_utility: Floats, by_intercept: Floats) -> Gradient:
        """Return the whole gradient, given that in the utilities, shaped (items, statements, points)."""
        by_slope = (by_utility * theta[self.loadings.traits]).sum(axis=2)

        def in_trait(trait: int) -> Floats:
            slopes = values[:, : self.statements] * (self.loadings.traits == trait)
            return np.einsum("jk,jkq->q", slopes, by_utility)

        return Gradient(np.hstack([by_slope, by_intercept]), in_trait)

    def merge(self, outcomes: Floats) -> Floats:
        """Add up the probabilities of the outcomes in each category."""
        return outcomes if self._outcomes_are_categories else self.merging @ outcomes

    def unmerge(self, counts: Floats, table: Floats, outcomes: Floats) -> Floats:
        """Share each category's count among its outcomes."""
        return (counts / table)[:, self.merged] * outcomes

    def start(self, margins: Margins) -> Floats:
        return np.hstack([self.loadings.signs, np.zeros((len(self.items), self.width - self.statements))])

    def rescale(self, values: Floats, mean: Floats, sd: Floats) -> Floats:
        rescaled = values.copy()
        rescaled[:, self.columns["b"]] += self.absorb(values[:, : self.statements] * mean[self.loadings.traits])
        rescaled[:, : self.statements] *= sd[self.loadings.traits]
        return rescaled

    def absorb(self, shifts: Floats) -> Floats:
        """Return the change of the intercepts that equals these shifts of the utilities."""
        return shifts - shifts[:, :1]

    def direction(self, values: Floats) -> Floats:
        return self.loadings.direction(values[:, : self.statements])


class PreferenceItems(StatementItems, HasUtilities):
    """P(outcome r) is proportional to exp(sum_k w_rk a_k theta + its intercept), w being the scores.

    The primary form's intercept is sum_k w_rk b_k. The alternative form has one for each statement and rank, or
    for each grade.
    """

    def __init__(self, items: Sequence[Item], dimensions: int, scores: Floats, alternative: bool) -> None:
        plain_pair = scores.shape == (2, 2) and np.ptp(scores[0]) == 1
        super().__init__(items, dimensions, "preference" if plain_pair else f"partial preference {scores.tolist()}")
        self.scores, self.alternative = scores, alternative
        a, b = self.parameters
        self.design = scores.T
        """Each intercept's part in each outcome."""
        if alternative:
            by_rank = ranks(self.statements)[:, 1:, None] == np.arange(self.statements - 1)
            self.design = np.eye(len(scores))[1:] if self.graded else by_rank.reshape(len(scores), -1).T.astype(float)
            b = replace(b, meaning=f"alternative {b.meaning}", indices=range(1, len(self.design) + 1), fixed=None)
        elif np.ptp(scores.sum(axis=1)) > 1e-9:
            b = replace(b, fixed=None)
        self.parameters = (a, b)

    def curves(self, values: Floats, theta: Floats) -> Curves:
        intercepts = values[:, self.statements :] @ self.design
        outcomes = softmax(self.scores @ self.slope_terms(values, theta) + intercepts[..., None])
        table = self.merge(outcomes)

        def pullback(counts: Floats) -> Gradient:
            residuals = softmax_residuals(self.unmerge(counts, table, outcomes), outcomes)
            return self.gradient(values, theta, self.scores.T @ residuals, residuals.sum(axis=2) @ self.design.T)

        return table, pullback

    def absorb(self, shifts: Floats) -> Floats:
        fixed = self.parameters[1].fixed
        design = self.design if fixed is None else self.design * ~fixed[:, None]
        return centred(shifts @ self.scores.T) @ np.linalg.pinv(centred(design))

    def utilities(self) -> Utilities:
        plain = Utilities(Link.SOFTMAX, self.loadings.traits, self.scores, self.merged, not self.alternative)
        return plain._replace(offsets=self.design) if self.alternative else plain


class SequentialRankItems(StatementItems, HasUtilities):
    """The best of the remaining statements is chosen in turn, by a softmax of their utilities."""

    def __init__(self, items: Sequence[Item], dimensions: int) -> None:
        super().__init__(items, dimensions, "preference" if items[0].options == 2 else "sequential preference")

    @cached_property
    def stages(self) -> tuple[Floats, Ints]:
        """Each set of remaining statements, and which set remains at each stage of each ranking."""
        remaining = ranks(self.statements)[:, None] >= np.arange(self.statements - 1)[:, None]
        sets, which = np.unique(remaining.reshape(-1, self.statements), axis=0, return_inverse=True)
        return sets.astype(float), which.reshape(remaining.shape[:2])

    def curves(self, values: Floats, theta: Floats) -> Curves:
        sets, which = self.stages
        appeal = softmax(self.slope_terms(values, theta) + values[:, self.statements :, None])
        totals, order = sets @ appeal, rankings(self.statements)
        outcomes = np.prod([appeal[:, order[:, s]] / totals[:, which[:, s]] for s in range(which.shape[1])], axis=0)
        table = self.merge(outcomes)

        def pullback(counts: Floats) -> Gradient:
            counts = self.unmerge(counts, table, outcomes)
            reaching = (which == np.arange(len(sets))[:, None, None]).sum(axis=2) @ counts
            chosen = (ranks(self.statements) < self.statements - 1).T @ counts
            by_utility = chosen - appeal * (sets.T @ (reaching / totals))
            return self.gradient(values, theta, by_utility, by_utility.sum(axis=2))

        return table, pullback

    def utilities(self) -> Utilities:
        return Utilities(Link.SEQUENTIAL, self.loadings.traits, rankings(self.statements) * 1.0, self.merged, True)


@dataclass(frozen=True)
class ForcedChoice(Confirmatory, ABC):
    format = RANK
    item_settings: ClassVar = {"item_type": "rank", "options": 3, "keying": "mixed", "categories": 5, "design": None}
    grades_show_difference: ClassVar[bool] = False
    """Whether a graded pair depends on its two utilities only through their difference."""

    @property
    def traits(self) -> tuple[str, ...]:
        return tuple(f"theta{number + 1}" for number in range(self.dimensions or USUAL_TRAITS))

    def for_items(self, items: Sequence[Item]) -> Self:
        count = self.dimensions or max(max(map(abs, item.traits), default=2) for item in set(items))
        return replace(self, dimensions=None if count == USUAL_TRAITS else count)

    def item(self, **described: Any) -> Item:
        format, design = ITEM_TYPES[described["item_type"]], described["design"]
        if not 2 <= len(design) <= (2 if format is GRADED_PAIR else MOST_STATEMENTS):
            raise ValueError(f"a {format} item cannot have {len(design)} statements")
        if isinstance(format, Ranking):
            return Item(format, int(ranking_categories(format, len(design)).max()) + 1, len(design), traits=design)
        return Item(format, described["categories"], len(design), traits=design)

    def describe(self, rows: list[dict[str, Any]], rng: Generator) -> tuple[Item, ...]:
        if not rows[0]["design"]:
            sizes = tuple(2 if row["item_type"] == "graded" else row["options"] for row in rows)
            design = balanced_design(sizes, len(self.traits), rows[0]["keying"] == "mixed")
            rows = [row | {"design": traits} for row, traits in zip(rows, design, strict=True)]
        return super().describe(rows, rng)

    def defaults(self) -> dict[str, Any]:
        return {
            "a": {"dist": "lognormal", "mean": 1.28, "sd": 0.29},
            "b": {"dist": "normal", "mean": -0.05, "sd": 0.54},
        }

    def priors(self, method: str) -> dict[str, Any]:
        papers = {"a": {"dist": "lognormal", "sdlog": 2}, "b": {"dist": "normal", "sd": 3}}
        lkj = {"correlation": {"dist": "lkj", "eta": 4}} if self.correlation == "free" else {}
        return papers | lkj if method == "bayes" else {}

    def objection(self, item: Item) -> str | None:
        if not isinstance(item.format, Comparison):
            return f"needs forced-choice items, but these are {item.format}"
        if len(self.traits) < 2 or len(set(map(abs, item.traits))) < len(item.traits):
            return f"needs a different trait for each statement of an item, but one has the traits {list(item.traits)}"
        return None

    def rotation_objection(self, items: Sequence[Item]) -> str | None:
        """The difference of two utilities loads freely on both traits, so a fixed correlation does not help."""
        if len(self.traits) == 2 and all(
            item.format is not GRADED_PAIR or self.grades_show_difference for item in items
        ):
            return "cannot identify trait 2 from pairs on two traits, as the traits could be rotated"
        return None


@dataclass(frozen=True)
class Mgppm(ForcedChoice):
    name = "mgppm"
    summary = "Multidimensional generalized partial preference model"
    citation = Citation(
        "multidimensional generalized partial preference model", "MGPPM", "Furr & Fu, 2025", options="statements"
    )
    form: str = setting(
        "primary",
        Choice(("primary", "alternative")),
        "Whether intercepts belong to statements, or to statements and ranks.",
    )
    rank_scores: tuple[Any, ...] | None = setting(
        None,
        Scores(),
        "The score of each rank, or of each statement in each category. Under `conditions` the list needs a second "
        "pair of brackets, or it is a factor.",
    )

    def item_set(self, items: Sequence[Item]) -> ItemSet:
        return PreferenceItems(items, len(self.traits), self._scores(items[0]), self.form == "alternative")

    def objection(self, item: Item) -> str | None:
        if objection := super().objection(item):
            return objection
        matrix = (item.categories if item.format is GRADED_PAIR else len(rankings(item.options)), item.options)
        shapes = [matrix] if item.format is GRADED_PAIR else [matrix, (item.options,)]
        if self.rank_scores is not None and np.shape(self.rank_scores) not in shapes:
            return f"has rank_scores of shape {np.shape(self.rank_scores)}, but these items need {shapes[-1]}"
        if (
            self.form == "alternative"
            and item.format is not GRADED_PAIR
            and (item.categories < matrix[0] or np.ndim(self.rank_scores or ()) == 2)
        ):
            return "in its alternative form needs full rankings and one score for each rank"
        return None

    def _scores(self, item: Item) -> Floats:
        if np.ndim(self.rank_scores or ()) == 2:
            return np.array(self.rank_scores, float)
        if item.format is GRADED_PAIR:
            lead = (item.categories - 1) / 2 - np.arange(item.categories)
            return np.ceil(np.maximum(np.column_stack([lead, -lead]), 0))
        return np.array(self.rank_scores or range(item.options - 1, -1, -1), float)[ranks(item.options)]


@dataclass(frozen=True)
class Rank2PL(ForcedChoice):
    name = "rank-2pl"
    summary = "Statements are picked in turn: MUPP-2PL for pairs, Triplet-2PL for triplets"
    citation = Citation("Rank-2PL model", "", "Fu et al., 2025", options="statements")

    def item_set(self, items: Sequence[Item]) -> ItemSet:
        return SequentialRankItems(items, len(self.traits))

    def objection(self, item: Item) -> str | None:
        return "is not defined for graded pairs" if item.format is GRADED_PAIR else super().objection(item)
