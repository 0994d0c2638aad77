"""Dask workers as jobs of a batch system: behind TLS, replaced when they end, and cancelled with the run."""

import logging
import os
import shutil
import socket
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import dask
import psutil
from distributed import Client, Scheduler, Security, SpecCluster

from simstudy.errors import InputError
from simstudy.runs.clusters.clients import LOOPBACK_HTTP, SETTINGS
from simstudy.runs.clusters.connection import Connection
from simstudy.runs.clusters.job_script import CERTIFICATE, KEY, default_walltime
from simstudy.runs.clusters.keeper import Keeper
from simstudy.runs.clusters.profile import Profile


@contextmanager
def job_cluster(profile: Profile, folder: Path) -> Iterator[Connection]:
    logs = folder / "logs"
    logs.mkdir(exist_ok=True)
    with (
        dask.config.set(SETTINGS),
        private_folder(folder) as private,
        _start_scheduler(profile, private) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        keeper = Keeper(profile, cluster.scheduler_address, private, logs)
        cluster.scheduler.add_plugin(keeper)
        if walltime := default_walltime(profile):
            print(
                f"The profile has no walltime, so each job asks for {walltime} and is then replaced.", file=sys.stderr
            )
        try:
            yield Connection(client, f"{profile.jobs} {profile.scheduler} jobs", keeper.tend)
        finally:
            keeper.cancel_all()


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


def _start_scheduler(profile: Profile, private: Path) -> Any:
    # Left to itself the scheduler listens on every interface, and finds its address by the route to the internet.
    host = profile.host or (None if profile.interface else socket.gethostname())
    security = throw_away_keys(private)
    options = {
        "protocol": "tls://",
        "security": security,
        "host": host,
        "interface": None if host else profile.interface,
    }
    try:
        return SpecCluster(
            scheduler={"cls": Scheduler, "options": LOOPBACK_HTTP | options},
            security=security,
            silence_logs=logging.CRITICAL,
        )
    except (RuntimeError, ValueError) as error:
        raise InputError(f"the Dask scheduler cannot start: {error}. Check the profile's interface or host.") from None
