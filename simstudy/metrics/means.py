"""The metrics of a `Statistic`: its mean, and for p-values the rates of rejection."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from simstudy.arrays import Bools, Floats
from simstudy.metrics import monte_carlo
from simstudy.metrics.intervals import Scale
from simstudy.metrics.metric import Metric, Scope, among, items_setting
from simstudy.metrics.monte_carlo import Summary
from simstudy.metrics.need import NULL_TRUTHS, Need, Statistic
from simstudy.metrics.outcome import Outcome, Row
from simstudy.metrics.record import ALL_GROUPS, Nested, Null
from simstudy.metrics.uncertainty import alpha_setting
from simstudy.settings import Choice, Number, Setting, setting, settings_of

REJECTION_RATES = {"rejection_rate": None, "false_positive_rate": Null.TRUE, "power": Null.FALSE}
"""Each with the null hypotheses whose tests it counts, unless it counts all."""
CRITERIA_OF_DRAWS = ("waic", "loo", "dic")
UNDECIDED = "the truth cannot tell size from power here, as after a step that changes the data; use rejection_rate"


@dataclass(frozen=True)
class OfStatistic(Metric, ABC):
    """It takes the statistic's settings as well as its own."""

    statistic: Statistic

    @property
    def settings(self) -> dict[str, Setting]:
        return settings_of(type(self)) | self.statistic.settings

    def changing(self, values: Mapping[str, Any]) -> Self:
        theirs = {each.attribute for each in self.statistic.settings.values()}
        statistic = self.statistic.changing({key: value for key, value in values.items() if key in theirs})
        return replace(self, statistic=statistic, **{key: value for key, value in values.items() if key not in theirs})


@dataclass(frozen=True)
class Averaged(OfStatistic, ABC):
    """Values are averaged within each replication, and then over replications."""

    by: str | None = setting(None, Choice(("item",)), "A row for each `item`.")
    items: tuple[int, ...] = items_setting()

    @property
    @abstractmethod
    def scale(self) -> Scale: ...

    @abstractmethod
    def outcomes(self, values: Floats) -> Floats:
        """Return what is averaged."""

    def counted(self, table: Nested) -> tuple[Bools, str]:
        """Return the values that count, and any reason to leave the row blank."""
        return np.ones(len(table.record), bool), ""

    def dropped(self, values: Floats) -> int:
        return 0

    @property
    def measured(self) -> Statistic:
        return self.statistic.divided(self.by)

    @property
    def settings(self) -> dict[str, Setting]:
        settings, dividers = dict(super().settings), self.statistic.dividers
        settings["by"] = replace(settings["by"], kind=Choice(dividers))
        offered = {"by": bool(dividers), "items": "item" in dividers}
        return {key: each for key, each in settings.items() if offered.get(key, True)}

    @property
    def names_parts(self) -> bool:
        return self.measured.over in ("traits", "parts")

    def needs(self, scope: Scope) -> Iterable[Need]:
        return [] if self.statistic.always_stored else [self.measured]

    def rows(self, outcome: Outcome, cell: Sequence[Outcome]) -> Iterator[Row]:
        if not self.statistic.has_rows(outcome.fit.label):
            return
        key = self.measured.key
        table, reason = outcome.stored(key), outcome.reason(key) or self.statistic.why_blank
        picked = among(table["item"], self.items)
        if self.statistic.over == "pairs":
            picked &= among(table["index"], self.items)
        if len(picked) and not picked.any():
            reason = "it has no value for these items"
        table = table.take(picked)
        for part in outcome.parts(key) or [""]:
            of_part = table.take(table.equals("part", part))
            for members, group in _groups(outcome, of_part):
                for row in self._rows(outcome, of_part.take(members), reason):
                    yield row | group | {"parameter": part, "average": "by-replication"}

    def _rows(self, outcome: Outcome, table: Nested, reason: str) -> Iterator[Row]:
        counted, objection = self.counted(table)
        if objection:
            yield outcome.blank(objection)
            return
        table = table.take(counted)
        labels = table[self.by][~np.isnan(table["value"])] if self.by in ("item", "index") else np.empty(0, int)
        if not (labels > 0).any():
            yield self._row(outcome, table, reason)
            return
        assert self.by
        for label in np.unique(labels).tolist():
            yield self._row(outcome, table.take(table[self.by] == label), reason) | {self.by: label}

    def _row(self, outcome: Outcome, table: Nested, reason: str) -> Row:
        def summary(with_runaways: bool) -> Summary:
            values = table["value"]
            if not with_runaways:
                values = np.where(table["runaways"] > 0, table["without_runaways"], values)
            return monte_carlo.mean_within(np.where(np.isnan(values), np.nan, self.outcomes(values)), table.record)

        row = outcome.row_with_runaways(summary, int(table["runaways"].sum()), reason, self.scale)
        return row | {"n_dropped": row["n_dropped"] + self.dropped(table["value"])}


