"""The summary of a results folder."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import pandas as pd

from simstudy.aggregate.policies import Outcome, Row, apply_policies
from simstudy.aggregate.recovery import recovery_rows
from simstudy.aggregate.whole_fit import whole_fit_rows
from simstudy.metrics.recovery import is_recovery, needs_every_score
from simstudy.metrics.request import Request
from simstudy.spec.cells import DETAIL_COLUMNS, SUMMARY_COLUMNS
from simstudy.store.manifest import Manifest, StoredCell, records_folder
from simstudy.store.records import SCALARS, read_records


def read_cell(folder: Path, manifest: Manifest, cell: StoredCell, tables: Sequence[str] = ()) -> list[Outcome]:
    series = [fit.series for fit in cell.fits]
    records = read_records(records_folder(folder, cell.data), series, manifest.replications, [*SCALARS, *tables])
    return apply_policies(cell.fits, records, manifest.policies)


def summarise_folder(folder: Path, manifest: Manifest) -> pd.DataFrame:
    tables = ["estimates", "tallies", "statistics"]
    if any(is_recovery(request) and needs_every_score(request) for request in manifest.metrics):
        tables.append("scores")
    rows = [
        cell.levels | row
        for cell in manifest.cells
        for row in cell_rows(manifest.metrics, read_cell(folder, manifest, cell, tables))
    ]
    present = {"average", "note"} | {key for row in rows for key, value in row.items() if value is not None}
    details = [column for column in DETAIL_COLUMNS if column in present]
    summary = pd.DataFrame(rows, columns=[*manifest.factors, *SUMMARY_COLUMNS, *details])
    for column in details:
        numbered = column in ("item", "index")
        summary[column] = summary[column].astype("Int64") if numbered else summary[column].fillna("").astype(str)
    # Two requests may ask for the same row.
    return summary.drop_duplicates(ignore_index=True)


def cell_rows(requests: Sequence[Request], outcomes: list[Outcome]) -> Iterator[Row]:
    for outcome in outcomes:
        for request in requests:
            of_parameters = is_recovery(request)
            rows = recovery_rows(request, outcome) if of_parameters else whole_fit_rows(request, outcome, outcomes)
            labels = {
                "fit": outcome.fit.label,
                "parameter": "",
                "metric": request.metric,
                "detail": _detail(request),
            }
            yield from (labels | row for row in rows)


def _detail(request: Request) -> str | None:
    """Spell out the settings that no other column shows."""
    shown = ("metric", "parameters", "average", "by", "bands")
    settings = {key: value for key, value in request.stored().items() if key not in shown}
    spelled = {
        key: "|".join(value) if isinstance(value, tuple) else f"{value}".lower() for key, value in settings.items()
    }
    return " ".join(f"{key}={value.removesuffix('.0')}" for key, value in spelled.items()) or None
