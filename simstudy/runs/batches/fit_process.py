"""A child process that runs batches, so that a fit which crashes or never ends takes nothing else with it."""

import faulthandler
import gc
import multiprocessing
import os
import signal
import sys
import threading
import time
import traceback
import types
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

import cloudpickle
from threadpoolctl import threadpool_limits

from simstudy.compiled.numba_private import set_up_numba
from simstudy.errors import RunStopped
from simstudy.plugins.outside import end_with_parent
from simstudy.runs.batches.batch import Batch, Report, run_batch
from simstudy.runs.batches.stopwatch import BETWEEN_FITS, COMPILING, IMPORTS, POSITION, Stopwatch

TICK_SECONDS = 0.05
IDLE_SECONDS = 120
"""An unused process then ends, as its driver may have been killed while the Dask worker lives on."""
_starting = threading.Lock()


class Death(NamedTuple):
    position: int
    """Of the fit that was running."""
    timed_out: bool
    exit_code: int
    seconds: float
    stack: str


class FitProcess:
    def __init__(self, scratch: Path) -> None:
        # Forking saves importing everything again, but is safe only on Linux and outside Dask's threads.
        forks = sys.platform == "linux" and threading.current_thread() is threading.main_thread()
        if forks:
            set_up_numba()  # Once, for all the children.
        context: Any = multiprocessing.get_context("fork" if forks else "spawn")
        self._shared = context.RawArray("q", [BETWEEN_FITS, 0, 0])
        self._stack_file = scratch / uuid.uuid4().hex
        self._stack_file.touch()
        with _starting, _free_to_start():
            self._pipe, far_end = context.Pipe()
            arguments = (far_end, self._shared, self._stack_file, os.getpid())
            self._process = context.Process(target=_serve, args=arguments, daemon=True)
            self._process.start()
            far_end.close()

    @property
    def pid(self) -> int:
        return self._process.pid

    @property
    def alive(self) -> bool:
        return self._process.is_alive()

    def run(self, batch: Batch) -> Report | Death:
        started, overdue = time.perf_counter(), None
        with suppress(EOFError, ConnectionError):
            # As in Dask, a class that cannot be imported travels by value.
            self._pipe.send_bytes(cloudpickle.dumps(batch))
            overdue = self._watch(batch.time_limit)
            if overdue is None:
                answer = self._pipe.recv()
                if isinstance(answer, RunStopped):
                    raise answer
                return answer
            self._process.terminate()  # It writes its stack first.
        self._process.join(1)
        self.kill()
        position, stack = self._shared[POSITION], self._stack_file.read_text("utf-8", errors="replace")
        return Death(position, position == overdue, self._process.exitcode, time.perf_counter() - started, stack)

    def kill(self) -> None:
        self._process.kill()
        self._process.join()

    def _watch(self, limit: float | None) -> int | None:
        """Wait for an answer, or return the position of a fit that passes the limit.

        Counting ticks, not reading a clock, keeps a suspended job or a sleeping laptop from using up a fit's time.
        """
        before, ticks = self._shared[:], 0
        while not self._pipe.poll(TICK_SECONDS if limit else None):
            now = self._shared[:]
            if now[POSITION] != before[POSITION] or now[POSITION] == BETWEEN_FITS:
                ticks = 0
            elif not (now[COMPILING] or before[COMPILING]) and now[IMPORTS] == before[IMPORTS]:
                ticks += 1
            if limit and ticks * TICK_SECONDS >= limit:
                return now[POSITION]
            before = now
        return None


@contextmanager
def _free_to_start() -> Iterator[None]:
    """Let a Dask worker, which is a daemon, have a child, and keep that child from running the user's script again."""
    current, main = multiprocessing.current_process(), sys.modules["__main__"]
    was_daemon, current.daemon = current.daemon, False
    if threading.current_thread() is not threading.main_thread() or sys.platform != "linux":
        sys.modules["__main__"] = types.ModuleType("__main__")
    try:
        yield
    finally:
        current.daemon, sys.modules["__main__"] = was_daemon, main


def _serve(pipe: Any, shared: Any, stack_file: Path, parent: int) -> None:
    _end_with(parent)
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    set_up_numba()
    # Users' code may leave large arrays in cycles. With the libraries' objects frozen, collecting often costs little.
    gc.freeze()
    gc.set_threshold(700)
    stopwatch = Stopwatch(shared, stack_file.with_name("compiling"))
    stopwatch.install()
    # One thread, so that results do not depend on where a batch runs.
    os.environ.update(OPENBLAS_NUM_THREADS="1", OMP_NUM_THREADS="1", MKL_NUM_THREADS="1")
    with stack_file.open("wb") as stack, threadpool_limits(1), suppress(EOFError, ConnectionError):
        faulthandler.enable(stack, all_threads=False)
        if sys.platform != "win32":
            faulthandler.register(signal.SIGTERM, stack, all_threads=False, chain=True)
        while pipe.poll(IDLE_SECONDS):
            pipe.send(_answer(pipe, stopwatch))


def _answer(pipe: Any, stopwatch: Stopwatch) -> Report | RunStopped:
    try:
        return run_batch(pipe.recv(), stopwatch)
    except RunStopped as stopped:
        return stopped
    except Exception:
        return RunStopped(f"a worker failed outside any fit:\n{traceback.format_exc()}")


def _end_with(parent: int) -> None:
    def wait() -> None:
        multiprocessing.parent_process().join()  # type: ignore[union-attr]
        os._exit(1)

    if sys.platform == "linux":
        # The kernel's signal also ends a fit that holds the GIL, which no thread of ours could.
        end_with_parent()
        if os.getppid() != parent:
            os._exit(1)
    else:
        threading.Thread(target=wait, daemon=True).start()
