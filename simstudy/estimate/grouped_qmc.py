"""Many traits whose means and variances are not 0 and 1, in any number of groups.

A group's likelihood stays the same if its traits are standardised and its items are rescaled to match. So each group
is integrated as one with standard traits, and the chain rule leads back to the fit's own values.
"""

from dataclasses import replace

import numpy as np
from numpy.random import Generator

from simstudy.arrays import Floats
from simstudy.data import Dataset
from simstudy.estimate.adaptive_qmc import AdaptiveQMC, OverPersons, Persons
from simstudy.estimate.objective import STEP
from simstudy.estimate.parameter_table import ParameterTable, parameter_table
from simstudy.estimate.priors import Prior
from simstudy.model.bound import BoundModel, bind
from simstudy.score.scores import Scores
from simstudy.simulate.responses import draw_like
from simstudy.traits.distribution import Moments
from simstudy.traits.normal import CORRELATION, NormalTraits


class Standardiser:
    """From one group's values to those of the same model with standard traits."""

    def __init__(self, bound_model: BoundModel) -> None:
        distribution = bound_model.distribution
        assert isinstance(distribution, NormalTraits)
        stated = tuple((name, moment) for name, moment in distribution.stated if name == CORRELATION)
        self.bound_model = bound_model
        self.standard = bind(bound_model.model, bound_model.items, replace(distribution, stated=stated))
        # Any correlations come first among the traits' values, and the means and variances after them.
        self._size = self.standard.size

    def values(self, row: Floats) -> Floats:
        mean, sd, _ = self.bound_model.moments(row)
        return self.bound_model.rescale(row, mean, sd)[: self._size]

    def jacobian(self, row: Floats) -> Floats:
        """Shaped (standard values, values). Items are independent, so one nudge serves the same parameter of all."""
        (mean, sd, _), centre = self.bound_model.moments(row), self.values(row)
        jacobian = np.eye(self._size, len(row))
        for part in self.bound_model.parts:
            positions = part.of(np.arange(float(len(row)))).astype(int)
            for column, nudge in enumerate(STEP * np.eye(part.item_set.width)):
                nudged = part.item_set.rescale(part.of(row) + nudge, mean, sd)
                assert nudged is not None
                jacobian[positions, positions[:, column, None]] = (nudged - part.of(centre)) / STEP
        for column, nudge in enumerate(STEP * np.eye(len(row))[self._size :], self._size):
            jacobian[:, column] = (self.values(row + nudge) - centre) / STEP
        return jacobian


class GroupedQMC(OverPersons):
    def __init__(
        self, parameters: ParameterTable, data: Dataset, priors: tuple[Prior, ...] = (), measure: str = "stated"
    ) -> None:
        super().__init__(parameters, data.persons, priors, measure)
        self.data, self.standardiser = data, Standardiser(self.bound_model)
        standard = parameter_table(self.standardiser.standard)
        self.groups = [AdaptiveQMC(standard, data.responses[rows]) for rows in data.members]

    def centre(self, values: Floats, nearby: bool = False) -> None:
        for group, row in zip(self.groups, self.parameters.by_group(values), strict=True):
            group.centre(self.standardiser.values(row), nearby)

    def reflect_points(self, signs: Floats) -> None:
        for group in self.groups:
            group.reflect_points(signs)

    def persons(self, values: Floats, first_block: int = 0) -> Persons:
        by_group, linears = [], np.split(self.linear, len(self.groups))
        for group, row, linear in zip(self.groups, self.parameters.by_group(values), linears, strict=True):
            group.points, group.precise, group.wide = self.points, self.precise, self.wide
            group.follow(self.standardiser.jacobian(row) @ linear)
            standard = group.persons(self.standardiser.values(row), first_block)
            by_group.append(_stretched(standard, *self.bound_model.moments(row)[:2]))
            first_block += group.size
        return Persons(*(self.data.joined(list(arrays)) for arrays in zip(*by_group, strict=True)))

    def mean_scores(self, values: Floats) -> Scores:
        each = zip(self.groups, self.parameters.by_group(values), strict=True)
        return self._joined([group.mean_scores(self.standardiser.values(row)) for group, row in each], values)

    def modal_scores(self, values: Floats, kind: str) -> Scores:
        each = zip(self.groups, self.parameters.by_group(values), strict=True)
        return self._joined([group.modal_scores(self.standardiser.values(row), kind) for group, row in each], values)

    def of_new_persons(self, values: Floats, rng: Generator) -> "GroupedQMC":
        each = zip(self.data.members, self.parameters.by_group(values), strict=True)
        drawn = [draw_like(self.data.responses[members], self.bound_model, row, rng) for members, row in each]
        return GroupedQMC(self.parameters, replace(self.data, stored=self.data.joined(drawn)))

    def _joined(self, standard: list[Scores], values: Floats) -> Scores:
        """Put each group's scores of standard traits on the fit's scale."""
        moments = map(self.bound_model.moments, self.parameters.by_group(values))
        by_group = map(_on_scale, standard, moments)
        return Scores(*(self.data.joined(list(arrays)) for arrays in zip(*by_group, strict=True)))


def qmc_objective(
    parameters: ParameterTable, data: Dataset, priors: tuple[Prior, ...] = (), measure: str = "stated"
) -> AdaptiveQMC | GroupedQMC:
    if has_standard_traits(parameters):
        return AdaptiveQMC(parameters, data.responses, priors, measure)
    return GroupedQMC(parameters, data, priors, measure)


def has_standard_traits(parameters: ParameterTable) -> bool:
    """Whether there is one group, whose traits are normal with mean 0 and variance 1."""
    distribution = parameters.bound_model.distribution
    return parameters.groups == 1 and isinstance(distribution, NormalTraits) and distribution.is_standard


def _stretched(persons: Persons, mean: Floats, sd: Floats) -> Persons:
    """Return the posterior moments of mean + sd * theta."""
    squares = mean**2 + 2 * mean * sd * persons.means + sd**2 * persons.squares
    return persons._replace(means=mean + sd * persons.means, squares=squares)


def _on_scale(standard: Scores, moments: Moments) -> Scores:
    return Scores(moments.mean + moments.sd * standard.estimate, moments.sd * standard.se, standard.runaway)
