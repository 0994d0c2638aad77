"""Match a study with what its folder already holds."""

import json
import os
from collections.abc import Iterator
from dataclasses import asdict, dataclass, replace
from itertools import count
from pathlib import Path
from typing import Any

from simstudy.errors import InputError
from simstudy.metrics.outcome import StoredFit
from simstudy.runs.replicate.replication import Series, StoredNeeds
from simstudy.runs.revisions import Inspector
from simstudy.runs.store.history import History
from simstudy.runs.store.manifest import FILE, OPEN, Kept, Manifest, StoredCell, folders_of
from simstudy.runs.store.outputs import SUMMARY
from simstudy.spec.planner import Cell, PlannedFit
from simstudy.spec.study import Study
from simstudy.streams import fingerprint


@dataclass(frozen=True, eq=False)
class Workload:
    folder: Path
    manifest: Manifest
    series: dict[str, dict[str, Series]]
    """By the name of the condition's folder, and then by their keys."""
    changes: list[str]
    """What differs from the last run in the folder, and so makes fits run again."""


def find_workload(
    study: Study, folder: Path, spec_file: str = "", retry: bool = False, keep: dict[str, Kept] | None = None
) -> Workload:
    """`spec_file` is the name of the study's file, if it has one, and `keep` what the user has just chosen to keep."""
    last, history = _last_manifest(folder), History(folder)
    matcher = _Matcher(study, last, history, keep or {})
    workload = matcher.workload(spec_file, redraw=False)
    if last:
        _refuse_another_study(last, workload.manifest, history)
    # Records that are about to meet others must rest on the same draws. A finished study is left as it is.
    is_unchanged = last and workload.manifest.series_in_use == last.series_in_use and not retry
    if not (is_unchanged and history.is_complete(workload.manifest.with_stages(folder))):
        workload = matcher.workload(spec_file, redraw=True)
    manifest = workload.manifest
    earlier = _replaced(last, manifest, history) if last else None
    return replace(workload, manifest=replace(manifest, environment=history.environment(manifest), earlier=earlier))


def _last_manifest(folder: Path) -> Manifest | None:
    if (folder / FILE).exists():
        return Manifest.read(folder)
    if folder.is_file() or ((folder / SUMMARY).exists() and not (folder / "records").is_dir()):
        raise InputError(f"{folder} holds something other than a run's results. Choose another folder.")
    return None


def _refuse_another_study(last: Manifest, current: Manifest, history: History) -> None:
    """A folder belongs to one study, which may be edited, extended or renamed.

    A study is known by its name, and among namesakes by its file. One that loses no cell or fit is welcome.
    """
    folder = history.folder
    if _fits(last) <= _fits(current):
        return
    theirs, ours = ((folder / each.spec_folder / each.spec_file).resolve() for each in (last, current))
    if theirs == ours and ours.is_file():
        return
    if last.name != current.name:
        way_out = f"If it is the same study, give it name: {last.name}."
        whose = f"the study {last.name}, not of {current.name}"
    elif theirs.is_file() and ours.is_file() and not _share_a_design(last, current):
        way_out = "If this spec replaces that one, move that one away."
        whose = f"another study called {last.name}, from {theirs}"
    else:
        return
    if last.earlier or history.count(last):
        raise InputError(f"{folder} holds the results of {whose}. Choose another folder with --out. {way_out}")


def _fits(manifest: Manifest) -> set[tuple[str, str]]:
    return {(cell.data, fit.label) for cell in manifest.cells for fit in cell.fits}


def _share_a_design(first: Manifest, second: Manifest) -> bool:
    """Whether they have a cell with the same model at the same levels."""
    ours, theirs = (
        {(str(cell.condition.get("model")), frozenset(cell.levels.items())) for cell in manifest.cells}
        for manifest in (first, second)
    )
    return bool(ours & theirs)


