"""True values as papers state them."""

import numpy as np
import pytest
import yaml
from numpy.testing import assert_allclose
from scipy import stats

import simstudy
from simstudy.api.generating import read_condition


def truth(text, **sizes):
    return simstudy.generate(**({"N": 10, "J": 5000} | sizes | yaml.safe_load(f"{{{text}}}"))).truth


def follows(values, twin):
    return stats.kstest(values, twin.cdf).pvalue > 0.001


def test_each_threshold_has_its_own_distribution():
    components = "[{dist: uniform, low: -2, high: -1}, 0, {dist: normal, mean: 1.5, sd: 0.2}]"
    true = truth(f"model: gpcm, options: 4, a: 2, b: {{dist: independent, components: {components}}}")
    steps = -np.diff(true["d"], axis=1, prepend=0) / 2
    assert follows(steps[:, 0], stats.uniform(-2, 1)) and follows(steps[:, 2], stats.norm(1.5, 0.2))
    assert_allclose(steps[:, 1], 0, atol=1e-12)


def test_thresholds_follow_the_first_at_drawn_gaps():
    gaps = "{dist: uniform, low: 0.3, high: 1}"
    b = -truth(f"model: grm, options: {{each: [4, 3]}}, a: 1, b: {{dist: normal, mean: -1, gap: {gaps}}}")["d"]
    assert follows(b[:, 0], stats.norm(-1)) and np.isnan(b[1::2, 2]).all()
    assert follows(np.diff(b[::2]).ravel(), stats.uniform(0.3, 0.7))
    assert abs(np.corrcoef(np.diff(b[::2]).T)[0, 1]) < 0.06


def test_correlated_parameters_keep_their_distributions():
    true = truth(
        "model: 3pl, a: {dist: lognormal, sdlog: 0.6, high: 4},"
        "b: {dist: uniform, low: -2, high: 2, correlated: {a: 0.7}},"
        "g: {dist: beta, shape1: 5, shape2: 17, correlated: {b: -0.3}}"
    )
    a, b, g = true["a"], -true["d"] / true["a"], true["g"]
    assert_allclose(np.corrcoef([a, b, g])[np.triu_indices(3, 1)], [0.7, 0, -0.3], atol=0.03)
    assert follows(b, stats.uniform(-2, 4)) and follows(g, stats.beta(5, 17))
    assert follows(stats.lognorm(0.6).cdf(a) / stats.lognorm(0.6).cdf(4), stats.uniform())


@pytest.mark.parametrize(("name", "transform"), [("log_a", np.log), ("a", np.array)])
def test_a_location_correlates_with_a_slope_or_its_logarithm(name, transform):
    true = truth(
        f"model: grm, a: {{dist: lognormal, sdlog: 0.7}}, b: {{dist: normal, spacing: 1, correlated: {{{name}: 0.8}}}}"
    )
    b = -true["d"] / true["a"][:, None]
    assert_allclose(np.diff(b), 1)
    assert np.corrcoef(transform(true["a"]), b.mean(axis=1))[0, 1] == pytest.approx(0.8, abs=0.025)


def test_traits_of_different_shapes_correlate():
    shapes = "{dist: independent, components: [{dist: normal}, {dist: chi-square, df: 4}]}"
    true = truth(f"model: 2pl, traits: 2, theta: {shapes}, correlation: 0.5", N=20_000, J=4)
    assert follows(true["theta1"], stats.norm()) and follows(true["theta2"], stats.chi2(4))
    assert np.corrcoef(true["theta1"], true["theta2"])[0, 1] == pytest.approx(0.5, abs=0.02)


