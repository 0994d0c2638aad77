"""The observed information by Louis's formula, against differences of the gradient."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import simstudy
from simstudy.distributions import Normal
from simstudy.estimate import louis, louis_factors, louis_plans, louis_slopes
from simstudy.estimate.expected import person_gradients
from simstudy.estimate.grid_likelihood import GridLikelihood
from simstudy.estimate.observed import information_by_differences, observed_information
from simstudy.estimate.priors import Prior
from simstudy.estimate.start import start_values
from tests.estimate.test_parameter_table import MODELS, constrained, two_groups


def at_start(conditions, priors=()):
    """A point that is no peak, in data with a fifth of the responses missing, and most of item 3's."""
    sample, data = two_groups(**conditions)
    rates = np.array([0.2, 0.2, 0.7, 0.2, 0.0, 0.2])
    data.responses[np.random.default_rng(3).random(data.responses.shape) < rates] = -1
    likelihood = GridLikelihood(constrained(sample), data, priors)
    start = np.tile(start_values(likelihood.bound_model, likelihood.all_patterns()), 2)
    return likelihood, likelihood.at(likelihood.starting_at(np.clip(start, -4, 4)))


def check_every_plan(likelihood, point, monkeypatch):
    expected, plans = information_by_differences(likelihood, point), louis.plans
    monkeypatch.setattr(louis_factors, "FLOATS_AT_ONCE", 0)
    monkeypatch.setattr(louis_factors, "FEWEST_LINES", 100)
    monkeypatch.setattr(louis_plans, "BOOKLET_NANOSECONDS", 0)
    assert louis.item_information(likelihood, point)[0] is not None
    for number in range(5):  # One by one; by factors and by pairs, together and then in any booklets.
        monkeypatch.setattr(louis, "plans", lambda *given, number=number: plans(*given)[: number + 1][-1:])
        assert_allclose(observed_information(likelihood, point), expected, atol=2e-5 * np.abs(expected).max())


@pytest.mark.parametrize("conditions", MODELS, ids=str)
def test_the_formula_agrees_with_differences(conditions, monkeypatch):
    monkeypatch.setattr(louis, "PERSONS_AT_ONCE", 64)
    likelihood, point = at_start(conditions, (Prior("a", Normal(1.0, 0.3)), Prior("d", Normal(0.0, 0.5))))
    check_every_plan(likelihood, point, monkeypatch)


@pytest.mark.parametrize("steepest", [louis_slopes.STEEPEST, 4.0, 0.0], ids=["by formula", "by both", "by differences"])
def test_each_persons_gradient_is_that_of_their_likelihood(steepest, monkeypatch):
    monkeypatch.setattr(louis_slopes, "STEEPEST", steepest)
    likelihood, point = at_start({"model": "grm", "options": 3})
    table = likelihood.parameters

    def by_person(free):
        return likelihood.posterior_moments(table.values(free), likelihood.grid)[0]

    nudges = 1e-5 * np.eye(table.count)
    gradients = np.array([by_person(point.free + nudge) - by_person(point.free - nudge) for nudge in nudges]) / 2e-5
    for group, members in enumerate(likelihood.data.members):
        found, slots = person_gradients(likelihood, point, group)
        assert_allclose(found @ (slots[:, None] == np.arange(table.count)), gradients.T[members], atol=1e-4)


def test_differences_serve_where_a_steep_item_has_no_guessing(monkeypatch):
    likelihood, point = at_start({"model": "3pl"})
    values, labels = likelihood.parameters.values(point.free), likelihood.parameters.labels
    values[labels.name == "g"], values[labels.name == "a"] = 0.0, 6.0
    point = likelihood.at(likelihood.parameters.free(values))
    assert 0 < len(set(louis.item_information(likelihood, point)[1])) < likelihood.parameters.count / 2
    check_every_plan(likelihood, point, monkeypatch)


def test_a_category_that_nobody_chose_needs_no_differences(monkeypatch):
    responses = simstudy.generate(model="grm", N=300, J=6).responses
    responses["item2"] = responses["item2"].replace(2, 3)
    fit = simstudy.fit(responses, "grm", se=False)
    likelihood = GridLikelihood(fit.estimates.parameters, fit.data)
    point = likelihood.at(likelihood.starting_at(fit.estimates.values))
    assert (point.free <= likelihood.lower + 1e-9).any()
    assert louis.item_information(likelihood, point)[1] == []
    check_every_plan(likelihood, point, monkeypatch)


@pytest.mark.parametrize(
    "conditions",
    [
        {"model": "pcm", "J": 24},
        {"model": "gpcm", "J": 16, "omission_rate": 0.02},
        {"model": "2pl", "J": 64, "booklets": 4, "omission_rate": 0.05},
        {"model": "grm", "J": 32, "options": 3, "booklets": {"items": [["1-16"], ["9-24"], ["17-32"]]}},
        {"model": "grm", "J": 8, "traits": 2, "options": 3},
        {"model": "2pl", "J": 8, "covariates": {"x": {"dist": "normal", "mean": 0, "sd": 1, "effect": 0.5}}},
    ],
    ids=str,
)
def test_the_formula_agrees_with_differences_in_long_tests_booklets_and_regressions(conditions, monkeypatch):
    drawn = simstudy.generate(**conditions, N=300)
    fit = simstudy.fit(
        drawn.responses, conditions["model"], key=drawn.key, covariates=list(conditions.get("covariates", [])) or None
    )
    likelihood = GridLikelihood(fit.estimates.parameters, fit.data)
    likelihood.grid = fit.estimates.grid
    point = likelihood.at(likelihood.starting_at(fit.estimates.values))
    check_every_plan(likelihood, point, monkeypatch)


def test_the_rows_of_many_groups_moments_agree_with_differences():
    drawn = simstudy.generate(model="2pl", N=600, J=6, groups={name: {} for name in "abcd"})
    fit = simstudy.fit(drawn.responses, "2pl", group="group", se=False)
    likelihood = GridLikelihood(fit.estimates.parameters, fit.data, (Prior("a", Normal(1.0, 0.3)),))
    point = likelihood.at(likelihood.starting_at(fit.estimates.values))
    expected = information_by_differences(likelihood, point)
    assert_allclose(observed_information(likelihood, point), expected, atol=2e-5 * np.abs(expected).max())
