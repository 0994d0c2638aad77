"""Distributions of several values: an item's thresholds, a person's traits, or a matrix of correlations."""

import math
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from numpy.random import Generator

from simstudy.arrays import Floats
from simstudy.distributions.base import DISTRIBUTION, Density, Distribution, Shape
from simstudy.errors import InputError
from simstudy.fields import Field
from simstudy.settings import (
    NUMBER,
    REQUIRED,
    Deferred,
    ListOf,
    Number,
    Positive,
    ReadBy,
    Setting,
    any_of,
    read_settings,
    setting,
)

MATRIX = Deferred(ListOf(ListOf(Number())).schema())


@dataclass(frozen=True)
class MultivariateNormal(Distribution):
    name = "mvnormal"
    univariate = False
    mean: tuple[float, ...] = setting(REQUIRED, ListOf(Number()), "A list with the mean of each value.")
    cov: tuple[tuple[float, ...], ...] = setting(None, MATRIX, "Their covariance matrix.")
    other_arguments: ClassVar = {
        "sd": Setting(1, ListOf(Positive()), "One SD or a list, in place of `cov`."),
        "correlation": Setting(0, MATRIX, "One correlation or a matrix, in place of `cov`."),
    }

    @classmethod
    def parse(cls, given: dict[str, Field]) -> Distribution:
        mean = read_settings(cls, given)["mean"]
        if "cov" in given:
            if len(given) > 2:
                given["cov"].fail("sets the spread a second time. Give cov, or sd and correlation.")
            cov = parse_covariance(given["cov"], len(mean))
        else:
            given = {key: Field.of(declared.default) for key, declared in cls.other_arguments.items()} | given
            sd = cls.other_arguments["sd"].read(given["sd"])
            if len(sd) not in (1, len(mean)):
                given["sd"].refuse(f"one number or {len(mean)} of them")
            cov = np.outer(sd, sd) * parse_correlation(given["correlation"], len(mean))
        return cls(mean, tuple(map(tuple, cov.tolist())))

    def draw(self, rng: Generator, shape: Shape) -> Floats:
        # Unlike rng.multivariate_normal, a Cholesky factor gives the same draws with any LAPACK.
        return np.array(self.mean) + rng.standard_normal(shape) @ np.linalg.cholesky(self.cov).T

    def moments(self) -> tuple[Floats, Floats]:
        return np.array(self.mean), np.sqrt(np.diag(self.cov))

    @property
    def width(self) -> int:
        return len(self.mean)

    @property
    def is_normal(self) -> bool:
        return True


def _parse_component(field: Field) -> Distribution | float:
    return DISTRIBUTION.read(field) if isinstance(field.value, dict) else field.number()


@dataclass(frozen=True)
class Independent(Distribution):
    """Each value has a distribution of its own, or is a given number."""

    name = "independent"
    univariate = False
    components: tuple[Distribution | float, ...] = setting(
        REQUIRED,
        ListOf(ReadBy(_parse_component, any_of(DISTRIBUTION.schema(), NUMBER))),
        "A list with a distribution or a number for each value.",
    )

    def draw(self, rng: Generator, shape: Shape) -> Floats:
        draws = np.empty(shape)
        for column, component in enumerate(self.components):
            draws[..., column] = component.draw(rng, shape[:-1]) if isinstance(component, Distribution) else component
        return draws

    def moments(self) -> tuple[Floats, Floats]:
        each = [entry.moments() if isinstance(entry, Distribution) else (entry, 0.0) for entry in self.components]
        means, sds = np.array(each).T
        return means, sds

    @property
    def width(self) -> int:
        return len(self.components)

    @property
    def is_normal(self) -> bool:
        return all(isinstance(component, Distribution) and component.is_normal for component in self.components)

    def content(self) -> dict[str, Any]:
        components = [entry.content() if isinstance(entry, Distribution) else entry for entry in self.components]
        return super().content() | {"components": components}


@dataclass(frozen=True)
class Lkj(Density):
    """A prior on the upper triangle of a correlation matrix R, proportional to det(R)^(eta - 1)."""

    name = "lkj"
    univariate = False
    eta: float = setting(1.0, Number(1, 1000), "Above 1 it favours small correlations. This is only a prior.")

    def draw(self, rng: Generator, shape: Shape) -> Floats:
        raise InputError("lkj is a prior for correlations. Give true values another distribution.")

    def moments(self) -> tuple[float, float]:
        return 0.0, 1 / math.sqrt(2 * self.eta + 1)

    def log_density(self, x: Floats) -> tuple[Floats, Floats]:
        """(eta - 1) log det R, whose derivative in r_ij is 2 (eta - 1) (R^-1)_ij (Lewandowski et al., 2009)."""
        from simstudy.distributions.matrix_kernels import correlation_matrices, inverse_roots

        size = math.isqrt(2 * x.shape[-1]) + 1
        roots, log_determinants = inverse_roots(correlation_matrices(np.array(x, float, order="C", ndmin=2), size))
        inverse = (roots.mT @ roots)[:, ~np.tri(size, dtype=bool)].reshape(x.shape)
        return -2 * (self.eta - 1) * log_determinants.reshape(*x.shape[:-1], 1), 2 * (self.eta - 1) * inverse


def parse_covariance(field: Field, size: int) -> Floats:
    rows = [[entry.number() for entry in row.entries()] for row in field.entries()]
    if [len(row) for row in rows] != [size] * size:
        field.refuse(f"a matrix of {size} rows with {size} numbers each")
    return _positive_definite(np.array(rows), field)


def parse_correlation(field: Field, size: int) -> Floats:
    """Read one correlation for all pairs, or a whole matrix."""
    if isinstance(field.value, str):
        return _positive_definite(np.where(np.eye(size), 1.0, field.number(-1, 1)), field)
    matrix = parse_covariance(field, size)
    if (np.diag(matrix) != 1).any():
        field.refuse("a matrix with ones on its diagonal")
    return matrix


def _positive_definite(matrix: Floats, field: Field) -> Floats:
    if not np.allclose(matrix, matrix.T) or np.linalg.eigvalsh(matrix)[0] <= 1e-10 * matrix.max():
        field.refuse("such that the matrix is symmetric and positive definite")
    return matrix
