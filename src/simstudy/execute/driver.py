"""Work through a backlog."""

import os
import time
from collections.abc import Callable
from typing import Any

from simstudy.execute.backlog import Backlog
from simstudy.execute.batch import Batch, run_batch

Progress = Callable[[int, float], None]
"""Told how many more fits are done, and the seconds left."""

TRIAL_SECONDS = 0.05
WORTH_STARTING_WORKERS = 4.0
"""Seconds of work that repay starting processes, unless the user asked for a number of them."""


def available_cpus() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def work_through(backlog: Backlog, workers: int | None, client: Any, progress: Progress) -> str:
    """Run every batch, and return where they ran."""
    if client is not None:
        _on_dask(backlog, client, progress)
        return "the given Dask client"
    count = workers or available_cpus()
    # The first batch compiles the kernels once, for all workers, and measures a cost.
    _here(backlog, progress, TRIAL_SECONDS)
    while backlog and (count == 1 or (workers is None and backlog.seconds_left() < WORTH_STARTING_WORKERS)):
        _here(backlog, progress, 1.0)
    if not backlog:
        return "this process"
    from simstudy.execute.local_cluster import local_client

    with local_client(count) as local:
        _on_dask(backlog, local, progress)
    return f"{count} Dask workers"


def _here(backlog: Backlog, progress: Progress, seconds: float) -> None:
    if batch := backlog.take(1, seconds):
        report = run_batch(batch)
        backlog.settle(batch, report)
        progress(report.fits, backlog.seconds_left())


def _on_dask(backlog: Backlog, client: Any, progress: Progress) -> None:
    from distributed import as_completed

    running = as_completed(loop=client.loop)
    batches: dict[Any, Batch] = {}
    workers, counted_at = 1, 0.0
    try:
        while backlog:
            if time.monotonic() > counted_at + 5:
                workers, counted_at = max(1, sum(client.nthreads().values())), time.monotonic()
            while len(batches) < 2 * workers and (batch := backlog.take(workers)):
                future = client.submit(run_batch, batch, pure=False)
                batches[future] = batch
                running.add(future)
            future = next(running)
            report = future.result()
            backlog.settle(batches.pop(future), report)
            progress(report.fits, backlog.seconds_left() / workers)
    finally:
        client.cancel(list(batches))
