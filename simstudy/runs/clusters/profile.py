"""A cluster profile: what to ask a batch system for. Only `setup` is ever run by a shell."""

import re
import sys
from collections.abc import Mapping
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from typing import Any

from simstudy.fields import Field
from simstudy.spec.yaml_file import read_yaml

_SIZE = (r"[1-9]\d*(\.\d+)? ?[MGT]i?B", "a size such as 8GB")
_NAME = (r"\w[\w.@:,+-]*", "a name without spaces, quotes or other signs")
_LINE = (r"[^\x00-\x1f]+", "one line of text")
FORMS = {
    "memory": _SIZE,
    "disk": _SIZE,
    "walltime": (r"(\d+-)?\d+(:\d\d){0,2}", "a time such as 04:00:00"),
    "resources": (r"\w[\w.@:,+=-]*", "a list such as h_vmem=2G,arch=amd64"),
    "python": _LINE,
} | dict.fromkeys(("queue", "account", "interface", "host"), _NAME)
SCHEDULER_KEYS = {
    "slurm": ("queue", "account", "walltime"),
    "pbs": ("queue", "account", "walltime", "resources"),
    "sge": ("queue", "account", "walltime", "resources"),
    "lsf": ("queue", "account", "walltime"),
    "htcondor": ("disk",),
}
WALLTIME_OPTIONS = {"slurm": r"(^| )(-t|--time[= ])", "pbs": r"\bwalltime=", "sge": r"\bh_rt=", "lsf": r"(^| )-W(?!e)"}
REQUIRED = ("scheduler", "jobs", "cores", "memory")
COMMON = ("directives", "setup", "python", "interface", "host")


@dataclass(frozen=True)
class Profile:
    scheduler: str
    jobs: int
    cores: int
    directives: list[str]
    setup: list[str]
    memory: str
    python: str = sys.executable
    disk: str = "1GB"
    walltime: str | None = None
    resources: str | None = None
    queue: str | None = None
    account: str | None = None
    interface: str | None = None
    host: str | None = None

    @property
    def has_walltime(self) -> bool:
        """It may also stand among the directives or the resources."""
        others = " ".join([*self.directives, self.resources or ""])
        return bool(self.walltime or re.search(WALLTIME_OPTIONS.get(self.scheduler, ""), others))


def read_profile(source: str | PathLike[str] | Mapping[str, Any]) -> Profile:
    root = Field.of(source, "cluster") if isinstance(source, Mapping) else read_yaml(_find(Path(source)))
    root = root if root.path else Field(root.value, "the profile", root.place)
    scheduler = root.get("scheduler").choice(SCHEDULER_KEYS)
    given = root.mapping([*REQUIRED, *COMMON, *SCHEDULER_KEYS[scheduler]], required=REQUIRED)
    directive = (r"[\w+.]+ *= *[^\x00-\x1f]+", "name = value") if scheduler == "htcondor" else _LINE
    profile = Profile(
        scheduler,
        given["jobs"].integer(1, 10_000),
        given["cores"].integer(1, 1024),
        [_matching(line, *directive) for line in given["directives"].entries()] if "directives" in given else [],
        [_matching(line, *_LINE) for line in given["setup"].entries()] if "setup" in given else [],
        **{key: _matching(given[key], *form) for key, form in FORMS.items() if key in given},
    )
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


def _matching(field: Field, pattern: str, expected: str) -> str:
    if not re.fullmatch(pattern, field.text(), re.ASCII):
        field.refuse(expected)
    return field.text()
