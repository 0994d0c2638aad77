"""Work through backlogs, on Dask unless there is too little to repay starting it."""

import queue
import sys
import time
from collections.abc import Callable
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import ExitStack, suppress
from typing import Any

from simstudy.errors import RunStopped
from simstudy.runs.batches.backlog import Backlog
from simstudy.runs.batches.batch import Batch, Report
from simstudy.runs.batches.pool import close_pool, new_run, pool_of, run_task
from simstudy.runs.clusters.connection import Connect, Connection, available_cpus

Progress = Callable[[int, float | None], None]
"""Told how many more fits are done, and the seconds left, or None while there is no worker."""

WORTH_STARTING_WORKERS = 4.0
"""Seconds of work that repay starting Dask, unless the user asked for a number of workers."""


class Driver(ExitStack):
    """Workers start when they are first needed, and stop when this context ends."""

    def __init__(self, workers: int | None, connect: Connect | None) -> None:
        super().__init__()
        self._workers, self._connect = workers, connect
        self._run = self.enter_context(new_run())
        self._connection: Connection | None = None
        self.done = 0

    @property
    def where(self) -> str:
        return self._connection.name if self._connection else "one process"

    def work_through(self, backlog: Backlog, progress: Progress) -> None:
        while self._is_for_one_process(backlog) and (batch := backlog.take(1)):
            progress(self._settle(backlog, batch, pool_of(self._run).run(batch)), backlog.seconds_left())
        if backlog:
            self._connection = self._connection or self._start()
            self._on_dask(self._connection, backlog, progress)

    def _is_for_one_process(self, backlog: Backlog) -> bool:
        if self._connect or self._connection:
            return False
        if self._workers is None and backlog.seconds_left() > WORTH_STARTING_WORKERS:
            self._workers = available_cpus()
        return self._workers in (None, 1)

    def _start(self) -> Connection:
        _revive_dask_after_fork()
        if self._connect:
            connection = self.enter_context(self._connect())
            self.callback(_release_workers, connection.client, self._run)
            return connection
        assert self._workers
        pool_of(self._run).grow(self._workers)
        from simstudy.runs.clusters.clients import local_client

        client = self.enter_context(local_client(self._workers))
        self.callback(close_pool, self._run)  # Dask would wait for the running fits.
        return Connection(client, f"{self._workers} Dask workers")

    def _on_dask(self, connection: Connection, backlog: Backlog, progress: Progress) -> None:
        finished: queue.SimpleQueue[Any] = queue.SimpleQueue()
        running: dict[Any, Batch] = {}
        workers, counted_at = 0, 0.0
        try:
            while backlog:
                if time.monotonic() > counted_at + 1:
                    connection.tend(self.done)
                    workers, counted_at = _count_workers(connection.client), time.monotonic()
                while len(running) < 2 * workers and (batch := backlog.take(workers)):
                    future = connection.client.submit(run_task, self._run, batch, pure=False)
                    running[future] = batch
                    future.add_done_callback(finished.put)
                fits = 0
                with suppress(queue.Empty):
                    future = finished.get(timeout=1)
                    fits = self._settle(backlog, running.pop(future), _report_of(future))
                progress(fits, backlog.seconds_left() / workers if workers else None)
        finally:
            if running and connection.client.status == "running":
                connection.client.cancel(list(running))

    def _settle(self, backlog: Backlog, batch: Batch, report: Report) -> int:
        backlog.settle(batch, report)
        self.done += report.fits
        return report.fits


def _revive_dask_after_fork() -> None:
    """Dask keeps one thread for each process. A forked child inherits it dead, and would wait for it for ever."""
    utilities: Any = sys.modules.get("distributed.utils")
    threads = getattr(getattr(utilities, "_offload_executor", None), "_threads", ())
    if not all(thread.is_alive() for thread in threads):
        utilities._offload_executor = ThreadPoolExecutor(1, "Dask-Offload")


def _count_workers(client: Any) -> int:
    if client.status == "running":
        with suppress(OSError):
            return sum(client.nthreads().values())
    raise RunStopped("the Dask scheduler is gone. Run again to go on.")


def _report_of(future: Any) -> Report:
    """A lost worker says nothing about the fits that it held, so they are all handed back."""
    from distributed import KilledWorker

    try:
        # A result that was lost with its worker would be waited for, and meanwhile no worker replaced.
        answer = future.result(timeout=5)
    except (KilledWorker, CancelledError, TimeoutError):
        return Report()
    except Exception as error:
        raise RunStopped(f"a worker cannot run simstudy: {error!r}. Install the same version everywhere.") from error
    if isinstance(answer, RunStopped):
        raise answer
    return answer


def _release_workers(client: Any, run: str) -> None:
    if client.status == "running":
        with suppress(OSError):
            client.run(close_pool, run, on_error="ignore")
