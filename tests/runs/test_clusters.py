"""Shards, Dask clients, profiles and job scripts. A real Slurm is in test_slurm.py."""

import logging
import os
import shlex
import signal
import socket
import ssl
import stat
import subprocess
import sys
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np
import psutil
import pytest
from distributed import Client, LocalCluster
from running import FITS, STUDY, is_gone, wait_until

import simstudy
from simstudy.runs.batches.backlog import Backlog
from simstudy.runs.batches.batch import Report, run_batch
from simstudy.runs.batches.pool import new_run, run_task
from simstudy.runs.clusters.clients import local_client
from simstudy.runs.clusters.connection import ALLOCATIONS, available_cpus
from simstudy.runs.clusters.job_script import job_class
from simstudy.runs.clusters.profile import SCHEDULER_KEYS, read_profile
from simstudy.runs.due import Shard, survey
from simstudy.runs.workload import find_workload

PROFILES = Path(__file__).parents[2] / "cluster"
PBS = {"scheduler": "pbs", "jobs": 1, "cores": 1, "memory": "1GB", "host": "127.0.0.1"}
linux_only = pytest.mark.skipif(sys.platform != "linux", reason="job scripts are for Linux")


def jobs_of(study, folder):
    return survey(find_workload(simstudy.Study.read(study), folder), print).jobs


@pytest.mark.parametrize("count", [1, 3, 7, 200])
def test_shards_cover_the_study_once_in_equal_shares(tmp_path, count):
    jobs = jobs_of(STUDY | {"conditions": {"model": "2pl", "N": [100, 1000, 10_000], "J": 5}}, tmp_path)
    shares = np.array([[job.due for job in Shard(i + 1, count).replications(jobs)] for i in range(count)])
    assert (shares.sum(axis=0) == 1).all()
    assert np.ptp(shares[..., 0].sum(axis=2), axis=0).max() <= 1 and np.ptp(shares[..., 0].sum(axis=(1, 2))) <= 1


def test_status_lists_a_dead_shards_gaps_and_other_shards_fill_them(rig, command, undisturbed):
    for shard in ("1/3", "3/3"):
        assert command("run", rig.spec, "--out", rig.out, "--shard", shard)[0] == 0
    status, output, _ = command("status", rig.out)
    assert status == 1 and "40 missing" in output and not (rig.out / "summary.csv").exists()
    results = simstudy.load(rig.out)
    first = min(set(range(1, 31)) - set(results.replications.query("N == 100")["replication"]))
    assert results.status["gaps"][0].replace("-", ",").split(",")[0] == str(first)

    together = [rig.start("--shard", shard) for shard in ("1/2", "2/2")]
    assert [rig.finish(shard)[0] for shard in together] == [0, 0]
    assert rig.summary() == undisturbed


@pytest.mark.parametrize("options", ["--shard 0/3", "--shard 4/3", "--shard two", "--cluster nowhere.yaml"])
def test_a_bad_option_is_refused_before_any_work(rig, command, options):
    status, _, errors = command("run", rig.spec, "--out", rig.out, *options.split())
    assert status == 2 and options.split()[1] in errors and not rig.out.exists()


