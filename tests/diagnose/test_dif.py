"""Tests of DIF, against R's answers, full refits and the definitions."""

import json
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, special, stats

from simstudy.data import Dataset
from simstudy.diagnose.context import Undefined
from simstudy.diagnose.dif.matching import Matching
from simstudy.diagnose.dif.procedure import adjusted
from simstudy.diagnose.dif.statistics import DifTests
from simstudy.distributions import Normal
from simstudy.estimate.constraints import Constraints, Selection
from simstudy.estimate.marginal import MarginalML
from simstudy.estimate.priors import Prior
from simstudy.model import MODELS
from simstudy.model.bound import bind
from tests.estimate.test_parameter_table import two_groups

REFERENCE = Path(__file__).parent.parent / "reference"
FOUR_ANCHORS = Constraints(anchors=(1, 2, 3, 4))


@cache
def case(name):
    table = np.loadtxt(REFERENCE / name / "responses.csv", np.int32, delimiter=",", skiprows=1)
    responses, groups = np.ascontiguousarray(table[:, 1:]), table[:, 0] - 1
    items = (MODELS["grm"]().item(options=int(responses.max()) + 1),) * responses.shape[1]
    data = Dataset(responses, items, groups=groups, group_names=tuple("ABC"[: groups.max() + 1]))
    return data, json.loads((REFERENCE / name / "expected.json").read_text())


def fitted(data, model="2pl", constraints=None, method=None):
    model = MODELS[model]() if isinstance(model, str) else model
    table = (constraints or Constraints()).table(bind(model, data.items), data.group_count, data.forms)
    return (method or MarginalML()).fit(table, data)


def dif_tests(data, model="2pl", constraints=None, method=None):
    return DifTests(fitted(data, model, constraints, method), data, method or MarginalML())


def with_gaps(data, missing):
    return replace(data, stored=np.where(missing, -1, data.responses).astype(np.int32))


@pytest.mark.parametrize(("key", "constraints"), [("all_others_as_anchor", None), ("anchors_1_to_4", FOUR_ANCHORS)])
def test_likelihood_ratio_and_wald_match_mirt(key, constraints):
    data, expected = case("sim_dif")
    expected, fit = expected[key]["items"], dif_tests(data, constraints=constraints)
    studied = np.array(expected["item"]) - 1
    found = fit.likelihood_ratio() | fit.wald()
    assert_allclose(found["dif_lr"][studied], expected["lr"], atol=0.005)
    assert_allclose(found["dif_wald"][studied], expected["wald"], rtol=0.005, atol=0.002)
    assert (found["dif_lr_df"][studied] == 2).all()
    assert_allclose(found["dif_lr_p"][studied], stats.chi2.sf(expected["lr"], 2), rtol=0.003)
    assert np.isnan(np.delete(found["dif_lr_p"], studied)).all()


@pytest.mark.parametrize(
    ("key", "sibtest_key", "constraints"),
    [("total_score", "all_others", None), ("anchors_plus_studied", "anchors_1_to_4", FOUR_ANCHORS)],
)
def test_the_observed_score_tests_match_r(key, sibtest_key, constraints):
    data, expected = case("sim_dif")
    in_r, fit = expected["observed_score"][key] | expected["sibtest"][sibtest_key], dif_tests(data, "2pl", constraints)
    found = fit.mantel_haenszel() | fit.logistic() | fit.sibtest()
    pairs = {
        "mh_chisq": found["dif_mh"],
        "mh_delta": found["dif_mh_delta"],
        "mh_se_log_odds_ratio": found["dif_mh_delta_se"] / 2.35,
        "logistic_both": found["dif_logistic"],
        "logistic_nagelkerke_gain": found["dif_logistic_r2"],
        "logistic_uniform": fit.logistic(("d",))["dif_logistic"],
        "logistic_nonuniform": fit.logistic(("a",))["dif_logistic"],
        "chisq": found["dif_sibtest"],
        "beta": found["dif_sibtest_beta"],
        "se": found["dif_sibtest_beta_se"],
    }
    for name, ours in pairs.items():
        assert_allclose(ours[np.array(in_r["item"]) - 1], in_r[name], rtol=1e-6, atol=1e-7, err_msg=name)


def test_the_size_of_dif_is_that_of_mirts_estimates():
    data, expected = case("sim_dif")
    row = {name: np.array(column)[:, None] for name, column in expected["all_others_as_anchor"]["items"].items()}
    theta = row["focal_mean"] + np.sqrt(row["focal_variance"]) * special.ndtri((np.arange(4000) + 0.5) / 4000)
    gaps = np.subtract(*(special.expit(row[f"a_{of}"] * theta + row[f"d_{of}"]) for of in ("reference", "focal")))
    found = dif_tests(data).sizes()
    assert_allclose(found["dif_signed"], gaps.mean(axis=1), atol=3e-4)
    assert_allclose(found["dif_unsigned"], np.abs(gaps).mean(axis=1), atol=1e-3)


