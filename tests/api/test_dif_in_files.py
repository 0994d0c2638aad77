"""Tests of DIF and of nested fits on a user's data."""

import json
from pathlib import Path

import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import simstudy
from simstudy import InputError


@pytest.fixture
def case(reference):
    folder, expected = reference("sim_dif")
    return folder / "responses.csv", expected


def test_a_fit_with_groups_prints_and_saves_the_likelihood_ratio_tests(case, command):
    path, expected = case
    status, output, _ = command("fit", path, "--model", "2pl", "--set", "group=group", "--out", "saved")
    assert status == 0 and "DIF by likelihood ratio, against all other items:" in output and "13.97" in output
    table, in_mirt = pd.read_csv(Path("saved", "dif.csv")), expected["all_others_as_anchor"]["items"]["lr"]
    assert_allclose(table.dif_lr, in_mirt, atol=0.005)
    assert_allclose(table.dif_lr_p_bh, stats.false_discovery_control(stats.chi2.sf(in_mirt, 2)), rtol=0.005)


def test_the_setting_dif_chooses_the_tests(case, command):
    path, expected = case
    settings = ["--set", "group=group", "--set", "anchors=[i1-i4]", "--set", "dif={test: [mh, wald], adjust: none}"]
    rows = json.loads(command("fit", path, "--model", "2pl", *settings, "--json")[1])["dif"]
    assert [row["dif_mh"] for row in rows[:4]] == [None] * 4 and "dif_lr" not in rows[0]
    assert_allclose([row["dif_mh"] for row in rows[4:]], expected["observed_score"]["anchors_plus_studied"]["mh_chisq"])
    assert "against the anchors i1, i2, i3 and i4:" in command("fit", path, "--model", "2pl", *settings)[1]
    assert "DIF" not in repr(simstudy.fit(path, "2pl", group="group", dif="none"))


def test_a_test_that_a_fit_cannot_have_is_named_with_its_reason(case):
    fit = simstudy.fit(case[0], "2pl", group="group", groups="ignore", dif=["lr", "sibtest"])
    assert "No test of DIF by likelihood ratio: it needs a fit with groups: equal." in repr(fit)
    assert_allclose(fit.dif.dif_sibtest_beta, case[1]["sibtest"]["all_others"]["beta"])
    with pytest.raises(InputError, match="needs two or more groups"):
        simstudy.fit(case[0], "2pl", items="i1-i10", dif="mh")


def test_a_nested_fit_is_tested_only_on_the_same_data(case):
    path, expected = case
    equal, anchored = (simstudy.fit(path, "2pl", group="group", **keys) for keys in ({}, {"anchors": ["1-4"]}))
    gain = expected["anchors_1_to_4"]["baseline"]["log_likelihood"] - expected["all_equal"]["log_likelihood"]
    assert anchored.test_against(equal)[:2] == pytest.approx((2 * gain, 12), abs=0.01)
    with pytest.raises(InputError, match="it has 34 parameters, and the other fit has 22"):
        equal.test_against(anchored)
    with pytest.raises(InputError, match="fits to different data"):
        anchored.test_against(simstudy.fit(pd.read_csv(path)[1:], "2pl", group="group"))
