"""Fixed, equal and free values, against a slow twin and against fits that need no table."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from simstudy import InputError
from simstudy.api.generating import read_condition
from simstudy.data import Dataset
from simstudy.estimate.grid_likelihood import GridLikelihood
from simstudy.estimate.marginal import Bayes, MarginalML
from simstudy.estimate.parameter_table import parameter_table
from simstudy.model.bound import NO_ITEM
from simstudy.simulate.responses import draw_responses
from simstudy.traits.grid import grid_with

MODELS = [
    {"model": "2pl"},
    {"model": "1pl"},
    {"model": "3pl"},
    {"model": "grm", "options": {"each": [3, 4]}},
    {"model": "nrm", "constraint": "sum-zero"},
    {"model": "mrm-ld", "options": 3},
    {"model": "2pl", "traits": 2},
    {"model": "mcmo"},
    {"model": "nlm-2d"},
]


def two_groups(persons=150, mean=-0.6, sd=1.3, items=6, **conditions):
    """The groups' rows alternate. The second differs on the first trait."""
    sample = read_condition({"N": 2 * persons, "J": items} | conditions, 1).draw(1)
    groups, theta = np.arange(2 * persons) % 2, sample.theta.copy()
    theta[groups == 1, 0] = mean + sd * theta[groups == 1, 0]
    responses = draw_responses(sample.bound_model, sample.values, theta, np.random.default_rng(2))
    return sample, Dataset(responses, sample.data.items, groups=groups, group_names=("reference", "focal"))


def constrained(sample):
    """Item 1 differs between the groups, and item 2 is known."""
    table = parameter_table(sample.bound_model, 2)
    labels = table.bound_model.labels
    shared = (labels.name == "a") & (sample.bound_model.model.name == "1pl")
    truth = np.resize(sample.values, len(labels.item))
    return table.differing((labels.item == 0) & ~shared).holding(np.where((labels.item == 1) & ~shared, truth, np.nan))


@pytest.mark.parametrize("conditions", MODELS, ids=str)
def test_any_coordinates_keep_every_constraint_and_no_others(conditions):
    sample, _ = two_groups(**conditions)
    table, rng = constrained(sample), np.random.default_rng(1)
    draws = np.array([table.values(rng.uniform(table.lower, table.upper)) for _ in range(table.count + 5)])
    first, second = draws.reshape(len(draws), 2, -1).swapaxes(0, 1)
    labels = table.bound_model.labels
    for position, (item, name) in enumerate(zip(labels.item, labels.name, strict=True)):
        for_all_items = name == "a" and conditions["model"] == "1pl"
        equal = np.allclose(first[:, position], second[:, position])
        constant = np.ptp(first[:, position]) == 0
        if item == NO_ITEM:
            assert not equal
            assert constant == (name not in sample.bound_model.labels.name)
        else:
            assert equal == (item != 0 or for_all_items or labels.fixed[position])
            assert constant == ((item == 1 and not for_all_items) or labels.fixed[position])
    known = (labels.item == 1) & (labels.name != "a")
    assert_allclose(first[0, known], sample.values[np.flatnonzero(known)])
    assert np.linalg.matrix_rank(draws - draws[0]) == table.count
    assert_allclose([table.values(table.free(values)) for values in draws], draws, atol=1e-8)


def slow_log_likelihood(table, data, values):
    """Each person's integral, on nodes that do not move with the group's distribution."""
    bound_model, total = table.bound_model, 0.0
    for row, persons in zip(table.by_group(values), data.members, strict=True):
        moments, axis = bound_model.moments(row), np.linspace(-9, 9, 121)
        nodes = np.reshape(np.meshgrid(*[axis] * len(moments.mean), indexing="ij"), (len(moments.mean), -1))
        centred = nodes.T - moments.mean
        weights = np.exp(-0.5 * (centred @ np.linalg.inv(moments.covariance) * centred).sum(axis=1))
        tables = bound_model.item_tables(row, nodes)
        for responses in data.responses[persons]:
            likelihood = np.prod([tables[item][response] for item, response in enumerate(responses)], axis=0)
            total += np.log(likelihood @ weights / weights.sum())
    return total


@pytest.mark.parametrize("conditions", MODELS, ids=str)
def test_the_likelihood_of_groups_and_its_gradient_match_a_slow_twin(conditions):
    sample, data = two_groups(persons=12, **conditions)
    table, rng = constrained(sample), np.random.default_rng(1)
    start = np.r_[sample.values[: table.bound_model.trait_span.start], table.bound_model.distribution.start()]
    likelihood = GridLikelihood(table, data)
    likelihood.grid = grid_with(np.full(table.bound_model.trait_count, 0.15), 7.0)
    free = likelihood.clip(table.free(np.tile(start, 2)) + rng.uniform(0.01, 0.2, table.count))
    point, way = likelihood.at(free), 1e-5 * rng.standard_normal(table.count)
    here, above, below = (slow_log_likelihood(table, data, table.values(free + step)) for step in (0, way, -way))
    assert point.log_posterior == pytest.approx(here, abs=1e-5)
    assert point.gradient @ way == pytest.approx((above - below) / 2, rel=1e-4)


@pytest.mark.parametrize("estimator", [MarginalML(), Bayes()], ids=lambda estimator: estimator.name)
def test_a_groups_moments_are_recovered(estimator):
    sample, data = two_groups(persons=10_000, items=12, model="2pl")
    table = constrained(sample) if estimator.name == "mml" else parameter_table(sample.bound_model, 2)
    result = estimator.fit(table, data)
    estimates = result.estimates
    truth = np.r_[sample.values, 0, 1, sample.values, -0.6, 1.3**2]
    assert result.status == "converged"
    assert (np.abs(estimates.values - truth) <= 4 * np.nan_to_num(estimates.se) + 1e-9).all()
    assert result.scores.estimate[1::2].mean() == pytest.approx(-0.6, abs=0.06)


def test_with_every_value_known_a_fit_only_scores():
    sample, data = two_groups(model="grm")
    table = parameter_table(sample.bound_model).holding(sample.values)
    result = MarginalML().fit(table, data.pooled())
    assert (result.status, result.n_parameters, result.iterations) == ("converged", 0, 0)
    assert result.log_likelihood == pytest.approx(slow_log_likelihood(table, data.pooled(), sample.values), abs=2e-3)
    assert np.isnan(result.estimates.se).all()


def test_values_that_are_tied_together_are_not_fixed_in_part():
    sample, _ = two_groups(model="grm")
    table = parameter_table(sample.bound_model)
    with pytest.raises(InputError, match="values of d are tied together"):
        table.holding(np.where(np.arange(table.size) == 2, 0.5, np.nan))
