"""The distribution of persons' true traits."""

from dataclasses import dataclass
from functools import cached_property
from itertools import combinations
from typing import Any

import numpy as np
from numpy.random import Generator

from simstudy.arrays import Floats
from simstudy.distributions import Distribution
from simstudy.distributions.multivariate import Independent
from simstudy.simulate.copula import Pair, copula_factor
from simstudy.simulate.values import Drawn, Gridded, Value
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
            return np.column_stack(
                [shape.from_normal(row) for shape, row in zip(self._distributions, normal, strict=True)]
            )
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
        if self.are_normal:
            return None
        shapes = self._distributions
        pairs = (
            Pair(row, column, shapes[row], shapes[column], self.correlation[row, column])
            for row, column in combinations(range(self.count), 2)
        )
        return copula_factor(self.count, pairs, "traits")

    @property
    def are_normal(self) -> bool:
        return all(isinstance(value, Drawn) and value.distribution.is_normal for value in self.values.values())

    @property
    def grid(self) -> tuple[float, ...]:
        """The points at which the persons stand, if they are on a grid. Only a lone trait can be."""
        first = next(iter(self.values.values()))
        return first.points if isinstance(first, Gridded) else ()

    @property
    def _distributions(self) -> list[Distribution]:
        """Of each trait."""
        found: list[Any] = []
        for stated in (value.distribution for value in self.values.values() if isinstance(value, Drawn)):
            found += stated.components if isinstance(stated, Independent) else [stated] * self._width
        return found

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
