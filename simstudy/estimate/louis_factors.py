"""The sum of persons' posterior covariances of s, from a factor of each.

A posterior is narrow, and s is smooth. So a few rows F make up a person's covariance F'F, however many items and
categories there are.
"""

from collections.abc import Iterator

import numpy as np

from simstudy.arrays import Floats, Ints
from simstudy.compiled.lanes import SINGLE_LANES
from simstudy.estimate import louis_factor_kernels as kernels
from simstudy.estimate.louis_kernels import add_at_slots
from simstudy.estimate.louis_slopes import Derivatives
from simstudy.estimate.patterns import Patterns

UNEXPLAINED = 1e-6
"""What F may leave of a person's variances in all, each as a share of the mean of s^2 over persons."""
FLOATS_AT_ONCE = 2**20
FEWEST_LINES = 1000
"""Of the factors that are multiplied at once. With fewer, adding up the products would cost more than they do."""


class Factors:
    """Single precision is enough for them, since a covariance is no small difference of large sums."""

    def __init__(self, patterns: Patterns, derivatives: Derivatives, counts: Floats) -> None:
        self._lists, self._slopes, rows = (patterns.starts, patterns.chosen), derivatives.slopes[:-1], patterns.rows
        self._slots, self._item_slots = derivatives.slots[rows.item], derivatives.slots
        self.squares = np.zeros_like(derivatives.bends)
        """Each item's sum of E(s s') over all persons."""
        kernels.add_squares(self._slopes, counts, rows.item, self.squares)
        sums = np.diagonal(self.squares, axis1=1, axis2=2)
        self._importances = (patterns.answered[:, None] / (UNEXPLAINED * sums + 1e-30))[rows.item]
        width = SINGLE_LANES * (int(np.diff(patterns.starts).max()) * self._slots.shape[1] // SINGLE_LANES + 1)
        self._factors = np.zeros((max(FLOATS_AT_ONCE // width, FEWEST_LINES + counts.shape[1]), width), np.float32)

    def add_together(self, persons: Ints, posteriors: Floats, items: Ints, half: Floats) -> None:
        """Add half of the covariances of persons who answered most of these `items`, and no others."""
        slots = np.unique(self._item_slots[items])
        places = np.searchsorted(slots, self._slots)
        for some, ends in self._pieces(persons, posteriors):
            aligned = np.zeros((ends[-1], len(slots)), np.float32)
            kernels.align_factors(*self._lists, some, ends, self._factors, places, aligned)
            add_at_slots(aligned.T @ aligned, slots, 0.5, half)

    def add_one_by_one(self, persons: Ints, posteriors: Floats, half: Floats) -> None:
        """The same for persons who have few items in common."""
        for some, ends in self._pieces(persons, posteriors):
            kernels.add_covariances(*self._lists, some, ends, self._factors, self._slots, half)

    def _pieces(self, persons: Ints, posteriors: Floats) -> Iterator[tuple[Ints, Ints]]:
        """Fill the factors with those of some persons at a time. Yield them, with where the rows of each end."""
        while len(persons):
            ends = np.empty(len(persons), int)
            done = kernels.factor_covariances(
                *self._lists, persons, posteriors, self._slopes, self._importances, self._factors, ends
            )
            yield persons[:done], ends[:done]
            persons, posteriors = persons[done:], posteriors[done:]
