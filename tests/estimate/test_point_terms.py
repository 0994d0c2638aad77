"""The compiled likelihood for three or more traits, in both precisions, against the items' own curves."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from simstudy.api.generating import read_condition
from simstudy.compiled import kernel, lanes
from simstudy.estimate.point_terms import CurveTerms, Placement, in_whole_vectors
from simstudy.estimate.utility_terms import UtilityTerms

PERSONS, TRAITS = 11, 5
MODELS = [{"model": name} for name in ("2pl", "grm", "gpcm", "3pl", "4pl", "rank-2pl")] + [
    {"model": "rank-2pl", "item_type": "mole", "options": 4},
    {"model": "mgppm"},
    {"model": "mgppm", "options": 4, "a": 3},  # Some of these utilities are too far apart for powers.
    {"model": "mgppm", "item_type": "mole", "options": 4},
    {"model": "mgppm", "item_type": "pick", "options": 5},
    {"model": "mgppm", "form": "alternative"},
    {"model": "mgppm", "item_type": "graded"},
]


def draw(conditions):
    return read_condition({"traits": TRAITS, "N": PERSONS, "J": 12, "omission_rate": 0.2} | conditions, 1).draw(1)


def results(terms, sample, dtype, spread=1.0):
    """Return the integrals and the derivatives, at the same points in either precision."""
    rng, responses = np.random.default_rng(1), terms.arranged(sample.data.responses)
    points = rng.standard_normal((4, TRAITS, 128)).reshape(4, TRAITS, -1, lanes.lanes_of(dtype)).swapaxes(1, 2)
    factors = np.triu(rng.uniform(0.2, 0.6, (PERSONS, TRAITS, TRAITS)))
    placement = Placement(sample.theta, factors, np.ascontiguousarray(points, dtype), 1)
    integrals = terms.integrate(responses, sample.values, np.eye(TRAITS) + 0.2, placement)
    log_sums, by_term, moments = np.split(integrals, [1, 1 + terms.linear.shape[0]], axis=1)
    values = sample.values * rng.uniform(0.9, 1, (8, 1))
    thetas = in_whole_vectors(spread * rng.normal(size=(TRAITS, PERSONS, 8)), dtype)
    levels, by_theta, by_value = terms.differentiate(responses, values, thetas)
    return log_sums, by_term @ terms.linear, moments, levels[:PERSONS], by_theta[:, :PERSONS], by_value


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("conditions", MODELS, ids=lambda conditions: "-".join(map(str, conditions.values())))
def test_utilities_give_what_the_curves_do(conditions, dtype):
    sample = draw(conditions)
    compiled = results(UtilityTerms(sample.bound_model), sample, dtype)
    for found, expected in zip(compiled, results(CurveTerms(sample.bound_model), sample, float), strict=True):
        assert_allclose(found, expected, atol=2e-4, rtol=2e-4)


@pytest.mark.parametrize("model", ["2pl", "grm", "gpcm", "3pl", "rank-2pl", "mgppm"])
def test_single_precision_survives_long_tests_of_steep_items(model):
    sample = draw({"model": model, "J": 240, "a": 9})
    terms = UtilityTerms(sample.bound_model)
    single, double = (results(terms, sample, dtype, spread=2.0) for dtype in (np.float32, np.float64))
    assert all(np.isfinite(each).all() for each in single)
    for found, expected in zip(single[:3], double[:3], strict=True):
        assert_allclose(found, expected, atol=1e-3, rtol=1e-3)


@pytest.mark.parametrize(("dtype", "largest", "error"), [(np.float64, 690, 1e-12), (np.float32, 60, 5e-7)])
def test_the_exponential_in_lanes(dtype, largest, error):
    @kernel
    def exponentials(numbers):
        for at in range(0, len(numbers), lanes.lane_count(numbers)):
            lanes.store(numbers, at, lanes.exp(lanes.load(numbers, at)))
        return numbers

    numbers = np.linspace(-largest, largest, 4096, dtype=dtype)
    assert_allclose(exponentials(numbers.copy()), np.exp(numbers, dtype=float), rtol=error)
