"""Bifactor and testlet models, which are integrated by dimension reduction."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import simstudy
from simstudy.api.generating import read_condition
from simstudy.errors import InputError
from simstudy.estimate import accurate_peak, cluster_information
from simstudy.estimate.cluster_likelihood import ClusterLikelihood
from simstudy.estimate.cluster_patterns import distinct_rows
from simstudy.estimate.integration import integrate, start_grid
from simstudy.estimate.observed import information_by_differences, observed_information
from simstudy.estimate.on_clusters import cluster_derivatives
from simstudy.estimate.parameter_table import parameter_table
from simstudy.estimate.start import start_values
from simstudy.score.modes import by_differences
from simstudy.traits.clustered import COARSEST_PRODUCT, product_of
from simstudy.traits.grid import Grid

SMALL = {"N": 30, "J": 8, "testlets": {"each": [7, 3, 7, 0, 3, 7, 3, 0]}, "omission_rate": 0.2}
VARIANTS = [
    {"model": "3pl", "structure": "bifactor"},
    {"model": "grm", "structure": "testlet", "options": {"each": [2, 4, 3]}},
    {"model": "rsm", "structure": "testlet", "options": 3, "theta": {"dist": "normal", "sd": 1.3}},
]


def column(fit, name, of="estimate"):
    return fit.parameters.loc[fit.parameters["parameter"] == name, of].to_numpy()


@pytest.mark.parametrize("structure", ["bifactor", "testlet"])
def test_fits_match_mirt(structure, reference):
    folder, expected = reference(f"sim_{structure}")
    fit = simstudy.fit(folder / "responses.csv", "2pl", structure=structure, testlets=expected["cluster"])
    found = {name: (column(fit, name), column(fit, name, "se")) for name in set(fit.parameters["parameter"])}
    if structure == "testlet":
        sd, se = (each[::4] for each in found.pop("testlet_sd"))
        found["testlet_variance"] = sd**2, 2 * sd * se
    assert fit.converged
    assert fit.n_parameters == expected["parameters"]
    assert fit.log_likelihood == pytest.approx(expected["log_likelihood"], abs=0.005)
    assert found.keys() == expected["estimates"].keys()
    for name, (estimate, se) in found.items():
        assert_allclose(estimate, expected["estimates"][name], atol=1e-3)
        assert_allclose(se, expected["se"][name], rtol=0.01)
    assert_allclose(fit.scores["theta"][:50], expected["first_50_persons"]["general_eap"], atol=1e-3)
    assert_allclose(fit.score_errors["theta"][:50], expected["first_50_persons"]["general_sd"], atol=1e-3)


@pytest.mark.parametrize("variant", VARIANTS, ids=lambda variant: variant["model"])
def test_two_nested_sums_give_what_a_grid_over_all_traits_does(variant):
    sample = read_condition(SMALL | variant, 1).draw(1)
    bound_model, responses, grid = sample.bound_model, sample.data.responses, COARSEST_PRODUCT
    axes = (grid.general, grid.specific, grid.specific)
    standard = np.reshape(np.meshgrid(*(axis.nodes[0] for axis in axes)), (3, -1))
    weights = np.prod(np.meshgrid(*(axis.weights for axis in axes)), axis=0).ravel()

    def by_brute_force(values):
        theta = bound_model.distribution.place(values[bound_model.trait_span], standard)
        tables = [np.vstack([table, np.ones(len(weights))]) for table in bound_model.item_tables(values, theta)]
        joint = weights * np.prod([table[given] for table, given in zip(tables, responses.T, strict=True)], axis=0)
        return np.log(joint.sum(axis=1)), joint @ np.vstack([theta, theta**2]).T / joint.sum(axis=1, keepdims=True)

    table = parameter_table(bound_model)
    likelihood, free = ClusterLikelihood(table, sample.data), table.free(sample.values)
    for found, expected in zip(
        likelihood.posterior_moments(sample.values, grid), by_brute_force(sample.values), strict=True
    ):
        assert_allclose(found, expected, atol=1e-9)
    way = 1e-5 * np.random.default_rng(1).standard_normal(len(free))
    above, below = (by_brute_force(table.values(free + sign * way))[0].sum() for sign in (1, -1))
    assert likelihood.at(free).log_posterior == pytest.approx(by_brute_force(sample.values)[0].sum())
    assert likelihood.at(free).gradient @ way == pytest.approx((above - below) / 2, rel=1e-6)


TWO_GROUPS = {"groups": {"first": {}, "second": {"theta": {"dist": "normal", "mean": 0.5}}}}


@pytest.mark.parametrize(
    "variant",
    [*VARIANTS, {"model": "1pl", "structure": "testlet"}, {"model": "2pl", "structure": "bifactor"} | TWO_GROUPS],
    ids=lambda variant: variant["model"],
)
@pytest.mark.parametrize("most_floats", [cluster_information.MOST_FLOATS, 1], ids=["at once", "in pieces"])
def test_the_information_agrees_with_differences_of_the_gradient(variant, most_floats, monkeypatch):
    monkeypatch.setattr(cluster_information, "MOST_FLOATS", most_floats)
    sample = read_condition(SMALL | variant | {"N": 150}, 1).draw(1)
    table = parameter_table(sample.bound_model, len(sample.data.members))
    likelihood, items = ClusterLikelihood(table, sample.data), slice(sample.bound_model.trait_span.start)
    values = np.tile(start_values(table.bound_model, likelihood.all_patterns()), (table.groups, 1))
    values[:, items] = sample.values[items]
    point = likelihood.at(table.free(values.ravel()))
    expected = information_by_differences(likelihood, point)
    assert_allclose(observed_information(likelihood, point), expected, atol=2e-5 * np.abs(expected).max())


def test_patterns_too_long_for_one_integer_are_told_apart():
    responses = np.zeros((4, 100), np.int32)
    responses[1, 0], responses[2, -1] = 1, -1
    distinct, numbers = distinct_rows(responses)
    assert len(distinct) == 3
    assert_array_equal(distinct[numbers], responses)


@pytest.mark.parametrize(
    "steep",
    [
        {"a": 6, "a_specific": 0.5},
        {"a": 1, "a_specific": 6},
        {"a": 0.4, "J": 120, "theta": {"dist": "normal", "sd": 3}},
    ],
    ids=["general", "specific", "far out"],
)
def test_the_grid_is_refined_until_it_is_accurate(steep):
    sample = read_condition({"model": "2pl", "structure": "bifactor", "N": 300, "J": 15} | steep, 1).draw(1)
    likelihood = ClusterLikelihood(parameter_table(sample.bound_model), sample.data)
    exact, coarse = (
        likelihood.log_likelihoods(sample.values, grid).sum()
        for grid in (product_of(Grid((256,), 10.0), Grid((120,), 8.0)), COARSEST_PRODUCT)
    )
    start_grid(likelihood, sample.values)
    assert abs(coarse - exact) > 0.01
    assert integrate(likelihood, sample.values).log_likelihood == pytest.approx(exact, abs=0.002)


def test_map_scores_have_the_derivatives_of_plain_differences():
    sample = read_condition(SMALL | VARIANTS[1], 1).draw(1)
    arguments, persons = (sample.bound_model, sample.values, sample.data.responses), np.arange(30)
    found, expected = (way(*arguments)(persons, sample.theta) for way in (cluster_derivatives, by_differences))
    for ours, theirs in zip(found, expected, strict=True):
        assert_allclose(ours, theirs, atol=1e-5)


def test_fifty_testlets_are_recovered():
    structure = {"structure": "testlet", "testlets": 4}
    data = simstudy.generate(model="2pl", N=1000, J=200, testlet_sd={"each": [0.5, 1.2]}, **structure)
    fit = simstudy.fit(data.responses, "2pl", se=False, scores="map", **structure)
    assert fit.converged
    assert fit.scores.shape == (1000, 51)
    assert_allclose(column(fit, "testlet_sd").reshape(25, 2, 4).mean(axis=(0, 2)), [0.5, 1.2], atol=0.06)


def test_without_testlet_effects_the_fit_reaches_the_one_trait_model():
    responses = simstudy.generate(model="2pl", N=1000, J=20).responses
    one, testlet = (simstudy.fit(responses, "2pl", **keys) for keys in ({}, {"structure": "testlet", "testlets": 4}))
    assert testlet.converged
    assert testlet.log_likelihood > one.log_likelihood - 0.002
    assert column(testlet, "testlet_sd").min() < 0.001


def test_weak_specific_traits_are_searched_for_a_higher_peak():
    structure, gains = {"structure": "bifactor", "testlets": 5}, []
    for seed in range(1, 5):
        responses = simstudy.generate(model="2pl", N=1000, J=20, a_specific=0.3, seed=seed, **structure).responses
        searched, single = (
            simstudy.fit(responses, "2pl", se=False, **structure, **keys) for keys in ({}, {"restarts": 0})
        )
        gains.append(searched.log_likelihood - single.log_likelihood)
    assert min(gains) >= 0
    assert max(gains) > 0.1


def test_the_posterior_is_near_the_peak_in_a_large_sample():
    structure = {"structure": "testlet", "testlets": 3}
    responses = simstudy.generate(model="rasch", N=3000, J=9, testlet_sd=1, **structure).responses
    peak, posterior = (simstudy.fit(responses, "rasch", method=method, **structure) for method in ("mml", "bayes"))
    free = peak.parameters["flag"] != "fixed"
    assert posterior.converged
    assert_allclose(posterior.parameters["estimate"][free], peak.parameters["estimate"][free], atol=0.03)
    assert_allclose(posterior.parameters["se"][free], peak.parameters["se"][free], rtol=0.2)
    assert_allclose(posterior.scores, peak.scores, atol=0.05)


def test_a_test_of_mixed_models_takes_a_structure():
    model = {"each": ["2pl", "gpcm"]}
    responses = simstudy.generate(model=model, options=3, N=3000, J=12, local_dependence=0.8, testlets=4).responses
    fit = simstudy.fit(responses, model, structure="testlet", testlets=4, se=False)
    assert fit.n_parameters == 6 * 2 + 6 * 3 + 3
    assert_allclose(column(fit, "testlet_sd"), 0.8, atol=0.15)


def test_each_testlets_sd_can_be_known_or_fixed():
    structure = {"structure": "testlet", "testlets": 4}
    responses = simstudy.generate(model="2pl", N=500, J=12, **structure).responses
    free = simstudy.fit(responses, "2pl", **structure)
    known = simstudy.fit(responses, "2pl", known=free.parameters, **structure)
    fixed = simstudy.fit(responses, "2pl", fix={"testlet_sd": {"each": column(free, "testlet_sd")}}, **structure)
    assert (known.n_parameters, fixed.n_parameters) == (0, 24)
    assert_allclose([known.log_likelihood, fixed.log_likelihood], free.log_likelihood, atol=0.002)


def test_with_every_item_known_a_free_variance_has_its_standard_error():
    structure = {"structure": "bifactor", "testlets": 4}
    data = simstudy.generate(model="2pl", N=2000, J=12, **structure)
    fit = simstudy.fit(data.responses, "2pl", known=data.parameters, theta_variance="free", **structure)
    (variance,), (se,) = (column(fit, "theta_variance", of) for of in ("estimate", "se"))
    assert (2 / 2000) ** 0.5 < se < 0.1
    assert abs(variance - 1) < 3 * se


def test_a_fit_may_have_its_own_design():
    data = simstudy.generate(model="2pl", N=400, J=6, design={"each": [1, 2]})
    by_key, by_design = (
        simstudy.fit(data.responses, "2pl", key=data.key),
        simstudy.fit(data.responses, "2pl", design=[1, 2] * 3),
    )
    assert by_design.log_likelihood == by_key.log_likelihood
    assert list(by_design.scores) == ["theta1", "theta2"]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"structure": "testlet"}, "the testlet structure needs testlets"),
        ({"testlets": 4}, "needs a structure"),
        ({"structure": "bifactor", "testlets": 5}, "needs 3 items in each testlet .* of item 11 has 2"),
        ({"structure": "testlet", "testlets": 6}, "cannot tell the general trait from the specific ones"),
        ({"structure": "testlet", "testlets": [1, 2]}, "has 2 entries, but there are 12 items"),
        ({"structure": "testlet", "testlets": [0] * 12}, "gives 0 testlets"),
        ({"structure": "testlet", "testlets": 4, "traits": 2}, "cannot go with several traits"),
        ({"structure": "testlet", "testlets": 4, "design": [1] * 12}, "cannot go with a structure"),
        ({"structure": "testlet", "testlets": 4, "scores": "ml"}, "has no ml scores"),
        ({"model": "1pl", "design": [1, 2] * 6}, "does not apply to 1pl"),
    ],
)
def test_impossible_fits_are_refused(settings, message):
    responses = simstudy.generate(model="2pl", N=100, J=12).responses
    with pytest.raises(InputError, match=message):
        simstudy.fit(responses, **{"model": "2pl"} | settings)


@pytest.mark.parametrize(
    ("conditions", "message"),
    [
        ({"local_dependence": 0.5}, "cannot go with the structure testlet"),
        ({"testlet_sd": {"each": [1, 2, 3]}}, "an SD for each of the 2 testlets"),
        ({"testlet_sd": {"each": list(range(10))}}, "has one testlet_sd for each testlet"),
        ({"J": 1005}, "gives 201 testlets"),
        ({"model": {"each": ["2pl", "grm"]}}, "cannot go with a structure"),
    ],
)
def test_impossible_data_are_refused(conditions, message):
    with pytest.raises(InputError, match=message):
        simstudy.generate(**{"model": "2pl", "structure": "testlet", "N": 10, "J": 10} | conditions)


def test_a_long_tests_climb_that_starts_on_fewer_nodes_ends_at_the_same_peak(monkeypatch):
    settings = {"model": "2pl", "structure": "bifactor", "testlets": 5}
    responses = simstudy.generate(N=1000, J=150, **settings).responses
    sizes, at = set(), ClusterLikelihood.at
    monkeypatch.setattr(ClusterLikelihood, "at", lambda self, free: sizes.add(len(self.grid.weights)) or at(self, free))
    staged = simstudy.fit(responses, se=False, restarts=0, **settings)
    assert min(sizes) < max(sizes) / 2
    monkeypatch.setattr(accurate_peak, "MANY_NODES", np.inf)
    plain = simstudy.fit(responses, se=False, restarts=0, **settings)
    assert staged.log_likelihood == pytest.approx(plain.log_likelihood, abs=1e-4)
