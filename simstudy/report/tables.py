"""Results laid out in rows and columns."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import groupby

import pandas as pd

from simstudy.aggregate.finding import Finding
from simstudy.aggregate.study_findings import Key, StudyFindings, at_breakdown, varying
from simstudy.fields import Scalar
from simstudy.report import formats, wording
from simstudy.report.caveats import with_caveats
from simstudy.report.csv_file import csv_text
from simstudy.report.formats import Grid
from simstudy.report.summary_layout import INTERVALS, MARK, with_interval
from simstudy.spec.presentation import TableSpec
from simstudy.spec.query import IDENTITY

MOST_DEFAULT_COLUMNS = 7
MARKED = f"{MARK} counts runaway estimates at their bounds. The value after the slash leaves them out."


@dataclass(frozen=True, eq=False, repr=False)
class Table:
    """What `table` returns. `print` shows it as plain text, and a notebook as a table."""

    spec: TableSpec
    caption: str
    notes: list[str]
    row_keys: list[str]
    column_keys: list[str]
    rows: list[Key]
    columns: list[Key]
    entries: dict[tuple[Key, Key], Finding]
    caveats: Sequence[str] = ()

    def frame(self) -> pd.DataFrame:
        """Return the values unrounded, each column followed by its Monte Carlo errors and any without runaways."""
        suffixes = {"value": "", "mcse": " mcse"} if self.spec.errors else {"value": ""}
        headers, columns = list(self.row_keys), [[row[k] for row in self.rows] for k in range(len(self.row_keys))]
        for column in self.columns:
            name = " ".join(filter(None, map(_plain, self.column_keys, column))) or "value"
            entries = [self.entries.get((row, column)) for row in self.rows]
            without = [entry and entry.without_runaways for entry in entries]
            shown = {name: entries, f"{name} without runaways": without} if any(without) else {name: entries}
            for title, results in shown.items():
                headers += [title + suffix for suffix in suffixes.values()]
                columns += [[getattr(result, field, math.nan) for result in results] for field in suffixes]
        return with_caveats(pd.DataFrame(list(zip(*columns, strict=True)), columns=headers), self.caveats)

    def csv(self) -> str:
        """Return the unrounded values as the text of a CSV file."""
        return csv_text(self.frame())

    def markdown(self) -> str:
        """Return it as Markdown."""
        return formats.markdown(self.grid())

    def latex(self) -> str:
        """Return it as LaTeX, for the packages booktabs, graphicx and longtable."""
        return formats.latex(self.grid())

    def __repr__(self) -> str:
        return formats.plain(self.grid())

    def _repr_html_(self) -> str:
        return formats.html(self.grid())

    def grid(self) -> Grid:
        header = [
            [
                (wording.column_heading(key, labels[-1]), len(list(run)))
                for labels, run in groupby(column[: depth + 1] for column in self.columns)
            ]
            for depth, key in enumerate(self.column_keys)
        ]
        return Grid(
            self.spec.name,
            self.caption,
            [wording.key_name(key) for key in self.row_keys],
            header or [[("Value", 1)] * len(self.columns)],
            [list(map(wording.label_text, self.row_keys, row)) for row in self.rows],
            [[self._entry(self.entries.get((row, column))) for column in self.columns] for row in self.rows],
            self.notes,
        )

    def _entry(self, finding: Finding | None) -> str:
        if finding is None:
            return ""
        if finding.without_runaways is None:
            return self._value(finding)
        return f"{self._value(finding) or 'blank'}{MARK} / {self._value(finding.without_runaways) or 'blank'}"

    def _value(self, finding: Finding) -> str:
        if finding.blank:
            return ""
        digits = self.spec.digits
        text = f"{finding.value:z.{digits}f}"
        if not self.spec.errors or math.isnan(finding.mcse):
            return text
        if finding.needs_interval:
            return with_interval(finding.value, finding.ci_low, finding.ci_high, digits)
        if 0 < finding.mcse < 0.5 * 10**-digits:
            return f"{text} (<{10**-digits:.{digits}f})"
        return f"{text} ({finding.mcse:.{digits}f})"


def lay_out(findings: StudyFindings, spec: TableSpec) -> Table:
    placed = [*(spec.rows or ()), *(spec.columns or ())]
    chosen = at_breakdown(findings.select(spec.query), [*placed, *spec.query.where])
    factors = varying(chosen, findings.factors)
    rows = list(spec.rows) if spec.rows is not None else [name for name in factors if name not in placed]
    results = findings.margins(chosen, [*rows, *placed], spec.query)
    defined = [result for result in results if result.has_value]
    unplaced = [key for key in telling_apart(defined) if key not in (*placed, *rows)]
    columns = list(spec.columns) if spec.columns is not None else _default_columns(defined, unplaced)
    if "metric" in columns:  # A metric's settings stay with it.
        columns += [key for key in ("average", "detail") if key in unplaced and key not in columns]
    rows += [key for key in unplaced if key not in columns]
    entries = {(labels_of(result, rows), labels_of(result, columns)): result for result in defined}
    averaged = [name for name in factors if name not in (*rows, *columns)]
    notes = caveat(findings)
    if spec.errors and defined:
        notes.append("Monte Carlo errors are in brackets.")
    if spec.errors and any(result.needs_interval for result in defined):
        notes.append(INTERVALS)
    if any(result.without_runaways for result in defined):
        notes.append(MARKED)
    notes += wording.notes(results, averaged) or ["No result matches this choice."]
    return Table(
        spec,
        spec.caption or wording.title(defined or results, spec.query, findings.factors),
        notes,
        rows,
        columns,
        in_order(findings, rows, (row for row, _ in entries)),
        in_order(findings, columns, (column for _, column in entries)),
        entries,
        caveat(findings),
    )


def caveat(findings: StudyFindings) -> list[str]:
    return findings.manifest.caveats(findings.missing)


def telling_apart(results: Sequence[Finding]) -> list[str]:
    """Return the columns other than factors that these results need. A metric's only average and detail need none."""
    keys = varying(results, IDENTITY)
    for key in ("average", "detail"):
        variants = {(result.labels["metric"], result.labels[key]) for result in results}
        if (
            key in keys
            and len(variants) == len(dict(variants))
            and (key == "average" or not any(v for _, v in variants))
        ):
            keys.remove(key)
    return keys


