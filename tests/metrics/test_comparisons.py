"""Tests of DIF and of nested fits as metrics."""

import gc
import weakref

import numpy as np
import pytest
from summaries import row

import simstudy
from simstudy import InputError
from simstudy.runs.replicate.replication import Replication, Series

DIF_TESTS = ["dif_lr", "dif_wald", "dif_mh", "dif_logistic", "dif_sibtest"]
SIZE_AND_POWER = ["false_positive_rate", "power"]


def groups(mean=-1, **focal):
    return {"reference": {}, "focal": {"theta": {"dist": "normal", "mean": mean}} | focal}


def test_anchored_tests_hold_their_level_with_gaps_and_a_difference_of_one_sd(run):
    conditions = {"model": "2pl", "N": 1500, "J": 14, "omission_rate": 0.15}
    conditions["groups"] = groups(shift={"items": [13, 14], "b": 1})
    metrics = [{"metric": SIZE_AND_POWER, "test": ["dif_lr", "dif_wald"]}]
    results = run(conditions, 120, fit={"anchors": ["1-5"]}, metrics=metrics)
    for test in ("dif_lr", "dif_wald"):
        assert 0.025 < row(results, metric="false_positive_rate", detail=f"test={test}").value < 0.075
        assert row(results, metric="power", detail=f"test={test}").value > 0.9


def test_anchors_are_not_counted_as_items_that_had_no_test(run):
    conditions = {"model": "2pl", "N": 600, "J": 6, "groups": groups()}
    metrics = [{"metric": "rejection_rate", "test": "dif_lr", "by": "item"}, "dif_mh_delta"]
    metrics.append({"metric": "rejection_rate", "test": "dif_mh", "items": [1]})
    summary = run(conditions, 3, fit={"anchors": ["1-4"]}, metrics=metrics).summary
    assert summary.loc[summary["detail"] == "test=dif_lr", "item"].tolist() == [5, 6]
    assert summary["value"].isna().tolist() == [False, False, False, True]
    assert not summary["n_dropped"].any()


def test_mantel_haenszel_holds_its_level_when_only_one_group_has_gaps(run):
    conditions = {"model": "rasch", "N": 1000, "J": 16, "groups": groups(omission_rate=0.3)}
    results = run(conditions, 50, fit="sum-score", metrics=[{"metric": "false_positive_rate", "test": "dif_mh"}])
    assert 0.02 < row(results).value < 0.07


def test_the_truth_gives_dif_only_to_the_parameters_that_differ(run):
    changes = {"shift": [{"items": [1], "d": 1}, {"items": [2], "a": 1}]}
    metrics = [
        {"metric": "power", "test": "dif_lr", "by": "item"} | ({"parameter": name} if name else {})
        for name in ("", "a", "d")
    ]
    summary = run({"model": "2pl", "N": 400, "J": 6, "groups": groups(**changes)}, 2, metrics=metrics).summary
    items = {detail: rows["item"].tolist() for detail, rows in summary.groupby("detail")}
    assert items == {"test=dif_lr": [1, 2], "test=dif_lr parameter=a": [2], "test=dif_lr parameter=d": [1]}


def test_the_truth_does_not_decide_if_only_one_group_is_careless(run):
    conditions = {"model": "2pl", "N": 400, "J": 6, "groups": groups(careless=0.2)}
    results = run(conditions, 2, metrics=[{"metric": ["false_positive_rate", "rejection_rate"], "test": "dif_mh"}])
    assert "cannot tell" in row(results, metric="false_positive_rate").note
    assert np.isfinite(row(results, metric="rejection_rate").value)


def test_a_study_gives_the_statistics_of_a_fit_to_its_data(run):
    conditions = {"model": "grm", "N": 500, "J": 6, "options": 3, "groups": groups(shift={"items": [1], "b": 1})}
    names, settings = [*DIF_TESTS, "dif_unsigned", "dif_mh_delta"], {"purify": True, "adjust": "holm"}
    results = run(conditions, 1, metrics=[{"metric": names, "by": "item"} | settings])
    fit = simstudy.fit(simstudy.generate(**conditions).responses, "grm", group="group", reference="reference")
    for name in names:
        assert results.summary.query("metric == @name").value.tolist() == pytest.approx(
            fit.statistic(name, **settings).tolist(), rel=1e-5
        )


def test_only_the_tests_on_summed_scores_serve_fits_that_do_not_hold_the_groups_together(run):
    fits = [{"label": "equal"}, {"label": "pooled", "groups": "ignore"}, {"label": "apart", "groups": "separate"}]
    conditions = {"model": "2pl", "N": 600, "J": 8, "groups": groups()}
    results = run(conditions, 2, fit=fits, metrics=["dif_lr", "dif_mh"])
    for label in ("pooled", "apart"):
        assert "groups: equal" in row(results, fit=label, metric="dif_lr").note
        assert row(results, fit=label, metric="dif_mh").value == row(results, fit="equal", metric="dif_mh").value


