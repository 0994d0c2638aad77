"""What an estimator is: a method, with its own options and what it supports."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from simstudy.data import Dataset
from simstudy.estimate.integrator import USUAL_TOLERANCE
from simstudy.estimate.parameter_table import ParameterTable
from simstudy.estimate.priors import Prior
from simstudy.estimate.result import Result
from simstudy.score.scores import PLAUSIBLE
from simstudy.settings import Choice, Number, Setting, Whole, setting, settings_of


@dataclass(frozen=True)
class Method:
    """How estimates were made, as far as what follows a fit needs to know."""

    name: ClassVar[str]
    takes_priors: ClassVar[bool] = False
    priors: tuple[Prior, ...] = ()
    scores: str = "eap"

    @property
    def settings(self) -> dict[str, Setting]:
        return settings_of(type(self))

    def content(self) -> dict[str, Any]:
        priors = {name: density for prior in self.priors for name, density in prior.content().items()}
        options = {key: value for key, value in vars(self).items() if value is not None}
        return {"method": self.name} | options | {"priors": priors}


@dataclass(frozen=True)
class Estimator(Method, ABC):
    def fit(self, parameters: ParameterTable, data: Dataset) -> Result:
        # A trial step may leave the range of floats. The estimator sees that in the result and steps back.
        with np.errstate(all="ignore"):
            return self.estimate(parameters, data)

    @abstractmethod
    def estimate(self, parameters: ParameterTable, data: Dataset) -> Result: ...

    def check(self, parameters: ParameterTable) -> None:
        """Refuse a fit that no responses could make possible."""


@dataclass(frozen=True)
class Iterative(Estimator, ABC):
    scores: str = setting(
        "eap",
        Choice(("eap", "map", "ml", "wle", "sum-eap", PLAUSIBLE)),
        "How persons are [scored](scoring.md#kinds-of-scores).",
    )
    tolerance: float = setting(USUAL_TOLERANCE, Number(1e-10, 1), "Twice the log-likelihood that may be left to gain.")
    max_iterations: int = setting(2000, Whole(1, 100_000), "After these, a fit has not converged.")
