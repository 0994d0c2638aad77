"""A 2PL with a Davidian curve."""

from benchmarks.densities import density_task
from benchmarks.tasks import Task


def task() -> Task:
    return density_task("Davidian curve of degree 4", density="davidian", degree=4)