def labels_of(result: Finding, keys: Iterable[str]) -> Key:
    return tuple(result.labels[key] for key in keys)


def in_order(findings: StudyFindings, keys: Sequence[str], labels: Iterable[Key]) -> list[Key]:
    """Sort distinct combinations of labels as the spec lists them."""
    found = list(dict.fromkeys(labels))
    orders = []
    for place, key in enumerate(keys):
        occurring: list[Scalar] = list(dict.fromkeys(combination[place] for combination in found))
        listed = [label for label in findings.vocabulary.labels.get(key, []) if label in occurring]
        if key == "group" and "" in occurring:
            listed.insert(0, "")
        numbers = all(not isinstance(label, str) for label in occurring)
        order = sorted(occurring) if numbers else dict.fromkeys([*listed, *occurring])
        orders.append({label: rank for rank, label in enumerate(order)})
    return sorted(
        found, key=lambda combination: [order[label] for order, label in zip(orders, combination, strict=True)]
    )


def _default_columns(results: Sequence[Finding], unplaced: Sequence[str]) -> list[str]:
    columns: list[str] = []
    for key in ("metric", "average", "detail", "parameter", "fit"):
        if key in unplaced and len({labels_of(r, [*columns, key]) for r in results}) <= MOST_DEFAULT_COLUMNS:
            columns.append(key)
    return columns


def _plain(key: str, label: Scalar) -> str:
    return str(label) if key in IDENTITY and key not in ("item", "index", "group") else f"{key}={label}"