class _Matcher:
    def __init__(self, study: Study, last: Manifest | None, history: History, keep: dict[str, Kept]) -> None:
        self._study, self._last, self._folder = study, last, history.folder
        self._known = dict(last.series) if last else {}
        self._kept = (last.kept if last else {}) | keep
        self._folders = folders_of(self._kept)
        self._alike: dict[str, list[StoredNeeds]] = {}
        for content in self._known.values():
            self._alike.setdefault(_without_needs(content), []).append(content["needs"])
        in_use = (self._known[key] for key in last.series_in_use) if last else ()
        self._revisions = {_without_needs(content): content.get("revision", 0) for content in in_use}
        codes = {code for cell in study.cells for each in cell.fits for code in self._plain(cell, each).codes}
        for code in codes:
            code.refreshed()
        self._inspector = Inspector(history, study.execution.folder, map(self._data, study.cells if codes else ()))

    def workload(self, spec_file: str, redraw: bool) -> Workload:
        known, cells = dict(self._known), []
        by_condition: dict[str, dict[str, Series]] = {}
        objections: list[str] = []
        for cell in self._study.cells:
            chosen = [self._choose(cell, planned, redraw, objections) for planned in cell.fits]
            known |= {series.key: _as_stored(series.content()) for series in chosen if not series.kept_as}
            by_condition.setdefault(self._data(cell), {}).update({series.key: series for series in chosen})
            cells.append(replace(_stored_cell(self._study, cell, chosen), data=self._data(cell)))
        manifest = replace(_manifest(self._study, self._folder, cells, known), spec_file=spec_file, kept=self._kept)
        changes = [*objections, *_changes(self._last, manifest)] if self._last else []
        return Workload(self._folder, manifest, by_condition, list(dict.fromkeys(changes)))

    def _data(self, cell: Cell) -> str:
        return self._folders.get(cell.condition.key, cell.condition.key)

    def _plain(self, cell: Cell, planned: PlannedFit) -> Series:
        return Series.of(self._study, cell, planned.fit)

    def _choose(self, cell: Cell, planned: PlannedFit, redraw: bool, objections: list[str]) -> Series:
        """Return the first version of a series whose records still hold, as one with no records does."""
        versions = self._versions(self._plain(cell, planned))
        series = next(versions)
        while found := self._inspector.objections(series, self._data(cell), redraw):
            if self._last and series.key in self._last.series_in_use:
                objections += found
            series = next(versions)
        return self._inspector.with_inputs(series, self._data(cell))

    def _versions(self, series: Series) -> Iterator[Series]:
        settings = _without_needs(series.content())
        # An older series may have held more than is needed, and then so must the records that continue it.
        for identity, kept in self._kept.items():
            if kept.condition == series.condition.key and kept.data == self._folders[kept.condition]:
                needs = self._known[kept.series]["needs"]
                if series.is_served_by(needs) and series.needing(needs).afresh().identity == identity:
                    yield replace(series.needing(needs), kept_as=kept.series)
        stored = next(filter(series.is_served_by, self._alike.get(settings, [])), None)
        series = (series if stored is None else series.needing(stored)).afresh()
        yield replace(series, revision=self._revisions.get(settings, 0))
        yield from (replace(series, revision=revision) for revision in count())


def _replaced(last: Manifest, current: Manifest, history: History) -> Manifest | None:
    """Return the results that stay readable until `current` is complete: finished ones, or else the fullest."""
    olds = [old for old in (last, last.earlier) if old and not old.series_in_use <= current.series_in_use]
    best = next(filter(history.is_complete, olds), None) or max(olds, key=history.count, default=None)
    if not best or not history.count(best):
        return None
    series = {key: best.series[key] for key in sorted(best.series_in_use)}
    return replace(best, series=series, environment=history.environment(best), earlier=None, superseded=True)


def _stored_cell(study: Study, cell: Cell, chosen: list[Series]) -> StoredCell:
    fits, groups = [], list(cell.condition.group_names)
    for planned, series in zip(cell.fits, chosen, strict=True):
        shown = [*planned.parameters, *(name for name in planned.derived if name in cell.stated)]
        derived, traits, keyed = list(planned.derived), list(planned.fit.model.traits), list(planned.keyed)
        fits.append(StoredFit(planned.label, series.key, planned.coding, shown, derived, traits, keyed, groups))
    condition = _as_stored(cell.condition.content())
    target = OPEN if study.execution.precision or study.question else ""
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


def _without_needs(content: dict[str, Any]) -> str:
    return fingerprint(content | {"needs": None, "revision": None})


def _as_stored(content: dict[str, Any]) -> dict[str, Any]:
    return json.loads(json.dumps(content))


def _changes(earlier: Manifest, current: Manifest) -> list[str]:
    def described(manifest: Manifest, continued: set[str]) -> dict[str, dict[str, Any]]:
        found = {}
        for cell in manifest.cells:
            for fit in (fit for fit in cell.fits if fit.series not in continued):
                series = manifest.series[fit.series]
                condition, settings = dict(cell.condition), dict(series["fit"])
                files = condition.pop("files", {}) | settings.pop("files", {})
                found[fingerprint([cell.levels, fit.label])] = (
                    {f"the condition {key}": value for key, value in condition.items()}
                    | {f"the setting {key} of fit {fit.label}": value for key, value in settings.items()}
                    | {f"the code of {name}": digest for name, digest in files.items()}
                    | {"linking": series["linking"], "the numerical code": series["code"]}
                    | {"what the metrics need": [series["needs"], series.get("rivals")]}
                )
        return found

    before, after = described(earlier, set()), described(current, earlier.series_in_use)
    pairs = [(before[key], after[key]) for key in after if key in before]
    return list({name: None for old, new in pairs for name in old | new if old.get(name) != new.get(name)})
