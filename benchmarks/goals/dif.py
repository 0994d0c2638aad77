"""A whole study of DIF, which the earlier commit cannot run."""

import json
import tempfile
from argparse import Namespace
from pathlib import Path

from benchmarks.goals import Program, Row
from benchmarks.tools import SIMSTUDY, duration, run_process

FOCAL = {"theta": {"dist": "normal", "mean": -0.5}, "shift": {"items": ["17-20"], "b": 0.5}}
SPEC = {
    "conditions": {"model": "2pl", "N": 2000, "J": 20, "groups": {"reference": {}, "focal": FOCAL}},
    "metrics": [{"metric": ["false_positive_rate", "power"], "test": "dif_lr"}],
}


def rows(program: Program, arguments: Namespace) -> list[Row]:
    if not program.is_current:
        return []
    for replications in (2, 1000):  # The small run compiles the kernels.
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, "study.yaml").write_text(json.dumps(SPEC | {"replications": replications}))
            usage = run_process(*SIMSTUDY, "run", "study.yaml", "--workers", 1, cwd=Path(folder))
    work = "a study of DIF, 1,000 replications of 2,000 x 20, with a likelihood-ratio test of every item"
    return [Row(work, duration(usage.cpu), "1 min")]
