import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.stats import chisquare

from simstudy.api.generating import read_condition
from simstudy.simulate import responses, uniforms
from simstudy.simulate.booklets import Assignment, Booklet
from simstudy.sparse import SparseResponses
from simstudy.spec.study import Study


@pytest.mark.parametrize(
    "conditions",
    [
        {"model": {"each": ["3pl", "grm", "2pl"]}},
        {"model": "gpcm", "local_dependence": 1},
        {"model": {"each": ["2pl", "mrm"]}},
    ],
    ids=str,
)
def test_drawing_a_few_items_at_a_time_gives_the_same_data(conditions, monkeypatch):
    condition = read_condition(conditions | {"N": 50, "J": 30}, seed=1)
    whole = condition.draw(1).data.responses
    monkeypatch.setattr(uniforms, "UNIFORMS_AT_ONCE", 120)
    assert np.array_equal(condition.draw(1).data.responses, whole)


@pytest.mark.parametrize(
    "conditions",
    [
        {"model": {"each": ["3pl", "grm"]}, "booklets": {"items": [["1-8"], ["5-19", 30], ["20-29"]]}},
        {"model": "sirt-mm", "booklets": 6, "careless": 0.2, "omission_rate": 0.1},
        {"model": "gpcm", "local_dependence": 1, "items_per_person": 4},
        {"model": "2pl", "traits": 2, "booklets": 3, "items_per_person": 4},
        {"model": "nrm", "items_per_person": 5, "omission_rate": 0.4, "omission_slope": 1, "not_reached": 0.5},
        {"model": "2pl", "groups": {"a": {"items": ["1-9"], "omission_rate": 0.1}, "b": {"items": ["5-30"]}}},
    ],
    ids=str,
)
def test_drawing_only_the_items_given_gives_the_same_data(conditions, monkeypatch):
    condition, drawn = read_condition(conditions | {"N": 70, "J": 30}, seed=1), []
    for is_sparse in (False, True):
        monkeypatch.setattr(responses, "_is_sparse", lambda *_, answer=is_sparse: answer)
        drawn.append(condition.draw(1))
    full, sparse = (sample.data for sample in drawn)
    assert isinstance(sparse.stored, SparseResponses) != ("careless" in conditions)
    assert np.array_equal(full.responses, sparse.responses)
    assert drawn[0].checksum == drawn[1].checksum
    assert full.forms == sparse.forms
    assert np.array_equal(full.has_responded, sparse.has_responded)


@pytest.mark.parametrize(
    ("conditions", "fit"),
    [
        ({"model": {"each": ["2pl", "grm"]}, "items_per_person": 9}, {"model": {"each": ["2pl", "grm"]}}),
        ({"model": "rasch", "N": 3000, "booklets": {"items": [["1-8"], ["5-20"]]}}, {"model": "rasch"}),
        ({"model": "2pl", "booklets": 5, "omission_rate": 0.2}, {"model": "2pl", "scores": "wle"}),
        (
            {"model": "2pl", "booklets": {"items": [["1-8"], ["5-20"]]}, "omission_rate": 0.2},
            {"model": "2pl", "scoring": "omit-as-incorrect"},
        ),
        ({"model": "grm", "items_per_person": 9}, {"model": "grm", "scores": "map"}),
        ({"model": "sirt-mm", "booklets": 5}, {"model": "2pl", "scoring": "first-attempt"}),
        ({"model": "2pl", "groups": {"a": {"items": ["1-12"]}, "b": {"items": ["5-20"]}}}, {"model": "2pl"}),
    ],
    ids=str,
)
def test_sparse_responses_are_fitted_like_their_matrix_without_making_it(conditions, fit, monkeypatch):
    (cell,) = Study.read({"conditions": {"N": 400, "J": 20} | conditions, "fit": [fit]}).cells
    settings, results = cell.fits[0].fit, []
    for is_sparse in (False, True):
        monkeypatch.setattr(responses, "_is_sparse", lambda *_, answer=is_sparse: answer)
        sample = cell.condition.draw(1)
        data = cell.condition.scored(sample, settings.coding(sample.data.items))
        results.append(settings.estimate(data))
    full, sparse = results
    assert sparse.log_likelihood == pytest.approx(full.log_likelihood, abs=1e-8)
    assert_allclose(sparse.estimates.se, full.estimates.se, rtol=1e-5)
    assert_allclose(sparse.scores.estimate, full.scores.estimate, atol=1e-7)
    assert isinstance(data.stored, SparseResponses)
    assert "matrix" not in vars(data.stored)


def test_any_uniform_is_numpys_own():
    items, persons = np.array([0, 1, 17, 299]), np.array([0, 1, 2, 500, 999])
    found = uniforms.Uniforms(np.random.default_rng(5), 300, 1000, is_sparse=True).at(items, persons[None])
    assert np.array_equal(found, np.random.default_rng(5).random((300, 1000))[np.ix_(items, persons)])


def test_every_pair_of_a_booklets_items_is_as_likely_whatever_the_person_before_got():
    booklets = [Booklet(slice(0, 10), np.array([5])), Booklet(slice(10, 20_010), np.arange(5))]
    given = np.ones((20_010, 6), np.int32)
    Assignment.at_random(booklets, 6, 2, np.random.default_rng(1)).blank(given)
    assert (given[:10] == [-1] * 5 + [1]).all()
    pairs, pair = np.unique(given[10:], axis=0, return_inverse=True)
    pair = pair.ravel()  # NumPy 2.0.0 gives a column.
    assert (pairs.sum(axis=1) == -2).all()
    assert len(pairs) == 10
    assert chisquare(np.bincount(10 * pair[::2] + pair[1::2], minlength=100)).pvalue > 0.01
