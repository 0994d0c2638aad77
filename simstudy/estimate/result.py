"""What every engine is told, and what it returns."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import StrEnum
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from simstudy.arrays import Bools, Floats, Responses
from simstudy.estimate.priors import Prior
from simstudy.model.bound import BoundModel
from simstudy.traits.grid import Grid

SAMPLING_KEYS = ("draws", "max_draws", "rhat", "ess")


class Status(StrEnum):
    CONVERGED = "converged"
    NOT_CONVERGED = "not-converged"
    DEGENERATE = "degenerate"
    ERROR = "error"
    TIMEOUT = "timeout"
    CRASH = "crash"


@dataclass(frozen=True)
class Options:
    method: str = "mml"
    priors: tuple[Prior, ...] = ()
    scores: str = "eap"
    tolerance: float = 1e-6
    max_iterations: int = 2000
    restarts: int | None = None
    """None leaves it to the model, and 0 allows one climb only."""
    draws: int = 400
    max_draws: int = 20_000
    rhat: float = 1.05
    ess: float = 100

    def content(self) -> dict[str, Any]:
        used = {key: value for key, value in vars(self).items() if self.method == "bayes" or key not in SAMPLING_KEYS}
        if self.restarts is None:
            del used["restarts"]
        return used | {"priors": {k: v for prior in self.priors for k, v in prior.content().items()}}


class Scores(NamedTuple):
    """Each shaped (persons, traits)."""

    estimate: Floats
    se: Floats
    runaway: Bools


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


@dataclass(eq=False)
class Estimates:
    """Item parameters, in the order of the form's labels."""

    bound_model: BoundModel
    values: Floats
    runaway: Bools
    find_covariance: Callable[[], Floats]
    """Called only if standard errors are wanted."""
    grid: Grid | None = None
    """One that integrates accurately at these values, if there are one or two traits."""
    posterior: Posterior | None = None
    why_no_errors: str = ""
    """Why the method gives no standard errors for these items, if it gives none."""

    @cached_property
    def covariance(self) -> Floats:
        return self.find_covariance()

    @cached_property
    def se(self) -> Floats:
        return _standard_errors(np.diag(self.covariance), self.runaway)

    @cached_property
    def derived_runaway(self) -> Bools:
        """A derived value is a runaway if it depends on one, or lies beyond its own bounds."""
        derived = self.bound_model.derive(np.where(self.runaway, np.nan, self.values))
        return ~(np.abs(derived) <= self.bound_model.derived_labels.bound)

    @cached_property
    def derived_se(self) -> Floats:
        """By the delta method."""
        centre = self.bound_model.derive(self.values)
        slopes = np.array(
            [self.bound_model.derive(self.values + nudge) - centre for nudge in 1e-7 * np.eye(self.bound_model.size)]
        )
        return _standard_errors((slopes * (self.covariance @ slopes)).sum(axis=0) * 1e14, self.derived_runaway)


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
    stand_in: tuple[Estimates, Responses] | None = None
    """The model and data on which persons were scored, if they are not the fit's own."""
