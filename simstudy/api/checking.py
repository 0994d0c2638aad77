"""Check a run against a published table or a baseline."""

from __future__ import annotations

import math
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

import pandas as pd

from simstudy.aggregate.baseline import baseline_frame
from simstudy.aggregate.check import check_frame
from simstudy.aggregate.conclusion import conclude
from simstudy.aggregate.reference_columns import PAIRED
from simstudy.aggregate.study_findings import StudyFindings
from simstudy.api.analysis import Run, findings_of
from simstudy.errors import InputError
from simstudy.fields import Field
from simstudy.files.table import read_table
from simstudy.report.csv_file import write_csv
from simstudy.report.verdicts import tally, verdicts_text

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, eq=False, repr=False)
class Check:
    """What `check` found, with a row of `verdicts` for each number. It is true unless it failed."""

    verdicts: pd.DataFrame
    factors: list[str]
    missing: int
    """The fits that the run still lacks."""
    strict: bool

    @property
    def passed(self) -> bool:
        """Whether nothing failed the check. `conclusion` says whether agreement was shown too."""
        return not conclude(self.verdicts, self.missing, self.strict).failed

    @property
    def conclusion(self) -> str:
        """The closing line: that the check passes, is inconclusive or fails, and why."""
        return conclude(self.verdicts, self.missing, self.strict).text

    @property
    def tally(self) -> str:
        """How many comparisons got each verdict."""
        return tally(self.verdicts)

    def __bool__(self) -> bool:
        return self.passed

    def __repr__(self) -> str:
        return f"{verdicts_text(self.verdicts, self.factors)}\n{self.conclusion}"

    def save(self, path: str | PathLike[str]) -> None:
        """Write the verdicts as CSV. Only an earlier file of verdicts is replaced."""
        _require_replaceable(Path(path), "verdict", "a check's verdicts")
        write_csv(self.verdicts, Path(path))

    def figure(self) -> Figure:
        """Draw the published values against the reproduced ones."""
        from simstudy.report.check_figure import published

        return published(self.verdicts)[0]


def check(results: Run, against: str | PathLike[str], *, strict: bool = False, tolerance: float | None = None) -> Check:
    """Compare a run with a published table, a summary or a baseline. In a test: `assert result, result`.

    `strict` fails inconclusive rows too. `tolerance` replaces the default for rows that state none.

    >>> simstudy.save_baseline("results/recovery", "before.csv")
    >>> simstudy.check("results/recovery", against="before.csv").passed
    True
    """
    allowed = math.nan if tolerance is None else Field.of(tolerance, "tolerance").number(0)
    findings = _current_findings(results)
    return Check(check_frame(findings, Path(against), allowed), findings.factors, findings.missing, strict)


def save_baseline(results: Run, path: str | PathLike[str]) -> None:
    """Save a finished run for `check`, which then compares a run on the same data by paired differences.

    >>> simstudy.save_baseline("results/recovery", "baseline.csv")
    """
    findings = _current_findings(results)
    if findings.missing:
        raise InputError(f"{findings.folder} lacks {findings.missing:,} fits. Finish the run before saving a baseline.")
    _require_replaceable(Path(path), PAIRED[0], "a baseline")
    write_csv(baseline_frame(findings), Path(path))


def _current_findings(results: Run) -> StudyFindings:
    findings = findings_of(results)
    if findings.manifest.superseded:
        raise InputError(f"{findings.folder} holds superseded results. Finish the run that replaces them first.")
    return findings


def _require_replaceable(path: Path, column: str, what: str) -> None:
    if path.exists() and column not in read_table(path, column="metric").names:
        raise InputError(f"{path} exists and is not {what}, so it is left alone. Choose another name.")
