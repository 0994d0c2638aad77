"""Tests on a natural limit hold their level, and the truth tells false positives from power."""

import numpy as np
import pytest
from scipy import optimize, stats
from summaries import row

import simstudy
from simstudy.diagnose.limits import limit_p_values
from simstudy.metrics.misfit import misfit

NODES = np.linspace(-6, 6, 61)


def log_likelihood_3pl(values, responses):
    a, d, g = values.reshape(-1, 3).T[..., None]
    right = g + (1 - g) * stats.logistic.cdf(a * NODES + d)
    given_theta = np.exp(responses @ np.log(right) + (1 - responses) @ np.log(1 - right + 1e-300))
    return np.log(given_theta @ stats.norm.pdf(NODES) / stats.norm.pdf(NODES).sum()).sum()


def profile(values, responses, position, held):
    bounds = [(-10, 10), (-30, 30), (0, 0.9)] * responses.shape[1]
    bounds[position] = (held, held)
    return -optimize.minimize(lambda x: -log_likelihood_3pl(x, responses), values, bounds=bounds, tol=1e-11).fun


def test_tests_and_intervals_on_a_limit_match_the_profile_likelihood():
    responses = simstudy.generate(model="2pl", N=1500, J=5, a=1.8, d={"each": [-1, -0.5, 0]}, seed=3).responses
    fit = simstudy.fit(responses, "3pl")
    estimates, responses = fit.result.estimates, np.asarray(responses, float)
    values, guessing = estimates.values, np.arange(2, 15, 3)
    p_values = limit_p_values(estimates, fit.data, fit.settings.method, 0.0)
    peak = log_likelihood_3pl(values, responses)
    inside, limited = guessing[values[guessing].argmax()], guessing[values[guessing].argmin()]
    assert values[inside] > 0.01 and values[limited] == 0 and p_values[limited] == 1
    ratio = 2 * (peak - profile(values, responses, inside, 0.0))
    assert p_values[inside] == pytest.approx(stats.chi2.sf(ratio, 1) / 2, abs=0.003)
    assert np.isnan(np.delete(p_values, guessing)).all()
    assert 2 * (peak - profile(values, responses, limited, 1.96 * estimates.se[limited])) == pytest.approx(
        3.84, rel=0.5
    )


@pytest.mark.parametrize(
    "gaps", [{}, {"omission_rate": 0.15}, {"booklets": 3}], ids=["complete", "missing", "booklets"]
)
def test_a_test_of_no_guessing_holds_its_level_over_all_estimates(run, gaps):
    metrics = [{"metric": ["false_positive_rate", "coverage"], "parameter": "g"}]
    results = run({"model": "2pl", "N": 2000, "J": 15} | gaps, 25, fit="3pl", metrics=metrics)
    found = row(results, metric="false_positive_rate")
    assert 0.015 < found["value"] < 0.07 and found["n_dropped"] == 0
    guessing = results.estimates.query("parameter == 'g' and flag == ''")
    assert (guessing["estimate"] == 0).mean() > 0.3 and guessing["se"].notna().all()


def test_a_test_of_no_dependence_holds_its_level_and_has_power(run):
    conditions = {"model": "mrm-ld", "N": 500, "J": 10, "options": 4, "a_star": {"each": [0, 0, 0, 0, 1]}}
    metrics = [{"metric": ["false_positive_rate", "power"], "parameter": "a_star"}]
    results = run(conditions, 25, fit={"method": "mml"}, metrics=metrics)
    assert row(results, metric="false_positive_rate")["value"] < 0.08 and row(results, metric="power")["value"] > 0.9


def test_a_limit_that_a_prior_excludes_is_not_tested(run):
    fits = [{"method": "bayes", "label": "bayes"}, {"priors": {"g": {"dist": "beta", "shape1": 5, "shape2": 17}}}]
    metrics = [{"metric": ["false_positive_rate", "coverage"], "parameter": "g"}]
    results = run({"model": "2pl", "N": 200, "J": 5}, 1, fit=[fit | {"model": "3pl"} for fit in fits], metrics=metrics)
    rates = results.summary.query("metric == 'false_positive_rate'")
    assert rates["value"].isna().all() and rates["note"].str.contains("on its limit").all()
    assert "no posterior interval" in row(results, fit="bayes", metric="coverage")["note"]


