"""Covariates, densities, plausible values and linking, as a user meets them with a file."""

import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import signal

import simstudy
from simstudy import InputError

COVARIATES = ["x1", "x2"]


def of_items(fitted, name, column="estimate"):
    return fitted.parameters.loc[fitted.parameters["parameter"] == name, column]


def test_a_latent_regression_matches_r_in_its_full_information_errors(reference):
    folder, expected = reference("sim_regression")
    fitted = simstudy.fit(folder / "responses.csv", "2pl", covariates=COVARIATES)
    assert fitted.log_likelihood == pytest.approx(expected["log_likelihood"], abs=0.005)
    assert fitted.n_parameters == expected["parameters"]
    for name in ("a", "d", "beta"):
        assert_allclose(of_items(fitted, name), expected["estimates"][name], atol=5e-4)
        assert_allclose(of_items(fitted, name, "se"), expected["se"][name], rtol=0.01)
    assert_allclose(fitted.scores["theta"][:50], expected["first_50_persons"]["eap"], atol=0.002)
    assert_allclose(fitted.score_errors["theta"][:50], expected["first_50_persons"]["sd"], atol=0.002)
    assert fitted.effects["covariate"].tolist() == COVARIATES


def test_map_scores_take_each_persons_covariates_into_their_prior(reference):
    frame = pd.read_csv(reference("sim_regression")[0] / "responses.csv")
    fitted = simstudy.fit(frame, "2pl", covariates=COVARIATES, scores="map")
    a, d, beta = (of_items(fitted, name).to_numpy() for name in ("a", "d", "beta"))
    theta = fitted.scores["theta"].to_numpy()
    residuals = frame.iloc[:, 2:].to_numpy() - 1 / (1 + np.exp(-np.outer(theta, a) - d))
    assert_allclose(residuals @ a, theta - frame[COVARIATES] @ beta, atol=1e-3)


@pytest.mark.parametrize("method", ["mml", "bayes"])
def test_plausible_values_have_each_persons_posterior_moments(reference, method):
    folder, expected = reference("sim_regression")
    settings = {"covariates": COVARIATES, "scores": "plausible", "plausible_values": 100, "method": method}
    fitted = simstudy.fit(folder / "responses.csv", "2pl", **settings)
    draws, posterior = fitted.plausible_values.to_numpy()[:50], expected["first_50_persons"]
    standard = (draws.T - posterior["eap"]) / posterior["sd"]
    assert abs(standard.mean()) < 0.07
    # The uncertainty of the parameters adds a little.
    assert 0.98 < standard.std() < 1.06
    assert np.abs(standard.mean(axis=0)).max() < 0.4
    assert len(np.unique(draws)) == draws.size
    assert list(fitted.score_table)[:2] == ["theta_pv1", "theta_pv2"]
    assert fitted.statistic("reliability")["theta"] == pytest.approx(0.827, abs=0.02)


def test_plausible_values_of_two_traits_keep_their_correlation():
    data = simstudy.generate(model="2pl", traits=2, N=4000, J=10, correlation=0.7)
    fitted = simstudy.fit(data.responses, "2pl", key=data.key, scores="plausible", plausible_values=5)
    draws = fitted.plausible_values
    found = np.mean([np.cov(draws[f"theta1_pv{n}"], draws[f"theta2_pv{n}"]) for n in range(1, 6)], axis=0)
    correlation = of_items(fitted, "correlation").item()
    assert_allclose(found, [[1, correlation], [correlation, 1]], atol=0.04)


def test_with_known_items_a_regression_has_a_free_intercept_and_variance(tmp_path):
    covariates = {"age": {"dist": "normal", "mean": 40, "sd": 10, "effect": 0.05}}
    theta = {"dist": "normal", "mean": -1.5, "sd": 0.7}
    data = simstudy.generate(model="2pl", N=3000, J=15, covariates=covariates, theta=theta)
    known = data.parameters.dropna(subset="item").rename(columns={"true": "estimate"})
    known.to_csv(tmp_path / "items.csv", index=False)
    fitted = simstudy.fit(data.responses, "2pl", covariates="age", known=tmp_path / "items.csv")
    found = fitted.parameters[fitted.parameters["item"].isna()]
    assert found["parameter"].tolist() == ["theta_mean", "theta_variance", "beta"]
    truth = [-1.5 + 0.05 * fitted.effects["origin"].item(), 0.49, 0.05]
    assert (np.abs(found["estimate"] - truth) < 3 * found["se"]).all()
    assert "is measured from its mean: age from" in repr(fitted)


