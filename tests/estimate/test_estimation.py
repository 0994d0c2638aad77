import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import minimize, minimize_scalar
from scipy.special import expit, logsumexp
from scipy.stats import beta, lognorm

import simstudy
from simstudy.estimate.patterns import Patterns
from simstudy.model import MODELS
from simstudy.model.bound import bind
from simstudy.model.formats import ORDERED
from simstudy.model.items import Item

NODES = np.linspace(-9, 9, 1201)
LOG_WEIGHTS = -(NODES**2) / 2 - logsumexp(-(NODES**2) / 2)


def log_likelihood(y, a, d, g=0.0):
    """The marginal likelihood of logistic items, by brute force."""
    logits = np.reshape(a, (-1, 1)) * NODES + np.reshape(d, (-1, 1))
    g = np.reshape(g, (-1, 1))
    right, wrong = np.log(g + (1 - g) * expit(logits)), np.log((1 - g) * expit(-logits))
    return logsumexp((y == 1) @ right + (y == 0) @ wrong + LOG_WEIGHTS, axis=1).sum()


def column(fit, name, what="estimate"):
    return fit.parameters.loc[fit.parameters["parameter"] == name, what].to_numpy()


@pytest.mark.parametrize("persons", [3, 300, 5000])
def test_expected_counts_match_their_definition(persons):
    rng = np.random.default_rng(persons)
    categories = rng.integers(2, 6, 40)
    bound_model = bind(MODELS["grm"](), tuple(Item(ORDERED, int(count)) for count in categories))
    responses = rng.integers(-(np.arange(40) % 2), categories, (persons, 40)).astype(np.int32)
    patterns = Patterns(bound_model, responses)
    table, weights = rng.uniform(0.1, 1, (patterns.rows.count, 24)), rng.dirichlet(np.ones(24))
    chosen = (
        responses[:, patterns.rows.item] == np.arange(patterns.rows.count) - patterns.rows.first[patterns.rows.item]
    )
    joint = np.exp(chosen @ np.log(table)) * weights
    for _ in range(2):
        total, counts = patterns.expected_counts(table, weights)
        assert total == pytest.approx(np.log(joint.sum(axis=1)).sum(), rel=1e-12)
        assert_allclose(counts, chosen.T @ (joint / joint.sum(axis=1, keepdims=True)), rtol=1e-9, atol=1e-9)


@pytest.mark.parametrize("conditions", [{"J": 500}, {"J": 2000, "N": 200}, {"J": 30, "a": 6}])
def test_long_and_steep_tests_are_integrated_accurately(conditions):
    y = simstudy.generate(model="2pl", **{"N": 500} | conditions).responses.to_numpy()
    fit = simstudy.fit(y, "2pl", se=False)
    assert fit.converged
    assert fit.log_likelihood == pytest.approx(log_likelihood(y, column(fit, "a"), column(fit, "d")), abs=0.005)


def test_1pl_matches_a_general_optimiser():
    y = simstudy.generate(model="1pl", N=300, J=5, a=1.4).responses.to_numpy()
    fit = simstudy.fit(y, "1pl")
    best = minimize(lambda x: -log_likelihood(y, np.full(5, x[0]), x[1:]), np.ones(6))
    assert fit.n_parameters == 6
    assert_allclose([column(fit, "a")[0], *column(fit, "d")], best.x, atol=1e-3)


def test_posterior_mode_matches_a_general_optimiser():
    y = simstudy.generate(model="3pl", N=300, J=4).responses.to_numpy()
    priors = {"a": {"dist": "lognormal", "sdlog": 0.5}, "g": {"dist": "beta", "shape1": 5, "shape2": 17}}
    fit = simstudy.fit(y, "3pl", priors=priors)

    def negative(x):
        a, d, g = np.exp(x[:4]), x[4:8], expit(x[8:])
        return -log_likelihood(y, a, d, g) - lognorm.logpdf(a, 0.5).sum() - beta.logpdf(g, 5, 17).sum()

    best = minimize(negative, np.r_[np.zeros(8), np.full(4, -1.0)]).x
    assert_allclose(column(fit, "a"), np.exp(best[:4]), atol=2e-3)
    assert_allclose(column(fit, "g"), expit(best[8:]), atol=2e-3)


