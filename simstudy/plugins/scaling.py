"""How a user's parameters change with a trait's origin, unit and direction, found by trying the usual ways."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import islice, product

import numpy as np

from simstudy.arrays import Floats
from simstudy.parameters import Parameter

MOST_TRIALS = 3**8
Table = Callable[[Floats, Floats], Floats]


@dataclass(frozen=True, eq=False)
class Scaling:
    """For one trait. Each is None if no usual way keeps the curves."""

    powers: Floats | None
    """Of the trait's SD, for each value: 1 for a slope, -1 for a location or a distance."""
    signs: Floats | None
    shifts: Floats | None
    """A mean m adds m * ([values, 1] @ shifts) to the values."""

    def apply(self, values: Floats, mean: Floats, sd: Floats) -> Floats | None:
        """Put each row of `values` on (theta - mean) / sd, with a mean and an SD for each row."""
        mean, sd = mean[:, None], sd[:, None]
        if mean.any():
            if self.shifts is None:
                return None
            values = values + mean * (values @ self.shifts[:-1] + self.shifts[-1])
        if (np.abs(sd) != 1).any():
            if self.powers is None:
                return None
            values = values * np.abs(sd) ** self.powers
        if (sd < 0).any():
            if self.signs is None:
                return None
            values = values * np.where(sd < 0, self.signs, 1.0)
        return values

    def first_slope(self, values: Floats) -> Floats:
        """Return each item's first slope, which is to be positive, or 0 if it has none."""
        if self.powers is None or self.signs is None:
            return np.zeros(len(values))
        return values[:, np.flatnonzero((self.powers == 1) & (self.signs < 0))[:1]].sum(axis=1)


def find_scaling(table: Table, parameters: Sequence[Parameter], values: Floats, theta: Floats, trait: int) -> Scaling:
    sizes = [parameter.size for parameter in parameters]
    expected, is_trait = table(values, theta), (np.arange(len(theta)) == trait)[:, None]

    def first(ways: Iterable[Floats], change: Callable[[Floats], Floats], moved: Floats) -> Floats | None:
        tried = list(islice(ways, MOST_TRIALS))
        with np.errstate(all="ignore"):
            tables = table(np.vstack([change(way) for way in tried]), np.where(is_trait, moved, theta))
        errors = np.abs(tables.reshape(len(tried), *expected.shape) - expected).max(axis=(1, 2, 3))
        return next((way for way, error in zip(tried, errors, strict=True) if error < 1e-10), None)

    def by_family(*choices: float) -> Iterable[Floats]:
        return (np.repeat(way, sizes) for way in product(choices, repeat=len(sizes)))

    powers = first(by_family(0.0, 1.0, -1.0), lambda way: values * 1.3**way, theta / 1.3)
    signs = first(by_family(1.0, -1.0), lambda way: values * way, -theta)
    if powers is None:
        return Scaling(None, signs, None)
    ways = (np.hstack(way) for way in product(*_shifts(parameters, powers)))
    return Scaling(powers, signs, first(ways, lambda way: values + 0.3 * (values @ way[:-1] + way[-1]), theta - 0.3))


def _shifts(parameters: Sequence[Parameter], powers: Floats) -> Iterable[list[Floats]]:
    """Yield each family's possible columns of `shifts`: it stays, is a location, or is the intercept of a slope."""
    starts = np.cumsum([0, *(parameter.size for parameter in parameters)])
    rows = np.eye(len(powers) + 1)
    for parameter, start in zip(parameters, starts, strict=False):
        ones = np.ones(parameter.size)
        ways: list[Floats] = [np.zeros((len(rows), parameter.size))]
        if powers[start] == -1:
            ways.append(np.outer(rows[-1], -ones))
        for slope, at in zip(parameters, starts, strict=False):
            if powers[start] == 0 and powers[at] == 1 and slope.size in (1, parameter.size):
                term = rows[:, at : at + slope.size] * ones
                ways += [term, -term]
                if parameter.indices:
                    ways += [term * np.array(parameter.indices), -term * np.array(parameter.indices)]
        yield ways
