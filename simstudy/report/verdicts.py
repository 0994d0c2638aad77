"""A check's verdicts for people to read."""

from collections.abc import Sequence
from typing import Any

import pandas as pd

from simstudy.aggregate.verdict import MANY_ERRORS, OTHER_DATA, Statement, Verdict
from simstudy.report.terminal import text_table

HEADER = ("Result", "Reference", "This run", "Difference", "Tolerance", "Verdict", "Remark")
MOST_LISTED = 40
PLURALS = {
    Statement.POINT: "Point values",
    Statement.RANGE: "Ranges",
    Statement.BOUND: "Bounds",
    Statement.TRIVIAL_RATE: "Rates of 0 or 1",
}


def tally(verdicts: pd.DataFrame) -> str:
    return " ".join(_tally_sentences(verdicts))


def _tally_sentences(verdicts: pd.DataFrame) -> list[str]:
    paired = int(verdicts["paired"].sum())
    of_them = f", {paired:,} of them paired" if paired else ""
    sentences = [f"{len(verdicts):,} comparisons{of_them}: {_counts(verdicts)}."]
    checked = verdicts[verdicts["verdict"] != Verdict.NOT_CHECKED]
    for statement, plural in PLURALS.items():
        if len(rows := checked[checked["statement"] == statement]):
            sentences.append(f"{plural}: {_counts(rows)}.")
    if len(rows := checked[checked["beyond_error"] & checked["verdict"].isin([Verdict.PASS, Verdict.INCONCLUSIVE])]):
        sentences.append(f"Off by over {MANY_ERRORS} Monte Carlo errors, yet not shown to differ: {_counts(rows)}.")
    if unpaired := int(verdicts["remark"].str.endswith(OTHER_DATA).sum()):
        sentences.append(
            f"The baseline saw other data for {unpaired:,}, so their test is weaker. Save it again to pair them."
        )
    if ignored := verdicts.attrs.get("ignored"):
        sentences.append(f"Columns ignored as remarks: {', '.join(ignored)}.")
    return sentences


def _counts(verdicts: pd.DataFrame) -> str:
    counts = verdicts["verdict"].value_counts()
    order = (Verdict.PASS, Verdict.INCONCLUSIVE, Verdict.KNOWN, Verdict.DIFFERS, Verdict.NOT_CHECKED)
    return ", ".join(f"{counts[verdict]:,} {verdict}" for verdict in order if verdict in counts)


def verdict_rows(verdicts: pd.DataFrame, factors: Sequence[str]) -> list[list[str]]:
    """Return a row under HEADER for each verdict, the worst first."""
    ranks = {str(verdict): rank for rank, verdict in enumerate(Verdict)}
    ordered = verdicts.sort_values("verdict", key=lambda column: column.map(ranks), kind="stable")
    return [
        [
            _subject(row, factors),
            _reference(row),
            _with_error(row["value"], row["mcse"]),
            _with_error(row["difference"], row["difference_mcse"]),
            _number(row["tolerance"], 2),
            row["verdict"],
            _remark(row),
        ]
        for row in ordered.to_dict("records")
    ]


def verdicts_text(verdicts: pd.DataFrame, factors: Sequence[str]) -> str:
    """List all that did not pass. Only a long list of inconclusive rows is cut short."""
    inconclusive = verdicts["verdict"] == Verdict.INCONCLUSIVE
    hidden = inconclusive & (inconclusive.cumsum() > MOST_LISTED) & (verdicts["known"] == "") & ~verdicts["looks_gross"]
    listed = verdicts[~hidden & ((verdicts["verdict"] != Verdict.PASS) | (verdicts["known"] != ""))]
    parts = [text_table(HEADER, verdict_rows(listed, factors), len(HEADER))] if len(listed) else []
    if hidden.any():
        parts.append(f"... and {hidden.sum():,} more inconclusive rows; --out saves them all.")
    return "\n\n".join([*parts, "\n".join(_tally_sentences(verdicts))])


def _subject(row: dict[Any, Any], factors: Sequence[str]) -> str:
    what = [str(row[key]) for key in ("fit", "parameter", "metric", "detail", "band") if row.get(key, "") != ""]
    named = dict.fromkeys([*factors, "item", "index", "group", "anova", "versus", "contrast"])
    if row.get("detail") == f"versus={row.get('versus')}":
        del named["versus"]  # The detail has said it.
    where = [f"{key}={row[key]}" for key in named if row.get(key, "") != ""]
    if row["over"] == "replications":
        where.append("share of replications in range")
    elif row["cells"] > 1 and not row.get("anova") and row.get("contrast") != "correlation":
        where.append(f"{'worst' if row['over'] == 'each' else row['over']} of {row['cells']} cells")
    return f"{' '.join(what)} ({', '.join(where)})" if where else " ".join(what)


def _reference(row: dict[Any, Any]) -> str:
    low, high = _number(row["low"]), _number(row["high"])
    if pd.notna(row["reference"]) or not (low or high):
        return _number(row["reference"])
    return f"{low} to {high}" if low and high else f"at least {low}" if low else f"at most {high}"


def _remark(row: dict[Any, Any]) -> str:
    needed = f"about {row['needed']:,} replications would settle it" if pd.notna(row["needed"]) else ""
    far = ""
    if row["beyond_error"] and row["verdict"] in (Verdict.PASS, Verdict.INCONCLUSIVE):
        far = "it looks like a gross difference" if row["looks_gross"] else "beyond Monte Carlo error"
    expected = row["known"] and f"expected {_with_error(row['expected'], row['expected_mcse'])}"
    parts = [row["at"] and f"at {row['at']}", far, needed, row["remark"], expected, row["known"]]
    return "; ".join(filter(None, parts))


def _number(value: float, digits: int = 4) -> str:
    return "" if pd.isna(value) else f"{value:z.0f}" if abs(value) >= 10**digits else f"{value:z.{digits}g}"


def _with_error(value: float, error: float) -> str:
    return _number(value) + ("" if pd.isna(value) or pd.isna(error) else f" ({_number(error, 2)})")
