"""A cluster profile: what to ask a batch system for. Only `setup` is ever run by a shell."""

import re
import sys
from collections.abc import Mapping
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from typing import Any

from simstudy.fields import Field
from simstudy.settings import REQUIRED, Choice, Kind, ListOf, Whole, read_settings, required_keys, setting, settings_of
from simstudy.spec.yaml_file import read_yaml


@dataclass(frozen=True)
class Matching(Kind):
    """Text that goes into a job's script, and so must have a known form."""

    pattern: str
    expected: str

    def read(self, field: Field) -> str:
        if not re.fullmatch(self.pattern, field.text(), re.ASCII):
            field.refuse(self.expected)
        return field.text()


_SIZE = Matching(r"[1-9]\d*(\.\d+)? ?[MGT]i?B", "a size such as 8GB")
_NAME = Matching(r"\w[\w.@:,+-]*", "a name without spaces, quotes or other signs")
_LINE = Matching(r"[^\x00-\x1f]+", "one line of text")
_ASSIGNMENT = Matching(r"[\w+.]+ *= *[^\x00-\x1f]+", "name = value")
SCHEDULER_KEYS = {
    "slurm": ("queue", "account", "walltime"),
    "pbs": ("queue", "account", "walltime", "resources"),
    "sge": ("queue", "account", "walltime", "resources"),
    "lsf": ("queue", "account", "walltime"),
    "htcondor": ("disk",),
}
"""The keys that only some schedulers take."""
WALLTIME_OPTIONS = {"slurm": r"(^| )(-t|--time[= ])", "pbs": r"\bwalltime=", "sge": r"\bh_rt=", "lsf": r"(^| )-W(?!e)"}


@dataclass(frozen=True)
class Profile:
    scheduler: str = setting(REQUIRED, Choice(tuple(SCHEDULER_KEYS)), "The batch system.")
    jobs: int = setting(REQUIRED, Whole(1, 10_000), "How many jobs to keep submitted.")
    cores: int = setting(REQUIRED, Whole(1, 1024), "The cores of each job. One fit runs on each.")
    memory: str = setting(REQUIRED, _SIZE, "The memory of each job, such as `8GB`.")
    walltime: str | None = setting(
        None,
        Matching(r"(\d+-)?\d+(:\d\d){0,2}", "a time such as 04:00:00"),
        'The time of each job, such as `"04:00:00"` or, with days, `2-12:00:00`. It is not for HTCondor.',
    )
    queue: str | None = setting(None, _NAME, "As the scheduler writes them. They are not for HTCondor.")
    account: str | None = setting(None, _NAME, "As the scheduler writes them. They are not for HTCondor.")
    resources: str | None = setting(
        None, Matching(r"\w[\w.@:,+=-]*", "a list such as h_vmem=2G,arch=amd64"), "The `-l` list of PBS or SGE."
    )
    disk: str = setting("1GB", _SIZE, "The disk of each job, for HTCondor.", default_text="1GB")
    directives: tuple[str, ...] = setting(
        (), ListOf(_LINE), "Further lines for the scheduler, without `#SBATCH` or its like."
    )
    setup: tuple[str, ...] = setting((), ListOf(_LINE), "Shell lines that run before the worker.")
    python: str = setting(sys.executable, _LINE, "The workers' Python.", default_text="the driver's")
    interface: str | None = setting(None, _NAME, "The network interface of the driver and all workers.")
    host: str | None = setting(None, _NAME, "The driver's address.", default_text="its host name")

    @property
    def has_walltime(self) -> bool:
        """It may also stand among the directives or the resources."""
        others = " ".join([*self.directives, self.resources or ""])
        return bool(self.walltime or re.search(WALLTIME_OPTIONS.get(self.scheduler, ""), others))


def read_profile(source: str | PathLike[str] | Mapping[str, Any]) -> Profile:
    root = Field.of(source, "cluster") if isinstance(source, Mapping) else read_yaml(_find(Path(source)))
    root = root if root.path else Field(root.value, "the profile", root.place)
    scheduler = root.get("scheduler").choice(SCHEDULER_KEYS)
    declared = settings_of(Profile)
    of_others = {key for keys in SCHEDULER_KEYS.values() for key in keys} - set(SCHEDULER_KEYS[scheduler])
    given = root.mapping((key for key in declared if key not in of_others), required_keys(declared))
    if scheduler == "htcondor" and "directives" in given:
        ListOf(_ASSIGNMENT).read(given["directives"])
    profile = Profile(**read_settings(Profile, given))
    return replace(profile, walltime=profile.walltime and _as_written_for(scheduler, profile.walltime))


def _as_written_for(scheduler: str, walltime: str) -> str:
    """Only Slurm takes days, and LSF takes no seconds. A shorter form is left to the scheduler's own reading."""
    days, _, clock = walltime.rpartition("-")
    parts = [int(part) for part in clock.split(":")]
    if scheduler == "slurm" or not (days or len(parts) == 3):
        return walltime
    hours, minutes, seconds = [*parts, 0, 0][:3]
    hours += 24 * int(days or 0)
    if scheduler == "lsf":
        return "{:02d}:{:02d}".format(*divmod(60 * hours + minutes + (1 if seconds else 0), 60))
    return f"{hours:02d}:{minutes:02d}:{seconds:02d}"


def _find(path: Path) -> Path:
    """A bare name stands for a file in `cluster/`."""
    named = Path("cluster", f"{path}.yaml")
    return named if not path.is_file() and named.is_file() else path
