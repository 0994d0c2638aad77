"""Solving for a sample size: two published answers, the coverage of the interval, and the cost beside SimSolve."""

import math
import statistics
import tempfile
from argparse import Namespace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.optimize import brentq
from scipy.special import ndtr, ndtri

import simstudy
from benchmarks.tools import HERE, SIMSTUDY, duration, markdown, peer_answers, run_process

PUBLISHED = {"slopes": ("equal slopes against the 2PL", 504), "dif": ("DIF in one item", 794)}
SEEDS = range(1001, 1201)
EFFECT = 0.12


def z_statistic(rng: np.random.Generator, n: int) -> dict[str, float]:
    return {"z": rng.normal(EFFECT * n**0.5)}


def z_test(data: dict[str, float]) -> dict[str, float]:
    return {"p": 2 * ndtr(-abs(data["z"]))}


def z_power(n: float) -> float:
    return ndtr(EFFECT * n**0.5 - ndtri(0.975)) + ndtr(-EFFECT * n**0.5 - ndtri(0.975))


def solve_published(name: str) -> tuple[Any, float]:
    """Return the row of solution.csv and the command's CPU time."""
    run = (*SIMSTUDY, "run", HERE.parent / "studies" / "other-authors" / f"zimmer-{name}-solve.yaml", "--workers", 1)
    with tempfile.TemporaryDirectory() as folder:
        run_process(*run, "--out", Path(folder, "warm"), "--replications", 2)
        usage = run_process(*run, "--out", Path(folder, "timed"))
        return pd.read_csv(Path(folder, "timed", "solution.csv")).iloc[0], usage.cpu


def published_table(solved: dict[str, tuple[Any, float]]) -> str:
    rows = []
    for name, (found, seconds) in solved.items():
        test, analytical = PUBLISHED[name]
        answer = f"{found.value} ({found.low} to {found.high})"
        difference = f"{found.value / analytical - 1:+.1%}"
        rows.append([test, analytical, answer, difference, f"{found.replications:,}", duration(seconds)])
    return markdown(["likelihood-ratio test", "analytical N", "solved N", "difference", "replications", "CPU"], rows)


def solve_z_test(seed: int) -> pd.DataFrame:
    solve = {"for": "n", "between": [100, 5000], "target": {"metric": "power", "at_least": 0.8}}
    spec = {"seed": seed, "conditions": {"generate": z_statistic}, "fit": z_test, "solve": solve}
    with tempfile.TemporaryDirectory() as folder:
        return simstudy.run(spec, folder, workers=1, quiet=True).solution


def coverage_table() -> str:
    exact = math.ceil(brentq(lambda n: z_power(n) - 0.8, 100, 5000))
    found = pd.concat(map(solve_z_test, SEEDS))
    value, low, high = found[["value", "low", "high"]].to_numpy(float).T
    covered, reach = np.mean((low <= exact) & (exact <= high)), np.maximum(value - low, high - value) / value
    row = {
        "exact n": exact,
        "mean answer (SD)": f"{value.mean():.1f} ({value.std(ddof=1):.1f})",
        "coverage (MCSE)": f"{covered:.1%} ({math.sqrt(covered * (1 - covered) / len(SEEDS)):.1%})",
        "interval's longer side, median": f"{np.median(reach):.1%}",
        "at most": f"{reach.max():.1%}",
        "replications, median": f"{found['replications'].median():,.0f}",
    }
    return markdown(list(row), [list(row.values())])


def peer_table(arguments: Namespace, found: Any, seconds: float) -> str:
    *searches, timing = peer_answers(arguments, "simsolve.R", "simsolve.py")
    replications = statistics.median(search["replications"] for search in searches)
    costs = {
        "simstudy": (found.replications, seconds),
        "SimSolve + mirt": (replications, replications * timing["seconds"]),
    }
    rows = [
        [program, f"{count:,.0f}", duration(cpu / count), duration(cpu), f"{cpu / seconds:.0f}x"]
        for program, (count, cpu) in costs.items()
    ]
    return markdown(["program", "replications", "CPU a replication", "CPU", "ratio"], rows)


def measure(arguments: Namespace) -> str:
    solved = {name: solve_published(name) for name in PUBLISHED}
    tables = [published_table(solved), coverage_table()]
    if arguments.conda:
        tables.append(peer_table(arguments, *solved["slopes"]))
    return "\n\n".join(tables)
