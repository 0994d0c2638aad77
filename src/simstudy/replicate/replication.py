"""Fit one series to one replication's data, whatever happens."""

import hashlib
import os
import time
import traceback
from abc import ABC, abstractmethod
from copy import deepcopy
from dataclasses import dataclass, field
from functools import cache, cached_property
from pathlib import Path
from typing import Any

import numpy as np

from simstudy.arrays import MISSING, Floats, Responses
from simstudy.diagnose.catalogue import Diagnosis
from simstudy.estimate.engines import estimate
from simstudy.estimate.result import Result, Status
from simstudy.model.scoring import Coding
from simstudy.own.estimator import estimate_with, fill_in
from simstudy.own.plain import PlainCondition, PlainSample
from simstudy.own.returned import Returned, named_numbers, take_status
from simstudy.replicate.align import Truth, link
from simstudy.replicate.own import metric_rows, own_metrics, plain_estimates, returned_rows
from simstudy.replicate.record import Columns, Record
from simstudy.replicate.statistics import Statistician
from simstudy.replicate.tables import estimates_table, join_rows, person_tables
from simstudy.simulate.generator import Condition, Sample
from simstudy.spec.fits import Fit
from simstudy.streams import fingerprint
from simstudy.usercode.code import Call, Code, CodeError

NUMERICAL_PARTS = (
    "distributions.py",
    "streams.py",
    "compiled",
    "model",
    "simulate",
    "estimate",
    "diagnose",
    "metrics",
    "own",
    "replicate",
)


@cache
def code_version() -> str:
    """Identify the source of everything that decides a record."""
    digest = hashlib.sha256()
    for part in (Path(__file__).parents[1] / name for name in NUMERICAL_PARTS):
        for source in sorted(part.glob("*.py")) if part.is_dir() else [part]:
            digest.update(source.read_text(encoding="utf-8").encode())
    return digest.hexdigest()[:12]


@dataclass(frozen=True, eq=False)
class Series:
    """One fit to the replications of one condition."""

    condition: Condition | PlainCondition
    fit: Fit
    linking: str
    needs: tuple[str, ...]
    metrics: dict[str, Call] = field(default_factory=dict)
    """Users' metrics, each of which is among the `needs`."""

    @property
    def codes(self) -> tuple[Code, ...]:
        return (*self.condition.codes, *self.fit.codes, *(metric.code for metric in self.metrics.values()))

    def content(self) -> dict[str, Any]:
        mean, sd, _ = self.condition.population
        standard = not mean.any() and (sd == 1).all()
        return {
            "data": self.condition.key,
            "fit": self.fit.content(),
            "linking": "none" if standard else self.linking,
            "code": code_version(),
            "needs": list(self.needs),
        }

    @cached_property
    def key(self) -> str:
        return fingerprint(self.content())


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

    @cached_property
    def respondents(self) -> int:
        responses = self.sample.responses
        return len(responses) if responses.min() != MISSING else int((responses != MISSING).any(axis=1).sum())

    def fit(self, series: Series) -> tuple[Record, Result]:
        fit = series.fit
        coding = fit.coding(self.sample.items)
        responses = coding.responses(self.sample.responses)
        started, others = _cpu_seconds(), {}
        if fit.estimator:
            rng = self.condition.stream(self.number, "estimator")
            result, returned = estimate_with(fit.estimator, fit.model, coding.items, responses, rng)
            seconds, others = _cpu_seconds() - started, returned_rows(returned, fit.estimator.code)
            fill_in(result, responses)
        else:
            result = estimate(fit.model, coding.items, responses, fit.estimation)
            seconds = _cpu_seconds() - started
        truth = link(self.sample, self.condition, fit.model, series.linking)
        record = Record(
            series.key,
            self.number,
            result.status,
            result.message,
            seconds,
            result.iterations,
            result.log_likelihood,
            result.n_parameters,
            self.respondents,
            int(result.estimates.runaway.sum()) if result.estimates else 0,
            self.sample.checksum,
            _tables(result, series, truth, coding, responses, others),
        )
        return record, result


class PlainReplication(_Recording):
    def __init__(self, condition: PlainCondition, number: int) -> None:
        self.condition, self.number = condition, number

    @cached_property
    def sample(self) -> PlainSample:
        return self.condition.draw(self.number)

    def fit(self, series: Series) -> tuple[Record, Returned]:
        analyse, sample = series.fit.estimator, self.sample
        assert analyse
        started = _cpu_seconds()
        answer = analyse(sample.data, {}, self.condition.stream(self.number, "estimator"))
        seconds, returned = _cpu_seconds() - started, named_numbers(answer, analyse.code, '{"p": 0.3}')
        record = Record(series.key, self.number, *take_status(returned), seconds, data_hash=sample.checksum)
        offered = {"truth": lambda: deepcopy(sample.truth), "data": lambda: sample.data}
        own = metric_rows(series.metrics, lambda: deepcopy(returned), offered)
        record.tables = {
            "estimates": plain_estimates(returned, sample.truth, analyse.code),
            "statistics": join_rows([returned_rows(returned, analyse.code), own]),
        }
        return record, returned


def _cpu_seconds() -> float:
    """Those of an outside program count too."""
    return time.thread_time() + sum(os.times()[2:4])


def _tables(
    result: Result, series: Series, truth: Truth, coding: Coding, responses: Responses, others: Columns
) -> dict[str, Columns]:
    fit, needs = series.fit, list(series.needs)
    scores, estimates, traits = result.scores, result.estimates, fit.model.traits
    if scores is None:
        return {}
    tables = {}
    values: Floats = np.empty(0)
    if estimates is not None:
        values = estimates.values
        signs = np.where(estimates.form.movable, _directions(scores.estimate, traits, truth), 1.0)
        # A model that has no mirror image is left as it is.
        if signs.min() < 0 and not np.isnan(estimates.form.rescale(np.nan_to_num(values), 0 * signs, signs)).any():
            values = estimates.form.rescale(values, 0 * signs, signs)
            scores = scores._replace(estimate=scores.estimate * signs)
        tables["estimates"] = estimates_table(estimates, values, truth, coding, "se" in needs)
    diagnosis = Diagnosis(result, responses, fit.estimation, truth.sample.items, coding)
    statistics = [Statistician(truth, coding, traits, scores, estimates, values, diagnosis).table(needs), others]
    if series.metrics:
        statistics.append(own_metrics(series.metrics, tables.get("estimates", {}), scores, traits, truth, responses))
    tables["statistics"] = join_rows(statistics)
    return tables | person_tables(scores, traits, truth, estimates is not None, needs)


def _directions(scores: Floats, traits: tuple[str, ...], truth: Truth) -> Floats:
    """The likelihood cannot tell a trait from its mirror image, so take the one that the truth has."""
    signs = np.ones(len(traits))
    for number, trait in enumerate(traits):
        true = truth.traits.get(trait)
        if true is not None and scores[:, number] @ (true - true.mean()) < 0:
            signs[number] = -1
    return signs