def _groups(outcome: Outcome, table: Nested) -> list[tuple[Bools, Row]]:
    """Each group has a row. Several are also pooled, unless the statistic has its own values for all of them."""
    by_group, overall = list(outcome.each_group(table["group"])), table["group"] == ALL_GROUPS
    if overall.any() or not by_group:
        return [(overall, {}), *by_group]
    return by_group if len(by_group) == 1 else [(~overall, {}), *by_group]


@dataclass(frozen=True)
class Mean(Averaged):
    above: float | None = setting(None, Number(), "Gives the share of values above this, in place of their mean.")

    @property
    def name(self) -> str:
        return self.statistic.name

    @property
    def scale(self) -> Scale:
        return self.statistic.scale if self.above is None else Scale.RATE

    @property
    def is_likelihood(self) -> bool:
        return self.name in CRITERIA_OF_DRAWS

    def changed(self) -> dict[str, Any]:
        return super().changed() | self.statistic.changed()

    def outcomes(self, values: Floats) -> Floats:
        return values if self.above is None else (values > self.above).astype(float)


@dataclass(frozen=True)
class Rejections(Averaged):
    """The share of a test's p-values that lie below alpha."""

    rate: str = "rejection_rate"
    """One of REJECTION_RATES."""
    alpha: float = alpha_setting()

    @property
    def name(self) -> str:
        return self.rate

    @property
    def scale(self) -> Scale:
        return Scale.RATE

    @property
    def test(self) -> str:
        return self.statistic.name.removesuffix("_p")

    @property
    def test_settings(self) -> dict[str, Any]:
        return {"test": self.test, "alpha": self.alpha}

    @property
    def wanted_null(self) -> Null | None:
        """What a user's p-value tests is not known, so all of those count."""
        return REJECTION_RATES[self.rate] if self.statistic.name.endswith("_p") else None

    def changed(self) -> dict[str, Any]:
        return super().changed() | {"test": self.test} | self.statistic.changed()

    def needs(self, scope: Scope) -> Iterable[Need]:
        return super().needs(scope) if self.wanted_null is None else [self.measured, NULL_TRUTHS]

    def outcomes(self, values: Floats) -> Floats:
        return (values < self.alpha).astype(float)

    def counted(self, table: Nested) -> tuple[Bools, str]:
        nulls = table["null"]
        if self.wanted_null is None or (nulls == Null.NOT_ASKED).all():
            return super().counted(table)
        wanted = nulls == self.wanted_null
        if (nulls == Null.UNKNOWN).any():
            return wanted, UNDECIDED
        other = "false" if self.wanted_null == Null.TRUE else "true"
        return wanted, "" if wanted.any() else f"the null hypothesis of every test is {other}"

    def dropped(self, values: Floats) -> int:
        """An item that could not be tested is counted, lest a rate seem to be about all of them."""
        return int(np.isnan(values).sum())
