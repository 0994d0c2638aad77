"""Default fits against other programs' answers."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import simstudy
from simstudy.diagnose.criteria import psis_loo, waic
from simstudy.estimate.mixing import rhat_and_ess

OBSERVED = "se_observed_information"
GUESSING_PRIOR = {"priors": {"logit_g": {"dist": "normal", "mean": -1.4, "sd": 0.5}}}
CASES = {
    "mirt_2pl": ("2pl", {}),
    "mirt_2.5pl": ("2.5pl", {"options": 5}),
    "mirt_3pl": ("3pl", GUESSING_PRIOR),
    "mirt_grm": ("grm", {}),
    "mirt_gpcm": ("gpcm", {}),
    "mirt_nrm": ("nrm", {}),
    "sim_sirtmm_g1": ("sirt-mm", {"gammas": 1}),
    "sim_sirtmm_g2": ("sirt-mm", {"gammas": 2}),
    "lsat7_2pl": ("2pl", {}),
    "sat12_2pl": ("2pl", {}),
    "sat12_3pl": ("3pl", GUESSING_PRIOR),
    "sat12_nrm": ("nrm", {}),
    "science_grm": ("grm", {}),
    "science_gpcm": ("gpcm", {}),
    "sirtmm_trivia_g1": ("sirt-mm", {"gammas": 1, "attempts": 2}),
}


@pytest.mark.parametrize("case", CASES)
def test_fit_matches_the_reference(case, reference):
    folder, expected = reference(case)
    fit = simstudy.fit(folder / "responses.csv", CASES[case][0], **CASES[case][1])
    free = fit.parameters[fit.parameters["flag"] != "fixed"]
    estimate, se = free["estimate"].to_numpy().copy(), free["se"].to_numpy().copy()
    guessing = (free["parameter"] == "g").to_numpy()
    se[guessing] /= estimate[guessing] * (1 - estimate[guessing])
    estimate[guessing] = np.log(estimate[guessing] / (1 - estimate[guessing]))
    their_estimate = [value for item in expected["items"] for value in item["params"].values()]
    their_se = np.array(
        [value for item in expected["items"] for value in (item.get("se_observed_information") or item["se"]).values()]
    )

    assert fit.converged
    assert fit.n_parameters == expected["n_free_parameters"]
    assert fit.log_likelihood == pytest.approx(expected["loglik"], abs=0.005)
    assert (abs(estimate - their_estimate) < np.where(their_se > 1, 0.01 * their_se, 0.002)).all()
    assert_allclose(se, their_se, rtol=0.01)
    assert_allclose(fit.scores[:10].squeeze(), expected["eap_first10"]["theta"], atol=0.002)
    assert_allclose(fit.score_errors[:10].squeeze(), expected["eap_first10"]["sd"], atol=0.002)


@pytest.mark.parametrize("case", [case for case in CASES if case.startswith("mirt")])
def test_map_scores_match_mirt(case, reference):
    folder, expected = reference(case)
    fit = simstudy.fit(folder / "responses.csv", CASES[case][0], scores="map", **CASES[case][1])
    assert_allclose(fit.scores["theta"][:10], expected["map_first10"]["theta"], atol=0.002)
    assert_allclose(fit.score_errors["theta"][:10], expected["map_first10"]["sd"], rtol=0.01)


def assert_matches(fit, expected, names):
    """`names` are the reference's for an item's free parameters, in our order."""
    free, latent = fit.parameters[fit.parameters["flag"] != "fixed"], expected["latent"]
    theirs = [[item[what][name] for item in expected["items"] for name in names] for what in ("params", OBSERVED)]
    assert fit.converged
    assert fit.n_parameters == expected["n_free_parameters"]
    assert fit.log_likelihood == pytest.approx(expected["loglik"], abs=0.005)
    assert_allclose(free["estimate"], [*theirs[0], *latent["params"].values()], atol=0.002)
    assert_allclose(free["se"], [*theirs[1], *latent[OBSERVED].values()], rtol=0.01)
    assert_allclose(fit.scores[:10], expected["eap_first10"]["theta"], atol=0.002)
    assert_allclose(fit.score_errors[:10], expected["eap_first10"]["sd"], atol=0.002)


def test_two_trait_2pl_matches_mirt(reference):
    folder, expected = reference("sim_2d_2pl")
    assert_matches(simstudy.fit(folder / "responses.csv", "2pl", key=[1] * 6 + [2] * 6, traits=2), expected, "ad")


def test_mcmo_matches_mirt(reference):
    folder, expected = reference("sim_mcmo")
    fit = simstudy.fit(folder / "responses.csv", "mcmo", key=[3] * 12)
    assert_matches(fit, expected, ["a0", "a1", "a2", "c0", "c1", "c2", "e1", "e2"])


def test_nested_logit_matches_mirt(reference):
    folder, expected = reference("sat12_2plnrm")
    fit = simstudy.fit(pd.read_csv(folder / "responses.csv") + 1, "nlm", key=[key + 1 for key in expected["key"]])
    ours = fit.parameters["estimate"].to_numpy().reshape(-1, 10)
    ours = np.hstack([ours[:, :2], ours[:, 3:6] - ours[:, 2:3], ours[:, 7:] - ours[:, 6:7]])
    theirs, se = (np.array([list(item[what].values()) for item in expected["items"]]) for what in ("params", OBSERVED))
    assert fit.log_likelihood == pytest.approx(expected["loglik"], abs=0.005)
    assert (abs(ours - theirs) < np.where(se > 1, 0.01 * se, 0.002)).all()
    assert_allclose(fit.parameters["se"].to_numpy().reshape(-1, 10)[:, :2], se[:, :2], rtol=0.01)
    assert_allclose(fit.scores["theta"][:10], expected["eap_first10"]["theta"], atol=0.002)


@pytest.mark.parametrize(("item_type", "allowed"), [("mtf", 0.15), ("cms", 0.2)])
def test_mrm_ld_matches_stan(item_type, allowed, reference):
    folder, expected = reference(f"sim_mrm_ld_{item_type}")
    fit = simstudy.fit(folder / "responses.csv", "mrm-ld", key=folder / "key.csv", item_type=item_type)
    assert fit.converged
    for name, rows in fit.parameters.groupby("parameter"):
        mean, sd = (np.ravel(expected[name.replace("_", "")][what]) for what in ("mean", "sd"))
        assert (abs(rows["estimate"] - mean) < allowed * sd).all()
        assert_allclose(rows["se"], sd, rtol=0.15)
    assert_allclose(fit.scores["theta"][:20], expected["theta_first20"]["mean"], atol=0.03)
    assert_allclose(fit.score_errors["theta"][:20], expected["theta_first20"]["sd"], rtol=0.06)


@pytest.mark.parametrize("keying", ["mixed", "same"])
def test_mgppm_matches_a_separate_program(keying, reference):
    folder, expected = reference(f"sim_mgppm_{keying}")
    fit = simstudy.fit(folder / "responses.csv", "mgppm", key=folder / "key.csv", scores="map")
    free = fit.parameters[fit.parameters["flag"] != "fixed"]
    theirs, se = ([value for item in expected["items"] for value in item[what].values()] for what in ("params", "se"))
    theirs += list(np.array(expected["correlation"])[np.triu_indices(5, 1)])
    se += expected["correlation_se_upper_triangle"]
    assert fit.converged
    assert fit.log_likelihood == pytest.approx(expected["loglik"], abs=0.5)
    assert (abs(free["estimate"] - theirs) < 0.15 * np.array(se)).all()
    # The reference's errors come from the sample's own cross-product, which inflates them by this factor.
    assert_allclose(free["se"], np.array(se) * np.sqrt(1 - 110 / 1000), rtol=0.2)
    assert np.median(free["se"] / se) == pytest.approx(np.sqrt(1 - 110 / 1000), abs=0.02)
    assert_allclose(fit.scores[:10], expected["map_first10"], atol=0.02)


def test_tirt_matches_lavaan(reference):
    folder, expected = reference("lavaan_tirt")
    fit = simstudy.fit(folder / "responses.csv", "tirt", key=folder / "key.csv")

    def flat(found):
        return [value for item in found["items"] for values in item.values() for value in values] + found["correlation"]

    assert_allclose(fit.parameters["estimate"], flat(expected), atol=0.002)
    assert_allclose(fit.parameters["se"].fillna(0), flat(expected["se"]), rtol=0.005)


def test_fit_statistics_match_mirt(reference):
    folder, expected = reference("lsat7_2pl")
    fit, theirs = simstudy.fit(folder / "responses.csv", "2pl"), expected["fit"]
    for name, wanted in {
        "m2": theirs["M2"]["M2"],
        "m2_df": theirs["M2"]["df"],
        "m2star_p": theirs["M2"]["p"],
        "rmsea": theirs["M2"]["RMSEA"],
        "srmsr": theirs["M2"]["SRMSR"],
        "s_x2": theirs["S_X2"]["statistic"],
        "s_x2_p": theirs["S_X2"]["p"],
    }.items():
        assert_allclose(fit.statistic(name), wanted, rtol=0.003)
    assert_allclose(fit.statistic("zh_person")[:10], theirs["Zh_first10"]["values"], atol=0.002)
    assert_allclose(fit.statistic("ld_x2"), np.array(theirs["LD_X2"]["matrix"], float), atol=0.002)


def test_loo_counts_a_person_whose_likelihood_is_the_same_in_every_draw():
    heights = np.random.default_rng(0).normal(-8, 0.2, (20, 400))
    with_one_more = psis_loo(np.vstack([heights, np.full(400, -3.0)]))
    assert with_one_more["loo"] == pytest.approx(psis_loo(heights)["loo"] + 6)


def test_criteria_and_mixing_match_loo_and_posterior(reference):
    expected = reference("loo")[1]
    heights = np.array(expected["heights"])
    for name, value in (waic(heights) | psis_loo(heights)).items():
        assert value == pytest.approx(expected[name], rel=1e-5)
    rhat, ess = rhat_and_ess(np.array(expected["chains"]).transpose(1, 2, 0))
    assert_allclose(rhat, expected["rhat"], rtol=1e-4)
    assert_allclose(ess, expected["ess"], rtol=1e-4)
