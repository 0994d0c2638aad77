"""Checks against published tables, summaries and baselines."""

import json
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from report_helpers import CROSSED, failing, rewritten, run, series_of, steeper, unfinished
from scipy import stats

import simstudy
from simstudy import InputError
from simstudy.aggregate.reference import read_references
from simstudy.aggregate.verdict import Comparison, Verdict
from simstudy.fields import Field
from simstudy.model import MODELS
from simstudy.spec.presentation import vocabulary_of

ROOT = Path(__file__).parents[2]
THETA = {"N": 400, "J": 10, "fit": "2pl", "parameter": "theta", "metric": "rmse"}


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    return run(CROSSED, tmp_path_factory.mktemp("crossed"))


@pytest.fixture(scope="module")
def baseline(results):
    simstudy.save_baseline(results, results.folder / "baseline.csv")
    return results.folder / "baseline.csv"


@pytest.fixture
def against(results, tmp_path):
    """Check the run against some rows."""

    def check(*rows, **settings):
        pd.DataFrame([{key: str(cell) for key, cell in row.items()} for row in rows]).to_csv(
            tmp_path / "paper.csv", index=False
        )
        return simstudy.check(results, tmp_path / "paper.csv", **settings)

    return check


@pytest.fixture
def ours(results):
    return simstudy.margins(results, metric="rmse", parameter="theta", fit="2pl", where={"N": 400, "J": 10}).iloc[0]


def verdict(check):
    (only,) = check.verdicts["verdict"]
    return only


def test_a_run_agrees_with_its_own_summary_and_baseline(results, baseline):
    assert simstudy.check(results, results.folder / "summary.csv", strict=True)
    paired = simstudy.check(results, baseline, strict=True)
    assert paired and paired.verdicts["paired"].all()


def test_pairing_finds_a_bias_that_a_summary_cannot(results, baseline, tmp_path):
    biased = rewritten(results, tmp_path / "biased", steeper(1.03))
    assert simstudy.check(biased, results.folder / "summary.csv")
    check = simstudy.check(biased, baseline)
    differing = check.verdicts.query("verdict == 'differs'")
    assert not check and set(differing["parameter"]) == {"a"} and (differing["metric"] == "bias").sum() == 8


def test_a_change_within_the_tolerance_passes_however_certain(results, baseline, tmp_path):
    assert simstudy.check(rewritten(results, tmp_path / "nudged", steeper(1.0001)), baseline)


def test_a_fit_that_stops_converging_fails(results, baseline, tmp_path):
    broken = rewritten(results, tmp_path / "broken", failing(series_of(results, "1pl"), range(1, 13)))
    assert not simstudy.check(broken, baseline)


def test_other_data_are_compared_unpaired_and_the_check_says_so(baseline, tmp_path):
    check = simstudy.check(run(CROSSED | {"seed": 2}, tmp_path), baseline)
    assert check and not check.verdicts["paired"].any() and "other data" in repr(check)


def test_an_unfinished_run_neither_passes_nor_becomes_a_baseline(results, baseline, tmp_path):
    partial = rewritten(results, tmp_path / "partial", unfinished)
    check = simstudy.check(partial, baseline)
    assert not check and "unfinished" in repr(check)
    with pytest.raises(InputError, match="Finish the run"):
        simstudy.save_baseline(partial, tmp_path / "baseline.csv")


def test_both_sides_errors_count(against, ours):
    row = THETA | {"value": ours.value + 0.01, "rounding": 0}
    cases = [{}, {"n_used": 3}, {"mcse": 0.02}, {"mcse": 0}]
    found = against(*(row | case for case in cases)).verdicts["difference_mcse"]
    assert found.tolist() == pytest.approx(np.hypot(ours.mcse, [ours.mcse, 2 * ours.mcse, 0.02, 0]))


def test_printed_digits_give_the_rounding(against):
    found = against(*(THETA | {"value": value} for value in ("0.5", "0.50", ".500"))).verdicts
    assert (found["high"] - found["low"]).tolist() == pytest.approx([0.1, 0.01, 0.001])


def test_a_row_differs_only_beyond_both_error_and_tolerance(against, ours):
    def at(errors, tolerance):
        return THETA | {"value": ours.value + errors * ours.mcse, "mcse": 0, "tolerance": tolerance * ours.mcse}

    critical = stats.t.isf(0.005, 11)
    assert verdict(against(at(1.01 * critical, 1))) == "differs"
    assert verdict(against(at(0.99 * critical, 1))) == "inconclusive"
    assert verdict(against(at(10, 20))) == "pass"
    assert against(*[at(1.01 * critical, 1)] * 10)
    assert not against(at(0.99 * critical, 1), strict=True)


