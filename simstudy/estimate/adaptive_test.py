"""An adaptive test as a method: the items are known, and each person is scored on those that the test picks."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from simstudy.data import Dataset
from simstudy.errors import InputError
from simstudy.estimate.estimator import Estimator
from simstudy.estimate.parameter_table import ParameterTable
from simstudy.estimate.result import Estimates, Result, Status
from simstudy.score.adaptive.administer import USUAL_CELLS, administer
from simstudy.score.adaptive.rules import AdaptiveTest
from simstudy.score.tabulated import check_size
from simstudy.traits.normal import NormalTraits

ADAPTIVE_SCORES = ("eap", "map", "ml", "wle")


@dataclass(frozen=True)
class Adaptive(Estimator):
    """It has no likelihood to compare, since every rule sees other responses."""

    name = "adaptive"
    test: AdaptiveTest = field(default_factory=AdaptiveTest)

    def content(self) -> dict[str, Any]:
        return {"method": self.name, "scores": self.scores, "adaptive": self.test.content()}

    def check(self, parameters: ParameterTable) -> None:
        bound_model = parameters.bound_model
        if bound_model.trait_count > 1 or not isinstance(bound_model.distribution, NormalTraits):
            raise InputError("an adaptive test needs a model of one normal trait.")
        for position in np.flatnonzero(~parameters.labels.fixed):
            item, name = parameters.labels.item[position] + 1, parameters.labels.name[position]
            raise InputError(
                f"an adaptive test estimates nothing but scores, and {name} of item {item} is not known."
                if item
                else f"an adaptive test cannot estimate {name}. Give it a number."
            )
        check_size(bound_model, USUAL_CELLS)

    def estimate(self, parameters: ParameterTable, data: Dataset) -> Result:
        estimates = Estimates.known(parameters)
        scores, tests, problem = administer(
            self.test, parameters.bound_model, estimates.values, data.responses, self.scores, data.item_names
        )
        message = "; ".join(filter(None, [problem, *tests.shortfalls()]))
        return Result(Status.after(problem), message, estimates, scores, administered=tests)
