"""The MRM-LD's posterior beside Stan's, run as in the paper."""

import json
import os
import shutil
import tempfile
from argparse import Namespace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import simstudy
from benchmarks.tools import HERE, cpu_seconds, duration, markdown, run_process
from simstudy.estimate.mixing import rhat_and_ess

CASE = HERE.parent / "tests" / "reference" / "sim_mrm_ld_mtf"
FAMILIES = ("a", "d", "astar")


def measure(arguments: Namespace) -> str:
    responses, key = (pd.read_csv(CASE / f"{name}.csv") for name in ("responses", "key"))
    expected = json.loads((CASE / "expected.json").read_text())
    mean, sd = (np.concatenate([np.ravel(expected[name][what]) for name in FAMILIES]) for what in ("mean", "sd"))
    independent = simstudy.generate(model="mrm", N=250, J=10, options=5, keyed=[1, 2, 3, 3, 4] * 2)
    long = simstudy.fit(independent.responses, "mrm-ld", key=independent.key, draws=6000)
    cases = {
        "with": (responses, key, mean, sd),
        "without": (independent.responses, independent.key, _column(long, "estimate"), _column(long, "se")),
    }
    with tempfile.TemporaryDirectory() as folder:
        program = _compile(arguments.conda, Path(folder)) if arguments.conda else None
        rows = [[name, *row] for name, case in cases.items() for row in _rows(program, *case)]
    return markdown(["dependence", "program", "CPU time", "ratio", "smallest ESS", "largest error of a mean"], rows)


def _rows(
    program: Path | None, responses: pd.DataFrame, key: pd.DataFrame, mean: np.ndarray, sd: np.ndarray
) -> list[list[str]]:
    fit = simstudy.fit(responses, "mrm-ld", key=key)
    ours = cpu_seconds(lambda: simstudy.fit(responses, "mrm-ld", key=key))
    runs = {"simstudy": (ours, fit.statistic("ess"), _column(fit, "estimate"))}
    if program:
        seconds, draws = _stan(program, responses.to_numpy(int), 2 * key.iloc[:, -5:].to_numpy(int) - 1)
        runs["Stan"] = seconds, rhat_and_ess(draws)[1].min(), draws.mean(axis=(0, 1))
    return [
        [name, duration(seconds), f"{seconds / ours:.0f}x", f"{ess:.0f}", f"{(abs(own - mean) / sd).max():.2f} SD"]
        for name, (seconds, ess, own) in runs.items()
    ]


def _column(fit: Any, column: str) -> np.ndarray:
    by_family = fit.parameters.groupby("parameter")[column]
    return np.concatenate([by_family.get_group(name) for name in ("a", "d", "a_star")])


def _compile(conda: Path, folder: Path) -> Path:
    shutil.copy(HERE / "peers" / "mrm_ld.stan", folder)
    flags = (f"CXX={next((conda / 'bin').glob('*-conda-*-g++'))}", "STANCFLAGS=--O1")
    path = f"{conda / 'bin'}:{os.environ['PATH']}"
    run_process("make", *flags, folder / "mrm_ld", cwd=conda / "bin" / "cmdstan", PATH=path)
    return folder / "mrm_ld"


def _stan(program: Path, responses: np.ndarray, signs: np.ndarray) -> tuple[float, np.ndarray]:
    """Return the CPU time of two chains, and their draws shaped (iterations, chains, values)."""
    items, options = signs.shape
    y = responses.T.reshape(items, options, -1)
    right = (y == (signs[..., None] > 0)).all(axis=1).sum(axis=0)
    data = {"N": len(responses), "J": items, "O": options, "cms": 0, "y": y.tolist(), "W": signs.tolist()}
    names = [f"{name}.{j + 1}.{o + 1}" for name in FAMILIES[:2] for j, o in np.ndindex(signs.shape)]
    folder, seconds, chains = program.parent, 0.0, []
    (folder / "data.json").write_text(json.dumps(data))
    (folder / "start.json").write_text(json.dumps({"theta": ((right - right.mean()) / right.std()).tolist()}))
    for chain in (1, 2):
        settings = f"sample num_warmup=500 num_samples=500 data file=data.json init=start.json random seed={chain}"
        seconds += run_process(program, *settings.split(), cwd=folder).cpu
        draws = pd.read_csv(folder / "output.csv", comment="#")[names + [f"astar.{j + 1}" for j in range(items)]]
        chains.append(draws.to_numpy().copy())
        chains[-1][:, : signs.size] *= np.sign(chains[-1][:, : signs.size] @ signs.ravel())[:, None]
    return seconds, np.stack(chains, axis=1)
