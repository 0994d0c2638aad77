"""Estimated densities, against slow twins, R and the truth."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import minimize

from simstudy.api.generating import read_condition
from simstudy.data import Dataset
from simstudy.estimate.extended import extended
from simstudy.estimate.grid_likelihood import GridLikelihood
from simstudy.estimate.marginal import MarginalML
from simstudy.estimate.mixture_weights import best_weights
from simstudy.estimate.parameter_table import parameter_table
from simstudy.traits.davidian import Davidian
from simstudy.traits.grid import grid_with
from simstudy.traits.histogram import NODES, Histogram
from simstudy.traits.shaped import Shaped

HUMPS = [{"dist": "normal", "mean": -0.44, "sd": 0.537}, {"dist": "normal", "mean": 1.026, "sd": 1.075}]
SKEWED = {"dist": "mixture", "components": HUMPS, "weights": [0.7, 0.3]}
THETA = np.linspace(-12, 12, 2401)


def draw(replication=1, **conditions):
    return read_condition({"model": "2pl", "theta": SKEWED} | conditions, 1).draw(replication)


def table_of(sample, density, held=np.nan):
    table = parameter_table(sample.bound_model).holding(held)
    return extended(table, Shaped.around(table.bound_model.distribution, density=density))


def slow_log_likelihood(bound_model, responses, values, theta, weights):
    tables = bound_model.item_tables(values, theta[None])
    of_items = [
        np.vstack([table, np.ones(len(theta))])[column] for table, column in zip(tables, responses.T, strict=True)
    ]
    return np.log(np.prod(of_items, axis=0) @ weights).sum()


@pytest.mark.parametrize("model", ["grm", "rasch"])
def test_a_davidian_likelihood_and_its_gradient_match_a_slow_twin(model):
    sample, rng = draw(model=model, N=30, J=6, omission_rate=0.2), np.random.default_rng(1)
    table = table_of(sample, Davidian(degree=5))
    bound_model, likelihood = table.bound_model, GridLikelihood(table, sample.data)
    likelihood.grid = grid_with(np.array([0.1]), 7.0)

    def slow(free):
        values = table.values(free)
        weights = 0.01 * bound_model.distribution.curve(values[bound_model.trait_span], THETA)
        assert_allclose(
            THETA ** np.arange(3)[:, None] @ weights, [1, 0, bound_model.moments(values).sd[0] ** 2], atol=1e-6
        )
        return slow_log_likelihood(bound_model, sample.data.responses, values, THETA, weights)

    free = table.free(np.r_[sample.values, np.zeros(5)]) + rng.uniform(0.05, 0.3, table.count)
    point, way = likelihood.at(free), 1e-5 * rng.standard_normal(table.count)
    assert point.log_posterior == pytest.approx(slow(free), abs=1e-6)
    assert point.gradient @ way == pytest.approx((slow(free + way) - slow(free - way)) / 2, rel=1e-5)


def test_the_weights_of_a_mixture_match_a_general_optimizer():
    rng, nodes = np.random.default_rng(1), np.linspace(-3, 3, 25)
    likelihoods = np.exp(-2 * (rng.exponential(size=(300, 1)) - 1 - nodes) ** 2)
    start, powers = np.exp(-(nodes**2) / 2) / np.exp(-(nodes**2) / 2).sum(), nodes ** np.arange(3)[:, None]
    slow = minimize(
        lambda weights: -np.log(likelihoods @ weights).mean(),
        start,
        bounds=[(0, 1)] * 25,
        constraints={"type": "eq", "fun": lambda weights: powers @ (weights - start)},
        tol=1e-12,
    )
    found = best_weights(likelihoods, start, powers)
    assert_allclose(powers @ found, powers @ start, atol=1e-9)
    assert np.log(likelihoods @ found).sum() == pytest.approx(-300 * slow.fun, abs=1e-4)


@pytest.fixture
def stored(reference):
    folder, expected = reference("sim_density")
    sample, responses = draw(N=10, J=20), np.ascontiguousarray(pd.read_csv(folder / "responses.csv"), np.int32)
    return sample, Dataset(responses, sample.data.items), expected


def test_davidian_curves_reach_the_peaks_that_r_found(stored):
    sample, data, expected = stored
    second, fourth = (MarginalML().fit(table_of(sample, Davidian(degree=degree)), data) for degree in (2, 4))
    theirs = expected["davidian_direct"]["degree_2"]
    assert second.log_likelihood == pytest.approx(theirs["log_likelihood"], abs=0.005)
    items = second.estimates.values[:40].reshape(-1, 2).T
    assert_allclose(items, [theirs["a_standardised"], theirs["d_standardised"]], atol=5e-4)
    assert fourth.log_likelihood > expected["davidian_direct"]["degree_4"]["log_likelihood"]
    values, bound_model = fourth.estimates.values, fourth.estimates.bound_model
    weights = 0.01 * bound_model.distribution.curve(values[40:], THETA)
    slow = slow_log_likelihood(bound_model, data.responses, values, THETA[::5], 5 * weights[::5])
    assert fourth.log_likelihood == pytest.approx(slow, abs=0.005)
    assert (second.n_parameters, fourth.n_parameters) == (42, 44)


def test_a_histogram_reaches_the_height_that_r_found_on_a_standard_scale(stored):
    sample, data, expected = stored
    result = MarginalML().fit(table_of(sample, Histogram()), data)
    values, theta = result.estimates.values, NODES.nodes[0]
    assert result.status == "converged"
    assert result.log_likelihood > expected["histogram_direct"]["log_likelihood"]
    slow = slow_log_likelihood(sample.bound_model, data.responses, values[:40], theta, values[40:])
    assert result.log_likelihood == pytest.approx(slow, abs=1e-6)
    assert_allclose(theta ** np.arange(3)[:, None] @ values[40:], [1, 0, 1], atol=1e-8)
    assert result.n_parameters == 40 + len(theta) - 3
    assert np.isnan(result.estimates.se).all()


@pytest.mark.parametrize("density", [Histogram(), Davidian()], ids=lambda density: density.name)
@pytest.mark.parametrize("model", ["2pl", "pcm"])
def test_a_skewed_trait_and_its_items_are_recovered(model, density):
    sample = draw(model=model, N=20_000, J=25)
    estimates = MarginalML().fit(table_of(sample, density), sample.data).estimates
    normal = MarginalML().fit(parameter_table(sample.bound_model), sample.data).estimates
    errors = [(each.values[: len(sample.values)] - sample.values) / normal.se for each in (estimates, normal)]
    assert np.nanmean(errors[0] ** 2) < 3 < np.nanmean(errors[1] ** 2)
    bound_model = estimates.bound_model
    curve = bound_model.distribution.curve(estimates.values[bound_model.trait_span], THETA)
    assert 0.01 * curve @ THETA**3 == pytest.approx((sample.theta**3).mean(), abs=0.25)


def test_a_davidian_curves_standard_errors_match_the_spread_of_its_estimates():
    errors = []
    for replication in range(60):
        sample = draw(replication, N=1000, J=15)
        estimates = MarginalML().fit(table_of(sample, Davidian()), sample.data).estimates
        errors.append((estimates.values[:30] - sample.values) / estimates.se[:30])
    assert np.sqrt(np.mean(np.square(errors))) == pytest.approx(1, abs=0.08)
