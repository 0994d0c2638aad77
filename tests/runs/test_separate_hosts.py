"""The driver and its workers on three hosts, which are network namespaces joined only to each other."""

import json
import os
import shutil
import subprocess
import uuid
from contextlib import ExitStack

import psutil
import pytest
from running import FITS, SIMSTUDY, is_gone, wait_until
from schedulers import KILL, RUN_HERE

import simstudy

DRIVER, NODES = "192.0.2.1", {"node1": "192.0.2.11", "node2": "192.0.2.12"}
"""From a range that is reserved for examples."""


def ip(command):
    subprocess.run(["ip", *command.split()], check=True)


def remove(host):
    for pid in subprocess.check_output(["ip", "netns", "pids", host]).split():
        subprocess.run(["kill", "-KILL", pid], capture_output=True)
    ip(f"netns delete {host}")


@pytest.fixture
def site():
    """Make the hosts SITE-login, SITE-node1 and SITE-node2, with a cable to each node, and return SITE."""
    site = f"simstudy-{uuid.uuid4().hex[:8]}"
    if not shutil.which("ip"):
        pytest.skip("network namespaces need Linux with iproute2")
    if (tried := subprocess.run(["ip", "netns", "add", f"{site}-login"], capture_output=True)).returncode:
        pytest.skip(f"this user may not make network namespaces: {tried.stderr.decode().strip()}")
    with ExitStack() as made:
        made.callback(remove, f"{site}-login")
        ip(f"-n {site}-login link set lo up")
        ip(f"-n {site}-login address add {DRIVER}/32 dev lo")
        for node, address in NODES.items():
            ip(f"netns add {site}-{node}")
            made.callback(remove, f"{site}-{node}")
            ip(f"-n {site}-login link add {node} type veth peer name eth0 netns {site}-{node}")
            ip(f"-n {site}-login link set {node} up")
            ip(f"-n {site}-login route add {address} dev {node} src {DRIVER}")
            ip(f"-n {site}-{node} address add {address}/24 dev eth0")
            ip(f"-n {site}-{node} link set eth0 up")
            ip(f"-n {site}-{node} link set lo up")
        yield site


def test_a_host_that_is_cut_off_costs_no_fit_and_doubles_none(site, rig, commands, undisturbed, monkeypatch):
    monkeypatch.setenv("SABOTAGE_NETWORK", " ".join([DRIVER, *NODES.values()]))
    # Dask gives a silent connection up after 30 s, and allows no less than 11.
    monkeypatch.setenv("DASK_DISTRIBUTED__COMM__TIMEOUTS__TCP", "11s")
    # The first job runs on node 1, the second on node 2, and the next waits in the queue.
    sbatch = f'((CALL > 2)) && echo Submitted batch job 0 && exit\nHOST="ip netns exec {site}-node$CALL"\n{RUN_HERE}'
    # Nor can scancel reach the host that is cut off, so its fits go on and write their records.
    commands.set(sbatch=sbatch, squeue="cat jobs; echo 0", scancel=f"((CALL == 1)) && exit\n{KILL}")
    profile = {"scheduler": "slurm", "jobs": 2, "cores": 1, "memory": "1GB", "host": DRIVER}
    (rig.folder / "slurm.yaml").write_text(json.dumps(profile), encoding="utf-8")
    rig.plant(stall_after=6)
    driver = rig.start(
        "--cluster", rig.folder / "slurm.yaml", program=["ip", "netns", "exec", f"{site}-login", *SIMSTUDY]
    )
    fitting = [psutil.Process(pid) for pid in rig.stalled(2)]
    workers = [process.parent() for process in fitting]
    (on_node2,) = [process for process in fitting if str(os.getpgid(process.pid)) == commands.jobs()[1]]
    on_node2.suspend()
    before = rig.files()

    # As with a pulled cable, neither end is told.
    ip(f"-n {site}-node1 link set eth0 down")
    rig.plant()
    wait_until(lambda: len(commands.calls("sbatch")) == 3)
    assert rig.files() > before and 0 < simstudy.status(rig.out)["done"].sum() < FITS
    on_node2.resume()
    assert rig.finish(driver)[0] == 0
    assert rig.summary() == undisturbed and len(simstudy.load(rig.out).replications) == FITS
    assert commands.calls("scancel") == [commands.jobs()[0], f"{commands.jobs()[1]} 0"]
    assert rig.hosts() == {"127.0.0.1", DRIVER, *NODES.values()}
    assert wait_until(lambda: all(map(is_gone, workers)))
