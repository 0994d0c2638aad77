"""Persons' scores while their tests go on."""

import numpy as np

from simstudy.arrays import Floats, Ints
from simstudy.compiled.lanes import aligned_empty
from simstudy.score.scores import Scores
from simstudy.score.tabulated import TabulatedItems
from simstudy.score.tabulated_kernels import update_posteriors
from simstudy.score.weighted import peak_scores, prior_gradient, warm_gradient


class RunningMeans:
    """EAP scores under the normal population of the bank's model."""

    def __init__(self, bank: TabulatedItems, persons: int) -> None:
        self.bank = bank
        mean, sd, _ = bank.bound_model.moments(bank.values)
        self._posteriors = aligned_empty((persons, len(bank.nodes)))
        self._posteriors[:] = np.exp(-0.5 * ((bank.nodes - mean) / sd) ** 2)
        self._means, self._sds = np.full(persons, mean[0]), np.full(persons, sd[0])

    def add(self, persons: Ints, items: Ints, categories: Ints) -> None:
        """Take one more response from each of `persons`."""
        bank, rows = self.bank, self.bank.first_rows[items] + categories
        update_posteriors(self._posteriors, persons, bank.probabilities, rows, bank.nodes, self._means, self._sds)

    @property
    def scores(self) -> Scores:
        return Scores(self._means[:, None], self._sds[:, None], np.zeros((len(self._means), 1), bool))

    def provisional(self, persons: Ints) -> tuple[Floats, Floats]:
        """Return the trait for which to choose each person's next item, and their score's standard error."""
        return self._means[persons], self._sds[persons]


class RunningPeaks(RunningMeans):
    """MAP, ML or WLE scores. While a score is not finite, items are chosen for the EAP."""

    def __init__(self, bank: TabulatedItems, persons: int, kind: str) -> None:
        super().__init__(bank, persons)
        self._weighted, self._gradients = kind == "wle", np.zeros(self._posteriors.shape)
        if self._weighted:
            self._information, self._warm_terms = np.zeros((2, *self._posteriors.shape))
        if kind == "map":
            self._gradients[:] = prior_gradient(bank)
        self._scores = peak_scores(bank, self._gradients)

    def add(self, persons: Ints, items: Ints, categories: Ints) -> None:
        super().add(persons, items, categories)
        bank, information = self.bank, None
        self._gradients[persons] = gradients = (
            self._gradients[persons] + bank.gradients[bank.first_rows[items] + categories]
        )
        if self._weighted:
            self._information[persons] = information = self._information[persons] + bank.information[items]
            self._warm_terms[persons] = warm_terms = self._warm_terms[persons] + bank.warm_terms[items]
            gradients += warm_gradient(information, warm_terms)
        for of_all, of_these in zip(self._scores, peak_scores(bank, gradients, information), strict=True):
            of_all[persons] = of_these

    @property
    def scores(self) -> Scores:
        return self._scores

    def provisional(self, persons: Ints) -> tuple[Floats, Floats]:
        estimate, se, runaway = (column[persons, 0] for column in self._scores)
        return np.where(runaway, self._means[persons], estimate), se
