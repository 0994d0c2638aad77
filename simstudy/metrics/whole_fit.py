"""Metrics of the numbers that every record holds about its fit as a whole."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from simstudy.arrays import Floats
from simstudy.estimate.result import Status
from simstudy.metrics import monte_carlo
from simstudy.metrics.intervals import Scale
from simstudy.metrics.metric import Metric
from simstudy.metrics.outcome import Outcome, Row

Scalars = Mapping[str, Floats]


@dataclass(frozen=True)
class FitRate(Metric, ABC):
    """The share of all fits, converged or not, of which something is true."""

    counts_failures = True
    scale = Scale.RATE

    @abstractmethod
    def outcomes(self, outcome: Outcome) -> tuple[Floats, str]:
        """Return 1, 0 or NaN for each record, and what to say if all are NaN."""

    def rows(self, outcome: Outcome, cell: Sequence[Outcome]) -> Iterator[Row]:
        outcomes, reason = self.outcomes(outcome)
        yield outcome.row(monte_carlo.rate(outcomes), reason, self.scale)


@dataclass(frozen=True)
class ConvergenceRate(FitRate):
    name = "convergence_rate"

    def outcomes(self, outcome: Outcome) -> tuple[Floats, str]:
        return outcome.converged.astype(float), ""


@dataclass(frozen=True)
class BoundaryRate(FitRate):
    """Of fits with a runaway item estimate."""

    name = "boundary_rate"

    def outcomes(self, outcome: Outcome) -> tuple[Floats, str]:
        scalars, has_items = outcome.records.scalars, bool(outcome.fit.parameters and outcome.fit.traits)
        fitted = np.isin(scalars["status"], (Status.CONVERGED, Status.NOT_CONVERGED)) & has_items
        return np.where(fitted, scalars["n_runaway"] > 0, np.nan), "this fit has no item estimates"


@dataclass(frozen=True)
class ReflectionRate(FitRate):
    """Of fits that were turned round before they were compared with the truth."""

    name = "reflection_rate"

    def outcomes(self, outcome: Outcome) -> tuple[Floats, str]:
        return outcome.records.scalars["reflected"], "the records do not tell which way this fit's traits pointed"


@dataclass(frozen=True)
class FitMean(Metric, ABC):
    """The mean of one number from each fit."""

    @abstractmethod
    def of(self, fit: Scalars) -> Floats: ...

    def rows(self, outcome: Outcome, cell: Sequence[Outcome]) -> Iterator[Row]:
        values = np.where(outcome.used | self.counts_failures, self.of(outcome.records.scalars), np.nan)
        yield outcome.row(monte_carlo.mean(values), "this fit has no likelihood")


@dataclass(frozen=True)
class LogLikelihood(FitMean):
    name = "log_likelihood"
    is_likelihood = True

    def of(self, fit: Scalars) -> Floats:
        return fit["log_likelihood"]


@dataclass(frozen=True)
class AIC(LogLikelihood):
    """-2 log L + 2 k, for k free parameters (Akaike, 1974)."""

    name = "aic"

    def of(self, fit: Scalars) -> Floats:
        return -2 * fit["log_likelihood"] + 2 * fit["n_parameters"]


@dataclass(frozen=True)
class BIC(LogLikelihood):
    """-2 log L + k log N, for the N persons who have a response (Schwarz, 1978)."""

    name = "bic"

    def of(self, fit: Scalars) -> Floats:
        return -2 * fit["log_likelihood"] + np.log(np.maximum(fit["n_persons"], 1)) * fit["n_parameters"]


@dataclass(frozen=True)
class Iterations(FitMean):
    name = "iterations"

    def of(self, fit: Scalars) -> Floats:
        return fit["iterations"].astype(float)


@dataclass(frozen=True)
class Time(FitMean):
    name = "time"
    counts_failures = True

    def of(self, fit: Scalars) -> Floats:
        return fit["seconds"]


CRITERIA = {"aic": AIC().of, "bic": BIC().of}
