"""Plain tables for a terminal."""

import math
from collections.abc import Sequence
from typing import Any

import pandas as pd

from simstudy.metrics.recovery import RECOVERY

MOST_ROWS = 120


def text_table(header: Sequence[str], rows: Sequence[Sequence[str]], labels: int) -> str:
    """Align the first `labels` columns to the left, and the others to the right."""
    widths = [max(map(len, column)) for column in zip(header, *rows, strict=True)]
    lines = [
        "  ".join(
            cell.ljust(width) if column < labels else cell.rjust(width)
            for column, (cell, width) in enumerate(zip(row, widths, strict=True))
        ).rstrip()
        for row in (header, ["-" * width for width in widths], *rows)
    ]
    return "\n".join(lines)


def cell_text(value: Any, digits: int = 3) -> str:
    if pd.isna(value):
        return ""
    return f"{value:z.{digits}f}" if isinstance(value, float) else str(value)


def frame_text(frame: pd.DataFrame, labels: int) -> str:
    rows = [
        [_label(value) if column < labels else cell_text(value) for column, value in enumerate(row)]
        for row in frame.itertuples(index=False)
    ]
    return text_table([str(name) for name in frame.columns], rows, labels)


def with_error(value: float, mcse: float) -> str:
    digits = 1 if abs(value) >= 1000 else 3
    if 0 < mcse < 0.0005:
        digits = min(6, math.ceil(-math.log10(mcse)))
    return cell_text(value, digits) + ("" if math.isnan(mcse) else f" ({mcse:.{digits}f})")


def summary_text(summary: pd.DataFrame, factors: list[str]) -> str:
    """Lay a summary out with a column for each metric: parameters first, then whole fits."""
    defined = summary[summary["value"].notna()]
    of_parameters = defined["parameter"] != ""
    sections = [_section(rows, factors) for rows in (defined[of_parameters], defined[~of_parameters]) if len(rows)]
    notes = ["Monte Carlo errors are in brackets. used: replications counted; dropped: runaway estimates left out."]
    blank = summary[summary["value"].isna()]
    for (fit, note), rows in blank.groupby(["fit", "note"], sort=False):
        names = ", ".join(filter(None, rows["parameter"].unique()))
        notes.append(f"Blank for {fit}: {', '.join(rows['metric'].unique())}{' of ' * bool(names)}{names}; {note}.")
    return "\n\n".join([*sections, "\n".join(notes)])


def _section(rows: pd.DataFrame, factors: list[str]) -> str:
    details = [name for name in ("parameter", "item", "index", "band") if name in rows]
    keys = [*factors, "fit", *(name for name in details if any(map(_label, rows[name])))]
    lines: dict[tuple[str, ...], dict[str, str]] = {}
    counts: dict[tuple[str, ...], list[tuple[int, int, int]]] = {}
    titles: dict[str, None] = {}
    for row in rows.to_dict("records"):
        key = tuple(_label(row[name]) for name in keys)
        usual = row["metric"] not in RECOVERY or row["average"] == RECOVERY[row["metric"]].average
        title = " ".join(filter(None, [row["metric"], "" if usual else row["average"], row.get("detail")]))
        titles[title] = None
        lines.setdefault(key, {})[title] = with_error(row["value"], row["mcse"])
        counts.setdefault(key, []).append((row["n_used"], row["n_attempted"], row["n_dropped"]))
    body = []
    for key, cells in list(lines.items())[:MOST_ROWS]:
        used, attempted, dropped = zip(*counts[key], strict=True)
        body.append([*key, *(cells.get(t, "") for t in titles), f"{min(used)}/{max(attempted)}", str(max(dropped))])
    more = f"\n... and {len(lines) - MOST_ROWS:,} more rows in summary.csv" if len(lines) > MOST_ROWS else ""
    return text_table([*keys, *titles, "used", "dropped"], body, len(keys)) + more


def _label(value: Any) -> str:
    return "" if pd.isna(value) else f"{value:g}" if isinstance(value, float) else str(value)
