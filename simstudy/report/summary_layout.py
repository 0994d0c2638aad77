"""A study's summary for a terminal or a notebook, with a column for each metric."""

import math
from collections.abc import Hashable, Mapping
from typing import Any, NamedTuple

import pandas as pd

from simstudy.metrics.catalogue import RECOVERY
from simstudy.metrics.intervals import needs_interval
from simstudy.report.terminal import MOST_ROWS, label_text, text_table, with_error

MARK = "*"
INTERVALS = "A rate of 0 or 1 has its 95% interval in square brackets."
Record = Mapping[Hashable, Any]


class Section(NamedTuple):
    header: list[str]
    rows: list[list[str]]
    labels: int
    """How many of the first columns say what a row is about."""
    more: str


def summary_text(summary: pd.DataFrame, factors: list[str]) -> str:
    tables = [
        "\n".join(filter(None, [text_table(section.header, section.rows, section.labels), section.more]))
        for section in summary_sections(summary, factors)
    ]
    return "\n\n".join([*tables, "\n".join(summary_notes(summary))])


def summary_sections(summary: pd.DataFrame, factors: list[str]) -> list[Section]:
    """Parameters come first, then whole fits, and then each of those by item."""
    shown = summary[summary["value"].notna() | summary["value_without_runaways"].notna()]
    of_whole_fit = shown["parameter"] == ""
    by_item = shown["item"].map(label_text) != "" if "item" in shown else pd.Series(False, shown.index)
    return [_section(rows, factors) for _, rows in shown.groupby([by_item, of_whole_fit])]


def summary_notes(summary: pd.DataFrame) -> list[str]:
    defined, blank = summary[summary["value"].notna()], summary[summary["value"].isna()]
    notes = ["Monte Carlo errors are in brackets. used: replications counted, of those run."]
    if any(map(_needs_interval, defined.to_dict("records"))):
        notes.append(INTERVALS)
    if (defined["n_used"] < defined["n_attempted"]).any():
        notes.append("A replication is left out if its fit failed or the metric is undefined in it; see `status`.")
    if summary["n_runaway"].any():
        notes.append(f"{MARK} counts runaway estimates at their bounds. The line below it leaves them out.")
    if summary["n_dropped"].any():
        notes.append("dropped: runaway estimates, or items without a test, that were left out.")
    notes += [f"Note: {note}." for note in defined["note"].unique() if note]
    for (fit, note), rows in blank.groupby(["fit", "note"], sort=False):
        names = ", ".join(filter(None, rows["parameter"].unique()))
        metrics = ", ".join(dict.fromkeys(map(_title, rows.to_dict("records"))))
        subject = f"{metrics} of {names}" if names else metrics
        notes.append(f"Blank for {fit}: {subject}; {note}.")
    return notes


def _section(rows: pd.DataFrame, factors: list[str]) -> Section:
    details = [name for name in ("parameter", "group", "item", "index", "band") if name in rows and name not in factors]
    keys = [*factors, "fit", *(name for name in details if any(map(label_text, rows[name])))]
    lines: dict[tuple[str, ...], dict[str, Record]] = {}
    titles: dict[str, None] = {}
    for row in rows.to_dict("records"):
        title = _title(row)
        titles[title] = None
        lines.setdefault(tuple(label_text(row[name]) for name in keys), {})[title] = row
    counts = [name for name, column in (("runaways", "n_runaway"), ("dropped", "n_dropped")) if rows[column].any()]
    header = [*keys, *titles, "used", *counts]
    body = []
    for labels, results in list(lines.items())[:MOST_ROWS]:
        first, *beside = _cells(results)
        body.append([*labels, *(first.get(title, "") for title in header[len(keys) :])])
        body += [[""] * len(keys) + [cells.get(title, "") for title in header[len(keys) :]] for cells in beside]
    more = f"... and {len(lines) - MOST_ROWS:,} more rows in summary.csv" if len(lines) > MOST_ROWS else ""
    return Section(header, body, len(keys), more)


def _title(row: Record) -> str:
    metric, detail = row["metric"], row.get("detail", "")
    usual = metric not in RECOVERY or "test=" in detail or row["average"] in ("", RECOVERY[metric].usual_average)
    return " ".join(filter(None, [metric, "" if usual else row["average"], detail]))


def _cells(results: dict[str, Record]) -> list[dict[str, str]]:
    """Return a line's cells by title, and those of a second line if there are runaways."""
    used, attempted, runaways, dropped = (
        max(row[count] for row in results.values()) for count in ("n_used", "n_attempted", "n_runaway", "n_dropped")
    )
    cells = {title: _value(row, used) for title, row in results.items()}
    cells |= {"used": f"{used}/{attempted}", "runaways": str(runaways), "dropped": str(dropped)}
    beside = {
        title: with_error(row["value_without_runaways"], row["mcse_without_runaways"])
        for title, row in results.items()
        if row["n_runaway"]
    }
    return [cells, beside | {"runaways": "without"}] if beside else [cells]


def _value(row: Record, most_used: int) -> str:
    text = with_error(row["value"], row["mcse"]) or "blank"
    if _needs_interval(row):
        text = with_interval(row["value"], row["ci_low"], row["ci_high"])
    if not math.isnan(row["value"]) and row["n_used"] < most_used:
        text = f"{text} n={row['n_used']}"
    return MARK + text if row["n_runaway"] else text


def _needs_interval(row: Record) -> bool:
    return needs_interval(row["mcse"], row["ci_low"], row["ci_high"])


def with_interval(value: float, low: float, high: float, digits: int = 3) -> str:
    return f"{value:z.{digits}f} [{low:z.{digits}f}, {high:z.{digits}f}]"
