"""The truth with which a Rasch-family fit, a fit with testlets and a fit with its own design are compared."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import simstudy
from simstudy.metrics.misfit import misfit
from simstudy.metrics.reduction import record_tables
from simstudy.runs.replicate.replication import Replication, Series

WIDE = {"dist": "normal", "mean": 0.5, "sd": 1.5}
TESTLET, BIFACTOR = ({"model": "2pl", "structure": structure} for structure in ("testlet", "bifactor"))


def trial_of(conditions, fit):
    study = simstudy.Study.read({"conditions": {"N": 300, "J": 12} | conditions, "fit": [fit]})
    (cell,) = study.cells
    series = Series.of(study, cell, cell.fits[0].fit)
    trial = Replication(cell.condition, 1)._fit(series, series.fit).trial
    record_tables(trial, series.needs)
    return trial


def true(trial, name):
    return trial.estimates_table["true"][trial.estimates_table["parameter"] == name]


@pytest.mark.parametrize(("model", "slope"), [("rasch", 1), ("1pl", 1.2), ("2pl", 0.7)])
def test_a_rasch_fit_is_compared_in_logits(model, slope):
    trial = trial_of({"model": model, "b": 1, "theta": WIDE} | ({} if model == "rasch" else {"a": slope}), "rasch")
    assert_allclose(true(trial, "b"), slope * (1 - 0.5))
    assert_allclose(true(trial, "theta_variance"), (slope * 1.5) ** 2)
    assert_allclose(trial.truth.traits["theta"], slope * (trial.truth.sample.theta[:, 0] - 0.5))


def test_a_2pl_fit_to_rasch_data_is_compared_on_the_standard_scale():
    trial = trial_of({"model": "rasch", "b": 1, "theta": WIDE}, "2pl")
    assert_allclose(true(trial, "a"), 1.5)
    assert_allclose(true(trial, "d"), -0.5)


def test_steps_and_thresholds_stand_for_each_other():
    steps = {"b": 1, "tau": {"each": [[-0.6, 0.6]]}}
    assert_allclose(true(trial_of({"model": "rsm", "options": 3} | steps, "pcm"), "b")[:2], [0.4, 1.6])
    trial = trial_of({"model": "gpcm", "options": 3, "a": 2, "b": {"each": [[0.2, 0.8]]}}, "rsm")
    assert_allclose(true(trial, "b"), 1)
    assert_allclose(true(trial, "tau")[:2], [-0.6, 0.6])


def test_a_truth_with_no_logits_takes_its_unit_from_the_fit():
    trial = trial_of({"model": "grm"}, "pcm")
    sd = trial.estimates.values[-1] ** 0.5
    assert np.isnan(true(trial, "theta_variance")).all()
    assert_allclose(trial.truth.traits["theta"], sd * trial.truth.sample.theta[:, 0])


def test_local_dependence_is_the_truth_of_a_structure():
    conditions = {"model": "2pl", "a": 2, "local_dependence": 0.6, "testlets": 4, "theta": WIDE}
    assert_allclose(true(trial_of(conditions, TESTLET), "testlet_sd"), 0.6 / 1.5)
    assert_allclose(true(trial_of(conditions, BIFACTOR), "a_specific"), 2 * 0.6)
    in_logits = trial_of(conditions, TESTLET | {"model": "rasch"})
    assert_allclose(true(in_logits, "testlet_sd"), 2 * 0.6)
    assert_allclose(true(in_logits, "theta_variance"), 9)
    assert_allclose(true(trial_of(conditions | {"local_dependence": 0}, TESTLET), "testlet_sd"), 0)


def test_each_structure_is_the_truth_of_the_other():
    conditions = TESTLET | {"a": 2, "testlets": 4, "testlet_sd": {"each": [0.5, 1, 0]}}
    assert_allclose(true(trial_of(conditions, BIFACTOR), "a_specific"), np.repeat([1, 2, 0], 4))
    assert_allclose(true(trial_of(BIFACTOR | {"a": 2, "a_specific": 1, "testlets": 4}, TESTLET), "testlet_sd"), 0.5)


def test_other_testlets_than_the_true_ones_have_no_truth():
    trial = trial_of(BIFACTOR | {"testlets": 4}, {"testlets": [1] * 4 + [2] * 5 + [3] * 3})
    assert np.isnan(true(trial, "a_specific")).tolist() == [False] * 4 + [True] * 8
    assert [np.isnan(values).all() for values in trial.truth.traits.values()] == [False, False, True, True]


def test_a_one_trait_fit_is_compared_with_the_general_trait():
    trial = trial_of(BIFACTOR | {"a": 2, "testlets": 4}, "2pl")
    assert trial.traits == ("theta",)
    assert_allclose(true(trial, "a"), 2)
    assert np.corrcoef(trial.scores.estimate[:, 0], trial.truth.traits["theta"])[0, 1] > 0.8


def test_slopes_of_a_fits_own_design_are_compared_trait_by_trait():
    trial = trial_of({"model": "2pl", "a": 2, "design": {"each": [1, 2]}}, {"design": [[2, 1], 2] + [1, 2] * 5})
    table = trial.estimates_table
    assert table["true"][(table["item"] == 1) & (table["parameter"] == "a")].tolist() == [0, 2]


@pytest.mark.parametrize("truth", [TESTLET, {"model": "2pl", "local_dependence": 0.8}], ids=["structure", "violation"])
def test_only_ignored_testlets_are_misfit(truth):
    labels = np.array([1, 1, 1, 2, 2, 2, 3, 3, 3, 0, 0, 0])
    conditions, apart = truth | {"testlets": {"each": labels.tolist()}}, ~np.eye(12, dtype=bool)

    def false_nulls(fit):
        trial = trial_of(conditions, fit)
        return misfit(trial.truth.sample, trial.truth.condition, trial.estimates, trial.coding)

    ignoring = false_nulls("2pl")
    assert_allclose(ignoring["items"], labels > 0)
    assert_allclose(ignoring["pairs"][apart], ((labels[:, None] == labels) & (labels > 0))[apart])
    for fit in (TESTLET, BIFACTOR):
        assert not any(false.any() for false in false_nulls(fit).values())
