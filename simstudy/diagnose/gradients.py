"""How much each item's own parameters were free to follow the data."""

import numpy as np

from simstudy.arrays import Floats
from simstudy.diagnose.context import FitContext
from simstudy.estimate.objective import STEP
from simstudy.estimate.parameter_table import FIXED


def movable_parameters(context: FitContext) -> list[Floats]:
    """Count the parameters that each item has to itself, but for those that a bound holds."""
    parameters, counts = context.estimates.parameters, np.empty(len(context.bound_model.items))
    free = parameters.free(context.estimates.values)
    inside = (free > parameters.lower + 1e-7) & (free < parameters.upper - 1e-7)
    for part, chart in zip(context.bound_model.parts, parameters.charts, strict=False):
        counts[part.items] = ((chart.slots != FIXED) & ~chart.columns.shared & inside[chart.slots]).sum(axis=1)
    return list(counts)


def item_gradients(context: FitContext) -> list[Floats]:
    """Return the gradient of each person's log-likelihood in each item's own parameters: (persons, parameters).

    It is the posterior mean of the gradient of the log probability of their response. Where that is missing, the row
    means nothing.
    """
    bound_model, parameters, tables = context.bound_model, context.estimates.parameters, context.tables
    free = parameters.free(context.estimates.values)
    slopes: list[list[Floats]] = [[] for _ in bound_model.items]
    for part, chart in zip(bound_model.parts, parameters.charts, strict=False):
        for slot, values in parameters.nudges(chart, free, STEP):
            nudged = context.tables_at(values)
            for item in part.items:
                slopes[item].append(
                    (nudged[item] - tables[item]) / (STEP * tables[item] + 1e-300) * ~chart.columns.shared[slot]
                )
    gradients: list[Floats] = [np.empty((len(context.responses), len(of_item))) for of_item in slopes]
    for persons, posterior in context.posteriors():
        for gradient, of_item, column in zip(gradients, slopes, context.responses[persons].T, strict=True):
            for parameter, slope in enumerate(of_item):
                gradient[persons, parameter] = np.vecdot(slope[column], posterior)
    return gradients
