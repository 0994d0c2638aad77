"""The engines for several traits and for posteriors, against brute force and against one another."""

from itertools import product
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit, log_expit, logsumexp, softmax

import simstudy
from simstudy.estimate import marginal
from simstudy.estimate.on_points import OnPoints

NODES = np.linspace(-7, 7, 141)
LOG_WEIGHTS = -(NODES**2) / 2 - logsumexp(-(NODES**2) / 2)


def values_of(fit, name):
    return fit.parameters.loc[fit.parameters["parameter"] == name, "estimate"].to_numpy()


@pytest.mark.parametrize("item_type", ["mtf", "cms", "select-n"])
def test_mrm_ld_likelihood_matches_brute_force(item_type):
    """With missing responses, and dependence up to 2.5."""
    conditions = {"N": 600, "J": 4, "options": 5, "keyed": 2, "a_star": [0.3, 1, 2.5, 2.5], "omission_rate": 0.1}
    data = simstudy.generate(model="mrm-ld", item_type=item_type, **conditions)
    fit = simstudy.fit(data.responses, "mrm-ld", key=data.key, method="mml", se=False)
    a, d, a_star = values_of(fit, "a").reshape(4, 5), values_of(fit, "d").reshape(4, 5), values_of(fit, "a_star")
    counts = {"mtf": range(6), "cms": range(1, 6), "select-n": [2]}[item_type]
    patterns = np.array([pattern for pattern in product((0, 1), repeat=5) if sum(pattern) in counts])
    signs, heights = 2 * data.key.iloc[:, -5:].to_numpy(int) - 1, np.tile(LOG_WEIGHTS, (600, 1))
    for item, chosen in enumerate(data.responses.to_numpy(float).reshape(600, 4, 5).swapaxes(0, 1)):
        logits = a[item] * NODES[:, None, None] + d[item] + signs[item] * a_star[item] * NODES[:, None]
        table = np.exp(LOG_WEIGHTS) @ softmax(logits @ patterns.T, axis=2)
        heights += (chosen[:, None] == patterns).all(axis=2) @ np.log(table).T
    assert a_star.max() > 2
    assert fit.log_likelihood == pytest.approx(logsumexp(heights, axis=1).sum(), abs=0.01)


def test_items_with_fifteen_options_are_recovered():
    data = simstudy.generate(model="mrm-ld", N=2000, J=3, options=15, a_star=0.5)
    fit = simstudy.fit(data.responses, "mrm-ld", key=data.key, method="mml")
    assert fit.converged
    assert abs((fit.parameters["estimate"] - data.parameters["true"]) / fit.parameters["se"]).max() < 4


def test_posterior_means_and_criteria_match_brute_force():
    """The 1PL on three items has four parameters, few enough to integrate on a grid."""
    y = simstudy.generate(model="1pl", N=60, J=3, a=1.3).responses.to_numpy()
    priors = {"a": {"dist": "lognormal", "sdlog": 0.5}, "d": {"dist": "normal", "sd": 1}}
    fit = simstudy.fit(y, "1pl", method="bayes", priors=priors, draws=4000)

    patterns, person = np.unique(y, axis=0, return_inverse=True)
    person = person.ravel()  # NumPy 2.0.0 gives a column.
    nodes, weights = NODES[::5], softmax(LOG_WEIGHTS[::5])
    points = np.array(list(product(np.linspace(-2, 2, 17), *[np.linspace(-2.6, 2.6, 19)] * 3)))
    values = np.column_stack([np.exp(points[:, 0]), points[:, 1:]])
    logits = values[:, :1, None] * nodes + values[:, 1:, None]
    logs = patterns @ log_expit(logits) + (1 - patterns) @ log_expit(-logits)
    likelihood = np.exp(logs) @ weights
    posterior = softmax(np.log(likelihood) @ np.bincount(person) - points**2 @ [2, 0.5, 0.5, 0.5])
    mean, given = posterior @ values, np.exp(logs) * weights / likelihood[..., None]
    sd, theta = np.sqrt(posterior @ (values - mean) ** 2), (posterior @ (given @ nodes))[person]

    ours = fit.parameters.iloc[[0, 1, 3, 5]]
    assert (abs(ours["estimate"] - mean) < 0.04 * sd).all()
    assert_allclose(ours["se"], sd, rtol=0.04)
    assert_allclose(fit.scores["theta"], theta, atol=0.02)
    assert_allclose(fit.score_errors["theta"] ** 2, (posterior @ (given @ nodes**2))[person] - theta**2, rtol=0.05)

    penalty = posterior @ np.log(likelihood) ** 2 - (posterior @ np.log(likelihood)) ** 2
    assert fit.statistic("waic") == pytest.approx(-2 * (np.log(posterior @ likelihood) - penalty)[person].sum(), abs=1)
    assert fit.statistic("loo") == pytest.approx(2 * np.log(posterior @ (1 / likelihood))[person].sum(), abs=1)
    deviance = -2 * (posterior @ (given * logs).sum(axis=2))[person].sum()
    at_means = -2 * np.log(expit((2 * y - 1) * (mean[0] * theta[:, None] + mean[1:]))).sum()
    assert fit.statistic("dic") == pytest.approx(2 * deviance - at_means, abs=2)