@pytest.mark.parametrize("difference", [0.002, 0.02])
def test_the_replications_that_are_named_would_settle_the_row(difference):
    def judged(count):
        return Comparison(difference, 0, 0.1 / np.sqrt(count), 0, count - 1, count, 0.01).judge(5)

    needed = judged(20).needed
    assert judged(needed).verdict != Verdict.INCONCLUSIVE
    assert judged(int(0.95 * needed)).verdict == Verdict.INCONCLUSIVE


def test_a_known_difference_fails_nothing_and_stays_visible(against, ours):
    known = {"known": "The paper did not link", "expected": ours.value, "expected_mcse": ours.mcse}
    check = against(THETA | {"value": "0.900"} | known, strict=True)
    assert check and verdict(check) == "known difference" and "The paper did not link" in repr(check)


def test_a_rate_of_one_is_not_taken_as_exact(against):
    row = {"N": 400, "J": 10, "fit": "2pl", "metric": "convergence_rate", "n_used": 100}
    assert verdict(against(row | {"value": 0.95})) == "inconclusive"
    assert verdict(against(row | {"value": "0.30"})) == "differs"


def test_ranges_and_bounds_hold_for_each_cell_unless_told_otherwise(against, results):
    row = {"fit": "2pl", "parameter": "theta", "metric": "rmse", "high": "0.560"}
    cells = simstudy.margins(results, ["N", "J"], metric="rmse", parameter="theta", fit="2pl")["value"]
    found = against(row, *(row | {"over": over} for over in ("mean", "min", "max"))).verdicts
    assert found["value"][1:].tolist() == pytest.approx([cells.mean(), cells.min(), cells.max()])
    assert found["verdict"][0] == "differs" and "J = 6" in found["at"][0]
    both = against(row | {"value": 0.6, "low": 0.4, "high": 0.8}).verdicts
    assert both[["over", "verdict"]].to_numpy().tolist() == [["mean", "pass"], ["each", "pass"]]


def test_rows_state_contrasts_effect_sizes_and_agreement(against, results):
    choice = {"metric": "rmse", "parameter": "a", "fit": "2pl"}
    rows_and_values = [
        (choice | {"versus": "1pl"}, simstudy.contrasts(results, "1pl", by=[], **choice)["value"][0]),
        (
            choice | {"versus": "N=150; J=6", "N": 400, "J": 10, "contrast": "percent"},
            simstudy.contrasts(results, {"N": 150, "J": 6}, contrast="percent", **choice)["value"].iloc[-1],
        ),
        (choice | {"anova": "N x J"}, simstudy.anova(results, **choice)["partial_eta_squared"][2]),
        (
            {"fit": "1pl", "metric": "agreement", "parameter": "theta", "versus": "2pl"},
            results.summary.query("metric == 'agreement'")["value"].mean(),
        ),
        (
            choice | {"metric": "power", "detail": "above=0.50 include_fixed=true"},
            results.summary.query("metric == 'power' and fit == '2pl'")["value"].mean(),
        ),
    ]
    found = against(*(row | {"value": 0} for row, _ in rows_and_values)).verdicts
    assert found["value"].tolist() == pytest.approx([value for _, value in rows_and_values])


def test_a_row_may_list_several_labels(against):
    row = {"fit": "2pl|1pl", "parameter": "a|d", "metric": "rmse", "N": 400, "versus": "J=6|10", "high": 1}
    assert len(against(row).verdicts) == 8


def test_a_bound_on_every_replication_is_checked_as_a_share(against, results):
    aic = results.replications.pivot(index=["N", "J", "replication"], columns="fit", values="aic")
    row = {"fit": "1pl", "metric": "aic", "versus": "2pl", "over": "replications", "rounding": 0}
    found = against(row | {"low": 0}, row | {"low": -20}).verdicts
    assert found["value"].tolist() == pytest.approx([(aic["1pl"] >= aic["2pl"]).mean(), 1])
    assert found["verdict"].tolist() == ["differs", "pass"]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"N": 500}, r"paper.csv:2: N is 500, which this study lacks"),
        ({"fit": "2pl|3pl"}, "3pl, which this study lacks"),
        ({"metric": "mae"}, "Add it to the spec's metrics"),
        ({"metric": "aic"}, "the run has no result for"),
        ({"parameter": ""}, "needs its parameter"),
        ({"sample": 400}, "neither a factor"),
        ({"value": "high"}, "not a number"),
        ({"value": ""}, "a value or a bound"),
        ({"low": 2, "high": 1}, "at most high"),
        ({"versus": "2pl"}, "with itself"),
        ({"anova": "K"}, "anova cannot be K"),
        ({"skip": "Timed on another machine"}, "no row that can be checked"),
    ],
)
def test_a_row_that_matches_nothing_is_an_error(against, change, message):
    with pytest.raises(InputError, match=message):
        against(THETA | {"value": 0.5} | ({"N": "", "J": ""} if "anova" in change else {}) | change)


