"""Inverses and mapped covariances, against NumPy's."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from simstudy.estimate import factors
from simstudy.estimate.covariance import Jacobian, MappedCovariance
from tests.estimate.test_parameter_table import constrained, two_groups


@pytest.mark.parametrize("shape", ["full", "chain", "ring"])
def test_an_inverse_is_numpys_or_none_if_the_matrix_is_not_positive(shape):
    rng, places = np.random.default_rng(1), np.arange(530)
    apart = np.abs(places[:, None] - places)
    tied = {"full": True, "chain": apart < 40, "ring": np.minimum(apart, 530 - apart) < 40}[shape]
    noise = rng.standard_normal(apart.shape) * tied
    matrix = noise + noise.T + 70 * np.eye(530)
    assert_allclose(factors.positive_inverse(matrix), np.linalg.inv(matrix), atol=1e-12)
    for entry in (-1.0, np.nan):
        matrix[300, 300] = entry
        assert factors.positive_inverse(matrix) is None


def test_any_entries_of_a_mapped_covariance_are_those_of_the_product():
    table, rng = constrained(two_groups(model="grm", options=4)[0]), np.random.default_rng(1)
    free, moving = rng.uniform(0.5, 1, table.count), rng.random(table.count) < 0.8
    inner, dense = (
        np.cov(rng.standard_normal((moving.sum(), 50))),
        (table.linear_map() * table.stretch(free))[:, moving],
    )
    mapped = MappedCovariance(inner, Jacobian.at(table, free, moving))
    mapped.added = rng.random(table.size)
    expected, every = dense @ inner @ dense.T + np.diag(mapped.added), np.arange(table.size)
    assert_allclose(mapped[every[:, None], every], expected, atol=1e-12)
    assert_allclose(np.asarray(mapped), expected, atol=1e-12)
