"""Tests of a nested fit against each larger one, as metrics."""

from abc import ABC
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from simstudy.diagnose.context import Undefined
from simstudy.diagnose.nested import ChiSquareTest, NestedFits, check_nested
from simstudy.errors import InputError
from simstudy.metrics.metric import FitLabel, FitLabels
from simstudy.metrics.need import PlannedCell, Statistic, Values
from simstudy.metrics.trial import Trial
from simstudy.metrics.truth import true_values
from simstudy.settings import Flag, setting

OTHER_CODING = "they score the responses differently"
ONLY_SOME = "To test it against only some fits, list those under among."
SAME = 1e-6


@dataclass(frozen=True)
class NestedTest(Statistic, ABC):
    test: ClassVar[str]
    versus: str = setting("", FitLabel(), "The label of the nested fit, which is tested against each larger one.")
    among: tuple[str, ...] = setting((), FitLabels(), "The larger fits; by default all that have more parameters.")

    @property
    def rivals(self) -> tuple[str, ...]:
        return (self.versus,)

    def has_rows(self, label: str) -> bool:
        return label != self.versus and (not self.among or label in self.among)

    def check(self, cells: Sequence[PlannedCell]) -> None:
        if not self.versus:
            raise InputError(f"the {self.test} test needs versus, the label of the nested fit.")
        having = [cell for cell in cells if self.versus in cell.fits]
        pairs = [(cell, label) for cell in having for label in cell.fits if self.has_rows(label)]
        if not pairs:
            raise InputError(f"no cell has both {self.versus} and another fit to test it against.")
        larger = [(cell, label) for cell, label in pairs if self.among or _is_larger(cell, label, self.versus)]
        for cell, label in larger or pairs:
            try:
                self._check_pair(cell, label)
            except InputError as error:
                refusal = f"{self.versus} cannot be tested as a restriction of {label}: {error}."
                raise InputError(f"{refusal} {ONLY_SOME}" if len(cell.fits) > 2 else refusal) from None

    def _check_pair(self, cell: PlannedCell, label: str) -> None:
        labels = (self.versus, label)
        if cell.coding(self.versus).partition != cell.coding(label).partition:
            raise InputError(OTHER_CODING)
        methods = [cell.fits[each].method for each in labels]
        check_nested(self.test, [cell.table(each) for each in labels], methods, cell.condition.draw_outline(1).forms)

    def measure(self, trial: Trial) -> Iterable[Values]:
        fits = trial.once(_nested_fits, self.test, self.versus)
        found = trial.once(_tested, self.test, self.versus, self.changed().get("mixture", True))
        value = found.p if self.name.endswith("_p") else found.statistic
        yield Values(value, null_false=lambda: np.array(_is_false(trial, fits)))


@dataclass(frozen=True)
class LikelihoodRatioP(NestedTest):
    name, test = "lr_p", "lr"
    mixture: bool = setting(
        True, Flag(), "Whether a null on a limit gets its mixture of chi-squares, or else the conservative plain one."
    )


@dataclass(frozen=True)
class WaldP(NestedTest):
    name, test = "wald_p", "wald"


@dataclass(frozen=True)
class ScoreP(NestedTest):
    name, test = "score_p", "score"


@dataclass(frozen=True)
class LikelihoodRatioStatistic(NestedTest):
    name, test = "lr_statistic", "lr"


@dataclass(frozen=True)
class WaldStatistic(NestedTest):
    name, test = "wald_statistic", "wald"


@dataclass(frozen=True)
class ScoreStatistic(NestedTest):
    name, test = "score_statistic", "score"


def _is_larger(cell: PlannedCell, label: str, other: str) -> bool:
    return cell.table(label).count > cell.table(other).count


def _nested_fits(trial: Trial, test: str, versus: str) -> NestedFits:
    smaller = trial.versus(versus)
    if smaller.estimates is None or trial.estimates is None:
        raise Undefined("one of the two fits has no estimates")
    try:
        if smaller.coding.partition != trial.coding.partition:
            raise InputError(OTHER_CODING)
        tables = (smaller.estimates.parameters, trial.estimates.parameters)
        restriction = check_nested(test, tables, (smaller.fit.method, trial.fit.method), trial.data.outline.forms)
    except InputError as error:
        raise Undefined(f"{versus} is no restriction of this fit: {error}") from None
    return NestedFits(restriction, smaller.result, trial.result, trial.data, trial.fit.method)


def _tested(trial: Trial, test: str, versus: str, mixture: bool) -> ChiSquareTest:
    return trial.once(_nested_fits, test, versus).test(test, mixture)


def _is_false(trial: Trial, fits: NestedFits) -> float:
    """Return whether the true values break the restriction, or NaN if they are no values of the larger fit."""
    table, contrasts = fits.restriction.larger, fits.restriction.contrasts
    rows = [true_values(trial.truth, table.bound_model, trial.coding, False, group) for group in range(table.groups)]
    true, has_step = np.concatenate(rows), any(group.step for group in trial.truth.condition.each_group)
    if has_step or contrasts is None or np.isnan(true[contrasts.tested]).any():
        return np.nan
    return float(np.abs(contrasts.matrix @ np.nan_to_num(true) - contrasts.target).max() > SAME)