def test_a_file_from_a_spreadsheet_reads_like_a_clean_one(against, results, tmp_path):
    clean = against(THETA | {"value": "0.50"}).verdicts
    text = "Table 3\r\n\r\nn;j;Fit;Parameter;METRIC;Value\r\n400,0;10;2PL;Theta;RMSE;0,50\r\n;;;;;\r\n"
    (tmp_path / "saved.csv").write_text(text, encoding="utf-8-sig", newline="")
    columns = ["low", "high", "value", "verdict"]
    pd.testing.assert_frame_equal(simstudy.check(results, tmp_path / "saved.csv").verdicts[columns], clean[columns])


def test_commands_exit_by_the_verdict_and_overwrite_no_other_file(command, results, tmp_path):
    assert command("baseline", results.folder, "--out", "baseline.csv")[0] == 0
    assert command("check", results.folder, "--against", "baseline.csv", "--out", "verdicts.csv")[0] == 0
    paper = "fit,parameter,metric,value\n2pl,theta,rmse,0.100\n"
    (tmp_path / "paper.csv").write_text(paper)
    status, output, _ = command("check", results.folder, "--against", "paper.csv")
    assert status == 1 and "differs" in output
    assert command("check", results.folder, "--against", "absent.csv")[0] == 2
    assert command("baseline", results.folder, "--out", "paper.csv")[0] == 2
    assert command("check", results.folder, "--against", "paper.csv", "--out", "paper.csv")[0] == 2
    assert (tmp_path / "paper.csv").read_text() == paper


def test_the_regression_study_finds_a_three_percent_bias_in_every_models_slopes(tmp_path):
    results = simstudy.run(ROOT / "studies/regression/one-trait.yaml", tmp_path / "run", replications=10, quiet=True)
    simstudy.save_baseline(results, tmp_path / "baseline.csv")
    check = simstudy.check(rewritten(results, tmp_path / "biased", steeper(1.03)), tmp_path / "baseline.csv")
    slopes = check.verdicts.query("parameter == 'a' and metric == 'bias'")
    assert not check and set(slopes["verdict"]) == {"differs"}


def test_the_regression_studies_cover_every_model_and_method():
    covered = set()
    for path in (ROOT / "studies" / "regression").glob("*.yaml"):
        assert (ROOT / "results" / "regression" / f"{path.stem}.csv").is_file()
        fits = [planned.fit for cell in simstudy.Study.read(path).cells for planned in cell.fits]
        covered |= {(fit.model.name, fit.method.name) for fit in fits}
    built_in = [model for model in MODELS.values() if model.__module__.startswith("simstudy.")]
    assert {model.name for model in built_in} <= {name for name, _ in covered}
    assert {method for model in built_in for method in model.methods} <= {method for _, method in covered}


@pytest.mark.parametrize("path", sorted(ROOT.glob("studies/*/*.published.csv")), ids=lambda path: path.name)
def test_published_numbers_use_the_labels_of_their_study(path):
    study = simstudy.Study.read(path.with_name(path.name.replace(".published.csv", ".yaml")))
    vocabulary = vocabulary_of(Field.of(study.spec).named(), study.cells, study.metrics)
    references, ignored = read_references(path, vocabulary)
    assert references and not ignored


def test_a_mean_over_cells_that_have_not_all_run_is_inconclusive(results, tmp_path):
    shutil.copytree(results.folder, tmp_path / "run")
    shutil.rmtree(next((tmp_path / "run/records").iterdir()))
    (tmp_path / "published.csv").write_text("fit,parameter,metric,value\n2pl,theta,rmse,0.6\n")
    check = simstudy.check(tmp_path / "run", tmp_path / "published.csv")
    assert not check and check.verdicts["verdict"].tolist() == [Verdict.INCONCLUSIVE]


def test_the_command_reruns_only_studies_that_state_their_replications():
    specs = runpy.run_path(ROOT / "studies/reproduce.py")["published_studies"]()
    assert "other-authors/zimmer-dif" in specs
    assert all("\nreplications:" in spec.read_text(encoding="utf-8") for spec in specs.values())


def test_one_command_reruns_a_paper_and_says_if_it_was_cut_short(tmp_path):
    command = [sys.executable, ROOT / "studies/reproduce.py", "multiple-attempts/selection", "--out", tmp_path]
    done = subprocess.run([*command, "--replications", "3", "--workers", "1"], capture_output=True, text=True)
    assert done.returncode == 1 and "too small to show a gross difference" in done.stdout
    folder = tmp_path / "multiple-attempts/selection"
    assert set(pd.read_csv(folder / "summary.csv")["n_attempted"]) == {3}
    assert "3 of the study's 100" in (folder / "SHORTENED.md").read_text()
    assert "17 comparisons" in (folder / "check.md").read_text(encoding="utf-8")
    assert json.loads((folder / "cost.json").read_text())["peak_mb"] > 50
    assert (folder / "figures/selection.svg").exists() and not (folder / "records").exists()
