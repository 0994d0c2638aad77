"""Replications by precision. A cell grows in stages, each decided by the whole of the last and by nothing else."""

import math
from dataclasses import replace
from pathlib import Path

import pandas as pd

from simstudy.aggregate.summary import cell_rows, read_cell, summary_frame
from simstudy.errors import InputError, suggest
from simstudy.metrics.recovery import trait_family
from simstudy.spec.execution import Precision
from simstudy.store.files import OnDamage
from simstudy.store.manifest import OPEN, Manifest, StoredCell, records_folder
from simstudy.store.records import read_records

MET, CAPPED, UNDEFINED = "met", "capped", "undefined"
LEAST_GROWTH, MOST_GROWTH = 1.1, 4.0
"""The error of a small stage is itself too uncertain to justify a longer step."""


def check_precision(precision: Precision, manifest: Manifest) -> None:
    first = manifest.cells[0].replications
    if first > precision.max_replications:
        raise InputError(
            f"precision.max_replications is {precision.max_replications:,}, but every cell starts with {first:,}. "
            "Raise it, or lower replications."
        )
    fits = [fit for cell in manifest.cells for fit in cell.fits]
    named = {name for request in manifest.metrics for name in request.parameters}
    names = sorted(named.union(*((*fit.parameters, *map(trait_family, fit.traits)) for fit in fits)))
    for name in precision.parameters:
        if name not in names:
            raise InputError(f"precision.parameter cannot be {name}. {suggest(name, names)}")


def current_stage(
    folder: Path, manifest: Manifest, cell: StoredCell, precision: Precision, tables: list[str], on_damage: OnDamage
) -> StoredCell:
    """Follow a cell from its first stage to the one that is unfinished or the last."""
    series = [fit.series for fit in cell.fits]
    requests = [request for request in manifest.metrics if request.metric in precision.mcse]
    records = read_records(records_folder(folder, cell.data), series, manifest.replications, [], on_damage).values()
    while all((own.scalars["replication"] <= cell.replications).sum() == cell.replications for own in records):
        excess = _excess(summary_frame(cell_rows(requests, read_cell(folder, manifest, cell, tables)), []), precision)
        if excess is None or excess <= 1 or cell.replications == precision.max_replications:
            return replace(cell, target=UNDEFINED if excess is None else MET if excess <= 1 else CAPPED)
        growth = min(max(excess**2, LEAST_GROWTH), MOST_GROWTH)
        # Round numbers keep the last bits of an error, which differ between processors, from deciding anything.
        count = 10 * math.ceil(cell.replications * growth / 10)
        cell = replace(cell, replications=min(count, precision.max_replications))
    return replace(cell, target=OPEN)


def _excess(rows: pd.DataFrame, precision: Precision) -> float | None:
    """Return the largest ratio of a Monte Carlo error to its target."""
    if precision.parameters:
        rows = rows[rows["parameter"].isin(["", *precision.parameters])]
    # A row that is blank for want of converged fits may yet get a value. Other blanks never will.
    rows = rows[rows["value"].notna() | (rows["note"] == "no fit converged")]
    ratios = (rows["mcse"] / rows["metric"].map(precision.mcse)).fillna(math.inf)
    return float(ratios.max()) if len(ratios) else None
