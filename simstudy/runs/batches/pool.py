"""The processes that fit on this machine, and who is to blame when one dies."""

import shutil
import signal
import tempfile
import threading
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from simstudy.errors import RunStopped
from simstudy.estimate.result import Status
from simstudy.metrics.record import Record
from simstudy.runs.batches.batch import Batch, Report, commit
from simstudy.runs.batches.fit_process import Death, FitProcess
from simstudy.runs.batches.stopwatch import BETWEEN_FITS
from simstudy.runs.store.manifest import FILE

MOST_BLAMELESS_DEATHS = 10


class Pool:
    """Threads may share it: each batch has a process to itself."""

    def __init__(self) -> None:
        self._scratch = Path(tempfile.mkdtemp(prefix="simstudy-"))
        self._idle: list[FitProcess] = []
        self.processes: set[FitProcess] = set()
        self._lock, self._closed = threading.Lock(), False

    def grow(self, count: int) -> None:
        with self._lock:
            self._idle += [self._start() for _ in range(count - len(self.processes))]

    def close(self) -> None:
        with self._lock:
            self._closed = True
            for process in self.processes:
                process.kill()
        shutil.rmtree(self._scratch, ignore_errors=True)

    def run(self, batch: Batch) -> Report:
        """Run a batch, or as much of it as ends with the first fit that kills its process."""
        death = self._attempt(batch)
        if isinstance(death, Report):
            return death
        before = self.run(batch.part(0, death.position)) if death.position else Report()
        if before.fits < death.position:
            return before
        suspect = batch.part(death.position, death.position + 1)
        # A crash may be the doing of an earlier fit or of another program, so it must happen again, alone.
        verdict = death if death.timed_out else self._attempt(suspect, fresh=True)
        if isinstance(verdict, Death):
            return before.then(commit(batch, [_record(suspect, verdict)], [verdict.seconds]))
        return before.then(verdict)

    def _attempt(self, batch: Batch, fresh: bool = False) -> Report | Death:
        """Return a death only if a fit may have caused it. Schedulers cancel a job with SIGTERM."""
        for _ in range(MOST_BLAMELESS_DEATHS):
            outcome = self._once(batch, fresh)
            if isinstance(outcome, Report) or outcome.timed_out:
                return outcome
            if outcome.position != BETWEEN_FITS and outcome.exit_code != -signal.SIGTERM:
                return outcome
            cause = _cause(outcome)
        raise RunStopped(f"worker processes keep ending through no fault of a fit: {cause}")

    def _once(self, batch: Batch, fresh: bool) -> Report | Death:
        with self._lock:
            if self._closed:
                raise RunStopped("the run has ended.")
            while self._idle and not self._idle[-1].alive:
                self.processes.remove(self._idle.pop())
            if fresh and self._idle:
                self._idle[-1].kill()
                self.processes.remove(self._idle.pop())
            process = self._idle.pop() if self._idle and not fresh else self._start()
        outcome = process.run(batch)
        with self._lock:
            if self._closed:
                raise RunStopped("the run has ended.")
            if isinstance(outcome, Report):
                self._idle.append(process)
            else:
                self.processes.remove(process)
        return outcome

    def _start(self) -> FitProcess:
        process = FitProcess(self._scratch)
        self.processes.add(process)
        return process


def _record(batch: Batch, death: Death) -> Record:
    number, column = batch.fits[0].tolist()
    if death.timed_out:
        message = f"The fit passed the time limit of {batch.time_limit:g} s.\n{death.stack}"
        return Record(batch.series[column].key, number, Status.TIMEOUT, message)
    return Record(batch.series[column].key, number, Status.CRASH, f"The fit ended its process twice: {_cause(death)}")


def _cause(death: Death) -> str:
    code = death.exit_code
    cause = f"exit status {code}" if code >= 0 else signal.strsignal(-code)
    hint = ", perhaps for lack of memory" if code == -9 else ""
    return f"{cause}{hint}.\n{death.stack}"


_pools: dict[str, Pool] = {}
"""By run. Tasks find theirs here, whichever process Dask runs them in."""
_pools_lock = threading.Lock()


def pool_of(run: str) -> Pool:
    with _pools_lock:
        if run not in _pools:
            _pools[run] = Pool()
        return _pools[run]


def close_pool(run: str) -> None:
    # It stays listed, so that a late task starts no new process.
    if run in _pools:
        _pools[run].close()


@contextmanager
def new_run() -> Iterator[str]:
    run = uuid.uuid4().hex
    try:
        yield run
    finally:
        close_pool(run)


def run_task(run: str, batch: Batch) -> Report | RunStopped:
    """What a Dask worker runs. An error is returned, since Dask would log a raised one with its traceback."""
    results = batch.folder.parents[1]
    if not (results / FILE).exists():
        return RunStopped(f"a worker cannot see {results}. Choose a folder on a file system that the workers share.")
    try:
        return pool_of(run).run(batch)
    except RunStopped as stopped:
        return stopped
