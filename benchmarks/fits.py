"""One fit of each model, beside the peers, with everyone's estimates judged on one fine grid."""

import statistics
import tempfile
from argparse import Namespace
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import simstudy
from benchmarks.tools import cpu_seconds, duration, log_likelihood, markdown, peer_answers

ACCURATE_WITHIN = 0.5
WORKLOADS: dict[str, tuple[str, dict[str, Any], dict[str, Any]]] = {
    "2pl_1000x20": ("2pl", {"N": 1000, "J": 20}, {}),
    "2pl_10000x50": ("2pl", {"N": 10_000, "J": 50}, {}),
    "3pl_2000x40": ("3pl", {"N": 2000, "J": 40}, {}),
    "grm_1000x20x5": ("grm", {"N": 1000, "J": 20, "options": 5}, {}),
    "gpcm_1000x20x5": ("gpcm", {"N": 1000, "J": 20, "options": 5}, {}),
    "nrm_1000x15x6": ("nrm", {"N": 1000, "J": 15, "options": 6}, {}),
    "2d2pl_2000x30": ("2pl", {"N": 2000, "J": 30}, {"traits": 2}),
    "sirtmm_4000x30": ("sirt-mm", {"N": 4000, "J": 30}, {"gammas": 1}),
}
"""Each with its model, its sizes and the settings of both the data and the fit."""


def measure(arguments: Namespace) -> str:
    rows, over_fastest = [], []
    for name, (model, sizes, settings) in WORKLOADS.items():
        if arguments.data:
            frame = pd.read_csv(arguments.data / f"{name}.csv")
        else:
            frame = simstudy.generate(model=model, **sizes, **settings).responses
        data = np.ascontiguousarray(frame.to_numpy())
        peers = list(_peer_fits(arguments, frame, name.split("_")[0]))
        ours = cpu_seconds(lambda: simstudy.fit(data, model, se=False, **settings))  # noqa: B023
        fit = simstudy.fit(data, model, se=False, **settings)
        tight = simstudy.fit(data, model, se=False, tolerance=1e-10, **settings)
        heights = {peer["peer"]: log_likelihood(fit, peer["values"]) for peer in peers}
        reached = log_likelihood(fit, fit.result.estimates.values)
        best = max(reached, log_likelihood(fit, tight.result.estimates.values), *heights.values())
        accurate = [peer for peer in peers if heights[peer["peer"]] > best - ACCURATE_WITHIN]
        row = [name, duration(ours), f"{best - reached:.3f}"]
        if accurate:
            fastest = min(accurate, key=lambda peer: peer["seconds"])
            over_fastest.append(fastest["seconds"] / ours)
            row += [f"{fastest['peer']}, {duration(fastest['seconds'])}", f"{over_fastest[-1]:.0f}x"]
        row += [""] * (5 - len(row))
        mirt = [peer["seconds"] for peer in peers if peer["peer"] == "R mirt"]
        rows.append(row + ([duration(mirt[0]), f"{mirt[0] / ours:.0f}x"] if mirt else ["", ""]))
    header = ["workload", "simstudy", "below best", "fastest accurate peer", "ratio", "R mirt", "ratio"]
    mean = f"{statistics.geometric_mean(over_fastest):.0f}x" if over_fastest else "not measured"
    return f"{markdown(header, rows)}\n\nGeometric mean over the fastest accurate peer: {mean}."


def _peer_fits(arguments: Namespace, frame: pd.DataFrame, model: str) -> Iterator[dict[str, Any]]:
    with tempfile.TemporaryDirectory() as folder:
        frame.to_csv(Path(folder, "data.csv"), index=False)
        yield from peer_answers(arguments, "fits.R", "fits.py", f"{folder}/data.csv", model)
