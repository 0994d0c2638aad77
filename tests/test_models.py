"""Test vectors and limiting cases from the papers."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import simstudy
from simstudy.model import MODELS
from simstudy.model.contract import Item


def curves(name, item, values, theta, **settings):
    block = MODELS[name](**settings).block([item])
    return block.curves(np.array([values], float), np.atleast_2d(theta).astype(float))[0][0]


def test_sirt_mm_test_vector():
    table = curves("sirt-mm", Item("attempts", 4, 4), [1.7, 0.2, 1, -0.5], [-0.7], gammas=2)
    assert_allclose(table[:, 0], [0.383495, 0.457226, 0.092078, 0.067200], atol=1e-6)


def test_sirt_mm_limits():
    theta = np.linspace(-30, 3, 12)
    table = curves("sirt-mm", Item("attempts", 5, 5), [1.2, 0.5, 1, -2], theta, gammas=2)
    truncated = curves("sirt-mm", Item("attempts", 4, 5), [1.2, 0.5, 1, -2], theta, gammas=2)
    assert_allclose(table[:, 0], 1 / 5)
    assert_allclose(table[0], curves("2.5pl", Item("ordered", 2, 5), [1.2, -0.6], theta)[1])
    assert_allclose(truncated, [*table[:3], table[3] + table[4]])


def test_first_attempt_scoring_equals_sirt_mm_with_one_attempt():
    data = simstudy.generate(model="sirt-mm", N=1500, J=10).responses
    first = simstudy.fit(data, "2.5pl", scoring="first-attempt")
    assert simstudy.fit(data, "sirt-mm", attempts=1).log_likelihood == pytest.approx(first.log_likelihood, abs=1e-3)
    assert simstudy.fit(data == 1, "2.5pl").log_likelihood == pytest.approx(first.log_likelihood)


def test_sum_score_weights_attempts():
    data = np.array([[1, 2, 3], [4, 1, np.nan]])
    assert_allclose(simstudy.fit(data, "sum-score", attempts=4).scores["theta"], [1.6, 1.0])
    assert_allclose(simstudy.fit(data, "sum-score", attempts=2).scores["theta"], [1.5, 1.0])
    assert_allclose(simstudy.fit(data, "sum-score", weights=[3, 2, 1, 0]).scores["theta"], [6, 3])


def test_difficulties_replace_intercepts():
    steps = {"each": [[-1, 0, 2]]}
    graded = simstudy.generate(model="grm", N=10, J=3, options=4, a=2, b=steps).truth["d"]
    partial = simstudy.generate(model="gpcm", N=10, J=3, options=4, a=2, b=steps).truth["d"]
    assert_allclose(graded[0], [2, 0, -4])
    assert_allclose(partial[0], [2, 2, -2])
