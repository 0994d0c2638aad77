"""No result is lost or mixed, and no file in a results folder looks current when it is not."""

import errno
import json
import multiprocessing
import shutil
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

import simstudy
from simstudy.runs.batches.driver import Driver
from simstudy.runs.replicate import replication
from simstudy.runs.store import records
from simstudy.simulate import generator

STUDY = {
    "replications": 6,
    "conditions": {"model": "2pl", "N": 200, "J": 5, "a": 1},
    "metrics": ["rmse"],
    "tables": {"errors": {"metric": "rmse"}},
    "figures": {"errors": {"kind": "recovery", "parameter": "d"}},
}
STEEPER = {"conditions": STUDY["conditions"] | {"a": 2}}
OUT = Path("out")
forks = pytest.mark.skipif(sys.platform != "linux", reason="only a forked worker sees what the test has patched")


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run(changes=None, out=OUT, **options):
    return simstudy.run(STUDY | (changes or {}), out, workers=1, **options)


def interrupted(changes=None):
    def interrupt(*_):
        raise KeyboardInterrupt

    with pytest.MonkeyPatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Driver, "_settle", interrupt)
        run(changes)


def upgrade(monkeypatch, version="upgraded"):
    monkeypatch.setattr(replication, "code_version", lambda *also: version)


def shift_stream(monkeypatch):
    real = generator.stream
    monkeypatch.setattr(generator, "stream", lambda key, number, purpose: real(key, number, purpose + " shifted"))


def files():
    return {path.relative_to(OUT).as_posix() for path in OUT.rglob("[!.]*.*") if "records" not in path.parts}


def notes(name):
    return pd.read_csv(OUT / name, keep_default_na=False)["note"]


def test_superseded_results_stay_readable_and_say_so(command):
    old = run()
    simstudy.write_report(old)
    page = (OUT / "report.html").read_bytes()
    interrupted(STEEPER)
    interrupted({"conditions": STUDY["conditions"] | {"a": 3}})

    with pytest.warns(UserWarning, match="superseded"):
        opened = simstudy.load(OUT)
    assert_frame_equal(opened.summary, old.summary)
    assert "superseded" in repr(opened) and "superseded" in opened._repr_html_()
    assert notes("summary.csv").str.contains("superseded").all()
    assert pd.read_csv(OUT / "summary.csv")["value"].tolist() == pytest.approx(old.summary["value"].tolist())
    assert not (OUT / "report.html").exists() and (OUT / "superseded" / "report.html").read_bytes() == page
    status, output, errors = command("table", OUT)
    assert status == 0 and f"{old.summary['value'][0]:.3f}" in output and "superseded" in errors
    status, output, _ = command("status", OUT)
    assert status == 1 and "5 missing" in output and "stay readable" in output
    assert command("check", OUT, "--against", OUT / "summary.csv")[0] != 0

    new = run(STEEPER)
    assert_frame_equal(simstudy.load(OUT).summary, new.summary)
    assert files() == {"manifest.json", "summary.csv"} and not notes("summary.csv").any()


@forks
def test_an_upgrade_refits_unless_the_user_keeps_the_old_results(monkeypatch, capsys, command):
    expected = run(out="whole", replications=10).summary
    old = run().manifest
    shutil.copytree(OUT, "default")
    upgrade(monkeypatch)
    capsys.readouterr()
    run(out="default")
    assert "6 fits to run, 0 done" in capsys.readouterr().err

    interrupted()
    kept = run(replications=8, keep_old=True)
    assert "2 fits to run, 6 done" in capsys.readouterr().err and kept.manifest.cells[0].fits == old.cells[0].fits
    (choice,) = json.loads((OUT / "manifest.json").read_text())["kept"].values()
    assert choice["code"] == "upgraded" and {1, 6} <= set(choice["compared"])
    assert "were kept on" in command("status", OUT)[1]
    assert_frame_equal(run(replications=10).summary, expected)
    assert "2 fits to run, 8 done" in capsys.readouterr().err
    assert not simstudy.replay(OUT, replication=1).changed

    upgrade(monkeypatch, "upgraded again")
    assert simstudy.plan(STUDY, OUT).due == 6


