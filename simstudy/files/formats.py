"""Excel, SPSS and Parquet files as DataFrames."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from simstudy.errors import InputError, listing, suggest
from simstudy.files.text import check_size

if TYPE_CHECKING:
    import pandas as pd

MOST_BYTES = 500_000_000
WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
SPSS = (".sav", ".zsav")
PARQUET = (".parquet", ".pq")


def read_sheet(path: Path, sheet: str | None) -> tuple[str, pd.DataFrame]:
    """Return what to call a sheet, and every cell of it. By default it is the only one that holds a table."""
    import pandas as pd

    with _blamed(path, "a workbook"):
        sheets = pd.read_excel(path, None, header=None, dtype=object, na_filter=False, engine="calamine")
    filled = {name: cells for name, cells in sheets.items() if not cells.empty}
    if not filled:
        raise InputError(f"{path} has no rows of data.")
    if sheet is None:
        # Notes have a single column, or a single row.
        chosen = [name for name, cells in filled.items() if ((cells != "").sum(axis=1) > 1).sum() > 1] or list(filled)
    else:
        chosen = [name for name in filled if name.strip().lower() == sheet.lower()]
    if not chosen:
        raise InputError(f"{path} has no sheet {sheet} with data. {suggest(str(sheet), filled)}")
    if len(chosen) > 1:
        raise InputError(
            f"{path} has the sheets {listing(chosen)}. For responses, choose one, as in sheet={chosen[0]}. "
            "Save any other table in a file of its own."
        )
    return f"{path}[{chosen[0]}]" if len(filled) > 1 else str(path), filled[chosen[0]]


def read_spss(path: Path) -> tuple[pd.DataFrame, dict[str, list[str]]]:
    """Return the cases with their declared missing values emptied, and those values for each variable."""
    import pyreadstat

    with _blamed(path, "an SPSS file"):
        frame, about = pyreadstat.read_sav(str(path), user_missing=True)
    declared: dict[str, list[str]] = {}
    for name, ranges in about.missing_ranges.items():
        for low, high in map(_ends, ranges):
            frame[name] = frame[name].mask(frame[name].between(low, high))
            declared.setdefault(name, []).append(" to ".join(dict.fromkeys(map(cell_word, (low, high)))))
    return frame, declared


def _ends(missing: Any) -> tuple[Any, Any]:
    return missing["lo"], missing["hi"]


def read_parquet(path: Path) -> pd.DataFrame:
    import pandas as pd

    with _blamed(path, "a Parquet file"):
        return pd.read_parquet(path)


def cell_word(value: object) -> str:
    """Return a cell as it would be typed, so that the number 1.0 is the code 1."""
    return str(value).strip() if isinstance(value, str) else str(value).removesuffix(".0")


@contextmanager
def _blamed(path: Path, kind: str) -> Iterator[None]:
    check_size(path, MOST_BYTES)
    try:
        yield
    except ImportError:
        raise
    except Exception as error:  # Each library has its own errors for a damaged file.
        raise InputError(f"{path} cannot be read as {kind}: {str(error).rstrip('.')}. Save it again.") from None