def test_dif_with_a_covariate_is_the_test_of_the_nested_fit(run):
    conditions = {"model": "2pl", "N": 500, "J": 6, "groups": groups(), "covariates": {"x": {"effect": 0.5}}}
    fits = [{"label": "equal"}, {"label": "free", "differ": {"a": [1], "d": [1]}}]
    metrics = [{"metric": "dif_lr", "items": [1]}, {"metric": ["lr_statistic", "score_statistic"], "versus": "equal"}]
    results = run(conditions, 3, fit=[fit | {"covariates": ["x"]} for fit in fits], metrics=metrics)
    expected = row(results, metric="lr_statistic").value
    assert results.summary.query("metric == 'dif_lr'").value.tolist() == pytest.approx([expected] * 2, abs=0.01)
    assert row(results, metric="score_statistic").value == pytest.approx(expected, rel=0.2)


def test_the_three_tests_of_equal_slopes_hold_their_level_in_a_small_sample_with_gaps(run):
    conditions = {"model": "1pl", "N": 200, "J": 14, "omission_rate": 0.1}
    metrics = [{"metric": SIZE_AND_POWER, "test": ["wald", "lr", "score"], "versus": "rasch"}]
    summary = run(conditions, 300, fit=["rasch", "2pl"], metrics=metrics).summary
    assert set(summary.fit) == {"2pl"}
    assert summary.query("metric == 'power'").value.isna().all()
    wald, *others = summary.query("metric == 'false_positive_rate'").value
    assert wald < 0.08 and all(0.02 < rate < 0.08 for rate in others)


def test_a_nested_fit_is_tested_against_each_larger_one(run):
    metrics = [{"metric": "power", "test": "lr", "versus": "pcm"}, "log_likelihood"]
    metrics.append({"metric": "lr_statistic", "versus": "pcm", "among": "gpcm"})
    conditions = {"model": "gpcm", "N": 500, "J": 6, "options": 3, "a": {"each": [0.5, 2]}}
    results = run(conditions, 3, fit=["rsm", "pcm", "gpcm", "nrm"], metrics=metrics)
    assert [row(results, fit=label, metric="power").value for label in ("gpcm", "nrm")] == [1, 1]
    assert "no restriction of this fit" in row(results, fit="rsm", metric="power").note
    below, above = (row(results, fit=label, metric="log_likelihood").value for label in ("pcm", "gpcm"))
    assert row(results, metric="lr_statistic").value == pytest.approx(2 * (above - below))


TWO_GROUPS = {"groups": groups()}


@pytest.mark.parametrize(
    ("conditions", "fit", "metric", "message"),
    [
        ({}, "2pl", {"test": "dif_lr"}, "needs two or more groups"),
        (TWO_GROUPS, "2pl", {"test": "dif_lr", "parameter": "g"}, "the items have no parameter g"),
        (TWO_GROUPS, "1pl", {"test": "dif_wald", "parameter": "a"}, "all items have one a"),
        (TWO_GROUPS, "3pl", {"test": "dif_logistic", "parameter": "g"}, "tests a, d or both"),
        (TWO_GROUPS, {"anchors": [1, 2]}, {"test": "dif_mh", "purify": True}, "purify chooses the anchors"),
        (TWO_GROUPS, {"method": "bayes"}, {"test": "dif_lr"}, "method: mml"),
        ({}, ["1pl", "2pl"], {"test": "lr"}, "needs versus"),
        ({}, ["1pl", "2pl"], {"test": "lr", "versus": "2pl"}, "2pl cannot be tested as a restriction of 1pl"),
        ({}, ["1pl", "2pl", "2.5pl"], {"test": "lr", "versus": "1pl"}, "of 2.5pl: .* list those under among"),
        ({}, ["2pl", "3pl"], {"test": "score", "versus": "2pl"}, "puts values on their limits"),
        ({}, ["2.5pl", "3pl"], {"test": "wald", "versus": "2.5pl"}, "estimates of g are skewed"),
        ({}, ["1pl", {"method": "bayes"}], {"test": "lr", "versus": "1pl"}, "both need method: mml"),
        ({}, ["2pl", {"density": "davidian"}], {"test": "lr", "versus": "2pl"}, "density"),
        (TWO_GROUPS, ["2pl", {"groups": "separate"}], {"test": "lr", "versus": "2pl"}, "separate calibrations"),
        (
            {"omission_rate": 0.1},
            ["1pl", {"model": "2pl", "scoring": "omit-as-incorrect"}],
            {"test": "lr", "versus": "1pl"},
            "score the responses differently",
        ),
    ],
)
def test_a_test_that_cannot_be_made_is_refused_before_the_run(conditions, fit, metric, message):
    spec = {"conditions": {"model": "2pl", "N": 200, "J": 8} | conditions, "fit": fit}
    with pytest.raises(InputError, match=message):
        simstudy.Study.read(spec | {"metrics": [{"metric": "rejection_rate"} | metric]})


def test_a_nested_fit_is_freed_with_its_replication():
    metrics = [{"metric": "lr_statistic", "versus": "1pl"}]
    spec = {"conditions": {"model": "2pl", "N": 200, "J": 6}, "fit": ["1pl", "2pl"], "metrics": metrics}
    study = simstudy.Study.read(spec)
    cell = study.cells[0]
    gc.disable()
    try:
        replication = Replication(cell.condition, 1)
        assert replication.record(Series.of(study, cell, cell.fits[1].fit)).status == "converged"
        alive = weakref.ref(replication)
        del replication
        assert alive() is None
    finally:
        gc.enable()
