"""How often an information criterion prefers each fit."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from simstudy.arrays import Floats
from simstudy.metrics import monte_carlo
from simstudy.metrics.diagnostics import diagnostic
from simstudy.metrics.intervals import Scale
from simstudy.metrics.means import OfStatistic
from simstudy.metrics.metric import FitLabels, Metric, Scope
from simstudy.metrics.need import Need, Statistic
from simstudy.metrics.outcome import Outcome, Row, in_common
from simstudy.metrics.whole_fit import AIC, BIC
from simstudy.settings import setting

TIE = 1e-3


@dataclass(frozen=True, kw_only=True)
class Selection(Metric, ABC):
    """The share of replications in which a fit has the lowest criterion. Tied fits split the win."""

    counts_failures = True
    scale = Scale.RATE

    among: tuple[str, ...] = setting((), FitLabels(), "The fits that compete; by default all with the same coding.")

    @abstractmethod
    def criterion(self, outcome: Outcome) -> Floats:
        """Return its value in each record."""

    @property
    def across_codings(self) -> bool:
        return False

    def rows(self, outcome: Outcome, cell: Sequence[Outcome]) -> Iterator[Row]:
        listed = [other for other in cell if not self.among or other.fit.label in self.among]
        if outcome in listed:
            alike = [other for other in listed if self.across_codings or other.fit.coding == outcome.fit.coding]
            yield self._row(outcome, {other: self.criterion(other) for other in alike})

    def _row(self, outcome: Outcome, criteria: dict[Outcome, Floats]) -> Row:
        rivals = [other for other in criteria if not (other.converged.any() and np.isnan(criteria[other]).all())]
        if outcome not in rivals:
            return outcome.blank("this fit has no such criterion")
        if len(rivals) < 2:
            return outcome.blank("no other fit has the same coding of the data")
        common = in_common([o.records for o in rivals], [o.converged & ~np.isnan(criteria[o]) for o in rivals])
        compared = np.array([criteria[other][rows] for other, rows in zip(rivals, common, strict=True)])
        best, place = compared <= compared.min(axis=0) + TIE, rivals.index(outcome)
        wins = np.full(len(outcome.records), np.nan)
        wins[common[place]] = best[place] / best.sum(axis=0)
        return outcome.row(monte_carlo.rate(wins), "in no replication did every compared fit converge", self.scale)


@dataclass(frozen=True)
class SelectedAIC(Selection):
    name = "selected_aic"

    def criterion(self, outcome: Outcome) -> Floats:
        return AIC().of(outcome.records.scalars)


@dataclass(frozen=True)
class SelectedBIC(Selection):
    name = "selected_bic"

    def criterion(self, outcome: Outcome) -> Floats:
        return BIC().of(outcome.records.scalars)


@dataclass(frozen=True)
class SelectionByDraws(Selection, OfStatistic, ABC):
    @property
    def across_codings(self) -> bool:
        """A criterion that is collapsed to one scoring is on the same coding wherever it is defined."""
        return "scoring" in self.statistic.changed()

    def changed(self) -> dict[str, Any]:
        return self.statistic.changed() | super().changed()

    def needs(self, scope: Scope) -> Iterable[Need]:
        return [self.statistic]

    def criterion(self, outcome: Outcome) -> Floats:
        table, values = outcome.records.nested("statistics"), np.full(len(outcome.records), np.nan)
        rows = table.equals("name", self.statistic.key)
        values[table.record[rows]] = table["value"][rows]
        return values


@dataclass(frozen=True)
class SelectedWAIC(SelectionByDraws):
    name = "selected_waic"
    statistic: Statistic = field(default=diagnostic("waic"))


@dataclass(frozen=True)
class SelectedLOO(SelectionByDraws):
    name = "selected_loo"
    statistic: Statistic = field(default=diagnostic("loo"))


@dataclass(frozen=True)
class SelectedDIC(SelectionByDraws):
    name = "selected_dic"
    statistic: Statistic = field(default=diagnostic("dic"))
