"""Two workers beside one, and what the framework costs for each fit and each batch."""

import json
import subprocess
import sys
import tempfile
import time
from argparse import Namespace
from pathlib import Path
from unittest.mock import patch

import simstudy
from benchmarks.tools import SIMSTUDY, Usage, duration, markdown, run_process
from simstudy.runs.batches import backlog

LONG = {"replications": 600, "conditions": {"model": ["2pl", "grm"], "N": [2000, 5000], "J": [20, 40]}}
TINY = {"replications": 10_000, "conditions": {"model": "2pl", "N": 200, "J": 10}}
BATCHES = 1000


def measure(arguments: Namespace) -> str:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        _run(LONG | {"replications": 1}, folder / "warm", 1)
        one, two = (_run(LONG, folder / f"long{workers}", workers) for workers in (1, 2))
        tiny = _run(TINY, folder / "tiny", 2)
        fits = simstudy.load(folder / "tiny").replications["seconds"]
        batch = _driver_seconds_a_batch(folder / "batches")
    rows = [
        ["1 worker, 4,800 fits", f"{duration(one.wall)} wall, {duration(one.cpu)} CPU"],
        ["2 workers, the same fits", f"{duration(two.wall)} wall, {duration(two.cpu)} CPU"],
        ["speed-up", f"{one.wall / two.wall:.2f}x"],
        ["CPU outside the estimator, for each fit", duration((tiny.cpu - fits.sum()) / len(fits))],
        ["CPU of the driver and scheduler, for each batch", duration(batch)],
        [
            f"cores that one driver could feed with {backlog.BATCH_SECONDS:g} s batches",
            round(backlog.BATCH_SECONDS / batch),
        ],
    ]
    return markdown(["measure", "result"], rows)


def _run(study: dict, out: Path, workers: int) -> Usage:
    spec = out.with_suffix(".yaml")
    spec.write_text(json.dumps(study))
    return run_process(*SIMSTUDY, "run", spec, "--out", out, "--workers", workers)


def _driver_seconds_a_batch(out: Path) -> float:
    """Run batches of one fit on a worker like a cluster job's, with the scheduler in this process."""
    import dask
    from distributed import Client, LocalCluster

    from simstudy.runs.clusters.clients import LOOPBACK_HTTP, SETTINGS
    from simstudy.runs.clusters.job_cluster import throw_away_keys

    out.mkdir()
    keys = throw_away_keys(out)
    options = {"host": "127.0.0.1", "dashboard_address": None, "scheduler_kwargs": LOOPBACK_HTTP}
    with dask.config.set(SETTINGS), LocalCluster(n_workers=0, security=keys, **options) as cluster:
        tls = ["--tls-ca-file", keys.tls_ca_file, "--tls-cert", keys.tls_ca_file, "--tls-key", keys.tls_worker_key]
        command = [
            sys.executable,
            "-m",
            "simstudy.runs.clusters.worker",
            cluster.scheduler_address,
            "--nthreads=2",
            *tls,
        ]
        with subprocess.Popen(command, stderr=subprocess.DEVNULL) as worker, Client(cluster) as client:
            try:
                client.wait_for_workers(1, timeout=60)
                with patch.object(backlog, "MOST_FITS", 1):
                    started = time.process_time()
                    simstudy.run(TINY, out, replications=BATCHES, client=client, quiet=True)
                    return (time.process_time() - started) / BATCHES
            finally:
                worker.terminate()