@forks
@pytest.mark.parametrize("what", ["data", "estimates"])
def test_old_results_that_come_out_differently_are_not_kept(monkeypatch, capsys, what):
    fits = {"fit": ["2pl", "1pl"]}
    run(fits)
    upgrade(monkeypatch)

    def nudged(*arguments):
        tables = real_tables(*arguments)
        tables["estimates"]["estimate"] += 1e-4 * (arguments[0].fit.model.name == "1pl")
        return tables

    real_tables = replication.record_tables
    shift_stream(monkeypatch) if what == "data" else monkeypatch.setattr(replication, "record_tables", nudged)
    capsys.readouterr()
    results = run(fits, keep_old=True)
    said = capsys.readouterr().err
    assert f"1pl cannot be kept: replication 1 has other {what}" in said
    assert ("12 fits to run, 0 done" if what == "data" else "6 fits to run, 6 done") in said
    assert_frame_equal(results.summary, run(fits, "fresh").summary)


def test_results_can_be_kept_after_an_edit_to_a_users_file_but_not_to_a_setting(capsys):
    step = {"conditions": STUDY["conditions"] | {"step": "mine.py:same"}}
    Path("mine.py").write_text("def same(responses):\n    return responses\n")
    run(step)
    Path("mine.py").write_text("def same(responses):\n    return responses + 0\n")
    run(step, replications=8, keep_old=True)
    assert "2 fits to run, 6 done" in capsys.readouterr().err
    assert simstudy.replay(OUT, replication=8, spec=STUDY | step).fit.converged
    run(step | {"fit": {"model": "2pl", "label": "generating", "max_iterations": 999}}, keep_old=True)
    assert "none to keep" in capsys.readouterr().err


@forks
def test_fits_never_see_different_data_after_the_random_stream_shifts(monkeypatch, capsys):
    old = run({"fit": "2pl"}).replications["data_hash"]
    shift_stream(monkeypatch)
    assert run({"fit": "2pl"}).replications["data_hash"].equals(old)
    both = run({"fit": ["2pl", "1pl"]}).replications
    assert "the data that the same seeds draw" in capsys.readouterr().err
    assert (both.groupby("replication")["data_hash"].nunique() == 1).all() and not both["data_hash"].isin(old).any()
    assert simstudy.plan(STUDY | {"fit": ["2pl", "1pl"]}, OUT, replications=7).due == 2


def test_data_that_only_pickle_differently_are_the_same_data(monkeypatch, capsys):
    Path("mine.py").write_text(
        "import os\ndef draw(rng):\n    return rng.random(), os.environ['TAG']\ndef first(x):\n    return {'x': x[0]}\n"
    )
    spec = {"conditions": {"generate": "mine.py:draw"}, "fit": "mine.py:first"}
    for replications in (4, 6):
        monkeypatch.setenv("TAG", str(replications))
        simstudy.run(spec, OUT, replications=replications, workers=1)
    assert "2 fits to run, 4 done" in capsys.readouterr().err


def test_a_report_lasts_until_something_changes_and_users_files_for_ever():
    first = run()
    simstudy.write_report(first)
    (OUT / "tables" / "mine.csv").write_text("mine")
    (OUT / "tables" / "errors.tex").write_text("edited by hand")
    reported = files()
    run()
    assert files() == reported > {"report.html", "tables/errors.md", "figures/errors.pdf"}

    users = {"manifest.json", "summary.csv", "tables/mine.csv", "superseded/tables/errors.tex"}
    simstudy.write_report(run({"tables": {"renamed": {"metric": "rmse"}}}))
    assert "tables/renamed.md" in files() and "tables/errors.md" not in files()
    run(STEEPER)
    assert files() == users and (OUT / "superseded/tables/errors.tex").read_text() == "edited by hand"
    with pytest.raises(simstudy.InputError, match="Load it again"):
        simstudy.write_report(first)


def test_a_report_with_no_ledger_is_moved_and_not_deleted():
    run()
    (OUT / "report.html").write_text("old")
    (OUT / ".outputs.json").unlink()
    run(STEEPER)
    assert files() == {"manifest.json", "summary.csv", "superseded/report.html"}


