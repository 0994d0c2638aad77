"""Linking constants and equated scores, beside those that the true items and groups give."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from simstudy.arrays import Floats, sum_by
from simstudy.data import Outline
from simstudy.diagnose.context import Undefined
from simstudy.linking.equating import Form, observed_score_equivalents, true_score_equivalents
from simstudy.linking.scales import constants_of, equating_objection, group_links, linked_groups, new_forms
from simstudy.metrics.need import Estimand, Values
from simstudy.metrics.record import ALL_GROUPS
from simstudy.metrics.trial import FitSettings, Trial
from simstudy.simulate.generator import Condition

POPULATION_DRAWS, POPULATION_NODES = 200_000, 200
Pair = tuple[Form, Form]


def _has_item_model(fit: FitSettings) -> bool:
    return bool(fit.model.defaults())


@dataclass(frozen=True)
class LinkingConstant(Estimand, ABC):
    """A group's own theta is A theta + B on the common scale, whichever way the fit gave it that scale."""

    def suits(self, fit: FitSettings, outline: Outline) -> bool:
        return _has_item_model(fit) and bool(linked_groups(fit.table(outline)))

    def is_usual(self, fit: FitSettings, outline: Outline) -> bool:
        return fit.links_groups or len(set(outline.forms or ())) > 1

    def _constants(self, trial: Trial, which: str) -> Iterator[Values]:
        estimates = trial.compared_estimates
        for group, constants, errors in group_links(estimates, trial.values, "se" in trial.estimates_table):
            true = trial.truth.moments(estimates.bound_model.distribution, group)
            yield Values(
                getattr(constants, which),
                group=group + 1 if estimates.parameters.groups > 1 else ALL_GROUPS,
                true=getattr(constants_of(true, estimates.bound_model), which) if true else np.nan,
                se=getattr(errors, which),
            )


@dataclass(frozen=True)
class LinkSlope(LinkingConstant):
    name = "link_slope"

    def suits(self, fit: FitSettings, outline: Outline) -> bool:
        return not fit.model.in_logits and super().suits(fit, outline)

    def measure(self, trial: Trial) -> Iterable[Values]:
        return self._constants(trial, "slope")


@dataclass(frozen=True)
class LinkIntercept(LinkingConstant):
    name = "link_intercept"

    def measure(self, trial: Trial) -> Iterable[Values]:
        return self._constants(trial, "intercept")


@dataclass(frozen=True)
class EquatedScore(Estimand, ABC):
    """The equivalent on the reference group's form of each summed score, the `index`, of every other form."""

    def suits(self, fit: FitSettings, outline: Outline) -> bool:
        if not _has_item_model(fit) or not outline.forms:
            return False
        return not equating_objection(fit.table(outline).bound_model, outline.forms)

    def is_usual(self, fit: FitSettings, outline: Outline) -> bool:
        return True

    def measure(self, trial: Trial) -> Iterable[Values]:
        sample, estimates, forms = trial.truth.sample, trial.estimates, trial.truth.condition.forms
        assert estimates
        if sample.spread or trial.coding.changes_data or sample.bound_model.trait_count > 1:
            raise Undefined("the true scores need a generating model of one trait, for the responses as fitted")
        by_group = np.broadcast_to(
            estimates.parameters.by_group(estimates.values), (len(forms), estimates.bound_model.size)
        )
        estimated = new_forms(estimates.bound_model, by_group, forms)
        true = new_forms(sample.bound_model, sample.group_values, forms)
        return [self.equivalents(trial, group, estimated[group], true[group]) for group in true]

    @abstractmethod
    def equivalents(self, trial: Trial, group: int, estimated: Pair, true: Pair) -> Values:
        """Each pair has the group's form and the reference form."""


@dataclass(frozen=True)
class EquatedTrueScore(EquatedScore):
    name = "equated_true_score"

    def equivalents(self, trial: Trial, group: int, estimated: Pair, true: Pair) -> Values:
        """The lowest and the highest score are equated by convention, so they have no error and are left out."""
        found, wanted = (true_score_equivalents(*forms)[1:-1] for forms in (estimated, true))
        return Values(found, index=np.arange(1, len(found) + 1), group=group + 1, true=wanted)


@dataclass(frozen=True)
class EquatedObservedScore(EquatedScore):
    """In the population of the group that took the new form."""

    name = "equated_observed_score"

    def equivalents(self, trial: Trial, group: int, estimated: Pair, true: Pair) -> Values:
        assert trial.estimates
        if trial.estimates.grid is None:
            raise Undefined("the fit has no estimates of all of the model's parameters")
        nodes, weights = trial.estimates.bound_model.quadrature(estimated[0].values, trial.estimates.grid)
        found = observed_score_equivalents(*estimated, nodes[0], weights)
        wanted = observed_score_equivalents(*true, *_true_population(trial.truth.condition.each_group[group]))
        return Values(found, index=np.arange(len(found)), group=group + 1, true=wanted)


@lru_cache(maxsize=64)
def _true_population(group: Condition) -> tuple[Floats, Floats]:
    """Return nodes and weights for a group's trait of any shape: the means and shares of slices of many draws."""
    theta = group.draw_persons(np.random.default_rng(0), POPULATION_DRAWS)[0][:, 0]
    theta = group.population.mean + group.population.sd * (theta - theta.mean()) / theta.std()
    slices = np.unique(np.round(theta * POPULATION_NODES / np.ptp(theta)), return_inverse=True)[1]
    sizes = np.bincount(slices)
    return sum_by(slices, theta) / sizes, sizes / len(theta)
