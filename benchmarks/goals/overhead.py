"""What a small fit and a replication cost, and what items cost that persons are not given."""

import math
import tempfile
from argparse import Namespace
from pathlib import Path

from benchmarks.goals import Program, Row
from benchmarks.study import CELLS
from benchmarks.tools import HERE, duration, run_process

REPLICATIONS = 500
SMALL = """
import numpy
data = numpy.ascontiguousarray(simstudy.generate(model="2pl", N=1000, J=20).responses)
"""
FIT = "simstudy.fit(data, '2pl', se=False)"
OVERLAPPING = [[f"{first + 1}-{first + 30}"] for first in range(0, 971, 10)]
SPARSE = {"in 98 booklets": {"booklets": {"items": OVERLAPPING}}, "at random": {"items_per_person": 30}}


def rows(program: Program, arguments: Namespace) -> list[Row]:
    small = program.cost(SMALL + FIT, FIT).seconds
    found = [
        Row("2PL, 1,000 x 20", duration(small), "half the time, for 20x the fastest peer"),
        Row("a replication of a whole study", duration(_replication(program)), "half the time, for 200x SimDesign"),
    ]
    dense_draw, dense_fit, _ = _draw_and_fit(program, {"J": 30})
    for how, design in SPARSE.items():
        if program.is_current or "booklets" in design:
            draw, fit, megabytes = _draw_and_fit(program, {"J": 1000} | design)
            work = f"2PL, 20,000 persons who answer 30 of 1,000 items {how}"
            drawing = f"{_beside(draw, dense_draw)}; {megabytes:.0f} MB"
            found.append(Row(f"{work}: fit", _beside(fit, dense_fit), "5x that of 20,000 x 30"))
            found.append(Row(f"{work}: draw", drawing, "follows the responses given"))
    return found


def _beside(seconds: float, dense: float) -> str:
    return duration(seconds) if math.isnan(seconds) else f"{duration(seconds)}, {seconds / dense:.0f}x"


def _draw_and_fit(program: Program, conditions: dict[str, object]) -> tuple[float, float, float]:
    """Return the seconds of each, and the peak memory of the process that draws.

    The fit reads a DataFrame of all persons and items. Drawing leaves that out where it can, as a study does.
    """
    generate = f"simstudy.generate(model='2pl', N=20_000, **{conditions})"
    draw = program.cost(generate, generate)
    return draw.seconds, program.cost(f"data = {generate}.responses\n{FIT}", FIT).seconds, draw.megabytes


def _replication(program: Program) -> float:
    """The study that is timed beside SimDesign, with its start-up, storage and summary."""
    with tempfile.TemporaryDirectory() as name:
        run = (program.python, "-m", "simstudy", "run", HERE / "simdesign_study.yaml", "--workers", 1, "--replications")
        run_process(*run, 1, "--out", "warm", cwd=Path(name))
        return run_process(*run, REPLICATIONS, "--out", "timed", cwd=Path(name)).cpu / (CELLS * REPLICATIONS)
