"""The report's tables of failures, policies, verdicts and effect sizes."""

import pandas as pd

from simstudy.aggregate.conclusion import conclude
from simstudy.aggregate.sensitivity import Sensitivity, Shift
from simstudy.aggregate.study_findings import StudyFindings
from simstudy.report import verdicts, wording
from simstudy.report.formats import Grid
from simstudy.report.tables import caveat
from simstudy.report.terminal import cell_text
from simstudy.spec.query import IDENTITY

MOST_SHIFTS = 10


def _grid(name: str, caption: str, names: list[str], labels: int, rows: list[list[str]], *notes: str) -> Grid:
    header = [[(text, 1) for text in names[labels:]]]
    return Grid(name, caption, names[:labels], header, [r[:labels] for r in rows], [r[labels:] for r in rows], [*notes])


def failures_grid(findings: StudyFindings) -> Grid:
    """List the fits of each cell that have failures or missing replications."""
    status, keys = findings.status, [*findings.factors, "fit"]
    rows = [
        [
            *(str(cell[key]) for key in keys),
            row["failures"],
            *(f"{row[key]:,}" for key in ("done", "failed", "missing")),
        ]
        for cell, row in zip(_labels(findings), status.to_dict("records"), strict=True)
        if row["failed"] or row["missing"]
    ]
    names = [*map(wording.key_name, keys), "Failures", "Done", "Failed", "Missing"]
    return _grid("failures", "Failed and missing fits by cell", names, len(keys) + 1, rows, "Other cells have none.")


def _labels(findings: StudyFindings) -> list[dict[str, object]]:
    return [{**cell.levels, "fit": fit.label} for cell in findings.manifest.cells for fit in cell.fits]


def policy_grids(findings: StudyFindings, sensitivity: Sensitivity) -> list[Grid]:
    named = {f"{key}: {policy}": shifts for (key, policy), shifts in sensitivity.shifts.items()}
    counts = [
        [name, f"{len(shifts):,}", f"{sum(shift.size > 2 for shift in shifts):,}"] for name, shifts in named.items()
    ]
    names = ["Policy", "Values that change", "By over 2 Monte Carlo errors"]
    largest = [
        [
            name,
            _subject(findings, shift),
            *(cell_text(side.value) or "blank" for side in shift),
            cell_text(shift.before.mcse),
        ]
        for name, shifts in named.items()
        for shift in sorted(shifts, key=lambda shift: -shift.size)[:MOST_SHIFTS]
    ]
    columns = ["Policy", "Result", "Reported", "Under the policy", "Monte Carlo error"]
    grids = [_grid("policies", "Results that change under another policy", names, 1, counts)]
    if largest:
        grids.append(_grid("shifts", f"The {MOST_SHIFTS} largest changes under each policy", columns, 2, largest))
    return grids


def _subject(findings: StudyFindings, shift: Shift) -> str:
    keys = ["metric", "parameter", "fit", *findings.identity[4:], *findings.factors]
    return wording.headings(keys, (shift.before.labels[key] for key in keys))


def check_grid(findings: StudyFindings, check: pd.DataFrame, against: str) -> Grid:
    rows = verdicts.verdict_rows(check, findings.factors)
    notes = [
        *caveat(findings),
        verdicts.tally(check),
        conclude(check, findings.missing).text,
        "Monte Carlo errors are in brackets.",
    ]
    return _grid("check", f"This run beside {against}", list(verdicts.HEADER), 1, rows, *notes)


def anova_grid(anova: pd.DataFrame) -> Grid:
    keys = [key for key in ("metric", *IDENTITY[3:], "parameter", "fit") if key in anova]
    keys = [key for key in keys if key == "metric" or anova[key].nunique() > 1]
    if "average" in keys and anova.groupby("metric")["average"].nunique().max() == 1:
        keys.remove("average")
    terms = sorted(anova["effect"].unique(), key=lambda term: term.count(" x "))
    rows: dict[tuple[str, ...], dict[str, str]] = {}
    for row in anova.to_dict("records"):
        labels = tuple(wording.label_text(key, row[key]) for key in keys)
        rows.setdefault(labels, {})[row["effect"]] = f"{row['partial_eta_squared']:.3f} ({row['mcse']:.3f})"
    firsts = [list(dict.fromkeys(labels[place] for labels in rows)) for place in range(len(keys))]
    ordered = sorted(rows, key=lambda labels: [order.index(label) for order, label in zip(firsts, labels, strict=True)])
    return _grid(
        "anova",
        "Partial eta squared of the design factors",
        [*map(wording.key_name, keys), *(term.replace(" x ", " \N{MULTIPLICATION SIGN} ") for term in terms)],
        len(keys),
        [[*labels, *(rows[labels].get(term, "") for term in terms)] for labels in ordered],
        "Each data set is one observation. Sums of squares are of Type II; the error is the variation within cells.",
        "Monte Carlo errors are in brackets.",
    )
