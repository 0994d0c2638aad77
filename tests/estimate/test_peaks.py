"""`converged` means the highest peak. The first test is a small part of benchmarks/peaks.py."""

from dataclasses import replace
from importlib import import_module
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import simstudy
from simstudy.api.studies import read_study
from simstudy.estimate import accurate_peak
from simstudy.estimate.explorer import Explorer
from simstudy.estimate.grid_likelihood import GridLikelihood
from simstudy.estimate.integrator import Effort
from simstudy.estimate.item_likelihood import item_likelihoods
from simstudy.estimate.optimizer import Optimizer
from simstudy.estimate.patterns import Patterns
from simstudy.estimate.start import start_values


@pytest.fixture
def climbs(monkeypatch):
    """The climbs that fits make."""
    made, begin = [], Optimizer.__init__
    monkeypatch.setattr(Optimizer, "__init__", lambda *given, **named: made.append(begin(*given, **named)))
    return made


@pytest.mark.parametrize(
    ("model", "replication", "groups"), [("mcm", 2, ""), ("srm-mc", 7, ""), ("srm-mc", 2, "two groups, 6 anchors")]
)
def test_a_default_fit_reaches_the_best_of_random_restarts_where_one_climb_does_not(
    model, replication, groups, monkeypatch
):
    monkeypatch.syspath_prepend(Path(__file__).parents[2])
    found = import_module("benchmarks.peaks").try_data_set(model, model, 500, 10, replication, 8, groups)
    assert found.converged
    assert found.shortfall < 0.1 < found.single_shortfall
    assert found.below_contained < 0.01


@pytest.mark.parametrize("replication", [2, 7])
def test_a_fit_finds_the_peak_at_which_many_steps_stop_the_same_end_of_the_trait(replication):
    data = simstudy.generate(model="srm-mc", N=1000, J=20, seed=77, replication=replication)
    default, single = (simstudy.fit(data.responses, "srm-mc", key=data.key, se=False, restarts=n) for n in (None, 0))
    objective = GridLikelihood(default.result.estimates.parameters, default.data)
    start = start_values(objective.bound_model, objective.all_patterns())
    objective.bound_model.parts[0].of(start)[:, :2] = -3.0, 8.0
    leaning = accurate_peak.climb_to_peak(objective, objective.starting_at(start), Effort()).log_posterior
    assert default.log_likelihood + 0.1 > leaning > single.log_likelihood + 3


def test_the_mcmo_restarts_if_many_responses_are_omissions():
    data = simstudy.generate(model="mcmo", N=400, J=13, omission_rate=0.4, seed=1082)
    default, single = (simstudy.fit(data.responses, "mcmo", key=data.key, se=False, restarts=n) for n in (None, 0))
    assert default.converged
    assert default.log_likelihood > single.log_likelihood + 3


def test_a_rise_below_the_rounding_of_single_precision_is_found_from_the_gradients():
    fit = simstudy.fit(simstudy.generate(model="nrm-2d", N=5000, J=10).responses, "nrm-2d", se=False, restarts=0)
    exact = GridLikelihood(fit.result.estimates.parameters, fit.data)
    peak, rough = exact.starting_at(fit.result.estimates.values), exact.roughly_on(exact.grid)
    exact_rise, rough_rise = (each.rise(each.at(peak + 2e-5), each.at(peak)) for each in (exact, rough))
    assert 0 < exact_rise < 1e-4
    assert rough_rise == pytest.approx(exact_rise, rel=0.05)


@pytest.mark.parametrize(("larger", "smaller"), [("srm-mc-2d", "srm-mc"), ("nlm-2d", "nlm")])
def test_a_fit_that_ends_below_a_nested_model_goes_on_from_there(larger, smaller, monkeypatch):
    search = Explorer.search

    def only_with_one_trait(explorer, *given, **named):
        if explorer.objective.bound_model.trait_count == 1:
            search(explorer, *given, **named)

    monkeypatch.setattr(Explorer, "search", only_with_one_trait)
    data = simstudy.generate(model=smaller, N=500, J=10, replication=11)
    outer, inner = (simstudy.fit(data.responses, model, key=data.key, se=False) for model in (larger, smaller))
    assert outer.converged
    assert outer.log_likelihood > inner.log_likelihood - 0.005


def test_items_are_searched_in_a_mixed_test_with_missing_responses_and_the_fit_repeats():
    model = {"each": ["srm-mc", "nrm"]}
    data = simstudy.generate(model=model, N=400, J=16, options=4, omission_rate=0.1)
    first, again, single = (simstudy.fit(data.responses, model, se=False, restarts=count) for count in (1, 1, 0))
    assert first.converged
    assert first.log_likelihood > single.log_likelihood + 0.1
    assert_array_equal(first.parameters["estimate"], again.parameters["estimate"])


def test_a_model_with_one_peak_climbs_once_unless_restarts_are_asked_for(climbs):
    y = simstudy.generate(model="2pl", N=200, J=8).responses
    once = simstudy.fit(y, "2pl")
    assert len(climbs) == 1
    restarted = simstudy.fit(y, "2pl", restarts=3)
    assert len(climbs) == 1 + 2 + 3  # The first peak is taken up again before the restarts.
    assert_array_equal(once.parameters["estimate"], restarted.parameters["estimate"])


