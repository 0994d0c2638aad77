"""A bend keeps a posterior exact only if its log Jacobian and its pullback are right."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from simstudy.model.ridges import FirstOptionRidge

MODE = np.array([[0.8, 1.5, -0.6, 0.1, 0.5, 0.4, -0.9, 0.5], [2.0, -0.5, 0.9, -0.2, -0.7, -1.5, 0.3, 1.2]])
LOW, HIGH = np.full((2, 1), 0.1), np.full((2, 1), 4.0)


@pytest.fixture(params=[True, False], ids=["one trait", "two traits"])
def bend(request):
    return FirstOptionRidge(MODE, LOW, HIGH, 2000, request.param)


@pytest.fixture
def values():
    rng = np.random.default_rng(1)
    values = MODE + 0.7 * rng.standard_normal((30, *MODE.shape))
    values[..., 0] = rng.uniform(0.11, 2.5, values.shape[:2])
    return values


def slopes_of(function, values):
    """By central differences, with the values along the last axis."""
    nudges = 1e-5 * np.eye(MODE.size).reshape(-1, *MODE.shape)
    return np.stack([(function(values + nudge) - function(values - nudge)) / 2e-5 for nudge in nudges], axis=-1)


def test_the_mode_the_limits_and_the_sums_are_kept(bend, values):
    assert_allclose(bend(MODE[None])[0][0], MODE, atol=1e-9)
    bent = bend(values)[0]
    assert ((bent[..., 0] > 0.1) & (bent[..., 0] < 4)).all()
    for family in (slice(2, 5), slice(5, 8)):
        assert_allclose(bent[..., family].sum(axis=2), values[..., family].sum(axis=2), atol=1e-9)


def test_the_log_jacobian_is_that_of_differences(bend, values):
    jacobians = slopes_of(lambda values: bend(values)[0].reshape(len(values), -1), values)
    signs, logs = np.linalg.slogdet(jacobians)
    assert (signs > 0).all()
    assert np.ptp(logs - bend(values)[1]) < 1e-3 < np.ptp(logs)


def test_the_pullback_is_that_of_differences(bend, values):
    weights = np.random.default_rng(2).standard_normal(values.shape)
    expected = slopes_of(lambda values: (bend(values)[0] * weights).sum(axis=(1, 2)) + bend(values)[1], values)
    assert_allclose(bend(values)[2](weights).reshape(expected.shape), expected, rtol=1e-3, atol=1e-3)
