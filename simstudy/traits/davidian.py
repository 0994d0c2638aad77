"""Davidian curves: a squared polynomial times the normal density."""

import math
from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np
from numpy.polynomial.hermite_e import herme2poly, hermevander

from simstudy.arrays import Floats
from simstudy.parameters import Parameter
from simstudy.traits.density import Density
from simstudy.traits.distribution import NodeGradient
from simstudy.traits.grid import Grid, Quadrature

USUAL_DEGREE, HIGHEST_DEGREE = 2, 10


@dataclass(frozen=True)
class Davidian(Density):
    """z has the density (sum over k of c_k He_k(z) / sqrt(k!))^2 phi(z), and the trait is z standardised.

    He_k are the Hermite polynomials up to the `degree`, and the c_k have length 1 (Zhang and Davidian, 2001; Woods and
    Lin, 2009). The values are shape_k = c_k / (1 + c_0), which have no singular point as those papers' angles do.
    """

    name = "davidian"
    moves_nodes = True
    degree: int = USUAL_DEGREE

    @cached_property
    def parameters(self) -> tuple[Parameter, ...]:  # type: ignore[override]
        return (Parameter("shape", "Davidian shape", (-10.0, 10.0), range(1, self.degree + 1)),)

    def start(self) -> Floats:
        return np.zeros(self.degree)

    def reflected(self, values: Floats) -> Floats:
        return values * (-1.0) ** np.arange(1, self.degree + 1)

    def curve(self, values: Floats, theta: Floats) -> Floats:
        """There may be many rows of `values`, each with its row of `theta`."""
        coefficients = self.coefficients(values)
        mean, sd = self._moments_of_z(coefficients)
        z, of_powers = mean[..., None] + sd[..., None] * theta, coefficients @ self._powers
        polynomial = of_powers[..., -1, None] * z
        for power in range(self.degree - 1, 0, -1):
            polynomial += of_powers[..., power, None]
            polynomial *= z
        polynomial += of_powers[..., :1]
        return polynomial**2 * np.exp(-0.5 * z * z) * (sd[..., None] / math.sqrt(2 * math.pi))

    def log_density(self, values: Floats, theta: Floats) -> Floats:
        return np.log(self.curve(values, theta) + 1e-300)

    def coefficients(self, values: Floats) -> Floats:
        """Return the c_k, along the last axis."""
        squares = (values * values).sum(axis=-1, keepdims=True)
        return np.concatenate([1 - squares, 2 * values], axis=-1) / (1 + squares)

    def quadrature(self, values: Floats, grid: Grid) -> Quadrature:
        z, basis = _basis(grid, self.degree)
        coefficients = self.coefficients(values)
        mean, sd = self._moments_of_z(coefficients)
        return Quadrature((z - mean)[None] / sd, (basis @ coefficients) ** 2)

    def gradient(self, values: Floats, grid: Grid, at_nodes: NodeGradient) -> Floats:
        """The coefficients change the weights, and they move the nodes through the mean and SD of z."""
        z, basis = _basis(grid, self.degree)
        coefficients, in_trait = self.coefficients(values), at_nodes.in_trait(0)
        mean, sd = self._moments_of_z(coefficients)
        of_mean, of_square = 2 * self._moment_matrices @ coefficients
        of_sd = (of_square / 2 - mean * of_mean) / sd
        by_coefficient = 2 * (at_nodes.in_log_weight() / (basis @ coefficients + 1e-300)) @ basis
        by_coefficient -= (in_trait.sum() * of_mean + in_trait @ (z - mean) / sd * of_sd) / sd
        return (1 + coefficients[0]) * (
            by_coefficient[1:] - values * (by_coefficient[0] + by_coefficient @ coefficients)
        )

    @cached_property
    def _powers(self) -> Floats:
        """Row k has the coefficients of He_k(z) / sqrt(k!) in 1, z, z^2 and so on."""
        powers = np.zeros((self.degree + 1, self.degree + 1))
        for k in range(self.degree + 1):
            powers[k, : k + 1] = herme2poly([0] * k + [1]) / math.sqrt(math.factorial(k))
        return powers

    @cached_property
    def _moment_matrices(self) -> Floats:
        """The M for which c'M c is the mean of z, and that of z^2, from z He_k = He_(k+1) + k He_(k-1)."""
        above = np.diag(np.sqrt(np.arange(1.0, self.degree + 2)), 1)
        times_z = above + above.T
        return np.array([times_z, times_z @ times_z])[:, :-1, :-1]

    def _moments_of_z(self, coefficients: Floats) -> tuple[Floats, Floats]:
        mean, square = (coefficients @ self._moment_matrices * coefficients).sum(axis=-1)
        return mean, np.sqrt(square - mean**2)


@lru_cache(maxsize=64)
def _basis(grid: Grid, degree: int) -> tuple[Floats, Floats]:
    """Return nodes z, and the matrix whose product with the coefficients has the roots of the weights.

    A polynomial makes the tails heavier, so the grid is stretched with the degree.
    """
    z = grid.nodes[0] * (1 + degree / 16)
    normal = np.exp(-0.5 * z**2)
    norms = np.sqrt([math.factorial(k) for k in range(degree + 1)])
    return z, hermevander(z, degree) / norms * np.sqrt(normal / normal.sum())[:, None]
