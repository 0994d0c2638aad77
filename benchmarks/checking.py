"""How often the check passes a run that differs from its reference only in the seed."""

import tempfile
from argparse import Namespace
from collections import Counter
from pathlib import Path

import yaml

import simstudy
from benchmarks.tools import HERE, markdown

RERUNS = 100


def measure(arguments: Namespace) -> str:
    spec = yaml.safe_load((HERE.parent / "studies" / "regression" / "one-trait.yaml").read_text())
    passed, verdicts = 0, Counter()
    with tempfile.TemporaryDirectory() as first:
        simstudy.run(spec, first, workers=1, quiet=True)
        for seed in range(2, RERUNS + 2):
            with tempfile.TemporaryDirectory() as folder:
                results = simstudy.run(spec | {"seed": seed}, folder, workers=1, quiet=True)
                check = simstudy.check(results, Path(first, "summary.csv"))
            passed += check.passed
            verdicts.update(check.verdicts["verdict"])
    rows = [[f"{passed} of {RERUNS}", *(f"{verdicts[name]:,}" for name in ("pass", "inconclusive", "differs"))]]
    return markdown(["reruns that pass", "rows that pass", "inconclusive rows", "rows that differ"], rows)
