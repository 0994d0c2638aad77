"""Directions that shift or stretch the scale of some booklets against the others.

Only the items that they share tie booklets together, so EM is nearly as slow along these as along the whole scale.
Move item j's scale by x_j. If each response has the information u about that, and the population has 1 about a
person, then a person with the items S has about u sum(x_j^2) - (u sum(x_j))^2 / (1 + u |S|), summed over S. The
directions invert the sum over persons by Woodbury's identity. They only guide the climb.
"""

from typing import Self

import numpy as np

from simstudy.arrays import Floats, Ints
from simstudy.estimate.parameter_table import ParameterTable
from simstudy.estimate.patterns import Patterns
from simstudy.estimate.score_group_kernels import count_by_group
from simstudy.model.abilities import HasLocalPeaks
from simstudy.model.bound import NO_ITEM

FEWEST_RESPONSES = 100_000
"""With fewer, the iterations that are saved do not repay the directions."""
MOST_BOOKLETS = 300
STIFFEST = 0.7
"""EM needs no help with a shape that is stiffer."""


class LocalScales:
    def __init__(self, shapes: Floats, stiffness: Floats) -> None:
        """Each row of `shapes` has an x for each item. Its `stiffness`, from 0 to 1, is how much booklets resist it."""
        self.shapes, self.stiffness = shapes, stiffness

    @classmethod
    def of(cls, parameters: ParameterTable, patterns: Patterns) -> Self | None:
        """Return None unless persons answered short stretches of the test. Those with about the same are a booklet."""
        (persons, items), rows, starts = patterns.responses.shape, patterns.rows, patterns.starts
        length = len(patterns.chosen) / persons
        if len(patterns.chosen) < FEWEST_RESPONSES or length > items / 2 or not _has_one_scale_and_peak(parameters):
            return None
        first, last = (rows.item[patterns.chosen.take(at, mode="clip")] for at in (starts[:-1], starts[1:] - 1))
        if np.abs(last - first).mean() > 0.7 * items:
            return None
        step = max(int(length) // 4, 1)
        _, booklet, sizes = np.unique(first // step * items + last // step, return_inverse=True, return_counts=True)
        if len(sizes) > MOST_BOOKLETS:
            return None
        by_row = np.zeros((len(sizes), rows.count))
        count_by_group(starts, patterns.chosen, booklet, by_row)
        counts = np.empty((len(sizes), items))
        counts[:, rows.order] = np.add.reduceat(by_row, rows.first[rows.order], axis=1)
        scaled, whole = counts / np.sqrt(sizes)[:, None], np.sqrt(sizes / persons)
        shares = scaled / np.maximum(patterns.answered, 1)
        resistance = (np.diag(counts.sum(axis=1) / sizes) - shares @ scaled.T) / length
        stiffness, axes = np.linalg.eigh(resistance + np.outer(whole, whole))  # That leaves out the whole scale.
        slow = stiffness < STIFFEST
        return cls(np.sqrt(persons) * axes[:, slow].T @ shares, stiffness[slow])

    def directions(self, of_whole_scale: Floats, information: Floats, parameters: ParameterTable) -> Floats:
        """Return each shape of each direction `of_whole_scale` that moves nothing which items share."""
        item, slots, found = _item_of_slot(parameters), parameters.blocks.slots, [of_whole_scale[:0]]
        for direction in of_whole_scale:
            if np.abs(direction[item == NO_ITEM]).max(initial=0) < 1e-6 * np.abs(direction).max():
                by_block = np.append(direction, 0.0)[slots]
                of_items = np.einsum("bi,bij,bj->", by_block, information, by_block)
                found.append(self.shapes[:, item] * direction / np.sqrt(1 + of_items * self.stiffness)[:, None])
        return np.concatenate(found)


def _has_one_scale_and_peak(parameters: ParameterTable) -> bool:
    """Items with natural limits, such as guessing, or with local peaks could end on another peak by another path."""
    bound_model = parameters.bound_model
    item_sets = [part.item_set for part in bound_model.parts]
    is_rugged = any(
        isinstance(each, HasLocalPeaks) or any(any(p.natural) for p in each.parameters) for each in item_sets
    )
    return parameters.groups == bound_model.trait_count == 1 and parameters.count > 0 and not is_rugged


def _item_of_slot(parameters: ParameterTable) -> Ints:
    """It is NO_ITEM for the traits' coordinates, and for those that items share."""
    value, slot, _ = parameters.entries
    items, found = parameters.labels.item[value], np.empty(parameters.count, int)
    found[slot] = items
    found[slot[found[slot] != items]] = NO_ITEM
    return found
