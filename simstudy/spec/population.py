"""The keys of a fit that describe the population beyond its mean and variance, and the values drawn from it."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from simstudy.data import Dataset, Outline
from simstudy.errors import InputError, suggest
from simstudy.estimate.estimator import Method
from simstudy.estimate.extended import check_covariates, extended, with_covariates
from simstudy.estimate.marginal import Marginal
from simstudy.estimate.parameter_table import ParameterTable
from simstudy.fields import Field
from simstudy.model.contract import Model
from simstudy.score.scores import PLAUSIBLE
from simstudy.selection import words
from simstudy.settings import Choice, ReadBy, Text, Whole, one_or_more, setting
from simstudy.simulate.generator import Condition
from simstudy.traits import DENSITIES
from simstudy.traits.davidian import HIGHEST_DEGREE, USUAL_DEGREE, Davidian
from simstudy.traits.normal import NormalTraits
from simstudy.traits.shaped import Shaped

NORMAL = "normal"
USUAL_PLAUSIBLE_VALUES = 10
MANY_PERSONS = 10_000


def _read_covariates(field: Field) -> tuple[str, ...]:
    names = () if str(field).lower() == "none" else tuple(words(field))
    if len(set(names)) < len(names):
        field.fail(f"names {max(names, key=names.count)} twice. Keep one.")
    return names


@dataclass(frozen=True)
class Population:
    covariates: tuple[str, ...] = setting(
        (),
        ReadBy(_read_covariates, one_or_more(Text().schema())),
        "The covariates on which the trait is [regressed](population.md#latent-regression). Their effects are `beta`, "
        "and the trait's variance is then that of the residual.",
    )
    density: str = setting(
        NORMAL, Choice((NORMAL, *DENSITIES)), "The [shape](population.md#estimated-densities) of one trait's density."
    )
    degree: int | None = setting(
        None, Whole(1, HIGHEST_DEGREE), "The degree of a Davidian curve.", default_text=str(USUAL_DEGREE)
    )
    plausible_values: int | None = setting(
        None,
        Whole(2, 100),
        "How many [plausible values](population.md#plausible-values) each person gets under `scores: plausible`.",
        default_text=str(USUAL_PLAUSIBLE_VALUES),
    )

    def completed(self, given: Mapping[str, Field], model: Model, method: Method) -> Self:
        """Refuse a key that does not apply, and fill in the defaults of those that do."""
        if self.degree and self.density != Davidian.name:
            given["degree"].fail(f"applies only to density: {Davidian.name}. Add that, or leave it out.")
        if self.plausible_values and method.scores != PLAUSIBLE:
            given["plausible_values"].fail(f"applies only to scores: {PLAUSIBLE}. Add that, or leave it out.")
        if self.density != NORMAL and (len(model.traits) > 1 or not model.defaults()):
            given["density"].fail(f"is {self.density}, which needs an item model of one trait.")
        if method.scores == PLAUSIBLE and not isinstance(method, Marginal):
            given["scores"].fail(f"is {PLAUSIBLE}, which needs the method mml or bayes.")
        return replace(
            self,
            degree=self.degree or (USUAL_DEGREE if self.density == Davidian.name else None),
            plausible_values=self.plausible_values or (USUAL_PLAUSIBLE_VALUES if method.scores == PLAUSIBLE else None),
        )

    @property
    def is_normal(self) -> bool:
        """Whether all persons of a group have the same normal prior."""
        return self.density == NORMAL and not self.covariates

    def check(self, outline: Outline, method: Method) -> None:
        for name in self.covariates:
            if name not in outline.covariate_names:
                raise InputError(f"the data have no covariate {name}. {suggest(name, outline.covariate_names)}")
        if self.covariates and not isinstance(method, Marginal):
            raise InputError("covariates need an item model and the method mml or bayes.")

    def check_condition(self, condition: Condition, pools: bool) -> None:
        """Refuse covariates that are collinear by design. So many persons are drawn that chance plays no part."""
        if not self.covariates:
            return
        rng, by_group = np.random.default_rng(0), []
        for group in condition.each_group:
            assert group.covariates
            drawn = [
                group.covariates.variables.draw(rng, group.persons) for _ in range(1 + MANY_PERSONS // group.persons)
            ]
            by_group.append(np.vstack(drawn)[:, [group.covariates.names.index(name) for name in self.covariates]])
        groups = np.concatenate([np.full(len(drawn), 0 if pools else number) for number, drawn in enumerate(by_group)])
        check_covariates(np.vstack(by_group), groups, self.covariates)

    def extend(self, table: ParameterTable, data: Dataset | None = None) -> ParameterTable:
        """Add the covariates' effects or the density's shape to the table of normal traits."""
        if self.density == NORMAL:
            return with_covariates(table, self.covariates, data) if self.covariates else table
        normal = table.bound_model.distribution
        if self.covariates:
            raise InputError("a latent regression has normal residuals. Leave out covariates or density.")
        if table.groups > 1:
            raise InputError(f"density: {self.density} is for one group. Add groups: ignore to pool them.")
        if not isinstance(normal, NormalTraits) or len(normal.traits) > 1:
            raise InputError(f"density: {self.density} needs a model of one trait.")
        density = Davidian(degree=self.degree) if self.degree else DENSITIES[self.density]()
        return extended(table, Shaped.around(normal, density=density))
