"""Multiple-choice items with several attempts: SIRT-MM (Lu, Fowler and Cheng, 2025)."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np
from numpy.random import Generator

from simstudy.arrays import Floats
from simstudy.model import attempts_kernels as kernels
from simstudy.model.abilities import HasLocalPeaks, jitter
from simstudy.model.citation import Citation
from simstudy.model.contract import ItemModel
from simstudy.model.formats import ATTEMPTS
from simstudy.model.item_set import Curves, Gradient, ItemSet, Margins
from simstudy.model.items import Item
from simstudy.model.links import LARGEST_LOGIT, TINY, cumulative_start
from simstudy.model.logistic import DIFFICULTY, GUESSING, INTERCEPT, SLOPE, USUAL_GUESSING, USUAL_OPTIONS
from simstudy.parameters import Parameter
from simstudy.settings import Choice, Whole, setting

SHIFT = "shift at attempt"
TILT = "change of slope at attempt"


class AttemptsItems(ItemSet):
    """With K options, attempt u succeeds with probability (c + E_u) / (c + E_u + (1 - c) (K - u) / (K - 1)).

    E_u = exp((a + delta_u) (theta - b + gamma_u)). Unless they are free, gamma and delta are 0 and c is 1 / K.
    Category u - 1 is success at attempt u. The last category is failure in all the attempts before it.
    """

    survives_scoring = True

    def __init__(self, items: Sequence[Item], gammas: int, deltas: int, guessing: bool) -> None:
        super().__init__(items)
        self.options, self.guessing = items[0].options, guessing
        self.gammas, self.deltas = slice(2, 2 + gammas), slice(2 + gammas, 2 + gammas + deltas)
        self.free_attempts = (gammas, deltas)
        shifts = (Parameter(f"gamma{u}", f"{SHIFT} {u}", DIFFICULTY.bounds) for u in range(2, gammas + 2))
        tilts = (Parameter(f"delta{u}", f"{TILT} {u}", SLOPE.bounds) for u in range(2, deltas + 2))
        floor = [replace(GUESSING, name="c")] if guessing else []
        self.parameters = (SLOPE, DIFFICULTY, *shifts, *tilts, *floor)

    def curves(self, values: Floats, theta: Floats) -> Curves:
        values, trait = np.ascontiguousarray(values), np.ascontiguousarray(theta[0])
        structure = (*self.free_attempts, self.options, trait)
        appeal = np.empty((len(values), 1 + max(self.free_attempts), len(trait)))
        kernels.find_log_appeal(values, *structure, LARGEST_LOGIT, appeal)
        np.exp(appeal, out=appeal)
        luck = self.options * values[:, -1] if self.guessing else np.ones(len(values))
        table = np.empty((len(values), self.categories, len(trait)))
        kernels.tabulate_attempts(appeal, luck, self.options, table)

        def pullback(counts: Floats) -> Gradient:
            gradient, in_trait = np.zeros(values.shape), np.zeros(len(trait))
            kernels.pull_back_attempts(
                np.ascontiguousarray(counts), appeal, luck, values, *structure, gradient, in_trait
            )
            return Gradient(gradient, lambda _: in_trait)

        return table, pullback

    def start(self, margins: Margins) -> Floats:
        first, trend = margins.shares[:, :1], margins.trends[:, :1]
        later_trend = -first * trend / (1 - first + TINY)
        at_once = Margins(np.hstack([1 - first, first]), np.hstack([later_trend, trend]))
        slope, intercept = cumulative_start(at_once, 1 / self.options)
        slope = np.where(np.abs(slope) < 0.5, 0.5, slope)
        difficulty = np.where(first == 1, -np.inf, np.clip(-intercept / slope, -3, 3))
        rest = np.zeros((len(slope), self.width - 2))
        rest[:, self.deltas.stop - 2 :] = 1 / self.options
        return np.hstack([slope, difficulty, rest])

    def rescale(self, values: Floats, mean: Floats, sd: Floats) -> Floats:
        rescaled = values.copy()
        rescaled[:, 1] -= mean[0]
        rescaled[:, 1 : self.gammas.stop] /= sd[0]
        rescaled[:, 0] *= sd[0]
        rescaled[:, self.deltas] *= sd[0]
        return rescaled

    def implied(self, values: Floats, meaning: str) -> Floats | float | None:
        if meaning == INTERCEPT.meaning:
            return -values[:, :1] * values[:, 1:2]
        if meaning == GUESSING.meaning:
            return 1 / self.options
        return 0.0 if meaning.startswith((SHIFT, TILT)) else None


class RuggedAttemptsItems(AttemptsItems, HasLocalPeaks):
    """With deltas or a free c, the likelihood may have several peaks."""

    def __init__(self, items: Sequence[Item], gammas: int, deltas: int, guessing: bool) -> None:
        super().__init__(items, gammas, deltas, guessing)
        self.other_starts = 16 if deltas else 0

    def scatter(self, values: Floats, turn: int, rng: Generator) -> Floats:
        """A later attempt with a slope of its own has few persons, and may peak at a steep or a falling curve."""
        scattered = jitter(self, values, rng)
        scattered[:, 2 : self.deltas.stop] *= 3
        return scattered


@dataclass(frozen=True)
class SirtMM(ItemModel):
    name = "sirt-mm"
    summary = "Sequential model for multiple-choice items with several attempts"
    citation = Citation(
        "sequential item response model for multiple-choice, multiple-attempt items",
        "SIRT-MM",
        "Lu et al., 2025",
        options="options",
    )
    format = ATTEMPTS
    item_settings: ClassVar = {"options": USUAL_OPTIONS, "attempts": None}
    gammas: int = setting(0, Whole(0, 98), "How many later attempts have a shift of their own (`gamma2`, ...).")
    deltas: int = setting(0, Whole(0, 98), "How many later attempts have a change of slope (`delta2`, ...).")
    guessing: str = setting(
        "fixed",
        Choice(("fixed", "free")),
        "Whether the chance of a lucky first attempt is `fixed` at 1 / options, or `free` as the parameter `c`.",
    )

    def item_set(self, items: Sequence[Item]) -> ItemSet:
        kind = RuggedAttemptsItems if self.deltas or self.guessing == "free" else AttemptsItems
        return kind(items, self.gammas, self.deltas, self.guessing == "free")

    def item(self, **described: Any) -> Item:
        options = described["options"]
        return Item(self.format, min(options, (described["attempts"] or options) + 1), options)

    def defaults(self) -> dict[str, Any]:
        shifts = {f"gamma{u}": (-1, 1) for u in range(2, self.gammas + 2)}
        ranges = {"a": (0.75, 1.33), "b": (-2, 2)} | shifts
        ranges |= {f"delta{u}": (-0.3, 0.3) for u in range(2, self.deltas + 2)}
        ranges |= {"c": (0.1, 0.35)} if self.guessing == "free" else {}
        return {name: {"dist": "uniform", "low": low, "high": high} for name, (low, high) in ranges.items()}

    def takes(self, name: str) -> bool:
        return super().takes(name) or re.fullmatch(r"(gamma|delta)([2-9]|[1-9]\d)|c", name) is not None

    def priors(self, method: str) -> dict[str, Any]:
        return {"c": USUAL_GUESSING} if method == "bayes" and self.guessing == "free" else {}

    def objection(self, item: Item) -> str | None:
        if item.format is not self.format:
            return "needs items with several attempts"
        for name, count in (("gammas", self.gammas), ("deltas", self.deltas)):
            if count > item.categories - 2:
                return (
                    f"has {name}: {count}, but {item.options} options and {item.categories - 1} informative "
                    f"attempts allow at most {item.categories - 2}"
                )
        return None