@pytest.mark.parametrize("seconds", [0.002, 30])
def test_batches_follow_the_measured_cost_and_keep_workers_busy(tmp_path, seconds):
    fits, workers = round(2000 / seconds / 4) * 4, 8
    backlog = Backlog(jobs_of(STUDY | {"replications": fits // 4}, tmp_path), None, any_result=True)
    running, now, batches = [], 0.0, 0
    while backlog:
        while len(running) < workers and (batch := backlog.take(workers)):
            running.append((now + len(batch.fits) * seconds, batches := batches + 1, batch))
        running.sort(reverse=True)
        now, _, batch = running.pop()
        backlog.settle(batch, Report((seconds,) * len(batch.fits)))
    assert now <= fits * seconds / workers + max(2 * seconds, 1)
    assert batches < 1100


@pytest.mark.parametrize(("seconds", "fits"), [(0.24, 6), (0.9, 3), (1.5, 1)])
def test_a_batch_holds_whole_replications_unless_one_is_too_long(tmp_path, seconds, fits):
    spec = {"replications": 20, "conditions": {"model": "2pl", "N": 50, "J": 5}, "fit": ["1pl", "2pl", "3pl"]}
    backlog = Backlog(jobs_of(spec, tmp_path), None, any_result=True)
    backlog.settle(backlog.take(1), Report((seconds,) * 3))
    assert len(backlog.take(1).fits) == fits


def test_the_default_workers_are_the_jobs_cpus(monkeypatch):
    monkeypatch.setattr("dask.system.cpu_count", lambda: 64)
    for name in ALLOCATIONS:
        monkeypatch.delenv(name, raising=False)
    assert available_cpus() == 64
    monkeypatch.setenv("SLURM_CPUS_PER_TASK", "3")
    assert available_cpus() == 3


def test_a_client_and_a_running_scheduler_give_the_same_summary(rig, undisturbed):
    loopback = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "worker_dashboard_address": "127.0.0.1:0"}
    cluster = LocalCluster(
        n_workers=1, threads_per_worker=1, protocol="tcp://", silence_logs=logging.CRITICAL, **loopback
    )
    with cluster, Client(cluster, set_as_default=False) as client:
        rig.run(client=client, replications=10)
        rig.run(cluster=cluster.scheduler_address)
        worker = psutil.Process(*client.run(os.getpid).values())
        assert worker.children() == []
    assert rig.summary() == undisturbed
    with pytest.raises(simstudy.InputError, match="Give one"):
        rig.run(client=client, workers=2)


def test_a_worker_with_other_code_or_no_view_of_the_folder_stops_the_run(tmp_path, monkeypatch):
    batch = Backlog(jobs_of(STUDY, tmp_path), None, any_result=True).take(1)
    with new_run() as run:
        assert "cannot see" in str(run_task(run, batch))
    monkeypatch.setattr("simstudy.runs.replicate.replication.code_version", lambda: "other")
    with pytest.raises(simstudy.RunStopped, match="same version"):
        run_batch(batch, None)


def answers_a_stranger(address):
    """Dask speaks first to a connection that it accepts."""
    context = ssl.create_default_context()
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    assert address.startswith("tls://127.0.0.1:")
    with socket.create_connection(("127.0.0.1", int(address.rpartition(":")[2])), 60) as plain:
        with suppress(ssl.SSLError, ConnectionError), context.wrap_socket(plain) as secure:
            return bool(secure.recv(1))
        return False


def test_a_local_cluster_refuses_a_client_without_its_key():
    with local_client(2) as client:
        assert not any(map(answers_a_stranger, [client.scheduler.address, *client.nthreads()]))


@pytest.fixture
def batch_system(rig, monkeypatch):
    """A PBS that runs each job at once, on this machine."""
    tools = rig.folder / "bin"
    tools.mkdir()
    scripts = {
        "qsub": 'script=$(<"$1")\nsetsid bash -c "$script" </dev/null >/dev/null 2>&1 &\n'
        'echo $! | tee -a "$SABOTAGE/jobs"',
        # Like the real one, it follows SIGTERM with SIGKILL. Dask can hang if the first comes while it closes.
        "qdel": 'kill -- "-$1" && { { sleep 10; kill -KILL -- "-$1"; } </dev/null >/dev/null 2>&1 & }',
    }
    for name, script in scripts.items():
        (tools / name).write_text(f"#!/bin/bash\n{script}\n")
        (tools / name).chmod(0o755)
    monkeypatch.setenv("PATH", f"{tools}{os.pathsep}{os.environ['PATH']}")
    return lambda: [int(job) for job in (rig.folder / "jobs").read_text().split()]


@linux_only
def test_jobs_are_private_replaced_and_cancelled(rig, batch_system, undisturbed):
    rig.out = rig.folder / 'it\'s $(touch hacked); `touch hacked` "%j"'
    (rig.folder / "pbs.yaml").write_text(str(PBS))
    rig.plant(stall_after=6)
    driver = rig.start("--cluster", rig.folder / "pbs.yaml")
    worker = psutil.Process(rig.stalled(1)[0]).parent()

    (keys,) = rig.out.glob(".keys-*")
    modes = {stat.S_IMODE(path.stat().st_mode) for path in keys.glob("*.pem")}
    assert (stat.S_IMODE(keys.stat().st_mode), modes) == (0o700, {0o600})
    assert not answers_a_stranger(next(word for word in worker.cmdline() if "://" in word))

    os.killpg(batch_system()[0], 9)
    second = psutil.Process(rig.stalled(2)[1]).parent()
    rig.plant()
    assert rig.finish(driver)[0] == 0
    assert rig.summary() == undisturbed and len(simstudy.load(rig.out).replications) == FITS
    assert wait_until(lambda: is_gone(second)) and len(batch_system()) == 2
    assert not keys.exists() and not Path("hacked").exists() and rig.hosts() == {"127.0.0.1"}


@linux_only
def test_jobs_that_cannot_start_stop_the_run_and_show_why(rig, batch_system):
    stale = rig.out / f".keys-{socket.gethostname()}-{2**22 + 1}-left"
    stale.mkdir(parents=True)
    with pytest.raises(simstudy.RunStopped, match=r"(?s)no worker has reached.*no such module"):
        rig.run(cluster=PBS | {"setup": ["echo no such module", "exit 1"]})
    assert len(batch_system()) == 3 and not list(rig.out.glob(".keys-*"))


@linux_only
def test_a_refused_job_is_bad_input(rig, batch_system):
    (rig.folder / "bin" / "qsub").write_text("#!/bin/sh\necho unknown queue >&2; exit 1\n")
    with pytest.raises(simstudy.InputError, match="pbs took no job: unknown queue"):
        rig.run(cluster=PBS)


@linux_only
@pytest.mark.parametrize(
    ("scheduler", "requests"),
    [
        ("slurm", ["#SBATCH --cpus-per-task=8", "#SBATCH --mem=4G", "#SBATCH -t 02:00:00"]),
        ("pbs", ["#PBS -l select=1:ncpus=8:mem=3815MB", "#PBS -l walltime=02:00:00"]),
        ("sge", ["#$ -pe smp 8", "#$ -l m_mem_free=512M", "#$ -l h_rt=02:00:00"]),
        ("lsf", ["#BSUB -n 8", '#BSUB -R "span[hosts=1]"', "#BSUB -W 02:00"]),
        ("htcondor", ["MY.DaskWorkerCores = 2", "should_transfer_files = NO"]),
    ],
)
def test_each_profile_gives_a_job_in_which_paths_stay_text(tmp_path, scheduler, requests):
    folder = tmp_path / 'it\'s; `touch hacked` "a" %j &'
    folder.mkdir()
    (folder / "python").write_text('#!/bin/sh\nprintf "%s\\n" "$@"\n')
    (folder / "python").chmod(0o755)
    profile = replace(read_profile(PROFILES / f"{scheduler}.yaml"), python=str(folder / "python"))
    job = job_class(profile, folder, folder)("tls://127.0.0.1:1", name="job")
    script = job.job_script()
    assert set(requests) <= set(script.splitlines())
    if scheduler == "htcondor":
        quoted = next(line for line in script.splitlines() if line.startswith("Arguments"))
        script = quoted.removeprefix("Arguments = \"-c '").removesuffix("'\"").replace('""', '"').replace("''", "'")
    subprocess.run(["sh", "-c", script], cwd=tmp_path, check=True)
    arguments = (folder / "job.log").read_text().splitlines()
    assert arguments[arguments.index("--tls-key") + 1] == str(folder / "key.pem"), shlex.join(arguments)
    assert (folder / "job.ended").exists() and not (tmp_path / "hacked").exists()


def test_every_scheduler_has_a_profile():
    assert {path.stem for path in PROFILES.glob("*.yaml")} == set(SCHEDULER_KEYS)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"queue": "short\ntouch hacked"}, "queue is"),
        ({"account": "$(touch hacked)"}, "account is"),
        ({"directives": ["-m n\ntouch hacked"]}, "one line"),
        ({"walltime": "2 hours"}, "such as 04:00:00"),
        ({"memory": 4}, "such as 8GB"),
        ({"core": 4}, "Did you mean cores"),
        ({"scheduler": "slrum"}, "Did you mean slurm"),
    ],
)
def test_a_bad_profile_is_refused(change, message):
    with pytest.raises(simstudy.InputError, match=message):
        read_profile(PBS | change)


@linux_only
@pytest.mark.parametrize("slow_receipt", [False, True])
def test_ctrl_c_cancels_the_jobs(rig, batch_system, slow_receipt):
    if slow_receipt:
        with (rig.folder / "bin" / "qsub").open("a", encoding="utf-8") as qsub:
            qsub.write("\nsleep 1\n")
    (rig.folder / "pbs.yaml").write_text(str(PBS | {"setup": ["sleep 1000"]}))
    driver = rig.start("--cluster", rig.folder / "pbs.yaml")
    wait_until(lambda: list(rig.out.glob("logs/*.log")))
    job = psutil.Process(*wait_until(lambda: (rig.folder / "jobs").exists() and batch_system()))
    driver.send_signal(signal.SIGINT)
    status, errors = rig.finish(driver)
    assert status == 1 and "Interrupted" in errors and wait_until(lambda: is_gone(job))
