"""Separate calibration and equating, against R, brute force and the truth."""

import itertools

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import brentq

from simstudy import InputError
from simstudy.api.generating import read_condition
from simstudy.data import Dataset
from simstudy.estimate.constraints import Constraints, Held
from simstudy.estimate.marginal import MarginalML
from simstudy.linking.constants import Constants, Link
from simstudy.linking.equating import Form, observed_score_equivalents, true_score_equivalents
from simstudy.linking.plan import LinkingPlan
from simstudy.linking.separate import fit_separately
from simstudy.linking.subtest import subtest
from simstudy.simulate.responses import draw_responses

METHODS = ["stocking-lord", "haebara", "mean-mean", "mean-sigma", "fixed-parameter"]
MIXED = {"each": ["2pl", {"model": "grm", "options": 4}, {"model": "gpcm", "options": 3}]}


def truth_of(model, items, **conditions):
    return read_condition({"model": model, "N": 10, "J": items} | conditions, 1).draw(1)


def forms_data(truth, forms, moments, persons, seed=2):
    rng, groups = np.random.default_rng(seed), []
    for form, (mean, sd) in zip(forms, moments, strict=True):
        responses = draw_responses(truth.bound_model, truth.values, rng.normal(mean, sd, (persons, 1)), rng)
        responses[:, ~np.isin(np.arange(responses.shape[1]), form)] = -1
        groups.append(Dataset(responses, truth.data.items))
    return Dataset.of_groups(groups, tuple("abc"[: len(groups)]))


def link(truth, data, method, constraints=None):
    method = method if isinstance(method, Link) else Link(method)
    plan = LinkingPlan(truth.bound_model, constraints or Constraints(), method, data.forms, data.group_names)
    plan.check(MarginalML())
    return fit_separately(plan, MarginalML(), data)


@pytest.fixture
def stored(reference):
    folder, expected = reference("sim_linking")
    table, truth = pd.read_csv(folder / "responses.csv"), truth_of("2pl", 24)
    responses = np.ascontiguousarray(table.iloc[:, 1:].fillna(-1), np.int32)
    data = Dataset(responses, truth.data.items, groups=table["group"].to_numpy() - 1, group_names=("1", "2"))
    return truth, data, expected


def test_the_constants_and_linked_items_match_r(stored):
    truth, data, expected = stored
    wanted = {Link(name): expected["linking"][name.replace("-", "_")] for name in METHODS[2:4]}
    for name, weights, symmetric in itertools.product(METHODS[:2], ("normal", "uniform"), (False, True)):
        by_weights = expected["linking"][name.replace("-", "_")]
        wanted[Link(name, weights, symmetric)] = by_weights[weights]["symmetric" if symmetric else "one_way"]
    first, second = expected["separate"].values()
    for method, constants in wanted.items():
        result = link(truth, data, method)
        old, new = result.estimates.values.reshape(2, -1)
        assert_allclose([new[-1] ** 0.5, new[-2]], [constants["A"], constants["B"]], atol=5e-4)
        assert_allclose(old[:32].reshape(-1, 2).T, [first["a"], first["d"]], atol=5e-4)
        slopes = np.array(second["a"]) / constants["A"]
        assert_allclose(new[16:48].reshape(-1, 2).T, [slopes, second["d"] - slopes * constants["B"]], atol=5e-4)
    assert result.log_likelihood == pytest.approx(first["log_likelihood"] + second["log_likelihood"], abs=0.005)
    assert result.n_parameters == 64
    assert_allclose(result.estimates.se[:32].reshape(-1, 2).T, [first["se_a"], first["se_d"]], rtol=0.01)


def test_fixed_parameter_calibration_matches_r(stored):
    truth, data, expected = stored
    result, fixed = link(truth, data, "fixed-parameter"), expected["fixed_parameter"]
    new = result.estimates.values.reshape(2, -1)[1]
    assert_allclose(new[16:], [*np.ravel([fixed["a"], fixed["d"]], "F"), fixed["mean"], fixed["variance"]], atol=5e-4)
    reference = expected["separate"]["group_1"]["log_likelihood"]
    assert result.log_likelihood == pytest.approx(reference + fixed["log_likelihood"], abs=0.005)
    # R takes the common items as known, but they are estimates.
    assert result.estimates.se[-2] > 1.2 * fixed["se_mean"]


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("model", ["1pl", "rsm", MIXED], ids=str)
def test_a_chain_of_forms_recovers_the_reference_groups_scale(model, method):
    """The second group is linked only through the third."""
    truth, moments = truth_of(model, 21), [(0, 1), (-0.6, 0.8), (0.5, 1.25)]
    data = forms_data(truth, [range(9), range(12, 21), range(3, 18)], moments, 3000)
    result = link(truth, data, method)
    estimates, items = result.estimates, truth.values[: truth.bound_model.trait_span.start]
    errors = estimates.values - np.concatenate([[*items, mean, sd**2] for mean, sd in moments])
    assert result.status == "converged"
    assert (np.abs(errors) <= 4.5 * np.nan_to_num(estimates.se) + 1e-9).all()
    assert np.nanmax(estimates.se) < 0.3
    assert result.scores.estimate[data.members[1]].mean() == pytest.approx(-0.6, abs=0.12)


