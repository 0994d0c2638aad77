"""Dask workers as jobs of a batch system: behind TLS, replaced when they end, and cancelled with the run."""

import logging
import os
import shutil
import socket
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import dask
import psutil
from distributed import Client, SchedulerPlugin, Security

from simstudy.errors import InputError
from simstudy.execute.clusters import LOOPBACK_HTTP, SETTINGS
from simstudy.execute.driver import Connection
from simstudy.execute.job_script import CERTIFICATE, ENDED, KEY, cluster_class, job_class
from simstudy.execute.profile import Profile
from simstudy.execute.stopped import RunStopped

ASK_SECONDS = 30
FRUITLESS_GENERATIONS = 3
LOG_LINES = 5


@contextmanager
def job_cluster(profile: Profile, folder: Path) -> Iterator[Connection]:
    logs = folder / "logs"
    logs.mkdir(exist_ok=True)
    with (
        dask.config.set(SETTINGS),
        private_folder(folder) as private,
        _start(profile, private, logs) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        keeper = Keeper(cluster, profile, private, logs)
        yield Connection(client, f"{profile.jobs} {profile.scheduler} jobs", keeper.tend)


@contextmanager
def private_folder(folder: Path) -> Iterator[Path]:
    """Yield a folder for keys that its owner alone can open, and remove those that killed runs left."""
    prefix = f".keys-{socket.gethostname()}-"
    for left in folder.glob(".keys-*"):
        owner = left.name.removeprefix(prefix).partition("-")[0]
        if owner.isdecimal() and not psutil.pid_exists(int(owner)):
            shutil.rmtree(left, ignore_errors=True)
    private = Path(tempfile.mkdtemp(prefix=f"{prefix}{os.getpid()}-", dir=folder))
    try:
        yield private
    finally:
        # Moved first, since jobs that are ending still leave their marks in it.
        with suppress(OSError):
            shutil.rmtree(private.rename(f"{private}-old"))


def throw_away_keys(private: Path) -> Security:
    made: Any = Security.temporary()
    for name, text in ((CERTIFICATE, made.tls_ca_file), (KEY, made.tls_worker_key)):
        (private / name).touch(0o600)
        (private / name).write_text(text, encoding="ascii")
    files = {"cert": str(private / CERTIFICATE), "key": str(private / KEY)}
    roles = {f"tls_{role}_{kind}": files[kind] for role in ("client", "scheduler", "worker") for kind in files}
    return Security(require_encryption=True, tls_ca_file=files["cert"], **roles)


def _start(profile: Profile, private: Path, logs: Path) -> Any:
    # Left to itself the scheduler listens on every interface, and finds its address by the route to the internet.
    host = profile.host or (None if profile.interface else socket.gethostname())
    job = job_class(profile, private, logs)
    try:
        return cluster_class(profile.scheduler)(
            name=time.strftime(f"%Y%m%d-%H%M%S-{os.getpid()}"),
            job_cls=job,
            security=throw_away_keys(private),
            interface=profile.interface,
            scheduler_options=LOOPBACK_HTTP | ({"host": host} if host else {}),
            silence_logs=logging.CRITICAL,
        )
    except (RuntimeError, ValueError) as error:
        raise InputError(f"the Dask scheduler cannot start: {error}. Check the profile's interface or host.") from None


class Keeper(SchedulerPlugin):
    """Keeps the profile's number of jobs submitted. A job has one worker, so it is over when that worker leaves."""

    def __init__(self, cluster: Any, profile: Profile, private: Path, logs: Path) -> None:
        self._cluster, self._profile, self._private, self._logs = cluster, profile, private, logs
        self._names: dict[str, str] = {}
        self._left: set[str] = set()
        self._done = self._fruitless = 0
        self._asked_at = time.monotonic()
        cluster.scheduler.add_plugin(self)
        self._submit(profile.jobs, [])

    def add_worker(self, scheduler: Any, worker: str) -> None:
        self._names[worker] = scheduler.workers[worker].name

    def remove_worker(self, scheduler: Any, worker: str, **_: Any) -> None:
        self._left.add(self._names[worker])

    def tend(self, done: int) -> None:
        gone = self._left | {mark.stem for mark in self._private.glob(f"*{ENDED}")} | self._dropped_from_queue()
        ended = [name for name in self._cluster.worker_spec if name in gone]
        self._fruitless = len(ended) + (self._fruitless if done == self._done else 0)
        self._done = done
        if self._fruitless >= FRUITLESS_GENERATIONS * self._profile.jobs:
            raise RunStopped(self._why_fruitless(ended))
        if ended:
            self._submit(len(ended), ended)

    def _dropped_from_queue(self) -> set[str]:
        """Find the jobs that were cancelled before they began. Only Slurm is asked, and seldom."""
        waiting = self._cluster.workers.keys() - self._names.copy().values()
        if self._profile.scheduler != "slurm" or not waiting or time.monotonic() < self._asked_at + ASK_SECONDS:
            return set()
        self._asked_at = time.monotonic()
        listing = subprocess.run(["squeue", "-ah", "-u", str(os.getuid()), "-o", "%i"], capture_output=True, text=True)
        queued = listing.stdout.split()
        return set() if listing.returncode else {n for n in waiting if self._cluster.workers[n].job_id not in queued}

    def _why_fruitless(self, ended: list[str]) -> str:
        if self._names:
            return f"jobs keep ending before a fit is done. Raise walltime or memory; see {self._logs}."
        logs = [log for name in ended if (log := self._logs / f"{name}.log").exists()]
        last = logs[0].read_text(errors="replace").splitlines()[-LOG_LINES:] if logs else []
        advice = (
            f"jobs end, and no worker has reached {self._cluster.scheduler_address}. "
            f"Check the profile's setup, python and interface, or use shards. The logs are in {self._logs}."
        )
        return "\n".join([advice, *last])

    def _submit(self, count: int, ended: list[str]) -> None:
        for _ in range(count):
            self._cluster.worker_spec.update(self._cluster.new_worker_spec())
        try:
            # Unlike scale, this waits for the submissions and raises their errors.
            self._cluster.sync(self._cluster.scale_down, ended)
        except (RuntimeError, OSError, ValueError) as error:
            reason = str(error).rpartition("stderr:")[2].strip()
            raise InputError(f"{self._profile.scheduler} took no job: {reason}\nCheck the profile.") from None
