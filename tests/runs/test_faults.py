"""Whatever goes wrong, only the work in flight is lost, and only a guilty fit is blamed."""

import json
import os
import random
import signal
import subprocess
import sys
from pathlib import Path

import psutil
import pytest
from pandas.testing import assert_frame_equal
from running import FITS, STUDY, is_gone, wait_until

import simstudy

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the faults are Linux's")


def failures(results):
    rows = results.replications.query("status in ['error', 'crash', 'timeout']")
    return {(row.fit, row.replication): row.status for row in rows.itertuples()}


@pytest.mark.parametrize("workers", [1, 2])
def test_a_fit_that_raises_crashes_or_hangs_fails_alone_and_can_be_retried(rig, workers, capsys):
    one_cell = {"conditions": STUDY["conditions"] | {"N": 100}, "time_limit": 3}
    rig.plant(faults={"2pl 4": "error", "1pl 9": "segfault", "2pl 17": "hang", "1pl 20": "segfault_once"})
    results = rig.run(one_cell, workers=workers)
    assert failures(results) == {("2pl", 4): "error", ("1pl", 9): "crash", ("2pl", 17): "timeout"}
    assert list(results.status["done"]) == [30, 30]
    messages = results.replications.set_index("status")["message"]
    assert "ZeroDivisionError: planted" in messages["error"]
    assert "Segmentation fault" in messages["crash"] and "in segfault" in messages["crash"]
    assert "time limit of 3 s" in messages["timeout"] and "in hang" in messages["timeout"]

    rig.plant()
    assert len(failures(rig.run(one_cell))) == 3
    retried = rig.run(one_cell, retry_failed=True)
    assert "3 fits to run" in capsys.readouterr().err
    assert_frame_equal(retried.summary, simstudy.run(STUDY | one_cell, rig.folder / "fresh").summary)


def test_the_time_limit_is_for_each_fit_not_for_a_batch(rig):
    rig.plant(faults={f"2pl {number}": "dawdle" for number in range(2, 7)})
    results = rig.run({"conditions": STUDY["conditions"] | {"N": 100}, "time_limit": 2}, workers=1)
    assert failures(results) == {}


@pytest.mark.parametrize(("fault", "shown"), [("error", "ZeroDivisionError: planted"), ("leave", "exit status 3")])
def test_a_run_in_which_every_fit_fails_stops_early(rig, command, undisturbed, fault, shown):
    rig.plant(faults={"all": fault})
    status, _, errors = command("run", rig.spec, "--out", rig.out, "--workers", 1)
    assert status == 1 and "so the run stops" in errors and shown in errors
    assert 10 <= simstudy.status(rig.out)["done"].sum() <= 20
    rig.plant()
    rig.run()
    assert rig.summary() == undisturbed


@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM", "SIGKILL"])
def test_a_stopped_driver_leaves_no_process_and_resumes(rig, undisturbed, capsys, name):
    sent = signal.Signals[name]
    rig.plant(stall_after=6)
    driver = rig.start("--workers", 2)
    rig.stalled(1)
    children = psutil.Process(driver.pid).children(recursive=True)
    # Ctrl-C and scancel reach the whole group.
    (os.kill if sent == signal.SIGKILL else os.killpg)(driver.pid, sent)
    status, errors = rig.finish(driver)
    assert sent == signal.SIGKILL or (status == 1 and "the same command resumes" in errors)
    assert len(children) >= 2 and wait_until(lambda: all(map(is_gone, children)))
    assert rig.hosts() == {"127.0.0.1"}

    done = simstudy.status(rig.out)["done"].sum()
    assert 0 < done < FITS
    rig.plant()
    rig.run()
    assert f"{FITS - done} fits to run" in capsys.readouterr().err
    assert rig.summary() == undisturbed


def test_a_killed_worker_is_replaced_and_no_fit_is_blamed(rig, undisturbed):
    rig.plant(stall_after=6)
    driver = rig.start("--workers", 2)
    worker = psutil.Process(rig.stalled(1)[0])
    worker.kill()
    rig.plant()
    assert rig.finish(driver)[0] == 0
    assert rig.summary() == undisturbed


def test_a_full_disk_stops_the_run_and_spoils_nothing(rig, command, undisturbed):
    rig.plant(faults={"2pl 12": "fill_disk"})
    status, _, errors = command("run", rig.spec, "--out", rig.out)
    assert status == 1 and "cannot be written" in errors and "Traceback" not in errors
    assert set(rig.out.glob("records/*/*")) == rig.files() != set()
    assert failures(simstudy.load(rig.out)) == {}
    rig.plant()
    rig.run()
    assert rig.summary() == undisturbed


@pytest.mark.parametrize("kind", ["empty", "cut short", "one bit"])
def test_a_damaged_file_is_named_set_aside_and_recomputed(rig, command, undisturbed, kind):
    rig.run()
    rng = random.Random(kind)
    path = rng.choice(sorted(rig.files()))
    content = bytearray(path.read_bytes())
    content[position := rng.randrange(len(content))] ^= 1
    path.write_bytes({"empty": b"", "cut short": content[:position], "one bit": content}[kind])

    with pytest.raises(simstudy.InputError, match=path.name):
        simstudy.load(rig.out).summary  # noqa: B018
    status, output, _ = command("status", rig.out)
    assert status == 1 and f"{path} is damaged" in output
    status, _, errors = command("run", rig.spec, "--out", rig.out)
    assert status == 0 and f"{path} is damaged" in errors
    assert path.with_suffix(".damaged").exists() and rig.summary() == undisturbed


def test_a_damaged_manifest_costs_no_fit(rig, command):
    rig.run()
    (rig.out / "manifest.json").write_text("{")
    status, _, errors = command("run", rig.spec, "--out", rig.out)
    assert status == 2 and "Move it away" in errors
    (rig.out / "manifest.json").unlink()
    assert "0 fits to run" in command("run", rig.spec, "--out", rig.out)[2]


@pytest.mark.parametrize("other", [{}, {"seed": 6}], ids=["the same spec", "another spec"])
def test_two_runs_in_one_folder_do_no_harm(rig, undisturbed, other):
    rig.plant(stall_after=6)
    first = rig.start("--workers", 1)
    stalled = psutil.Process(rig.stalled(1)[0])
    stalled.suspend()
    rig.plant()
    rig.run(other)
    stalled.resume()
    assert rig.finish(first)[0] == 0
    assert rig.summary() == undisturbed
    results = simstudy.load(rig.out)
    assert len(results.replications) == FITS and results.manifest.spec["seed"] == STUDY["seed"]


def test_fifty_kills_at_random_moments_lose_and_double_nothing(rig):
    # Each process stalls after 8 fits, so the study outlasts the kills however slow the killer is.
    study = STUDY | {"replications": 200}
    expected = simstudy.run(study, rig.folder / "fresh", workers=1)
    rig.spec.write_text(json.dumps(study))
    rig.plant(stall_after=8)
    subprocess.run(
        [sys.executable, Path(__file__).parents[1] / "kill_at_random.py", rig.spec, rig.out, "50"], check=True
    )

    assert 0 < simstudy.status(rig.out)["missing"].sum() < len(expected.replications)
    rig.plant()
    results = simstudy.run(study, rig.out, workers=1)
    assert not list(rig.out.rglob("*.damaged"))
    assert_frame_equal(*(each.replications.drop(columns="seconds") for each in (results, expected)))
    assert rig.summary() == (expected.folder / "summary.csv").read_text()
