"""Put the truth on the fit's terms, so that like is compared with like."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from simstudy.arrays import Floats, Ints
from simstudy.model.bound import BoundModel, Part
from simstudy.model.item_set import ItemSet
from simstudy.model.scoring import Coding
from simstudy.parameters import Parameter
from simstudy.simulate.generator import Condition, Sample
from simstudy.traits.distribution import Moments, TraitDistribution


@dataclass(frozen=True, eq=False)
class Truth:
    """The generating values, on the scale that one fit assumes."""

    condition: Condition
    sample: Sample
    values: Floats
    traits: dict[str, Floats]
    mean: Floats
    sd: Floats
    """Of the traits as generated, or 0 and 1 if they are not linked."""
    moments: Floats
    """The true values of the fit's population."""

    @property
    def standardised(self) -> dict[str, tuple[float, float]]:
        """The generating mean and SD of each trait that was moved or stretched."""
        moments = zip(
            self.traits, self.sample.bound_model.distribution.movable, self.mean.tolist(), self.sd.tolist(), strict=True
        )
        return {trait: (mean, sd) for trait, movable, mean, sd in moments if movable and (mean, sd) != (0, 1)}


def link(sample: Sample, condition: Condition, fitted: TraitDistribution, linking: str) -> Truth:
    generating, (mean, sd, _) = condition.model, condition.population
    moments = _true_moments(fitted, sample.bound_model.distribution, condition.population)
    if linking == "none":
        mean, sd = 0 * mean, 0 * sd + 1
    values, theta = sample.values, sample.theta
    if mean.any() or (sd != 1).any():
        movable = sample.bound_model.distribution.movable
        values = sample.bound_model.rescale(values, mean * movable, np.where(movable, sd, 1.0))
        theta = np.where([trait == fitted.absolute_trait for trait in generating.traits], theta, (theta - mean) / sd)
    traits = dict(zip(generating.traits, theta.T, strict=True))
    return Truth(condition, sample, values, traits, mean, sd, moments)


def _true_moments(fitted: TraitDistribution, generating: TraitDistribution, population: Moments) -> Floats:
    """They are unknown unless both describe the same traits."""
    return fitted.values_of(population) if fitted.has_traits_of(generating) else np.full(fitted.width, np.nan)


def true_values(truth: Truth, bound_model: BoundModel, coding: Coding, derived: bool) -> Floats:
    """Return the truth for each of the model's labels or derived labels, or NaN where it has no such meaning."""
    wanted = {part: part.item_set.derived if derived else part.item_set.parameters for part in bound_model.parts}
    found = {part: np.full((len(part.items), sum(p.size for p in wanted[part])), np.nan) for part in bound_model.parts}
    true_model, spread = truth.sample.bound_model, truth.sample.spread
    for part, rows, true_part, true_rows in _overlaps(bound_model, true_model):
        first = 0
        rescored = coding.partition != spread.coding.partition if spread else coding.changed[part.items[rows]].any()
        for parameter in wanted[part]:
            value = _meaning(true_part.item_set, true_part.of(truth.values), parameter)
            # After scoring, a category is no longer the one that the truth describes.
            if value is not None and (not rescored or (parameter.size == 1 and true_part.item_set.survives_scoring)):
                found[part][rows, first : first + parameter.size] = value[true_rows]
            first += parameter.size
    return np.concatenate([*(values.ravel() for values in found.values()), [] if derived else truth.moments])


def _meaning(item_set: ItemSet, values: Floats, wanted: Parameter) -> Floats | None:
    for parameter in item_set.parameters:
        if (parameter.meaning, parameter.size) == (wanted.meaning, wanted.size):
            return values[:, item_set.columns[parameter.name]]
    for parameter in item_set.derived:
        if (parameter.meaning, parameter.size) == (wanted.meaning, wanted.size):
            return item_set.derive(values)[parameter.name]
    implied = item_set.implied(values, wanted.meaning)
    if implied is None or np.shape(implied)[1:] not in ((), (wanted.size,)):
        return None
    return np.broadcast_to(implied, (len(values), wanted.size))


@lru_cache(maxsize=64)
def _overlaps(bound_model: BoundModel, true_model: BoundModel) -> list[tuple[Part, Ints, Part, Ints]]:
    """List the pairs of parts that share items, each with those items' rows in it."""
    overlaps: list[tuple[Part, Ints, Part, Ints]] = []
    for part in bound_model.parts:
        for true_part in true_model.parts:
            _, rows, true_rows = np.intersect1d(part.items, true_part.items, return_indices=True)
            if len(rows):
                overlaps.append((part, rows, true_part, true_rows))
    return overlaps
