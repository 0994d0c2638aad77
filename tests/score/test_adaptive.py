"""The engine of adaptive tests, against the reference and a test that takes one person at a time."""

import numpy as np
import pytest
from known_items import drawn, reference_case, slow_derivatives
from numpy.testing import assert_allclose

from simstudy.arrays import MISSING
from simstudy.data import Dataset
from simstudy.errors import InputError
from simstudy.estimate.marginal import MarginalML
from simstudy.estimate.parameter_table import parameter_table
from simstudy.score.adaptive.administer import administer
from simstudy.score.adaptive.rules import AdaptiveTest, Area
from simstudy.selection import ItemSelection

AXIS = np.linspace(-9, 9, 721)
SHARES = {"x": ("1-10", 0.5), "y": ("11-20", 0.3), "z": ("21-60", 0.2)}
AREAS = tuple(Area(name, ItemSelection((items,)), share) for name, (items, share) in SHARES.items())


def items_by_person(administered):
    return [items.tolist() for items in np.split(administered.items, np.cumsum(administered.lengths)[:-1])]


def test_every_person_gets_the_items_of_the_reference(reference):
    bound_model, values, responses, expected = reference_case(reference, "sim_adaptive", "3pl")
    scores, administered, _ = administer(AdaptiveTest(se=0.3, max_items=30), bound_model, values, responses)
    persons = expected["persons"]
    assert items_by_person(administered) == [[item - 1 for item in person["items"]] for person in persons]
    assert_allclose(scores.estimate[:, 0], [person["theta"] for person in persons], atol=1e-6)
    assert_allclose(scores.se[:, 0], [person["se"] for person in persons], atol=1e-6)


def slow_merits(select, bound_model, values, theta, step):
    if select == "information":
        return np.array(
            [(first**2 / p).sum() for p, first, _ in slow_derivatives(bound_model, values, np.array([theta]))]
        )
    points, weights = np.polynomial.legendre.leggauss(24)
    tables = bound_model.item_tables(values, theta + np.r_[0, 3 / np.sqrt(step + 1) * points][None])
    return np.array([(table[:, :1] * np.log(table[:, :1] / table[:, 1:])).sum(axis=0) @ weights for table in tables])


@pytest.mark.parametrize("select", ["information", "kl"])
@pytest.mark.parametrize("model", ["3pl", "nrm", {"each": ["2pl", "grm"]}], ids=str)
def test_each_item_is_the_best_of_those_left_that_have_a_response(select, model):
    bound_model, values, responses = drawn(model=model, N=8, J=40, omission_rate=0.2)
    scores, administered, _ = administer(AdaptiveTest(select, 8), bound_model, values, responses)
    tables = bound_model.item_tables(values, AXIS[None])
    for theirs, items, score in zip(responses, items_by_person(administered), scores.estimate, strict=True):
        posterior, left = np.exp(-(AXIS**2) / 2), theirs != MISSING
        for step, item in enumerate(items):
            merits = slow_merits(select, bound_model, values, posterior @ AXIS / posterior.sum(), step)
            assert item == np.where(left, merits, -1).argmax()
            posterior, left[item] = posterior * tables[item][theirs[item]], False
        assert_allclose(score, posterior @ AXIS / posterior.sum(), atol=1e-6)


@pytest.mark.parametrize("kind", ["eap", "map", "ml", "wle"])
def test_a_score_is_that_of_a_fixed_test_of_the_same_items(kind):
    bound_model, values, responses = drawn(model="grm", options=3, N=200, J=40, theta={"dist": "normal", "sd": 2})
    scores, administered, _ = administer(AdaptiveTest(se=0.4, max_items=12), bound_model, values, responses, kind)
    seen = Dataset(administered.seen(responses), bound_model.items)
    fixed = MarginalML(scores=kind).fit(parameter_table(bound_model).holding(values), seen).scores
    assert_allclose(scores, fixed, atol=5e-4)
    assert scores.runaway.any() == (kind == "ml")
    assert np.array_equal(administered.met_rule, scores.se[:, 0] < 0.4)
    assert (administered.lengths[~administered.met_rule] == 12).all()


def test_a_posterior_far_from_the_prior_is_not_cut_off():
    far = {"dist": "normal", "mean": 8, "sd": 0.5}
    bound_model, values, responses = drawn(model="2pl", N=3, J=80, a=2.5, b=far, theta=far)
    scores = administer(AdaptiveTest(max_items=80), bound_model, values, responses).scores
    axis = np.linspace(0, 12, 1201)
    tables = np.array(bound_model.item_tables(values, axis[None]))
    posteriors = tables[np.arange(80), responses].prod(axis=1) * np.exp(-(axis**2) / 2)
    assert_allclose(scores.estimate[:, 0], posteriors @ axis / posteriors.sum(axis=1), atol=1e-4)


def test_strata_rise_in_slope_and_give_the_nearest_difficulty():
    bound_model, values, responses = drawn(model="2pl", N=20, J=60)
    test = AdaptiveTest("a-stratified", 6, strata=3, start=1.0)
    items = administer(test, bound_model, values, responses).administered.items.reshape(20, 6)
    a, d = values.reshape(-1, 2).T
    stratum = a.argsort().argsort() // 20
    assert (stratum[items] == [0, 0, 1, 1, 2, 2]).all()
    assert (items[:, 0] == np.where(stratum == 0, np.abs(-d / a - 1), np.inf).argmin()).all()