@pytest.mark.parametrize("method", ["stocking-lord", "mean-sigma", "fixed-parameter"])
def test_standard_errors_include_the_error_of_the_link(method):
    truth, design = truth_of("2pl", 14), ([range(10), range(4, 14)], [(0, 1), (0.5, 1.2)], 1000)
    fits = [link(truth, forms_data(truth, *design, seed), method).estimates for seed in range(200)]
    spread = np.std([fit.values[-4:] for fit in fits], axis=0, ddof=1)
    assert_allclose(np.mean([fit.se[-4:] for fit in fits[:8]], axis=0), spread, rtol=0.2)


def test_only_the_anchors_link():
    truth = truth_of("2pl", 14)
    data = forms_data(truth, [range(10), range(4, 14)], [(0, 1), (0.5, 1.2)], 4000)
    data.responses[4000:6000, 4] = 1
    polluted = link(truth, data, "haebara").estimates
    assert polluted.values[-2] - 0.5 > 3 * polluted.se[-2]
    purified = link(truth, data, "haebara", Constraints(anchors=(6, 7, 8, 9, 10))).estimates
    assert abs(purified.values[-2] - 0.5) < 3 * purified.se[-2] < 0.15


def test_a_runaway_item_does_not_swamp_the_moments():
    truth = truth_of("2pl", 14)
    data = forms_data(truth, [range(10), range(4, 14)], [(0, 1), (0.5, 1.2)], 2000)
    data.responses[2000:, 4] = 1
    estimates = link(truth, data, "mean-sigma").estimates
    assert estimates.labels.item[estimates.runaway].tolist() == [4, 4]
    assert estimates.values[-2] == pytest.approx(0.5, abs=0.2)
    assert link(truth, data, "mean-mean", Constraints(anchors=(5,))).status == "degenerate"


@pytest.mark.parametrize(
    ("model", "second", "method", "constraints", "message"),
    [
        ("2pl", range(6, 12), "haebara", None, "group b cannot be linked, since its form shares no item"),
        ("2pl", range(4, 12), "haebara", Constraints(anchors=(1, 2)), "shares no anchor"),
        ("2pl", range(5, 12), "mean-sigma", None, "needs two common difficulties"),
        ("nrm", range(4, 12), "mean-mean", None, "needs a slope a and difficulties b"),
        ("2pl", range(4, 12), Link("mean-mean", "uniform"), None, "do not apply"),
        ("2pl", range(4, 12), "haebara", Constraints(held=(Held("a", (1.0,)),)), "a fixed a would set the scale"),
    ],
)
def test_a_link_that_cannot_be_made_is_refused(model, second, method, constraints, message):
    truth = truth_of(model, 12)
    with pytest.raises(InputError, match=message):
        link(truth, forms_data(truth, [range(6), second], [(0, 1)] * 2, 50), method, constraints)


@pytest.mark.parametrize("method", METHODS[:4])
def test_every_method_undoes_an_exact_change_of_scale(method):
    truth = truth_of(MIXED, 6)
    moved = truth.bound_model.rescale(truth.values, np.array([2.0]), np.array([0.5]))
    found = Link(method).constants(subtest(truth.bound_model, (0, 1, 2, 4)), truth.values, moved, Constants(1.0, 0.0))
    assert_allclose(found, [0.5, 2.0], atol=1e-7)


def test_equated_scores_match_their_definitions():
    truth = truth_of({"each": ["3pl", "3pl", "3pl", {"model": "grm", "options": 3}]}, 12, g=0.3)
    bound_model, forms = truth.bound_model, (tuple(range(5, 12)), tuple(range(6)))
    new, old = (Form(subtest(bound_model, form), truth.values) for form in forms)

    def true_score(form, theta):
        tables = bound_model.item_tables(truth.values, np.array([[theta]]))
        return sum(np.arange(len(tables[item])) @ tables[item][:, 0] for item in form)

    thetas = [brentq(lambda theta, x=x: true_score(forms[0], theta) - x, -30, 30) for x in range(2, 9)]
    # A score of 1 is below chance, which is 1.5 on both forms.
    wanted = [0, 1, *(true_score(forms[1], theta) for theta in thetas), 7]
    assert_allclose(true_score_equivalents(new, old), wanted, atol=1e-4)

    theta, weights = np.array([-1.0, 0.2, 1.5]), np.array([0.3, 0.5, 0.2])
    tables, shares = bound_model.item_tables(truth.values, theta[None]), np.zeros((2, 10))
    for form, of_form in zip(forms, shares, strict=True):
        for pattern in itertools.product(*(range(len(tables[item])) for item in form)):
            of_form[sum(pattern)] += np.prod([tables[i][k] for i, k in zip(form, pattern, strict=True)], 0) @ weights

    def rank(of_form, score):
        return np.clip(score - np.arange(10) + 0.5, 0, 1) @ of_form

    found = observed_score_equivalents(new, old, theta, weights)
    assert_allclose([rank(shares[1], y) for y in found], [rank(shares[0], x) for x in range(10)], atol=1e-12)
