"""The joint posterior of items and persons, which the sampler uses with three or more traits."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.stats import multivariate_normal

from simstudy.api.generating import read_condition
from simstudy.estimate.adaptive_qmc import AdaptiveQMC
from simstudy.estimate.grouped_qmc import Standardiser
from simstudy.estimate.joint_target import GroupTarget, StandardisedTarget
from simstudy.estimate.parameter_table import parameter_table
from simstudy.estimate.utility_terms import UtilityTerms
from simstudy.model.bound import bind

TRAITS = 3


def tuned(model, persons, traits="standard"):
    """Return a sample, its target, and values and noise for eight chains."""
    given = {"model": model, "traits": TRAITS, "N": persons, "J": 9, "omission_rate": 0.1}
    sample, rng = read_condition(given, 1).draw(1), np.random.default_rng(1)
    if traits == "fixed":
        bound_model = bind(replace(sample.bound_model.model, correlation=0.35), sample.bound_model.items)
        sample = SimpleNamespace(bound_model=bound_model, data=sample.data, values=sample.values[: bound_model.size])
    objective = AdaptiveQMC(parameter_table(sample.bound_model), sample.data.responses)
    if traits == "scaled":
        distribution = sample.bound_model.distribution.across_groups()[0]
        bound_model = bind(sample.bound_model.model, sample.bound_model.items, distribution)
        values = np.r_[sample.values, 0.3, -0.2, 0.1, 0.8, 1.3, 0.7]
        sample = SimpleNamespace(bound_model=bound_model, data=sample.data, values=values)
        target = StandardisedTarget(objective, Standardiser(bound_model), values)
    else:
        target = GroupTarget(objective, sample.values)
    values = sample.values + 0.03 * rng.standard_normal((8, len(sample.values)))
    return sample, target, values, rng.standard_normal((TRAITS * persons, 8))


@pytest.mark.parametrize(
    ("model", "traits"), [("mgppm", "standard"), ("grm", "standard"), ("2pl", "fixed"), ("gpcm", "scaled")]
)
def test_gradients_match_differences(model, traits, monkeypatch):
    monkeypatch.setattr(UtilityTerms, "fastest", np.float64)
    _, target, values, noise = tuned(model, 30, traits)
    rng, (_, by_value, by_noise) = np.random.default_rng(2), target(values, noise)
    way, other = 1e-6 * rng.standard_normal(values.shape), 1e-6 * rng.standard_normal(noise.shape)
    change = target(values + way, noise)[0] - target(values - way, noise)[0]
    assert_allclose((by_value * way).sum(axis=1), change / 2, atol=1e-10)
    change = target(values, noise + other)[0] - target(values, noise - other)[0]
    assert_allclose((by_noise * other).sum(axis=0), change / 2, atol=1e-10)


def test_single_precision_changes_only_the_rounding(monkeypatch):
    _, target, values, noise = tuned("mgppm", 301)
    single = target(values, noise)
    monkeypatch.setattr(UtilityTerms, "fastest", np.float64)
    for found, expected in zip(single, tuned("mgppm", 301)[1](values, noise), strict=True):
        assert_allclose(found, expected, atol=0.03)


@pytest.mark.parametrize("traits", ["standard", "scaled"])
def test_the_noise_integrates_to_the_marginal_likelihood(traits):
    """Whatever the values, up to one constant. That needs the right Jacobian."""
    sample, target, values, _ = tuned("mgppm", 1, traits)
    values = sample.values + 5 * (values - sample.values)
    axis = np.linspace(-6, 6, 13)
    grid = np.stack(np.meshgrid(*[axis] * TRAITS), axis=-1).reshape(-1, TRAITS)
    joint = np.exp([target(values, np.repeat(noise[:, None], 8, axis=1))[0] for noise in grid]).sum(axis=0)

    fine = np.stack(np.meshgrid(*[np.linspace(-5, 5, 31)] * TRAITS), axis=-1).reshape(-1, TRAITS)
    responses, marginal = np.repeat(sample.data.responses, len(fine), axis=0), []
    for row in values:
        moments = sample.bound_model.moments(row)
        prior = multivariate_normal(moments.mean, moments.covariance).pdf(fine)
        marginal.append(prior @ np.exp(sample.bound_model.log_probabilities(row, fine, responses).sum(axis=1)))
    assert np.ptp(np.log(joint / marginal)) < 0.01 < np.ptp(np.log(marginal)) / 30
