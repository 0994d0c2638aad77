"""Fits of several groups, against R mirt and against the truth."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import simstudy
from simstudy import InputError
from simstudy.estimate import marginal
from simstudy.estimate.on_points import OnPoints

GROUPS = {"a": {}, "b": {"theta": {"dist": "normal", "mean": -0.6, "sd": 1.3}}}


def fit_case(reference, case, model="2pl", **settings):
    folder, expected = reference(case)
    return simstudy.fit(folder / "responses.csv", model, group="group", tolerance=1e-9, **settings), expected


def column(fit, parameter, group, name="estimate"):
    table = fit.parameters
    return table[(table["parameter"] == parameter) & (table["group"] == group)][name].to_numpy()


def assert_like_mirt(fit, group, estimates, errors=None):
    for key, expected in estimates.items():
        parameter = key if key in ("a", "d") else f"theta_{key}"
        assert_allclose(column(fit, parameter, group), np.ravel(expected), atol=5e-4)
        if errors:
            assert_allclose(column(fit, parameter, group, "se"), np.ravel(errors[key]), rtol=0.01)


@pytest.mark.parametrize("anchors", [None, "1-4"])
def test_two_groups_match_mirt(reference, anchors):
    fit, expected = fit_case(reference, "sim_dif", anchors=anchors)
    expected = expected["anchors_1_to_4"]["baseline"] if anchors else expected["all_equal"]
    assert fit.log_likelihood == pytest.approx(expected["log_likelihood"], abs=0.005)
    assert fit.n_parameters == expected["parameters"]
    for group, found in (("1", expected["reference"]), ("2", expected["focal"])):
        estimates = {key: value for key, value in found.items() if not key.startswith("se_")}
        assert_like_mirt(fit, group, estimates, {key: found[f"se_{key}"] for key in estimates})


def test_one_item_that_differs_matches_mirt(reference):
    fit, expected = fit_case(reference, "sim_dif", differ={"a": [9], "d": [9]})
    expected = {key: values[8] for key, values in expected["all_others_as_anchor"]["items"].items()}
    assert fit.log_likelihood == pytest.approx(expected["log_likelihood"], abs=0.005)
    found = [column(fit, name, group)[8] for group in "12" for name in "ad"]
    assert_allclose(
        found, [expected[f"{name}_{group}"] for group in ("reference", "focal") for name in "ad"], atol=5e-4
    )


def test_three_groups_of_graded_items_match_mirt(reference):
    fit, expected = fit_case(reference, "sim_groups_grm", "grm")
    assert fit.log_likelihood == pytest.approx(expected["log_likelihood"], abs=0.005)
    assert fit.n_parameters == expected["parameters"]
    for place, group in enumerate("23"):
        estimates, errors = (
            found | {key: found[key][place] for key in ("mean", "variance")}
            for found in (expected["estimates"], expected["se"])
        )
        assert_like_mirt(fit, group, estimates, errors)


def test_concurrent_calibration_matches_mirt(reference):
    fit, expected = fit_case(reference, "sim_linking")
    expected = expected["concurrent"]
    assert fit.log_likelihood == pytest.approx(expected["log_likelihood"], abs=0.005)
    assert fit.n_parameters == expected["parameters"]
    assert_like_mirt(fit, "1", {name: expected[name][:16] for name in "ad"})
    assert_like_mirt(
        fit,
        "2",
        {name: expected[name][8:] for name in "ad"} | {"mean": expected["mean"], "variance": expected["variance"]},
    )


def test_a_slope_fixed_at_one_with_a_free_variance_is_the_same_model_on_another_scale():
    responses = simstudy.generate(model="2pl", N=500, J=6).responses
    usual = simstudy.fit(responses, "2pl")
    marker = simstudy.fit(
        responses, "2pl", fix={"items": [1], "a": 1, "b": 0}, theta_mean="free", theta_variance="free"
    )
    slope, intercept = usual.parameters["estimate"][:2]
    assert marker.log_likelihood == pytest.approx(usual.log_likelihood, abs=0.002)
    assert_allclose(marker.parameters["estimate"][-2:], [intercept, slope**2], atol=0.005)


@pytest.mark.parametrize("method", ["mml", "bayes"])
def test_a_category_that_one_group_never_uses_ends_no_fit(method):
    frame = simstudy.generate(model="grm", N=600, J=6, options=4, groups=GROUPS).responses
    frame.loc[frame["group"] == "b", ["item1", "item6"]] = frame[["item1", "item6"]].clip(upper=2)
    frame.loc[frame["group"] == "b", "item5"] = frame["item5"].replace(1, 0)
    fit = simstudy.fit(frame, "grm", group="group", anchors="1-4", method=method)
    runaways = fit.parameters.query("flag == 'runaway'")[["group", "item", "index"]].to_numpy().tolist()
    assert fit.converged
    assert runaways == ([["b", "item6", 3]] if method == "mml" else [])


@pytest.mark.parametrize(("method", "settings", "allowed"), [("mml", {}, 0.1), ("bayes", {"draws": 1200}, 0.3)])
def test_groups_give_one_answer_on_the_grid_and_on_adaptive_points(method, settings, allowed, monkeypatch):
    data = simstudy.generate(model="grm", options=3, traits=2, N=500, J=8, a=1.6, omission_rate=0.05, groups=GROUPS)
    frame = data.responses.sample(frac=1, random_state=1)
    fit = simstudy.fit(frame, "grm", traits=2, group="group", anchors="2-7", method=method, **settings)
    grid, free = fit.result.estimates, ~fit.result.estimates.labels.fixed
    monkeypatch.setattr(marginal, "INTEGRATORS", (OnPoints,))
    other = fit.settings.estimate(fit.data)
    assert other.status == "converged"
    assert other.log_likelihood == pytest.approx(fit.log_likelihood, abs=0.4)
    assert (abs(other.estimates.values - grid.values) < allowed * grid.se)[free].all()
    assert_allclose(other.estimates.se[free], grid.se[free], rtol=0.25)
    assert_allclose(other.scores.estimate, fit.scores, atol=0.08)
    assert_allclose(other.scores.se, fit.score_errors, rtol=0.12)


def test_means_and_covariances_of_four_traits_are_recovered():
    theta = {"dist": "mvnormal", "mean": [0.5, 0, -0.5, 1], "sd": [1, 1.3, 0.8, 1], "correlation": 0.6}
    data = simstudy.generate(model="2pl", traits=4, N=3000, J=20, a=1.7, groups={"a": {}, "b": {"theta": theta}})
    fit = simstudy.fit(data.responses, "2pl", traits=4, group="group", scores="map")
    moments = fit.parameters[fit.parameters["item"].isna()].query("flag != 'fixed'")
    truth = np.r_[[0.35] * 6, [0.6] * 6, theta["mean"], np.square(theta["sd"])]
    assert fit.converged
    assert (abs(moments["estimate"] - truth) < 3.5 * moments["se"]).all()
    assert moments["se"].max() < 0.25
    assert_allclose(fit.scores[1500:].mean(), theta["mean"], atol=0.15)


def test_least_squares_refuses_groups_unless_they_are_ignored():
    data = simstudy.generate(model="tirt", traits=3, N=100, J=4, groups=GROUPS)
    with pytest.raises(InputError, match="set groups: ignore"):
        simstudy.fit(data.responses, "tirt", key=data.key, group="group")
