"""Plain tables for a terminal."""

import math
from collections.abc import Sequence
from typing import Any

import pandas as pd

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
        [label_text(value) if column < labels else cell_text(value) for column, value in enumerate(row)]
        for row in frame.itertuples(index=False)
    ]
    return text_table([str(name) for name in frame.columns], rows, labels)


def with_error(value: float, mcse: float) -> str:
    digits = 1 if abs(value) >= 1000 else 3
    if 0 < mcse < 0.0005:
        digits = min(6, math.ceil(-math.log10(mcse)))
    return cell_text(value, digits) + ("" if math.isnan(mcse) else f" ({mcse:.{digits}f})")


def label_text(value: Any) -> str:
    return "" if pd.isna(value) else f"{value:g}" if isinstance(value, float) else str(value)
