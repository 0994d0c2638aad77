"""One trait whose density has an estimated shape."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from numpy.random import Generator

from simstudy.arrays import Floats
from simstudy.parameters import Parameter
from simstudy.traits.density import Density
from simstudy.traits.distribution import NodeGradient
from simstudy.traits.extended import Extended
from simstudy.traits.grid import Grid, Quadrature


@dataclass(frozen=True)
class Shaped(Extended):
    """theta = mean + sd * u, where u follows the `density`, with mean 0 and SD 1. The moments are those of `normal`."""

    moves_nodes = True

    density: Density = field(kw_only=True)

    @cached_property
    def parameters(self) -> tuple[Parameter, ...]:  # type: ignore[override]
        return (*self.normal.parameters, *self.density.parameters)

    @property
    def dependent_values(self) -> int:
        return self.density.dependent_values

    def curve(self, values: Floats, theta: Floats) -> Floats:
        """Return the density at the points `theta`."""
        mean, sd, _ = self.moments(values)
        return self.density.curve(values[self.added], (theta - mean) / sd) / sd

    def start(self) -> Floats:
        return np.concatenate([self.normal.start(), self.density.start()])

    def draw(self, values: Floats, rng: Generator, persons: int) -> Floats:
        return self.normal.place(self.of_normal(values), self.density.draw(values[self.added], rng, persons).T).T

    def quadrature(self, values: Floats, grid: Grid) -> Quadrature:
        standard, weights = self.density.quadrature(values[self.added], grid)
        return Quadrature(self.normal.place(self.of_normal(values), standard), weights)

    def gradient(self, values: Floats, grid: Grid, at_nodes: NodeGradient) -> Floats:
        if self.normal.is_standard:
            return self.density.gradient(values, grid, at_nodes)
        in_trait, sd = at_nodes.in_trait(0), self.moments(values).sd[0]
        standard = self.density.quadrature(values[self.added], grid).nodes[0]
        by_moment = {"mean": in_trait.sum(), "variance": standard @ in_trait / (2 * sd)}
        by_normal = [by_moment[parameter.name.rpartition("_")[2]] for parameter in self.normal.parameters]
        in_standard = at_nodes._replace(in_trait=lambda _: sd * in_trait)
        return np.concatenate([by_normal, self.density.gradient(values[self.added], grid, in_standard)])

    def information(self, values: Floats) -> Floats:
        of_shape = self.density.information(values[self.added])
        return np.concatenate([self.normal.information(self.of_normal(values)), of_shape])

    def rescale(self, values: Floats, mean: Floats, sd: Floats) -> Floats:
        shape = values[self.added] if sd[0] > 0 else self.density.reflected(values[self.added])
        return np.concatenate([self.normal.rescale(self.of_normal(values), mean, sd), shape])
