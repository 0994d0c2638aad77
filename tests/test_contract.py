"""What every registered model must satisfy."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import simstudy
from simstudy.estimate.coordinates import coordinates_of
from simstudy.estimate.objective import differenced
from simstudy.model import MODELS

VARIANTS = [{"model": name} for name, model in MODELS.items() if model().defaults()] + [
    {"model": "grm", "options": {"each": [2, 3, 6]}},
    {"model": "gpcm", "options": {"each": [2, 4]}},
    {"model": "sirt-mm", "gammas": 2},
    {"model": "sirt-mm", "gammas": 1, "options": 5, "attempts": 2},
]


@pytest.fixture(params=VARIANTS, ids=lambda variant: " ".join(map(str, variant.values())))
def variant(request):
    return request.param


def draw(variant, persons):
    return simstudy.Study.read({"conditions": variant | {"N": persons, "J": 12}}).cells[0].condition.draw(1)


def test_probabilities_are_positive_and_sum_to_one(variant):
    sample = draw(variant, 50)
    for _, table in sample.form.tables(sample.values, 3 * sample.theta.T):
        assert table.min() > 0
        assert_allclose(table.sum(axis=1), 1, atol=1e-12)


def test_pullback_matches_finite_differences(variant):
    sample = draw(variant, 16)
    theta = np.ascontiguousarray(sample.theta.T)
    for part in sample.form.parts:
        values = part.of(sample.values)
        table, pullback = part.block.curves(values, theta)
        counts = np.random.default_rng(1).random(table.shape)
        assert_allclose(pullback(counts), differenced(part.block, values, theta, counts), rtol=1e-5, atol=1e-6)


def test_rescaling_keeps_the_curves(variant):
    sample = draw(variant, 16)
    mean, sd = np.full(sample.theta.shape[1], 0.4), np.full(sample.theta.shape[1], -1.3)
    rescaled = sample.form.tables(sample.form.rescale(sample.values, mean, sd), ((sample.theta - mean) / sd).T)
    for (_, table), (_, other) in zip(sample.form.tables(sample.values, sample.theta.T), rescaled, strict=True):
        assert_allclose(other, table, rtol=1e-9)


def test_truth_satisfies_the_constraints(variant):
    sample = draw(variant, 16)
    coordinates = coordinates_of(sample.form)
    free = coordinates.free(sample.values)
    assert_allclose(coordinates.values(free), sample.values, atol=1e-9)
    assert ((coordinates.lower <= free) & (free <= coordinates.upper)).all()


def test_generated_frequencies_match_the_probabilities(variant):
    sample = draw(variant, 20_000)
    for part, table in sample.form.tables(sample.values, sample.theta.T):
        chosen = sample.responses[:, part.items].T[:, None] == np.arange(table.shape[1])[:, None]
        for weight in (np.ones(len(sample.theta)), sample.theta[:, 0]):
            z = (chosen - table) @ weight / np.sqrt((table * (1 - table)) @ weight**2 + 1)
            assert abs(z).max() < 4.5


def test_parameters_are_recovered_at_large_n(variant, tmp_path):
    conditions = variant | {"N": 50_000, "J": 12, "omission_rate": 0.05}
    spec = {"replications": 1, "conditions": conditions, "metrics": ["coverage"]}
    estimates = simstudy.run(spec, tmp_path, quiet=True).estimates.dropna(subset="se")
    z = (estimates["estimate"] - estimates["true"]) / estimates["se"]
    assert set(estimates["status"]) == {"converged"}
    assert len(z) >= 24
    assert abs(z).max() < 4.5
    assert 0.3 < z.std() < 1.6
    assert estimates["se"].median() < 0.1
