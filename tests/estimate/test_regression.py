"""Latent regression, against a slow twin, R and the truth."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose

from simstudy import InputError
from simstudy.api.generating import read_condition
from simstudy.data import Dataset
from simstudy.estimate.extended import with_covariates
from simstudy.estimate.grid_likelihood import GridLikelihood
from simstudy.estimate.marginal import Bayes, MarginalML
from simstudy.estimate.parameter_table import parameter_table
from simstudy.simulate.responses import draw_responses
from simstudy.traits.grid import grid_with

NAMES = ("x1", "x2")


def regressed(persons, effects=(0.5, -0.3), groups=1, **conditions):
    """The second group's residuals have mean 0.4 and SD 1.2."""
    sample = read_condition({"model": "2pl", "N": persons, "J": 10} | conditions, 1).draw(1)
    rng = np.random.default_rng(2)
    covariates = np.column_stack([rng.random(persons) < 0.4, rng.standard_normal(persons)])
    member = np.arange(persons) % groups
    theta = (covariates @ effects + 0.4 * member)[:, None] + sample.theta * (1 + 0.2 * member[:, None])
    responses = draw_responses(sample.bound_model, sample.values, theta, rng)
    data = Dataset(responses, sample.data.items, covariates=covariates, covariate_names=NAMES)
    return sample, replace(data, groups=member, group_names=("a", "b")) if groups > 1 else data


def fit(sample, data, estimator=None):
    table = with_covariates(parameter_table(sample.bound_model, data.group_count), data.covariate_names, data)
    return (estimator or MarginalML()).fit(table, data)


def slow_log_likelihood(table, data, values):
    bound_model, total = table.bound_model, 0.0
    for row, persons in zip(table.by_group(values), data.members, strict=True):
        moments, axis = bound_model.moments(row), np.linspace(-9, 9, 91)
        nodes = np.reshape(np.meshgrid(*[axis] * len(moments.mean), indexing="ij"), (len(moments.mean), -1))
        tables, effects = bound_model.item_tables(row, nodes), row[bound_model.labels.name == "beta"].reshape(2, -1)
        for responses, covariates in zip(data.responses[persons], data.covariates[persons], strict=True):
            residuals = nodes.T - moments.mean - covariates @ effects
            weights = np.exp(-0.5 * (residuals @ np.linalg.inv(moments.covariance) * residuals).sum(axis=1))
            answered = [tables[item][response] for item, response in enumerate(responses) if response >= 0]
            total += np.log(np.prod(answered, axis=0) @ weights / weights.sum())
    return total


@pytest.mark.parametrize("conditions", [{}, {"model": "grm", "J": 30}, {"traits": 2}], ids=str)
def test_the_likelihood_and_its_gradient_match_a_slow_twin(conditions):
    sample, data = regressed(24, groups=2, **conditions)
    data.responses[::3, 2] = -1
    table, rng = with_covariates(parameter_table(sample.bound_model, 2), NAMES, data), np.random.default_rng(1)
    start = np.r_[sample.values[: table.bound_model.trait_span.start], table.bound_model.distribution.start()]
    likelihood = GridLikelihood(table, data)
    likelihood.grid = grid_with(np.full(table.bound_model.trait_count, 0.15), 8.0)
    free = table.free(np.tile(start, 2)) + rng.uniform(0.05, 0.4, table.count)
    point, way = likelihood.at(free), 1e-5 * rng.standard_normal(table.count)
    here, above, below = (slow_log_likelihood(table, data, table.values(free + step)) for step in (0, way, -way))
    assert point.log_posterior == pytest.approx(here, abs=1e-3)
    assert point.gradient @ way == pytest.approx((above - below) / 2, rel=1e-3)


@pytest.mark.parametrize("estimator", [MarginalML(), Bayes()], ids=lambda estimator: estimator.name)
def test_effects_are_recovered_beside_the_moments_of_groups(estimator):
    sample, data = regressed(3000, groups=2)
    estimates = fit(sample, data, estimator).estimates
    truth = np.r_[sample.values, 0, 1, 0.5, -0.3, sample.values, 0.4, 1.2**2, 0.5, -0.3]
    assert (np.abs(estimates.values - truth) <= 4 * np.nan_to_num(estimates.se) + 1e-9).all()
    assert estimates.se[-2:].max() < 0.06


def test_covariates_that_explain_most_of_the_trait_widen_the_grid():
    sample, data = regressed(2000, effects=(1.0, 3.5), a=0.6, J=20)
    result = fit(sample, data)
    assert result.status == "converged"
    assert result.estimates.grid.reach > 12
    assert (np.abs(result.estimates.values[-2:] - [1.0, 3.5]) < 3 * result.estimates.se[-2:]).all()


@pytest.mark.parametrize(("unit", "origin"), [(25_000, 0), (0.002, 0), (1, 2020)])
def test_the_unit_and_origin_of_a_covariate_change_only_its_effect(unit, origin):
    sample, data = regressed(500)
    data.covariates[:, 1] -= data.covariates[:, 1].mean()
    plain = fit(sample, data).estimates
    moved = fit(sample, replace(data, covariates=data.covariates * [1, unit] + [0, origin])).estimates
    factor = np.r_[np.ones(len(plain.values) - 1), unit]
    assert_allclose(moved.values * factor, plain.values, atol=1e-3)
    assert_allclose(moved.se * factor, plain.se, rtol=1e-3)


@pytest.mark.parametrize(
    ("third", "message"),
    [
        (lambda data: 1 - data.covariates[:, 0], "x3 is collinear with x1, so"),
        (lambda data: data.covariates @ [2.0, 3.0], "x3 is collinear with x1 and x2"),
        (lambda data: 7.0 * data.groups, "x3 is collinear with the groups"),
        (lambda data: 0 * data.groups + 0.1, "x3 is the same for all"),
        (lambda data: np.where(data.groups, 1, np.nan), "x3 has missing values"),
        (lambda data: 1e-6 * data.covariates[:, 1] ** 2, "x3 has an SD of 1"),
    ],
)
def test_covariates_that_cannot_be_fitted_are_refused(third, message):
    sample, data = regressed(100, groups=2)
    data = replace(data, covariates=np.column_stack([data.covariates, third(data)]), covariate_names=(*NAMES, "x3"))
    with pytest.raises(InputError, match=message):
        fit(sample, data)
