"""Faults for fits. SABOTAGE names a folder, whose plan.json says what goes wrong."""

import ctypes
import faulthandler
import json
import os
import socket
import time
from collections import Counter
from pathlib import Path

INTERNET = (socket.AF_INET, socket.AF_INET6)
fits_by_process = Counter()


def sabotaged(real):
    def fit(replication, series):
        folder = Path(os.environ["SABOTAGE"])
        plan = json.loads((folder / "plan.json").read_text())
        fits_by_process[os.getpid()] += 1
        if fits_by_process[os.getpid()] > plan.get("stall_after", 1e9):
            stall(folder)
        faults = plan.get("faults", {})
        if fault := faults.get(f"{series.fit.model.name} {replication.number}", faults.get("all")):
            globals()[fault](folder)
        return real(replication, series)

    return fit


def stall(folder):
    (folder / f"stalled-{os.getpid()}").write_text(os.environ.get("SLURM_JOB_ID", ""))
    while "stall_after" in (folder / "plan.json").read_text():
        time.sleep(0.02) if os.name == "nt" else ctypes.PyDLL(None).usleep(20_000)


def error(folder):
    raise ZeroDivisionError("planted")


def segfault(folder):
    faulthandler._sigsegv()  # It leaves no core file. On Windows ctypes would catch a bad address.


def segfault_once(folder):
    if not (folder / "crashed").exists():
        (folder / "crashed").touch()
        segfault(folder)


def leave(folder):
    os._exit(3)


def hang(folder):
    while True:
        ctypes.PyDLL(None).sleep(1000)  # Holds the GIL, as compiled code may.


def dawdle(folder):
    time.sleep(0.5)


def fill_disk(folder):
    import resource  # Not on Windows.

    resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))


def allow_loopback_only(event, arguments):
    """Note the host of every socket, and refuse one that is neither loopback nor on the test's own network."""
    if event in ("socket.connect", "socket.bind", "socket.sendto") and arguments[0].family in INTERNET:
        host = arguments[1][0]
        with Path(os.environ["SABOTAGE"], "hosts").open("a", encoding="utf-8") as log:
            print(host or "any", file=log)
        if host not in ("127.0.0.1", "::1", *os.environ.get("SABOTAGE_NETWORK", "").split()):
            raise PermissionError(f"{host} is not loopback")
