"""The manifest: what a results folder holds, readable without the spec or the code that made it."""

from __future__ import annotations

import json
import os
import platform
from dataclasses import asdict, dataclass, field, fields, replace
from functools import cache, cached_property
from importlib.metadata import version
from pathlib import Path
from typing import Any

from simstudy.errors import InputError
from simstudy.fields import Scalar
from simstudy.metrics.catalogue import restore_metric
from simstudy.metrics.metric import Metric
from simstudy.metrics.outcome import StoredFit
from simstudy.runs.store import format_1
from simstudy.runs.store.atomic import replacing
from simstudy.runs.store.solutions import Solved
from simstudy.streams import fingerprint

FORMAT_VERSION = 2
FILE = "manifest.json"
OPEN = "open"
_OPTIONAL = ("solved", "spec_file", "kept", "earlier", "superseded")
SUPERSEDED = "These results are superseded: the run that replaces them is unfinished."


@cache
def describe_environment() -> dict[str, str]:
    packages = {name: version(name) for name in ("simstudy", "numpy", "scipy", "numba", "pyarrow", "distributed")}
    return packages | {
        "python": platform.python_version(),
        "system": f"{platform.system()} {platform.release()} {platform.machine()}",
        "host": platform.node(),
        "cpus": str(os.cpu_count()),
    }


@dataclass(frozen=True)
class StoredCell:
    levels: dict[str, Scalar]
    data: str
    """The condition's fingerprint, which names its folder of records."""
    condition: dict[str, Any]
    fits: list[StoredFit]
    replications: int
    """How many the cell is to have. Under a target of precision it rises as the run goes on."""
    target: str = ""
    """Under a target of precision: `open`, `met`, `capped`, or `undefined` if no row has such an error.

    It is also `open` while a search goes on.
    """


@dataclass(frozen=True)
class Kept:
    """A user's choice to go on with a series that other code began."""

    series: str
    data: str
    condition: str
    """The fingerprint that the newer code gives the condition, whose records are still in the folder `data`."""
    code: str
    """The version of the newer code."""
    compared: list[int]
    """The replications for which it gave the same data and estimates."""
    date: str


