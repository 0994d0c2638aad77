"""CSV files in which users' text stays text when a spreadsheet opens them."""

from pathlib import Path

import pandas as pd

from simstudy.fields import read_scalar
from simstudy.runs.store.atomic import replacing

FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r", "\0")


def as_text(value: object) -> object:
    risky = isinstance(value, str) and value.startswith(FORMULA_STARTS) and isinstance(read_scalar(value), str)
    return f"'{value}" if risky else value


def csv_text(frame: pd.DataFrame) -> str:
    texts = {name: frame[name].map(as_text) for name in frame if not pd.api.types.is_numeric_dtype(frame[name])}
    safe = frame.copy()
    for name, column in texts.items():
        safe[name] = column
    return safe.rename(columns=lambda name: str(as_text(name))).to_csv(index=False, lineterminator="\n")


def write_csv(frame: pd.DataFrame, path: Path) -> None:
    with replacing(path) as temporary:
        temporary.write_text(csv_text(frame), encoding="utf-8", newline="")
