"""Which records and estimates count, under a study's policies for failures and runaways."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from simstudy.arrays import Bools, Floats, Ints
from simstudy.estimate.result import Status
from simstudy.metrics.intervals import Scale, interval
from simstudy.metrics.monte_carlo import UNDEFINED, Summary
from simstudy.runs.store.manifest import StoredFit
from simstudy.runs.store.records import Records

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

    def row(self, summary: Summary, reason: str, scale: Scale = Scale.ANY, **details: Any) -> Row:
        """Return a row of the summary, whose arrays follow the records. `reason` says why it is blank, if it is."""
        if not self.used.any():
            reason = "no fit converged" if len(self.records) else NOT_RUN
        count = summary.replications
        low, high = interval(scale, summary.value, summary.mcse, summary.shares, count, count - 1)
        return {
            "value": summary.value,
            "mcse": summary.mcse,
            "n_used": count,
            "n_attempted": len(self.records),
            "n_dropped": 0,
            "n_runaway": 0,
            "value_without_runaways": np.nan,
            "mcse_without_runaways": np.nan,
            "ci_low": low,
            "ci_high": high,
            "note": reason if np.isnan(summary.value) else "",
            "summary": summary,
            "scale": scale,
        } | details

    def row_with_runaways(
        self, summarise: Callable[[bool], Summary], runaways: int, reason: str, scale: Scale, **details: Any
    ) -> Row:
        """Return a row under the policy for runaways. `summarise` is told whether they count."""
        if not runaways or not self.keeps_runaways:
            return self.row(summarise(False), reason, scale, n_dropped=runaways, **details)
        without = summarise(False)
        beside = {"value_without_runaways": without.value, "mcse_without_runaways": without.mcse, "without": without}
        return self.row(summarise(True), reason, scale, n_runaway=runaways, **beside, **details)

    def blank(self, reason: str, **details: Any) -> Row:
        return self.row(UNDEFINED, reason, **details)

    def stored(self, name: str) -> tuple[Floats, Ints, Ints]:
        """Return the values of a statistic in the records that are used, with their records and items."""
        table = self.records.nested("statistics")
        chosen = table.equals("name", name) & self.used[table.record]
        return table["value"][chosen], table.record[chosen], table["item"][chosen]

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