def test_a_grid_gives_its_points_in_turn():
    true = truth(
        "model: 2pl, a: 1, b: {grid: {low: -2, high: 2}}, theta: {grid: {low: -0.3, high: 0.3, step: 0.2}}", J=5
    )
    assert_allclose(-true["d"], [-2, -1, 0, 1, 2])
    assert true["theta"].tolist() == [-0.3, -0.1, 0.1, 0.3] * 2 + [-0.3, -0.1]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("model: grm, b: {dist: independent, components: [-1, 1]}", "has 2 components, but must have 4"),
        ("model: grm, b: {dist: normal, spacing: 1, gap: {dist: lognormal}}", "does not go with gap"),
        ("model: 2pl, a: {dist: lognormal, correlated: {b: 0.3}}", "names b, by which these items' values are not"),
        ("model: 2pl, a: 1, b: {dist: normal, correlated: {a: 0.3}}", "needs a to be drawn"),
        ("model: 2pl, b: {dist: normal, correlated: {b: 0.3}}", "joins b with itself"),
        ("model: 2pl, a: {dist: lognormal}, b: {dist: normal, correlated: {a: 0.9}}", "only from -0.76 to 0.76"),
        ("model: 2pl, a: {dist: gamma, shape: 9}, b: {dist: normal, correlated: {log_a: 0.2}}", "needs a lognormal"),
        ("model: grm, b: {dist: normal, correlated: {a: 0.3}}", "a correlation needs one. Add spacing or gap"),
        ("model: 1pl, a: {dist: lognormal}, b: {dist: normal, correlated: {a: 0.3}}", "has one a for all"),
        ("model: 2pl, theta: {dist: normal, correlated: {a: 0.3}}", "cannot have correlated"),
        ("model: 2pl, b: {grid: 5}", "must be a list of points"),
        ("model: 2pl, theta: {dist: t, df: 2}", "too heavy for an SD"),
        ("model: 2pl, theta: {grid: {low: -3, high: 3, step: 0.7}}", "a whole number of steps"),
        ("model: 2pl, theta: {grid: {low: -3, high: 3, points: 13}}", "has 13 points, but there are only 10"),
        ("model: 2pl, theta: {grid: {low: -3, high: 3, step: 1e-9}}", "limit of 10,000 points"),
        ("model: 2pl, traits: 2, theta: {grid: [-1, 1]}", "needs a model of one trait"),
        ("model: 2pl, omission_rate: {wrong: 0.2}", "but must be a number, {wrong: 0.3, right: 0.1}"),
        ("model: grm, omission_rate: {by_category: [0.2, 0]}", "has 2 chances, but some items have 5 categories"),
        ("model: nrm, omission_rate: {wrong: 0.2, right: 0}", "needs items with right answers or ordered scores"),
        ("model: 2pl, omission_rate: {wrong: 0.2, right: 0}, omission_slope: 1", "does not go with rates"),
        ("model: b-mirt, omission_rate: {wrong: 0.2, right: 0}", "has its own process"),
    ],
)
def test_values_that_cannot_be_drawn_as_stated_are_refused(text, message):
    with pytest.raises(simstudy.InputError, match=message):
        truth(text, J=6)


@pytest.mark.parametrize(
    ("conditions", "rates", "expected"),
    [
        ({"model": "2pl"}, {"wrong": 0.4, "right": 0.1}, [0.4, 0.1]),
        ({"model": "grm", "options": 3}, {"wrong": 0.4, "right": 0}, [0.4, 0.2, 0]),
        ({"model": "grm", "options": 3}, {"by_category": [0.1, 0.5, 0.2]}, [0.1, 0.5, 0.2]),
        ({"model": "nrm", "options": 3, "key": 2}, {"wrong": 0.3, "right": 0.1}, [0.3, 0.1, 0.3]),
    ],
)
def test_omissions_depend_on_the_response(conditions, rates, expected):
    condition = read_condition(conditions | {"N": 10_000, "J": 5, "omission_rate": rates}, 1)
    complete = read_condition(conditions | {"N": 10_000, "J": 5}, 1).draw(1).data
    omitted = complete.responses.copy()
    condition.omissions_by_response.apply(omitted, complete.items, np.random.default_rng(0))
    shares = [np.mean(omitted[complete.responses == category] < 0) for category in range(len(expected))]
    assert_allclose(shares, expected, atol=0.02)
    assert (omitted[omitted >= 0] == complete.responses[omitted >= 0]).all()


def test_those_who_omit_wrong_answers_seem_abler():
    sizes = {"model": "2pl", "N": 10_000, "J": 5, "a": 1, "d": 0}
    responses = simstudy.generate(**sizes, omission_rate={"wrong": 0.5, "right": 0}).responses.to_numpy(float)
    assert_allclose([np.isnan(responses).mean(), np.nanmean(responses)], [1 / 4, 2 / 3], atol=0.01)
    equal, plain = (read_condition(sizes | {"omission_rate": rate}, 1) for rate in ({"wrong": 0.2, "right": 0.2}, 0.2))
    assert equal.key == plain.key != read_condition(sizes | {"omission_rate": {"wrong": 0.2, "right": 0}}, 1).key
