"""Match a study with what its folder already holds."""

import json
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from simstudy.arrays import Bools
from simstudy.errors import InputError
from simstudy.replicate.replication import Series
from simstudy.spec.planner import Cell, PlannedFit
from simstudy.spec.study import Study
from simstudy.store.manifest import FILE, Manifest, StoredCell, StoredFit, records_folder
from simstudy.store.records import read_records
from simstudy.streams import fingerprint


@dataclass(frozen=True, eq=False)
class Job:
    """The series of one condition, and which of their records are missing."""

    folder: Path
    series: list[Series]
    missing: Bools
    """Shaped (replications, series)."""


@dataclass(frozen=True, eq=False)
class Workload:
    manifest: Manifest
    jobs: list[Job]
    changes: list[str]
    """What differs from the last run in the folder, and so makes fits run again."""

    @property
    def missing(self) -> int:
        return sum(int(job.missing.sum()) for job in self.jobs)

    @property
    def total(self) -> int:
        return sum(job.missing.size for job in self.jobs)


def find_workload(study: Study, folder: Path) -> Workload:
    earlier = _earlier_manifest(folder)
    known = dict(earlier.series) if earlier else {}
    alike: dict[str, list[list[str]]] = {}
    for content in known.values():
        alike.setdefault(_without_needs(content), []).append(content["needs"])
    by_condition: dict[str, dict[str, Series]] = {}
    cells = []
    for cell in study.cells:
        fits = []
        for planned in cell.fits:
            series = _series(study, cell, planned, alike)
            known[series.key] = _as_stored(series.content())
            by_condition.setdefault(cell.condition.key, {})[series.key] = series
            shown = [*planned.parameters, *(name for name in planned.derived if name in cell.stated)]
            traits = list(planned.fit.model.traits)
            fits.append(StoredFit(planned.label, series.key, planned.coding, shown, list(planned.derived), traits))
        cells.append(StoredCell(cell.levels, cell.condition.key, _as_stored(cell.condition.content()), fits))
    manifest = Manifest(
        study.name,
        study.description,
        study.replications,
        study.policies,
        list(study.metrics),
        cells,
        known,
        study.spec,
    )
    jobs = [_job(records_folder(folder, data), own, study.replications) for data, own in by_condition.items()]
    return Workload(manifest, jobs, _changes(earlier, manifest) if earlier else [])


def _earlier_manifest(folder: Path) -> Manifest | None:
    if (folder / FILE).exists():
        return Manifest.read(folder)
    if folder.is_file() or ((folder / "summary.csv").exists() and not (folder / "records").is_dir()):
        raise InputError(f"{folder} holds something other than a run's results. Choose another folder.")
    return None


def _series(study: Study, cell: Cell, planned: PlannedFit, alike: dict[str, list[list[str]]]) -> Series:
    """Go on with an earlier series if its records hold all that the metrics need."""
    series = Series(cell.condition, planned.fit, study.policies["linking"], tuple(sorted(study.needs)))
    for needs in alike.get(_without_needs(series.content()), []):
        if study.needs <= set(needs):
            return replace(series, needs=tuple(needs))
    return series


def _job(folder: Path, series: dict[str, Series], replications: int) -> Job:
    missing = np.ones((replications, len(series)), bool)
    for column, records in enumerate(read_records(folder, series, replications, []).values()):
        missing[records.scalars["replication"] - 1, column] = False
    return Job(folder, list(series.values()), missing)


def _without_needs(content: dict[str, Any]) -> str:
    return fingerprint(content | {"needs": None})


def _as_stored(content: dict[str, Any]) -> dict[str, Any]:
    return json.loads(json.dumps(content))


def _changes(earlier: Manifest, current: Manifest) -> list[str]:
    def described(manifest: Manifest) -> dict[str, dict[str, Any]]:
        found = {}
        for cell in manifest.cells:
            for fit in cell.fits:
                series = manifest.series[fit.series]
                found[fingerprint([cell.levels, fit.label])] = (
                    {f"the condition {key}": value for key, value in cell.condition.items()}
                    | {f"the setting {key} of fit {fit.label}": value for key, value in series["fit"].items()}
                    | {"linking": series["linking"], "the numerical code": series["code"]}
                    | {"what the metrics need": series["needs"]}
                )
        return found

    before, after = described(earlier), described(current)
    pairs = [(before[key], after[key]) for key in after if key in before]
    return list({name: None for old, new in pairs for name in old | new if old.get(name) != new.get(name)})
