"""Fit one series to one replication's data, whatever happens."""

import traceback
import weakref
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from simstudy.data import Dataset
from simstudy.diagnose.context import Undefined
from simstudy.estimate.adaptive_test import Adaptive
from simstudy.estimate.result import Result, Status
from simstudy.metrics.catalogue import restore_need
from simstudy.metrics.need import Need
from simstudy.metrics.record import Columns, Record, join_rows
from simstudy.metrics.reduction import record_tables
from simstudy.metrics.trial import Trial
from simstudy.metrics.truth import link
from simstudy.metrics.users import plain_tables, returned_rows
from simstudy.plugins.code import Code, CodeError
from simstudy.plugins.estimator import estimate_with, fill_in
from simstudy.plugins.inputs import Inputs
from simstudy.plugins.plain_study import PlainCondition, PlainSample
from simstudy.plugins.returned import Returned, named_numbers, take_status
from simstudy.plugins.used import condition_codes
from simstudy.runs.replicate.clock import cpu_seconds
from simstudy.runs.replicate.version import CALLED_BY_USERS, code_version
from simstudy.simulate.generator import Condition, Sample
from simstudy.sparse import MatrixTooLarge
from simstudy.spec.fits import Fit
from simstudy.spec.known import TRUTH
from simstudy.spec.known_in_study import knowing, knowing_truth
from simstudy.spec.planner import Cell
from simstudy.spec.study import Study
from simstudy.streams import fingerprint

StoredNeeds = Iterable[Mapping[str, Any]]


@dataclass(frozen=True, eq=False)
class Series:
    """One fit to the replications of one condition."""

    condition: Condition | PlainCondition
    fit: Fit
    linking: str
    needs: tuple[Need, ...]
    """In the order of their keys."""
    rivals: dict[str, Fit] = field(default_factory=dict)
    """The fits to the same data that the needs compare this one with, by their labels."""
    revision: int = 0
    """Rises when the same settings and code give other records: a file that they read differs, or NumPy's draws."""
    kept_as: str = ""
    """The key of an older series that the user chose to go on with."""
    inputs: Inputs = field(default_factory=Inputs)

    @classmethod
    def of(cls, study: Study, cell: Cell, fit: Fit) -> "Series":
        labels = {label for need in study.needs for label in need.rivals}
        rivals = {planned.label: planned.fit for planned in cell.fits if planned.label in labels}
        return cls(cell.condition, fit, study.policies["linking"], study.needs, rivals)

    @property
    def codes(self) -> tuple[Code, ...]:
        holders: tuple[Fit | Need, ...] = (self.fit, *self.needs, *self.rivals.values())
        return (*condition_codes(self.condition), *(code for holder in holders for code in holder.codes))

    def content(self) -> dict[str, Any]:
        content = {
            "data": self.condition.key,
            "fit": self.fit.content(),
            "linking": self.linking,
            "code": code_version(*CALLED_BY_USERS) if self.codes else code_version(),
            "needs": [need.stored() for need in self.needs],
        }
        optional = {"rivals": {label: fit.content() for label, fit in self.rivals.items()}, "revision": self.revision}
        return content | {key: value for key, value in optional.items() if value}

    @cached_property
    def identity(self) -> str:
        return fingerprint(self.content())

    @cached_property
    def rivals_key(self) -> str:
        """Tells apart cells that share their data, but in which a rival's label stands for other settings."""
        return fingerprint({label: fit.content() for label, fit in self.rivals.items()})

    @property
    def key(self) -> str:
        """What its records are stored under."""
        return self.kept_as or self.identity

    def afresh(self) -> "Series":
        """Return the series that these settings start as, whatever a folder holds."""
        return replace(self, revision=0, kept_as="")

    def is_served_by(self, stored: StoredNeeds) -> bool:
        """Whether records with these needs hold all of its own, and further ones could hold the rest too."""
        held = set(map(restore_need, stored))
        return held >= set(self.needs) and not any(need.needs_spec for need in held - set(self.needs))

    def needing(self, stored: StoredNeeds) -> "Series":
        """Return it with the needs that a manifest gives. Its own are kept, since only they hold users' code."""
        present = {need: need for need in self.needs}
        return replace(self, needs=tuple(present.get(need, need) for need in map(restore_need, stored)))

    def __getstate__(self) -> dict[str, Any]:
        """The sender's `identity` goes along, for a worker to compare with its own."""
        return vars(self) | {"identity": self.identity}


def replication_of(condition: Condition | PlainCondition, number: int) -> "Replication | PlainReplication":
    if isinstance(condition, PlainCondition):
        return PlainReplication(condition, number)
    return Replication(condition, number)


class _Recording(ABC):
    number: int

    @abstractmethod
    def fit(self, series: Series) -> tuple[Record, Any]: ...

    def record(self, series: Series) -> Record:
        try:
            return self.fit(series)[0]
        except (CodeError, MatrixTooLarge) as error:
            return Record(series.key, self.number, Status.ERROR, str(error))
        except Exception as error:
            return Record(series.key, self.number, Status.ERROR, "".join(traceback.format_exception(error)))


class _Fitted(NamedTuple):
    trial: Trial
    seconds: float
    returned: Columns
    """The statistics of what a user's estimator returned."""