def test_random_selection_uses_all_items_alike_and_none_twice():
    administered = administer(AdaptiveTest("random", 10), *drawn(model="2pl", N=3000, J=40)).administered
    assert all(len(set(items)) == 10 for items in items_by_person(administered))
    assert_allclose(administered.exposure, 0.25, atol=0.03)


def test_items_in_order_make_a_fixed_test():
    administered = administer(AdaptiveTest("in-order", 4), *drawn(model="2pl", N=3, J=9)).administered
    assert (items_by_person(administered), administered.overlap) == ([[0, 1, 2, 3]] * 3, 1)


def test_randomesque_shares_the_first_item_among_the_best():
    bound_model, values, responses = drawn(model="3pl", N=3000, J=50)
    exposure = administer(
        AdaptiveTest(max_items=1, randomesque=5), bound_model, values, responses
    ).administered.exposure
    best = slow_merits("information", bound_model, values, 0.0, 0).argsort().argsort() >= 45
    assert_allclose(exposure, 0.2 * best, atol=0.03)


def test_sympson_hetter_holds_the_exposure_of_new_persons():
    bank = drawn(model="3pl", N=8000, J=80)
    free, held = (administer(AdaptiveTest(max_items=8, max_exposure=limit), *bank) for limit in (None, 0.25))
    assert (free.administered.exposure.max(), held.problem) == (1, "")
    assert 0.24 < held.administered.exposure.max() < 0.275
    assert held.scores.se.mean() > free.scores.se.mean()


def test_exposure_control_that_cannot_work_says_so():
    test = AdaptiveTest(se=0.05, max_items=3, max_exposure=0.3)
    assert "max_exposure could not be held at 0.3" in administer(test, *drawn(model="2pl", N=5, J=4)).problem


@pytest.mark.parametrize("select", ["information", "a-stratified", "random"])
def test_every_test_meets_the_quotas(select):
    test = AdaptiveTest(select, 10, areas=AREAS)
    for items in items_by_person(administer(test, *drawn(model="2pl", N=50, J=60)).administered):
        assert np.bincount(np.digitize(items, [10, 20])).tolist() == [5, 3, 2]


def test_a_classification_ends_at_the_first_interval_without_the_cut():
    bank = drawn(model="2pl", N=300, J=60)
    _, administered, _ = administer(AdaptiveTest(cut=(0.5,), confidence=0.9, min_items=2, max_items=8), *bank)
    fixed = [administer(AdaptiveTest(max_items=length), *bank).scores for length in range(2, 9)]
    decided = np.array([np.abs(each.estimate - 0.5) > 1.6449 * each.se for each in fixed])[..., 0]
    assert np.array_equal(administered.lengths, np.where(decided.any(axis=0), decided.argmax(axis=0) + 2, 8))
    assert len(set(administered.lengths)) > 4


def test_overlap_is_the_mean_over_all_pairs_of_persons():
    bound_model, values, responses = drawn(model="2pl", N=30, J=30)
    administered = administer(AdaptiveTest(se=0.5, max_items=12), bound_model, values, responses).administered
    given = 1 * (administered.seen(responses) != MISSING)
    assert administered.overlap == pytest.approx(
        (given @ given.T)[np.triu_indices(30, 1)].mean() / given.sum(axis=1).mean()
    )


def test_persons_whose_items_run_out_are_scored_and_counted():
    bound_model, values, responses = drawn(model="2pl", N=4, J=60)
    responses[0], responses[1, 3:], responses[2, :10] = MISSING, MISSING, MISSING
    scores, administered, _ = administer(AdaptiveTest(max_items=10, areas=AREAS), bound_model, values, responses)
    assert administered.lengths.tolist() == [0, 3, 10, 10]
    assert (scores.estimate[0, 0], scores.se[0, 0]) == (0, 1)
    assert administered.shortfalls() == [
        "the bank ran out for 2 of 4 persons before a rule to stop was met",
        "the content quotas could not be met for 2 of 4 persons, who lack responses in an area",
    ]
    assert administer(AdaptiveTest(se=0.01), bound_model, values, responses).administered.ran_out.all()


@pytest.mark.parametrize(
    ("rules", "message"),
    [
        ({}, "needs a rule to stop by"),
        ({"max_items": 61}, "the bank would run out: it has 60 items, and max_items is 61"),
        ({"max_items": 5, "min_items": 6, "se": 0.3}, "min_items is 6, but max_items is 5"),
        ({"max_items": 30, "areas": AREAS}, "quota of x cannot be met: a test of 30 items needs 15 from it"),
        ({"max_items": 5, "areas": AREAS[:2]}, "item 21 is in no area"),
        ({"max_items": 20, "max_exposure": 0.3}, "the mean exposure is at least 0.333"),
        ({"max_items": 10, "max_exposure": 0.4, "areas": AREAS}, "at least 5 of the 10 items in x"),
        ({"se": 0.3, "select": "a-stratified"}, "needs max_items"),
    ],
)
def test_rules_that_the_bank_cannot_meet_are_refused(rules, message):
    with pytest.raises(InputError, match=message):
        AdaptiveTest(**rules).check(60)
