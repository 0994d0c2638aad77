"""One replication of a stored study, drawn and fitted again in this process."""

from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from simstudy.api.fitting import Fitted
from simstudy.api.generating import Generated
from simstudy.api.studies import Results, Spec, load
from simstudy.errors import InputError
from simstudy.estimate.result import Status
from simstudy.fields import Field
from simstudy.files.codes import item_names
from simstudy.metrics.outcome import StoredFit
from simstudy.runs.replicate.replication import PlainReplication, Series, replication_of
from simstudy.runs.revisions import Inspector
from simstudy.runs.store.history import History
from simstudy.runs.store.manifest import Manifest, StoredCell, folders_of, records_folder
from simstudy.runs.store.records import read_records
from simstudy.spec.execution import MOST_REPLICATIONS
from simstudy.spec.study import Study

MISSING = "missing"


class Replay:
    """One replication of a study, drawn and fitted again, which `replay` returns.

    `cell`, `label` and `replication` say which it is. `status` and `message` are as the run recorded them.
    `changed` is true if the code has changed since, so that the fit may differ from the run's.
    """

    def __init__(self, results: Results, cell: StoredCell, fit: StoredFit, number: int, spec: Spec | None) -> None:
        self.cell, self.label, self.replication = cell.levels, fit.label, number
        self._series = _series(results, cell, fit, spec)
        self._drawn = replication_of(self._series.condition, number)
        kept = results.manifest.kept.get(self._series.afresh().key)
        inspector = Inspector(History(results.folder), results.folder / results.manifest.spec_folder, [cell.data])
        same_code = fit.series in (self._series.key, kept and kept.series)
        self.changed = not same_code or bool(inspector.changed_files(fit.series, cell.data))
        """Whether the numerical code or the fit's files differ from the run's, so that the fit may too."""
        record = _record(results.folder, cell, fit, number)
        self.status: str = record.get("status", MISSING)
        """As recorded, or `missing`."""
        self.message: str = record.get("message", "")
        """As recorded: for an error its traceback, and for a crash or timeout where it happened."""
        self._data_hash = record.get("data_hash")

    @cached_property
    def data(self) -> Any:
        """A `Generated`, or in a study with no model what its function returned."""
        self._check_data()
        if isinstance(self._drawn, PlainReplication):
            return self._drawn.sample.data
        return Generated.of(self._drawn.sample)

    @cached_property
    def fit(self) -> Any:
        """Fitted when first used, here and with no time limit. An error is raised, so a debugger can catch it."""
        self._check_data()
        if isinstance(self._drawn, PlainReplication):
            return self._drawn.fit(self._series)[1]
        sample, settings = self._drawn.sample, self._series.fit
        data = replace(sample.data, item_names=tuple(item_names(len(sample.data.items))))
        scored = self._drawn.condition.scored(sample, settings.coding(sample.data.items))
        return Fitted(settings, data, True, self._drawn.fit(self._series)[1], scored=scored)

    def _check_data(self) -> None:
        if self._data_hash and self._data_hash != self._drawn.sample.checksum:
            raise InputError("this installation draws other data than the run did. Use the versions in manifest.json.")

    def __repr__(self) -> str:
        levels = "".join(f"{name}={level}, " for name, level in self.cell.items())
        head = f"{levels}fit {self.label}, replication {self.replication}: recorded as {self.status}"
        note = "The numerical code, or a file that the fit reads, has changed since the run." if self.changed else ""
        return "\n".join(filter(None, [head, self.message.rstrip(), note]))


def replay(
    results: Results | str | PathLike[str],
    *,
    cell: Mapping[str, Any] | None = None,
    fit: str | None = None,
    replication: int | None = None,
    spec: Spec | None = None,
) -> Replay:
    """Return one replication's data and fit. `cell` gives factors' levels, and `fit` is a label.

    With no `replication`, it is the first failed fit among those that match. A results folder runs no code, so a
    study that names Python needs its `spec` too.

    >>> again = simstudy.replay("results/recovery", cell={"N": 500, "J": 20}, fit="2pl", replication=3)
    >>> again.data.responses.shape, again.fit.status
    ((500, 20), 'converged')
    """
    results = results if isinstance(results, Results) else load(results, latest=True)
    pairs = [(stored, each) for stored in _cells(results.manifest, cell or {}) for each in stored.fits]
    if fit is not None:
        label = Field.of(fit, "fit").choice(each.label for _, each in pairs)
        pairs = [pair for pair in pairs if pair[1].label == label]
    if replication is None:
        return _first_failure(results, pairs, spec)
    choices = [stored.levels | {"fit": each.label} for stored, each in pairs]
    if open_choices := [key for key in choices[0] if len({choice[key] for choice in choices}) > 1]:
        raise InputError(f"{len(pairs):,} fits match. Also choose {', '.join(open_choices)}.")
    return Replay(results, *pairs[0], Field.of(replication, "replication").integer(1, MOST_REPLICATIONS), spec)


def _cells(manifest: Manifest, levels: Mapping[str, Any]) -> list[StoredCell]:
    cells = manifest.cells
    for factor, field in Field.of(levels, "cell").mapping(manifest.factors).items():
        level = field.holding(str(field.plain())).choice(str(cell.levels[factor]) for cell in cells)
        cells = [cell for cell in cells if str(cell.levels[factor]) == level]
    return cells


def _first_failure(results: Results, pairs: list[tuple[StoredCell, StoredFit]], spec: Spec | None) -> Replay:
    for cell, fit in pairs:
        folder = records_folder(results.folder, cell.data)
        scalars = read_records(folder, [fit.series], cell.replications, [])[fit.series].scalars
        failed = scalars["replication"][scalars["status"] != Status.CONVERGED]
        if len(failed):
            return Replay(results, cell, fit, int(failed[0]), spec)
    raise InputError("none of these fits failed. Choose a replication by its number.")


def _record(folder: Path, cell: StoredCell, fit: StoredFit, number: int) -> dict[str, Any]:
    found = read_records(records_folder(folder, cell.data), [fit.series], number, ["message", "data_hash"])
    scalars = found[fit.series].scalars
    return {name: scalars[name][row] for row in np.flatnonzero(scalars["replication"] == number) for name in scalars}


def _series(results: Results, cell: StoredCell, fit: StoredFit, spec: Spec | None) -> Series:
    """Plan the spec again, by default the stored one."""
    manifest = results.manifest
    study = Study.read(spec or _in_folder(Field.of(manifest.spec), results.folder / manifest.spec_folder).named())
    study, folders = study.at_levels([cell.levels]), folders_of(manifest.kept)
    cells = (each for each in study.cells if cell.data in (each.condition.key, folders.get(each.condition.key)))
    found = [
        Series.of(study, planned, each.fit) for planned in cells for each in planned.fits if each.label == fit.label
    ]
    if not found:
        raise InputError("the spec no longer gives this cell's data: one of its files, or a default, has changed.")
    stored = manifest.series[fit.series]
    every = [replace(series.needing(stored["needs"]), revision=stored.get("revision", 0)) for series in found]
    return next((series for series in every if series.key == fit.series), every[0])


def _in_folder(field: Field, folder: Path) -> Field:
    value = field.value
    if isinstance(value, dict):
        value = {key: _in_folder(entry, folder) for key, entry in value.items()}
    elif isinstance(value, list):
        value = [_in_folder(entry, folder) for entry in value]
    return replace(field, value=value, folder=folder, may_run_code=False)
