"""The papers' costly fits, and R mirt's MH-RM on a model like the MGPPM."""

import tempfile
from argparse import Namespace
from pathlib import Path

import numpy as np

import simstudy
from benchmarks.timed_fit import timed_fit
from benchmarks.tools import HERE, duration, markdown, run_process

TRIPLETS = {"model": "mgppm", "N": 1000, "J": 20}
SAME = {"keying": "same"}
MIXED_WELL = {"method": "bayes", "rhat": 1.01, "ess": 400}
SEQUENTIAL = {"model": "srm-mc-2d", "N": 5848, "J": 23, "options": 5}
WORKLOADS = {
    "MRM-LD, 1,000 x 15, 7 options, `bayes`": ({"model": "mrm-ld", "N": 1000, "J": 15, "options": 7}, {}, 5, 1),
    "MRM-LD, 1,000 x 10, 15 options, `bayes`": ({"model": "mrm-ld", "N": 1000, "J": 10, "options": 15}, {}, 3, None),
    "MCMO, 1,000 x 20": ({"model": "mcmo", "N": 1000, "J": 20}, {}, 5, 0.3),
    "MCMO, 2,000 x 80": ({"model": "mcmo", "N": 2000, "J": 80}, {}, 3, 2),
    "two-trait SRM-MC, 5,848 x 23": (SEQUENTIAL, {}, 3, 2),
    "the same, `bayes`": (SEQUENTIAL, {"method": "bayes"}, 3, 30),
    "MGPPM, 1,000 x 20 triplets, mixed keying": (TRIPLETS, {}, 5, 1),
    "the same, same keying": (TRIPLETS | SAME, {}, 5, 1),
    "MGPPM, 1,000 x 15 tetrads, mixed keying": (TRIPLETS | {"J": 15, "options": 4}, {}, 5, 2),
    "the same with same keying": (TRIPLETS | SAME | {"J": 15, "options": 4}, {}, 5, 2),
    "TIRT, 1,000 x 20 triplets, `uls`": (TRIPLETS | {"model": "tirt"}, {}, 5, 0.5),
    "MGPPM triplets, `bayes` to R-hat 1.01 and ESS 400, mixed": (TRIPLETS, MIXED_WELL, 3, 30),
    "the same, same keying, `bayes`": (TRIPLETS | SAME, MIXED_WELL, 3, 30),
    "MGPPM, 2,000 x 60 triplets, 14 traits": (TRIPLETS | {"N": 2000, "J": 60, "traits": 14}, {}, 1, 30),
}
"""Each with its conditions, the fit's settings, the number of data sets and the target in seconds."""


def measure(arguments: Namespace) -> str:
    timings = {name: timed_fit(*workload[:3], errors=False) for name, workload in WORKLOADS.items()}
    rows = [
        [name, duration(own.fit), f"{target:g} s" if target else "", f"{own.megabytes:.0f} MB", own.converged]
        for (name, own), (*_, target) in zip(timings.items(), WORKLOADS.values(), strict=True)
    ]
    table = markdown(["fit", "CPU time", "target", "memory", "converged"], rows)
    if not arguments.conda:
        return table
    seconds, ours = _mirt_seconds(arguments.conda), timings["MGPPM, 1,000 x 20 triplets, mixed keying"].fit
    return f"{table}\n\nR mirt's MH-RM takes {duration(seconds)} on the mixed triplets: {seconds / ours:.0f}x."


def _mirt_seconds(conda: Path) -> float:
    data = simstudy.generate(**TRIPLETS)
    with tempfile.TemporaryDirectory() as folder:
        np.savetxt(f"{folder}/ranks.txt", data.responses, "%d")
        np.savetxt(f"{folder}/key.txt", data.key.filter(like="trait").to_numpy(int), "%d")
        return float(run_process(conda / "bin" / "Rscript", HERE / "peers" / "triplets.R", cwd=Path(folder)).output)
