"""A study of a million tiny fits through the command line: run, summarised again, and resumed."""

import json
import tempfile
from argparse import Namespace
from pathlib import Path

from benchmarks.tools import SIMSTUDY, duration, markdown, run_process

REPLICATIONS = 100_000
STUDY = {"replications": REPLICATIONS, "conditions": {"model": "1pl", "N": list(range(200, 300, 10)), "J": 5}}


def measure(arguments: Namespace) -> str:
    with tempfile.TemporaryDirectory() as name:
        spec, out = Path(name, "million.yaml"), Path(name, "out")
        spec.write_text(json.dumps(STUDY))
        run = (*SIMSTUDY, "run", spec, "--out", out)
        steps = {"run on 2 workers, and summarise": run_process(*run, "--workers", 2)}
        sizes = [path.stat().st_size for path in out.rglob("*.parquet")]
        steps["summarise again"] = run_process(*run)
        # One shard of two leaves the study unfinished, so no summary follows.
        steps["resume, and add 10 fits"] = run_process(*run, "--replications", REPLICATIONS + 2, "--shard", "1/2")
    rows = [[step, duration(used.wall), duration(used.cpu), f"{used.megabytes:.0f} MB"] for step, used in steps.items()]
    table = markdown(["step", "wall time", "CPU time", "largest process"], rows)
    return f"{table}\n\nThe records take {len(sizes):,} files and {sum(sizes) / 1e6:,.0f} MB."
