"""What every estimator returns."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import StrEnum
from functools import cached_property
from typing import NamedTuple

import numpy as np

from simstudy.arrays import Bools, Floats
from simstudy.data import Dataset
from simstudy.estimate.covariance import Covariance
from simstudy.estimate.parameter_table import ParameterTable
from simstudy.model.bound import BoundModel, Labels
from simstudy.score.adaptive.administered import Administered
from simstudy.score.scores import Scores
from simstudy.traits.grid import Grid


class Status(StrEnum):
    CONVERGED = "converged"
    NOT_CONVERGED = "not-converged"
    DEGENERATE = "degenerate"
    ERROR = "error"
    TIMEOUT = "timeout"
    CRASH = "crash"

    @classmethod
    def after(cls, problem: str) -> "Status":
        return cls.NOT_CONVERGED if problem else cls.CONVERGED


class Posterior(NamedTuple):
    draws: Floats
    """Shaped (draws, values). The others have one entry for each value."""
    lower: Floats
    upper: Floats
    rhat: Floats
    ess: Floats
    divergences: int

    def thinned(self, most: int) -> Floats:
        return self.draws[np.linspace(0, len(self.draws) - 1, min(most, len(self.draws))).astype(int)]


def credible_interval(draws: Floats) -> Floats:
    """Return the 2.5% and 97.5% quantiles of each column, at the ranks p (n + 1)."""
    ordered, places = np.sort(draws.T), np.clip(np.array([0.025, 0.975]) * (len(draws) + 1), 1, len(draws)) - 1
    below, above = (ordered.T[ranks.astype(int)] for ranks in (np.floor(places), np.ceil(places)))
    return below + (places % 1)[:, None] * (above - below)


@dataclass(eq=False)
class Estimates:
    """The values of all groups, in the order of the `labels`."""

    parameters: ParameterTable
    values: Floats
    runaway: Bools
    find_covariance: Callable[[], Covariance]
    """Called only if standard errors are wanted."""
    grid: Grid | None = None
    """One that integrates accurately at these values, if there are one or two traits."""
    posterior: Posterior | None = None
    why_no_errors: str = ""
    """Why the method gives no standard errors for these items, if it gives none."""

    @classmethod
    def known(cls, parameters: ParameterTable) -> "Estimates":
        """Return those of a table that holds every value."""
        size = parameters.size
        return cls(
            parameters, parameters.offset.copy(), np.zeros(size, bool), lambda: np.broadcast_to(0.0, (size, size))
        )

    @property
    def bound_model(self) -> BoundModel:
        return self.parameters.bound_model

    @property
    def labels(self) -> Labels:
        return self.parameters.labels

    @cached_property
    def _covariance(self) -> Covariance:
        return self.find_covariance()

    @cached_property
    def covariance(self) -> Floats:
        return np.asarray(self._covariance)

    @cached_property
    def se(self) -> Floats:
        if not self.parameters.count:
            return np.full(len(self.values), np.nan)
        every = np.arange(len(self.values))
        return _standard_errors(self._covariance[every, every], self.runaway)

    @cached_property
    def derived_runaway(self) -> Bools:
        """A derived value is a runaway if it depends on one, or lies beyond its own bounds."""
        derived = self.parameters.derive(np.where(self.runaway, np.nan, self.values))
        return ~(np.abs(derived) <= self.parameters.derived_labels.upper)

    @cached_property
    def derived_se(self) -> Floats:
        """By the delta method. A derived value depends only on its own item, so one nudge serves all items."""
        if not self.parameters.count:
            return np.full(len(self.derived_runaway), np.nan)
        variances = [np.empty(0)]
        for positions in self.parameters.by_group(np.arange(float(len(self.values)))):
            for part in (part for part in self.bound_model.parts if part.item_set.derived):
                places = part.of(positions).astype(int)
                nudges = 1e-7 * np.eye(places.shape[1] + 1, places.shape[1], -1)
                centre, *moved = (
                    np.hstack(list(part.item_set.derive(self.values[places] + nudge).values())) for nudge in nudges
                )
                slopes = (np.stack(moved, axis=2) - centre[..., None]) / 1e-7
                variances.append(
                    np.vecdot(slopes @ self._covariance[places[:, :, None], places[:, None]], slopes).ravel()
                )
        return _standard_errors(np.concatenate(variances), self.derived_runaway)


def _standard_errors(variance: Floats, runaway: Bools) -> Floats:
    return np.sqrt(np.where(runaway | ~(variance > 0), np.nan, variance))


@dataclass(eq=False)
class Result:
    status: Status
    message: str = ""
    estimates: Estimates | None = None
    scores: Scores | None = None
    log_likelihood: float = np.nan
    n_parameters: int = 0
    iterations: int = 0
    stand_in: tuple[Estimates, Dataset] | None = None
    """The model and data on which persons were scored, if they are not the fit's own."""
    administered: Administered | None = None
    """The items that each person was given, if the test was adaptive."""
    plausible_values: Floats | None = None
    """Shaped (sets, persons, traits)."""
