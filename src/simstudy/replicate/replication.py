"""Fit one series to one replication's data, whatever happens."""

import hashlib
import time
import traceback
import zlib
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from typing import Any

import numpy as np

from simstudy.arrays import MISSING, Floats, Responses
from simstudy.diagnose.catalogue import Diagnosis
from simstudy.estimate.engines import estimate
from simstudy.estimate.result import Result, Status
from simstudy.model.scoring import Coding
from simstudy.replicate.align import Truth, link
from simstudy.replicate.record import Columns, Record
from simstudy.replicate.statistics import Statistician
from simstudy.replicate.tables import estimates_table, person_tables
from simstudy.simulate.generator import Condition, Sample
from simstudy.spec.fits import Fit
from simstudy.streams import fingerprint

NUMERICAL_PARTS = (
    "distributions.py",
    "streams.py",
    "compiled",
    "model",
    "simulate",
    "estimate",
    "diagnose",
    "metrics",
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

    condition: Condition
    fit: Fit
    linking: str
    needs: tuple[str, ...]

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


class Replication:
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

    def record(self, series: Series) -> Record:
        try:
            return self.fit(series)[0]
        except Exception as error:
            return Record(series.key, self.number, Status.ERROR, "".join(traceback.format_exception(error)))

    def fit(self, series: Series) -> tuple[Record, Result]:
        fit, needs = series.fit, list(series.needs)
        coding = fit.coding(self.sample.items)
        responses = coding.responses(self.sample.responses)
        started = time.thread_time()
        result = estimate(fit.model, coding.items, responses, fit.estimation)
        seconds = time.thread_time() - started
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
            zlib.crc32(self.sample.responses.data),
            _tables(
                result, fit, link(self.sample, self.condition, fit.model, series.linking), coding, responses, needs
            ),
        )
        return record, result


def _tables(
    result: Result, fit: Fit, truth: Truth, coding: Coding, responses: Responses, needs: list[str]
) -> dict[str, Columns]:
    scores, estimates, traits = result.scores, result.estimates, fit.model.traits
    if scores is None:
        return {}
    tables = {}
    values: Floats = np.empty(0)
    if estimates is not None:
        values = estimates.values
        signs = np.where(estimates.form.movable, _directions(scores.estimate, traits, truth), 1.0)
        if signs.min() < 0:
            values = estimates.form.rescale(values, 0 * signs, signs)
            scores = scores._replace(estimate=scores.estimate * signs)
        tables["estimates"] = estimates_table(estimates, values, truth, coding, "se" in needs)
    diagnosis = Diagnosis(result, responses, fit.estimation, truth.sample.items, coding)
    tables["statistics"] = Statistician(truth, coding, traits, scores, estimates, values, diagnosis).table(needs)
    return tables | person_tables(scores, traits, truth, estimates is not None, needs)


def _directions(scores: Floats, traits: tuple[str, ...], truth: Truth) -> Floats:
    """The likelihood cannot tell a trait from its mirror image, so take the one that the truth has."""
    signs = np.ones(len(traits))
    for number, trait in enumerate(traits):
        true = truth.traits.get(trait)
        if true is not None and scores[:, number] @ (true - true.mean()) < 0:
            signs[number] = -1
    return signs
