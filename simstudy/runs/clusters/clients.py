"""Dask on this machine, reachable from this process alone, or a scheduler that is already running."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import dask
from distributed import Client, LocalCluster

from simstudy.errors import InputError
from simstudy.runs.clusters.connection import Connection

SETTINGS = {
    # Idle Dask processes otherwise use 3% of a core each.
    "distributed.worker.profile.enabled": False,
    "distributed.admin.tick.interval": "500ms",
    "distributed.admin.tick.limit": "1h",
    "distributed.admin.system-monitor.interval": "5s",
    "distributed.worker.memory.monitor-interval": "1s",
    # The driver queues a lost batch again, and replaces a lost job.
    "distributed.scheduler.allowed-failures": 0,
    "distributed.deploy.lost-worker-timeout": "1000h",
    # TLS does not cover HTTP.
    "distributed.scheduler.http.routes": [],
    "distributed.worker.http.routes": [],
}
LOOPBACK_HTTP = {"dashboard_address": "127.0.0.1:0", "dashboard": False}


@contextmanager
def local_client(workers: int) -> Iterator[Any]:
    """Each of Dask's threads only supervises a process that fits, so they can all live in this one."""
    with (
        dask.config.set(SETTINGS | {"distributed.scheduler.worker-ttl": None}),
        LocalCluster(
            n_workers=1,
            threads_per_worker=workers,
            processes=False,
            protocol="tls://",
            security=True,
            host="127.0.0.1",
            dashboard_address=None,
            worker_dashboard_address="127.0.0.1:0",
            scheduler_kwargs=LOOPBACK_HTTP,
            memory_limit=0,
            silence_logs=logging.CRITICAL,
        ) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client


@contextmanager
def running_scheduler(address: str) -> Iterator[Connection]:
    """Connect with the TLS settings of the user's Dask configuration."""
    try:
        client = Client(address, set_as_default=False)
    except (OSError, ValueError, TypeError, RuntimeError) as error:
        raise InputError(
            f"cluster {address} cannot be reached: {error}. Check the address and Dask's TLS settings."
        ) from None
    with client:
        yield Connection(client, f"the scheduler at {address}")
