"""The testlets of a bifactor model whose specific traits the data hardly determine, and which so have several peaks."""

from typing import NamedTuple

import numpy as np

from simstudy.arrays import Floats, Ints
from simstudy.estimate.parameter_table import ParameterTable
from simstudy.model.testlets import BifactorItems, Structured

RESIDUAL_CORRELATION = 1 / 6
"""Roughly that of two right-or-wrong items whose specific slopes are 1."""
CLEAR_Z = 3.0
STEEP = 4.0


class Testlet(NamedTuple):
    """Positions in a parameter table's values, with a row for each group."""

    values: Ints
    specific_slopes: Ints


def weak_testlets(parameters: ParameterTable, values: Floats, persons: int) -> list[Testlet]:
    """Return those in which no three items clearly depend on each other, or one item has taken the trait over."""
    model, labels = parameters.bound_model.model, parameters.labels
    if not (isinstance(model, Structured) and model.testlets):
        return []
    label_of_value, weak = np.array([*model.testlets, 0])[labels.item], []
    is_slope = (labels.name == BifactorItems.name) & ~labels.fixed
    for label in np.unique(label_of_value[is_slope]):
        within = label_of_value == label
        positions = (np.flatnonzero(chosen).reshape(parameters.groups, -1) for chosen in (within, within & is_slope))
        testlet = Testlet(*positions)
        sizes = np.sort(np.abs(values[testlet.specific_slopes[0]]))[-3:]
        if sizes[-1] > STEEP or RESIDUAL_CORRELATION * sizes[:2].prod() * persons**0.5 < CLEAR_Z:
            weak.append(testlet)
    return weak
