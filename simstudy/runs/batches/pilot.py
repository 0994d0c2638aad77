"""A few fits in a scratch folder, from which a run's time, memory and disk are estimated."""

import math
import tempfile
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np
import psutil

from simstudy.arrays import Floats, Ints
from simstudy.metrics.persons import EVERY_SCORE
from simstudy.metrics.record import Record
from simstudy.runs.batches.backlog import BATCH_SECONDS, Costs, Job, size_of
from simstudy.runs.batches.batch import Batch, Report
from simstudy.runs.batches.pool import Pool
from simstudy.runs.replicate.replication import Series
from simstudy.runs.store.records import encode_records

PILOT_SECONDS = 5.0
SECONDS_A_CONDITION = 0.1
MOST_REPLICATIONS = 50
SAMPLE_SECONDS = 0.01


class Estimate(NamedTuple):
    seconds: dict[str, float]
    """Of one fit, by series."""
    piloted: set[str]
    """The series that were measured. The others are scaled from fits of their kind."""
    worker_bytes: int
    disk_bytes: float
    faults: list[str]


class _Pilot:
    def __init__(self, jobs: list[Job], pool: Pool, scratch: Path, time_limit: float | None) -> None:
        self._pool, self._scratch, self._time_limit = pool, scratch, time_limit
        self.series = [series for job in jobs for series in job.series]
        ends = np.cumsum([len(job.series) for job in jobs])
        self.columns: dict[Job, Ints] = dict(zip(jobs, np.split(np.arange(ends[-1]), ends[:-1]), strict=True))
        self.seconds, self.bytes = Costs(self.series), Costs(self.series, _rows_of)
        self.file_bytes: list[float] = []
        """What a file takes beside its records."""
        self.faults: list[str] = []
        self._spent = 0.0

    def visit(self, job: Job) -> None:
        """Measure a condition if there is time for it, or if it has a new kind of fit."""
        columns = self.columns[job]
        affordable = self._spent + self.seconds.each[columns].sum() < PILOT_SECONDS
        if self.seconds.measured[columns].any() or (self.seconds.known[columns].all() and not affordable):
            return
        report, first = self._run(job, 1)
        self.faults += report.faults
        added = max(first - len(encode_records([Record("", 1, "")])), 0.0)
        if sum(report.seconds) < PILOT_SECONDS / 5 and not report.faults:
            # The first replication also warmed the process up, so the next ones are timed instead.
            count = int(np.clip(SECONDS_A_CONDITION / sum(report.seconds), 2, MOST_REPLICATIONS))
            report, size = self._run(job, count)
            added = (size - first) / (count - 1)
        self.seconds.add(np.resize(columns, report.fits), np.array(report.seconds))
        self.bytes.add(columns, np.full(len(columns), added / len(columns)))
        self.file_bytes.append(first - added)

    def _run(self, job: Job, replications: int) -> tuple[Report, float]:
        fits = np.argwhere(np.ones((replications, len(job.series)), bool)) + np.array([1, 0])
        batch = Batch(Path(tempfile.mkdtemp(dir=self._scratch)), job.series, fits, math.inf, self._time_limit)
        report = Report()
        while report.fits < len(fits):
            report = report.then(self._pool.run(batch.part(report.fits, len(fits))))
        self._spent += sum(report.seconds)
        return report, sum(path.stat().st_size for path in batch.folder.iterdir())


def estimate_run(jobs: list[Job], time_limit: float | None) -> Estimate:
    """The smallest condition of each kind of fit is always measured, and the largest is next in line."""
    by_size = sorted(jobs, key=lambda job: sum(map(size_of, job.series)))
    with tempfile.TemporaryDirectory() as scratch, closing(Pool()) as pool:
        pilot = _Pilot(jobs, pool, Path(scratch), time_limit)
        pool.grow(1)
        with _sampling_memory(pool) as samples:
            for job in by_size:
                if not pilot.seconds.known[pilot.columns[job]].all():
                    pilot.visit(job)
            for position in _spread(len(jobs)):
                pilot.visit(by_size[position])
    keys = [series.key for series in pilot.series]
    due: Floats = np.concatenate([job.due.sum(axis=0) for job in jobs])
    files = sum(
        min(due[columns].sum(), math.ceil(due[columns] @ pilot.seconds.each[columns] / BATCH_SECONDS))
        for columns in pilot.columns.values()
    )
    return Estimate(
        dict(zip(keys, pilot.seconds.each.tolist(), strict=True)),
        {key for key, count in zip(keys, pilot.seconds.measured, strict=True) if count},
        max(samples),
        float(due @ pilot.bytes.each + files * np.mean(pilot.file_bytes)),
        pilot.faults,
    )


def _rows_of(series: Series) -> float:
    scores = series.condition.persons if EVERY_SCORE in series.needs else 0
    return 3 * series.condition.items + scores


def _spread(count: int) -> list[int]:
    """Order the positions from the last, so that any first few cover the whole range."""
    golden = np.arange(count) * (math.sqrt(5) - 1) / 2 % 1
    return (count - 1 - golden.argsort().argsort()).tolist()


@contextmanager
def _sampling_memory(pool: Pool) -> Iterator[list[int]]:
    peak, finished = [0], threading.Event()

    def sample() -> None:
        while True:
            for process in pool.processes.copy():
                with suppress(psutil.Error):
                    peak[0] = max(peak[0], psutil.Process(process.pid).memory_info().rss)
            if finished.wait(SAMPLE_SECONDS):
                return

    thread = threading.Thread(target=sample)
    thread.start()
    try:
        yield peak
    finally:
        finished.set()
        thread.join()
