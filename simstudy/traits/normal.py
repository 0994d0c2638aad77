"""The normal distribution of the traits that a fit assumes, and its free parameters."""

from collections.abc import Callable, Mapping
from typing import Any, Literal

import numpy as np

from simstudy.arrays import Floats
from simstudy.fields import Field
from simstudy.model.contract import Model, Parameter, Parameterised

Moment = float | Literal["free"]
CORRELATION = "correlation"
_LARGEST = 0.999


def moment_reader(low: float, high: float) -> Callable[[Field], Moment]:
    return lambda field: "free" if str(field).lower() == "free" else field.number(low, high)


MOMENT_READERS: Mapping[str, Callable[[Field], Any]] = {
    CORRELATION: moment_reader(-_LARGEST, _LARGEST),
    "xi_mean": moment_reader(-10, 10),
    "xi_variance": moment_reader(1e-4, 25),
}


class Population(Parameterised):
    """Traits have mean 0 and variance 1, except that an absolute second trait may have its own."""

    def __init__(self, model: Model) -> None:
        self.traits = len(model.traits)
        self.pairs = np.triu_indices(self.traits, 1)
        self._names = (CORRELATION, f"{model.absolute_trait}_mean", f"{model.absolute_trait}_variance")
        self._moments = dict(zip(self._names, (0.0, 0.0, 1.0), strict=True)) | model.moments()
        indices = range(1, len(self.pairs[0]) + 1) if self.traits > 2 else None
        # Where a correlation of 1 gives a nested model, a fit must come close enough to match its likelihood.
        largest = 0.99999 if any(each.moments.get(CORRELATION) == 1 for each in model.nested()) else _LARGEST
        every = (
            Parameter(CORRELATION, CORRELATION, (-largest, largest), indices, natural=(True, True), limits=(-1, 1)),
            Parameter(self._names[1], self._names[1], (-10.0, 10.0)),
            Parameter(self._names[2], self._names[2], (1e-4, 25.0), natural=(True, False)),
        )
        self.parameters = tuple(p for p in every if self.traits > 1 and self._moments[p.name] is None)

    def values_of(self, mean: Floats, sd: Floats, correlation: Floats) -> Floats:
        every = dict(zip(self._names, (correlation[self.pairs], mean[-1:], sd[-1:] ** 2), strict=True))
        return np.concatenate([[], *(every[parameter.name] for parameter in self.parameters)])

    def start(self) -> Floats:
        return self.values_of(np.zeros(1), np.ones(1), np.full((self.traits, self.traits), 0.2))

    def moments(self, values: Floats) -> tuple[Floats, Floats, Floats]:
        """Return the traits' means, SDs and correlation matrix."""
        mean, sd, correlation = np.zeros(self.traits), np.ones(self.traits), np.eye(self.traits)
        if self.traits > 1:
            pairs, mean[-1:], variance = self._resolve(values)
            sd[-1:] = np.sqrt(variance)
            correlation[self.pairs] = correlation.T[self.pairs] = pairs
        return mean, sd, correlation

    def factor(self, values: Floats) -> Floats:
        """Return the lower Cholesky factor of the covariance."""
        _, sd, correlation = self.moments(values)
        return sd[:, None] * np.linalg.cholesky(correlation)

    def place(self, values: Floats, standard: Floats) -> Floats:
        """Move standard normal points to this distribution."""
        if self.traits == 1:
            return standard
        if self.traits > 2:
            return self.factor(values) @ standard
        correlation, mean, variance = self._resolve(values)
        second = correlation * standard[0] + np.sqrt(1 - correlation**2) * standard[1]
        return np.array([standard[0], mean + np.sqrt(variance) * second])

    def pullback(self, values: Floats, standard: Floats, by_second_trait: Floats) -> Floats:
        """Return the gradient in the values, given that in the second trait at each placed point."""
        correlation, _, variance = self._resolve(values)
        along, across = standard @ by_second_trait
        rest, sd = np.sqrt(1 - correlation**2), np.sqrt(variance)
        by_correlation = sd * (along - across * correlation / rest)
        by_variance = (correlation * along + rest * across) / (2 * sd)
        every = dict(zip(self._names, (by_correlation, by_second_trait.sum(), by_variance), strict=True))
        return np.hstack([every[parameter.name] for parameter in self.parameters])

    def information(self, values: Floats) -> Floats:
        """Return what one person's two traits, if known, would say about each value."""
        correlation, _, variance = self._resolve(values)
        each = ((1 + correlation**2) / (1 - correlation**2) ** 2, 1 / variance, 0.5 / variance**2)
        return np.hstack([each[self._names.index(parameter.name)] for parameter in self.parameters])

    def reflect(self, values: Floats, signs: Floats) -> Floats:
        reflected = values.copy()
        if CORRELATION in self.columns:
            reflected[self.columns[CORRELATION]] *= np.outer(signs, signs)[self.pairs]
        return reflected

    def _resolve(self, values: Floats) -> list[Any]:
        return [values[self.columns[name]] if name in self.columns else self._moments[name] for name in self._names]


def free_as_none(**moments: Moment) -> dict[str, float | None]:
    return {name: None if value == "free" else value for name, value in moments.items()}
