"""What the tests of faults and clusters share."""

import json
import os
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import psutil
import pytest
from sabotage import saboteur

import simstudy
from simstudy.runs.replicate.replication import Replication

STUDY = {"seed": 5, "replications": 30, "conditions": {"model": "2pl", "N": [100, 150], "J": 5}, "fit": ["2pl", "1pl"]}
FITS = 120
SIMSTUDY = (sys.executable, "-m", "simstudy")
PATIENCE = 180
"""Seconds. Only a broken test waits so long."""


def wait_until(condition, pause=0.02):
    end = time.monotonic() + PATIENCE
    while not (found := condition()):
        assert time.monotonic() < end, "waited in vain"
        time.sleep(pause)
    return found


def is_gone(process):
    with suppress(psutil.NoSuchProcess):
        return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE
    return True


class Rig:
    """A study, its results folder, and the faults that its fits meet in any process."""

    def __init__(self, folder):
        self.folder, self.out, self.spec = folder, folder / "out", folder / "study.yaml"
        self.spec.write_text(json.dumps(STUDY))
        self.started = []
        self.plant()

    def plant(self, **plan):
        (self.folder / "plan.new").write_text(json.dumps(plan))
        (self.folder / "plan.new").replace(self.folder / "plan.json")

    def run(self, changes=None, **options):
        return simstudy.run(STUDY | (changes or {}), self.out, **options)

    def start(self, *options, program=SIMSTUDY):
        command = [*program, "run", self.spec, "--out", self.out, *map(str, options)]
        pipes = {"stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE, "encoding": "utf-8"}
        self.started.append(subprocess.Popen(command, start_new_session=True, **pipes))
        return self.started[-1]

    def finish(self, process):
        errors = process.communicate(timeout=PATIENCE)[1]
        assert "Traceback" not in errors, errors
        return process.returncode, errors

    def stalled(self, count):
        """Wait until so many processes have stalled in a fit, and return their ids in order."""

        def found():
            assert all(process.poll() is None for process in self.started[-1:]), self.started[-1].stderr.read()
            return len(marks := list(self.folder.glob("stalled-*"))) >= count and marks

        marks = sorted(wait_until(found), key=lambda mark: mark.stat().st_mtime_ns)
        return [int(mark.name.partition("-")[2]) for mark in marks]

    def files(self):
        return set(self.out.glob("records/*/*.parquet"))

    def hosts(self):
        return set((self.folder / "hosts").read_text().split())

    def summary(self):
        return (self.out / "summary.csv").read_text("utf-8")


@pytest.fixture
def rig(tmp_path, monkeypatch):
    paths = [str(Path(saboteur.__file__).parent), *filter(None, [os.environ.get("PYTHONPATH")])]
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join(paths))
    monkeypatch.setenv("SABOTAGE", str(tmp_path))
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    monkeypatch.setattr(Replication, "fit", saboteur.sabotaged(Replication.fit))
    made = Rig(tmp_path)
    yield made
    made.plant()
    for process in made.started:
        process.kill()
        process.wait()


@pytest.fixture(scope="session")
def undisturbed(tmp_path_factory):
    """The summary of the study, from one process that meets no fault."""
    return (simstudy.run(STUDY, tmp_path_factory.mktemp("undisturbed"), workers=1).folder / "summary.csv").read_text(
        "utf-8"
    )
