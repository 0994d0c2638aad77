"""A worker's unit of work: some fits to one condition, committed as one file."""

from __future__ import annotations

import math
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from simstudy.arrays import Ints
from simstudy.errors import RunStopped
from simstudy.metrics.record import Record
from simstudy.plugins.code import Code
from simstudy.plugins.inputs import Touched
from simstudy.runs.batches.stopwatch import Stopwatch
from simstudy.runs.replicate.replication import PlainReplication, Replication, Series, replication_of
from simstudy.runs.store.records import FAULTS, write_records
from simstudy.streams import fingerprint

SECONDS_TOGETHER, MOST_TOGETHER = 0.05, 32
Answer = TypeVar("Answer")


@dataclass(frozen=True, eq=False)
class Batch:
    folder: Path
    series: list[Series]
    fits: Ints
    """Shaped (fits, 2): the number of the replication, and the position of the series."""
    seconds: float
    """After this long, the fits not yet started are handed back."""
    time_limit: float | None

    @property
    def codes(self) -> set[Code]:
        return {code for series in self.series for code in series.codes}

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
    if any(series.identity != fingerprint(series.content()) for series in batch.series):
        raise RunStopped("a worker has other code than the run began with. Install the same version everywhere.")
    records, durations = _fit(batch, stopwatch)
    if _files_were_touched(batch.part(0, len(records)), stopwatch):
        # They are as they were, but a fit may have read one between an edit and its undoing.
        for code in batch.codes:
            code.unload()
        records, durations = _fit(batch, stopwatch)
        _files_were_touched(batch.part(0, len(records)), stopwatch)
    return commit(batch, records, durations, _files_used(batch))


def _files_were_touched(done: Batch, stopwatch: Stopwatch) -> bool:
    """Whether something other than the users' code wrote a file that it reads. An edit stops the run."""
    if not done.codes:
        return False
    touched = Touched(done.codes, done.series[0].inputs.written)
    if touched:
        last = done.fits[:, 0] == done.fits[-1, 0]
        _fit(replace(done, fits=done.fits[last]), stopwatch)
        touched.drop_outputs()
    edited = touched.edited() + [path for each in done.series for path in each.inputs.unlike_records(each.codes)]
    if edited:
        raise RunStopped(edited_message(edited[0]))
    return bool(touched)


def edited_message(path: Path) -> str:
    return f"{path} has changed since the run began, or a worker sees another file there. Run again."


def _files_used(batch: Batch) -> dict[str, Any]:
    if not batch.codes:
        return {}
    read = {series.key: series.inputs.read_by(series.codes) for series in batch.series}
    return {"read": read, "written": batch.series[0].inputs.newly_written(batch.codes)}


def _fit(batch: Batch, stopwatch: Stopwatch) -> tuple[list[Record], list[float]]:
    """Quick fits go through each stage together. Its code stays in the processor's cache, which saves a quarter."""
    records: list[Record] = []
    durations: list[float] = []
    replication = replication_of(batch.series[0].condition, 0)
    deadline, together = time.perf_counter() + batch.seconds, 1
    has_users_code = bool(batch.codes)
    while len(records) < len(batch.fits):
        fits: list[_Timed] = []
        for number, column in batch.fits[len(records) : len(records) + together].tolist():
            if number != replication.number:
                replication = replication_of(replication.condition, number)
            fits.append(_Timed(len(records) + len(fits), replication, batch.series[column], stopwatch))
        if together > 1:
            fits = _work_ahead(fits, deadline)
        for fit in fits:
            records.append(fit.record())
            durations.append(fit.seconds)
        if time.perf_counter() > deadline:
            break
        if not has_users_code:  # Users' code is called in the order of the replications, and once.
            seconds_each = sum(fit.seconds for fit in fits) / len(fits) + 1e-9
            together = min(max(int(SECONDS_TOGETHER / seconds_each), 1), MOST_TOGETHER)
    return records, durations


@dataclass
class _Timed:
    """One fit of a batch, with the time that its stages have taken."""

    position: int
    replication: Replication | PlainReplication
    series: Series
    stopwatch: Stopwatch
    seconds: float = 0.0

    def run(self, stage: Callable[[], Answer]) -> Answer:
        self.stopwatch.start(self.position)
        try:
            return stage()
        finally:
            self.seconds += self.stopwatch.stop()

    def record(self) -> Record:
        return self.run(lambda: self.replication.record(self.series))


def _work_ahead(fits: list[_Timed], deadline: float) -> list[_Timed]:
    """Draw and then estimate, and return the fits that were begun in time. A record meets any error again."""
    for fit in fits:
        with suppress(Exception):
            fit.run(partial(getattr, fit.replication, "sample"))
    for count, fit in enumerate(fits, 1):
        assert isinstance(fit.replication, Replication)
        with suppress(Exception):
            fit.run(partial(fit.replication.estimate_ahead, fit.series))
        if time.perf_counter() > deadline:
            return fits[:count]
    return fits


def commit(batch: Batch, records: list[Record], durations: list[float], files: dict[str, Any] | None = None) -> Report:
    try:
        write_records(batch.folder, records, files)
    except OSError as error:
        raise RunStopped(f"{batch.folder} cannot be written: {error.strerror}. Make room and run again.") from None
    return Report(tuple(durations), tuple(record.message for record in records if record.status in FAULTS))
