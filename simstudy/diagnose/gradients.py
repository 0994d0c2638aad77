"""How much each item's own parameters were free to follow the data."""

import numpy as np

from simstudy.arrays import MISSING, Floats, Ints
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
    """Return the gradient of the log-likelihood in each item's own parameters, with a row for each who answered it.

    It is the posterior mean of the gradient of the log probability of their response.
    """
    slots, by_item = _slots_of_items(context), np.ascontiguousarray(context.responses.T)
    answered = [np.flatnonzero(responses != MISSING) for responses in by_item]
    gradients: list[Floats] = [np.zeros((len(who), len(own))) for who, own in zip(answered, slots, strict=True)]
    for group in context.groups:
        slopes, members = _slopes(group), np.arange(by_item.shape[1])[group.members]
        for persons, posterior in group.posteriors():
            for item, by_slot in slopes.items():
                responses = by_item[item, members[persons]]
                given = np.flatnonzero(responses != MISSING)
                # Copying rows costs about as much as multiplying them.
                table, is_sparse = np.vstack(list(by_slot.values())), 2 * len(given) < len(responses)
                means = posterior[given] @ table.T if is_sparse else (posterior @ table.T)[given]
                means = means.reshape(len(given), len(by_slot), len(table) // len(by_slot))
                rows = np.searchsorted(answered[item], members[persons][given])
                columns = np.searchsorted(slots[item], list(by_slot))
                gradients[item][rows[:, None], columns] = means[np.arange(len(given)), :, responses[given]]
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
