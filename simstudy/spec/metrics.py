"""The entries of `metrics`, and what they need a record to hold."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from simstudy.errors import InputError
from simstudy.estimate.adaptive_test import Adaptive
from simstudy.fields import Field
from simstudy.metrics.bands import grid_points
from simstudy.metrics.catalogue import ESTIMANDS, METRIC_NAMES, METRICS, TESTS, USERS_TEST
from simstudy.metrics.means import REJECTION_RATES, OfStatistic, Rejections
from simstudy.metrics.metric import Metric, OfStudy, Scope
from simstudy.metrics.need import Need, PlannedCell
from simstudy.metrics.persons import EVERY_SCORE
from simstudy.metrics.recovery import Recovery
from simstudy.metrics.users import UsersMetric, UsersStatistic
from simstudy.plugins.code import Call, digests, names_code
from simstudy.plugins.metric import METRIC_OFFERS, PLAIN_METRIC_OFFERS
from simstudy.settings import Choice, Setting, required_keys
from simstudy.simulate.generator import Condition
from simstudy.spec.planner import Cell
from simstudy.streams import fingerprint

DEFAULT_METRICS = ["bias", "rmse", "mae", "correlation", "rise", "convergence_rate"]
ADAPTIVE_METRICS = ["test_length", "max_exposure", "overlap"]
PLAIN_METRICS = ["mean", "rejection_rate", "convergence_rate"]
TEST = Setting(None, Choice(tuple(TESTS)), "The test whose rejections are counted, or a list of tests.")


def every_metric() -> list[Metric]:
    """Return each metric at its defaults, and the rejection rate of each test."""
    return [*METRICS.values(), *map(Rejections, TESTS.values())]


class MetricReader:
    def __init__(self, cells: Sequence[Cell]) -> None:
        fits = [planned for cell in cells for planned in cell.fits]
        self.scope = Scope(
            dict.fromkeys(name for planned in fits for name in (*planned.parameters, *planned.derived)),
            dict.fromkeys(name for planned in fits for name in planned.parameters),
            dict.fromkeys(trait for cell in cells for trait in cell.condition.model.traits),
            dict.fromkeys(planned.label for planned in fits),
            ESTIMANDS,
            [
                PlannedCell(cell.condition, {planned.label: planned.fit for planned in cell.fits})
                for cell in cells
                if isinstance(cell.condition, Condition)
            ],
        )
        self._has_functions = any(planned.fit.function for planned in fits)
        self._digests: dict[tuple[str, str], str] = {}

    def read(self, field: Field | None) -> tuple[Metric, ...]:
        metrics: list[Metric] = []
        for entry in (field or Field.of(self._usual())).entries():
            metrics += self.read_entry(entry)
        # A model's process of omissions only aims at the rate that is asked for, so the rate reached is reported.
        conditions = (group for cell in self.scope.cells for group in cell.condition.each_group)
        if any(condition.omission_parameter and condition.omission_rate for condition in conditions):
            metrics.append(METRICS["omission_rate"])
        return tuple(dict.fromkeys(metrics))

    def read_entry(self, entry: Field) -> list[Metric]:
        metrics: list[Metric] = []
        if entry.has("function"):
            entry = entry.holding({"metric" if k.lower() == "function" else k: v for k, v in entry.named().items()})
        entry = entry if isinstance(entry.value, dict) else entry.holding({"metric": entry})
        for name in entry.get("metric").entries():
            metrics += [self._users(name, entry)] if names_code(name) else self._built_in(name, entry)
        return metrics

    def needs(self, metrics: Sequence[Metric], keep_scores: bool) -> tuple[Need, ...]:
        needed = {need for metric in metrics for need in metric.needs(self.scope)}
        if keep_scores:
            needed.add(EVERY_SCORE)
        return tuple(sorted(needed, key=lambda need: need.key))

    def _usual(self) -> list[str]:
        if any(isinstance(fit.method, Adaptive) for cell in self.scope.cells for fit in cell.fits.values()):
            return [*DEFAULT_METRICS, *ADAPTIVE_METRICS]
        if self.scope.traits:
            return DEFAULT_METRICS
        return ["bias", "rmse", *PLAIN_METRICS] if self.scope.parameters else PLAIN_METRICS

    def _users(self, name: Field, entry: Field) -> Metric:
        others = {key: field for key, field in entry.named().items() if key.lower() != "metric"}
        offered = METRIC_OFFERS if self.scope.traits else PLAIN_METRIC_OFFERS
        call = Call.read(entry.holding(others | {"metric": name}), offered, ["by", "label"], key="metric")
        label = entry.get("label").text() if entry.has("label") else call.code.name.rpartition(":")[2]
        digest = fingerprint([call.content(), digests([call.code])])
        arguments = " ".join(f"{key}={value}".replace(" ", "") for key, value in call.settings)
        if label.lower() in METRIC_NAMES or self._digests.setdefault((label, arguments), digest) != digest:
            name.fail(f"is {name}, but another metric is called {label}. Give it a label.")
        by = entry.get("by").choice(["item"]) if entry.has("by") else None
        return UsersMetric(UsersStatistic(digest, call), by=by, label=label, arguments=arguments)

    def _built_in(self, name: Field, entry: Field) -> Iterator[Metric]:
        """An entry stands for a metric with each of its tests and levels."""
        for bare in self._at_defaults(name.choice(METRIC_NAMES), entry):
            if isinstance(bare, OfStatistic) and bare.statistic.always_stored and not self._has_functions:
                name.fail(f"is {name}, which summarises what your own function returns. Add one under fit.")
            keys = ["metric", "test"] if isinstance(bare, Rejections) else ["metric"]
            given = entry.mapping([*keys, *bare.settings], required_keys(bare.settings))
            levels = given["alpha"].entries() if "alpha" in given else []
            if len(levels) < 2:
                yield self._with_settings(bare, name, given | {"alpha": levels[0]} if levels else given)
                continue
            for level in levels:
                yield self._with_settings(replace(bare, spelled=("alpha",)), name, given | {"alpha": level})

    def _at_defaults(self, name: str, entry: Field) -> list[Metric]:
        if name not in REJECTION_RATES:
            return [METRICS[name]]
        of_parameters = name in METRICS and (self.scope.parameters or self.scope.traits or not self._has_functions)
        if entry.has("test"):
            tests = [TEST.read(test) for test in entry.get("test").entries()]
        elif of_parameters:
            return [METRICS[name]]
        else:
            tests = [USERS_TEST if self._has_functions else TEST.read(entry.get("test"))]
        return [Rejections(TESTS[test], rate=name) for test in tests]

    def _with_settings(self, bare: Metric, name: Field, given: dict[str, Field]) -> Metric:
        declared = {key: each for key, each in bare.settings.items() if key in given}
        metric = bare.changing({each.attribute: self._value(each, given[key]) for key, each in declared.items()})
        if isinstance(metric, Recovery) and metric.banding and not given.keys() & {"bands", "at"}:
            metric = replace(metric, at=grid_points(cell.condition for cell in self.scope.cells))
        metric.check(given, self.scope)
        for need in metric.needs(self.scope):
            try:
                need.check(self.scope.cells)
            except InputError as error:
                name.fail(f"is {name}, but {error}")
        return metric

    def _value(self, declared: Setting, field: Field) -> Any:
        return declared.kind.read_in(field, self.scope) if isinstance(declared.kind, OfStudy) else declared.read(field)
