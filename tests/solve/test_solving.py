"""Studies with `solve`, from the spec to the folder."""

import json
import math
import shutil

import pandas as pd
import pytest
from pandas.testing import assert_frame_equal
from scipy.special import ndtr, ndtri

import simstudy
from simstudy.runs.batches.driver import Driver
from simstudy.runs.replicate import replication

RMSE = {"metric": "rmse", "parameter": "d", "at_most": 0.2}
SOLVE = {"for": "N", "between": [60, 1500], "target": RMSE, "within": 0.2}
STUDY = {"replications": 30, "conditions": {"model": "2pl", "J": [6, 8], "a": 1}, "fit": "1pl", "solve": SOLVE}
ONE_CELL = STUDY | {"conditions": {"model": "2pl", "J": 6, "a": 1}}


def solving(**changes):
    return ONE_CELL | {"solve": SOLVE | changes}


def run(spec, folder, **options):
    return simstudy.run(spec, folder, **{"workers": 1, "quiet": True} | options)


def outputs(folder):
    return [(folder / name).read_text("utf-8") for name in ("solution.csv", "summary.csv")]


def said(results):
    return " ".join(repr(results).split())


@pytest.fixture(scope="module")
def solved(tmp_path_factory):
    return run(STUDY, tmp_path_factory.mktemp("solved"))


def z_test_data(rng, n, effect=0.2):
    return {"mean": rng.normal(effect, n**-0.5), "n": n}


def z_test(data, sides=1):
    return {"p": sides * ndtr(-data["mean"] * data["n"] ** 0.5)}


def z_study(unknown, between, fit=z_test, **conditions):
    solve = {"for": unknown, "between": between, "target": {"metric": "power", "at_least": 0.8}, "within": 0.15}
    return {"conditions": {"generate": z_test_data} | conditions, "fit": fit, "solve": solve}


def test_each_fit_gets_the_textbook_sample_size_whatever_other_fits_there_are(tmp_path):
    fits = [{"function": z_test, "sides": sides, "label": f"{sides}-sided"} for sides in (1, 2)]
    both = run(z_study("n", [10, 2000], fits), tmp_path / "both").solution
    for row, level in zip(both.itertuples(), (0.95, 0.975), strict=True):
        assert row.low <= math.ceil(((ndtri(level) + ndtri(0.8)) / 0.2) ** 2) <= row.high <= 1.15 * row.value
    assert_frame_equal(run(z_study("n", [10, 2000], fits[:1]), tmp_path / "one").solution, both[:1])


def test_a_setting_that_is_no_count_is_found_in_fine_steps(tmp_path):
    (row,) = run(z_study("effect", [0, 1], n=100), tmp_path).solution.itertuples()
    assert row.low <= (ndtri(0.95) + ndtri(0.8)) / 10 <= row.high <= 1.15 * row.value


def test_the_answer_is_printed_and_saved_and_the_summary_has_the_values_tried(solved):
    saved = pd.read_csv(solved.folder / "solution.csv")
    assert list(saved)[:5] == ["J", "fit", "value", "low", "high"] and list(saved["J"]) == [6, 8]
    assert_frame_equal(simstudy.load(solved.folder).solution, solved.solution)
    value, low, high = saved.loc[0, ["value", "low", "high"]]
    sentence = f"J = 6: N = {value} (95% interval {low} to {high}) is the least at which the RMSE of d is at most 0.2."
    assert sentence in said(solved)
    rows = solved.summary.query("J == 6 and metric == 'rmse'")
    assert rows["N"].is_monotonic_increasing and rows["n_attempted"].sum() == saved["replications"][0]


def test_nothing_is_averaged_over_the_values_tried(solved):
    assert simstudy.margins(solved, "J", metric="rmse")["value"].isna().all()


def test_an_ordinary_study_at_the_answer_just_meets_the_target(solved, tmp_path):
    conditions = ONE_CELL["conditions"] | {"N": int(solved.solution["value"][0])}
    plain = {"seed": 9, "replications": 200, "conditions": conditions, "fit": "1pl", "metrics": "rmse"}
    assert run(plain, tmp_path).summary.set_index("parameter")["value"]["d"] == pytest.approx(0.2, rel=0.12)


