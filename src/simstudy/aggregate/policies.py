"""Which records and estimates count, under a study's policies for failures and runaways."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from simstudy.arrays import Bools, Ints
from simstudy.estimate.result import Status
from simstudy.metrics.monte_carlo import Summary
from simstudy.store.manifest import StoredFit
from simstudy.store.records import Records

Row = dict[str, Any]
NOT_RUN = "no fit has been run"


@dataclass(frozen=True, eq=False)
class Outcome:
    """One fit's records in one cell."""

    fit: StoredFit
    records: Records
    converged: Bools
    used: Bools
    keeps_runaways: bool

    def row(self, summary: Summary, reason: str, dropped: int = 0, **details: Any) -> Row:
        """Return a row of the summary, whose arrays follow the records. `reason` says why it is blank, if it is."""
        if not self.used.any():
            reason = "no fit converged" if len(self.records) else NOT_RUN
        return details | {
            "value": summary.value,
            "mcse": summary.mcse,
            "n_used": summary.replications,
            "n_attempted": len(self.records),
            "n_dropped": dropped,
            "note": reason if np.isnan(summary.value) else "",
            "summary": summary,
        }

    def within(self, replications: Ints) -> Self:
        """Return the outcome of only these replications."""
        kept = np.isin(self.records.scalars["replication"], replications)
        return replace(self, used=self.used & kept)


def apply_policies(fits: list[StoredFit], records: dict[str, Records], policies: dict[str, str]) -> list[Outcome]:
    own = [records[fit.series] for fit in fits]
    converged = [each.scalars["status"] == Status.CONVERGED for each in own]
    if policies["boundary"] == "fail":
        converged = [ok & (each.scalars["n_runaway"] == 0) for ok, each in zip(converged, own, strict=True)]
    used = converged
    if policies["failures"] == "keep":
        used = [ok | (each.scalars["status"] == Status.NOT_CONVERGED) for ok, each in zip(converged, own, strict=True)]
    elif policies["failures"] == "drop-all":
        used = in_common(own, converged)
    keeps_runaways = policies["boundary"] == "keep"
    return [Outcome(*parts, keeps_runaways) for parts in zip(fits, own, converged, used, strict=True)]


def in_common(records: list[Records], chosen: list[Bools]) -> list[Bools]:
    """Narrow each fit's choice of records to the replications that every fit has chosen."""
    numbers = [each.scalars["replication"] for each in records]
    votes = np.bincount(np.concatenate([own[mask] for own, mask in zip(numbers, chosen, strict=True)]))
    return [np.isin(own, np.flatnonzero(votes == len(records))) for own in numbers]
