"""Replications by precision. A cell grows in stages, each decided by the whole of the last and by nothing else."""

import math
from collections.abc import Callable, Iterable
from dataclasses import replace
from pathlib import Path

from simstudy.aggregate.summary import Summariser, cell_rows, read_cell
from simstudy.arrays import Z_95
from simstudy.errors import InputError, suggest
from simstudy.metrics.intervals import Scale
from simstudy.metrics.outcome import Row
from simstudy.runs.due import Shard
from simstudy.runs.store.files import OnDamage
from simstudy.runs.store.manifest import OPEN, Manifest, StoredCell, records_folder
from simstudy.runs.store.records import read_records
from simstudy.runs.workload import Workload
from simstudy.spec.execution import Precision
from simstudy.spec.study import Study
from simstudy.traits.distribution import trait_family

MET, CAPPED, UNDEFINED = "met", "capped", "undefined"
LEAST_GROWTH, MOST_GROWTH = 1.1, 4.0
"""The error of a small stage is itself too uncertain to justify a longer step."""


class PrecisionStages:
    purpose = "the target precision"

    def __init__(self, study: Study, precision: Precision) -> None:
        self._study, self._precision = study, precision

    def begin(self, match: Callable[[Study], Workload]) -> Workload:
        workload = match(self._study)
        _check_precision(self._precision, workload.manifest)
        self._first_stages = workload.manifest.cells
        return workload

    def conditions_of(self, shard: Shard, workload: Workload) -> set[str]:
        return shard.conditions(workload)

    def advance(self, workload: Workload, changed: set[str], on_damage: OnDamage) -> Workload:
        folder, manifest = workload.folder, workload.manifest
        tables = Summariser(manifest).tables
        for cell in self._first_stages:
            if cell.data in changed:
                manifest.write_stage(folder, _current_stage(folder, manifest, cell, self._precision, tables, on_damage))
        return replace(workload, manifest=manifest.with_stages(folder))


def _check_precision(precision: Precision, manifest: Manifest) -> None:
    first = manifest.cells[0].replications
    if first > precision.max_replications:
        raise InputError(
            f"precision.max_replications is {precision.max_replications:,}, but every cell starts with {first:,}. "
            "Raise it, or lower replications."
        )
    fits = [fit for cell in manifest.cells for fit in cell.fits]
    named = {name for metric in manifest.metrics for name in metric.parameters}
    names = sorted(named.union(*((*fit.parameters, *map(trait_family, fit.traits)) for fit in fits)))
    for name in precision.parameters:
        if name not in names:
            raise InputError(f"precision.parameter cannot be {name}. {suggest(name, names)}")


def _current_stage(
    folder: Path, manifest: Manifest, cell: StoredCell, precision: Precision, tables: list[str], on_damage: OnDamage
) -> StoredCell:
    """Follow a cell from its first stage to the one that is unfinished or the last."""
    series = [fit.series for fit in cell.fits]
    metrics = [metric for metric in manifest.metrics if metric.name in precision.mcse]
    records = read_records(records_folder(folder, cell.data), series, manifest.replications, [], on_damage).values()
    while all((each.scalars["replication"] <= cell.replications).sum() == cell.replications for each in records):
        excess = _excess(cell_rows(metrics, read_cell(folder, manifest, cell, tables)), precision)
        if excess is None:
            return replace(cell, target=UNDEFINED)
        if excess <= 1:
            return replace(cell, target=MET)
        if cell.replications == precision.max_replications:
            return replace(cell, target=CAPPED)
        growth = min(max(excess**2, LEAST_GROWTH), MOST_GROWTH)
        # Round numbers keep the last bits of an error, which differ between processors, from deciding anything.
        count = 10 * math.ceil(cell.replications * growth / 10)
        cell = replace(cell, replications=min(count, precision.max_replications))
    return replace(cell, target=OPEN)


def _excess(rows: Iterable[Row], precision: Precision) -> float | None:
    """Return the largest ratio of a Monte Carlo error to its target."""
    ratios = [
        _error(row) / precision.mcse[row["metric"]]
        for row in rows
        if not precision.parameters or row["parameter"] in ("", *precision.parameters)
        # A row that is blank for want of converged fits may yet get a value. Other blanks never will.
        if not math.isnan(row["value"]) or row["note"] == "no fit converged"
    ]
    return max(ratios, default=None)


def _error(row: Row) -> float:
    if math.isnan(row["mcse"]):
        return math.inf
    if row["scale"] is not Scale.RATE:
        return row["mcse"]
    # A rate shows too small an error, or none, until enough of its rarer outcome has been seen.
    return max(row["mcse"], (row["ci_high"] - row["ci_low"]) / (2 * Z_95))
