"""Studies on the real Slurm that `.ci/slurm` starts."""

import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from running import wait_until

import simstudy

# Never the Slurm of a login node that the tests happen to run on.
pytestmark = pytest.mark.skipif("SIMSTUDY_TEST_SLURM" not in os.environ, reason="run it through .ci/slurm")
SCRIPT = Path(__file__).parents[2] / "cluster" / "shards.sbatch"


def slurm(*command):
    return subprocess.run(list(map(str, command)), capture_output=True, text=True, check=True).stdout


def queued(states="pending,running,completing"):
    return slurm("squeue", "--noheader", "--array", "--states", states, "--format", "%i").split()


def start(rig, **settings):
    profile = {"scheduler": "slurm", "jobs": 1, "cores": 2, "memory": "1GB"} | settings
    (rig.folder / "slurm.yaml").write_text(json.dumps(profile))
    return rig.start("--cluster", rig.folder / "slurm.yaml")


def stalled_in(rig, job):
    """Wait until a fit of this job has stalled, with earlier ones on disk."""
    wait_until(lambda: job in [mark.read_text() for mark in rig.folder.glob("stalled-*")])


@pytest.fixture(autouse=True)
def empty_queue():
    yield
    slurm("scancel", "--partition", "local")
    wait_until(lambda: not queued(), pause=0.3)


def test_jobs_that_are_cancelled_or_reach_their_wall_time_are_replaced(rig, undisturbed):
    rig.plant(stall_after=6)
    driver, jobs = start(rig, walltime="00:01:00"), []
    for ending in ("scancel", "wall time", "the run's"):
        jobs.extend(wait_until(lambda: set(queued("running")) - set(jobs), pause=0.5))
        stalled_in(rig, jobs[-1])
        if ending == "scancel":
            slurm("scancel", jobs[-1])
    assert 0 < simstudy.status(rig.out)["done"].sum() < simstudy.status(rig.out)["missing"].sum()
    rig.plant()
    assert rig.finish(driver)[0] == 0
    assert queued("timeout") == [jobs[1]]
    assert rig.summary() == undisturbed
    assert wait_until(lambda: not queued(), pause=0.3) and not list(rig.out.glob(".keys-*"))


def test_a_job_cancelled_in_the_queue_is_replaced_and_ctrl_c_cancels_the_rest(rig):
    driver = start(rig, directives=["--hold"])
    (first,) = wait_until(queued, pause=0.3)
    slurm("scancel", first)
    wait_until(lambda: set(queued()) - {first}, pause=0.5)
    driver.send_signal(signal.SIGINT)
    assert rig.finish(driver)[0] == 1
    assert queued() == [] and not list(rig.out.glob(".keys-*"))


def test_a_job_array_with_a_cancelled_shard_is_completed_by_another(rig, undisturbed, monkeypatch):
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    submit = ("sbatch", "--parsable", "--chdir", rig.folder, "--cpus-per-task", 1)
    rig.plant(stall_after=6)
    array = slurm(*submit, "--array=1-3", SCRIPT, rig.spec, "--out", rig.out).strip()
    rig.stalled(3)
    slurm("scancel", f"{array}_2")
    wait_until(lambda: f"{array}_2" not in queued(), pause=0.3)
    rig.plant()
    wait_until(lambda: not queued(), pause=0.3)
    assert "the same command resumes" in (rig.folder / f"simstudy-{array}-2.log").read_text()
    assert 0 < simstudy.status(rig.out)["missing"].sum() < 40 and not (rig.out / "summary.csv").exists()

    slurm(*submit, "--array=1-2", "--wait", SCRIPT, rig.spec, "--out", rig.out)
    assert rig.summary() == undisturbed