@pytest.mark.parametrize(
    ("model", "settings", "reason"),
    [("2pl", {"restarts": -1}, "restarts"), ("2pl", {"restarts": 2, "traits": 3}, "more than 2 traits")],
)
def test_impossible_restarts_are_refused(model, settings, reason):
    with pytest.raises(simstudy.InputError, match=reason):
        simstudy.fit(simstudy.generate(model="2pl", N=100, J=9).responses, model, **settings)


def test_a_nested_model_that_was_fitted_to_the_same_data_is_not_searched_again(climbs):
    y = simstudy.generate(model="srm-mc", N=300, J=6).responses
    alone = simstudy.fit(y, "srm-mc-2d", se=False, restarts=1)
    climbs_alone, data = len(climbs), replace(alone.data)
    simstudy.fit(y, "srm-mc", se=False, restarts=1).settings.estimate(data)
    climbs.clear()
    assert_array_equal(alone.settings.estimate(data).estimates.values, alone.result.estimates.values)
    assert len(climbs) < climbs_alone


def test_the_fits_of_a_replication_share_their_data_and_so_their_searches():
    fits = [{"model": "srm-mc"}, {"model": "srm-mc-2d"}]
    cell = read_study({"replications": 1, "conditions": {"model": "srm-mc", "N": 50, "J": 6}, "fit": fits}, None).cells[
        0
    ]
    sample = cell.condition.draw(1)
    first, second = (cell.condition.scored(sample, each.fit.coding(sample.data.items)) for each in cell.fits)
    assert first is second


def test_a_climb_that_looks_for_persons_only_nearby_ends_at_the_same_peak(monkeypatch):
    y, foci, find = simstudy.generate(model="b-mirt", N=300, J=120).responses, [], GridLikelihood.foci
    monkeypatch.setattr(GridLikelihood, "foci", lambda *given: foci.append(find(*given)) or foci[-1])
    focused = simstudy.fit(y, "b-mirt", se=False)
    assert foci[0][0].near.mean() < 0.6
    monkeypatch.setattr(accurate_peak, "MANY_NODES", np.inf)
    plain = simstudy.fit(y, "b-mirt", se=False)
    assert focused.converged
    assert focused.log_likelihood == pytest.approx(plain.log_likelihood, abs=1e-5)


def test_a_focus_that_misses_some_of_the_posteriors_does_not_move_the_peak(monkeypatch):
    y = simstudy.generate(model="2pl", traits=2, N=500, J=160).responses
    usual = simstudy.fit(y, "2pl", traits=2, se=False).result
    find = Patterns.focus
    monkeypatch.setattr(Patterns, "focus", lambda *given: find(*given[:3], 0.1)._replace(negligible=0.0))
    narrow = simstudy.fit(y, "2pl", traits=2, se=False).result
    assert narrow.log_likelihood == pytest.approx(usual.log_likelihood, abs=1e-4)


@pytest.mark.parametrize("model", ["mcm", "mcmo", "srm-mc-2d"])
def test_an_items_likelihood_is_a_close_upper_bound_of_the_exact_one(model):
    data = simstudy.generate(model=model, N=500, J=10, **{} if model == "mcmo" else {"omission_rate": 0.1})
    fit = simstudy.fit(data.responses, model, key=data.key, se=False, max_iterations=1)
    estimates = fit.result.estimates
    objective, part = GridLikelihood(estimates.parameters, fit.data), estimates.bound_model.parts[0]
    objective.grid, values = estimates.grid, estimates.values
    likelihood = item_likelihoods(objective, values)[0]
    moved = part.of(values) + 0.3 * np.random.default_rng(1).standard_normal(part.of(values).shape)
    promised = likelihood.weigh(part.item_set.curves(moved, likelihood.nodes)[0], np.arange(10))[0]
    before = objective.expect(values, np.zeros(len(values)))[0].log_likelihood
    for item in range(10):
        other = values.copy()
        part.of(other)[item] = moved[item]
        exact = objective.expect(other, np.zeros(len(values)))[0].log_likelihood - before
        assert -0.02 < promised[item] - exact < 0.05 + 0.1 * abs(exact)


@pytest.mark.parametrize("model", ["b-mirt", "nlm-2d"])
def test_the_information_is_the_same_if_the_nodes_are_taken_a_few_at_a_time(model, monkeypatch):
    fit = simstudy.fit(simstudy.generate(model=model, N=300, J=8).responses, model, key=[1] * 8, se=False, restarts=0)
    estimates = fit.result.estimates
    objective = GridLikelihood(estimates.parameters, fit.data)
    point = objective.at(objective.starting_at(estimates.values))
    at_once = objective.curvature(point)[0]
    monkeypatch.setattr("simstudy.estimate.grid_likelihood.MOVED_FLOATS", 1)
    assert objective.curvature(point)[0] == pytest.approx(at_once, abs=1e-6)
