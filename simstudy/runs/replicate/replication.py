"""Fit one series to one replication's data, whatever happens."""

import traceback
from abc import ABC, abstractmethod
from copy import deepcopy
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from simstudy.estimate.result import Result, Status
from simstudy.plugins.code import Call, Code, CodeError
from simstudy.plugins.estimator import estimate_with, fill_in
from simstudy.plugins.inputs import Inputs
from simstudy.plugins.plain_study import PlainCondition, PlainSample
from simstudy.plugins.returned import Returned, named_numbers, take_status
from simstudy.plugins.used import condition_codes
from simstudy.runs.replicate.align import link
from simstudy.runs.replicate.clock import cpu_seconds
from simstudy.runs.replicate.own import metric_rows, plain_estimates, returned_rows
from simstudy.runs.replicate.record import Record
from simstudy.runs.replicate.reduction import record_tables
from simstudy.runs.replicate.tables import join_rows
from simstudy.runs.replicate.version import CALLED_BY_USERS, code_version
from simstudy.simulate.generator import Condition, Sample
from simstudy.spec.fits import Fit
from simstudy.streams import fingerprint


@dataclass(frozen=True, eq=False)
class Series:
    """One fit to the replications of one condition."""

    condition: Condition | PlainCondition
    fit: Fit
    linking: str
    needs: tuple[str, ...]
    metrics: dict[str, Call] = field(default_factory=dict)
    """Users' metrics, each of which is among the `needs`."""
    revision: int = 0
    """Rises when the same settings and code give other records: a file that they read differs, or NumPy's draws."""
    kept_as: str = ""
    """The key of an older series that the user chose to go on with."""
    inputs: Inputs = field(default_factory=Inputs)

    @property
    def codes(self) -> tuple[Code, ...]:
        return (*condition_codes(self.condition), *self.fit.codes, *(metric.code for metric in self.metrics.values()))

    def content(self) -> dict[str, Any]:
        mean, sd, _ = self.condition.population
        standard = not mean.any() and (sd == 1).all()
        return {
            "data": self.condition.key,
            "fit": self.fit.content(),
            "linking": "none" if standard else self.linking,
            "code": code_version(*CALLED_BY_USERS * bool(self.codes)),
            "needs": list(self.needs),
        } | ({"revision": self.revision} if self.revision else {})

    @cached_property
    def identity(self) -> str:
        return fingerprint(self.content())

    @property
    def key(self) -> str:
        """What its records are stored under."""
        return self.kept_as or self.identity

    def afresh(self, needs: tuple[str, ...]) -> "Series":
        """Return the series that these settings start as, whatever a folder holds."""
        return replace(self, needs=needs, revision=0, kept_as="")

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
        except CodeError as error:
            return Record(series.key, self.number, Status.ERROR, str(error))
        except Exception as error:
            return Record(series.key, self.number, Status.ERROR, "".join(traceback.format_exception(error)))


class Replication(_Recording):
    """One data set, drawn when first needed and shared by its fits."""

    def __init__(self, condition: Condition, number: int) -> None:
        self.condition, self.number = condition, number

    @cached_property
    def sample(self) -> Sample:
        return self.condition.draw(self.number)

    def fit(self, series: Series) -> tuple[Record, Result]:
        fit = series.fit
        coding = fit.coding(self.sample.data.items)
        data = self.condition.scored(self.sample, coding)
        started, others = cpu_seconds(), {}
        if fit.function:
            rng = self.condition.stream(self.number, "estimator")
            result, returned = estimate_with(fit.function, fit.model, data, rng)
            seconds, others = cpu_seconds() - started, returned_rows(returned, fit.function.code)
            fill_in(result, data)
        else:
            result = fit.estimate(data)
            seconds = cpu_seconds() - started
        fitted = result.estimates.bound_model.distribution if result.estimates else fit.model.distribution()
        truth = link(self.sample, self.condition, fitted, series.linking)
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
            record_tables(result, fit, list(series.needs), series.metrics, truth, coding, data, others),
        )
        return record, result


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
        offered = {"truth": lambda: deepcopy(sample.truth), "data": lambda: sample.data}
        own = metric_rows(series.metrics, lambda: deepcopy(returned), offered)
        record.tables = {
            "estimates": plain_estimates(returned, sample.truth, analyse.code),
            "statistics": join_rows([returned_rows(returned, analyse.code), own]),
        }
        return record, returned
