"""One fit's records in one cell, and which of them count under a study's policies for failures and runaways."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Protocol, Self

import numpy as np

from simstudy.arrays import Bools, Ints
from simstudy.estimate.result import Status
from simstudy.metrics.intervals import Scale, interval
from simstudy.metrics.monte_carlo import UNDEFINED, Summary
from simstudy.metrics.record import ALL_GROUPS, Columns, Nested

Row = dict[str, Any]
NOT_RUN = "no fit has been run"


@dataclass(frozen=True)
class StoredFit:
    label: str
    series: str
    coding: str
    parameters: list[str]
    """The families that get a row when a metric names none."""
    derived: list[str]
    traits: list[str]
    keyed: list[str] = field(default_factory=list)
    """The families to which a key gives directions."""
    groups: list[str] = field(default_factory=list)
    """The names of the groups in its data, if they have any. Records hold only their numbers."""


class Records(Protocol):
    """The records of one series, one for each replication, in order."""

    scalars: Columns

    def __len__(self) -> int: ...

    def nested(self, name: str) -> Nested: ...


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

    def stored(self, key: str) -> Nested:
        """Return the values of a need in the records that are used."""
        table = self.records.nested("statistics")
        return table.take(table.equals("name", key) & table.equals("reason", "") & self.used[table.record])

    def parts(self, key: str) -> list[str]:
        """Return the parts that a need has in any record."""
        table = self.records.nested("statistics")
        codes = table["part"][table.equals("name", key) & table.equals("reason", "")]
        return [table.words["part"][code] for code in codes[np.sort(np.unique(codes, return_index=True)[1])]]

    def reason(self, key: str) -> str:
        """Return the first reason that a record gives for having no value of a need."""
        table = self.records.nested("statistics")
        codes = table["reason"][table.equals("name", key) & ~table.equals("reason", "")]
        return table.words["reason"][codes[0]] if len(codes) else ""

    def each_group(self, groups: Ints) -> Iterator[tuple[Bools, Row]]:
        """Yield the members of each group that occurs, and the label of its row."""
        for group in np.unique(groups[groups != ALL_GROUPS]).tolist() if self.fit.groups else ():
            yield groups == group, self.group_label(group)

    def group_label(self, group: int) -> Row:
        return {} if group == ALL_GROUPS else {"group": self.fit.groups[group - 1]}

    def within(self, replications: Ints) -> Self:
        """Return the outcome of only these replications."""
        kept = np.isin(self.records.scalars["replication"], replications)
        return replace(self, used=self.used & kept)


def apply_policies(fits: list[StoredFit], by_series: Mapping[str, Records], policies: dict[str, str]) -> list[Outcome]:
    records = [by_series[fit.series] for fit in fits]
    statuses = [each.scalars["status"] for each in records]
    converged = [status == Status.CONVERGED for status in statuses]
    if policies["boundary"] == "fail":
        converged = [ok & (each.scalars["n_runaway"] == 0) for ok, each in zip(converged, records, strict=True)]
    used = converged
    if policies["failures"] == "keep":
        used = [ok | (status == Status.NOT_CONVERGED) for ok, status in zip(converged, statuses, strict=True)]
    elif policies["failures"] == "drop-all":
        used = in_common(records, converged)
    keeps_runaways = policies["boundary"] == "keep"
    return [Outcome(*parts, keeps_runaways) for parts in zip(fits, records, converged, used, strict=True)]


def in_common(records: Sequence[Records], chosen: Sequence[Bools]) -> list[Bools]:
    """Narrow each fit's choice of records to the replications that every fit has chosen."""
    numbers = [each.scalars["replication"] for each in records]
    votes = np.bincount(np.concatenate([of_fit[mask] for of_fit, mask in zip(numbers, chosen, strict=True)]))
    return [np.isin(of_fit, np.flatnonzero(votes == len(records))) for of_fit in numbers]
