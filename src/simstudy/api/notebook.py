"""Results as a notebook shows them."""

from html import escape

import pandas as pd

from simstudy.report.terminal import MOST_ROWS, with_error

_LABELS = ("fit", "parameter", "item", "index", "band")


def summary_html(summary: pd.DataFrame, factors: list[str]) -> str:
    """Lay a summary out with a column for each metric: parameters first, then whole fits."""
    defined = summary[summary["value"].notna()]
    tables = [_table(rows, factors) for _, rows in defined.groupby(defined["parameter"] == "")]
    notes = ["Monte Carlo errors are in brackets. used: replications counted; dropped: runaway estimates left out."]
    for (fit, note), rows in summary[summary["value"].isna()].groupby(["fit", "note"], sort=False):
        notes.append(f"Blank for {fit}: {', '.join(rows['metric'].unique())}; {note}.")
    return "".join(tables) + f"<p>{'<br>'.join(map(escape, notes))}</p>"


def _table(rows: pd.DataFrame, factors: list[str]) -> str:
    texts = rows.astype(object).where(rows.notna(), "").astype(str)
    keys = [name for name in (*factors, *_LABELS) if name in texts and (texts[name] != "").any()]
    averaged = texts["average"].where(texts.groupby("metric")["average"].transform("nunique") > 1, "")
    titles = texts["metric"] + " " + averaged + " " + texts.get("detail", "")
    cells = [with_error(*pair) for pair in zip(rows["value"], rows["mcse"], strict=True)]
    lines = [texts[key] for key in keys]
    shown = pd.Series(cells, rows.index).groupby([*lines, titles.rename(None)], sort=False).first().unstack(sort=False)
    counts = rows.groupby(lines, sort=False).agg(used=("n_used", "min"), dropped=("n_dropped", "max"))
    return shown.reindex(counts.index).join(counts).to_html(na_rep="", max_rows=MOST_ROWS)
