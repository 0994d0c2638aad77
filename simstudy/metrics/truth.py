"""Put the truth on the fit's terms, so that like is compared with like."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from simstudy.arrays import Floats
from simstudy.estimate.parameter_table import ParameterTable
from simstudy.metrics.scales import ANY_VALUE, TraitScale, fit_scale, lacks_true_unit
from simstudy.metrics.true_regression import Joint, true_beta
from simstudy.metrics.true_testlets import true_effects, unmatched_traits
from simstudy.model.bound import BoundModel, Part
from simstudy.model.logistic import SlopeInterceptItems
from simstudy.model.meanings import item_values_in, overlaps, values_meaning
from simstudy.model.scoring import Coding
from simstudy.model.testlets import ClusteredItems, TestletItems
from simstudy.simulate.generator import Condition, Sample
from simstudy.traits.clustered import ClusteredTraits
from simstudy.traits.distribution import Moments, TraitDistribution
from simstudy.traits.regression import Regression, origins


@dataclass(frozen=True, eq=False)
class Truth:
    """The generating values, on the scale on which one fit is compared with them."""

    condition: Condition
    sample: Sample
    scale: TraitScale
    populations: list[Moments]
    """The true moments of each of the fit's groups, as generated."""
    spanned: TraitScale
    """Makes the reference group standard, unless the truth is not linked. Curves are compared over this range."""
    fitted_scale: TraitScale | None = None
    """The fit's own scale, if its estimates are taken from there to `scale`."""
    unit_is_estimated: bool = False
    """Whether the unit of `scale` follows the estimate of the reference group's variance, which then has no truth."""
    unmatched: frozenset[str] = frozenset()
    """Traits that stand for something else in the fit. Their true values are NaN."""

    @cached_property
    def group_values(self) -> list[Floats]:
        return [self.scale.place_values(self.sample, values) for values in self.sample.group_values]

    @property
    def values(self) -> Floats:
        """Those of the reference group."""
        return self.group_values[0]

    @cached_property
    def traits(self) -> dict[str, Floats]:
        theta = self.scale.place(self.sample.theta) if self.scale.is_moved else self.sample.theta
        traits = dict(zip(self.condition.model.traits, theta.T, strict=True))
        return traits | {trait: np.full(len(theta), np.nan) for trait in self.unmatched}

    @cached_property
    def standardised(self) -> dict[str, tuple[float, float]]:
        """The origin and unit of each trait that was moved or stretched."""
        scales = zip(self.condition.model.traits, self.scale.origin.tolist(), self.scale.unit.tolist(), strict=True)
        return {trait: (origin, unit) for trait, origin, unit in scales if (origin, unit) != (0, 1)}

    def origin_and_unit(self, trait: str) -> tuple[float, float]:
        """A value x of the trait as generated is (x - origin) / unit among `traits`."""
        return self.standardised.get(trait, (0.0, 1.0))

    def nodes(self, standard: Floats) -> tuple[Floats, Floats]:
        """Spread points, shaped (traits, points), over the reference group. Return them as generated and as fitted."""
        generated = self.spanned.origin + self.spanned.unit * standard.T
        return generated.T, self.scale.place(generated).T

    def moments(self, fitted: TraitDistribution, group: int = 0) -> Moments | None:
        """Return those of the fit's traits in one of its groups, unless they are not the true traits."""
        generating = self.sample.bound_model.distribution
        mean, sd, correlation = self.scale.place_moments(self.populations[min(group, len(self.populations) - 1)])
        if fitted.has_traits_of(generating):
            return Moments(mean, sd, correlation)
        if (len(fitted.traits) == 1 or isinstance(fitted, ClusteredTraits)) and fitted.traits[0] in generating.traits:
            row, is_first = generating.traits.index(fitted.traits[0]), np.arange(len(fitted.traits)) == 0
            return Moments(np.where(is_first, mean[row], 0), np.where(is_first, sd[row], 1), np.eye(len(is_first)))
        return None


def link(
    sample: Sample,
    condition: Condition,
    fitted: ParameterTable | None,
    linking: str,
    on_reference: bool = True,
    estimates: Floats | None = None,
    sees_groups: bool = False,
) -> Truth:
    """Put the truth on the scale that the constraints of `fitted` set for the reference group.

    A fit that pools the groups sets them for all persons together. It is compared on the reference group's scale all
    the same, so that its errors have the units of other fits', unless `on_reference` is False or its model has no way
    to change the scale. Likewise every fit is compared on the scale of a grid of theta, since a grid is no population
    whose mean and SD would mean anything. The `estimates` are used only if the truth gives the fit's trait no unit.
    A user's estimator that `sees_groups` has a table of one group, but is taken to be on the reference group's scale.
    """
    pools = bool(condition.groups) and fitted is not None and fitted.groups == 1 and not sees_groups
    by_group = true_populations(sample, condition, fitted)
    populations = [Moments.of_mixture(by_group, [g.persons for g in condition.each_group])] if pools else by_group
    unmatched = unmatched_traits(fitted.bound_model.model, condition) if fitted else frozenset()
    if linking == "none":
        raw = TraitScale.as_generated(len(condition.model.traits))
        return Truth(condition, sample, raw, populations, raw, unmatched=unmatched)
    fitted_sd = None
    if fitted and estimates is not None and lacks_true_unit(sample, fitted):
        fitted_sd = float(fitted.bound_model.moments(fitted.by_group(estimates)[0]).sd[0])
    scale, spanned = fit_scale(sample, fitted, populations, fitted_sd), TraitScale(*condition.population[:2])
    on_grid = bool(condition.traits.grid) and scale.is_moved
    if (pools or on_grid) and on_reference and fitted and _can_be_rescaled(fitted.bound_model):
        compared = TraitScale.as_generated(1) if on_grid else fit_scale(sample, fitted, by_group, fitted_sd)
        return Truth(condition, sample, compared, populations, spanned, scale, bool(fitted_sd), unmatched)
    return Truth(condition, sample, scale, populations, spanned, None, bool(fitted_sd), unmatched)


