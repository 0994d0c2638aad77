"""The time and size of the report of a large study."""

import tempfile
from argparse import Namespace
from pathlib import Path

import yaml

import simstudy
from benchmarks.tools import HERE, SIMSTUDY, duration, markdown, run_process

PAPER = HERE.parent / "studies" / "multiple-attempts"


def measure(arguments: Namespace) -> str:
    recovery = yaml.safe_load((PAPER / "item-recovery.yaml").read_text())
    sizes = recovery["conditions"]["N"]
    recovery["conditions"]["N"] = {"levels": {size: {"N": 250 + 100 * step} for step, size in enumerate(sizes)}}
    studies = {
        "item recovery, with published numbers": (recovery, ["--against", PAPER / "item-recovery.published.csv"]),
        "54 cells x 7 fits": (HERE / "wide_study.yaml", []),
    }
    rows = []
    for name, (spec, options) in studies.items():
        with tempfile.TemporaryDirectory() as folder:
            fits = simstudy.run(spec, folder, quiet=True).status["done"].sum()
            usage = min(run_process(*SIMSTUDY, "report", folder, *options) for _ in range(3))
            sizes = f"{usage.megabytes:.0f} MB", f"{Path(folder, 'report.html').stat().st_size / 1e6:.2f} MB"
        rows.append([name, f"{fits:,}", duration(usage.wall), duration(usage.cpu), *sizes])
    return markdown(["study", "fits", "wall time", "CPU time", "memory", "page"], rows)