class Replication(_Recording):
    """One data set, drawn when first needed and shared by its fits."""

    def __init__(self, condition: Condition, number: int) -> None:
        self.condition, self.number = condition, number
        self._rivals: dict[tuple[str, str], _Fitted] = {}
        self._ahead: dict[Series, _Fitted] = {}

    @cached_property
    def sample(self) -> Sample:
        return self.condition.draw(self.number)

    def estimate_ahead(self, series: Series) -> None:
        """Do now the part of `fit` that comes before the metrics."""
        self._ahead[series] = self._estimate(series)

    def _estimate(self, series: Series) -> _Fitted:
        label = next((label for label, fit in series.rivals.items() if fit == series.fit), None)
        return self._fit(series, series.fit) if label is None else self._rival(series, label)

    def fit(self, series: Series) -> tuple[Record, Result]:
        trial, seconds, returned = self._ahead.pop(series) if series in self._ahead else self._estimate(series)
        result, tables = trial.result, record_tables(trial, series.needs)
        if tables and returned:
            tables["statistics"] = join_rows([tables["statistics"], returned])
        record = Record(
            series.key,
            self.number,
            result.status,
            result.message,
            seconds,
            result.iterations,
            result.log_likelihood,
            result.n_parameters,
            self.sample.data.respondents,
            int(result.estimates.runaway.sum()) if result.estimates else 0,
            self.sample.checksum,
            float(trial.reflected) if result.estimates else np.nan,
            tables,
        )
        return record, result

    def _rival(self, series: Series, label: str) -> _Fitted:
        """A fit that others are compared with is made once for all of them."""
        if label not in series.rivals:
            raise Undefined(f"this cell has no fit labelled {label}")
        key = series.rivals_key, label
        if key not in self._rivals:
            self._rivals[key] = self._fit(series, series.rivals[label])
        return self._rivals[key]

    def _fit(self, series: Series, fit: Fit) -> _Fitted:
        coding = fit.coding(self.sample.data.items)
        data = self.condition.scored(self.sample, coding, may_be_compact=isinstance(fit.method, Adaptive))
        if fit.known and fit.known.source == TRUTH:
            fit = knowing_truth(fit, self.condition, self.sample)
        started, others, calibration = cpu_seconds(), {}, None
        if fit.function:
            rng = self.condition.stream(self.number, "estimator")
            result, returned = estimate_with(fit.function, fit.model, data, rng)
            seconds, others = cpu_seconds() - started, returned_rows(returned, fit.function.code)
            fill_in(result, data)
        else:
            if fit.known and fit.known.persons:
                calibration = self._calibration(series, fit, fit.known.persons)
                fit, result = _after_calibration(fit, calibration, data)
            else:
                result = fit.estimate(data)
            seconds = cpu_seconds() - started
        fitted, values = (result.estimates.parameters, result.estimates.values) if result.estimates else (None, None)
        # Known items have a scale of their own: the generating one, or that of their calibration.
        linking = "none" if fit.known else series.linking
        sees_groups = bool(fit.function and fit.function.asks_for("group"))
        truth = link(self.sample, self.condition, fitted, linking, estimates=values, sees_groups=sees_groups)
        if calibration:
            truth = replace(truth, scale=calibration.truth.scale, spanned=calibration.truth.spanned)
        replication = weakref.proxy(self)  # In a cycle, a rival's large arrays would wait for the garbage collector.
        trial = Trial(fit, result, data, coding, truth, lambda label: replication._rival(series, label).trial)
        return _Fitted(trial, seconds, others)

    def _calibration(self, series: Series, fit: Fit, persons: int) -> Trial:
        """All fits that ask for this many other persons get the same ones."""
        other = Replication(self.condition.other_persons(persons), self.number)
        other.sample = self.condition.draw_other_persons(self.sample, self.number, persons)
        return other._fit(series, fit.calibration).trial


def _after_calibration(fit: Fit, calibration: Trial, data: Dataset) -> tuple[Fit, Result]:
    """Return the fit that knows the calibrated items, and its result. What went wrong there counts here too."""
    found = calibration.result
    problem = f"the calibration is {found.status}: {found.message}"
    if found.estimates is None:
        return fit, Result(found.status, problem)
    fit = knowing(fit, found.estimates.bound_model, calibration.values)
    result = fit.estimate(data)
    if result.estimates:
        items = slice(found.estimates.bound_model.trait_span.start)
        result.estimates.runaway[items] |= found.estimates.runaway[items] & result.estimates.labels.fixed[items]
    return fit, result if found.status == Status.CONVERGED else replace(result, status=found.status, message=problem)


class PlainReplication(_Recording):
    def __init__(self, condition: PlainCondition, number: int) -> None:
        self.condition, self.number = condition, number

    @cached_property
    def sample(self) -> PlainSample:
        return self.condition.draw(self.number)

    def fit(self, series: Series) -> tuple[Record, Returned]:
        analyse, sample = series.fit.function, self.sample
        assert analyse
        started = cpu_seconds()
        answer = analyse(sample.data, {}, self.condition.stream(self.number, "estimator"))
        seconds, returned = cpu_seconds() - started, named_numbers(answer, analyse.code, '{"p": 0.3}')
        record = Record(series.key, self.number, *take_status(returned), seconds, data_hash=sample.checksum)
        record.tables = plain_tables(returned, sample, analyse.code, series.needs)
        return record, returned
