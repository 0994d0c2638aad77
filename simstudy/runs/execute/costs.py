"""What a fit of each series costs: measured where it has run, and otherwise scaled from fits of its kind."""

from collections.abc import Callable

import numpy as np

from simstudy.arrays import Bools, Floats, Ints
from simstudy.runs.replicate.replication import Series

GUESSED_SECONDS = 5e-8
"""For each unit of size, before anything is measured."""
SAMPLING_IS_SLOWER = 300


def size_of(series: Series) -> float:
    sampled = series.fit.method.name == "bayes"
    return (series.condition.persons + 1000) * series.condition.items * (SAMPLING_IS_SLOWER if sampled else 1)


class Costs:
    def __init__(self, series: list[Series], size: Callable[[Series], float] = size_of) -> None:
        kinds = [f"{each.fit.model.name} {each.fit.method.name}" for each in series]
        self._kinds = np.unique(kinds, return_inverse=True)[1]
        self._sizes = np.array([size(each) for each in series], float)
        self._spent = np.zeros(len(series))
        self.measured = np.zeros(len(series), int)
        """How many fits of each series."""
        self.each: Floats = GUESSED_SECONDS * self._sizes
        self.known: Bools = np.zeros(len(series), bool)
        """Whether a fit of the same kind has been measured."""

    def add(self, series: Ints, amounts: Floats) -> None:
        """Note the cost of some fits, each with the position of its series."""
        np.add.at(self._spent, series, amounts)
        np.add.at(self.measured, series, 1)
        spent, sizes = (np.bincount(self._kinds, own) for own in (self._spent, self._sizes * self.measured))
        rates = np.where(sizes > 0, spent / np.maximum(sizes, 1), GUESSED_SECONDS)
        means = self._spent / np.maximum(self.measured, 1)
        self.each = np.where(self.measured > 0, means, rates[self._kinds] * self._sizes)
        self.known = sizes[self._kinds] > 0
