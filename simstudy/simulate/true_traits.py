"""The distribution of persons' true traits."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.random import Generator

from simstudy.arrays import Floats
from simstudy.distributions import Distribution, Normal
from simstudy.simulate.copula import from_normal, normal_correlations
from simstudy.simulate.values import Drawn, Value
from simstudy.traits.distribution import Moments


@dataclass(frozen=True, eq=False)
class TrueTraits:
    values: dict[str, Value]
    """One for each trait, or one for all of them."""
    count: int
    correlation: Floats | None = None
    """Of the traits themselves, each of which keeps its distribution."""

    def draw(self, rng: Generator, persons: int) -> Floats:
        if self.copula is not None:
            normal = self.copula @ rng.standard_normal((self.count, persons))
            return np.column_stack([*map(from_normal, self._distributions, normal)])
        theta = np.hstack([value.draw(rng, np.full(persons, self._width)) for value in self.values.values()])
        if self.correlation is None:
            return theta
        mean, sd, _ = self.moments(persons)
        return mean + sd * (((theta - mean) / sd) @ np.linalg.cholesky(self.correlation).T)

    @cached_property
    def copula(self) -> Floats | None:
        """The Cholesky factor of the normal variables behind correlated traits, unless those are normal themselves.

        Mixing independent draws would change any other shape.
        """
        if self.correlation is None or np.array_equal(self.correlation, np.eye(self.count)):
            return None
        if all(isinstance(distribution, Normal) for distribution in self._distributions):
            return None
        return np.linalg.cholesky(normal_correlations(self._distributions, self.correlation))

    @property
    def _distributions(self) -> list[Distribution]:
        drawn = [value for value in self.values.values() if isinstance(value, Drawn)]
        return [value.distribution for value in drawn for _ in range(self._width)]

    def moments(self, persons: int) -> Moments:
        each = [
            [np.broadcast_to(moment, self._width) for moment in value.moments(persons)]
            for value in self.values.values()
        ]
        mean, sd = np.hstack(each).astype(float)
        if self.correlation is not None or self.count == 1:
            return Moments(mean, sd, np.eye(1) if self.correlation is None else self.correlation)
        drawn = [value for value in self.values.values() if isinstance(value, Drawn)]
        if not drawn:
            return Moments(mean, sd, np.asarray(np.corrcoef(self.draw(np.random.default_rng(0), persons).T)))
        return Moments(mean, sd, getattr(drawn[0].distribution, "cov", np.diag(sd**2)) / np.outer(sd, sd))

    def content(self) -> dict[str, Any]:
        content = {name: value.content() for name, value in self.values.items()}
        return content if self.correlation is None else content | {"correlation": self.correlation.tolist()}

    @property
    def _width(self) -> int:
        return self.count // len(self.values)
