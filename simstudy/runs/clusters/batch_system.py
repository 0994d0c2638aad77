"""The commands that submit, list and cancel jobs. Any of them may fail for a while, hang, or print a site's banner."""

import re
import shlex
import subprocess
import sys
import time
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import psutil

from simstudy.runs.clusters.profile import Profile

COMMAND_SECONDS = 120
CANCEL_PAUSES = (2, 10)
REASON_LINES = 4
RECEIPTS = {
    "slurm": (
        r"Submitted batch job (?P<id>\d+)(?: on cluster (?P<cluster>\S+))?",
        r"^(?P<id>\d+)(?:;(?P<cluster>\S+))?$",
    ),
    "pbs": (r"^(?P<id>\d+\.[A-Za-z][\w.-]*)$", r"^(?P<id>\d+(?:\.[\w.-]+)?)$"),
    "sge": (r"Your job (?P<id>\d+) ", r"^(?P<id>\d+)$"),
    "lsf": (r"Job <(?P<id>\d+)> is submitted",),
    "htcondor": (r"submitted to cluster (?P<id>\d+)",),
}
"""How each scheduler names the job that it took, the surest form first. A bare number follows --parsable or -terse."""
PASSING = re.compile(
    r"timed out|temporar|try again|not responding|unable to contact|(cannot|unable to|failed to) connect"
    r"|connection refused|(Max|Grp)Submit|would exceed .* limit|maximum number of jobs|jobs are allowed|job threshold",
    re.IGNORECASE,
)
"""What a busy or absent scheduler says, and one that holds as many of the user's jobs as it allows."""


class Refusal(Exception):
    @property
    def passing(self) -> bool:
        return bool(PASSING.search(str(self)))


class JobId(NamedTuple):
    number: str
    cluster: str | None
    """One Slurm may serve several, each with its own numbers."""


class BatchSystem:
    def __init__(self, profile: Profile) -> None:
        self._scheduler, self._user = profile.scheduler, psutil.Process().username()
        named = re.search(r"(?:^|\s)(?:-M *|--clusters?[= ] *)([\w.,-]+)", " ".join(profile.directives))
        self._clusters = named[1] if named and self._scheduler == "slurm" else None
        self._cancel_command: list[str] = []
        self._cancels_due: list[list[str]] = []
        self._unanswered: str | None = None
        """The name of the run's jobs, if one may be queued although no number came back, as after a time-out."""

    def submit(self, job: Any) -> JobId:
        """Submit one of dask-jobqueue's jobs. That library takes any digits for the id, and hides LSF's reasons."""
        command, self._cancel_command = shlex.split(job.submit_command), shlex.split(job.cancel_command)
        try:
            with job.job_file() as script:
                if getattr(job, "use_stdin", False):
                    return self._receipt(_call(command, Path(script).read_bytes()))
                return self._receipt(_call([*command, script]))
        except (Refusal, KeyboardInterrupt):
            self._unanswered = job.job_name
            raise

    def dropped(self, jobs: Collection[JobId]) -> set[JobId]:
        """Return those that the scheduler is sure not to hold. Only Slurm is asked."""
        gone: set[JobId] = set()
        for cluster in {job.cluster for job in jobs} if self._scheduler == "slurm" else ():
            with suppress(Refusal):
                listed = _call(["squeue", *_on(cluster), "-ah", "-u", self._user, "-o", "%i"]).split()
                gone |= {job for job in jobs if job.cluster == cluster and job.number not in listed}
        return gone

    def cancel(self, jobs: Collection[JobId]) -> None:
        for cluster in {job.cluster for job in jobs}:
            self._cancel([*_on(cluster), *(job.number for job in jobs if job.cluster == cluster)])

    def close(self) -> None:
        """Cancel what a busy scheduler has kept. Elsewhere than on Slurm, a job with no number ends when it starts."""
        if self._unanswered and self._scheduler == "slurm":
            for cluster in self._clusters.split(",") if self._clusters else [None]:
                self._cancel([*_on(cluster), "-u", self._user, f"--name={self._unanswered}"])
        for pause in CANCEL_PAUSES:
            due, self._cancels_due = self._cancels_due, []
            time.sleep(pause if due else 0)
            for arguments in due:
                self._cancel(arguments)
        for arguments in self._cancels_due:
            command = shlex.join([*self._cancel_command, *arguments])
            print(f"warning: {self._scheduler} does not answer. Cancel the jobs later with: {command}", file=sys.stderr)

    def _cancel(self, arguments: list[str]) -> None:
        try:
            _call([*self._cancel_command, *arguments])
        except Refusal as refusal:
            # Most schedulers also complain of a job that has already ended.
            if refusal.passing:
                self._cancels_due.append(arguments)

    def _receipt(self, output: str) -> JobId:
        for pattern in RECEIPTS[self._scheduler]:
            for line in reversed(output.splitlines()):
                if found := re.search(pattern, line.strip()):
                    return JobId(found["id"], found.groupdict().get("cluster") or self._clusters)
        raise Refusal(f"its answer names no job. {_last_lines(output)}")


def _on(cluster: str | None) -> list[str]:
    return ["-M", cluster] if cluster else []


def _call(command: list[str], given: bytes = b"") -> str:
    try:
        # In a session of its own, the command does not get the terminal's Ctrl-C.
        done = subprocess.run(
            command, input=given, capture_output=True, timeout=COMMAND_SECONDS, start_new_session=True
        )
    except subprocess.TimeoutExpired:
        raise Refusal(f"{command[0]} timed out after {COMMAND_SECONDS} s.") from None
    except OSError as error:
        raise Refusal(f"{command[0]} cannot be run here: {error.strerror}.") from None
    output, errors = (stream.decode(errors="replace") for stream in (done.stdout, done.stderr))
    if done.returncode:
        said = f"{_last_lines(errors)}\n{_last_lines(output)}".strip()
        raise Refusal(said or f"{command[0]} ended with the status {done.returncode}.")
    return output


def _last_lines(text: str) -> str:
    return "\n".join([line.strip() for line in text.splitlines() if line.strip()][-REASON_LINES:])