def test_ml_scores_maximise_each_likelihood():
    y = simstudy.generate(model="2pl", N=300, J=10).responses.to_numpy().copy()
    y[0] = 1
    fit = simstudy.fit(y, "2pl", scores="ml")
    a, d = column(fit, "a"), column(fit, "d")
    assert fit.scores["theta"][0] == 6
    assert np.isnan(fit.score_errors["theta"][0])
    for person in range(1, 8):
        signs = 2 * y[person] - 1
        best = minimize_scalar(lambda t, s=signs: -np.log(expit(s * (a * t + d))).sum(), bounds=(-6, 6))
        assert fit.scores["theta"][person] == pytest.approx(best.x, abs=1e-3)


@pytest.mark.parametrize("model", ["1pl", "2pl", "3pl", "grm", "gpcm", "nrm", "sirt-mm"])
@pytest.mark.parametrize("constant", ["min", "max", "blank"])
def test_a_constant_item_and_an_empty_person_cost_the_others_nothing(model, constant):
    y = simstudy.generate(model=model, N=3000, J=10, seed=4).responses.astype(float)
    y["item1"] = np.nan if constant == "blank" else getattr(y.to_numpy(), constant)()
    y.iloc[0] = np.nan
    fit, without = simstudy.fit(y, model), simstudy.fit(y.iloc[1:, 1:], model)
    others = fit.parameters[fit.parameters["item"] != "item1"]
    assert fit.converged
    assert "runaway" in set(fit.parameters.loc[fit.parameters["item"] == "item1", "flag"])
    # Under SIRT-MM even the weakest person needs the last of four attempts only a quarter of the time.
    floor = 2999 * np.log(1 / 4) if (model, constant) == ("sirt-mm", "max") else 0
    assert fit.log_likelihood == pytest.approx(without.log_likelihood + floor, abs=0.01)
    assert_allclose(others["estimate"], without.parameters["estimate"], atol=0.02)
    assert_allclose(others["se"], without.parameters["se"], rtol=0.05)
    assert fit.scores["theta"][0] == pytest.approx(0, abs=1e-4)


@pytest.mark.parametrize(("unused", "into", "runaway"), [(0, 1, [1]), (4, 3, [4]), (2, 1, [])])
def test_an_unused_category_shifts_no_threshold(unused, into, runaway):
    data = simstudy.generate(model="grm", N=5000, J=6, a=1.5, d={"each": [[3, 1, -1, -3]]})
    y = data.responses.copy()
    y["item1"] = y["item1"].replace(unused, into)
    first = simstudy.fit(y, "grm", options=5).parameters.query("item == 'item1' and parameter == 'd'")
    kept = first[first["flag"] == ""]
    assert list(first.loc[first["flag"] == "runaway", "index"]) == runaway
    assert_allclose(kept["estimate"], np.array([3, -1 if unused == 2 else 1, -1, -3])[kept["index"] - 1], atol=0.25)


def test_reversed_items_get_negative_slopes():
    slopes = [1.5, -1.5, 1.2, -1.2, 1.8, -1.0, 1.0, 1.0]
    fit = simstudy.fit(simstudy.generate(model="grm", N=3000, J=8, a=slopes).responses, "grm")
    assert_allclose(column(fit, "a"), slopes, atol=0.2)


def test_failures_are_results():
    y = simstudy.generate(model="2pl", N=200, J=8).responses
    assert simstudy.fit(y, "2pl", max_iterations=1).status == "not-converged"
    assert simstudy.fit(y * 0, "2pl").status == "degenerate"
    with pytest.raises(simstudy.InputError, match="not identified"):
        simstudy.fit(y.iloc[:, :2], "2pl")
