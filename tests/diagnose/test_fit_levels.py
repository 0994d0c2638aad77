"""A quick part of benchmarks/calibration.md, and the rules by which a test of fit is blank."""

from itertools import product

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import brentq
from scipy.special import expit
from scipy.stats import chi2

import simstudy

MISSING, BOOKLETS = {"omission_rate": 0.15}, {"booklets": 4}
SPARSE = {"a": 2.5, "b": {"dist": "normal", "sd": 1.5, "spacing": 1.2}}
NARROW_PRIOR = {"priors": {"a": {"dist": "lognormal", "sdlog": 0.15}}}


def fitted(conditions, replication=1, **settings):
    data = simstudy.generate(**{"N": 1000, "J": 10} | conditions, replication=replication)
    return simstudy.fit(data.responses, **{"model": conditions["model"], "key": data.key, "se": False} | settings)


def rate(test, replications, conditions, fit, **settings):
    fits = (fitted(conditions, number + 1, **fit) for number in range(replications))
    p = np.ravel([each.statistic(f"{test}_p", **settings) for each in fits])
    return np.mean(p[np.isfinite(p)] < 0.05)


@pytest.mark.parametrize(
    ("test", "replications", "conditions", "fit"),
    [
        ("s_x2", 60, {"model": "nrm", "key": 4}, {}),
        ("s_x2", 50, {"model": "nlm", "options": 3} | BOOKLETS, {}),
        ("s_x2", 50, {"model": "mrm", "options": 3, "N": 500}, {"method": "mml"}),
        ("s_x2", 40, {"model": "2pl", "J": 20} | MISSING, {}),
        ("s_x2", 40, {"model": "2pl", "J": 20, "N": 500}, NARROW_PRIOR),
        ("ld_x2", 20, {"model": "2pl", "omission_rate": 0.5}, {}),
        ("ld_x2", 20, {"model": "grm"} | BOOKLETS, {}),
        ("ld_x2", 20, {"model": "sirt-mm"}, {}),
        ("ld_x2", 15, {"model": "mrm", "J": 8, "N": 500}, {"method": "mml"}),
        ("m2", 200, {"model": "2pl", "J": 8, "N": 500} | MISSING, {}),
        ("m2star", 150, {"model": "nlm", "options": 3, "J": 8, "N": 500} | BOOKLETS, {}),
    ],
)
def test_a_true_model_is_rejected_at_about_the_nominal_rate(test, replications, conditions, fit):
    assert 0.01 <= rate(test, replications, conditions, fit) <= 0.075


def test_stone_holds_its_level_under_a_wrong_prior():
    prior = {"priors": {"logit_g": {"dist": "normal", "mean": -0.5, "sd": 0.2}}}
    assert rate("stone", 12, {"model": "3pl", "J": 20}, prior, samples=20) <= 0.07


def test_m2_keeps_a_chi_squares_spread_in_sparse_tables():
    fits = [fitted({"model": "grm", "N": 100, "J": 6} | SPARSE, number + 1) for number in range(100)]
    p, m2, df = np.transpose(
        [[fit.statistic(name) for name in ("m2_p", "m2", "m2_df")] for fit in fits if fit.converged]
    )
    assert np.mean(p < 0.05) <= 0.07 < np.mean(chi2.sf(m2, df) < 0.05)


@pytest.mark.parametrize("gaps", [{}, MISSING, BOOKLETS], ids=["complete", "missing", "booklets"])
def test_each_test_sees_an_item_whose_slope_is_wrong(gaps):
    fit = fitted({"model": "2pl", "J": 12, "a": [0.1] + [1.5] * 11} | gaps, model="1pl")
    assert fit.statistic("m2_p") < 0.001
    assert fit.statistic("ld_x2_p").iloc[0].median() < 0.01
    for test in ("s_x2_p", "stone_p"):
        assert fit.statistic(test).iloc[0] < 0.001
        assert fit.statistic(test).idxmin() == "item1"


def chances_of_right(fit):
    """Return each item's curve and the weights, on a grid of its own."""
    (a, d), theta = fit.parameters["estimate"].to_numpy().reshape(-1, 2).T, np.linspace(-7, 7, 141)
    return expit(a[:, None] * theta + d[:, None]), np.exp(-(theta**2) / 2) / np.exp(-(theta**2) / 2).sum()


