"""How much each item's own parameters were free to follow the data."""

import numpy as np

from simstudy.arrays import Floats, Ints
from simstudy.diagnose.context import FitContext, GroupContext
from simstudy.estimate.objective import STEP
from simstudy.estimate.parameter_table import FIXED


def movable_parameters(context: FitContext) -> list[Floats]:
    """Count the parameters that each item has to itself, in all groups, but for those that a bound holds."""
    parameters = context.estimates.parameters
    free = parameters.free(context.estimates.values)
    inside = (free > parameters.lower + 1e-7) & (free < parameters.upper - 1e-7)
    return list(np.array([inside[slots].sum() for slots in _slots_of_items(context)], float))


def item_gradients(context: FitContext) -> list[Floats]:
    """Return the gradient of each person's log-likelihood in each item's own parameters: (persons, parameters).

    It is the posterior mean of the gradient of the log probability of their response. Where that is missing, the row
    means nothing.
    """
    slots = _slots_of_items(context)
    gradients: list[Floats] = [np.zeros((len(context.responses), len(of_item))) for of_item in slots]
    for group in context.groups:
        slopes, members = _slopes(group), np.arange(len(context.responses))[group.members]
        for persons, posterior in group.posteriors():
            for item, by_slot in slopes.items():
                means = posterior @ np.vstack(list(by_slot.values())).T
                chosen = means.reshape(len(means), len(by_slot), -1)[
                    np.arange(len(means)), :, group.responses[persons, item]
                ]
                gradients[item][members[persons, None], np.searchsorted(slots[item], list(by_slot))] = chosen
    return gradients


def _slots_of_items(context: FitContext) -> list[Ints]:
    """Return each item's free coordinates in rising order, without those that all items share."""
    found: list[set[int]] = [set() for _ in context.bound_model.items]
    for group in context.groups:
        for part, chart in zip(context.bound_model.parts, group.charts, strict=False):
            for item, slots in zip(part.items, chart.slots[:, ~chart.columns.shared].tolist(), strict=True):
                found[item].update(slots)
    return [np.array(sorted(slots - {FIXED}), int) for slots in found]


def _slopes(group: GroupContext) -> dict[int, dict[int, Floats]]:
    """Return, by item and by coordinate of its own, the slopes of its log probabilities at each node."""
    parameters, tables = group.fit.estimates.parameters, group.tables
    found: dict[int, dict[int, Floats]] = {}
    free = parameters.free(group.fit.estimates.values)
    for part, chart in zip(group.bound_model.parts, group.charts, strict=False):
        for column, values in parameters.nudges(chart, free, STEP):
            if chart.columns.shared[column]:
                continue
            nudged = group.tables_at(values)
            for item, slot in zip(part.items.tolist(), chart.slots[:, column].tolist(), strict=True):
                if slot != FIXED:
                    found.setdefault(item, {})[slot] = (nudged[item] - tables[item]) / (STEP * tables[item] + 1e-300)
    return found
