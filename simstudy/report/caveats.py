"""Marks on tables and figures whose run is unfinished or superseded."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import pandas as pd

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def with_caveats(frame: pd.DataFrame, caveats: Sequence[str]) -> pd.DataFrame:
    """Put them in every row's `note`, since a CSV file has no other place that survives sorting and filtering."""
    if not caveats:
        return frame
    said = " ".join(caveats)
    notes = frame["note"].fillna("") if "note" in frame else [""] * len(frame)
    return frame.assign(note=[note if said in note else f"{said} {note}".strip() for note in notes])


def stamp(figure: Figure, caveats: Sequence[str]) -> Figure:
    if caveats:
        figure.text(0.5, 0.5, "\n".join(caveats), ha="center", va="center", color="#B00020", alpha=0.6, wrap=True)
    return figure
