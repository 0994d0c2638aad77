"""Response functions that are a logistic mixture of two sets of curves."""

import numpy as np

from simstudy.arrays import Floats
from simstudy.model.links import odds
from simstudy.model.mixture_kernels import mix, unmix


class Runs:
    """A trait's values with repeats removed. On a grid of two traits the first takes few values."""

    def __init__(self, trait: Floats) -> None:
        self.edges = np.flatnonzero(np.concatenate(([True], trait[1:] != trait[:-1], [True])))
        self.trait = trait[self.edges[:-1]]


class Mixture:
    """table = (1 - w) components[0] + w components[1], with w = logistic(logits) for each item and point."""

    def __init__(self, components: Floats, logits: Floats, runs: Runs) -> None:
        self._components, self._edges = components, runs.edges
        self._weights = np.empty((2, components.shape[1], logits.shape[1]))
        second = odds(logits)
        self._weights[0] = first = 1 / (1 + second)
        self._weights[1] = first * second
        self.table = np.empty((*components.shape[1:3], logits.shape[1]))
        mix(components, self._weights, self._edges, self.table)

    def pullback(self, counts: Floats) -> tuple[Floats, Floats]:
        """Return the counts that fall to each component, and the gradient in the logits."""
        in_components, by_logit = np.empty_like(self._components), np.zeros(self._weights.shape[1:])
        unmix(self._components, self._weights, self._edges, counts / self.table, in_components, by_logit)
        return in_components, by_logit
