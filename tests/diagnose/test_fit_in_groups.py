"""Statistics of fit with groups and with fixed values."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import log_expit, logsumexp

import simstudy

CASE = Path(__file__).parents[1] / "reference" / "sim_groups_grm"
APART = {"r": {}, "f": {"share": 0.4, "theta": {"dist": "normal", "mean": -1, "sd": 1.3}}}
LINKED = {"r": {"items": ["1-7"]}, "f": APART["f"] | {"items": ["3-10"], "shift": {"items": [7], "b": 1}}}
UNLINKED = {"anchors": "none", "distributions": "equal"}


def drawn(replication=1, **conditions):
    return simstudy.generate(**{"model": "2pl", "N": 1000, "J": 10} | conditions, replication=replication).responses


def fit(frame, model="2pl", **settings):
    return simstudy.fit(frame, model, se=False, **({"group": "group"} if "group" in frame else {}), **settings)


@pytest.mark.parametrize(("case", "settings"), [("equal", {}), ("anchored", {"anchors": "1-4"})])
def test_m2_and_srmsr_match_mirt(case, settings):
    frame, mirt = pd.read_csv(CASE / "responses.csv"), json.loads((CASE / "fit_statistics.json").read_text())[case]
    fitted = fit((frame >= 2).astype(int).assign(group=frame["group"]), **settings)
    pooled = np.average(np.square(mirt["srmsr"]), weights=frame.groupby("group").size()) ** 0.5
    rmsea = np.sqrt(3 * (mirt["m2"] - mirt["df"]) / (len(frame) * mirt["df"]))
    found = [fitted.statistic(name) for name in ("m2", "m2_df", "srmsr", "m2_rmsea")]
    assert_allclose(found, [mirt["m2"], mirt["df"], pooled, rmsea], rtol=5e-3)


@pytest.mark.parametrize("omission_rate", [0, 0.2])
def test_groups_that_share_nothing_add_up_to_their_separate_fits(omission_rate):
    frame = drawn(groups=APART, omission_rate=omission_rate).sample(frac=1, random_state=1)
    together = fit(frame, tolerance=1e-10, **UNLINKED)
    apart = [fit(rows.drop(columns="group"), tolerance=1e-10) for _, rows in frame.groupby("group")]
    for name in ("m2", "m2_df", "s_x2", "s_x2_df"):
        assert_allclose(together.statistic(name), sum(each.statistic(name) for each in apart), rtol=2e-3)
    assert_allclose(
        together.statistic("zh_person")[frame["group"].to_numpy() == "f"], apart[0].statistic("zh_person"), atol=2e-3
    )


@pytest.mark.parametrize(
    ("conditions", "settings"),
    [
        ({"groups": APART}, {}),
        ({"groups": LINKED, "omission_rate": 0.1}, {"anchors": "3-5"}),
        ({"model": "3pl", "g": 0.2, "a": 1.5}, {"model": "3pl", "fix": {"g": 0.2, "a": 1.5}}),
    ],
    ids=["equal", "forms", "fixed"],
)
def test_the_tests_hold_their_level(conditions, settings):
    fits = [fit(drawn(number + 1, **conditions), **settings) for number in range(40)]
    for name in ("m2", "s_x2"):
        # The replications together give one chi-square.
        total, df = (np.sum([each.statistic(key) for each in fits]) for key in (name, f"{name}_df"))
        assert abs(total - df) < 3 * np.sqrt(2 * df)
    p = np.ravel([each.statistic("ld_x2_p") for each in fits])
    assert 0 < np.mean(p[np.isfinite(p)] < 0.05) < 0.08


def test_an_item_that_is_wrongly_held_equal_misfits():
    frame = drawn(N=2000, groups={"r": {}, "f": APART["f"] | {"shift": {"items": [7], "d": 1.2}}})
    equal, freed = fit(frame), fit(frame, differ={"d": [7]})
    for test, settings in (("s_x2_p", {}), ("stone_p", {"samples": 20})):
        assert equal.statistic(test, **settings).idxmin() == "item7"
        assert equal.statistic(test, **settings)["item7"] < 0.001 < freed.statistic(test, **settings)["item7"]
    assert equal.statistic("m2_p") < 0.001 < freed.statistic("m2_p")


def test_waic_takes_each_person_under_their_own_group():
    frame = drawn(N=300, J=5, groups=APART).sample(frac=1, random_state=1)
    fitted = fit(frame, method="bayes", anchors="1-3", ess=0, rhat=2)
    draws, nodes = fitted.result.estimates.posterior.draws, np.linspace(-6, 6, 61)
    by_person = []
    for values, (_, rows) in zip(np.split(draws, 2, axis=1), frame.groupby("group"), strict=True):
        theta = values[:, -2, None] + np.sqrt(values[:, -1, None]) * nodes
        logits = values[:, 0:-2:2, None] * theta[:, None] + values[:, 1:-2:2, None]
        responses = rows.drop(columns="group").to_numpy(float)
        joint = responses @ log_expit(logits) + (1 - responses) @ log_expit(-logits) - nodes**2 / 2
        by_person.append(logsumexp(joint, axis=2) - logsumexp(-(nodes**2) / 2))
    logs = np.hstack(by_person)
    waic = -2 * (logsumexp(logs, axis=0, b=1 / len(draws)) - logs.var(axis=0, ddof=1)).sum()
    assert fitted.statistic("waic") == pytest.approx(waic, abs=0.05)
    assert fitted.statistic("loo") == pytest.approx(waic, abs=1)
    assert 0 < fitted.statistic("p_dic") < len(frame)
    assert fitted.statistic("ppp_p").min() > 0.05
