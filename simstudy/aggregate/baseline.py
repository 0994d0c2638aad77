"""A summary that also holds each replication's metrics and data hash, so that a later run can be paired with it."""

import pandas as pd

from simstudy.aggregate.reference_columns import PAIRED
from simstudy.aggregate.study_findings import StudyFindings
from simstudy.aggregate.summary import summary_frame
from simstudy.aggregate.verdict import held_digits
from simstudy.spec.query import Query

MOST_PAIRED = 5_000
"""More replications would not fit in a CSV cell."""


def baseline_frame(findings: StudyFindings) -> pd.DataFrame:
    """Time is left out, since it depends on the machine."""
    kept = [f for f in findings.select(Query()) if not f.blank and f.labels["metric"] != "time"]
    frame = summary_frame((finding.row() for finding in kept), findings.factors).drop(columns="note")
    paired = []
    for finding in kept:
        by_replication, hashes = finding.by_replication[:MOST_PAIRED], findings.source(finding.labels).hashes
        words = (f"#{hashes[number]:x}" if number in hashes else "nan" for number in range(1, len(by_replication) + 1))
        paired.append((" ".join(f"{value:.{held_digits(finding)}g}" for value in by_replication), " ".join(words)))
    return frame.join(pd.DataFrame(paired, columns=list(PAIRED)))
