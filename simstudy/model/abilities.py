"""What an item set may offer beyond its curves. Each ability only adds speed or reach, and is tested against them.

| ability | without it |
|---|---|
| a pullback, and its gradient in the traits | finite differences |
| `Samples` | responses are drawn from the whole table |
| `HasManyCategories` | the whole table is computed |
| `HasLinearTerms` | the sampler makes a row of the table for each category |
| `HasUtilities` | three or more traits are integrated through the curves, in NumPy |
| `HasLocalPeaks` | a restart moves every value by a normal draw |
| `HasRidges` | the sampler needs many small steps along them |
| `HasLatentResponses` | the method `uls` is not offered |
"""

from abc import abstractmethod
from collections.abc import Callable
from enum import IntEnum
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from simstudy.arrays import Floats, Ints
from simstudy.model.item_set import ItemSet, Pullback

STEP = 1e-5


class Link(IntEnum):
    """How utilities u give the probability of an outcome r."""

    SOFTMAX = 0
    """Proportional to exp(scores[r] @ u + offset_r)."""
    SEQUENTIAL = 1
    """The statements scores[r] are chosen in turn, each by a softmax of the remaining utilities."""
    CUMULATIVE = 2
    """P(r or higher) = logistic(sum(u) + offset_(r-1))."""
    ASYMPTOTES = 3
    """P(right) = offset_1 + (offset_2 - offset_1) logistic(sum(u) + offset_0). Without a third offset, it is 1."""


class Utilities(NamedTuple):
    """A response function of utilities u_k = slope_k * theta[trait_k] + intercept_k. The slopes come first."""

    link: Link
    traits: Ints
    """From 0, shaped (items, utilities)."""
    scores: Floats
    categories: Ints
    """The category of each outcome."""
    has_intercepts: bool
    """Whether intercepts follow the slopes. Otherwise the remaining values times `offsets` are the offsets."""
    offsets: Floats = np.empty((0, 0))


class LatentResponses(NamedTuple):
    """Normal variables, several for each item, which are observed through thresholds."""

    loadings: Floats
    """Shaped (items, variables, traits)."""
    thresholds: Floats
    """Rising, shaped (items, variables, levels - 1)."""
    residuals: Floats
    """Covariances given the traits, shaped (items, variables, variables)."""
    levels: Ints
    """The level of each variable in each category, shaped (categories, variables), or MISSING if it is left open."""
    deciding: Ints
    """The variables whose levels imply all that a category tells, shaped (categories, count)."""


class Samples(ItemSet):
    @abstractmethod
    def sample(self, values: Floats, theta: Floats, rng: Generator) -> Ints:
        """Draw a category for each item and point without the whole table."""


class HasManyCategories(ItemSet):
    is_restricted = False

    @abstractmethod
    def restricted(self, categories: Ints) -> "HasManyCategories":
        """Return an item set whose table has only these `categories`, shaped (items, count)."""

    @abstractmethod
    def chosen(self, values: Floats, theta: Floats, responses: Ints) -> Floats:
        """Return the probability of one category at each point, both shaped (items, points)."""

    @abstractmethod
    def information(self, values: Floats, theta: Floats, persons: Floats) -> Floats:
        """Return each item's Fisher information in its values, for numbers of `persons` shaped (items, points)."""


ChainCurves = tuple[Floats, Callable[[Floats], Floats]]
"""Logarithms, and the way from counts of their shape to the gradient of sum(counts * logarithms) in the values."""


class HasLinearTerms(ItemSet):
    """P(x | theta) = M_class(x)(theta) exp(sum over f of feature_f(x) (slope_f theta + intercept_f)), for one trait."""

    classes: int
    slopes: slice
    intercepts: slice

    @abstractmethod
    def statistics(self, responses: Ints) -> tuple[Ints, Ints]:
        """For responses shaped (persons, items), return their classes, and their features along a third axis."""

    @abstractmethod
    def class_logs(self, values: Floats, theta: Floats) -> ChainCurves:
        """Return log M for LANES chains, shaped (items, classes, points, chains), in the precision of `theta`.

        `values` are shaped (items, values, chains), and `theta` (points, chains).
        """


