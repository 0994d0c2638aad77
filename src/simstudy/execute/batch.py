"""A worker's unit of work: some replications of one condition, committed as one file."""

import time
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import NamedTuple

from threadpoolctl import ThreadpoolController

from simstudy.arrays import Bools, Ints
from simstudy.replicate.replication import Replication, Series
from simstudy.store.records import write_records


@dataclass(frozen=True, eq=False)
class Batch:
    folder: Path
    series: list[Series]
    replications: Ints
    wanted: Bools
    """Shaped (replications, series)."""
    seconds: float
    """After this long, the replications not yet started are handed back."""


class Report(NamedTuple):
    replications: int
    fits: int
    seconds: float
    """Typical of one replication. The slowest is left out, as it may have compiled or loaded code."""


def run_batch(batch: Batch) -> Report:
    records, durations = [], []
    deadline = time.perf_counter() + batch.seconds
    # One thread, so that results do not depend on where a batch runs.
    with _thread_pools().limit(limits=1):
        for number, wanted in zip(batch.replications.tolist(), batch.wanted.tolist(), strict=True):
            started = time.perf_counter()
            replication = Replication(batch.series[0].condition, number)
            records += [replication.record(series) for series, due in zip(batch.series, wanted, strict=True) if due]
            durations.append(time.perf_counter() - started)
            if time.perf_counter() > deadline:
                break
    write_records(batch.folder, records)
    typical = sorted(durations)[:-1] or durations
    return Report(len(durations), len(records), sum(typical) / len(typical))


_thread_pools = cache(ThreadpoolController)
