"""M2 of a long test, in a few coordinates for each item, against M2 from the covariance of all moments."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import simstudy
from simstudy.diagnose import reduced_moments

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


def test_the_limit_on_moments_holds_only_with_gaps():
    frame = simstudy.generate(model="2pl", N=1200, J=112).responses.astype(float)
    assert simstudy.fit(frame, "2pl", se=False).statistic("m2_df") == 112 * 113 // 2 - 224
    frame.iloc[0, 0] = np.nan
    with pytest.raises(simstudy.InputError, match="6,328 moments, and with missing responses the limit is 6,000"):
        simstudy.fit(frame, "2pl", se=False).statistic("m2")
