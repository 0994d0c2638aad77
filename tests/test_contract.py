"""What every registered model must satisfy."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.stats import chi2

import simstudy
from simstudy.estimate.coordinates import coordinates_of
from simstudy.estimate.engines import estimate
from simstudy.estimate.integration import integrate
from simstudy.estimate.modes import by_differences
from simstudy.estimate.objective import Objective, differenced
from simstudy.estimate.result import Options
from simstudy.estimate.utility_terms import UtilityTerms
from simstudy.model import MODELS

MIXED_FORMATS = {"item_type": {"each": ["mtf", "cms", "select-n"]}, "options": {"each": [4, 5]}}
FLAT_LIKELIHOODS = ("mcm", "srm-mc")
"""Far apart values give nearly the same curves even at this N, so the truth is tested by the likelihood ratio."""
VARIANTS = [{"model": name} for name, model in MODELS.items() if model().defaults()] + [
    {"model": "grm", "options": {"each": [2, 3, 6]}},
    {"model": "gpcm", "options": {"each": [2, 4]}},
    {"model": "sirt-mm", "gammas": 2},
    {"model": "sirt-mm", "gammas": 1, "options": 5, "attempts": 2},
    {"model": "nrm", "constraint": "sum-zero"},
    {"model": "mrm-ld", **MIXED_FORMATS},
    {"model": "b-mirt", "options": 3, "correlation": -0.5},
    {"model": "2pl", "traits": 2},
    {"model": "grm", "options": 3, "design": {"each": [[1], [2], [1, -2]]}},
    {"model": "gpcm", "options": 3, "traits": 2},
    {"model": "2pl", "traits": 3},
    {"model": "grm", "options": 3, "traits": 3},
    {"model": "gpcm", "options": 3, "design": {"each": [[1], [2], [3], [1, 3]]}},
    {"model": "mgppm", "traits": 3, "form": "alternative"},
    {"model": "mgppm", "traits": 3, "rank_scores": [[2.5, 1, 0]]},
    {"model": "mgppm", "traits": 2, "item_type": "graded"},
    {"model": "mgppm", "traits": 4, "options": 4, "item_type": {"each": ["mole", "pick"]}},
    {"model": "rank-2pl", "traits": 4, "options": {"each": [2, 4]}, "item_type": {"each": ["rank", "mole", "pick"]}},
    {"model": "tirt", "traits": 3, "item_type": "graded"},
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
        by_trait = np.zeros((2, 16)) if len(theta) == 2 else (None, None)
        expected = differenced(part.block, values, theta, counts, by_trait[1])
        if pullback:
            assert_allclose(pullback(counts, by_trait[0]), expected, rtol=1e-5, atol=1e-5)
        if pullback and len(theta) == 2:
            assert_allclose(*by_trait, rtol=1e-5, atol=1e-5)


def test_hooks_agree_with_the_curves(variant):
    sample = draw(variant, 16)
    form, theta = sample.form, sample.theta
    tables = form.item_tables(sample.values, theta.T)
    expected = np.log([table[own, range(16)] for table, own in zip(tables, sample.responses.T, strict=True)]).T
    assert_allclose(form.log_probabilities(sample.values, theta, sample.responses), expected, rtol=1e-8)
    if all(part.block.utilities() for part in form.parts):
        terms, persons = UtilityTerms(form), np.arange(16)
        found = terms.derivatives(terms.arranged(sample.responses), sample.values, persons, theta)
        for own, other in zip(
            found, by_differences(form, sample.values, sample.responses)(persons, theta), strict=True
        ):
            assert_allclose(own, other, rtol=1e-3, atol=1e-3)
        thetas = np.repeat(theta[..., None], 8, axis=2)
        gradient = terms.differentiate(terms.arranged(sample.responses), sample.values, thetas)[2][0]
        way = 1e-6 * np.random.default_rng(1).normal(size=form.size)
        above, below = (form.log_probabilities(sample.values + s * way, theta, sample.responses).sum() for s in (1, -1))
        assert gradient @ way == pytest.approx((above - below) / 2, rel=1e-5)


def test_rescaling_keeps_the_curves(variant):
    sample = draw(variant, 16)
    mean, sd = 0.4 * sample.form.movable, np.where(sample.form.movable, -1.3, 1)
    rescaled = sample.form.tables(sample.form.rescale(sample.values, mean, sd), ((sample.theta - mean) / sd).T)
    for (_, table), (_, other) in zip(sample.form.tables(sample.values, sample.theta.T), rescaled, strict=True):
        assert_allclose(other, table, rtol=1e-8)


def test_truth_satisfies_the_constraints(variant):
    sample = draw(variant, 16)
    coordinates = coordinates_of(sample.form)
    free = coordinates.free(sample.values)
    assert_allclose(coordinates.values(free), sample.values, atol=1e-9)
    assert ((coordinates.lower <= free) & (free <= coordinates.upper)).all()


def test_generated_frequencies_match_the_probabilities(variant):
    sample = draw(variant, 2000 if variant["model"] == "tirt" else 20_000)  # Its tables are slow integrals.
    for part, table in sample.form.tables(sample.values, sample.theta.T):
        chosen = sample.responses[:, part.items].T[:, None] == np.arange(table.shape[1])[:, None]
        for weight in (np.ones(len(sample.theta)), sample.theta[:, 0]):
            z = (chosen - table) @ weight / np.sqrt((table * (1 - table)) @ weight**2 + 1)
            assert abs(z).max() < 4.5


def test_parameters_are_recovered_at_large_n(variant, tmp_path):
    model = MODELS[variant["model"]]
    method = "mml" if "mml" in model.methods else "uls"
    traits = len(draw(variant, 16).theta.T)
    conditions = variant | {"N": 50_000 if traits == 1 else 10_000 if traits == 2 else 4000, "J": 12}
    conditions |= {} if model.omission_parameter else {"omission_rate": 0.05}
    spec = {"replications": 1, "conditions": conditions, "fit": {"method": method}, "metrics": ["coverage"]}
    if variant["model"] in FLAT_LIKELIHOODS:
        sample = draw(variant, 50_000)
        fit = estimate(sample.form.model, sample.items, sample.responses, Options())
        ratio = 2 * (
            fit.log_likelihood - integrate(Objective(sample.form, sample.responses), sample.values).log_likelihood
        )
        assert fit.status == "converged"
        assert 1e-4 < chi2.sf(ratio, fit.n_parameters) < 1 - 1e-4
        return
    estimates = simstudy.run(spec, tmp_path, quiet=True).estimates.query("flag == ''")
    errors = estimates["estimate"] - estimates["true"]
    assert set(estimates["status"]) == {"converged"}
    assert errors.count() >= 24
    assert errors.abs().median() < 0.1
    if method == "mml":
        z = errors / estimates["se"]
        assert z.count() >= 24
        assert abs(z).max() < 4.5
        assert 0.3 < z.std() < 1.6
        assert estimates["se"].median() < (0.1 if traits == 1 else 0.2)
