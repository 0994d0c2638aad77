"""The MRM-LD's posterior beside Stan's, run as in the paper."""

import json
import os
import shutil
import tempfile
from argparse import Namespace
from pathlib import Path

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
    fit = simstudy.fit(responses, "mrm-ld", key=key)
    ours = cpu_seconds(lambda: simstudy.fit(responses, "mrm-ld", key=key))
    by_family = fit.parameters.groupby("parameter")["estimate"]
    estimates = np.concatenate([by_family.get_group(name) for name in ("a", "d", "a_star")])
    runs = {"simstudy": (ours, fit.statistic("ess"), estimates)}
    if arguments.conda:
        seconds, draws = _stan(arguments.conda, responses.to_numpy(), 2 * key.iloc[:, 1:].to_numpy() - 1)
        runs["Stan"] = seconds, rhat_and_ess(draws)[1].min(), draws.mean(axis=(0, 1))
    rows = [
        [name, duration(seconds), f"{seconds / ours:.0f}x", f"{ess:.0f}", f"{(abs(own - mean) / sd).max():.2f} SD"]
        for name, (seconds, ess, own) in runs.items()
    ]
    return markdown(["program", "CPU time", "ratio", "smallest ESS", "largest error of a mean"], rows)


def _stan(conda: Path, responses: np.ndarray, signs: np.ndarray) -> tuple[float, np.ndarray]:
    """Return the CPU time of two chains, and their draws shaped (iterations, chains, values)."""
    items, options = signs.shape
    y = responses.T.reshape(items, options, -1)
    right = (y == (signs[..., None] > 0)).all(axis=1).sum(axis=0)
    data = {"N": len(responses), "J": items, "O": options, "cms": 0, "y": y.tolist(), "W": signs.tolist()}
    names = [f"{name}.{j + 1}.{o + 1}" for name in FAMILIES[:2] for j, o in np.ndindex(signs.shape)]
    with tempfile.TemporaryDirectory() as name:
        folder, path = Path(name), f"{conda / 'bin'}:{os.environ['PATH']}"
        shutil.copy(HERE / "peers" / "mrm_ld.stan", folder)
        (folder / "data.json").write_text(json.dumps(data))
        (folder / "start.json").write_text(json.dumps({"theta": ((right - right.mean()) / right.std()).tolist()}))
        compiler = next((conda / "bin").glob("*-conda-*-g++"))
        flags = (f"CXX={compiler}", "STANCFLAGS=--O1")
        run_process("make", *flags, folder / "mrm_ld", cwd=conda / "bin" / "cmdstan", PATH=path)
        seconds, chains = 0.0, []
        for chain in (1, 2):
            settings = f"sample num_warmup=500 num_samples=500 data file=data.json init=start.json random seed={chain}"
            seconds += run_process(folder / "mrm_ld", *settings.split(), cwd=folder).cpu
            draws = pd.read_csv(folder / "output.csv", comment="#")[names + [f"astar.{j + 1}" for j in range(items)]]
            chains.append(draws.to_numpy().copy())
            chains[-1][:, : signs.size] *= np.sign(chains[-1][:, : signs.size] @ signs.ravel())[:, None]
    return seconds, np.stack(chains, axis=1)
