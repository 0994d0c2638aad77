"""All of a study's results, from which tables, figures and checks choose."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from simstudy.aggregate.finding import Finding, contrast, correlation, margin
from simstudy.aggregate.frames import status_frame
from simstudy.aggregate.summary import Summariser, read_cell, summary_frame
from simstudy.arrays import Ints
from simstudy.errors import InputError
from simstudy.fields import Scalar
from simstudy.metrics.catalogue import METRICS
from simstudy.metrics.outcome import Outcome
from simstudy.metrics.recovery import AVERAGES
from simstudy.runs.store.manifest import Manifest, StoredCell
from simstudy.spec.query import Labels, Query

CONVERGENCE = METRICS["convergence_rate"]
Key = tuple[Scalar, ...]
Visitor = Callable[[StoredCell, list[Outcome], list[Finding]], None]


@dataclass(frozen=True, eq=False)
class Source:
    """What is kept of one fit's records in one cell."""

    cell: StoredCell
    coding: str
    used: Ints
    converged: Ints
    hashes: dict[int, int]
    """By replication. A fit that raised an error has none."""


class StudyFindings:
    def __init__(self, folder: Path, manifest: Manifest, visitors: Sequence[Visitor] = ()) -> None:
        """Each visitor sees each cell's records while they are in memory."""
        self.folder, self.manifest, self.factors = folder, manifest, manifest.factors
        # Counted first, so that a run that ends while it is being read is not taken for a finished one.
        self.status = status_frame(folder, manifest)
        self.missing = int(self.status["missing"].sum())
        self.summariser = Summariser(manifest)
        if CONVERGENCE not in manifest.metrics:
            self.summariser.metrics.append(CONVERGENCE)
        self.vocabulary = self.summariser.vocabulary
        self.identity = self.vocabulary.identity
        self._all: dict[Key, Finding] = {}
        self._sources: dict[Key, Source] = {}
        self._narrowed: dict[tuple[Source, bytes], dict[Key, Finding]] = {}
        for cell in manifest.cells:
            outcomes = read_cell(folder, manifest, cell, self.summariser.tables)
            found = {key: finding for each in outcomes for key, finding in self.of_fit(cell, each, outcomes).items()}
            self._all |= found
            self._sources |= {(*cell.levels.values(), each.fit.label): _source(cell, each) for each in outcomes}
            for visit in visitors:
                visit(cell, outcomes, list(found.values()))

    def of_fit(self, cell: StoredCell, outcome: Outcome, outcomes: list[Outcome]) -> dict[Key, Finding]:
        found = (Finding.from_row(row, cell, outcome) for row in self.summariser.rows(outcome, outcomes))
        return {tuple(finding.labels.values()): finding for finding in found}

    def summary(self) -> pd.DataFrame:
        asked = CONVERGENCE in self.manifest.metrics
        rows = (f.row() for f in self._all.values() if asked or f.labels["metric"] != CONVERGENCE.name)
        return summary_frame(rows, self.factors)

    def source(self, labels: Labels) -> Source:
        return self._sources[tuple(labels[key] for key in (*self.factors, "fit"))]

    def select(self, query: Query) -> list[Finding]:
        """Return the chosen results, in the order of the cells. In a contrast, only those with another side."""
        chosen = list(self._all.values())
        for key, labels in query.where.items():
            chosen = [finding for finding in chosen if finding.labels[key] in labels]
        if query.versus:
            chosen = [finding for finding in chosen if self._other_side(finding, query) not in (None, finding)]
        return chosen

    def margins(self, chosen: Iterable[Finding], by: Sequence[str], query: Query) -> list[Finding]:
        """Average the chosen results over the factors outside `by`, and apply the query's contrast."""
        groups = group_by(chosen, [*(key for key in by if key in self.factors), *self.identity])
        return [self.pool(group, query) for group in groups.values()]

    def pool(self, chosen: Sequence[Finding], query: Query) -> Finding:
        solved = self.manifest.solved
        if solved and len({finding.labels[solved.unknown] for finding in chosen}) > 1:
            return margin(chosen).blanked(
                f"a mean over the values of {solved.unknown} that a search tried means nothing"
            )
        if not query.versus:
            return margin(chosen)
        firsts, seconds = zip(*(self._paired(finding, query) for finding in chosen), strict=True)
        if query.contrast == "correlation":
            return correlation(firsts, seconds)
        return contrast(margin(firsts), margin(seconds), query.contrast)

    def _other_side(self, finding: Finding, query: Query) -> Finding | None:
        """Another parameter or metric may lack this result's breakdown or average. It then counts as a whole."""
        labels = finding.labels | dict(query.versus)
        if tuple(labels.values()) in self._all or not {"parameter", "metric"} & set(query.versus):
            return self._all.get(tuple(labels.values()))
        labels |= {key: "" for key in ("detail", "item", "index", "band") if key not in query.versus}
        averages = [labels["average"]] if "average" in query.versus else ["", *AVERAGES]
        found: list[Finding] = []
        for group in (labels["group"], labels["group"] if "group" in (*query.versus, *self.factors) else ""):
            keys = (tuple((labels | {"average": average, "group": group}).values()) for average in averages)
            found = found or [self._all[key] for key in keys if key in self._all]
        if len(found) > 1:
            raise InputError(f"the run averages {labels['metric']} in several ways. Name an average under versus.")
        return found[0] if found else None

    def _paired(self, first: Finding, query: Query) -> tuple[Finding, Finding]:
        second = self._other_side(first, query)
        assert second is not None
        ours, theirs = self.source(first.labels), self.source(second.labels)
        same_data = ours.cell.data == theirs.cell.data
        metric = str(first.labels["metric"])
        if is_likelihood(metric):
            collapsed = "scoring=" in str(first.labels["detail"])
            if not same_data or not (collapsed or ours.coding == theirs.coding):
                return first.blanked("likelihoods compare only within one coding of the same data"), second
        if not same_data or (metric in METRICS and METRICS[metric].counts_failures):
            return first, second
        common = np.intersect1d(ours.converged, theirs.converged)
        if not len(common) and not first.blank:
            return first.blanked("in no replication did both fits converge"), second
        return self._within(first, common), self._within(second, common)

    def _within(self, finding: Finding, replications: Ints) -> Finding:
        """Compute a result again from some of its replications."""
        source = self.source(finding.labels)
        if finding.blank or np.isin(source.used, replications).all():
            return finding
        key = (source, replications.tobytes())
        if key not in self._narrowed:
            outcomes = read_cell(self.folder, self.manifest, source.cell, self.summariser.tables)
            outcomes = [outcome.within(replications) for outcome in outcomes]
            narrowed = next(outcome for outcome in outcomes if outcome.fit.label == finding.labels["fit"])
            self._narrowed[key] = self.of_fit(source.cell, narrowed, outcomes)
        lost = finding.blanked("it has no value in the replications in which both fits converged")
        return self._narrowed[key].get(tuple(finding.labels.values()), lost)


