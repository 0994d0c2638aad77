"""M2 of a long test, in a few coordinates for each item, against M2 from the covariance of all moments."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import simstudy
from simstudy.diagnose import moment_residuals, reduced_moments
from simstudy.diagnose.fourth_moments import fourth_moments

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


def test_the_limit_on_moments_holds_only_with_gaps():
    frame = simstudy.generate(model="2pl", N=1200, J=155).responses.astype(float)
    assert simstudy.fit(frame, "2pl", se=False).statistic("m2_df") == 155 * 156 // 2 - 310
    frame.iloc[0, 0] = np.nan
    with pytest.raises(simstudy.InputError, match="12,090 moments, and with missing responses the limit is 12,000"):
        simstudy.fit(frame, "2pl", se=False).statistic("m2")