def refitted(data, model, item, parameters=(), base=None):
    """Return LR, Wald and df from two fits that start afresh."""
    larger = (base or Constraints()).freeing(Selection((), (item + 1,)))
    above, below = (fitted(data, model, each) for each in (larger, larger.equating(Selection(parameters, (item + 1,)))))
    estimates = above.estimates
    labels = estimates.bound_model.labels
    chosen = np.eye(len(labels.item))[(labels.item == item) & np.isin(labels.name, parameters or labels.name)]
    contrasts = np.kron(np.diff(np.eye(data.group_count), axis=0), chosen)
    gaps = contrasts @ estimates.values
    wald = gaps @ np.linalg.pinv(contrasts @ estimates.covariance @ contrasts.T, rcond=1e-8) @ gaps
    return 2 * (above.log_likelihood - below.log_likelihood), wald, above.n_parameters - below.n_parameters


@pytest.mark.parametrize("parameters", [(), ("a",), ("d",)])
def test_three_graded_groups_with_gaps_match_full_refits(parameters):
    """The reference group lacks item 2, and only one group has item 3."""
    data, expected = case("sim_groups_grm")
    assert fitted(data, "grm").log_likelihood == pytest.approx(expected["log_likelihood"], abs=0.005)
    missing = np.random.default_rng(1).random(data.responses.shape) < 0.15
    missing[data.groups == 0, 1] = missing[data.groups != 1, 2] = True
    data = with_gaps(data, missing)
    fit = dif_tests(data, "grm")
    found = fit.likelihood_ratio(parameters) | fit.wald(parameters)
    for item in (0, 1):
        ours = [found[name][item] for name in ("dif_lr", "dif_wald", "dif_lr_df")]
        assert_allclose(ours, refitted(data, "grm", item, parameters), rtol=0.01, atol=0.01)
    assert found["dif_lr_df"][0] == 2 * found["dif_lr_df"][1]
    assert np.isnan(found["dif_lr"][2])


@pytest.mark.parametrize(
    "conditions",
    [{"model": "1pl"}, {"model": "rasch"}, {"model": "rsm"}, {"model": "nrm"}, {"model": "2pl", "traits": 2}],
    ids=str,
)
def test_other_models_match_full_refits(conditions):
    sample, data = two_groups(400, items=8, **conditions)
    found = dif_tests(data, sample.bound_model.model).likelihood_ratio()
    expected = refitted(data, sample.bound_model.model, 3)
    assert_allclose([found["dif_lr"][3], found["dif_lr_df"][3]], expected[::2], atol=0.02)


def test_a_category_that_one_group_never_used_leaves_the_likelihood_ratio_and_blanks_wald():
    data = case("sim_groups_grm")[0]
    responses = data.responses.copy()
    responses[(data.groups == 1) & (responses[:, 0] == 1), 0] = 0
    data = replace(data, stored=responses)
    fit = dif_tests(data, "grm")
    assert fit.likelihood_ratio()["dif_lr"][0] == pytest.approx(refitted(data, "grm", 0)[0], abs=0.02)
    assert np.isnan(fit.wald()["dif_wald"]).tolist() == [True] + [False] * 7


def test_both_fits_of_a_test_have_the_same_priors():
    """Counted once in one fit and twice in the other, a prior's height would enter every statistic."""
    data, expected = case("sim_dif")
    weak = MarginalML((Prior("d", Normal(0.0, 30.0)),))
    found = dif_tests(data, method=weak).likelihood_ratio()["dif_lr"]
    assert_allclose(found, expected["all_others_as_anchor"]["items"]["lr"], atol=0.005)


def test_guessing_is_tested_only_by_name():
    fit = dif_tests(case("sim_dif")[0], "3pl", method=MarginalML((Prior("g", Normal(0.1, 0.05)),)))
    assert [fit.likelihood_ratio(names)["dif_lr_df"][0] for names in [(), ("a", "d", "g")]] == [2, 3]


def test_the_only_item_that_links_two_groups_is_not_tested():
    data = case("sim_dif")[0]
    missing = np.where(data.groups[:, None] == 0, np.arange(10) > 4, np.arange(10) < 4)
    with pytest.raises(Undefined, match="no item could be tested"):
        dif_tests(with_gaps(data, missing)).likelihood_ratio()


