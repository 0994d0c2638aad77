"""What an estimator asks of a way to integrate the traits out."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import NamedTuple

from simstudy.arrays import Floats
from simstudy.data import Dataset
from simstudy.estimate.hmc import Target
from simstudy.estimate.objective import Objective
from simstudy.estimate.parameter_table import ParameterTable
from simstudy.estimate.patterns import Patterns
from simstudy.estimate.priors import Prior
from simstudy.estimate.result import Estimates
from simstudy.estimate.whitening import Whitening
from simstudy.score.scores import Scores

USUAL_TOLERANCE = 1e-6


class Effort(NamedTuple):
    """How hard to look for a peak."""

    tolerance: float = USUAL_TOLERANCE
    max_iterations: int = 2000
    restarts: int | None = None
    """None leaves it to the model, and 0 allows one climb only."""
    for_sampling: bool = False
    """A sampler needs only a good start, and its priors keep items from the steep curves that restarts find."""


class Mode(NamedTuple):
    estimates: Estimates
    log_likelihood: float
    iterations: int
    problem: str
    """Why it is not the peak, or else empty."""


class SamplingTarget(NamedTuple):
    """A posterior in nearly standard normal coordinates, ready to be sampled."""

    objective: Objective
    whitening: Whitening
    target: Target
    shape: tuple[int, int]
    """The numbers of the target's coordinates and of its chains."""
    tuned_at: Callable[[Floats], "SamplingTarget"] | None = None
    """Gives the same posterior in coordinates that suit other values than the mode's."""


class Integrator(ABC):
    """Serves one fit: first `find_mode`, or `sampling_target` and then `average_over`, and last `scores`."""

    def __init__(self, parameters: ParameterTable, data: Dataset, priors: tuple[Prior, ...]) -> None:
        self.parameters, self.data, self.priors = parameters, data, priors

    @staticmethod
    @abstractmethod
    def objection(parameters: ParameterTable) -> str | None:
        """Return why it cannot integrate this model, or None if it can."""

    @property
    @abstractmethod
    def patterns(self) -> Patterns:
        """Of all persons."""

    @abstractmethod
    def find_mode(self, effort: Effort, start: Floats | None = None) -> Mode:
        """With `start`, climb once from those values, and do not search for other peaks."""

    @abstractmethod
    def sampling_target(self, effort: Effort) -> SamplingTarget: ...

    @abstractmethod
    def average_over(self, estimates: Estimates) -> float:
        """Find persons' posteriors over the draws of `estimates`. Return the log-likelihood at their mean."""

    @abstractmethod
    def scores(self, values: Floats, kind: str) -> Scores:
        """Return `eap`, `map` or `ml` scores at the values that were found."""
