"""The replications still to run, cut into batches by their measured cost."""

import math
from dataclasses import dataclass

import numpy as np

from simstudy.arrays import Ints
from simstudy.execute.batch import Batch, Report
from simstudy.execute.workload import Job

BATCH_SECONDS = 2.0
SHORTEST_BATCH_SECONDS = 0.2


@dataclass(eq=False)
class _Queue:
    job: Job
    waiting: Ints
    unfinished: int
    size: float
    """Responses to fit in one replication, by which a cost is guessed before it is measured."""
    seconds: float | None = None


class Backlog:
    def __init__(self, jobs: list[Job]) -> None:
        self._queues: dict[object, _Queue] = {}
        for job in jobs:
            waiting = np.flatnonzero(job.missing.any(axis=1)) + 1
            condition = job.series[0].condition
            if len(waiting):
                size = (condition.persons + 1000) * condition.items * job.missing.sum() / len(waiting)
                self._queues[job.folder] = _Queue(job, waiting, len(waiting), size)
        self._measured_seconds = self._measured_size = 0.0

    def __bool__(self) -> bool:
        return bool(self._queues)

    def seconds_left(self) -> float:
        """Estimate the time that one worker would need."""
        return sum(queue.unfinished * self._cost(queue) for queue in self._queues.values())

    def take(self, workers: int, seconds: float = BATCH_SECONDS) -> Batch | None:
        queue = next((queue for queue in self._queues.values() if len(queue.waiting)), None)
        if queue is None:
            return None
        # Batches shrink near the end, so that the workers finish together.
        share = self.seconds_left() / (3 * workers) if workers > 1 else math.inf
        seconds = min(seconds, max(share, SHORTEST_BATCH_SECONDS))
        count = max(1, round(seconds / self._cost(queue)))
        count = len(queue.waiting) if len(queue.waiting) < 1.3 * count else count
        chosen, queue.waiting = queue.waiting[:count], queue.waiting[count:]
        return Batch(queue.job.folder, queue.job.series, chosen, queue.job.missing[chosen - 1], 2 * seconds)

    def settle(self, batch: Batch, report: Report) -> None:
        queue = self._queues[batch.folder]
        queue.waiting = np.concatenate([batch.replications[report.replications :], queue.waiting])
        queue.unfinished -= report.replications
        queue.seconds = report.seconds
        self._measured_seconds += report.seconds * report.replications
        self._measured_size += queue.size * report.replications
        if not queue.unfinished:
            del self._queues[batch.folder]

    def _cost(self, queue: _Queue) -> float:
        rate = self._measured_seconds / self._measured_size if self._measured_size else 5e-8
        return queue.seconds or rate * queue.size
