"""Whole studies, and the rules that make their numbers right."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal
from scipy.special import expit
from scipy.stats import norm

import simstudy
from simstudy.runs.replicate import replication
from simstudy.spec.fits import Fit

BASE = {"seed": 3, "replications": 6, "conditions": {"model": "2pl", "N": [200, 400], "J": 8}, "fit": ["2pl"]}


def spec(conditions=None, **top):
    return BASE | top | {"conditions": BASE["conditions"] | (conditions or {})}


@pytest.fixture
def run(tmp_path):
    return lambda study, folder="out", **options: simstudy.run(study, tmp_path / folder, **options)


def value(results, metric, parameter="", what="value", **levels):
    rows = results.summary
    for name, level in ({"metric": metric, "parameter": parameter} | levels).items():
        rows = rows[rows[name] == level]
    return rows[what].item()


def test_workers_change_nothing(run, capsys):
    one, two = run(spec(replications=40), "one", workers=1), run(spec(replications=40), "two", workers=2)
    assert "2 Dask workers" in capsys.readouterr().err
    assert (one.folder / "summary.csv").read_bytes() == (two.folder / "summary.csv").read_bytes()


def test_additions_run_only_what_is_new_and_keep_the_old_cells(run, capsys):
    old = run(spec()).summary
    grown = spec({"N": [100, 200, 400]}, fit=["1pl", "2pl"])
    new = run(grown).summary
    assert "24 fits to run, 12 done" in capsys.readouterr().err
    assert_frame_equal(new[(new["N"] > 100) & (new["fit"] == "2pl")].reset_index(drop=True), old)
    more = run(grown, replications=8).summary
    assert "12 fits to run, 36 done" in capsys.readouterr().err
    assert_frame_equal(more, run(grown, "fresh", replications=8).summary)
    assert_frame_equal(run(grown).summary, new)


def test_labels_and_defaults_written_out_change_no_data(run, capsys):
    run(spec())
    sizes = {"levels": {"small": {"N": 200.0}, "large": {"N": 400}}}
    written = {"theta": {"dist": "normal", "sd": 1}, "omission_rate": 0, "d": {"dist": "normal"}, "traits": 1}
    run(BASE | {"conditions": {"size": sizes, "J": 8, "model": "2PL"} | written, "truth": "redraw"})
    assert "0 fits to run, 12 done" in capsys.readouterr().err


def test_a_change_is_named_and_never_mixed_with_old_records(run, capsys, monkeypatch):
    old = run(spec())
    files = set(old.folder.rglob("*.parquet"))
    assert_frame_equal(run(spec({"J": 9})).summary, run(spec({"J": 9}), "fresh").summary)
    assert "the condition J" in capsys.readouterr().err
    monkeypatch.setattr(replication, "code_version", lambda: "edited")
    run(spec({"J": 9}))
    errors = capsys.readouterr().err
    assert "the numerical code" in errors and "12 fits to run" in errors
    assert files < set(old.folder.rglob("*.parquet"))


def test_metrics_and_policies_need_no_refit_where_records_suffice(run, capsys):
    run(spec(metrics=["coverage", "rise"]))
    run(spec(metrics=["mse", "mean_se"], failures="keep", boundary="keep"))
    assert "0 fits to run" in capsys.readouterr().err


def test_a_record_written_twice_counts_once(run):
    results = run(spec())
    for path in list(results.folder.rglob("*.parquet")):
        path.with_name("9" + path.name).write_bytes(path.read_bytes())
    assert_frame_equal(simstudy.load(results.folder).summary, results.summary)


@pytest.mark.parametrize(
    ("truth", "item_sets", "person_sets"), [("redraw", 12, 12), ("fixed-items", 1, 12), ("fixed", 1, 2)]
)
def test_truth_is_redrawn_or_fixed(run, truth, item_sets, person_sets):
    results = run(spec(truth=truth, keep_scores=True))
    assert results.estimates.query("item == 1 and parameter == 'a'")["true"].nunique() == item_sets
    assert results.scores.query("person == 1")["true"].nunique() == person_sets
    assert results.replications["log_likelihood"].nunique() == 12


def test_generate_and_fit_give_a_replication_again(run):
    results = run(spec({"N": 300, "omission_rate": 0.2}))
    data = simstudy.generate(model="2pl", N=300, J=8, omission_rate=0.2, seed=3, replication=2)
    assert data.responses.isna().mean(axis=None) == pytest.approx(0.2, abs=0.03)
    assert simstudy.fit(data.responses, "2pl").log_likelihood == results.replications["log_likelihood"][1]


def test_person_metrics_and_bands_match_the_full_scores(run):
    metrics = ["rmse", "correlation", "coverage", {"metric": "bias", "by": "theta", "bands": [-1, 1]}]
    metrics += [{"metric": "mae", "by": "theta", "bands": 4}, "median_absolute_error"]
    results = run(spec({"N": 400}, metrics=metrics, keep_scores=True))
    scores = results.scores.assign(error=lambda f: f["estimate"] - f["true"], size=lambda f: abs(f["error"]))
    groups = scores.groupby("replication")
    lowest = groups["true"].rank() <= 100
    correlation = groups.apply(lambda f: f["true"].corr(f["estimate"])).mean()
    assert value(results, "rmse", "theta") == pytest.approx(np.sqrt((scores["error"] ** 2).mean()))
    assert value(results, "correlation", "theta") == pytest.approx(correlation)
    assert value(results, "coverage", "theta") == pytest.approx((scores["size"] <= 1.959964 * scores["se"]).mean())
    assert value(results, "median_absolute_error", "theta") == pytest.approx(groups["size"].median().mean())
    low = scores.loc[scores["true"] < -1, "error"].mean()
    assert value(results, "bias", "theta", band="theta in [-inf, -1)") == pytest.approx(low)
    assert value(results, "mae", "theta", band="theta group 1 of 4") == pytest.approx(scores["size"][lowest].mean())


def test_rise_passes_the_truth_through_the_scoring(run):
    fit = {"model": "2.5pl", "scoring": "first-attempt"}
    results = run(spec({"model": "sirt-mm", "gammas": 1, "N": 2000}, fit=[fit], replications=2))
    nodes = np.linspace(-4, 4, 61)
    wide = results.estimates.pivot(index=["replication", "item"], columns="parameter", values=["true", "estimate"])
    true, fitted = (
        0.75 * expit(np.outer(wide[k]["a"], nodes) + wide[k][["d"]].to_numpy()) for k in ("true", "estimate")
    )
    by_hand = np.sqrt((true - fitted) ** 2 @ norm.pdf(nodes) / norm.pdf(nodes).sum()).mean()
    assert value(results, "rise") == pytest.approx(by_hand)


@pytest.mark.parametrize(("linking", "slope_bias"), [("population", 0), ("none", 1)])
def test_truth_is_linked_by_the_population(run, linking, slope_bias):
    wide = {"N": 5000, "a": 1, "theta": {"dist": "normal", "mean": 0.5, "sd": 2}}
    results = run(spec(wide, linking=linking))
    assert value(results, "bias", "a") == pytest.approx(slope_bias, abs=0.05)
    assert value(results, "bias", "theta") == pytest.approx(-0.5 * slope_bias, abs=0.05)


def test_a_reflected_fit_is_turned_to_the_truth(run):
    results = run(spec({"N": 2000, "a": -1.5}))
    assert abs(value(results, "bias", "a")) < 0.1
    assert value(results, "correlation", "theta") > 0.7


def test_only_like_is_compared(run):
    fits = [{"model": "sirt-mm", "gammas": 1, "label": "G1"}, "generating", "grm", "sum-score"]
    fits.append({"model": "2.5pl", "scoring": "first-attempt", "label": "first"})
    metrics = ["bias", "correlation", "selected_bic", "false_positive_rate"]
    results = run(spec({"model": "sirt-mm", "N": 2000}, fit=fits, metrics=metrics))
    assert set(results.estimates.query("parameter == 'gamma2'")["true"]) == {0}
    assert value(results, "false_positive_rate", "gamma2") < 0.2
    assert "no parameter with this meaning" in value(results, "bias", "a", "note", fit="grm")
    assert "not on the trait's scale" in value(results, "bias", "theta", "note", fit="sum-score")
    assert value(results, "correlation", "theta", fit="sum-score") > 0.5
    assert "same coding" in value(results, "selected_bic", what="note", fit="first")
    assert [value(results, "selected_bic", fit=fit) for fit in ("generating", "G1", "grm")] == [1, 0, 0]


def test_failure_policies(run):
    fits = ["2pl", {"model": "2pl", "max_iterations": 8, "label": "hasty"}]
    used = {}
    for policy in ("drop", "drop-all", "keep"):
        results = run(spec({"N": 200}, fit=fits, failures=policy, replications=30))
        used[policy] = [value(results, "bias", "a", "n_used", fit=fit) for fit in ("2pl", "hasty")]
    converged = round(30 * value(results, "convergence_rate", fit="hasty"))
    assert 0 < converged < 30
    assert used == {"drop": [30, converged], "drop-all": [converged] * 2, "keep": [30, 30]}


def test_boundary_policies(run):
    easy = {"N": 100, "d": {"each": [25, 0, 0, 0, 0, 0, 0, 0]}, "a": 1.5}
    drop, keep, fail = (run(spec(easy, boundary=policy)) for policy in ("drop", "keep", "fail"))
    assert value(drop, "bias", "d", "n_dropped") == 6
    assert value(keep, "bias", "d", "n_dropped") == 0
    assert value(keep, "bias", "d") - value(drop, "bias", "d") == pytest.approx(5 / 8, abs=0.05)
    assert (value(drop, "convergence_rate"), value(fail, "convergence_rate")) == (1, 0)


def test_runaway_ml_scores_follow_the_boundary_policy(run):
    study = spec({"N": 400}, fit=[{"model": "2pl", "scores": "ml"}], keep_scores=True)
    drop, keep = run(study | {"boundary": "drop"}), run(study)
    errors, runaway = drop.scores.eval("estimate - true"), drop.scores["flag"] == "runaway"
    assert value(drop, "bias", "theta", "n_dropped") == runaway.sum() > 0
    assert_allclose([value(r, "bias", "theta") for r in (drop, keep)], [errors[~runaway].mean(), errors.mean()])


def test_difficulties_are_reported_when_the_spec_gives_them(run):
    results = run(spec({"N": 1000, "b": {"dist": "normal"}}, metrics=["coverage"], replications=40))
    assert value(results, "coverage", "b") == pytest.approx(0.95, abs=0.04)


def test_an_error_in_one_fit_is_recorded(run, monkeypatch):
    real = Fit.estimate
    monkeypatch.setattr(Fit, "estimate", lambda fit, data: 1 / 0 if fit.model.name == "1pl" else real(fit, data))
    results = run(spec({"N": 200}, fit=["1pl", "2pl"]), workers=1)
    assert list(results.status["failures"]) == ["6 error", ""]
    assert "ZeroDivisionError" in results.replications["message"][0]
    assert value(results, "bias", "a", "note", fit="1pl") == "no fit converged"


def test_labels_stay_text_in_the_csv(run):
    results = run(spec(fit=[{"model": "2pl", "label": "=1+1"}]))
    assert set(pd.read_csv(results.folder / "summary.csv")["fit"]) == {"'=1+1"}
