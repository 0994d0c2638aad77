"""How many CPUs this job may use."""

import os

ALLOCATIONS = ("SLURM_CPUS_PER_TASK", "SLURM_CPUS_ON_NODE", "NCPUS", "PBS_NUM_PPN", "NSLOTS", "LSB_DJOB_NUMPROC")
"""Where batch systems state it. Many sites do not enforce it by affinity or cgroups, which Dask counts."""


def available_cpus() -> int:
    from dask.system import cpu_count

    stated = [int(os.environ[name]) for name in ALLOCATIONS if os.environ.get(name, "").isdecimal()]
    return max(1, min([cpu_count(), *stated]))
