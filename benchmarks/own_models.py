"""Users' models, written in NumPy with no derivatives, beside a built-in one."""

from argparse import Namespace

import numpy as np

import simstudy
from benchmarks.tools import HERE, cpu_seconds, duration, markdown

EXAMPLES = HERE.parent / "studies" / "examples"
SEEDS = (1, 2, 3)


def measure(arguments: Namespace) -> str:
    ggum, own = str(EXAMPLES / "ggum.py"), str(EXAMPLES / "two_pl.py")
    rows = [["GGUM, 1,000 x 20, 4 categories", duration(_seconds(ggum, ggum, 1000, 20)), "", ""]]
    for persons, items in ((250, 10), (1000, 20), (10_000, 50)):
        users, built_in = (_seconds("2pl", model, persons, items) for model in (own, "2pl"))
        rows.append([f"2PL, {persons:,} x {items}", duration(users), duration(built_in), f"{users / built_in:.1f}x"])
    return markdown(["fit", "a user's file", "built in", "ratio"], rows)


def _seconds(generating: str, fitted: str, persons: int, items: int) -> float:
    """Return the mean over a few data sets. Reading the user's file is part of each fit."""
    sets = [simstudy.generate(model=generating, N=persons, J=items, seed=seed).responses.to_numpy() for seed in SEEDS]
    return float(np.mean([cpu_seconds(lambda data=data: simstudy.fit(data, fitted, se=False), 0.5) for data in sets]))
