"""Studies of links, regressions and densities compare like with like."""

import numpy as np
import pytest
from scipy import integrate, stats
from summaries import row

import simstudy
from simstudy import InputError

FORMS = {
    "old": {"items": ["1-14"], "theta": {"dist": "normal", "mean": 1, "sd": 0.8}},
    "new": {"items": ["7-20"], "theta": {"dist": "normal", "mean": 1.4, "sd": 1}},
}
COVARIATES = {
    "age": {"dist": "normal", "mean": 40, "sd": 5, "effect": 0.1},
    "wealth": {"dist": "normal", "effect": 0.4},
}
REGRESSION = {
    "model": "2pl",
    "N": 2000,
    "J": 12,
    "covariates": COVARIATES,
    "covariate_correlation": 0.5,
    "theta": {"dist": "normal", "mean": -4, "sd": 0.7},
}


def unbiased(results, **labels):
    found = row(results, metric="bias", **labels)
    return abs(found["value"]) < 3.5 * found["mcse"]


def true_values(results, fit, parameter):
    estimates = results.estimates
    return estimates.loc[(estimates["fit"] == fit) & (estimates["parameter"] == parameter), "true"].unique()


def test_links_and_equated_scores_are_compared_on_the_reference_groups_scale(run):
    fits = [{"label": "concurrent"}, {"label": "separate", "groups": "separate"}]
    fits.append({"label": "fixed", "groups": "separate", "link": "fixed-parameter"})
    conditions = {"model": "2pl", "N": 6000, "J": 20, "b": {"dist": "normal", "mean": 1.2}, "groups": FORMS}
    results = run(conditions, 20, fit=fits, metrics=["bias", "rmse"])
    for fit in ("concurrent", "separate", "fixed"):
        assert true_values(results, fit, "link_slope") == pytest.approx([1 / 0.8])
        assert true_values(results, fit, "link_intercept") == pytest.approx([0.4 / 0.8])
        for parameter in ("link_slope", "link_intercept", "equated_true_score", "equated_observed_score"):
            assert unbiased(results, fit=fit, parameter=parameter, group="new")
            assert 0.01 < row(results, fit=fit, metric="rmse", parameter=parameter, group="new")["value"] < 0.12


def test_forms_without_a_common_item_are_refused():
    groups = {"old": {"items": ["1-10"]}, "new": {"items": ["11-20"]}}
    with pytest.raises(InputError, match="group new cannot be linked"):
        simstudy.Study.read(
            {"conditions": {"model": "2pl", "N": 500, "J": 20, "groups": groups}, "fit": {"groups": "separate"}}
        )


def test_a_regressions_truth_is_on_the_scale_of_what_its_covariates_leave(run):
    fits = [{"label": "both", "covariates": ["age", "wealth"]}, {"label": "age", "covariates": "age"}]
    results = run(REGRESSION, 30, fit=fits, metrics=["bias", "coverage"])
    assert true_values(results, "both", "beta") == pytest.approx([0.1 / 0.7, 0.4 / 0.7])
    # Left out, wealth lends age 0.4 * 0.5 / 5, and the rest of it joins the residual.
    assert true_values(results, "age", "beta") == pytest.approx([0.14 / np.sqrt(0.49 + 0.16 * 0.75)])
    for fit in ("both", "age"):
        assert all(unbiased(results, fit=fit, parameter=parameter) for parameter in ("a", "d", "beta", "theta"))
        assert row(results, fit=fit, metric="coverage", parameter="d")["value"] > 0.9


@pytest.mark.parametrize("groups", ["equal", "ignore"])
def test_a_regression_with_groups_is_unbiased(run, groups):
    older = {
        "covariates": {"age": {"dist": "normal", "mean": 45, "sd": 5}},
        "theta": {"dist": "normal", "mean": -4.3, "sd": 0.7},
    }
    conditions = REGRESSION | {"groups": {"young": {}, "old": older}}
    results = run(conditions, 20, fit={"covariates": ["age", "wealth"], "groups": groups}, metrics="bias")
    summary = results.summary
    assert {"beta", "d", "theta"} <= set(summary["parameter"])
    if groups == "ignore":  # Its scores are rightly shrunk towards the other group.
        summary = summary[(summary["parameter"] != "theta") | (summary["group"].fillna("") == "")]
    assert (summary["value"].abs() < 3.5 * summary["mcse"]).all()


def test_collinear_covariates_are_refused_before_a_run():
    covariates = {"first": {"each": [0, 1]}, "second": {"each": [1, 0]}}
    conditions = {"model": "2pl", "N": 500, "J": 10, "covariates": covariates}
    with pytest.raises(InputError, match="second is collinear with first"):
        simstudy.Study.read({"conditions": conditions, "fit": {"covariates": ["first", "second"]}})


def test_only_plausible_values_that_know_the_covariates_give_their_effects(run):
    fits = [
        {"label": "conditioned", "covariates": ["age", "wealth"], "scores": "plausible"},
        {"label": "unconditioned", "scores": "plausible"},
        {"label": "eap", "covariates": ["age", "wealth"]},
    ]
    metrics = {"metric": ["bias", "coverage"], "parameter": ["score_beta", "score_variance"]}
    results = run(REGRESSION | {"N": 600}, 60, fit=fits, metrics=[metrics])
    assert all(unbiased(results, fit="conditioned", parameter=name) for name in ("score_beta", "score_variance"))
    assert 0.9 < row(results, fit="conditioned", metric="coverage", parameter="score_beta")["value"] < 1
    assert not unbiased(results, fit="unconditioned", parameter="score_beta")
    assert row(results, fit="eap", metric="bias", parameter="score_variance")["value"] < -0.2
    assert row(results, fit="eap", metric="coverage", parameter="score_beta")["value"] < 0.88


def test_the_rise_of_a_density_matches_its_integral(run):
    conditions = {"model": "2pl", "N": 3000, "J": 25, "theta": {"dist": "gamma", "shape": 4, "scale": 0.5}}
    conditions["b"] = {"dist": "normal", "mean": 2}
    fits = [{"label": name, "density": name} for name in ("normal", "davidian")]
    results = run(conditions, 3, fit=fits, metrics="density_rise")
    square = integrate.quad(lambda z: (2 * stats.gamma.pdf(4 + 2 * z, 4) - stats.norm.pdf(z)) ** 2, -8, 8)[0]
    assert row(results, fit="normal")["value"] == pytest.approx(square**0.5, rel=1e-3)
    assert row(results, fit="davidian")["value"] < 0.7 * square**0.5


def test_each_person_gets_the_stated_number_of_their_booklets_items():
    data = simstudy.generate(model="2pl", N=600, J=12, booklets={"items": [["1-8"], ["5-12"]]}, items_per_person=3)
    given = data.responses.notna().to_numpy()
    assert (given.sum(axis=1) == 3).all()
    assert not given[:300, 8:].any()
    assert given[:300, :8].mean(axis=0) == pytest.approx(np.full(8, 3 / 8), abs=0.1)
