"""What the 13 studies of the five papers cost, scaled up from a few replications of each."""

import math
import tempfile
from argparse import Namespace
from pathlib import Path

import yaml

from benchmarks.goals import Program, Row
from benchmarks.tools import HERE, run_process

PAPERS = ("multiple-attempts", "multiple-response", "omissions", "forced-choice", "sequential-choice")
SHARE = 0.02


def rows(program: Program, arguments: Namespace) -> list[Row]:
    """Each program runs the specs of its own commit, at its own defaults."""
    clone = HERE.parent if program.is_current else arguments.before.absolute().parent
    minutes = {
        paper: sum(_seconds(program, spec) for spec in (clone / "studies" / paper).glob("*.yaml")) / 60
        for paper in PAPERS
    }
    found = [Row(f"the studies of `{paper}`", f"{minutes[paper]:.0f} min", "") for paper in PAPERS]
    return [*found, Row("all 13 studies", f"{sum(minutes.values()):.0f} min", "a third of the time")]


def _seconds(program: Program, spec: Path) -> float:
    """A first replication compiles the kernels. A run with nothing to add shows the cost of start-up and summary."""
    stated = yaml.safe_load(spec.read_bytes())["replications"]
    timed = math.ceil(SHARE * stated)
    with tempfile.TemporaryDirectory() as name:
        run = (program.python, "-m", "simstudy", "run", spec, "--out", "out", "--workers", 1, "--replications")
        _, adding, idle = (run_process(*run, count, cwd=Path(name)).cpu for count in (1, 1 + timed, 1 + timed))
    return idle + (adding - idle) * stated / timed
