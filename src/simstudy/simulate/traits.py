"""The distribution of persons' true traits."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.random import Generator

from simstudy.arrays import Floats
from simstudy.simulate.values import Drawn, Value


@dataclass(frozen=True, eq=False)
class Traits:
    values: dict[str, Value]
    """One for each trait, or one for all of them."""
    count: int
    correlation: Floats | None = None
    """Given to independent draws by mixing them, which keeps their means and SDs. The first keeps its shape."""

    def draw(self, rng: Generator, persons: int) -> Floats:
        theta = np.hstack([value.draw(rng, np.full(persons, self._width)) for value in self.values.values()])
        if self.correlation is None:
            return theta
        mean, sd, _ = self.moments(persons)
        return mean + sd * (((theta - mean) / sd) @ np.linalg.cholesky(self.correlation).T)

    def moments(self, persons: int) -> tuple[Floats, Floats, Floats]:
        """Return the means, the SDs and the correlation matrix."""
        each = [
            [np.broadcast_to(moment, self._width) for moment in value.moments(persons)]
            for value in self.values.values()
        ]
        mean, sd = np.hstack(each).astype(float)
        if self.correlation is not None or self.count == 1:
            return mean, sd, np.eye(1) if self.correlation is None else self.correlation
        drawn = [value for value in self.values.values() if isinstance(value, Drawn)]
        if not drawn:
            return mean, sd, np.asarray(np.corrcoef(self.draw(np.random.default_rng(0), persons).T))
        return mean, sd, getattr(drawn[0].distribution, "cov", np.diag(sd**2)) / np.outer(sd, sd)

    def content(self) -> dict[str, Any]:
        content = {name: value.content() for name, value in self.values.items()}
        return content if self.correlation is None else content | {"correlation": self.correlation.tolist()}

    @property
    def _width(self) -> int:
        return self.count // len(self.values)
