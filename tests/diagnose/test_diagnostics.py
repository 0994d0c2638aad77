"""Statistics of fit hold their level under a true model, and see the faults that they are meant for."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.stats import kstest

import simstudy


def p_values(test, replications, conditions, model, **settings):
    data = (simstudy.generate(**conditions, replication=number + 1) for number in range(replications))
    return np.ravel([simstudy.fit(own.responses, model, se=False).statistic(f"{test}_p", **settings) for own in data])


@pytest.mark.parametrize(
    ("test", "replications", "conditions"),
    [
        ("m2star", 150, {"J": 10, "options": 3}),
        ("m2star", 150, {"J": 10, "options": 3, "omission_rate": 0.2}),
        ("m2", 150, {"J": 5, "options": 3}),
        ("s_x2", 20, {"J": 10, "options": 3}),
    ],
)
def test_p_values_are_uniform_under_a_true_model(test, replications, conditions):
    found = p_values(test, replications, {"model": "grm", "N": 1000} | conditions, "grm")
    assert kstest(found, "uniform").pvalue > 0.01


def test_stone_holds_its_level_and_sees_guessing():
    assert kstest(p_values("stone", 8, {"model": "2pl", "N": 500, "J": 15}, "2pl", samples=60), "uniform").pvalue > 0.01
    guessing = {"model": "3pl", "N": 3000, "J": 15, "a": 2.5, "d": [-3] + [0] * 14, "g": [0.3] + [0] * 14}
    assert p_values("stone", 1, guessing, "2pl", samples=60)[0] < 0.001


def test_m2star_sees_a_second_trait():
    assert p_values("m2star", 3, {"model": "grm", "N": 500, "J": 12, "options": 3, "traits": 2}, "grm").max() < 1e-4


def test_predictive_p_values_single_out_an_item_that_misfits():
    data = simstudy.generate(model="2pl", N=1000, J=12, a=[0.1] + [1.5] * 11).responses
    assert simstudy.fit(data, "2pl", method="bayes").statistic("ppp").between(0.05, 0.95).all()
    shares = simstudy.fit(data, "1pl", method="bayes").statistic("ppp")
    assert shares.idxmin() == "item1"
    assert shares["item1"] < 0.01


def test_criteria_at_score_level_compare_patterns_with_scores():
    data = simstudy.generate(model="mrm-ld", N=400, J=6, options=4)
    patterns = simstudy.fit(data.responses, "mrm-ld", key=data.key)
    scores = simstudy.fit(data.responses, "grm", key=data.key, method="bayes", scoring="partial")
    assert scores.statistic("waic", scoring="partial") == pytest.approx(scores.statistic("waic"))
    assert patterns.statistic("waic") > 1.4 * scores.statistic("waic")
    for rule in ("partial", "dichotomous"):
        assert patterns.statistic("loo", scoring=rule) == pytest.approx(scores.statistic("loo", scoring=rule), rel=0.01)
    with pytest.raises(simstudy.InputError, match="merges responses"):
        scores.statistic("waic", scoring="ripkey")


def test_a_miskeyed_option_contradicts_its_key():
    data = simstudy.generate(model="mrm", N=500, J=6, options=4, a=1.2)
    key = data.key.copy()
    key.loc[2, "option2"] = 1 - key.loc[2, "option2"]
    slopes = simstudy.fit(data.responses, "mrm", key=key).parameters.query("parameter == 'a'")
    wrong = slopes[slopes["key_check"] != "agrees"]
    assert wrong[["item", "index", "key_check"]].to_numpy().tolist() == [["item3", 2, "contradicts"]]


def test_information_and_reliability_match_their_formulas():
    data = simstudy.generate(model="2pl", N=4000, J=15)
    fit, theta = simstudy.fit(data.responses, "2pl"), np.array([-1.0, 0.5])
    a, d = fit.parameters["estimate"].to_numpy().reshape(-1, 2).T
    chance = 1 / (1 + np.exp(-a * theta[:, None] - d))
    information = a**2 * chance * (1 - chance)
    assert_allclose(fit.information(theta).iloc[:, :-1], information, rtol=1e-6)
    assert_allclose(fit.reliability(theta)["theta"], 1 - 1 / (1 + information.sum(axis=1)), rtol=1e-6)
    true = np.corrcoef(fit.scores["theta"], data.truth["theta"].ravel())[0, 1] ** 2
    assert fit.statistic("reliability")["theta"] == pytest.approx(true, abs=0.02)
