"""The values among which `solve` looks for its answer."""

import math
from dataclasses import dataclass

import numpy as np

from simstudy.arrays import Floats

FIRST_VALUES = 5
NEAR_ZERO = 0.05
"""Of the range's length. A percentage of a value that is closer to 0 would ask for needless precision."""


@dataclass(frozen=True)
class SearchRange:
    """Its two ends, and the multiples of `step` between them.

    The search measures distances on a log scale, since most metrics follow a power of N or J. A range that reaches
    down to 0 is shifted first.
    """

    low: float
    high: float
    step: float

    @property
    def is_logarithmic(self) -> bool:
        return self.low > 0

    @property
    def is_whole(self) -> bool:
        return all(number == int(number) for number in (self.low, self.high, self.step))

    @property
    def _shift(self) -> float:
        return 0.0 if self.is_logarithmic else NEAR_ZERO * (self.high - self.low) - self.low

    def position(self, value: float) -> float:
        return math.log(value + self._shift)

    def values_at(self, positions: Floats) -> Floats:
        """Return the numbers at these positions, unrounded."""
        return np.exp(positions) - self._shift

    def size(self, value: float) -> float:
        """Return what a percentage of `value` is taken of."""
        return value if self.is_logarithmic else max(abs(value), NEAR_ZERO * (self.high - self.low))

    def round_up(self, number: float) -> float:
        if number <= self.low + 1e-9 * self.step:
            return self.low
        return self._multiple(math.ceil(number / self.step - 1e-9))

    def neighbour(self, value: float, side: int) -> float:
        """Return the next value below (`side` -1) or above (1), or the end of the range."""
        steps = value / self.step
        return self._multiple(math.floor(steps + 1e-9) + 1 if side > 0 else math.ceil(steps - 1e-9) - 1)

    def round_near(self, position: float, slack: float) -> float:
        """Return the value with the fewest digits within `slack` of a position, or else the nearest one."""
        number = math.exp(position) - self._shift
        for digits in range(1, 7):
            value = self._multiple(round(float(f"{number:.{digits}g}") / self.step))
            if abs(self.position(value) - position) <= slack:
                break
        return value

    def first_values(self) -> list[float]:
        """Return the ends, and round values that are evenly spaced between them."""
        positions, gap = np.linspace(self.position(self.low), self.position(self.high), FIRST_VALUES, retstep=True)
        return sorted({self.low, self.high, *(self.round_near(at, float(gap) / 5) for at in positions[1:-1])})

    def _multiple(self, steps: int) -> float:
        value = min(max(float(f"{steps * self.step:.12g}"), self.low), self.high)
        return int(value) if value == int(value) else value
