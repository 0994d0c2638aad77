"""A profile as dask-jobqueue's classes and arguments. That library quotes nothing, so every path is quoted here."""

from pathlib import Path
from shlex import quote
from typing import Any
from unittest.mock import patch

import dask

from simstudy.errors import InputError
from simstudy.runs.clusters.profile import Profile
from simstudy.streams import fingerprint

CLASS_NAMES = {"slurm": "SLURM", "pbs": "PBS", "sge": "SGE", "lsf": "LSF", "htcondor": "HTCondor"}
CONNECT_SECONDS = 120
CERTIFICATE, KEY = "certificate.pem", "key.pem"
ENDED = ".ended"
"""The suffix of a file that a job leaves beside the keys, even if its worker never connected."""


def default_walltime(profile: Profile) -> str | None:
    """Return the wall time that dask-jobqueue asks for, if the profile gives none."""
    _library_job(profile.scheduler)  # Importing it sets its defaults.
    return None if profile.has_walltime else dask.config.get(f"jobqueue.{profile.scheduler}.walltime", None)


def _library_job(scheduler: str) -> Any:
    # On import dask-jobqueue would turn Ctrl-C into a silent exit with status 0, for the whole process.
    with patch("signal.signal"):
        import dask_jobqueue
    return getattr(dask_jobqueue, f"{CLASS_NAMES[scheduler]}Cluster").job_cls


def job_class(profile: Profile, private: Path, logs: Path) -> Any:
    """Return what makes a job, which logs to its own file in `logs` and finds its TLS keys in `private`."""
    for text in (str(private), str(logs), profile.python):
        # HTCondor expands $(...) even within quotes.
        if not text.isprintable() or (profile.scheduler == "htcondor" and "$" in text):
            raise InputError(f"{text!r} cannot be written into a {profile.scheduler} job. Choose a plainer path.")
    base = _library_job(profile.scheduler)

    def job(address: str, name: str) -> Any:
        log, mark = quote(str(logs / f"{name}.log")), quote(str(private / f"{name}{ENDED}"))
        prologue = [f"exec >>{log} 2>&1", f"mark_end() {{ touch {mark}; }}", "trap mark_end EXIT", *profile.setup]
        # A wall time among the directives must not meet a second one.
        with dask.config.set({f"jobqueue.{profile.scheduler}.walltime": default_walltime(profile)}):
            return base(address, name=name, job_script_prologue=prologue, **_job_options(profile, private))

    return job


def _job_options(profile: Profile, private: Path) -> dict[str, Any]:
    certificate, key = (quote(str(private / name)) for name in (CERTIFICATE, KEY))
    return _requests(profile) | {
        # The run's own, since its jobs may have to be cancelled by name. Older PBS allows 15 characters.
        "job_name": f"simstudy-{fingerprint(str(private))[:6]}",
        "cores": profile.cores,
        "memory": profile.memory,
        # One Dask worker, each of whose threads supervises a process that fits.
        "processes": 1,
        "python": f"OPENBLAS_NUM_THREADS=1 {quote(profile.python)}",
        "worker_command": "simstudy.runs.clusters.worker",
        "death_timeout": CONNECT_SECONDS,
        "interface": profile.interface,
        "protocol": "tls://",
        "worker_extra_args": ["--tls-ca-file", certificate, "--tls-cert", certificate, "--tls-key", key],
    }


def _requests(profile: Profile) -> dict[str, Any]:
    if profile.scheduler == "htcondor":
        pairs = (line.partition("=") for line in profile.directives)
        return {"disk": profile.disk, "job_extra_directives": {name.strip(): text.strip() for name, _, text in pairs}}
    # The script sends its output to the log. PBS alone would still leave an empty file of errors.
    silence = ["-o /dev/null", "-e /dev/null"] if profile.scheduler == "pbs" else ["-o /dev/null"]
    requests = {
        "queue": profile.queue,
        "walltime": profile.walltime,
        "project" if profile.scheduler in ("sge", "lsf") else "account": profile.account,
        "resource_spec": profile.resources,
        "job_extra_directives": [*silence, *profile.directives],
    }
    return {name: request for name, request in requests.items() if request is not None}
