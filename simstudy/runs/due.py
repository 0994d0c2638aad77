"""The fits that a folder lacks, and one shard's share of them."""

import re
from typing import NamedTuple, Self

import numpy as np

from simstudy.errors import InputError
from simstudy.runs.batches.backlog import Job, size_of
from simstudy.runs.replicate.replication import Series
from simstudy.runs.store.files import OnDamage
from simstudy.runs.store.manifest import records_folder
from simstudy.runs.store.records import FAULTS, read_records
from simstudy.runs.workload import Workload
from simstudy.streams import stream


class Survey(NamedTuple):
    jobs: list[Job]
    done: int
    any_result: bool
    """Whether any fit has ended in something other than a fault."""

    @property
    def due(self) -> int:
        return sum(int(job.due.sum()) for job in self.jobs)


def survey(workload: Workload, on_damage: OnDamage, retry: bool = False) -> Survey:
    """Find the missing fits and, with `retry`, the faulty ones."""
    counts: dict[str, int] = {}
    for cell in workload.manifest.cells:
        counts |= {fit.series: max(cell.replications, counts.get(fit.series, 0)) for fit in cell.fits}
    jobs, total, any_result = [], 0, False
    for data, series in workload.series.items():
        folder, wanted = records_folder(workload.folder, data), [counts[key] for key in series]
        due = np.arange(max(wanted))[:, None] < wanted
        total += sum(wanted)
        for column, records in enumerate(read_records(folder, series, max(wanted), [], on_damage).values()):
            sound = ~np.isin(records.scalars["status"], FAULTS)
            numbers = records.scalars["replication"]
            done = numbers[sound] if retry else numbers
            due[done - 1, column] = False
            any_result |= bool(sound.any())
        jobs.append(Job(folder, list(series.values()), due))
    return Survey(jobs, total - sum(int(job.due.sum()) for job in jobs), any_result)


class Shard(NamedTuple):
    """One of several runs that share a study. A share never depends on what is done, as shards start at any time."""

    number: int
    of: int

    @classmethod
    def parse(cls, text: str) -> Self:
        match = re.fullmatch(r"\s*(\d{1,6})\s*/\s*(\d{1,6})\s*", str(text))
        if not match or not 1 <= int(match[1]) <= int(match[2]):
            raise InputError(f"shard is {text}, but must be I/N with I from 1 to N, such as 3/10.")
        return cls(int(match[1]), int(match[2]))

    def replications(self, jobs: list[Job]) -> list[Job]:
        """Deal out the replications of every condition, so that the shares cost the same whatever a fit costs."""
        shares, dealt = [], 0
        for job in sorted(jobs, key=lambda job: _by_size(job.series)):
            # Another number of shards shuffles differently, and so spreads the gaps that a dead shard left.
            order = stream(job.folder.name, self.of, "shards").permutation(len(job.due))
            dealt_here = (dealt + order) % self.of == self.number - 1
            shares.append(Job(job.folder, job.series, job.due & dealt_here[:, None]))
            dealt += len(job.due)
        return shares

    def conditions(self, workload: Workload) -> set[str]:
        """Deal out whole conditions, largest first, each to the shard with the least so far."""
        loads, dealt_here = np.zeros(self.of), set()
        for negative_size, data in sorted(_by_size(list(series.values())) for series in workload.series.values()):
            if loads.argmin() == self.number - 1:
                dealt_here.add(data)
            loads[loads.argmin()] -= negative_size
        return dealt_here


def _by_size(series: list[Series]) -> tuple[float, str]:
    return -sum(map(size_of, series)), series[0].condition.key
