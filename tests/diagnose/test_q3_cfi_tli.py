"""Yen's Q3 and the comparative indices of fit."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import simstudy
from simstudy.errors import InputError

REFERENCE = Path(__file__).parents[1] / "reference"
MIRT = json.loads((REFERENCE / "mirt_indices" / "expected.json").read_text())


def fitted(case, model, items):
    return simstudy.fit(pd.read_csv(REFERENCE / case / "responses.csv").iloc[:, :items], model)


@pytest.mark.parametrize(("case", "model", "items"), [("sim_testlet", "2pl", 12), ("sim_pcm", "pcm", 8)])
def test_q3_matches_mirt(case, model, items):
    fit, theirs = fitted(case, model, items), np.reshape(MIRT[case]["q3"], (items, items))
    np.fill_diagonal(theirs, np.nan)
    assert_allclose(fit.statistic("q3"), theirs, atol=2e-4)
    assert fit.statistic("q3_max") == pytest.approx(np.nanmax(theirs), abs=2e-4)
    assert fit.statistic("q3_star") == pytest.approx(np.nanmax(theirs) - np.nanmean(theirs), abs=2e-4)


def test_cfi_and_tli_of_right_or_wrong_items_match_mirt():
    fit = fitted("sim_testlet", "2pl", 12)
    for name in ("cfi", "tli"):
        assert fit.statistic(name) == pytest.approx(MIRT["sim_testlet"][name], abs=2e-4)


def test_cfi_and_tli_of_ordered_items_compare_with_the_correlations():
    """mirt's null model has more parameters than M2* has means, and spends the others on the correlations."""
    fit = fitted("sim_pcm", "pcm", 8)
    correlations = np.corrcoef(fit.data.responses.T)[np.triu_indices(8, 1)]
    null, statistic, df = 700 * correlations @ correlations, fit.statistic("m2star"), 11
    assert fit.statistic("cfi") == pytest.approx(1 - (statistic - df) / (null - 28), abs=1e-5)
    assert fit.statistic("tli") == pytest.approx((null / 28 - statistic / df) / (null / 28 - 1), abs=1e-5)


def test_missing_responses_leave_the_indices_where_they_are():
    responses = simstudy.generate(model="2pl", N=20_000, J=12, local_dependence=1, testlets=4).responses.to_numpy()
    with_gaps = np.where(np.random.default_rng(1).random(responses.shape) < 0.3, np.nan, responses)
    complete, incomplete = (simstudy.fit(data, "2pl") for data in (responses, with_gaps))
    assert complete.statistic("cfi") < 0.92
    for name in ("cfi", "tli"):
        assert incomplete.statistic(name) == pytest.approx(complete.statistic(name), abs=0.015)


def test_nominal_items_have_neither():
    fit = simstudy.fit(simstudy.generate(model="nrm", N=500, J=12, options=3).responses, "nrm")
    for name in ("q3", "cfi"):
        with pytest.raises(InputError, match="have no order"):
            fit.statistic(name)
