"""Timing and tables that the sections share."""

import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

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
        raise RuntimeError(f"{command} failed:\n{done.stderr}")
    user, system, kilobytes = map(float, done.stderr.splitlines()[-1].split())
    return Usage(time.perf_counter() - started, user + system, kilobytes / 1024, done.stdout)


def markdown(header: Sequence[str], rows: Sequence[Sequence[Any]]) -> str:
    return "\n".join("| " + " | ".join(map(str, row)) + " |" for row in (header, ["---"] * len(header), *rows))


def duration(seconds: float) -> str:
    return (
        f"{seconds * 1000:.3g} ms" if seconds < 0.9995 else f"{seconds:.3g} s" if seconds < 999 else f"{seconds:,.0f} s"
    )