def test_purification_ends_at_the_tests_with_the_clean_items_as_anchors():
    data = case("sim_dif")[0]
    fit, clean = dif_tests(data), dif_tests(data, constraints=Constraints(anchors=(1, 2, 3, 4, 5, 6, 8, 10)))
    found = fit.likelihood_ratio(purify=True)
    assert np.flatnonzero(found["dif_lr_p"] < 0.05).tolist() == [6, 8]
    assert_allclose(found["dif_lr"][[6, 8]], clean.likelihood_ratio()["dif_lr"][[6, 8]], atol=0.005)
    base = Constraints().freeing(Selection((), (7, 9)))
    assert found["dif_lr"][0] == pytest.approx(refitted(data, "2pl", 0, base=base)[0], abs=0.005)
    by_scores = fit.logistic(purify=True)["dif_logistic"]
    assert_allclose(by_scores[[6, 8]], clean.logistic()["dif_logistic"][[6, 8]])
    with pytest.raises(Undefined, match="purify chooses the anchors"):
        clean.likelihood_ratio(purify=True)


def test_adjustments_count_only_the_items_that_were_tested():
    p = np.array([0.01, np.nan, 0.04, 0.03, 0.5])
    assert_allclose(adjusted(p, "bonferroni"), [0.04, np.nan, 0.16, 0.12, 1])
    assert_allclose(adjusted(p, "holm"), [0.04, np.nan, 0.09, 0.09, 0.5])
    assert_allclose(np.delete(adjusted(p, "bh"), 1), stats.false_discovery_control(np.delete(p, 1)))


def test_mantels_test_of_three_groups_has_the_moments_of_permutations():
    data, rng = case("sim_groups_grm")[0], np.random.default_rng(1)
    strata = [np.flatnonzero(data.responses.sum(axis=1) == total) for total in range(25)]
    focal = np.eye(3)[data.groups][:, 1:]
    shuffled = sum(rng.permuted(np.tile(data.responses[rows, 5], (8000, 1)), axis=1) @ focal[rows] for rows in strata)
    excess = data.responses[:, 5] @ focal - shuffled.mean(axis=0)
    found = dif_tests(data, "grm").mantel_haenszel()
    assert found["dif_mh"][5] == pytest.approx(excess @ np.linalg.solve(np.cov(shuffled.T), excess), rel=0.06)
    assert found["dif_mh_df"][5] == 2


def test_the_cumulative_regression_reaches_the_maximum_of_its_definition():
    data = case("sim_groups_grm")[0]
    score, focal, chosen = stats.zscore(data.responses.sum(axis=1))[:, None], np.eye(3)[data.groups][:, 1:], 0

    def deviance(predictors):
        def at(x):
            above = special.expit(
                np.r_[np.inf, x[0] - np.cumsum(np.r_[0, np.exp(x[1:3])]), -np.inf] + predictors @ x[3:, None]
            )
            return -2 * np.log(np.take_along_axis(-np.diff(above), data.responses[:, [chosen]], axis=1)).sum()

        return optimize.minimize(at, np.zeros(3 + predictors.shape[1]), method="L-BFGS-B", tol=1e-12).fun

    found = dif_tests(data, "grm").logistic()
    expected = deviance(score) - deviance(np.hstack([score, focal, focal * score]))
    assert (found["dif_logistic"][chosen], found["dif_logistic_df"][chosen]) == pytest.approx((expected, 4), abs=1e-3)


def test_a_reverse_keyed_item_counts_in_reverse_in_the_matching_score():
    data = case("sim_groups_grm")[0]
    reverse = replace(data, stored=np.where(np.arange(8) < 2, 3 - data.responses, data.responses).astype(np.int32))
    before, after = (dif_tests(each, "grm").mantel_haenszel() for each in (data, reverse))
    assert_allclose(after["dif_mh"], before["dif_mh"])
    assert_allclose(after["dif_mh_delta"], before["dif_mh_delta"] * np.where(np.arange(8) < 2, -1, 1))


def test_a_sum_over_the_easy_items_is_equated_to_the_whole_test():
    _, data = two_groups(2000, items=20, model="1pl", d={"each": np.linspace(-2, 2, 20).tolist()})
    lacks = (np.arange(4000) < 1000)[:, None] & (np.arange(20) < 8)
    sums = Matching(with_gaps(data, lacks)).sums(np.ones(20, bool))[:1000]
    complete = data.responses[:1000].sum(axis=1)
    assert abs(np.mean(sums - complete)) < 0.5
    assert np.mean(data.responses[:1000, 8:].mean(axis=1) * 20 - complete) > 2.5