def test_concurrent_and_fixed_parameter_calibration_match_r(reference, tmp_path):
    folder, expected = reference("sim_linking")
    frame = pd.read_csv(folder / "responses.csv")
    concurrent = simstudy.fit(frame, "2pl", group="group")
    link, theirs = concurrent.linking.iloc[0], expected["concurrent"]
    assert_allclose([link["intercept"], link["slope"] ** 2], [theirs["mean"], theirs["variance"]], atol=5e-4)

    old, new = (frame[frame["group"] == group].dropna(axis=1).drop(columns="group") for group in (1, 2))
    simstudy.fit(old, "2pl").parameters.to_csv(tmp_path / "old.csv", index=False)
    fixed = simstudy.fit(new, "2pl", known={"from": str(tmp_path / "old.csv"), "items": "i9-i16"})
    link, theirs = fixed.linking.iloc[0], expected["fixed_parameter"]
    assert_allclose([link["intercept"], link["slope"] ** 2], [theirs["mean"], theirs["variance"]], atol=5e-4)
    assert link["intercept_se"] == pytest.approx(theirs["se_mean"], rel=0.01)


@pytest.mark.parametrize(
    ("case", "settings", "printed", "tables"),
    [
        ("linking", ["group=group", "groups=separate"], "1.120 (0.071)  0.511 (0.071)", ["linking", "equating"]),
        ("density", ["density=histogram"], "No standard errors: most weights", ["density"]),
        ("regression", ["covariates=x1,x2"], "x1         theta   0.468 (0.072)", ["effects"]),
    ],
)
def test_the_command_prints_and_saves_the_population(reference, command, tmp_path, case, settings, printed, tables):
    arguments = ["fit", reference(f"sim_{case}")[0] / "responses.csv", "--model", "2pl"]
    arguments += [word for setting in settings for word in ("--set", setting)]
    status, output, errors = command(*arguments, "--out", "saved")
    assert (status, printed in output, "needs a change" in errors) == (0, True, False)
    as_json = json.loads(command(*arguments, "--json")[1])
    for table in tables:
        saved = pd.read_csv(tmp_path / "saved" / f"{table}.csv")
        assert_allclose(saved.iloc[:, -2].astype(float), pd.DataFrame(as_json[table]).iloc[:, -2])
    cell = simstudy.Study.read(tmp_path / "saved" / "study.yaml").cells[-1]
    assert cell.fits[0].fit.estimate(cell.condition.draw(1).data).status == "converged"
    if case == "density":
        curve, theta = pd.read_csv(tmp_path / "saved" / "density.csv"), cell.condition.draw(1).theta
        assert 0.1 * curve["density"].sum() == pytest.approx(1, abs=0.01)
        assert 0.8 < (theta**3).mean() < 2.2
        assert (tmp_path / "saved" / "figures" / "density.pdf").exists()


@pytest.mark.parametrize("skewed", [False, True])
def test_only_a_density_with_several_modes_is_printed_with_a_caveat(skewed):
    theta = {"dist": "chi-square", "df": 4, "standardised": True} if skewed else {"dist": "normal"}
    data = simstudy.generate(model="2pl", N=2000, J=25, theta=theta)
    fitted = simstudy.fit(data.responses, "2pl", density="davidian", se=False)
    modes = signal.find_peaks(fitted.density["density"], height=0.05)[0]
    assert (len(modes) > 1, "no evidence of subgroups" in repr(fitted)) == (skewed, skewed)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"covariates": ["x1", "twice"]}, "twice is collinear with x1"),
        ({"covariates": ["x1"], "density": "davidian"}, "normal residuals"),
        ({"group": "x1", "covariates": ["twice"]}, "collinear with the groups"),
        ({"group": "x1", "density": "histogram"}, "is for one group"),
        ({"group": "x1", "link": "haebara"}, "link applies only to groups: separate"),
        ({"group": "x1", "groups": "separate", "theta_mean": 0}, "theta_mean does not apply"),
        ({"group": "x1", "groups": "separate", "covariates": ["x2"]}, "neither covariates nor a density"),
        ({"group": "x1", "groups": "separate", "anchors": "none"}, "shares no anchor"),
        ({"groups": "separate"}, "needs two or more groups"),
        ({"density": "davidian", "method": "bayes"}, "Use method: mml"),
        ({"density": "histogram", "degree": 3}, "applies only to density: davidian"),
        ({"plausible_values": 5}, "applies only to scores: plausible"),
    ],
    ids=str,
)
def test_settings_that_do_not_go_together_are_refused(reference, settings, message):
    frame = pd.read_csv(reference("sim_regression")[0] / "responses.csv").eval("twice = 2 * x1")
    with pytest.raises(InputError, match=message):
        simstudy.fit(frame, "2pl", items="i1-i15", **settings)
