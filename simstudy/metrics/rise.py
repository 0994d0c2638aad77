"""The root integrated squared error of response curves."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from simstudy.arrays import Floats
from simstudy.metrics.curves import nodes_and_weights, true_curves
from simstudy.metrics.intervals import Scale
from simstudy.metrics.need import Over, Statistic, Values
from simstudy.metrics.trial import Trial
from simstudy.settings import Choice, Number, Whole, setting

MOST_FLOATS = 2_000_000


@dataclass(frozen=True)
class Rise(Statistic):
    """sqrt(sum_q w_q (estimated - true)^2) of each category's curve, averaged over an item's categories."""

    name = "rise"
    scale = Scale.SIZE
    why_blank = "this fit has no response curves on the true traits"
    dividers = ("item", "category")

    points: int = setting(61, Whole(2, 401), "The number of points for each trait.")
    reach: float = setting(4.0, Number(0.1, 10), "The points run from minus this to plus this.")
    density: str = setting("normal", Choice(("normal", "uniform")), "How the points are weighted.")
    by_category: bool = False
    """Whether an item has a value for each type of category, such as its omissions and its wrong answers."""

    @property
    def over(self) -> Over:
        return "parts" if self.by_category else "items"

    def divided(self, by: str | None) -> Statistic:
        return self.changing({"by_category": True}) if by == "category" else self

    def measure(self, trial: Trial) -> Iterable[Values]:
        errors = self._category_errors(trial)
        if not errors:
            return
        if not self.by_category:
            yield Values.of_items(np.array([sum(of_item.tolist()) / len(of_item) for of_item in errors]))
            return
        means: dict[str, Floats] = defaultdict(lambda: np.full(len(errors), np.nan))
        for number, (of_item, item) in enumerate(zip(errors, trial.coding.items, strict=True)):
            types = np.array(item.format.category_types(item))
            for name in dict.fromkeys(types.tolist()):
                means[name][number] = of_item[types == name].mean()
        yield from (Values.of_items(values, part=name) for name, values in means.items())

    def _category_errors(self, trial: Trial) -> list[Floats]:
        """Return the RISE of each category of each item, after the fit's scoring, or nothing if it has other traits."""
        truth, names = trial.truth, list(trial.truth.traits)
        if not trial.estimates or not set(trial.traits) <= set(names):
            return []
        bound_model = trial.estimates.bound_model
        nodes, weights = nodes_and_weights(self.points, self.reach, self.density, len(names))
        true_nodes = truth.mean[:, None] + truth.sd[:, None] * nodes
        rows = [names.index(trait) for trait in trial.traits]
        fitted_nodes = np.where(bound_model.distribution.movable[:, None], nodes[rows], true_nodes[rows])
        step = max(8, MOST_FLOATS // sum(item.categories for item in truth.sample.data.items))
        squares = np.zeros(sum(item.categories for item in bound_model.items))
        for at in (slice(first, first + step) for first in range(0, len(weights), step)):
            true = np.concatenate(true_curves(truth, trial.coding, true_nodes[:, at]))
            estimated = np.concatenate(bound_model.item_tables(trial.values, fitted_nodes[:, at]))
            squares += (estimated - true) ** 2 @ weights[at]
        errors, ends = np.sqrt(squares), np.cumsum([item.categories for item in bound_model.items]).tolist()
        return [errors[end - item.categories : end] for item, end in zip(bound_model.items, ends, strict=True)]