def is_likelihood(metric: Scalar) -> bool:
    return metric in METRICS and METRICS[metric].is_likelihood


def _source(cell: StoredCell, outcome: Outcome) -> Source:
    numbers, hashes = (outcome.records.scalars[key] for key in ("replication", "data_hash"))
    known = dict(zip(numbers[hashes != 0].tolist(), hashes[hashes != 0].tolist(), strict=True))
    return Source(cell, outcome.fit.coding, numbers[outcome.used], numbers[outcome.converged], known)


def group_by(findings: Iterable[Finding], keys: Sequence[str]) -> dict[Key, list[Finding]]:
    groups: dict[Key, list[Finding]] = {}
    for finding in findings:
        groups.setdefault(tuple(finding.labels[key] for key in keys), []).append(finding)
    return groups


def varying(findings: Sequence[Finding], keys: Iterable[str]) -> list[str]:
    return [key for key in keys if len({finding.labels.get(key) for finding in findings}) > 1]


def at_breakdown(findings: list[Finding], shown: Iterable[str]) -> list[Finding]:
    """Keep the results by item, band or group if those are shown, and otherwise any overall ones in their place."""
    shown = set(shown)
    for key in ("item", "band"):
        preferred = [finding for finding in findings if (finding.labels[key] != "") == (key in shown)]
        offered = {finding.labels["metric"] for finding in preferred}
        kept = set(preferred)
        findings = [
            f for f in findings if f in kept or (key not in shown and f.labels["metric"] not in offered)
        ] or findings
    if "group" in shown:
        # An item that is equal in all groups has only an overall result.
        return [f for f in findings if f.labels["group"] != "" or f.labels["item"] != ""] or findings
    present = {tuple(finding.labels.values()) for finding in findings}
    return [f for f in findings if f.labels["group"] == "" or tuple((f.labels | {"group": ""}).values()) not in present]
