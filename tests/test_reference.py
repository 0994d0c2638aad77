"""Default fits against other programs' answers."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import simstudy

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
