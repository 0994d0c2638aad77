"""Which of a fit's values are estimates in their own right, and of which group's truth."""

from typing import NamedTuple

import numpy as np

from simstudy.arrays import Bools, Floats, Ints
from simstudy.data import Forms
from simstudy.estimate.parameter_table import ParameterTable
from simstudy.metrics.record import ALL_GROUPS
from simstudy.metrics.scales import ANY_VALUE, held_by_fit
from simstudy.model.bound import NO_ITEM


class Distinct(NamedTuple):
    """An entry for each value of all the fit's groups, except those that only repeat an earlier group's."""

    positions: Ints
    groups: Ints
    """From 1, or ALL_GROUPS for a value that is the same in all of them."""
    true_groups: Ints
    """From 0: the first group that has the value and was given its item. It is compared with that group's truth."""
    fixed: Bools


def distinct_values(parameters: ParameterTable, forms: Forms, derived: bool) -> Distinct:
    """`forms` are those of the true groups, which a fit that pools them does not tell apart."""
    labels = parameters.derived_labels if derived else parameters.labels
    items = labels.item[labels.group == 0]
    # An item value that every group holds alike is one value, even if the item is free to differ.
    held_alike = (parameters.held == parameters.held[0]).all(axis=0) & (parameters.bound_model.labels.item != NO_ITEM)
    is_new = parameters.distinct.reshape(parameters.groups, -1).copy()
    is_new[1:, held_alike] = False
    fixed = labels.fixed
    if derived:
        is_new = np.array([_depend_on(parameters, row) for row in is_new])
        is_new[0] = True
        if held_by_fit(parameters).any():
            fixed = fixed | ~np.concatenate([_depend_on(parameters, np.isnan(row)) for row in parameters.held])
    groups, columns = np.nonzero(is_new)
    given = np.array(forms)[:, items] | (items == NO_ITEM)
    true_groups = np.where(groups == 0, given.argmax(axis=0)[columns], groups)
    shown = np.where(is_new.sum(axis=0)[columns] > 1, true_groups + 1, ALL_GROUPS)
    positions = np.flatnonzero(is_new)
    return Distinct(positions, shown, true_groups, fixed[positions])


def _depend_on(parameters: ParameterTable, chosen: Bools) -> Bools:
    """Return which of one group's derived values depend on the chosen ones of its values."""
    values: Floats = np.where(chosen, np.nan, ANY_VALUE)
    return np.isnan(parameters.bound_model.derive(values))
