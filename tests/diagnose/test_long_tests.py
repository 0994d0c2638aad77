"""The quick ways to M2 of a long test, against M2 from the covariance of all moments."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import simstudy
from simstudy.diagnose import margins, moment_residuals, reduced_moments, scattered_gaps
from simstudy.diagnose.discrepancy import by_factors
from simstudy.diagnose.fourth_moments import fourth_moments
from simstudy.diagnose.moments import Moments

APART = {"r": {}, "f": {"theta": {"dist": "normal", "mean": -0.5, "sd": 1.2}}}
FORMS = {"r": {"items": ["1-44"]}, "f": {"items": ["35-48"], "omission_rate": 0.1}}


def both_ways(frame, model, names, monkeypatch):
    def find():
        fit = simstudy.fit(frame, model, se=False, restarts=0, **({"group": "group"} if "group" in frame else {}))
        return [fit.statistic(name) for name in names]

    reduced, made = reduced_moments.ReducedResiduals, []
    monkeypatch.setattr(reduced_moments, "ReducedResiduals", lambda *given: made.append(1) or reduced(*given))
    monkeypatch.setattr(reduced_moments, "WORTHWHILE", 1)
    found = find()
    assert made
    monkeypatch.setattr(reduced_moments, "WORTHWHILE", 0)
    return found, find()


@pytest.mark.parametrize(
    "conditions",
    [{"model": "1pl"}, {"model": "grm"}, {"model": "2pl", "groups": APART}, {"model": "2pl", "groups": FORMS}],
    ids=str,
)
def test_m2star_and_its_indices_are_the_same(conditions, monkeypatch):
    frame = simstudy.generate(**conditions, N=1500, J=48).responses
    names = ("m2star", "m2star_df", "m2star_p", "rmsea", "cfi", "tli")
    assert_allclose(*both_ways(frame, conditions["model"], names, monkeypatch), rtol=1e-5, atol=1e-5)


def test_m2_is_the_same_with_unlike_items_rare_categories_and_persons_who_answered_nothing(monkeypatch):
    frame = simstudy.generate(model="grm", N=330, J=24).responses.astype(float)
    frame.iloc[:, :8] = np.minimum(frame.iloc[:, :8], 1)
    frame.iloc[:, 8:16] = np.minimum(frame.iloc[:, 8:16], 2)
    frame.iloc[:20] = np.nan
    assert_allclose(*both_ways(frame, "grm", ("m2", "m2_df", "m2_p", "m2_rmsea"), monkeypatch), rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize(
    "conditions",
    [
        {"model": "2pl", "omission_rate": 0.2},
        {"model": "2pl", "booklets": 8},
        {"model": "grm", "traits": 3},
        {"model": "2pl", "groups": FORMS},
    ],
    ids=str,
)
def test_single_precision_gives_six_digits(conditions, monkeypatch):
    frame, found = simstudy.generate(**conditions, N=800, J=48), []
    for moments in (0, 10**6):
        monkeypatch.setattr(moment_residuals, "SINGLE_ABOVE", moments)
        settings = {"group": "group"} if "groups" in conditions else {"key": frame.key}
        fit = simstudy.fit(frame.responses, "1pl" if "groups" in conditions else conditions["model"], **settings)
        found.append([fit.statistic("m2star"), fit.statistic("rmsea")])
    assert found[0] != found[1]
    assert_allclose(*found, rtol=1e-6, atol=1e-6)


@pytest.mark.parametrize("share", [0.3, 1.0])
def test_fourth_moments_are_those_of_all_products(share):
    rng = np.random.default_rng(1)
    factors, weights, wanted = rng.normal(size=(70, 1100)), rng.random(1100), rng.random((70, 70)) < share
    sums, row, column, in_order = fourth_moments(factors, weights, wanted)
    pairs = np.argwhere(np.triu(wanted))
    chosen = pairs[np.sort(rng.integers(len(pairs), size=(500, 2)))].reshape(-1, 4)
    a, b, c, d = (np.sort(chosen) if in_order else chosen).T
    assert in_order == (share == 1)
    assert_allclose(sums[row[a, b], column[c, d]], factors[chosen].prod(axis=1) @ weights, atol=1e-9)


def not_reached(frame, share, seed=1):
    rng, (persons, items) = np.random.default_rng(seed), frame.shape
    return frame.mask(
        (np.arange(items) >= items * rng.uniform(0.6, 1, (persons, 1))) & (rng.random((persons, 1)) < share)
    )


def measured_both_ways(fit, collapsed, monkeypatch):
    monkeypatch.setattr(scattered_gaps, "ITERATE_ABOVE", 0)
    monkeypatch.setattr(scattered_gaps, "WORTHWHILE", 1)
    groups = [Moments(group, collapsed) for group in fit._diagnosis._context.groups]
    return scattered_gaps.by_iteration(groups), by_factors(list(map(moment_residuals.EveryResidual, groups)))


@pytest.mark.parametrize("case", ["scattered", "not reached", "groups", "categories"])
def test_iteration_gives_m2_and_nearly_its_p_value_and_rmsea(case, monkeypatch):
    conditions = {"model": "2pl", "N": 600, "J": 48, "omission_rate": 0.1}
    conditions |= {"groups": {"groups": APART}, "categories": {"model": "grm", "J": 15}}.get(case, {})
    frame = simstudy.generate(**conditions).responses.astype({"item1": float})
    if case == "categories":
        frame["item1"] = np.minimum(frame["item1"], 1)
        frame.iloc[:20] = np.nan
    frame = not_reached(frame, 0.2) if case == "not reached" else frame
    fit = simstudy.fit(frame, conditions["model"], se=False, **({"group": "group"} if case == "groups" else {}))
    found, exact = measured_both_ways(fit, False, monkeypatch)
    assert found.df == exact.df
    assert_allclose(found.statistic, exact.statistic, rtol=2e-6)
    monkeypatch.setattr(margins, "LARGEST_EXCESS", 0)
    sd = np.sqrt(2 * exact.df)
    assert abs(margins._steadied(found) - margins._steadied(exact)) < 0.06 * sd
    assert abs(found.excess - exact.excess) < 0.08 * sd


def test_booklets_are_left_to_the_matrix(monkeypatch):
    fit = simstudy.fit(simstudy.generate(model="2pl", N=600, J=48, booklets=3).responses, "2pl", se=False)
    assert measured_both_ways(fit, True, monkeypatch)[0] is None


def test_the_limit_on_moments_holds_only_for_the_matrix(monkeypatch):
    monkeypatch.setattr(moment_residuals, "MOST_MOMENTS", 3000)
    monkeypatch.setattr(scattered_gaps, "ITERATE_ABOVE", 3000)
    frame = simstudy.generate(model="2pl", N=900, J=84, omission_rate=0.1).responses
    assert simstudy.fit(frame, "2pl", se=False).statistic("m2_df") == 84 * 85 // 2 - 168
    frame = simstudy.generate(model="2pl", N=900, J=84, booklets=3).responses
    with pytest.raises(simstudy.InputError, match="3,570 moments, and with these gaps the limit is 3,000"):
        simstudy.fit(frame, "2pl", se=False).statistic("m2")
