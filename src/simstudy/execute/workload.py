"""Match a study with what its folder already holds."""

import json
import os
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from simstudy.errors import InputError
from simstudy.replicate.replication import Series
from simstudy.spec.metrics import OWN_METRIC
from simstudy.spec.planner import Cell, PlannedFit
from simstudy.spec.study import Study
from simstudy.store.manifest import FILE, OPEN, Manifest, StoredCell, StoredFit
from simstudy.streams import fingerprint


@dataclass(frozen=True, eq=False)
class Workload:
    folder: Path
    manifest: Manifest
    series: dict[str, dict[str, Series]]
    """By the fingerprint of the condition, and then by their own."""
    changes: list[str]
    """What differs from the last run in the folder, and so makes fits run again."""


def find_workload(study: Study, folder: Path) -> Workload:
    earlier = _earlier_manifest(folder)
    known = dict(earlier.series) if earlier else {}
    alike: dict[str, list[list[str]]] = {}
    for content in known.values():
        alike.setdefault(_without_needs(content), []).append(content["needs"])
    by_condition: dict[str, dict[str, Series]] = {}
    cells = []
    for cell in study.cells:
        own = [_series(study, cell, planned, alike) for planned in cell.fits]
        known |= {series.key: _as_stored(series.content()) for series in own}
        by_condition.setdefault(cell.condition.key, {}).update({series.key: series for series in own})
        cells.append(_stored_cell(study, cell, own))
    manifest = _manifest(study, folder, cells, known)
    return Workload(folder, manifest, by_condition, _changes(earlier, manifest) if earlier else [])


def _stored_cell(study: Study, cell: Cell, own: list[Series]) -> StoredCell:
    fits = []
    for planned, series in zip(cell.fits, own, strict=True):
        shown = [*planned.parameters, *(name for name in planned.derived if name in cell.stated)]
        derived, traits, keyed = list(planned.derived), list(planned.fit.model.traits), list(planned.keyed)
        fits.append(StoredFit(planned.label, series.key, planned.coding, shown, derived, traits, keyed))
    condition, target = _as_stored(cell.condition.content()), OPEN if study.execution.precision else ""
    return StoredCell(cell.levels, cell.condition.key, condition, fits, study.replications, target)


def _manifest(study: Study, folder: Path, cells: list[StoredCell], series: dict[str, dict[str, Any]]) -> Manifest:
    precision, origin = study.execution.precision, study.execution.folder.resolve()
    # A relative path survives moving the project, but there is none between two drives.
    spec_folder = os.path.relpath(origin, folder.resolve()) if origin.anchor == folder.anchor else origin
    return Manifest(
        study.name,
        study.description,
        precision.max_replications if precision else study.replications,
        study.policies,
        list(study.metrics),
        cells,
        series,
        study.spec,
        Path(spec_folder).as_posix(),
        _as_stored(asdict(precision)) | {"first": study.replications} if precision else None,
    )


def _earlier_manifest(folder: Path) -> Manifest | None:
    if (folder / FILE).exists():
        return Manifest.read(folder)
    if folder.is_file() or ((folder / "summary.csv").exists() and not (folder / "records").is_dir()):
        raise InputError(f"{folder} holds something other than a run's results. Choose another folder.")
    return None


def _series(study: Study, cell: Cell, planned: PlannedFit, alike: dict[str, list[list[str]]]) -> Series:
    """Go on with an earlier series if its records hold all that the metrics need."""
    series = Series(
        cell.condition, planned.fit, study.policies["linking"], tuple(sorted(study.needs)), study.own_metrics
    )
    for needs in alike.get(_without_needs(series.content()), []):
        # Further replications could not hold a user's metric that the spec no longer names.
        if study.needs <= set(needs) and not any(need.startswith(OWN_METRIC) for need in set(needs) - study.needs):
            return replace(series, needs=tuple(needs))
    return series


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
                condition, settings = dict(cell.condition), dict(series["fit"])
                files = condition.pop("files", {}) | settings.pop("files", {})
                found[fingerprint([cell.levels, fit.label])] = (
                    {f"the condition {key}": value for key, value in condition.items()}
                    | {f"the setting {key} of fit {fit.label}": value for key, value in settings.items()}
                    | {f"the code of {name}": digest for name, digest in files.items()}
                    | {"linking": series["linking"], "the numerical code": series["code"]}
                    | {"what the metrics need": series["needs"]}
                )
        return found

    before, after = described(earlier), described(current)
    pairs = [(before[key], after[key]) for key in after if key in before]
    return list({name: None for old, new in pairs for name in old | new if old.get(name) != new.get(name)})