def test_workers_and_shards_change_nothing(solved, tmp_path):
    run(STUDY, tmp_path / "workers", workers=2)
    run(STUDY, tmp_path / "shards", shard="2/2")
    assert not (tmp_path / "shards" / "solution.csv").exists()
    run(STUDY, tmp_path / "shards", shard="1/2")
    assert outputs(tmp_path / "workers") == outputs(tmp_path / "shards") == outputs(solved.folder)


def test_a_stopped_search_says_so_and_resumes(solved, tmp_path, monkeypatch, command):
    work, stages = Driver.work_through, []

    def stop_at_the_second_stage(*arguments):
        stages.append(None)
        if len(stages) == 2:
            raise simstudy.RunStopped
        work(*arguments)

    monkeypatch.setattr(Driver, "work_through", stop_at_the_second_stage)
    with pytest.raises(simstudy.RunStopped):
        run(STUDY, "out")
    status, output, _ = command("status", "out")
    assert status == 1 and "The search for N is unfinished." in output
    assert simstudy.load("out").solution["value"].isna().all()
    planned = simstudy.plan(STUDY, "out")
    assert planned.done == 200 and planned.due and "one stage of the search" in repr(planned)
    run(STUDY, "out")
    assert outputs(tmp_path / "out") == outputs(solved.folder)
    status, output, _ = command("status", "out")
    assert status == 0 and "is the least" in output and simstudy.plan(STUDY, "out").due == 0


def test_a_finished_search_runs_nothing_and_a_new_target_reuses_its_records(solved, tmp_path, capsys):
    folder = shutil.copytree(solved.folder, tmp_path / "copy")
    run(STUDY, folder, quiet=False)
    assert ", 0 fits to run" in capsys.readouterr().err and outputs(folder) == outputs(solved.folder)
    easier = STUDY | {"solve": SOLVE | {"target": RMSE | {"at_most": 0.25}}}
    assert simstudy.plan(easier, folder).done >= 200
    assert (run(easier, folder).solution["high"] < solved.solution["value"]).all()
    run(easier, tmp_path / "fresh")
    assert outputs(folder) == outputs(tmp_path / "fresh")


def test_old_results_are_kept_at_every_value(solved, tmp_path, monkeypatch):
    folder = shutil.copytree(solved.folder, tmp_path / "copy")
    files = set(folder.glob("records/*/*.parquet"))
    monkeypatch.setattr(replication, "code_version", lambda *also: "edited")
    run(STUDY, folder, keep_old=True)
    assert set(folder.glob("records/*/*.parquet")) == files and outputs(folder) == outputs(solved.folder)


def test_a_value_that_the_search_chose_can_be_replayed(solved):
    most_tried = solved.status.query("J == 6").nlargest(1, "done")["N"].item()
    again = simstudy.replay(solved, cell={"J": 6, "N": most_tried}, replication=3)
    assert again.data.responses.shape == (most_tried, 6) and again.fit.converged


def test_the_worst_item_and_the_harder_of_two_targets_decide(tmp_path):
    conditions = {"model": "2pl", "J": 6, "a": 1, "d": {"each": [0, 0, 2.5, 0, 0, 0]}}
    targets = [{"metric": "bias", "parameter": "d", "at_most": 0.2}, RMSE | {"by": "item", "at_most": 0.3}]
    results = run(solving(target=targets, within=0.3) | {"conditions": conditions}, tmp_path)
    assert "at most 0.3 for every item and the bias of d is between -0.2 and 0.2" in said(results)
    assert "The RMSE of d for item 3 is the last to get there." in said(results)


def test_a_target_out_of_reach_gives_the_best_value_and_another_setting_reaches_it(tmp_path):
    target = {"metric": "rmse", "parameter": "theta", "at_most": 0.5}
    results = run(solving(target=target), tmp_path / "N")
    (row,) = results.solution.itertuples()
    assert row.outcome == "unreachable" and pd.isna(row.value)
    assert row.best == results.summary.query("metric == 'rmse'")["value"].min()
    assert "There is no N from 60 to 1,500 at which the RMSE of θ is at most 0.5. At best" in said(results)
    by_items = solving(target=target, between=[5, 40], within=0.05, **{"for": "J"})
    found = run(by_items | {"conditions": {"model": "2pl", "N": 300, "a": 1}}, tmp_path / "J").solution
    assert 15 <= found["value"].item() <= 19  # The posterior variance is about 1 / (1 + 0.18 J).


