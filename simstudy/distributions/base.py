"""What a distribution is, how a spec names one, and how any one is cut off or standardised."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass, fields
from functools import cached_property, lru_cache
from typing import Any, ClassVar

import numpy as np
from numpy.random import Generator

from simstudy.arrays import Floats
from simstudy.fields import Field
from simstudy.settings import MAPPING, Flag, Number, ReadBy, Setting, read_settings, required_keys, settings_of

Shape = tuple[int, ...]

DISTRIBUTIONS: dict[str, type[Distribution]] = {}
"""Each subclass that states a `name` enters itself here."""
NORMAL_SCORES = np.linspace(-7, 7, 2801)
LEAST_KEPT = 0.001
"""The smallest share of a distribution that a cut may leave."""
MOST_CANDIDATES = 1_000_000

UNIVARIATE_KEYS = {
    "low": Setting(None, Number(), "Cuts off the values below this one."),
    "high": Setting(None, Number(), "Cuts off the values above this one."),
    "standardised": Setting(False, Flag(), "Moves and stretches the values to mean 0 and SD 1, after any cut."),
}
"""What any distribution of one variable takes, besides its arguments."""


@dataclass(frozen=True)
class Distribution(ABC):
    """Its arguments are its fields, each declared as a `setting`."""

    name: ClassVar[str]
    other_arguments: ClassVar[dict[str, Setting]] = {}
    """Other ways to state the fields."""
    univariate: ClassVar[bool] = True

    def __init_subclass__(cls) -> None:
        if isinstance(vars(cls).get("name"), str):
            DISTRIBUTIONS[cls.name] = cls

    @classmethod
    def arguments(cls) -> dict[str, Setting]:
        return settings_of(cls) | cls.other_arguments

    @classmethod
    def keys(cls) -> dict[str, Setting]:
        """Return all that a spec may write beside `dist`."""
        further = {key: entry for key, entry in UNIVARIATE_KEYS.items() if key not in cls.arguments()}
        return cls.arguments() | further if cls.univariate else cls.arguments()

    @classmethod
    def parse(cls, given: dict[str, Field]) -> Distribution:
        return cls(**read_settings(cls, given))

    @abstractmethod
    def draw(self, rng: Generator, shape: Shape) -> Floats: ...

    @abstractmethod
    def moments(self) -> tuple[Any, Any]:
        """Return the mean and the standard deviation, which is infinite if the tails are too heavy to have one."""

    def cdf(self, x: Floats) -> Floats:
        """Return P(X <= x), for a distribution of one variable."""
        raise NotImplementedError

    def from_normal(self, normal: Floats) -> Floats:
        """Return F^-1(Phi(z)) for each standard normal z, where F is the distribution function."""
        return np.interp(normal, NORMAL_SCORES, _quantiles(self))

    @property
    def width(self) -> int | None:
        """The number of values in one draw of a multivariate distribution."""
        return None

    @property
    def is_normal(self) -> bool:
        return False

    def cut(self, ends: dict[str, Field]) -> Distribution:
        """Return the distribution between `low` and `high`, of which one may be left out."""
        low = ends["low"].number() if "low" in ends else -math.inf
        high = ends["high"].number() if "high" in ends else math.inf
        cut = TruncatedDensity(self, low, high) if isinstance(self, Density) else Truncated(self, low, high)
        if cut.kept < LEAST_KEPT:
            ends["high" if "high" in ends else "low"].fail(
                f"leaves less than {LEAST_KEPT:.1%} of the distribution. Give low below high, where its values lie."
            )
        return cut

    def content(self) -> dict[str, Any]:
        """Return the arguments in one standard form, however they were written."""
        return {"dist": self.name} | {field.name: getattr(self, field.name) for field in fields(self)}


class Density(Distribution):
    """A distribution that can serve as a prior."""

    @abstractmethod
    def log_density(self, x: Floats) -> tuple[Floats, Floats]:
        """Return the log density, up to a constant, and its derivative, for x inside the support."""

    @property
    def support(self) -> tuple[float, float]:
        return -math.inf, math.inf


@dataclass(frozen=True)
class Truncated(Distribution):
    """X given low <= X <= high, with the distribution function (F(x) - F(low)) / (F(high) - F(low))."""

    whole: Distribution
    low: float
    high: float
    name: ClassVar[Any] = property(lambda self: f"truncated {self.whole.name}")

    @cached_property
    def _below(self) -> float:
        return float(self.whole.cdf(np.array(self.low))) if math.isfinite(self.low) else 0.0

    @cached_property
    def kept(self) -> float:
        """The share of the whole distribution that lies between the ends."""
        return (float(self.whole.cdf(np.array(self.high))) if math.isfinite(self.high) else 1.0) - self._below

    def draw(self, rng: Generator, shape: Shape) -> Floats:
        """Values outside the ends are drawn again."""
        needed = math.prod(shape)
        accepted: list[Floats] = [np.empty(0)]
        while needed > 0:
            candidates = self.whole.draw(rng, (min(math.ceil(needed / self.kept), MOST_CANDIDATES),))
            accepted.append(candidates[(candidates >= self.low) & (candidates <= self.high)][:needed])
            needed -= len(accepted[-1])
        return np.concatenate(accepted).reshape(shape)

    def moments(self) -> tuple[float, float]:
        """By quadrature of E g(X) = E g(F^-1(Phi(z))) over a standard normal z."""
        values, weights = _quantiles(self), np.exp(-0.5 * NORMAL_SCORES**2)
        mean = float(np.average(values, weights=weights))
        terms = weights * (values - mean) ** 2 / weights.sum()
        tails_vanish = max(terms[0], terms[-1]) < 1e-5 * terms.sum()
        return mean, math.sqrt(terms.sum()) if tails_vanish else math.inf

    def cdf(self, x: Floats) -> Floats:
        return np.where(x < self.high, np.clip((self.whole.cdf(x) - self._below) / self.kept, 0, 1), 1.0)

    def content(self) -> dict[str, Any]:
        ends = {"low": self.low, "high": self.high}
        return self.whole.content() | {key: end for key, end in ends.items() if math.isfinite(end)}


@dataclass(frozen=True)
class TruncatedDensity(Truncated, Density):
    whole: Density

    def log_density(self, x: Floats) -> tuple[Floats, Floats]:
        return self.whole.log_density(x)

    @property
    def support(self) -> tuple[float, float]:
        return max(self.low, self.whole.support[0]), min(self.high, self.whole.support[1])


@dataclass(frozen=True)
class Standardised(Distribution):
    """(X - mean) / sd, with the mean and SD of the population rather than of a sample."""

    original: Distribution
    mean: float
    sd: float
    name: ClassVar[Any] = property(lambda self: f"standardised {self.original.name}")

    def draw(self, rng: Generator, shape: Shape) -> Floats:
        return (self.original.draw(rng, shape) - self.mean) / self.sd

    def moments(self) -> tuple[float, float]:
        return 0.0, 1.0

    def cdf(self, x: Floats) -> Floats:
        return self.original.cdf(self.mean + self.sd * x)

    def from_normal(self, normal: Floats) -> Floats:
        return (self.original.from_normal(normal) - self.mean) / self.sd

    @property
    def is_normal(self) -> bool:
        return self.original.is_normal

    def content(self) -> dict[str, Any]:
        return self.original.content() | {"standardised": True}


@lru_cache(maxsize=64)
def _quantiles(distribution: Distribution) -> Floats:
    """Return F^-1(Phi(z)) at each of NORMAL_SCORES, by bisection in asinh(x), which suits any scale."""
    from scipy.special import ndtr

    shares = ndtr(NORMAL_SCORES)
    low, high = np.full(len(shares), -50.0), np.full(len(shares), 50.0)
    for _ in range(64):
        middle = (low + high) / 2
        below = distribution.cdf(np.sinh(middle)) < shares
        low, high = np.where(below, middle, low), np.where(below, high, middle)
    return np.sinh((low + high) / 2)


def parse_distribution(field: Field, also: Iterable[str] = ()) -> Distribution:
    """Read `{dist: name, ...}`. The keys in `also` are the caller's to read.

    >>> parse_distribution(Field.of({"dist": "gamma", "shape": 4, "rate": 2})).moments()
    (2.0, 1.0)
    """
    if not field.has("dist"):
        field.refuse("a distribution, such as {dist: normal, mean: 0, sd: 1}")
    kind = DISTRIBUTIONS[field.get("dist").choice(DISTRIBUTIONS)]
    arguments = kind.arguments()
    given = field.mapping(["dist", *kind.keys(), *also], required_keys(arguments))
    distribution = kind.parse({key: entry for key, entry in given.items() if key in arguments})
    if ends := {key: entry for key, entry in given.items() if key in ("low", "high") and key not in arguments}:
        distribution = distribution.cut(ends)
    if "standardised" in given and given["standardised"].flag():
        mean, sd = distribution.moments()
        if not math.isfinite(sd):
            given["standardised"].fail("needs an SD, but the tails are too heavy to have one. Cut them off.")
        distribution = Standardised(distribution, mean, sd)
    return distribution


def _parse_univariate(field: Field) -> Distribution:
    distribution = parse_distribution(field)
    if not distribution.univariate:
        field.refuse("a distribution of one variable")
    return distribution


DISTRIBUTION = ReadBy(_parse_univariate, MAPPING | {"required": ["dist"]})
"""The kind of a setting that is a distribution of one variable."""