def test_s_x2_with_gaps_expects_what_all_response_patterns_imply():
    # Each person lacks the same item, so the groups are the sums of the others.
    responses = simstudy.generate(model="2pl", N=3000, J=7).responses.to_numpy(float)
    fit = simstudy.fit(np.column_stack([responses[:, :6], np.full(3000, np.nan)]), "2pl")
    right, weights = chances_of_right(fit)
    patterns = np.array(list(product((0, 1), repeat=6)))
    chances = np.where(patterns[..., None], right[:6], 1 - right[:6]).prod(axis=1) @ weights
    wanted, totals = np.zeros(6), responses[:, :6].sum(axis=1)
    for total in range(1, 6):
        alike, persons = patterns.sum(axis=1) == total, responses[totals == total, :6]
        expected = chances[alike] @ patterns[alike] / chances[alike].sum()
        wanted += len(persons) * (persons.mean(axis=0) - expected) ** 2 / (expected * (1 - expected))
    assert_allclose(fit.statistic("s_x2")[:6], wanted, rtol=0.002)
    assert np.isnan(fit.statistic("s_x2_p").iloc[6])


def test_ld_x2_with_gaps_compares_odds_ratios():
    responses = simstudy.generate(model="2pl", N=1000, J=6, omission_rate=0.4).responses
    fit, both = simstudy.fit(responses, "2pl"), responses.iloc[:, :2].dropna().to_numpy(int)
    right, weights = chances_of_right(fit)
    model = np.array([1 - right[0], right[0]]) * weights @ np.array([1 - right[1], right[1]]).T
    observed, shift = np.bincount(both @ [2, 1]).reshape(2, 2), np.array([[1, -1], [-1, 1]])
    moved = brentq(lambda by: (shift * np.log((observed + by * shift) / model)).sum(), -15, 15)
    wanted = (moved**2 / (observed + moved * shift)).sum()
    assert fit.statistic("ld_x2").iloc[0, 1] == pytest.approx(wanted, rel=0.002)
    assert fit.statistic("ld_x2_p").iloc[0, 1] == pytest.approx(chi2.sf(wanted, 1), rel=0.002)


@pytest.mark.parametrize("traits", [1, 2])
def test_rmsea_and_srmsr_do_not_move_with_missing_responses(traits):
    def means(**gaps):
        fits = [fitted({"model": "2pl", "J": 16, "traits": traits} | gaps, n + 1, key=None) for n in range(12)]
        return np.mean([[fit.statistic("rmsea"), fit.statistic("srmsr")] for fit in fits], axis=0)

    assert_allclose(means(omission_rate=0.4), means(), atol=0.008)


def test_the_order_of_nominal_options_changes_no_index():
    data = simstudy.generate(model="nrm", N=1000, J=14, key=4)
    first, second = (
        simstudy.fit(responses, "nrm", key=data.key, tolerance=1e-10)
        for responses in (data.responses, data.responses.replace({0: 1, 1: 0}))
    )
    assert first.statistic("srmsr") == pytest.approx(second.statistic("srmsr"), rel=1e-3)
    assert first.statistic("m2") == pytest.approx(second.statistic("m2"), rel=1e-3)
    for name in ("rmsea", "srmsr"):
        with pytest.raises(simstudy.InputError, match="no order"):
            simstudy.fit(data.responses, "nrm").statistic(name)


@pytest.mark.parametrize(
    ("conditions", "fit", "blank", "reason"),
    [
        ({}, {"max_iterations": 1}, "m2_p s_x2_p ld_x2_p stone_p", "did not converge"),
        ({"N": 90}, {}, "m2_p m2star_p", "10 persons for each item"),
        ({"omission_rate": 0.2, "omission_slope": -2}, {}, "m2_p s_x2_p ld_x2_p stone_p rmsea srmsr", "on the trait"),
        ({"not_reached": {"persons": 0.3, "slope": -0.6}}, {}, "m2_p stone_p", "on the trait"),
        ({}, {"priors": {"d": {"dist": "normal", "sd": 0.02}}}, "m2_p s_x2_p ld_x2_p stone_p", "far from"),
    ],
)
def test_a_p_value_that_would_mislead_is_blank_and_its_statistic_is_not(conditions, fit, blank, reason):
    found = fitted({"model": "2pl"} | conditions, se=True, **fit)
    for name in blank.split():
        with pytest.raises(simstudy.InputError, match=reason):
            found.statistic(name)
    assert found.statistic("m2") > 0
    lines = repr(found).splitlines()
    assert next(line for line in lines if line.startswith("M2 ")).count(" p ") == 0
    assert any(line.startswith("No M2 p-value") and reason in line for line in lines)
    assert next(line for line in lines if line.startswith("item ")).endswith("df" if "s_x2_p" in blank else "p")


