"""The estimator for each method."""

from dataclasses import dataclass

import numpy as np

from simstudy.data import Dataset
from simstudy.estimate.estimator import Estimator
from simstudy.estimate.marginal import Bayes, MarginalML
from simstudy.estimate.parameter_table import ParameterTable, parameter_table
from simstudy.estimate.result import Result, Status
from simstudy.estimate.uls import UnweightedLeastSquares
from simstudy.model.bound import bind
from simstudy.model.contract import Model, ScoresDirectly
from simstudy.score.scores import Scores


@dataclass(frozen=True)
class Direct(Estimator):
    """Scores that need no parameters."""

    name = "direct"

    def estimate(self, parameters: ParameterTable, data: Dataset) -> Result:
        model = parameters.bound_model.model
        assert isinstance(model, ScoresDirectly)
        scores = model.score(data.items, data.responses)[:, None]
        return Result(Status.CONVERGED, scores=Scores(scores, scores * np.nan, np.zeros(scores.shape, bool)))


ESTIMATORS: dict[str, type[Estimator]] = {
    estimator.name: estimator for estimator in (MarginalML, Bayes, UnweightedLeastSquares, Direct)
}


def estimate(model: Model, data: Dataset, estimator: Estimator) -> Result:
    """Fit a model with its usual trait distribution and parameter table."""
    return estimator.fit(parameter_table(bind(model, data.items), data.group_count), data)
