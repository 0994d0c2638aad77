"""Metrics of what users' functions return."""

from abc import ABC
from collections.abc import Iterable, Iterator, Sequence
from copy import deepcopy
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from simstudy.arrays import Floats
from simstudy.metrics.estimates import STANDARD_ERRORS
from simstudy.metrics.intervals import Scale
from simstudy.metrics.means import Averaged
from simstudy.metrics.metric import Scope
from simstudy.metrics.need import Need, Statistic, Values
from simstudy.metrics.record import Columns, Flag, column_of, join_rows, repeated
from simstudy.metrics.reduction import statistic_rows
from simstudy.metrics.trial import Trial
from simstudy.model.bound import Labels, by_name
from simstudy.plugins.code import Call, Code
from simstudy.plugins.metric import call_metric, paired_estimates, split_p_values
from simstudy.plugins.plain_study import PlainSample
from simstudy.plugins.returned import Returned, with_nan


@dataclass(frozen=True)
class OfFunction(Statistic, ABC):
    """Each name that the function returns is a part, and an array has a row for each item."""

    over = "parts"
    dividers = ("item",)

    def rows(self, returned: Returned) -> list[Columns]:
        return [statistic_rows(self, values) for values in _as_values(returned)]


@dataclass(frozen=True)
class ReturnedNumbers(OfFunction):
    """What a user's estimator returns is always stored, so that no metric needs it."""

    name = "mean"
    always_stored = True
    why_blank = "no function returned other numbers"


@dataclass(frozen=True)
class ReturnedPValues(OfFunction):
    name = "p"
    always_stored = True
    why_blank = "no function returned a p-value"


@dataclass(frozen=True)
class UsersStatistic(OfFunction):
    name = "function"
    why_blank = "the function returned no number"

    digest: str = ""
    """Of the function's code and settings."""
    call: Call | None = field(default=None, compare=False)
    """A manifest does not hold it, since opening results runs no code."""

    @property
    def codes(self) -> tuple[Code, ...]:
        return (self.call.code,) if self.call else ()

    @property
    def needs_spec(self) -> bool:
        return True

    def measure(self, trial: Trial) -> Iterable[Values]:
        """Give the function each parameter with a row for each item, and each trait with one for each person."""
        if not self.call:
            return ()
        scores, responses = trial.scores, trial.data.responses

        def of_items(column: str) -> dict[str, Floats]:
            return _by_parameter(trial.estimates_table, column, responses.shape[1])

        def of_persons(array: Any) -> dict[str, Any]:
            return dict(zip(trial.traits, array.T.copy(), strict=True))

        def runaways() -> dict[str, Any]:
            flagged = {name: flags == Flag.RUNAWAY for name, flags in of_items("flag").items()}
            return flagged | of_persons(scores.runaway)

        offered = {
            "truth": lambda: of_items("true") | deepcopy(trial.truth.traits),
            "errors": lambda: of_items("se") | of_persons(scores.se),
            "runaway": runaways,
            "responses": lambda: with_nan(responses),
            "data": lambda: with_nan(responses),
        }
        return _as_values(call_metric(self.call, of_items("estimate") | of_persons(scores.estimate), offered))


@dataclass(frozen=True)
class UsersMetric(Averaged):
    statistic: UsersStatistic
    label: str = ""
    arguments: str = ""
    """The function's settings, spelt out."""
    scale = Scale.ANY

    @property
    def name(self) -> str:
        return self.label

    @property
    def detail(self) -> str:
        return " ".join(filter(None, [self.arguments, super().detail]))

    def stored(self) -> dict[str, Any]:
        stored = super().stored() | {"function": self.statistic.digest}
        return stored | {"settings": self.arguments} if self.arguments else stored

    def needs(self, scope: Scope) -> Iterable[Need]:
        call = self.statistic.call
        return [self.statistic, STANDARD_ERRORS] if call and call.asks_for("errors") else [self.statistic]

    def outcomes(self, values: Floats) -> Floats:
        return values


def returned_rows(returned: Returned, code: Code) -> Columns:
    """Return the statistics of what a user's estimator returned."""
    p_values, others = split_p_values(returned, code)
    return join_rows([*ReturnedNumbers().rows(others), *ReturnedPValues().rows(p_values)])


def plain_tables(returned: Returned, sample: PlainSample, code: Code, needs: Sequence[Need]) -> dict[str, Columns]:
    """Return the tables of a record in a study with no model."""
    offered = {"truth": lambda: deepcopy(sample.truth), "data": lambda: sample.data}
    statistics = []
    for need in needs:
        if isinstance(need, UsersStatistic) and need.call:
            statistics += need.rows(call_metric(need.call, deepcopy(returned), offered))
    estimates = []
    for name, columns in paired_estimates(returned, sample.truth, code).items():
        count = len(columns["true"])
        labels = {
            "item": np.arange(1, count + 1) if sample.truth[name].ndim else np.zeros(1, int),
            "parameter": repeated(name, count),
            "flag": np.where(np.isinf(columns["estimate"]), Flag.RUNAWAY, Flag.ORDINARY),
        }
        estimates.append(columns | labels)
    return {"estimates": join_rows(estimates), "statistics": join_rows([returned_rows(returned, code), *statistics])}


def _as_values(returned: Returned) -> Iterator[Values]:
    for name, values in returned.items():
        yield Values.of_items(values, part=name) if values.ndim else Values(values, part=name)


def _by_parameter(table: Columns, column: str, items: int) -> dict[str, Floats]:
    """Of an item value that differs between groups, take the first. A population's parameter has each group's."""
    if not table:
        return {}
    keys = zip(table["item"].tolist(), table["parameter"], table["index"].tolist(), strict=True)
    firsts: dict[tuple[int, str, int], int] = {}
    rows = [row for row, key in enumerate(keys) if not key[0] or firsts.setdefault(key, row) == row]
    unused: Any = None
    labels = Labels(table["item"][rows] - 1, table["parameter"][rows], table["index"][rows], *[unused] * 4)
    return by_name(labels, column_of(table, column)[rows], items)
