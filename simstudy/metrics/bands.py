"""Groups of persons by the true value of a trait."""

from itertools import pairwise
from typing import NamedTuple, Self

import numpy as np

from simstudy.arrays import Floats, Ints


class Bands(NamedTuple):
    trait: str
    cuts: tuple[float, ...] | int
    """Cut points, or a number of groups of equal size."""

    @classmethod
    def from_token(cls, token: str) -> Self:
        kind, trait, *numbers = token.split()[1:]
        return cls(trait, int(numbers[0]) if kind == "equal" else tuple(map(float, numbers)))

    def token(self) -> str:
        if isinstance(self.cuts, int):
            return f"bands equal {self.trait} {self.cuts}"
        return f"bands cut {self.trait} {' '.join(str(float(cut)) for cut in self.cuts)}"

    def standardised(self, mean: float, sd: float) -> Self:
        """Return the same groups for a trait that has been standardised. Cut points are on the generating scale."""
        return self if isinstance(self.cuts, int) else self._replace(cuts=tuple((c - mean) / sd for c in self.cuts))

    def assign(self, true: Floats) -> Ints:
        if isinstance(self.cuts, int):
            return np.argsort(np.argsort(true, kind="stable")) * self.cuts // len(true)
        return np.searchsorted(self.cuts, true, side="right")

    def names(self) -> list[str]:
        if isinstance(self.cuts, int):
            return [f"{self.trait} group {band + 1} of {self.cuts}" for band in range(self.cuts)]
        edges = [-np.inf, *self.cuts, np.inf]
        return [f"{self.trait} in [{low:g}, {high:g})" for low, high in pairwise(edges)]
