"""Thurstonian IRT: statements are ranked by normal utilities (Brown and Maydeu-Olivares, 2011)."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.random import Generator

from simstudy.arrays import MISSING, Floats, Ints
from simstudy.model.abilities import HasLatentResponses, LatentResponses, Samples
from simstudy.model.citation import Citation
from simstudy.model.contract import HasStandIn, Model
from simstudy.model.forced_choice import ForcedChoice, StatementItems
from simstudy.model.formats import GRADED_PAIR, ORDERED, rankings, ranks
from simstudy.model.item_set import Curves, ItemSet, Margins
from simstudy.model.items import Item
from simstudy.model.ordinal import Graded
from simstudy.parameters import Parameter
from simstudy.settings import Choice, setting

LOGISTIC_SCALE = 1.702


class ThurstonianItems(StatementItems, HasLatentResponses):
    """Utilities have independent normal errors. The first has variance 1, or for a pair both have 1/2.

    A pair of statements k < l has the latent response t_l - t_k, so its level 1 is a preference for l. With
    `free_thresholds`, or for graded pairs, `b` holds thresholds of those responses in place of utilities' means.
    """

    def __init__(self, items: Sequence[Item], dimensions: int, free_thresholds: bool) -> None:
        super().__init__(items, dimensions, "normal utility")
        first, second = np.triu_indices(self.statements, 1)
        self.contrasts = np.eye(self.statements)[second] - np.eye(self.statements)[first]
        self.has_thresholds = free_thresholds or self.graded
        a, b = self.parameters
        if self.has_thresholds:
            indices = range(1, self.categories if self.graded else len(first) + 1)
            constraint: Any = "decreasing" if self.graded else "none"
            b = replace(b, meaning="pair intercept", indices=indices, constraint=constraint, fixed=None)
        others = range(2, self.statements + 1)
        errors = Parameter(
            "uniqueness", "error variance", (1e-3, 30.0), others, natural=(True, False), limits=(1e-3, 30)
        )
        self.parameters = (a, b, errors) if self.statements > 2 else (a, b)

    def curves(self, values: Floats, theta: Floats) -> Curves:
        from scipy.special import ndtr

        if self.statements == 2:
            latent = self.latent_responses(values)
            below = ndtr(latent.thresholds[:, 0, :, None] - latent.loadings @ theta)
            return self.merge(np.maximum(np.diff(below, axis=1, prepend=0.0, append=1.0), 1e-300)), None
        means, sds = self._means(values, theta), np.sqrt(self._variances(values))
        return self.merge(np.array([_ranking_probabilities(*item) for item in zip(means, sds, strict=True)])), None

    def latent_responses(self, values: Floats) -> LatentResponses:
        measures = self.loadings.traits[..., None] == np.arange(self.loadings.dimensions)
        by_trait = values[:, : self.statements, None] * measures
        intercepts = values[:, self.columns["b"]]
        thresholds = -(intercepts if self.has_thresholds else intercepts @ self.contrasts.T)
        residuals = (self.contrasts * self._variances(values)[:, None]) @ self.contrasts.T
        return LatentResponses(
            self.contrasts @ by_trait, thresholds.reshape(*residuals.shape[:2], -1), residuals, *self._pair_outcomes
        )

    @cached_property
    def _pair_outcomes(self) -> tuple[Ints, Ints]:
        """Each pair's level in each category, and the pairs whose order does not follow from the others'."""
        if self.graded:
            return self.merged[:, None], np.zeros((self.categories, 1), int)
        places = ranks(self.statements)
        beats = np.array(
            [(places[:, :, None] < places[:, None])[self.merged == code].all(axis=0) for code in range(self.categories)]
        )
        directly = beats & ~(beats @ beats)
        first, second = np.triu_indices(self.statements, 1)
        levels = np.where((beats | beats.mT)[:, first, second], beats[:, second, first], MISSING)
        return levels, np.nonzero((directly | directly.mT)[:, first, second])[1].reshape(self.categories, -1)

    def start(self, margins: Margins) -> Floats:
        values = super().start(margins)
        values[:, self.columns["b"].stop :] = 1.0
        if self.graded:
            values[:, self.columns["b"]] = np.linspace(1.5, -1.5, self.categories + 1)[1:-1]
        return values

    def absorb(self, shifts: Floats) -> Floats:
        return shifts @ self.contrasts.T if self.has_thresholds else super().absorb(shifts)

    def implied(self, values: Floats, meaning: str) -> Floats | float | None:
        return values[:, self.columns["b"]] @ self.contrasts.T if meaning == "pair intercept" else None

    def _means(self, values: Floats, theta: Floats) -> Floats:
        """Free thresholds need not fit any utilities, so take the nearest that do."""
        intercepts = values[:, self.columns["b"]]
        if self.has_thresholds:
            intercepts = intercepts @ self.contrasts / self.statements
        return self.slope_terms(values, theta) + intercepts[..., None]

    def _variances(self, values: Floats) -> Floats:
        if self.statements == 2:
            return np.full((len(values), 2), 0.5)
        return np.column_stack([np.ones(len(values)), values[:, self.columns["uniqueness"]]])


class ThurstonianRankings(ThurstonianItems, Samples):
    def sample(self, values: Floats, theta: Floats, rng: Generator) -> Ints:
        means = self._means(values, theta)
        utilities = means + np.sqrt(self._variances(values))[..., None] * rng.standard_normal(means.shape)
        digits = self.statements ** np.arange(self.statements)[::-1]
        return self.merged[np.searchsorted(rankings(self.statements) @ digits, digits @ np.argsort(-utilities, axis=1))]


def _ranking_probabilities(means: Floats, sds: Floats) -> Floats:
    """Integrate over the utilities, worst first, on cells of their range. `means` is (statements, points)."""
    from scipy.special import ndtr

    low, high = (means - 5 * sds[:, None]).min(axis=0), (means + 5 * sds[:, None]).max(axis=0)
    cells = np.diff(ndtr((np.linspace(low, high, 97) - means[:, None]) / sds[:, None, None]), axis=1)

    # The chance of each order of some statements, with the best utility in each cell. A tie there is an even chance.
    best_falls_in: dict[tuple[int, ...], Floats] = {(statement,): chance for statement, chance in enumerate(cells)}
    for _ in cells[1:]:
        below = {order: np.cumsum(chance, axis=0) - chance / 2 for order, chance in best_falls_in.items()}
        best_falls_in = {
            (best, *rest): cells[best] * below[rest] for rest in below for best in range(len(cells)) if best not in rest
        }
    chances = np.array([best_falls_in[tuple(order)].sum(axis=0) for order in rankings(len(sds)).tolist()]) + 1e-300
    return chances / chances.sum(axis=0)


@dataclass(frozen=True)
class Thurstonian(ForcedChoice, HasStandIn):
    name = "tirt"
    summary = "Thurstonian IRT, fitted to the pairs of statements by unweighted least squares"
    citation = Citation(
        "Thurstonian item response model", "TIRT model", "Brown & Maydeu-Olivares, 2011", options="statements"
    )
    methods = ("uls",)
    grades_show_difference = True
    thresholds: str = setting(
        "implied", Choice(("implied", "free")), "Whether pairs' thresholds follow from the statements' intercepts."
    )
    pairs: str = setting(
        "dependent",
        Choice(("dependent", "independent")),
        "Whether scores and tests of fit allow for the dependence among a block's pairs. They do under `dependent`, "
        "while `independent` follows the forced-choice paper.",
    )
    """`independent` scores persons and tests fit as Furr and Fu (2025) do, with each pair as a logistic item."""

    def item_set(self, items: Sequence[Item]) -> ItemSet:
        item_set = ThurstonianItems if items[0].format is GRADED_PAIR else ThurstonianRankings
        return item_set(items, len(self.traits), self.thresholds == "free")

    def defaults(self) -> dict[str, Any]:
        return super().defaults() | {"uniqueness": 1}

    def objection(self, item: Item) -> str | None:
        partial = item.format is not GRADED_PAIR and item.categories < len(rankings(item.options))
        if partial and self.thresholds == "free":
            return "with free thresholds needs full rankings"
        return super().objection(item)

    def stand_in(self, latents: Sequence[LatentResponses]) -> tuple[Model, tuple[Item, ...], list[Floats]] | None:
        """Treat the pairs as independent logistic items, if that is asked for."""
        if self.pairs == "dependent":
            return None
        items, values = [], []
        for latent in latents:
            scale = LOGISTIC_SCALE / np.sqrt(np.diagonal(latent.residuals, axis1=1, axis2=2))[..., None]
            pair_loadings = (scale * latent.loadings).reshape(scale.size, -1)
            pair_thresholds = (scale * latent.thresholds).reshape(scale.size, -1)
            for loadings, thresholds in zip(pair_loadings, pair_thresholds, strict=True):
                traits = np.sort(np.argsort(-np.abs(loadings))[:2])
                items.append(Item(ORDERED, len(thresholds) + 1, traits=tuple((traits + 1).tolist())))
                values.append(np.r_[loadings[traits], -thresholds])
        return Graded(len(self.traits), self.correlation), tuple(items), values
