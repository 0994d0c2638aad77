"""Data that break their model's assumptions, and tests that mix models."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit, logit

import simstudy
from simstudy.model import MODELS

GENERATING = [name for name, model in MODELS.items() if model().defaults()]


def condition(**conditions):
    return simstudy.Study.read({"conditions": {"model": "2pl", "N": 40_000, "J": 10} | conditions}).cells[0].condition


def test_a_breach_that_touches_nobody_changes_no_data():
    nothing = {"local_dependence": 0, "testlets": 2, "careless": 0, "not_reached": {"persons": 0}, "step": "none"}
    assert condition(**nothing, omission_rate=0, omission_slope=-1).key == condition().key
    assert condition(omission_rate=0.1, omission_slope=0).key == condition(omission_rate=0.1).key


def test_testlet_effects_give_the_covariances_that_they_should():
    responses = (
        condition(a=1.5, d=0, local_dependence=0.8, testlets={"each": [1, 1, 2, 2, 0]}, J=5).draw(1).data.responses
    )
    nodes, weights = np.polynomial.hermite_e.hermegauss(60)
    weights /= weights.sum()
    curves = expit(1.5 * (nodes[:, None] + 0.8 * nodes))
    within, between = weights @ curves**2 @ weights, weights @ (curves @ weights) ** 2
    alone = weights @ ((curves @ weights) * expit(1.5 * nodes))
    both = responses.T @ responses / len(responses)
    assert_allclose([both[0, 1], both[2, 3], both[0, 2], both[0, 4]], [within, within, between, alone], atol=0.007)


def test_omissions_follow_the_standardised_trait():
    sample = condition(omission_rate=0.2, omission_slope=-1, theta={"dist": "normal", "mean": 3, "sd": 2}).draw(1)
    omitted, trait = (sample.data.responses < 0).mean(axis=1), (sample.theta[:, 0] - 3) / 2
    low, high = (omitted[np.abs(trait - at) < 0.15].mean() for at in (-1, 1))
    assert omitted.mean() == pytest.approx(0.2, abs=0.003)
    assert logit(high) - logit(low) == pytest.approx(-2, abs=0.1)


def test_items_not_reached_end_a_persons_booklet():
    missing = condition(not_reached={"persons": 0.3, "items": 0.4}).draw(1).data.responses < 0
    assert (np.diff(missing.astype(int)) >= 0).all()
    assert_allclose(missing.mean(axis=0), [0] * 6 + [0.075, 0.15, 0.225, 0.3], atol=0.008)
    booklets = condition(not_reached=1, booklets={"items": [["1-4"], ["5-10"]]}).draw(1).data.responses < 0
    assert_allclose(booklets[:20_000, :4].mean(axis=0), [0, 0, 0.5, 1], atol=0.02)


def test_careless_persons_ignore_the_items():
    right = condition(d=25, careless={"persons": 0.2, "right": 0.25}).draw(1).data.responses
    assert right.mean() == pytest.approx(0.8 + 0.2 * 0.25, abs=0.005)
    straight = condition(model="grm", careless={"persons": 1, "style": "straight"}).draw(1).data.responses
    assert (straight == straight[:, :1]).all()
    assert_allclose(np.bincount(straight[:, 0]) / len(straight), 0.2, atol=0.01)


def test_only_the_items_of_their_booklet_make_persons_careless():
    careless = {"persons": 1, "items": 0.2, "right": 0}
    sample = condition(d=25, careless=careless, booklets={"items": [["1-2"], ["3-10"]]}).draw(1)
    assert_array_equal(sample.careless, (sample.data.responses == 0).any(axis=1))
    assert (sample.data.responses[:20_000, 2:] < 0).all()


def test_a_careless_answer_that_is_omitted_makes_nobody_careless():
    sample = condition(d=25, careless={"persons": 1, "items": 0.2, "right": 0}, omission_rate=0.5).draw(1)
    assert_array_equal(sample.careless, (sample.data.responses == 0).any(axis=1))


@pytest.mark.parametrize("model", GENERATING)
def test_every_model_takes_every_breach(model):
    breaches = {"local_dependence": 0.5, "careless": 0.2, "not_reached": {"persons": 0.5, "slope": -1}}
    breaches |= (
        {} if "omission_rate" in MODELS[model].violation_parameters else {"omission_rate": 0.1, "omission_slope": 1}
    )
    sample = condition(model=model, N=500, **breaches).draw(1)
    assert (sample.data.responses < [item.categories for item in sample.data.items]).all()
    assert (sample.data.responses[:, -1] < 0).mean() > (sample.data.responses[:, 0] < 0).mean() + 0.3


@pytest.mark.parametrize("spread", ["even", "random"])
def test_scores_are_spread_over_the_responses_that_earn_them(spread, tmp_path):
    conditions = {"model": "grm", "item_type": "mtf", "options": 3, "spread": spread, "J": 6, "N": 40_000}
    sample = condition(**conditions).draw(1)
    counts, scores = np.bincount(sample.data.responses[:, 0]), sample.spread.coding.lookups[0]
    shares = counts / np.bincount(scores, counts)[scores]
    assert_allclose(shares, sample.spread.shares[0], atol=0.02)
    assert np.allclose(shares, 1 / np.bincount(scores)[scores], atol=0.02) == (spread == "even")
    spec = {"conditions": conditions, "replications": 1, "fit": {"label": "own"}, "metrics": ["rise", "rmse"]}
    assert simstudy.run(spec, tmp_path, quiet=True).summary.query("parameter != 'theta'")["value"].max() < 0.05


def test_a_mixed_test_gives_each_model_its_items(tmp_path):
    model = {"each": ["2pl", {"model": "grm", "options": 3}, {"model": "3pl", "g": 0.2}], "counts": [3, 2, 1]}
    data = simstudy.generate(model=model, N=50, a=[1, 2])
    assert_array_equal(data.truth["a"], [1, 2, 1, 2, 1, 2])
    assert_array_equal(data.truth["g"], [np.nan] * 5 + [0.2])
    assert list(data.responses.max()) == [1, 1, 1, 2, 2, 1]

    conditions = {"model": {"mix": ["2pl", "grm"], "counts": [6, 4]}, "N": 500}
    spec = {"conditions": conditions, "replications": 2, "fit": ["generating", "grm", conditions["model"]]}
    values = simstudy.run(spec, tmp_path, quiet=True).summary["value"].to_numpy().reshape(3, -1)
    assert_allclose(values[1:], values[[0, 0]], atol=1e-3)  # The graded model of two categories is the 2PL.


def test_scoring_leaves_the_other_items_of_a_mixed_test_alone(tmp_path):
    fit = {"model": "grm", "scoring": "partial"}
    spec = {"conditions": {"model": {"each": ["2pl", "mrm"]}, "N": 300, "J": 8}, "replications": 1, "fit": fit}
    estimates = simstudy.run(spec, tmp_path, quiet=True).estimates.query("parameter == 'a'").sort_values("item")
    assert list(estimates["true"].notna()) == [True, False] * 4


def test_sirt_mm_with_free_guessing_and_slopes_follows_its_formula():
    values = {"a": 1.2, "b": 0.3, "gamma2": 0.5, "delta2": -0.4, "c": 0.15}
    sample = condition(model="sirt-mm", gammas=1, deltas=1, guessing="free", N=9, **values).draw(1)
    odds = np.exp([1.2 * 0.4, 0.8 * 0.9, 1.2 * 0.4, 0])
    success = (0.15 + odds) / (0.15 + odds + 0.85 * np.array([3, 2, 1, 0]) / 3)
    expected = success * np.cumprod([1, *(1 - success[:-1])])
    assert_allclose(sample.bound_model.item_tables(sample.values, np.array([[0.7]]))[0][:, 0], expected)
