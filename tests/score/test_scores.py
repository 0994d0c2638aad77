"""Scores at known items."""

import itertools

import numpy as np
import pytest
from known_items import drawn, reference_case, slow_derivatives
from numpy.testing import assert_allclose

from simstudy.arrays import MISSING
from simstudy.data import Dataset
from simstudy.errors import InputError
from simstudy.estimate.marginal import MarginalML
from simstudy.estimate.parameter_table import parameter_table
from simstudy.score.modes import by_differences, modal_scores
from simstudy.score.tabulated import TabulatedItems
from simstudy.score.weighted import peak_scores

CASES = ("2pl", "3pl", "grm")


def scores_of(bound_model, values, responses, kind):
    table = parameter_table(bound_model).holding(values)
    MarginalML(scores=kind).check(table)
    return MarginalML(scores=kind).fit(table, Dataset(responses, bound_model.items)).scores


@pytest.mark.parametrize("model", CASES)
@pytest.mark.parametrize(
    ("kind", "error"), [("wle", "se_expected"), ("ml", "se_observed"), ("map", "se_observed"), ("eap", "se")]
)
def test_scores_match_the_reference(reference, model, kind, error):
    bound_model, values, responses, expected = reference_case(reference, f"sim_scores_{model}", model)
    scores = scores_of(bound_model, values, responses, kind)
    theta = np.where(scores.runaway, np.nan, scores.estimate)[:, 0]
    assert_allclose(theta, np.array(expected[kind]["theta"], float), atol=5e-4)
    assert_allclose(scores.se[:, 0], np.array(expected[kind][error], float), atol=5e-4)


@pytest.mark.parametrize("model", CASES)
def test_sum_score_eap_matches_the_reference(reference, model):
    bound_model, values, responses, expected = reference_case(reference, f"sim_scores_{model}", model)
    scores, by_sum = scores_of(bound_model, values, responses, "sum-eap"), expected["sum_score_eap"]
    assert_allclose(scores.estimate[:, 0], np.take(by_sum["theta"], responses.sum(axis=1)), atol=5e-4)
    assert_allclose(scores.se[:, 0], np.take(by_sum["se"], responses.sum(axis=1)), atol=5e-4)


@pytest.mark.parametrize(
    "conditions",
    [
        {"model": "3pl", "a": 3, "J": 8},
        {"model": "2pl", "a": 8, "J": 6},
        {"model": "nrm", "J": 5},
        {"model": {"each": ["3pl", "gpcm"]}, "J": 8},
    ],
    ids=str,
)
def test_the_wle_is_the_highest_peak_over_the_items_that_were_answered(conditions):
    bound_model, values, responses = drawn(N=150, omission_rate=0.25, **conditions)
    responses[0] = MISSING
    scores, axis = scores_of(bound_model, values, responses, "wle"), np.linspace(-6, 6, 6001)
    derivatives = slow_derivatives(bound_model, values, axis)
    for person in np.flatnonzero((responses != MISSING).any(axis=1)):
        answered = [(x, *item) for x, item in zip(responses[person], derivatives, strict=True) if x != MISSING]
        information = sum((first**2 / p).sum(axis=0) for _, p, first, _ in answered)
        bias = sum((first * second / p).sum(axis=0) for _, p, first, second in answered) / (2 * information + 1e-14)
        height = np.cumsum(sum(first[x] / p[x] for x, p, first, _ in answered) + bias)
        # Two peaks may be equally high.
        assert np.interp(scores.estimate[person, 0], axis, height) * 0.002 > height.max() * 0.002 - 1e-3
    assert (scores.estimate[0, 0], scores.runaway[0, 0]) == (0, True)


@pytest.mark.parametrize("kind", ["ml", "map"])
@pytest.mark.parametrize(
    "conditions", [{"model": "3pl", "a": 5, "J": 8}, {"model": {"each": ["3pl", "gpcm"]}, "J": 8}], ids=str
)
def test_ml_and_map_are_the_peaks_that_newton_steps_reach_from_the_eap(conditions, kind):
    bound_model, values, responses = drawn(N=2500, omission_rate=0.3, **conditions)
    responses[0] = MISSING
    scores, start = (scores_of(bound_model, values, responses, each) for each in (kind, "eap"))
    derivatives = by_differences(bound_model, values, responses)
    expected = modal_scores(bound_model.moments(values), derivatives, start.estimate, kind)
    peaked = expected.se < 100  # On a flat tail, Newton steps stall wherever rounding stops them.
    assert ((scores.se < 100) == peaked).all()
    assert scores.runaway[expected.runaway].all()
    assert_allclose(scores.estimate[peaked], expected.estimate[peaked], atol=1e-4)
    assert_allclose(scores.se[peaked], expected.se[peaked], rtol=2e-3)


@pytest.mark.parametrize("conditions", [{"model": "gpcm", "options": 3}, {"model": "2pl", "traits": 2}], ids=str)
def test_sum_score_eap_adds_up_the_patterns_with_a_persons_items_and_sum(conditions):
    bound_model, values, responses = drawn(N=25, J=4, omission_rate=0.3, **conditions)
    moments, axis = bound_model.moments(values), np.linspace(-7, 7, 57)
    nodes = np.reshape(np.meshgrid(*[axis] * len(moments.mean)), (len(moments.mean), -1))
    prior = np.exp(-0.5 * (nodes.T @ np.linalg.inv(moments.covariance) * nodes.T).sum(axis=1))
    tables = bound_model.item_tables(values, nodes)
    for theirs, score in zip(responses, scores_of(bound_model, values, responses, "sum-eap").estimate, strict=True):
        answered = [table for table, x in zip(tables, theirs, strict=True) if x != MISSING]
        patterns = itertools.product(*(range(len(table)) for table in answered))
        posterior = prior * sum(
            np.prod([table[x] for table, x in zip(answered, pattern, strict=True)], axis=0)
            for pattern in patterns
            if sum(pattern) == theirs[theirs != MISSING].sum()
        )
        assert_allclose(score, nodes @ posterior / posterior.sum(), atol=1e-3)


@pytest.mark.parametrize(
    ("conditions", "kind", "message"),
    [
        ({"model": "2pl", "traits": 2}, "wle", "wle scores need a model of one trait"),
        ({"model": "2pl", "traits": 3}, "sum-eap", "one or two traits"),
        ({"model": "nrm"}, "sum-eap", "no summed score"),
    ],
)
def test_scores_that_do_not_exist_are_refused(conditions, kind, message):
    with pytest.raises(InputError, match=message):
        scores_of(*drawn(N=5, J=6, **conditions), kind)


def test_a_gradient_that_rounds_to_zero_at_the_bound_is_a_runaway():
    bound_model, values, _ = drawn(N=5, model="2pl", J=3)
    items = TabulatedItems(bound_model, values, 0.0, 6.0, 56)
    scores = peak_scores(items, np.maximum(6.0 - items.nodes, 0.0).round(9)[None])
    assert scores.estimate[0, 0] == pytest.approx(6.0) and scores.runaway[0, 0] and np.isnan(scores.se[0, 0])