def true_populations(sample: Sample, condition: Condition, fitted: ParameterTable | None) -> list[Moments]:
    """Return for each true group the moments that the fit's means and variances stand for.

    In a latent regression they are those of what the fit's covariates leave unexplained.
    """
    regression = fitted.bound_model.distribution if fitted else None
    if not fitted or not isinstance(regression, Regression):
        return condition.populations
    names, data = regression.covariates, sample.data
    assert data.covariates is not None
    measured_from = origins(data.covariates)[[data.covariate_names.index(name) for name in names]]
    each = zip(condition.each_group, true_beta(condition, names, pools=fitted.groups == 1), strict=True)
    return [Joint.of(group, names).residual(effects, measured_from) for group, effects in each]


def _can_be_rescaled(bound_model: BoundModel) -> bool:
    ones = np.ones(bound_model.trait_count)
    return not np.isnan(bound_model.rescale(np.full(bound_model.size, ANY_VALUE), ones, 2 * ones)).any()


def true_values(truth: Truth, bound_model: BoundModel, coding: Coding, derived: bool, group: int = 0) -> Floats:
    """Return a group's truth for each of the model's labels or derived labels, or NaN where it has no such meaning."""
    wanted = {part: part.item_set.derived if derived else part.item_set.parameters for part in bound_model.parts}
    found = {part: np.full((len(part.items), sum(p.size for p in wanted[part])), np.nan) for part in bound_model.parts}
    spread, values = truth.sample.spread, truth.group_values[group]
    for part, rows, true_part, true_rows in overlaps(bound_model, truth.sample.bound_model):
        first = 0
        if spread:
            rescored = coding.partition != spread.coding.partition
        else:
            rescored = coding.changes_data and bool(coding.changed[part.items[rows]].any())
        for parameter in wanted[part]:
            value = values_meaning(true_part.item_set, true_part.of(values), parameter)
            # After scoring, a category is no longer the one that the truth describes.
            if value is not None and (not rescored or (parameter.size == 1 and true_part.item_set.survives_scoring)):
                found[part][rows, first : first + parameter.size] = value[true_rows]
            first += parameter.size
    if not derived:
        _place_other_traits(truth, bound_model, found, group)
    of_traits = np.empty(0) if derived else _true_trait_values(truth, bound_model.distribution, group)
    return np.concatenate([*(of_part.ravel() for of_part in found.values()), of_traits])


def _place_other_traits(truth: Truth, bound_model: BoundModel, found: dict[Part, Floats], group: int) -> None:
    """Correct the slopes that are `found` where the fit's testlets or its design are not those of the true model."""
    true_model, values = truth.sample.bound_model, truth.group_values[group]
    for part, rows in found.items():
        if isinstance(part.item_set, ClusteredItems):
            of_group, unit = truth.condition.each_group[group], truth.scale.unit[0]
            sds = true_effects(bound_model.model, of_group, true_model, values, unit)[part.items]
            implied = sds if isinstance(part.item_set, TestletItems) else sds * rows[:, 0]
            rows[:, -1] = np.where(np.isnan(rows[:, -1] + sds), implied, rows[:, -1])
        elif isinstance(part.item_set, SlopeInterceptItems) and bound_model.trait_count > 1:
            moved = [bound_model.items[item].traits != true_model.items[item].traits for item in part.items]
            if any(moved) and bound_model.model.traits == true_model.model.traits:
                by_trait = part.of(item_values_in(bound_model, true_model, values))[:, part.item_set.slopes]
                is_comparable = np.array(moved) & ~np.isnan(rows[:, part.item_set.columns["d"]]).any(axis=1)
                rows[is_comparable, part.item_set.slopes] = by_trait[is_comparable]


def _true_trait_values(truth: Truth, fitted: TraitDistribution, group: int) -> Floats:
    moments = truth.moments(fitted, group) if fitted.width else None
    if moments and truth.unit_is_estimated and group == 0:
        moments = moments._replace(sd=moments.sd * np.nan)
    values = np.full(fitted.width, np.nan) if moments is None else fitted.values_of(moments)
    if moments is not None and isinstance(fitted, Regression):
        effects = true_beta(truth.condition, fitted.covariates, pools=len(truth.populations) == 1)[group]
        traits = [truth.condition.model.traits.index(trait) for trait in fitted.traits]
        values[fitted.added] = (effects / truth.scale.unit)[:, traits].ravel()
    return values
