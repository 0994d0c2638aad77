"""What a check's verdicts come to, taken together."""

from typing import NamedTuple

import pandas as pd

from simstudy.aggregate.verdict import Statement, Verdict
from simstudy.errors import counted


class Conclusion(NamedTuple):
    failed: bool
    text: str


def conclude(verdicts: pd.DataFrame, missing: int = 0, strict: bool = False) -> Conclusion:
    """`missing` counts the fits that the run lacks. Only a run that mostly agrees is said to pass."""
    checked = verdicts[verdicts["verdict"] != Verdict.NOT_CHECKED]
    if faults := _faults(checked, missing, strict):
        return Conclusion(True, " ".join([*faults, "The check fails."]))
    agrees = checked["verdict"] == Verdict.PASS
    known = int((checked["verdict"] == Verdict.KNOWN).sum())
    apart = f", apart from {counted(known, 'known difference')}" if known else ""
    for noun, rows in (("point value", agrees[checked["statement"] == Statement.POINT]), ("comparison", agrees)):
        if len(rows) and rows.mean() <= 0.5:
            shown = f"agreement is shown for {rows.sum():,} of {counted(len(rows), noun)}"
            return Conclusion(False, f"The check is inconclusive: nothing is shown to differ{apart}, but {shown}.")
    return Conclusion(False, f"The check passes{apart}.")


def _faults(checked: pd.DataFrame, missing: int, strict: bool) -> list[str]:
    differing = int((checked["verdict"] == Verdict.DIFFERS).sum())
    inconclusive = checked[checked["verdict"] == Verdict.INCONCLUSIVE]
    faults = []
    if missing:
        faults.append(f"The run is unfinished: {missing:,} fits are missing.")
    if differing:
        faults.append(f"A difference is shown in {counted(differing, 'comparison')}.")
    if checked["would_miss_gross"].mean() > 0.5:
        faults.append(
            f"The run is too small to show a gross difference in {checked['would_miss_gross'].sum():,} of "
            f"{counted(len(checked), 'comparison')}. Run more replications."
        )
    elif suspect := int(inconclusive["looks_gross"].sum()):
        faults.append(
            f"The run is too small to settle what looks like a gross difference in {counted(suspect, 'comparison')}. "
            "Run more replications."
        )
    if strict and len(inconclusive):
        faults.append(f"A strict check does not allow {counted(len(inconclusive), 'inconclusive comparison')}.")
    return faults
