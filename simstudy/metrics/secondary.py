"""Analyses that take a fit's scores as data, beside the population's values that they are meant to estimate."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from simstudy.arrays import Floats
from simstudy.data import Outline
from simstudy.diagnose.context import Undefined
from simstudy.metrics.need import Estimand, Values
from simstudy.metrics.record import ALL_GROUPS
from simstudy.metrics.trial import FitSettings, Trial
from simstudy.metrics.true_regression import Joint
from simstudy.model.bound import NO_INDEX
from simstudy.score.scores import PLAUSIBLE


class Analysis(NamedTuple):
    """The first two are shaped (sets of scores, quantities, traits)."""

    estimates: Floats
    variances: Floats
    """Their squared standard errors, as for data without error."""
    true: Floats
    """Shaped (quantities, true traits)."""
    group: int = ALL_GROUPS


def pooled(estimates: Floats, variances: Floats) -> tuple[Floats, Floats]:
    """Return the mean over M sets, and the root of the mean variance plus (1 + 1 / M) times that between the sets.

    These are Rubin's (1987) rules. One set of scores is analysed as it stands.
    """
    between = (1 + 1 / len(estimates)) * estimates.var(axis=0, ddof=1) if len(estimates) > 1 else 0.0
    return estimates.mean(axis=0), np.sqrt(variances.mean(axis=0) + between)


@dataclass(frozen=True)
class Secondary(Estimand, ABC):
    def suits(self, fit: FitSettings, outline: Outline) -> bool:
        """A summed score has no scale in common with the trait."""
        return bool(fit.model.defaults())

    def is_usual(self, fit: FitSettings, outline: Outline) -> bool:
        return fit.method.scores == PLAUSIBLE

    @abstractmethod
    def analyses(self, trial: Trial, scores: Floats) -> Iterator[Analysis]:
        """`scores` are shaped (sets, persons, traits)."""

    def measure(self, trial: Trial) -> Iterable[Values]:
        scores = trial.scores.estimate[None]
        if trial.result.plausible_values is not None:
            origin, unit = trial.change
            scores = (trial.result.plausible_values - origin) / unit
        names = list(trial.truth.traits)
        columns = [names.index(trait) if trait in names else -1 for trait in trial.traits]
        for estimates, variances, true, group in self.analyses(trial, scores):
            estimate, se = pooled(estimates, variances)
            true = np.column_stack([true, np.full(len(true), np.nan)])[:, columns]
            index = np.arange(1, estimate.size + 1) if estimate.size > 1 else NO_INDEX
            yield Values(estimate.ravel(), index=index, group=group, true=true.ravel(), se=se.ravel())


def _groups(trial: Trial, scores: Floats) -> Iterator[tuple[int, Floats, Floats, Floats]]:
    """Yield each true group's label, its scores, and the true means and SDs of its traits."""
    truth, members = trial.truth, trial.truth.sample.data.members
    for number, (rows, population) in enumerate(zip(members, truth.condition.populations, strict=True), 1):
        if scores[:, rows].shape[1] < 2:
            raise Undefined("a group has only one person")
        mean, sd, _ = truth.scale.place_moments(population)
        yield (number if len(members) > 1 else ALL_GROUPS), scores[:, rows], mean[None], sd[None]


def _mean(scores: Floats) -> tuple[Floats, Floats]:
    return scores.mean(axis=1, keepdims=True), scores.var(axis=1, ddof=1, keepdims=True) / scores.shape[1]


@dataclass(frozen=True)
class ScoreMean(Secondary):
    name = "score_mean"

    def analyses(self, trial: Trial, scores: Floats) -> Iterator[Analysis]:
        for group, of_group, mean, _ in _groups(trial, scores):
            yield Analysis(*_mean(of_group), mean, group)


@dataclass(frozen=True)
class ScoreVariance(Secondary):
    name = "score_variance"

    def analyses(self, trial: Trial, scores: Floats) -> Iterator[Analysis]:
        for group, of_group, _, sd in _groups(trial, scores):
            persons = of_group.shape[1]
            squares = (of_group - of_group.mean(axis=1, keepdims=True)) ** 2 * persons / (persons - 1)
            yield Analysis(*_mean(squares), sd**2, group)


@dataclass(frozen=True)
class ScoreDifference(Secondary):
    """A group's mean less the reference group's."""

    name = "score_difference"

    def suits(self, fit: FitSettings, outline: Outline) -> bool:
        return outline.group_count > 1 and super().suits(fit, outline)

    def analyses(self, trial: Trial, scores: Floats) -> Iterator[Analysis]:
        (_, of_reference, true_reference, _), *others = _groups(trial, scores)
        reference, reference_variance = _mean(of_reference)
        for group, of_group, true, _ in others:
            mean, variance = _mean(of_group)
            yield Analysis(mean - reference, variance + reference_variance, true - true_reference, group)


@dataclass(frozen=True)
class ScoreBeta(Secondary):
    """The least-squares slopes on all of the data's covariates, with an intercept for each group."""

    name = "score_beta"

    def suits(self, fit: FitSettings, outline: Outline) -> bool:
        return bool(outline.covariate_names) and super().suits(fit, outline)

    def analyses(self, trial: Trial, scores: Floats) -> Iterator[Analysis]:
        data = trial.truth.sample.data
        assert data.covariates is not None
        design, scores = data.covariates.copy(), scores.copy()
        for rows in data.members:
            design[rows] -= design[rows].mean(axis=0)
            scores[:, rows] -= scores[:, rows].mean(axis=1, keepdims=True)
        degrees = len(design) - design.shape[1] - data.group_count
        if degrees < 1 or np.linalg.matrix_rank(design / (design.std(axis=0) + 1e-300)) < design.shape[1]:
            raise Undefined("the covariates are collinear")
        inverse = np.linalg.inv(design.T @ design)
        slopes = inverse @ design.T @ scores
        residual_variance = ((scores - design @ slopes) ** 2).sum(axis=1, keepdims=True) / degrees
        true = Joint.pooled(trial.truth.condition, data.covariate_names, within=True).effects / trial.truth.scale.unit
        yield Analysis(slopes, np.diag(inverse)[:, None] * residual_variance, true)
