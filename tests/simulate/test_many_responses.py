import numpy as np
import pytest
from scipy.stats import chisquare

from simstudy.api.generating import read_condition
from simstudy.simulate import responses, uniforms
from simstudy.simulate.booklets import Assignment, Booklet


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
    ],
    ids=str,
)
def test_drawing_only_the_items_given_gives_the_same_data(conditions, monkeypatch):
    condition, drawn = read_condition(conditions | {"N": 70, "J": 30}, seed=1), []
    for is_sparse in (False, True):
        monkeypatch.setattr(responses, "_is_sparse", lambda *_, answer=is_sparse: answer)
        drawn.append(condition.draw(1).data.responses)
    assert np.array_equal(*drawn)


def test_any_uniform_is_numpys_own():
    items, persons = np.array([0, 1, 17, 299]), np.array([0, 1, 2, 500, 999])
    found = uniforms.Uniforms(np.random.default_rng(5), 1000, 300, is_sparse=True).of(items, persons)
    assert np.array_equal(found, np.random.default_rng(5).random((300, 1000))[np.ix_(items, persons)])


def test_every_pair_of_a_booklets_items_is_as_likely_whatever_the_person_before_got():
    booklets = [Booklet(slice(0, 10), np.array([5])), Booklet(slice(10, 20_010), np.arange(5))]
    given = np.ones((20_010, 6), np.int32)
    Assignment.at_random(booklets, 6, 2, np.random.default_rng(1)).blank(given)
    assert (given[:10] == [-1] * 5 + [1]).all()
    pairs, pair = np.unique(given[10:], axis=0, return_inverse=True)
    assert (pairs.sum(axis=1) == -2).all()
    assert len(pairs) == 10
    assert chisquare(np.bincount(10 * pair[::2] + pair[1::2], minlength=100)).pvalue > 0.01
