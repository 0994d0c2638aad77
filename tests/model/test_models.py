"""Test vectors and limiting cases from the papers."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import simstudy
from simstudy.api.generating import read_condition
from simstudy.model import MODELS
from simstudy.model.formats import ATTEMPTS, MTF, NOMINAL, OMISSIONS, ORDERED, PICK, RANK, selection_item
from simstudy.model.items import Item
from simstudy.model.scoring import scored


def curves(name, item, values, theta, **settings):
    block = MODELS[name](**settings).item_set([item])
    return block.curves(np.array([values], float), np.atleast_2d(theta).astype(float))[0][0]


def test_sirt_mm_test_vector():
    table = curves("sirt-mm", Item(ATTEMPTS, 4, 4), [1.7, 0.2, 1, -0.5], [-0.7], gammas=2)
    assert_allclose(table[:, 0], [0.383495, 0.457226, 0.092078, 0.067200], atol=1e-6)


def test_sirt_mm_limits():
    theta = np.linspace(-30, 3, 12)
    table = curves("sirt-mm", Item(ATTEMPTS, 5, 5), [1.2, 0.5, 1, -2], theta, gammas=2)
    truncated = curves("sirt-mm", Item(ATTEMPTS, 4, 5), [1.2, 0.5, 1, -2], theta, gammas=2)
    assert_allclose(table[:, 0], 1 / 5)
    assert_allclose(table[0], curves("2.5pl", Item(ORDERED, 2, 5), [1.2, -0.6], theta)[1])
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


def test_mrm_ld_test_vector():
    """The paper's vector is given gamma = -1, which moves each intercept against the key by a_star."""
    table = curves("mrm", selection_item(MTF, (1, 0, 1)), [1.2, -0.8, 0.5, -0.2, 0.4, -0.1], [0.5])[:, 0]
    by_written_pattern = table.reshape(2, 2, 2).T.ravel()
    wanted = [0.092818, 0.107839, 0.092818, 0.107839, 0.138468, 0.160876, 0.138468, 0.160876]
    assert_allclose(by_written_pattern, wanted, atol=1e-6)


def test_scoring_rules_test_vector():
    item = selection_item(MTF, (0, 0, 1, 1))
    written = "0000 1000 0100 0010 0001 1100 1010 1001 0110 0101 0011 0111 1011 1101 1110 1111"
    categories = [int(pattern[::-1], 2) for pattern in written.split()]
    wanted = {"dichotomous": "0000000000100000", "ripkey": "0001101111200000", "partial": "2113302222433112"}
    for rule, scores in wanted.items():
        assert "".join(map(str, scored((item,), rule).lookups[0][categories])) == scores


def test_mcmo_test_vector_and_limits():
    values, theta = [-1.5, -0.5, 0, -0.2, -0.9, 0, 0, 0], np.linspace(-3, 3, 7)
    item = Item(OMISSIONS, 3, 2, (2,))
    assert_allclose(curves("mcmo", item, values, [[0], [0]])[:, 0], [0.183960, 0.274683, 0.541357], atol=1e-6)
    guessing = curves("mcm", Item(NOMINAL, 2, 2, (1,)), values, theta)
    assert_allclose(curves("mcmo", item, values, [theta, 0 * theta - 40])[1:], guessing)
    nominal = curves("nrm", Item(NOMINAL, 3), values[:6], theta)
    assert_allclose(curves("mcmo", item, values, [theta, 0 * theta + 40]), nominal)


def test_srm_mc_limits():
    item, choice, theta = Item(NOMINAL, 3), [-1, 0.2, 0.8, 0.5, -0.1, -0.4], np.linspace(-3, 3, 7)
    nominal = curves("nrm", item, choice, theta)
    assert_allclose(curves("srm-mc", item, [1, 40, *choice], theta), nominal)
    assert_allclose(curves("nrm-2d", item, [*choice, 0], [theta, -theta]), nominal)
    stepped = curves("srm-mc", item, [0.7, 1, *choice], theta)
    assert_allclose(stepped[1:], nominal[1:] / (1 + np.exp(-0.7 * theta - 1)))
    assert_allclose(curves("srm-mc-2d", item, [0.7, 1, *choice], [theta, theta]), stepped)


@pytest.mark.parametrize(
    ("name", "wanted"),
    [
        ("mgppm", [0.220581, 0.297753, 0.109537, 0.073425, 0.199590, 0.099113]),
        ("rank-2pl", [0.196390, 0.265098, 0.137200, 0.091968, 0.206700, 0.102644]),
    ],
)
def test_forced_choice_test_vector_and_pairs(name, wanted):
    triplet, pair = Item(RANK, 6, 3, traits=(1, 2, 3)), Item(RANK, 2, 2, traits=(1, 3))
    theta = [[0.5], [-0.2], [0.1]]
    assert_allclose(curves(name, triplet, [1, 1, 1, 0, 0, 0], theta, dimensions=3)[:, 0], wanted, atol=1e-6)
    picked = curves(name, triplet._replace(format=PICK, categories=3), [1, 1, 1, 0, 0, 0], theta, dimensions=3)
    assert_allclose(picked[:, 0], np.reshape(wanted, (3, 2)).sum(axis=1), atol=2e-6)
    assert curves(name, pair, [1, 1, 0, 0], theta, dimensions=3)[0, 0] == pytest.approx(1 / (1 + np.exp(-0.4)))


@pytest.mark.parametrize(("rate", "intercept"), [(0.05, -2.118), (0.10, -0.978), (0.15, -0.181)])
def test_an_omission_rate_sets_the_intercept_of_not_knowing(rate, intercept):
    data = simstudy.generate(model="mcmo", N=500, J=1000, omission_rate=rate)
    assert (data.responses == 0).to_numpy().mean() == pytest.approx(rate, rel=0.1)
    condition = read_condition({"model": "mcmo", "N": 500, "J": 20, "omission_rate": rate}, 1)
    assert -0.99 + condition.omission_shift == pytest.approx(intercept, abs=0.01)
