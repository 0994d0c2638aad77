"""Where fits may run: on the workers of a Dask client, or on this machine's CPUs. Importing this loads no Dask."""

import os
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any

ALLOCATIONS = ("SLURM_CPUS_PER_TASK", "SLURM_CPUS_ON_NODE", "NCPUS", "PBS_NUM_PPN", "NSLOTS", "LSB_DJOB_NUMPROC")
"""Where batch systems state it. Many sites do not enforce it by affinity or cgroups, which Dask counts."""


@dataclass(frozen=True)
class Connection:
    client: Any
    name: str
    tend: Callable[[int], None] = lambda done: None
    """Called about once a second with the number of fits done, to replace lost workers."""


Connect = Callable[[], AbstractContextManager[Connection]]


def available_cpus() -> int:
    from dask.system import cpu_count

    stated = [int(os.environ[name]) for name in ALLOCATIONS if os.environ.get(name, "").isdecimal()]
    return max(1, min([cpu_count(), *stated]))
