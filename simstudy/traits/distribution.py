"""What a trait distribution is. Integrators know distributions through this file alone."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar, NamedTuple

import numpy as np
from numpy.random import Generator

from simstudy.arrays import Bools, Floats
from simstudy.errors import InputError
from simstudy.parameters import Parameterised
from simstudy.traits.grid import Grid, Quadrature


def trait_family(trait: str) -> str:
    """Numbered traits, such as theta1 and theta2, form one family."""
    return trait.rstrip("0123456789")


class Moments(NamedTuple):
    mean: Floats
    sd: Floats
    correlation: Floats

    @classmethod
    def from_covariance(cls, mean: Floats, covariance: Floats) -> Moments:
        sd = np.sqrt(np.diag(covariance))
        return cls(mean, sd, covariance / np.outer(sd, sd))

    @classmethod
    def of_mixture(cls, groups: list[Moments], sizes: list[int]) -> Moments:
        """Return the moments of all groups together: the covariance is that within groups plus that between them."""
        mean = np.average([group.mean for group in groups], axis=0, weights=sizes)
        around_mean = [group.covariance + np.outer(group.mean - mean, group.mean - mean) for group in groups]
        return cls.from_covariance(mean, np.average(around_mean, axis=0, weights=sizes))

    @property
    def covariance(self) -> Floats:
        return self.correlation * np.outer(self.sd, self.sd)


class NodeGradient(NamedTuple):
    """The gradient of a log-likelihood in a quadrature. Each part is worked out only if it is called for."""

    in_trait: Callable[[int], Floats]
    """In one trait's value at each node."""
    in_log_weight: Callable[[], Floats]
    """This is the expected number of persons at each node."""


@dataclass(frozen=True)
class TraitDistribution(Parameterised, ABC):
    """Its `values` are one row, in the order of `parameters`."""

    moves_nodes: ClassVar[bool] = False
    """Whether its values move the nodes, as opposed to changing their weights."""
    farthest_reach: ClassVar[float] = 12.0
    """How far a grid may be widened, in SDs."""

    traits: tuple[str, ...] = ("theta",)
    absolute_trait: str | None = None
    """A trait whose scale the response function fixes, so that its mean and variance are estimable."""
    meaning: str = ""
    """Tells second traits apart that have one name, but are another thing in each model."""

    def has_traits_of(self, other: TraitDistribution) -> bool:
        return (self.traits, self.meaning) == (other.traits, other.meaning)

    @cached_property
    def movable(self) -> Bools:
        """Which traits have an arbitrary origin, unit and direction."""
        return np.array([trait != self.absolute_trait for trait in self.traits])

    @cached_property
    def moves_weights(self) -> Bools:
        """Which of its values change the weights of the nodes."""
        return np.full(self.width, not self.moves_nodes)

    @property
    def dependent_values(self) -> int:
        """How many of its values follow from the others, and so do not count as parameters."""
        return 0

    @abstractmethod
    def start(self) -> Floats:
        """Return start values."""

    @abstractmethod
    def moments(self, values: Floats) -> Moments: ...

    @abstractmethod
    def draw(self, values: Floats, rng: Generator, persons: int) -> Floats:
        """Return traits shaped (persons, traits)."""

    @abstractmethod
    def quadrature(self, values: Floats, grid: Grid) -> Quadrature:
        """Turn a grid for standard normal traits into nodes and weights for this distribution."""

    @abstractmethod
    def gradient(self, values: Floats, grid: Grid, at_nodes: NodeGradient) -> Floats:
        """Return the gradient in the values, given that in their `quadrature`."""

    @abstractmethod
    def information(self, values: Floats) -> Floats:
        """Return what one person's traits, if they were known, would say about each value."""

    def rescale(self, values: Floats, mean: Floats, sd: Floats) -> Floats:
        """Return the values of the distribution of (theta - mean) / sd, or NaN if there are none."""
        return np.full(self.width, np.nan)

    def values_of(self, moments: Moments) -> Floats:
        """Return the values that these moments give, and NaN for any that they leave open."""
        return np.full(self.width, np.nan)

    def across_groups(self) -> tuple[TraitDistribution, Floats]:
        """Return the distribution that each of several groups has, and the values that identify the reference.

        Those are NaN where the reference group's value is estimated too.
        """
        raise InputError("only normal traits can differ between groups.")
