"""The summary of a results folder."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import pandas as pd

from simstudy.fields import Field
from simstudy.metrics.agreement import Agreement
from simstudy.metrics.metric import Metric
from simstudy.metrics.outcome import Outcome, Row, apply_policies
from simstudy.runs.store.manifest import Manifest, StoredCell, records_folder
from simstudy.runs.store.records import SCALARS, read_records
from simstudy.spec.cells import DETAIL_COLUMNS, SUMMARY_COLUMNS
from simstudy.spec.presentation import parse_agreement
from simstudy.spec.query import Vocabulary


def read_cell(folder: Path, manifest: Manifest, cell: StoredCell, tables: Sequence[str] = ()) -> list[Outcome]:
    series = [fit.series for fit in cell.fits]
    records = read_records(records_folder(folder, cell.data), series, cell.replications, [*SCALARS, *tables])
    return apply_policies(cell.fits, records, manifest.policies)


class Summariser:
    """What a manifest asks to be computed from each cell's records."""

    def __init__(self, manifest: Manifest) -> None:
        fits = [fit for cell in manifest.cells for fit in cell.fits]
        self.metrics = list(manifest.metrics)
        self.spec = {key.lower(): Field.of(value, key) for key, value in manifest.spec.items()}
        self.vocabulary = Vocabulary(
            [cell.levels for cell in manifest.cells],
            (fit.label for fit in fits),
            (name for fit in fits for name in (*fit.parameters, *fit.derived)),
            (trait for fit in fits for trait in fit.traits),
            manifest.metrics,
            (group for fit in fits for group in fit.groups),
        )
        if "agreement" in self.spec:
            versus = parse_agreement(self.spec["agreement"], self.vocabulary)
            self.vocabulary.add_agreement(versus)
            self.metrics.append(Agreement(versus))
        self.tables = ["estimates", "tallies", "statistics"]
        if any(metric.reads_scores for metric in self.metrics):
            self.tables.append("scores")

    def rows(self, outcome: Outcome, cell: list[Outcome]) -> Iterator[Row]:
        return fit_rows(self.metrics, outcome, cell)


def summarise_folder(folder: Path, manifest: Manifest) -> pd.DataFrame:
    summariser = Summariser(manifest)

    def rows(cell: StoredCell) -> list[Row]:
        """One cell's records are let go before the next are read."""
        outcomes = read_cell(folder, manifest, cell, summariser.tables)
        return [cell.levels | row for outcome in outcomes for row in summariser.rows(outcome, outcomes)]

    return summary_frame((row for cell in manifest.cells for row in rows(cell)), manifest.factors)


def summary_frame(rows: Iterable[Row], factors: Sequence[str]) -> pd.DataFrame:
    offered = [column for column in (*DETAIL_COLUMNS[:-1], "group", "note") if column not in factors]
    columns = {*factors, *SUMMARY_COLUMNS, *offered}
    rows = [{key: value for key, value in row.items() if key in columns} for row in rows]
    present = {"average", "note"} | {key for row in rows for key, value in row.items() if value not in (None, "")}
    details = [column for column in offered if column in present]
    summary = pd.DataFrame(rows, columns=[*factors, *SUMMARY_COLUMNS, *details])
    for column in details:
        if column in ("item", "index"):
            summary[column] = summary[column].mask(summary[column] == "").astype("Int64")
        else:
            summary[column] = summary[column].astype(object).fillna("").astype(str)
    # Two metrics may give the same row.
    return summary.drop_duplicates(ignore_index=True)


def cell_rows(metrics: Sequence[Metric], outcomes: list[Outcome]) -> Iterator[Row]:
    return (row for outcome in outcomes for row in fit_rows(metrics, outcome, outcomes))


def fit_rows(metrics: Sequence[Metric], outcome: Outcome, cell: list[Outcome]) -> Iterator[Row]:
    for metric in metrics:
        labels = {"fit": outcome.fit.label, "parameter": "", "metric": metric.name, "detail": metric.detail}
        yield from (labels | row for row in metric.rows(outcome, cell))