def test_a_report_of_two_shards_of_three_says_that_it_is_unfinished():
    for shard in ("1/3", "2/3"):
        results = run(shard=shard, replications=12)
    simstudy.write_report(results, formats="svg")
    said = "unfinished: 4 of 12 fits are missing"
    assert notes("summary.csv").str.contains(said).all() and notes("tables/errors.csv").str.contains(said).all()
    for name in ("report.html", "tables/errors.tex", "figures/errors.svg"):
        assert "unfinished" in (OUT / name).read_text(encoding="utf-8"), name
    run(shard="3/3", replications=12)
    assert files() == {"manifest.json", "summary.csv"} and not notes("summary.csv").any()


@forks
def test_the_versions_named_are_those_of_the_records(monkeypatch):
    real = records.describe_environment()
    with monkeypatch.context() as patch:
        patch.setattr(records, "describe_environment", lambda: real | {"numpy": "1.0"})
        run()
    run()
    assert simstudy.load(OUT).manifest.environment["numpy"] == "1.0"
    page = simstudy.write_report(run(replications=8)).read_text(encoding="utf-8")
    assert simstudy.load(OUT).manifest.environment["numpy"] == f"1.0 and {np.__version__}"
    assert f"numpy 1.0 and {np.__version__}" in page


def test_another_study_is_refused_but_an_edit_or_a_new_name_is_not():
    def saved(name, changes):
        Path(name).write_text(json.dumps(STUDY | changes))
        return name

    simstudy.run(saved("first.yaml", {}), OUT)
    before = {name: (OUT / name).read_bytes() for name in files()}
    graded = {"conditions": STUDY["conditions"] | {"model": "grm"}}
    for spec in (saved("second.yaml", STEEPER), saved("copy.yaml", graded | {"name": "first"})):
        with pytest.raises(simstudy.InputError, match="holds the results of .*first.*Choose another folder"):
            simstudy.run(spec, OUT)
    assert {name: (OUT / name).read_bytes() for name in files()} == before
    assert simstudy.run(saved("first.yaml", STEEPER | {"name": "new name"}), OUT).manifest.name == "new name"
    assert len(simstudy.run(saved("moved.yaml", STEEPER | {"replications": 7}), OUT).replications) == 7


def test_a_synced_copy_of_a_record_counts_once(command):
    old = run().summary
    first, *_, last = sorted(OUT.glob("records/*/*.parquet"))
    shutil.copy(first, first.with_stem(first.stem + " (1)"))
    first.with_stem(first.stem + " (half synced)").write_bytes(b"PAR1")
    last.rename(last.with_stem(f"{last.stem} (Ann's conflicted copy)"))
    assert_frame_equal(simstudy.load(OUT).summary, old)
    assert [command(name, OUT)[0] for name in ("status", "table")] == [0, 0]


def two_workers(out):
    return simstudy.run(STUDY, out, workers=2).summary


@forks
def test_a_forked_child_runs_after_its_parent_has():
    expected = two_workers("parent")
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert_frame_equal(pool.apply_async(two_workers, ["child"]).get(120), expected)


def refusing(monkeypatch, method, is_refused):
    real = getattr(Path, method)

    def refuse(path, *arguments, **settings):
        if is_refused(path, *arguments):
            raise PermissionError(errno.EACCES, "Permission denied", str(path))
        return real(path, *arguments, **settings)

    monkeypatch.setattr(Path, method, refuse)


def test_a_summary_that_is_open_in_excel_is_named_and_all_else_is_written(monkeypatch, command):
    run()
    refusing(monkeypatch, "replace", lambda _, target: target.name == "summary.csv")
    with pytest.raises(PermissionError, match=r"summary\.csv cannot be written.*Close"):
        run(STEEPER)
    assert not simstudy.status(OUT)["missing"].any()
    status, _, errors = command("report", OUT)
    assert status == 1 and "summary.csv cannot be written" in errors and ".tmp" not in errors
    assert {"report.html", "tables/errors.csv", "figures/errors.pdf"} < files()


def test_a_read_only_folder_is_named_and_all_else_is_written(monkeypatch, command):
    run()
    refusing(monkeypatch, "mkdir", lambda path: path.name == "tables")
    status, _, errors = command("report", OUT)
    assert status == 1 and "errors.tex cannot be written: Permission denied" in errors and ".tmp" not in errors
    assert {"report.html", "figures/errors.pdf"} < files()
