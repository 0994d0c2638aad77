"""The manifest: what a results folder holds, readable without the spec or the code that made it."""

from __future__ import annotations

import json
import platform
from dataclasses import asdict, dataclass, field
from importlib.metadata import version
from pathlib import Path
from typing import Any

from simstudy.errors import InputError
from simstudy.fields import Scalar
from simstudy.metrics.request import Request
from simstudy.store.atomic import replacing

FORMAT_VERSION = 1
FILE = "manifest.json"


@dataclass(frozen=True)
class StoredFit:
    label: str
    series: str
    coding: str
    parameters: list[str]
    """The families that get a row when a metric names none."""
    derived: list[str]
    traits: list[str]


@dataclass(frozen=True)
class StoredCell:
    levels: dict[str, Scalar]
    data: str
    """The condition's fingerprint, which names its folder of records."""
    condition: dict[str, Any]
    fits: list[StoredFit]


@dataclass(frozen=True)
class Manifest:
    name: str
    description: str
    replications: int
    policies: dict[str, str]
    metrics: list[Request]
    cells: list[StoredCell]
    series: dict[str, dict[str, Any]]
    """What each fingerprint stands for, earlier runs' included."""
    spec: dict[str, Any]
    environment: dict[str, str] = field(default_factory=lambda: describe_environment())

    @property
    def factors(self) -> list[str]:
        return list(self.cells[0].levels)

    def write(self, folder: Path) -> None:
        stored = {"format_version": FORMAT_VERSION} | vars(self)
        stored |= {
            "metrics": [request.stored() for request in self.metrics],
            "cells": list(map(asdict, self.cells)),
        }
        with replacing(folder / FILE) as path:
            path.write_text(json.dumps(stored, indent=1), encoding="utf-8")

    @classmethod
    def read(cls, folder: Path) -> Manifest:
        path = folder / FILE
        if not path.is_file():
            raise InputError(f"{folder} holds no results: it has no {FILE}. Give the folder that a run wrote.")
        try:
            stored = json.loads(path.read_text(encoding="utf-8"))
            if stored.pop("format_version") > FORMAT_VERSION:
                raise InputError(f"{folder} was written by a later simstudy. Upgrade to open it.")
            cells = [StoredCell(**c | {"fits": [StoredFit(**fit) for fit in c["fits"]]}) for c in stored["cells"]]
            return cls(**stored | {"cells": cells, "metrics": list(map(Request.restore, stored["metrics"]))})
        except (json.JSONDecodeError, UnicodeError, KeyError, TypeError, AttributeError):
            raise InputError(
                f"{path} is damaged or is not simstudy's. Move it away and run the study again; records are reused."
            ) from None


def records_folder(folder: Path, data: str) -> Path:
    return folder / "records" / data


def describe_environment() -> dict[str, str]:
    packages = {name: version(name) for name in ("simstudy", "numpy", "numba", "pyarrow", "distributed")}
    return packages | {
        "python": platform.python_version(),
        "system": f"{platform.system()} {platform.machine()}",
    }
