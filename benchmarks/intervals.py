"""How often the Monte Carlo intervals of 100 replications hold the value of a very long run."""

import tempfile
from argparse import Namespace

import numpy as np

import simstudy
from benchmarks.tools import markdown
from simstudy.arrays import Z_95
from simstudy.metrics.catalogue import RECOVERY
from simstudy.metrics.intervals import interval

STUDY = {"seed": 2, "replications": 20_000, "conditions": {"model": "2pl", "N": 300, "J": 10}, "metrics": ["rmse"]}
REPLICATIONS, RUNS = 100, 2000
TERMS = {"bias": lambda errors: errors, "mae": np.abs, "rmse": np.square}


def measure(arguments: Namespace) -> str:
    with tempfile.TemporaryDirectory() as folder:
        estimates = simstudy.run(STUDY, folder, workers=1, quiet=True).estimates
    rng, rows = np.random.default_rng(1), []
    for parameter in ("a", "d"):
        errors = estimates.query("parameter == @parameter").eval("estimate - true").to_numpy().reshape(-1, 10)
        for name, term in TERMS.items():
            metric, sums = RECOVERY[name], np.array([np.ones(errors.shape), term(errors)])
            true, covered = metric.summarise(sums, "pooled").value, []
            for _ in range(RUNS):
                run = metric.summarise(sums[:, rng.integers(len(errors), size=REPLICATIONS)], "pooled")
                low, high = interval(metric.scale, run.value, run.mcse, run.shares, REPLICATIONS, REPLICATIONS - 1)
                covered.append((low < true < high, abs(run.value - true) < Z_95 * run.mcse))
            rows.append([f"`{name}` of `{parameter}`", *(f"{share:.1%}" for share in np.mean(covered, axis=0))])
    return markdown(["summary", "`ci_low` to `ci_high`", "value ± 1.96 `mcse`"], rows)
