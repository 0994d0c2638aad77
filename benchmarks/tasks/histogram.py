"""A 2PL with an empirical histogram."""

from benchmarks.densities import density_task
from benchmarks.tasks import Task


def task() -> Task:
    return density_task("histogram", density="histogram")