@pytest.mark.parametrize("test", ["s_x2_p", "stone_p", "ppp_p"])
def test_an_unanswered_or_constant_item_is_not_rejected(test):
    responses = simstudy.generate(model="2pl", N=300, J=8).responses.assign(item1=np.nan, item2=1)
    p = simstudy.fit(responses, "2pl", method="bayes", priors={"d": {"dist": "normal", "sd": 8}}).statistic(test)
    assert np.isnan(p["item1"])
    assert not p["item2"] < 0.05
    assert p[2:].notna().all()


def test_tirt_has_one_test_and_prints_it_only_where_it_holds():
    conditions = {"model": "tirt", "N": 400, "J": 6, "traits": 3}
    default, paper = (fitted(conditions, se=True, **settings) for settings in ({}, {"pairs": "independent"}))
    assert paper.statistic("m2star_p") < 0.001 < default.statistic("m2star_p")
    assert f"df, p {default.statistic('m2star_p'):.3f}" in repr(default)
    assert ", p " not in repr(paper)
    for (fit, reason), name in product([(default, "only test"), (paper, "as independent")], ["m2_p", "ld_x2_p"]):
        with pytest.raises(simstudy.InputError, match=reason):
            fit.statistic(name)


def test_zh_is_not_offered_as_a_test():
    spec = {"conditions": {"model": "2pl", "N": 100, "J": 5}, "metrics": [{"metric": "rejection_rate", "test": "zh"}]}
    with pytest.raises(simstudy.InputError, match="zh"):
        simstudy.Study.read(spec)


def test_reliability_of_ml_scores_is_that_of_the_persons_who_have_one():
    data = simstudy.generate(model="2pl", N=4000, J=20, omission_rate=0.1)
    responses = data.responses.to_numpy(float, copy=True)
    responses[:40] = np.nan
    fit = simstudy.fit(responses, "2pl", scores="ml")
    finite = fit.score_errors["theta"].notna().to_numpy()
    scores, errors = fit.scores["theta"][finite], fit.score_errors["theta"][finite]
    assert fit.statistic("reliability")["theta"] == pytest.approx(1 - (errors**2).mean() / scores.var())
    true = np.corrcoef(scores, data.truth["theta"].ravel()[finite])[0, 1] ** 2
    assert fit.statistic("reliability")["theta"] == pytest.approx(true, abs=0.025)
    assert f"without the {(~finite)[40:].sum()} with no finite score" in repr(fit)


ESTIMATORS = """
import numpy as np
import simstudy

def estimates(responses, kind="eap", stretch=1.0, leave_out=None):
    fit = simstudy.fit(responses, "2pl", scores=kind)
    a, d = fit.parameters["estimate"].to_numpy().reshape(-1, 2).T
    theta, se = fit.scores["theta"].to_numpy(), fit.score_errors["theta"].to_numpy()
    found = {"a": stretch * a, "d": d, "theta": np.where(np.isnan(se), np.inf * theta, theta), "theta_se": se}
    return {name: value for name, value in found.items() if name != leave_out}
"""


def test_a_users_estimator_is_judged_like_ours_or_not_at_all(tmp_path):
    (tmp_path / "mine.py").write_text(ESTIMATORS)
    mine = {"model": "2pl", "function": f"{tmp_path / 'mine.py'}:estimates"}
    fits = {
        "ours": {"model": "2pl"},
        "ours by ml": {"model": "2pl", "scores": "ml"},
        "same": mine,
        "ml": mine | {"kind": "ml"},
        "a little off": mine | {"stretch": 1.1},
        "far off": mine | {"stretch": 2},
        "partial": mine | {"leave_out": "d"},
    }
    spec = {
        "conditions": {"model": "2pl", "N": 1000, "J": 10},
        "replications": 2,
        "fit": [fit | {"label": label} for label, fit in fits.items()],
        "metrics": ["reliability", "ld_x2_p", "s_x2_p", "m2_p"],
    }
    summary = simstudy.run(spec, tmp_path / "out", workers=1, quiet=True).summary.set_index(["fit", "metric"])
    value, note = summary["value"], summary["note"]
    assert value["same", "reliability"] == pytest.approx(value["ours", "reliability"])
    assert value["ml", "reliability"] == pytest.approx(value["ours by ml", "reliability"])
    for name in ("ld_x2_p", "s_x2_p", "m2_p"):
        assert value["a little off", name] == pytest.approx(value["ours", name], abs=0.06)
        assert "far from" in note["far off", name]
        assert "did not return all" in note["partial", name]
