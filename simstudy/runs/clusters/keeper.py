"""Keep a profile's number of jobs submitted, through lost jobs and a scheduler that refuses for a while."""

import itertools
import os
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from distributed import SchedulerPlugin

from simstudy.errors import InputError, RunStopped
from simstudy.runs.clusters.batch_system import BatchSystem, JobId, Refusal
from simstudy.runs.clusters.job_script import ENDED, job_class
from simstudy.runs.clusters.profile import Profile

ASK_SECONDS = 30
SUBMIT_SECONDS = 2
"""Of each call, so that the first workers are fed while a slow scheduler takes the other jobs."""
FIRST_PAUSE, LONGEST_PAUSE = 2, 300
PATIENCE_IF_PASSING, PATIENCE_OTHERWISE = 24 * 3600, 600
"""Seconds for which a run that has no job left goes on trying."""
FRUITLESS_GENERATIONS = 3
LOG_LINES = 5


class Keeper(SchedulerPlugin):
    """A job has one worker, of the same name, so it is over when that worker leaves."""

    def __init__(
        self, profile: Profile, address: str, private: Path, logs: Path, clock: Callable[[], float] = time.monotonic
    ) -> None:
        self._profile, self._address, self._private, self._logs, self._clock = profile, address, private, logs, clock
        self._system, self._new_job = BatchSystem(profile), job_class(profile, private, logs)
        started = time.strftime(f"%Y%m%d-%H%M%S-{os.getpid()}")
        self._new_names = (f"{started}-{number}" for number in itertools.count())
        self._jobs: dict[str, JobId] = {}
        self._names: dict[str, str] = {}
        """Of the workers that have ever connected, by address. Dask's thread adds to it, and to `_left`."""
        self._left: set[str] = set()
        self._done = self._fruitless = 0
        self._any_taken = False
        self._asked_at = self._had_jobs_at = self._submit_at = clock()
        self._pause = FIRST_PAUSE

    def add_worker(self, scheduler: Any, worker: str) -> None:
        self._names[worker] = scheduler.workers[worker].name

    def remove_worker(self, scheduler: Any, worker: str, **_: Any) -> None:
        self._left.add(self._names[worker])

    def tend(self, done: int) -> None:
        if self._live():
            self._had_jobs_at = self._clock()
        gone = self._left | {mark.stem for mark in self._private.glob(f"*{ENDED}")} | self._dropped_from_queue()
        ended = [name for name in self._jobs if name in gone]
        self._fruitless = len(ended) + (self._fruitless if done == self._done else 0)
        self._done = done
        if self._fruitless >= FRUITLESS_GENERATIONS * self._profile.jobs:
            raise RunStopped(self._why_fruitless(ended))
        # The job of a worker that was cut off would hold its cores until its wall time.
        self._system.cancel([self._jobs.pop(name) for name in ended])
        until = self._clock() + SUBMIT_SECONDS
        while len(self._live()) < self._profile.jobs and self._submit_at <= self._clock() < until:
            self._submit()

    def cancel_all(self) -> None:
        self._system.cancel(self._jobs.values())
        self._system.close()

    def _live(self) -> set[str]:
        """A worker may also come from a submission that seemed to fail."""
        return self._jobs.keys() | (set(self._names.copy().values()) - self._left)

    def _submit(self) -> None:
        name = next(self._new_names)
        try:
            with _interrupt_put_off():
                self._jobs[name] = self._system.submit(self._new_job(self._address, name))
        except Refusal as refusal:
            self._put_off(refusal)
        else:
            self._any_taken, self._pause = True, FIRST_PAUSE

    def _put_off(self, refusal: Refusal) -> None:
        message = f"{self._profile.scheduler} took no job: {refusal}"
        if not (self._any_taken or refusal.passing):
            raise InputError(f"{message}\nCheck the profile.")
        live, waited = len(self._live()), self._clock() - self._had_jobs_at
        if not live and waited > (PATIENCE_IF_PASSING if refusal.passing else PATIENCE_OTHERWISE):
            raise RunStopped(f"{message}\nThe run has had no job for {waited / 60:,.0f} minutes. Run again to go on.")
        outlook = f"The run has {live} of {self._profile.jobs} jobs, and tries again in {self._pause} s."
        print(f"warning: {message}\n{outlook}", file=sys.stderr)
        self._submit_at, self._pause = self._clock() + self._pause, min(2 * self._pause, LONGEST_PAUSE)

    def _dropped_from_queue(self) -> set[str]:
        """Find the jobs that were cancelled before they began. The scheduler is seldom asked."""
        if self._clock() < self._asked_at + ASK_SECONDS:
            return set()
        self._asked_at = self._clock()
        waiting = {self._jobs[name]: name for name in self._jobs.keys() - self._names.copy().values()}
        return {waiting[job] for job in self._system.dropped(waiting)}

    def _why_fruitless(self, ended: list[str]) -> str:
        if self._names:
            return f"jobs keep ending before a fit is done. Raise walltime or memory; see {self._logs}."
        logs = [log for name in ended if (log := self._logs / f"{name}.log").exists()]
        last = logs[0].read_text("utf-8", errors="replace").splitlines()[-LOG_LINES:] if logs else []
        advice = (
            f"jobs end, and no worker has reached {self._address}. "
            f"Check the profile's setup, python and interface, or use shards. The logs are in {self._logs}."
        )
        return "\n".join([advice, *last])


@contextmanager
def _interrupt_put_off() -> Iterator[None]:
    """Let a submission return its job's id before an interrupt counts, or the job could not be cancelled.

    A second interrupt counts at once.
    """
    interrupts: list[int] = []

    def note(number: int, _frame: object) -> None:
        interrupts.append(number)
        if len(interrupts) > 1:
            raise KeyboardInterrupt

    numbers = (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()
    held = [number for number in numbers if signal.getsignal(number) is signal.default_int_handler]
    for number in held:
        signal.signal(number, note)
    try:
        yield
    finally:
        for number in held:
            signal.signal(number, signal.default_int_handler)
        if interrupts:
            raise KeyboardInterrupt
