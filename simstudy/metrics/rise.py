"""The root integrated squared error of response curves."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from simstudy.arrays import Floats, Ints, sum_by
from simstudy.diagnose.context import Undefined
from simstudy.metrics.curves import nodes_and_weights, true_curves
from simstudy.metrics.intervals import Scale
from simstudy.metrics.need import Over, Statistic, Values
from simstudy.metrics.trial import Trial
from simstudy.model.bound import BoundModel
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
        """An item's value is its mean over the groups that were given it. They have their own too, if those differ."""
        if not trial.estimates or not set(trial.traits) <= set(trial.truth.traits):
            return
        parameters, sample = trial.estimates.parameters, trial.truth.sample
        by_group = [self._by_part(trial, group) for group in range(len(sample.group_values))]
        if len(by_group) == 1 and parameters.is_plain:
            yield from (Values.of_items(errors, part=part) for part, errors in by_group[0].items())
            return
        items, labels = np.arange(len(sample.data.items)), parameters.labels
        counted = np.array(trial.truth.condition.forms) & np.isin(items, labels.item[~labels.fixed])
        if not counted.any():
            raise Undefined("the fit estimates no item")
        differs = sample.differing_items | np.isin(items, labels.item[parameters.distinct & (labels.group > 0)])
        for part in by_group[0]:
            errors = np.array([of_group[part] for of_group in by_group])
            chosen = counted.any(axis=0)
            yield Values(errors[:, chosen].mean(axis=0, where=counted[:, chosen]), items[chosen] + 1, part=part)
            for group, chosen in enumerate(counted & differs & (counted.sum(axis=0) > 1)):
                yield Values(errors[group, chosen], items[chosen] + 1, group=group + 1, part=part)

    def _by_part(self, trial: Trial, group: int) -> dict[str, Floats]:
        """Return each item's mean over its categories, or over those of each type with NaN where it has none."""
        errors, bound_model = self._category_errors(trial, group), trial.compared_estimates.bound_model
        counts, item_of = _categories(bound_model)
        if not self.by_category:
            return {"": sum_by(item_of, errors) / counts}
        types = np.concatenate([item.format.category_types(item) for item in trial.coding.items])
        means: dict[str, Floats] = {}
        for name in dict.fromkeys(types.tolist()):
            of_type = sum_by(item_of, types == name)
            means[name] = sum_by(item_of, np.where(types == name, errors, 0)) / np.where(of_type, of_type, np.nan)
        return means

    def _category_errors(self, trial: Trial, group: int) -> Floats:
        """Return the RISE of each category, item after item, under the fit's scoring."""
        truth, names, parameters = trial.truth, list(trial.truth.traits), trial.compared_estimates.parameters
        bound_model, values = parameters.bound_model, parameters.by_group(trial.values)[group % parameters.groups]
        nodes, weights = nodes_and_weights(self.points, self.reach, self.density, len(names))
        true_nodes, fitted_nodes = truth.nodes(nodes)
        fitted_nodes = fitted_nodes[[names.index(trait) for trait in trial.traits]]
        squares = np.zeros(len(_categories(bound_model)[1]))
        step = max(8, MOST_FLOATS // sum([item.categories for item in truth.sample.data.items]))
        for first in range(0, len(weights), step):
            at = slice(first, first + step)
            true = np.concatenate(true_curves(truth, trial.coding, true_nodes[:, at], group))
            estimated = np.concatenate(bound_model.item_tables(values, fitted_nodes[:, at]))
            squares += (estimated - true) ** 2 @ weights[at]
        return np.sqrt(squares)


@lru_cache(maxsize=64)
def _categories(bound_model: BoundModel) -> tuple[Ints, Ints]:
    """Return each item's number of categories, and each category's item."""
    counts = np.array([item.categories for item in bound_model.items])
    return counts, np.repeat(np.arange(len(counts)), counts)