class HasUtilities(ItemSet):
    @abstractmethod
    def utilities(self) -> Utilities:
        """Describe the response function to the kernels for three or more traits."""


class HasLatentResponses(ItemSet):
    @abstractmethod
    def latent_responses(self, values: Floats) -> LatentResponses:
        """Describe the response function to least squares."""


class HasLocalPeaks(ItemSet):
    other_starts = 0
    """How many draws of `scatter` a fit tries for one item at a time. It is 0 if items share their peaks."""
    steep_traits: tuple[int, ...] = ()
    """The traits in which its other peaks have steep curves, so that a search needs close nodes."""

    def landmarks(self, theta: Floats) -> tuple[Floats, Floats] | None:
        """Return fewer points and a matrix M, such that the table at `theta` is always that at those points times M."""
        return None

    @abstractmethod
    def scatter(self, values: Floats, turn: int, rng: Generator) -> Floats:
        """Return random start values, which differ enough from the usual `values` to lead to other peaks.

        `turn` counts the draws. The first `other_starts` should try each kind of peak, and later ones serve restarts.
        """


Bend = Callable[[Floats], tuple[Floats, Floats, Callable[[Floats], Floats]]]
"""From values shaped (chains, items, parameters) to bent ones, each chain's log Jacobian, and the pullback of both."""


class HasRidges(ItemSet):
    """Data fix a curved function of an item's values much better than the values themselves."""

    @abstractmethod
    def bend(self, mode: Floats, low: Floats, high: Floats, persons: int) -> Bend | None:
        """Return a one-to-one map that turns straight lines into the ridges, and keeps the `mode` in place.

        It must keep the constraints, and the limits of bounded priors, which are NaN for the other values.
        """


def other_starts(item_set: ItemSet) -> int:
    return item_set.other_starts if isinstance(item_set, HasLocalPeaks) else 0


def scatter(item_set: ItemSet, values: Floats, turn: int, rng: Generator) -> Floats:
    return item_set.scatter(values, turn, rng) if isinstance(item_set, HasLocalPeaks) else jitter(item_set, values, rng)


def jitter(item_set: ItemSet, values: Floats, rng: Generator) -> Floats:
    ranges = np.concatenate([np.full(p.size, p.bounds[1] - p.bounds[0]) for p in item_set.parameters])
    return values + np.minimum(ranges / 6, 1.0) * rng.standard_normal(values.shape)


def pull_back(
    item_set: ItemSet, values: Floats, theta: Floats, pullback: Pullback | None, counts: Floats
) -> tuple[Floats, Callable[[int], Floats]]:
    """Return both parts of the `Gradient`, by finite differences where the item set gives none."""
    in_values, in_trait = pullback(counts) if pullback else (value_differences(item_set, values, theta, counts), None)
    return in_values, in_trait or partial(trait_differences, item_set, values, theta, counts)


def value_differences(item_set: ItemSet, values: Floats, theta: Floats, counts: Floats) -> Floats:
    """Items are independent, so one nudge serves the same parameter of all."""
    gradient, weights = np.empty_like(values), _per_change(item_set, values, theta, counts)
    for column, nudge in enumerate(STEP * np.eye(values.shape[1])):
        change = item_set.curves(values + nudge, theta)[0] - item_set.curves(values - nudge, theta)[0]
        gradient[:, column] = np.einsum("jcq,jcq->j", weights, change)
    return gradient


def trait_differences(item_set: ItemSet, values: Floats, theta: Floats, counts: Floats, trait: int) -> Floats:
    nudge = STEP * (np.arange(len(theta)) == trait)[:, None]
    above, below = (item_set.curves(values, theta + way * nudge)[0] for way in (1, -1))
    return np.einsum("jcq,jcq->q", counts, (above - below) / np.maximum(above + below, 1e-300)) / STEP


def _per_change(item_set: ItemSet, values: Floats, theta: Floats, counts: Floats) -> Floats:
    return counts / (2 * STEP * np.maximum(item_set.curves(values, theta)[0], 1e-300))
