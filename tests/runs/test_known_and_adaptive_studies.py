"""Studies whose fits are given their items, and the metrics of scores and adaptive tests."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from summaries import row

import simstudy
from simstudy.errors import RunStopped
from simstudy.simulate import generator

STUDIES = Path(__file__).parents[2] / "studies"
SHIFTED = {"model": "2pl", "N": 2000, "J": 20, "theta": {"dist": "normal", "mean": 1, "sd": 1.5}}
BANK = {"model": "2pl", "N": 300, "J": 40}


def adaptive(label="test", **rules):
    return {"label": label, "known": "truth", "adaptive": rules}


def test_the_truth_is_compared_on_the_scale_of_the_known_items(run):
    fits = [
        {"label": "truth", "known": "truth", "scores": "wle"},
        {"label": "some", "known": {"from": "truth", "items": "1-10"}},
        {"label": "calibrated", "known": {"from": "calibration", "N": 4000}},
    ]
    results = run(SHIFTED, 4, fit=fits, metrics=["bias", "rmse"], keep_scores=True)
    true = results.scores.groupby("fit")["true"].agg(["mean", "std"]).loc[["truth", "some", "calibrated"]]
    assert true.to_numpy() == pytest.approx(np.array([[1, 1.5], [1, 1.5], [0, 1]]), abs=0.05)
    for fit in ("truth", "some", "calibrated"):
        assert abs(row(results, fit=fit, metric="bias", parameter="theta")["value"]) < 0.06
    assert abs(row(results, fit="some", metric="bias", parameter="theta_mean")["value"]) < 0.06
    assert row(results, fit="some", metric="rmse", parameter="d")["value"] < 0.15
    assert set(results.summary.query("fit != 'some'").dropna(subset="value")["parameter"]) == {"theta"}


def test_a_small_calibration_costs_precision_on_the_same_persons(run):
    fits = [{"label": str(size), "known": {"from": "calibration", "N": size}} for size in (40, 4000)]
    results = run(BANK, 5, fit=[*fits, {"label": "truth", "known": "truth"}], metrics="rmse")
    small, large, true = (row(results, fit=fit, parameter="theta")["value"] for fit in ("40", "4000", "truth"))
    assert large == pytest.approx(true, rel=0.02)
    assert small > 1.15 * true


def test_a_calibration_that_fails_is_the_fits_failure(run):
    fit = {"known": {"from": "calibration", "N": 200}, "max_iterations": 1, "adaptive": {"max_items": 5}}
    replay = simstudy.replay(run(BANK, 1, fit=fit))
    assert (replay.status, replay.message[:32]) == ("not-converged", "the calibration is not-converged")


def test_a_table_in_a_study_gives_what_the_truth_does(run, tmp_path):
    table = tmp_path / "items.csv"
    pd.DataFrame({"item": list("pqrst"), "a": [1, 2, 1, 2, 1], "b": [-1, -0.5, 0, 0.5, 1]}).to_csv(table, index=False)
    fits = [{"label": "table", "known": str(table)}, {"label": "truth", "known": "truth"}]
    results = run({"model": "2pl", "N": 100, "parameters": str(table)}, 2, fit=fits, metrics="rmse")
    by_table, by_truth = (row(results, fit=fit, parameter="theta")["value"] for fit in ("table", "truth"))
    assert by_table == pytest.approx(by_truth)


def test_the_metrics_of_an_adaptive_test_match_its_replay(run):
    cuts = {"metric": "classification_accuracy", "cut": [0, 1]}
    metrics = ["test_length", "max_exposure", "overlap", "unused_items", "rule_met_rate", cuts]
    metrics += [{"metric": "exposure", "by": "item"}, {"metric": "test_length", "by": "theta", "bands": [0]}]
    fits = [adaptive(se=0.45, max_items=12, randomesque=3), {"label": "whole", "known": "truth"}]
    results = run(BANK, 1, fit=fits, metrics=metrics)
    replay = simstudy.replay(results, fit="test", replication=1)
    given, theta, table = replay.fit.administered, replay.data.truth["theta"], replay.fit.score_table
    seen = pd.crosstab(given["row"], given["item"]).to_numpy()
    expected = {
        "test_length": len(given) / 300,
        "max_exposure": seen.mean(axis=0).max(),
        "overlap": (seen @ seen.T)[np.triu_indices(300, 1)].mean() / (len(given) / 300),
        "unused_items": 1 - seen.shape[1] / 40,
        "rule_met_rate": (table["theta_se"] < 0.45).mean(),
        "classification_accuracy": (
            ((table["theta"] > 0) == (theta > 0)) & ((table["theta"] > 1) == (theta > 1))
        ).mean(),
    }
    for metric, value in expected.items():
        assert row(results, fit="test", metric=metric, parameter="")["value"] == pytest.approx(value)
    low = row(results, fit="test", metric="test_length", parameter="theta in [-inf, 0)")
    assert low["value"] == pytest.approx(table["test_length"][theta < 0].mean())
    exposure = results.summary.query("fit == 'test' and metric == 'exposure'")["value"]
    assert exposure.tolist() == pytest.approx(replay.fit.exposure["exposure"].tolist())
    assert row(results, fit="whole", metric="test_length", parameter="")["value"] == 40
    assert row(results, fit="whole", metric="overlap")["note"] == "the test is not adaptive"


def test_a_cut_is_on_the_generating_scale_also_when_the_items_are_estimated(run):
    fits = [{"label": "estimated"}, {"label": "known", "known": "truth", "theta_mean": 1, "theta_variance": 2.25}]
    results = run(SHIFTED, 2, fit=[*fits, "sum-score"], metrics=[{"metric": "classification_accuracy", "cut": 2.5}])
    estimated, known = (row(results, fit=fit)["value"] for fit in ("estimated", "known"))
    assert estimated == pytest.approx(known, abs=0.006)
    assert np.isnan(row(results, fit="sum-score")["value"])


def test_the_truth_tells_careless_persons_from_false_alarms(run):
    metric = {"metric": ["false_positive_rate", "power", "rejection_rate"], "test": "lz_star"}
    results = run({"model": "grm", "N": 1000, "J": 20, "careless": 0.2}, 4, fit={"known": "truth"}, metrics=[metric])
    size, power, both = (row(results, metric=name)["value"] for name in metric["metric"])
    assert size == pytest.approx(0.045, abs=0.015)
    assert power > 0.75
    assert both == pytest.approx(0.8 * size + 0.2 * power, abs=0.025)


def test_a_users_function_selects_within_the_quotas_and_sees_only_given_responses(run):
    def by_information(theta, information, responses, step, parameters):
        assert (np.isfinite(responses).sum(axis=1) == step).all()
        assert parameters["b"].shape == (40,)
        return information

    rules = {"max_items": 6, "content": {"x": {"items": "1-10", "count": 4}, "y": {"items": "11-40", "count": 2}}}
    fits = [adaptive("ours", **rules), adaptive("theirs", select=by_information, **rules)]
    results = run(BANK, 2, fit=fits, metrics=["rmse", {"metric": "exposure", "items": "1-10"}])
    ours, theirs = (results.summary.query(f"fit == '{fit}'")["value"].dropna().tolist() for fit in ("ours", "theirs"))
    assert theirs == pytest.approx(ours)
    assert ours[-1] == pytest.approx(0.4)


def test_a_function_that_returns_items_is_told_what_to_return(run):
    with pytest.raises(RunStopped, match=r"must return a number for each person and item, shaped \(300, 40\)"):
        run(BANK, 1, fit=adaptive(select=lambda theta: np.zeros(len(theta)), max_items=3))


def test_a_run_says_when_the_bank_ran_out(command):
    Path("study.yaml").write_text(
        "replications: 2\nconditions: {model: 2pl, N: 50, J: 5}\nfit: {label: cat, known: truth, adaptive: {se: 0.1}}"
    )
    status, output, errors = command("run", "study.yaml", "--workers", "1")
    assert status == 0
    assert "the bank ran out for 50 of 50 persons" in errors + output
    assert "test_length" in output


def test_responses_in_single_bytes_give_the_same_records(run, monkeypatch):
    conditions, fits = BANK | {"omission_rate": 0.2, "careless": 0.1}, [adaptive(max_items=5), "2pl"]
    usual = run(conditions, 1, fit=fits)
    monkeypatch.setattr(generator, "COMPACT_ABOVE", 0)
    monkeypatch.setattr("simstudy.sparse.CELLS_AT_ONCE", 1000)
    compact = run(conditions, 1, fit=fits)
    pd.testing.assert_frame_equal(compact.summary, usual.summary)
    assert simstudy.replay(usual, fit="test", replication=1).data.responses.shape == (300, 40)  # Its checksum agrees.


@pytest.mark.parametrize(
    ("fit", "message"),
    [
        ({"adaptive": {"max_items": 5}}, "needs known items"),
        (adaptive(max_items=41), "the bank would run out: it has 40 items"),
        (adaptive(max_items=5, strata=3), "strata applies only with select: a-stratified"),
        (adaptive(max_items=5) | {"method": "bayes"}, "method does not apply to an adaptive test"),
        (adaptive(max_items=5) | {"scores": "sum-eap"}, "must be eap, map, ml or wle"),
        (adaptive(max_items=5) | {"known": {"from": "truth", "items": "1-9"}}, "a of item 10 is not known"),
        (adaptive(max_items=5) | {"theta_mean": "free"}, "cannot estimate theta_mean"),
        (adaptive(max_items=5, content={"x": {"items": "1-40", "share": 0.5}}), "add up to 0.5"),
        (adaptive(max_items=5, content={"x": {"items": "1-40", "count": 4}}), "max_items must be 4"),
        (adaptive(max_items=5, content={"x": {"items": "1-41", "share": 1}}), "numbered from 1 to 40"),
        (
            adaptive(max_items=8, content={"x": {"items": "1-3", "share": 0.5}, "y": {"items": "4-40", "share": 0.5}}),
            "the quota of x cannot be met",
        ),
        ({"model": "1pl", "known": "truth"}, "1pl has one a for all items"),
        ({"model": "nrm", "known": "truth"}, "the truth has no value for"),
        ({"model": "sum-score", "known": "truth"}, "has no item parameters"),
        ({"known": "calibration"}, "needs the size of the sample"),
    ],
    ids=range(15),
)
def test_an_impossible_fit_is_refused_before_the_run(fit, message):
    with pytest.raises(simstudy.InputError, match=message):
        simstudy.Study.read({"conditions": BANK, "fit": fit})


def test_chalmerss_example_is_reproduced(tmp_path):
    spec = STUDIES / "other-authors" / "chalmers-adaptive.yaml"
    results = simstudy.run(spec, tmp_path, replications=8, workers=1, quiet=True)
    verdicts = simstudy.check(results, spec.with_suffix(".published.csv")).verdicts
    assert len(verdicts) == 18
    assert set(verdicts["verdict"]) <= {"pass", "inconclusive"}
