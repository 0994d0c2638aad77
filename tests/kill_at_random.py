"""Start a run and kill it, many times: kill_at_random.py SPEC OUT KILLS. It forks, so it needs a process to itself."""

import multiprocessing
import random
import signal
import sys
import time
from contextlib import suppress
from pathlib import Path

import distributed  # noqa: F401
import psutil
from running import is_gone, wait_until

from simstudy import fit, generate, run
from simstudy.runs.batches import backlog


def kill_once(spec, out, workers, rng):
    def files():
        return set(out.glob("records/*/*.parquet"))

    before = files()
    options = {"workers": workers, "quiet": True}
    driver = multiprocessing.get_context("fork").Process(target=run, args=(spec, out), kwargs=options)
    driver.start()
    try:
        if workers > 1 or rng.random() < 0.8:
            wait_until(lambda: files() > before, pause=0.002)
        time.sleep(rng.uniform(0, 0.02))
        if rng.random() < 0.3 and (children := psutil.Process(driver.pid).children()):
            with suppress(psutil.NoSuchProcess):
                children[0].kill()
            time.sleep(rng.uniform(0, 0.02))
        children = psutil.Process(driver.pid).children()
    finally:
        driver.kill()
        driver.join()
    assert driver.exitcode == -signal.SIGKILL
    wait_until(lambda: all(map(is_gone, children)), pause=0.002)
    assert files() >= before


if __name__ == "__main__":
    fit(generate(model="2pl", N=100, J=5).responses, "2pl")  # Each run then starts with its kernels loaded.
    # Batches of a fit or two, so that many kills come during a write.
    backlog.BATCH_SECONDS, backlog.BATCHES_A_SECOND = 0.002, 1000
    seeded = random.Random(1)
    for kill in range(int(sys.argv[3])):
        kill_once(sys.argv[1], Path(sys.argv[2]), 1 if kill % 10 else 2, seeded)