def test_the_truth_decides_which_items_count_as_false_positives(run):
    conditions = {"model": "3pl", "N": 1000, "J": 10, "a": 2.5, "d": {"each": [0, -3], "counts": [9, 1]}}
    conditions["g"] = {"each": [0, 0.3], "counts": [9, 1]}
    metrics = [{"metric": ["false_positive_rate", "power"], "test": test} for test in ("s_x2", "m2")]
    metrics += [{"metric": "rejection_rate", "test": "s_x2", "by": "item"}]
    results = run(conditions, 20, fit="2pl", metrics=metrics)
    by_item = results.summary.query("metric == 'rejection_rate'")["value"].to_numpy()
    size, power = (row(results, metric=name, detail="test=s_x2")["value"] for name in ("false_positive_rate", "power"))
    assert (size, power) == pytest.approx((by_item[:9].mean(), by_item[9])) and power > 3 * size
    assert "is false" in row(results, metric="false_positive_rate", detail="test=m2")["note"]


def test_after_a_users_step_the_truth_cannot_decide(run):
    def flip(responses):
        return np.where(np.arange(len(responses))[:, None] < 20, 1 - responses, responses)

    results = run({"model": "2pl", "N": 200, "J": 6, "step": flip}, 2, metrics=[{"metric": "power", "test": "m2"}])
    assert "use rejection_rate" in row(results, metric="power")["note"]


SKEWED = {"dist": "skew-normal", "shape": 5}
MISFITS = [
    ({"model": "2pl"}, "3pl", 0, 0),
    ({"model": "2pl"}, "nrm", 0, 0),
    ({"model": "2pl"}, "1pl", 10, 1),
    ({"model": "2pl", "a": 1.3}, "1pl", 0, 0),
    ({"model": "2pl", "theta": {"dist": "normal", "mean": 1, "sd": 2}}, "2pl", 0, 0),
    ({"model": "2pl", "theta": SKEWED}, "2pl", 0, 1),
    ({"model": "2pl", "traits": 2}, {"model": "2pl", "traits": 1}, 10, 1),
    ({"model": "2pl", "traits": 2}, {"correlation": 0}, 0, 1),
    ({"model": "2pl", "traits": 3}, "generating", 0, 0),
    ({"model": "2pl", "local_dependence": 1, "testlets": {"each": [1, 0], "counts": [3, 7]}}, "2pl", 3, 1),
    ({"model": "2pl", "careless": 0.1}, "2pl", 10, 1),
    ({"model": "2pl", "omission_rate": 0.2}, "2pl", 0, 0),
    ({"model": "3pl"}, "2pl", 10, 1),
    ({"model": "2.5pl"}, "3pl", 0, 0),
    ({"model": "grm"}, "gpcm", 10, 1),
    ({"model": "gpcm"}, "nrm", 0, 0),
    ({"model": "nrm"}, "gpcm", 10, 1),
    ({"model": "nlm"}, {"model": "2pl", "scoring": "dichotomous"}, 0, 0),
    ({"model": "nlm"}, "nlm-2d", 0, 0),
    ({"model": "sirt-mm", "gammas": 1}, {"model": "2.5pl", "scoring": "first-attempt"}, 0, 0),
    ({"model": "sirt-mm", "gammas": 1}, {"gammas": 0}, 10, 1),
    ({"model": "mrm", "options": 3}, {"model": "mrm-ld", "method": "mml"}, 0, 0),
    ({"model": "mrm-ld", "options": 3}, {"model": "mrm", "method": "mml"}, 10, 1),
    ({"model": "b-mirt"}, "generating", 0, 0),
]


@pytest.mark.parametrize(("conditions", "fit", "items", "whole"), MISFITS, ids=[f"{c}-{f}" for c, f, *_ in MISFITS])
def test_a_model_misfits_only_where_it_cannot_take_the_true_curves(conditions, fit, items, whole):
    cell = simstudy.Study.read({"conditions": conditions | {"N": 400, "J": 10}, "fit": fit}).cells[0]
    condition, fit = cell.condition, cell.fits[0].fit
    sample = condition.draw(1)
    coding = fit.coding(sample.data.items)
    result = fit.estimate(condition.scored(sample, coding))
    false = misfit(sample, condition, result.estimates, coding)
    assert (false["items"].sum(), false["fit"]) == (items, whole)
