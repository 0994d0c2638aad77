"""Latent regression: traits that are normal around a linear function of the persons' covariates."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.random import Generator

from simstudy.arrays import Floats
from simstudy.errors import InputError
from simstudy.parameters import Parameter
from simstudy.traits.distribution import NodeGradient
from simstudy.traits.extended import Extended
from simstudy.traits.grid import Grid, Quadrature

BETA = "beta"
BETA_BOUNDS = (-20.0, 20.0)
STEP = 1e-6


def origins(covariates: Floats) -> Floats:
    """Return the value from which each column is measured: 0 if that lies within its range, and otherwise its mean.

    The items are reported for a person at the origin. Their intercepts would run off if that were someone of age 0.
    """
    spans_zero = (covariates.min(axis=0) <= 0) & (covariates.max(axis=0) >= 0)
    return np.where(spans_zero, 0.0, covariates.mean(axis=0))


@dataclass(frozen=True)
class Regression(Extended):
    """theta = x'B + e (Mislevy, 1984; Adams, Wilson and Wu, 1997), where the residual e follows `normal`.

    B is shaped (covariates, traits), and `beta` holds it row after row. The moments, draws and quadrature are those
    of e, so a variance of 1 is the residual variance and the mean is the intercept.
    """

    moves_nodes = True
    farthest_reach = 30.0

    covariates: tuple[str, ...] = ()
    units: tuple[float, ...] = ()
    """For each covariate, a power of ten near its SD."""

    @cached_property
    def parameters(self) -> tuple[Parameter, ...]:  # type: ignore[override]
        units = np.repeat(1 / np.array(self.units), len(self.traits))
        beta = Parameter(BETA, "effect of a covariate", BETA_BOUNDS, range(1, len(units) + 1), units=units)
        return (*self.normal.parameters, beta)

    def design(self, covariates: Floats | None, names: tuple[str, ...]) -> Floats:
        """Return x, shaped (persons, covariates), from all of a data set's covariates."""
        if covariates is None or not set(self.covariates) <= set(names):
            raise InputError(f"the data must have the covariates {', '.join(self.covariates)}.")
        chosen = covariates[:, [names.index(name) for name in self.covariates]]
        return chosen - origins(chosen)

    def effects(self, values: Floats) -> Floats:
        """Return B."""
        return values[self.added].reshape(len(self.covariates), -1)

    def whitener(self, values: Floats) -> Floats:
        """Return the inverse of the Cholesky factor L of the residuals' covariance."""
        if len(self.traits) == 1:
            return 1 / self.moments(values).sd[None]
        return np.linalg.inv(np.linalg.cholesky(self.moments(values).covariance))

    def standard_effects(self, values: Floats) -> Floats:
        """Return the effects on the standard normal z in theta = mean + L z."""
        return self.effects(values) @ self.whitener(values).T

    def gradient_by_shifts(self, values: Floats, in_standard_effects: Floats) -> Floats:
        """Return the part of the gradient that passes through the `standard_effects`, given the gradient in those."""
        gradient = np.empty(self.width)
        gradient[self.added] = (in_standard_effects @ self.whitener(values)).ravel()
        for place, nudge in enumerate(STEP * np.eye(self.normal.width, self.width)):
            change = self.standard_effects(values + nudge) - self.standard_effects(values - nudge)
            gradient[place] = np.vdot(in_standard_effects, change) / (2 * STEP)
        return gradient

    def start(self) -> Floats:
        return np.concatenate([self.normal.start(), np.zeros(self.width - self.normal.width)])

    def draw(self, values: Floats, rng: Generator, persons: int) -> Floats:
        return self.normal.draw(self.of_normal(values), rng, persons)

    def quadrature(self, values: Floats, grid: Grid) -> Quadrature:
        return self.normal.quadrature(self.of_normal(values), grid)

    def gradient(self, values: Floats, grid: Grid, at_nodes: NodeGradient) -> Floats:
        gradient = np.zeros(self.width)
        if self.normal.width:
            gradient[: self.normal.width] = self.normal.gradient(self.of_normal(values), grid, at_nodes)
        return gradient

    def information(self, values: Floats) -> Floats:
        of_effects = np.outer(np.square(self.units), 1 / self.moments(values).sd ** 2)
        return np.concatenate([self.normal.information(self.of_normal(values)), of_effects.ravel()])

    def rescale(self, values: Floats, mean: Floats, sd: Floats) -> Floats:
        return np.concatenate(
            [self.normal.rescale(self.of_normal(values), mean, sd), (self.effects(values) / sd).ravel()]
        )
