"""Timing and tables that the sections share."""

import json
import os
import statistics
import subprocess
import sys
import time
from argparse import Namespace
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from simstudy.estimate.grid_likelihood import GridLikelihood
from simstudy.traits.grid import grid_with

HERE = Path(__file__).parent
SIMSTUDY = (sys.executable, "-m", "simstudy")


class Usage(NamedTuple):
    wall: float
    cpu: float
    megabytes: float
    output: str


def cpu_seconds(work: Callable[[], Any], budget: float = 1.5) -> float:
    """Return the median CPU time of `work`, after one call to warm up."""
    work()
    times: list[float] = []
    while len(times) < 3 or sum(times) < budget:
        started = time.process_time()
        work()
        times.append(time.process_time() - started)
    return statistics.median(times)


def run_process(*command: Any, cwd: Path | None = None, **environment: str) -> Usage:
    """Run a command to its end. CPU time includes its children; memory is that of the largest process."""
    started = time.perf_counter()
    # GNU time starts it, because a child's peak memory begins at its parent's.
    arguments = ["/usr/bin/time", "-f", "%U %S %M", *map(str, command)]
    done = subprocess.run(arguments, cwd=cwd, env=os.environ | environment, capture_output=True, text=True)
    if done.returncode:
        print(done.stderr, file=sys.stderr)
        done.check_returncode()
    user, system, kilobytes = map(float, done.stderr.splitlines()[-1].split())
    return Usage(time.perf_counter() - started, user + system, kilobytes / 1024, done.stdout)


def peer_answers(arguments: Namespace, in_r: str, in_python: str, *given: str) -> Iterator[dict[str, Any]]:
    """Run those of the two scripts in peers/ that exist and have an environment, and yield what they report."""
    for environment, program, script in (arguments.conda, "Rscript", in_r), (arguments.peers, "python", in_python):
        if environment and (HERE / "peers" / script).exists():
            usage = run_process(environment.absolute() / "bin" / program, script, *given, cwd=HERE / "peers")
            yield from (json.loads(line) for line in usage.output.splitlines() if line.startswith("{"))


def log_likelihood(fit: Any, values: Any) -> float:
    """Return that of any values for a fit's model and data, on a fine grid."""
    likelihood = GridLikelihood(fit.result.estimates.parameters, fit.data)
    likelihood.grid = grid_with(np.full(likelihood.bound_model.trait_count, 0.08), 7.0)
    return likelihood.at(likelihood.parameters.free(np.ravel(values).astype(float))).log_posterior


def markdown(header: Sequence[str], rows: Sequence[Sequence[Any]]) -> str:
    return "\n".join("| " + " | ".join(map(str, row)) + " |" for row in (header, ["---"] * len(header), *rows))


def duration(seconds: float) -> str:
    if np.isnan(seconds):
        return "refused or unfinished"
    return (
        f"{seconds * 1000:.3g} ms" if seconds < 0.9995 else f"{seconds:.3g} s" if seconds < 999 else f"{seconds:,.0f} s"
    )
