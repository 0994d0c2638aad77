"""Start-up, compilation and the largest data, each in a new process."""

import sys
import tempfile
from argparse import Namespace
from pathlib import Path

from benchmarks.tools import HERE, SIMSTUDY, duration, markdown, run_process

LARGE_FIT = "import simstudy; simstudy.fit(simstudy.generate(model='2pl', N=100_000, J=100).responses, '2pl', se=False)"


def measure(arguments: Namespace) -> str:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        study = (*SIMSTUDY, "run", HERE.parent / "studies" / "examples" / "recovery.yaml", "--workers", 2, "--out")
        run_process(*SIMSTUDY, "generate", "--model", "2pl", "-N", 100_000, "-J", 100, "--out", folder / "large.csv")
        cache = {"NUMBA_CACHE_DIR": str(folder / "cache")}
        usages = {
            "`simstudy --help`": run_process(*SIMSTUDY, "--help"),
            "the example `recovery` on 2 workers, compiling first": run_process(*study, folder / "cold", **cache),
            "the same, once compiled": run_process(*study, folder / "warm", **cache),
            "`generate` and `fit`, 2PL, 100,000 x 100": run_process(sys.executable, "-c", LARGE_FIT, **cache),
            "`simstudy fit` on that file, with standard errors": run_process(
                *SIMSTUDY, "fit", folder / "large.csv", "--model", "2pl", **cache
            ),
        }
    rows = [[task, duration(usage.wall), f"{usage.megabytes:.0f} MB"] for task, usage in usages.items()]
    return markdown(["task", "wall time", "largest process"], rows)