@pytest.mark.parametrize(
    ("change", "outcome", "text"),
    [
        ({"target": RMSE | {"at_most": 2}}, "met at the lower end", "Already at the lower end of the range, N = 60,"),
        ({"target": {"metric": "power", "test": "s_x2", "at_least": 0.8}}, "undefined", "null hypothesis of every"),
        ({"max_replications": 10, "within": 0.01}, "solved", "The replications ran out"),
    ],
)
def test_other_endings_are_said_plainly(tmp_path, change, outcome, text):
    results = run(solving(**change) | {"fit": "2pl"}, tmp_path)
    assert results.solution["outcome"].item() == outcome and text in said(results)


def test_failures_near_the_answer_are_noted_and_can_be_retried(tmp_path, monkeypatch):
    fit = replication.Replication.fit

    def often_failing(drawn, series):
        return fit(drawn, series) if drawn.number % 4 else 1 / 0

    with monkeypatch.context() as patch:
        patch.setattr(replication.Replication, "fit", often_failing)
        assert "of the fits failed and are left out" in said(run(ONE_CELL, tmp_path / "out"))
    retried = run(ONE_CELL, tmp_path / "out", retry_failed=True)
    assert_frame_equal(retried.solution, run(ONE_CELL, tmp_path / "clean").solution)


def test_the_report_has_the_answer_and_the_curve(solved, tmp_path):
    folder = shutil.copytree(solved.folder, tmp_path / "copy")
    page = simstudy.write_report(folder).read_text("utf-8")
    assert solved.solution["note"][0] in page and "local quadratic regression" in page
    assert (folder / "figures" / "solution.pdf").exists() and (folder / "tables" / "solution.tex").exists()
    assert outputs(folder) == outputs(solved.folder)
    axes = simstudy.figure(solved, "solution").axes[0]
    assert any(set(line.get_ydata()) == {0.2} for line in axes.lines)
    assert any(set(line.get_xdata()) == {solved.solution["value"][0]} for line in axes.lines)


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        (solving(between=[500, 100]), "a lowest value and a higher one"),
        (solving(between=[0, 100]), "solve.between is 0, but must be a"),
        (solving(**{"for": "persons"}), "solve.for is not a setting"),
        (solving(**{"for": "J"}), "conditions.J is what solve looks for"),
        (solving(target={"metric": "rmse"}), "a metric with at_most or at_least"),
        (solving(target=RMSE | {"parameter": "dd"}), "Did you mean d"),
        (solving(target=RMSE | {"at_least": 0.3}), "above at_least"),
        (solving(target={"metric": "convergence_rate", "at_least": 95}), "above 0 and below 1"),
        (solving(target={"metric": "time", "at_most": 1}), "cannot be time"),
        (solving(between=[100, 10**9]), "solve.between is 1000000000, but"),
        (solving(step=0.5), "comes to N = 60.5, which is impossible"),
        (solving(step=5000), "shorter than one step"),
        (ONE_CELL | {"precision": {"mcse": 0.01, "max_replications": 100}}, "does not go with solve"),
        (ONE_CELL | {"exclude": {"N": 60}}, "has no levels to choose"),
        (ONE_CELL | {"truth": "fixed"}, "each value of N would get other persons"),
        (
            solving(between=[5, 50], **{"for": "J"})
            | {"conditions": {"model": "2pl", "N": 99}, "truth": "fixed-items"},
            "each value of J would get other items",
        ),
    ],
)
def test_a_bad_question_is_refused(spec, message):
    with pytest.raises(simstudy.InputError, match=message):
        simstudy.Study.read(json.loads(json.dumps(spec)))


@pytest.mark.parametrize(("unknown", "between", "step"), [("options", [2, 7], 1), ("a", [1, 3], 0.001)])
def test_a_short_range_is_whole_only_if_the_setting_is(unknown, between, step):
    spec = solving(between=between, **{"for": unknown}) | {
        "conditions": {"model": "grm", "N": 99, "J": 5},
        "fit": "grm",
    }
    assert simstudy.Study.read(spec).question.range.step == step
