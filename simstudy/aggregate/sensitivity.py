"""How a study's results move under the other policies for failures and runaways."""

import math
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from simstudy.aggregate.finding import Finding
from simstudy.aggregate.summary import Summariser
from simstudy.metrics.outcome import Outcome, apply_policies
from simstudy.runs.store.manifest import Manifest, StoredCell
from simstudy.spec.study import POLICIES


class Shift(NamedTuple):
    before: Finding
    after: Finding

    @property
    def size(self) -> float:
        """In Monte Carlo errors of the reported value, or of the other if that is a rate of 0 or 1."""
        change, error = abs(self.after.value - self.before.value), self.before.mcse or self.after.mcse
        return change / error if error > 0 and not math.isnan(change) else math.inf


@dataclass
class Sensitivity:
    """Collects, a cell at a time, the results that each other policy changes."""

    manifest: Manifest
    shifts: dict[tuple[str, str], list[Shift]] = field(init=False)

    def __post_init__(self) -> None:
        self._summariser = Summariser(self.manifest)
        others = [(key, policy) for key in ("failures", "boundary") for policy in POLICIES[key]]
        self.shifts = {(key, policy): [] for key, policy in others if policy != self.manifest.policies[key]}

    def visit(self, cell: StoredCell, outcomes: list[Outcome], findings: list[Finding]) -> None:
        records = {outcome.fit.series: outcome.records for outcome in outcomes}
        reported = {tuple(finding.labels.values()): finding for finding in findings}
        runaways = {finding.labels["fit"] for finding in findings if finding.n_dropped or finding.n_runaway}
        for (key, policy), shifts in self.shifts.items():
            others = apply_policies(cell.fits, records, self.manifest.policies | {key: policy})
            # Selection rates and agreement depend on the other fits too.
            rivals_change = any(
                not np.array_equal(a.converged, b.converged) for a, b in zip(outcomes, others, strict=True)
            )
            for before, after in zip(outcomes, others, strict=True):
                held = before.keeps_runaways != after.keeps_runaways and before.fit.label in runaways
                if held or rivals_change or not np.array_equal(before.used, after.used):
                    for row in self._summariser.rows(after, others):
                        moved = Finding.from_row(row, cell, after)
                        original = reported.get(tuple(moved.labels.values()))
                        if original and not _same(original.value, moved.value):
                            shifts.append(Shift(original, moved))


def _same(first: float, second: float) -> bool:
    return math.isclose(first, second) or (math.isnan(first) and math.isnan(second))
