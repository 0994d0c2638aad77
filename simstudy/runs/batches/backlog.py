"""The fits still to run, cut into batches by their measured cost."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from simstudy.arrays import Bools, Floats, Ints
from simstudy.errors import RunStopped
from simstudy.runs.batches.batch import Batch, Report
from simstudy.runs.replicate.replication import Series

BATCH_SECONDS = 2.0
SHORTEST_BATCH_SECONDS = 0.2
BATCHES_A_SECOND = 20
"""With many workers batches grow, so that the driver handles no more than this."""
MOST_FITS = 10_000
FAULTS_BEFORE_STOPPING = 10
GUESSED_SECONDS = 5e-8
"""For each unit of size, before anything is measured."""
SAMPLING_IS_SLOWER = 300


@dataclass(frozen=True, eq=False)
class Job:
    """The series of one condition, and which of their records are to be made."""

    folder: Path
    series: list[Series]
    due: Bools
    """Shaped (replications, series)."""


def size_of(series: Series) -> float:
    sampled = series.fit.method.name == "bayes"
    return (series.condition.persons + 1000) * series.condition.items * (SAMPLING_IS_SLOWER if sampled else 1)


class Costs:
    """What a fit of each series costs: measured where it has run, and otherwise scaled from fits of its kind."""

    def __init__(self, series: list[Series], size: Callable[[Series], float] = size_of) -> None:
        kinds = [f"{each.fit.model.name} {each.fit.method.name}" for each in series]
        self._kinds = np.unique(kinds, return_inverse=True)[1]
        self._sizes = np.array([size(each) for each in series], float)
        self._spent = np.zeros(len(series))
        self.measured = np.zeros(len(series), int)
        """How many fits of each series."""
        self.each: Floats = GUESSED_SECONDS * self._sizes
        self.known: Bools = np.zeros(len(series), bool)
        """Whether a fit of the same kind has been measured."""

    def add(self, series: Ints, amounts: Floats) -> None:
        """Note the cost of some fits, each with the position of its series."""
        np.add.at(self._spent, series, amounts)
        np.add.at(self.measured, series, 1)
        spent, sizes = np.bincount(self._kinds, self._spent), np.bincount(self._kinds, self._sizes * self.measured)
        rates = np.where(sizes > 0, spent / np.maximum(sizes, 1), GUESSED_SECONDS)
        means = self._spent / np.maximum(self.measured, 1)
        self.each = np.where(self.measured > 0, means, rates[self._kinds] * self._sizes)
        self.known = sizes[self._kinds] > 0


@dataclass(eq=False)
class _Queue:
    job: Job
    columns: slice
    """Where its series are among all."""
    waiting: Ints


class Backlog:
    def __init__(self, jobs: list[Job], time_limit: float | None, any_result: bool) -> None:
        self._queues: dict[Path, _Queue] = {}
        series: list[Series] = []
        for job in jobs:
            columns = slice(len(series), len(series) + len(job.series))
            self._queues[job.folder] = _Queue(job, columns, np.add(np.argwhere(job.due), [1, 0], dtype=np.int32))
            series += job.series
        self._unfinished = np.concatenate([job.due.sum(axis=0) for job in jobs])
        self._costs, self._time_limit = Costs(series), time_limit
        # The dearest go first, so that no worker is left with one at the end.
        ordered = sorted(self._queues.values(), key=lambda queue: -self._costs.each[queue.columns].max())
        self._ready = dict.fromkeys(queue for queue in ordered if len(queue.waiting))
        self._in_doubt = not any_result and bool(self._unfinished.all())
        """Every fit so far has been a fault. Until one is not, each condition in turn gets one replication."""

    def __bool__(self) -> bool:
        return bool(self._unfinished.any())

    def seconds_left(self) -> float:
        """Estimate the time that one worker would need."""
        return float(self._unfinished @ self._costs.each)

    def take(self, workers: int) -> Batch | None:
        queue = next(iter(self._ready), None)
        if queue is None:
            return None
        seconds = max(BATCH_SECONDS, workers / BATCHES_A_SECOND)
        if workers > 1:
            # Batches shrink near the end, so that the workers finish together.
            seconds = min(seconds, max(self.seconds_left() / (3 * workers), SHORTEST_BATCH_SECONDS))
        count = self._count(queue, seconds)
        chosen, queue.waiting = queue.waiting[:count], queue.waiting[count:]
        if self._in_doubt or not len(queue.waiting):
            del self._ready[queue]
            if len(queue.waiting):
                self._ready[queue] = None  # It goes to the end of the line.
        return Batch(queue.job.folder, queue.job.series, chosen, 2 * seconds, self._time_limit)

    def settle(self, batch: Batch, report: Report) -> None:
        """Count the fits that were done, and queue the others again."""
        queue = self._queues[batch.folder]
        if report.fits < len(batch.fits):
            queue.waiting = np.concatenate([batch.fits[report.fits :], queue.waiting])
            self._ready[queue] = None
        series = queue.columns.start + batch.fits[: report.fits, 1]
        np.subtract.at(self._unfinished, series, 1)
        self._costs.add(series, np.array(report.seconds))
        if len(report.faults) < report.fits:
            self._in_doubt = False
        if self._in_doubt and report.faults:
            self._stop_if_hopeless(report.faults[-1])

    def _count(self, queue: _Queue, seconds: float) -> int:
        if self._in_doubt or not self._costs.known[queue.columns][queue.waiting[0, 1]]:
            return len(queue.job.series)
        ends = np.cumsum(self._costs.each[queue.columns][queue.waiting[:MOST_FITS, 1]])
        if ends[-1] < 1.3 * seconds:  # A small remainder is not worth a batch of its own.
            return len(ends)
        count = max(1, int(np.searchsorted(ends, seconds)))
        # A replication's fits share its data and their searches, so it stays whole unless it is too long.
        whole = np.flatnonzero(np.diff(queue.waiting[: len(ends), 0], append=0)) + 1
        if whole[0] <= count:
            return int(whole[whole <= count][-1])
        return int(whole[0]) if ends[whole[0] - 1] < 2 * seconds else count

    def _stop_if_hopeless(self, message: str) -> None:
        tried = self._costs.measured
        if not self or tried.min() >= math.ceil(FAULTS_BEFORE_STOPPING / len(tried)):
            raise RunStopped(f"all {tried.sum():,} fits so far failed, so the run stops. The last one:\n{message}")
