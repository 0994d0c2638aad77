"""A worker's unit of work: some fits to one condition, committed as one file."""

from __future__ import annotations

import math
import time
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

from simstudy.arrays import Ints
from simstudy.execute.stopped import RunStopped
from simstudy.execute.stopwatch import Stopwatch
from simstudy.replicate.record import Record
from simstudy.replicate.replication import Series, replication_of
from simstudy.store.records import FAULTS, write_records
from simstudy.streams import fingerprint


@dataclass(frozen=True, eq=False)
class Batch:
    folder: Path
    series: list[Series]
    fits: Ints
    """Shaped (fits, 2): the number of the replication, and the position of the series."""
    seconds: float
    """After this long, the fits not yet started are handed back."""
    time_limit: float | None

    def part(self, start: int, stop: int) -> Batch:
        return replace(self, fits=self.fits[start:stop], seconds=math.inf)


class Report(NamedTuple):
    """The first fits of a batch are on disk."""

    seconds: tuple[float, ...] = ()
    """Of each of them."""
    faults: tuple[str, ...] = ()
    """The message of each that raised, crashed or ran out of time."""

    @property
    def fits(self) -> int:
        return len(self.seconds)

    def then(self, later: Report) -> Report:
        return Report(self.seconds + later.seconds, self.faults + later.faults)


def run_batch(batch: Batch, stopwatch: Stopwatch) -> Report:
    if any(series.key != fingerprint(series.content()) for series in batch.series):
        raise RunStopped("a worker has other code than the run began with. Install the same version everywhere.")
    for code in {code for series in batch.series for code in series.codes}:
        if script := code.changed_script():
            raise RunStopped(f"{script} has changed since the run began, or a worker cannot see it. Run again.")
    records, durations = [], []
    replication = replication_of(batch.series[0].condition, 0)
    deadline = time.perf_counter() + batch.seconds
    for position, (number, column) in enumerate(batch.fits.tolist()):
        if number != replication.number:
            replication = replication_of(replication.condition, number)
        stopwatch.start(position)
        record = replication.record(batch.series[column])
        durations.append(stopwatch.stop())
        # The fit's own clock ran while any kernel compiled.
        record.seconds = min(record.seconds, durations[-1])
        records.append(record)
        if time.perf_counter() > deadline:
            break
    return commit(batch, records, durations)


def commit(batch: Batch, records: list[Record], durations: list[float]) -> Report:
    try:
        write_records(batch.folder, records)
    except OSError as error:
        raise RunStopped(f"{batch.folder} cannot be written: {error.strerror}. Make room and run again.") from None
    return Report(tuple(durations), tuple(record.message for record in records if record.status in FAULTS))