@dataclass(frozen=True)
class Manifest:
    name: str
    description: str
    replications: int
    """The most that any cell is to have."""
    policies: dict[str, str]
    metrics: list[Metric]
    cells: list[StoredCell]
    series: dict[str, dict[str, Any]]
    """What each fingerprint stands for, earlier runs' included."""
    spec: dict[str, Any]
    spec_folder: str = "."
    """What the spec's file names are relative to, as seen from the results folder."""
    precision: dict[str, Any] | None = None
    environment: dict[str, str] = field(default_factory=describe_environment)
    """Of the processes that made the records."""
    spec_file: str = ""
    kept: dict[str, Kept] = field(default_factory=dict)
    """By the fingerprint that the newer code gives the series."""
    earlier: Manifest | None = None
    """The results that this run replaces, until it is complete."""
    superseded: bool = False
    """Whether this is another manifest's `earlier`."""
    solved: Solved | None = None
    """The answers so far, if the spec has `solve`. The cells are then the values that were tried."""

    @property
    def factors(self) -> list[str]:
        return list(self.cells[0].levels)

    @cached_property
    def series_in_use(self) -> set[str]:
        return {fit.series for cell in self.cells for fit in cell.fits}

    @property
    def planned(self) -> int:
        return sum(cell.replications * len(cell.fits) for cell in self.cells)

    @property
    def is_settled(self) -> bool:
        """Whether no cell may need more replications for a target of precision or a search."""
        return all(cell.target != OPEN for cell in self.cells)

    def caveats(self, missing: int) -> list[str]:
        """Return what anything that shows these results must say, if they lack `missing` fits."""
        caveats = [SUPERSEDED] if self.superseded else []
        if self.solved and not self.is_settled:
            caveats.append(f"This run is unfinished: the search for {self.solved.unknown} needs more fits.")
        elif missing:
            caveats.append(f"This run is unfinished: {missing:,} of {self.planned:,} fits are missing.")
        elif not self.is_settled:
            caveats.append("This run is unfinished: it may need more fits for its target precision.")
        return caveats

    def write(self, folder: Path) -> None:
        with replacing(folder / FILE) as path:
            path.write_text(json.dumps({"format_version": FORMAT_VERSION} | self.stored(), indent=1), encoding="utf-8")

    def stored(self) -> dict[str, Any]:
        stored = {each.name: getattr(self, each.name) for each in fields(self)} | {
            "metrics": [metric.stored() for metric in self.metrics],
            "cells": [asdict(cell) | {"fits": list(map(_stored_fit, cell.fits))} for cell in self.cells],
            "kept": {key: asdict(kept) for key, kept in self.kept.items()},
            "solved": self.solved and self.solved.stored(),
            "earlier": self.earlier and self.earlier.stored(),
        }
        return {key: value for key, value in stored.items() if value or key not in _OPTIONAL}

    @classmethod
    def _restored(cls, stored: dict[str, Any], folder: Path) -> Manifest:
        parts: dict[str, Any] = {
            "cells": [StoredCell(**c | {"fits": [StoredFit(**fit) for fit in c["fits"]]}) for c in stored["cells"]],
            "metrics": list(map(restore_metric, stored["metrics"])),
            "kept": {key: Kept(**kept) for key, kept in stored.get("kept", {}).items()},
            "solved": Solved.restore(stored["solved"]) if "solved" in stored else None,
            "earlier": cls._restored(stored["earlier"], folder) if "earlier" in stored else None,
        }
        return cls(**stored | parts).with_stages(folder)

    def write_stage(self, folder: Path, cell: StoredCell) -> None:
        """Note how far a target of precision takes a cell. Shards do so at once, so each cell has its own file."""
        with replacing(self._stage_file(folder, cell)) as path:
            path.write_text(json.dumps({"replications": cell.replications, "target": cell.target}), encoding="utf-8")

    def with_stages(self, folder: Path) -> Manifest:
        return replace(self, cells=[self._staged(folder, cell) for cell in self.cells]) if self.precision else self

    def _staged(self, folder: Path, cell: StoredCell) -> StoredCell:
        try:
            return replace(cell, **json.loads(self._stage_file(folder, cell).read_bytes()))
        except (FileNotFoundError, ValueError, TypeError):
            return cell  # It is still open, and the next run works its stage out from the records.

    def _stage_file(self, folder: Path, cell: StoredCell) -> Path:
        metrics = [metric.stored() for metric in self.metrics]
        key = fingerprint([self.precision, self.policies, metrics, list(map(_stored_fit, cell.fits))])
        return records_folder(folder, cell.data) / f"stage-{key}.json"

    @classmethod
    def read(cls, folder: Path) -> Manifest:
        path = folder / FILE
        if not path.is_file():
            raise InputError(f"{folder} holds no results: it has no {FILE}. Give the folder that a run wrote.")
        try:
            stored = json.loads(path.read_text(encoding="utf-8"))
            written_in = stored.pop("format_version")
            if written_in > FORMAT_VERSION:
                raise InputError(f"{folder} was written by a later simstudy. Upgrade to open it.")
            return cls._restored(format_1.manifest(stored, folder) if written_in == 1 else stored, folder)
        except (json.JSONDecodeError, UnicodeError, KeyError, TypeError, AttributeError):
            raise InputError(
                f"{path} is damaged or is not simstudy's. Move it away and run the study again; records are reused."
            ) from None


def _stored_fit(fit: StoredFit) -> dict[str, Any]:
    return {key: value for key, value in asdict(fit).items() if value or key != "groups"}


def folders_of(kept: dict[str, Kept]) -> dict[str, str]:
    """Return the folders that kept conditions' records are in. Any other condition's is named by its fingerprint."""
    return {each.condition: each.data for each in kept.values()}


def records_folder(folder: Path, data: str) -> Path:
    return folder / "records" / data
