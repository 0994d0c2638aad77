"""The expected information on a grid, from persons who are simulated at given values."""

import math
from dataclasses import replace

import numpy as np
from numpy.random import Generator

from simstudy.arrays import Floats, Ints
from simstudy.data import Dataset
from simstudy.estimate.grid_likelihood import GridLikelihood
from simstudy.estimate.louis import by_slots, item_gradients
from simstudy.estimate.objective import STEP, Point
from simstudy.estimate.observed import trait_slots
from simstudy.simulate.responses import draw_like
from simstudy.traits.regression import Regression, origins

PERSONS_A_PARAMETER = 50
BATCH = 5000
"""Persons who are simulated at once. A score statistic has a relative error of about sqrt(2 / persons)."""
FEWEST_OF_A_GROUP = 500


def expected_information(likelihood: GridLikelihood, free: Floats) -> Floats:
    """Return the sum over persons of E(g g'), for the gradient g of their log-likelihood in the free coordinates.

    The simulated persons have the groups, covariates and gaps of the real ones. The same data give the same answer.
    """
    data, table = likelihood.data, likelihood.parameters
    rng, batches = data.stream("information"), math.ceil(PERSONS_A_PARAMETER * table.count / BATCH)
    information = np.zeros((table.count, table.count))
    for _ in range(batches):
        simulated = GridLikelihood(table, _simulated(likelihood, table.values(free), rng))
        simulated.grid = likelihood.grid
        point = simulated.at(free)
        for group, real in enumerate(likelihood.groups):
            gradients, slots = person_gradients(simulated, point, group)
            weight = len(real.patterns.responses) / len(gradients) / batches
            information += weight * by_slots(gradients.T @ gradients, slots, table.count)
    # The inverse of a cross-product is too large by this factor, as that of a Wishart matrix is.
    return information / (1 - table.count / (batches * BATCH))


def person_gradients(likelihood: GridLikelihood, point: Point, group: int) -> tuple[Floats, Ints]:
    """Return a row for each person of a group, and the slot of each column. Columns with one slot add up."""
    table, found = likelihood.parameters, item_gradients(likelihood, point, group)

    def by_person(free: Floats) -> Floats:
        row = table.by_group(table.values(free))[group]
        return likelihood.groups[group].posterior_moments(row, likelihood.grid)[0]

    differenced = np.array(trait_slots(table) + found[2] if found else range(table.count), int)
    if found and not len(differenced):
        return found[:2]
    here = by_person(point.free)
    columns = [(by_person(point.free + STEP * (np.arange(table.count) == slot)) - here) / STEP for slot in differenced]
    gradients, slots = found[:2] if found else (np.empty((len(here), 0)), np.empty(0, int))
    return np.column_stack([gradients, *columns]), np.concatenate([slots, differenced])


def _simulated(likelihood: GridLikelihood, values: Floats, rng: Generator) -> Dataset:
    data, bound_model, groups = likelihood.data, likelihood.bound_model, []
    distribution, everyone = bound_model.distribution, np.arange(data.persons)
    for members, row in zip(data.members, likelihood.parameters.by_group(values), strict=True):
        count = max(math.ceil(BATCH * len(everyone[members]) / len(everyone)), FEWEST_OF_A_GROUP)
        persons = np.resize(rng.permutation(everyone[members]), count)
        theta = distribution.draw(row[bound_model.trait_span], rng, count)
        if isinstance(distribution, Regression):
            design = distribution.design(data.covariates, data.covariate_names)
            theta += design[persons] @ distribution.effects(row[bound_model.trait_span])
        responses = draw_like(data.responses[persons], bound_model, row, rng, theta)
        # Measured from the real sample's origins, so that the simulated one does not choose others.
        covariates = None if data.covariates is None else data.covariates[persons] - origins(data.covariates)
        groups.append(replace(data, stored=responses, covariates=covariates))
    return Dataset.of_groups(groups, data.group_names) if data.groups is not None else groups[0]