def test_the_sampler_runs_longer_when_it_must_and_says_when_that_fails():
    y = simstudy.generate(model="2pl", N=200, J=6).responses
    longer = simstudy.fit(y, "2pl", method="bayes", ess=800)
    assert longer.converged
    assert longer.statistic("ess") > 800
    stopped = simstudy.fit(y, "2pl", method="bayes", ess=5000, max_draws=800)
    assert stopped.status == "not-converged"
    assert "ESS" in stopped.message


@pytest.mark.parametrize(("method", "settings", "allowed"), [("mml", {}, 0.05), ("bayes", {"draws": 3000}, 0.15)])
@pytest.mark.parametrize("conditions", [{"model": "grm", "options": 3}, {"model": "mgppm", "item_type": "graded"}])
def test_two_traits_give_one_answer_on_the_grid_and_on_adaptive_points(
    conditions, method, settings, allowed, monkeypatch
):
    data = simstudy.generate(**conditions, traits=2, N=400, J=8, omission_rate=0.05)
    fit = simstudy.fit(data.responses, conditions["model"], key=data.key, traits=2, method=method, **settings)
    grid = fit.result.estimates
    monkeypatch.setattr(marginal, "INTEGRATORS", (OnPoints,))
    other = fit.settings.estimate(fit.data)
    assert other.log_likelihood == pytest.approx(fit.log_likelihood, abs=0.3)
    assert (abs(other.estimates.values - grid.values) < allowed * grid.se).all()
    assert_allclose(other.estimates.se, grid.se, rtol=0.15)
    assert_allclose(other.scores.estimate, fit.scores, atol=0.05)
    assert_allclose(other.scores.se, fit.score_errors, rtol=0.1)


def test_tirt_is_recovered_from_best_and_worst_choices():
    data = simstudy.generate(model="tirt", traits=4, options=4, item_type="mole", N=2500, J=4, a=1)
    fit = simstudy.fit(data.responses, "tirt", key=data.key)
    errors = (fit.parameters["estimate"] - data.parameters["true"]).groupby(data.parameters["parameter"])
    assert fit.converged
    assert errors.apply(lambda own: np.sqrt((own**2).mean()))[["a", "b", "correlation"]].max() < 0.15


@pytest.mark.parametrize(
    ("model", "settings", "reason"),
    [
        ("2pl", {"key": [1, 1, 1, 1, 1, 2], "traits": 2}, "cannot identify trait 2"),
        ("2pl", {"key": [[1, 2]] * 6, "traits": 2}, "cannot identify trait 1"),
    ],
)
def test_a_design_that_cannot_identify_a_trait_is_refused(model, settings, reason):
    with pytest.raises(simstudy.InputError, match=reason):
        simstudy.fit(simstudy.generate(model="2pl", N=100, J=6).responses, model, **settings)


def test_models_that_the_data_or_constraints_cannot_identify_say_so():
    y = simstudy.generate(model="mcmo", N=300, J=8).responses
    with pytest.raises(simstudy.InputError, match="not identified"):
        simstudy.fit(y.replace(0, 1), "nrm-2d", correlation="free")
    fit = simstudy.fit(y.replace(0, 1), "mcmo", key=[3] * 8)
    assert fit.status == "degenerate"
    assert "no response is an omission" in fit.message


def test_draws_stay_in_one_mirror_image_while_a_correlation_crosses_zero():
    data = simstudy.generate(
        model="nlm-2d", N=600, J=8, correlation=0, **{"lambda": {"each": [[-1.5, -0.5, 0.5, 1.5]]}}
    )
    fit = simstudy.fit(data.responses, "nlm-2d", key=data.key, method="bayes")
    estimates = fit.result.estimates
    draws, slopes = estimates.posterior.draws, estimates.labels.name == "lambda"
    assert draws[:, -1].min() < 0 < draws[:, -1].max()
    assert (draws[:, slopes] @ estimates.values[slopes] > 0).all()


def test_two_traits_that_merge_at_a_lower_peak_are_parted():
    items = Path(__file__).parents[2] / "studies" / "sequential-choice" / "items"
    truth = dict.fromkeys(["a", "d", "lambda", "zeta"], {"file": str(items / "nlm-2d.csv")})  # noqa: RUF024
    key = {"file": str(items / "table-8.csv")}
    data = simstudy.generate(model="nlm-2d", N=5848, options=5, key=key, correlation=0.124, replication=46, **truth)
    free, nested = (simstudy.fit(data.responses, "nlm-2d", key=data.key, correlation=own) for own in ("free", 0))
    assert free.log_likelihood >= nested.log_likelihood
