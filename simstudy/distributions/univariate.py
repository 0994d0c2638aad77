"""Distributions of one variable."""

import math
from dataclasses import dataclass
from statistics import NormalDist
from typing import Any, ClassVar

import numpy as np
from numpy.random import Generator

from simstudy.arrays import Floats
from simstudy.distributions.base import DISTRIBUTION, Density, Distribution, Shape
from simstudy.fields import Field
from simstudy.settings import REQUIRED, ListOf, Number, Positive, Setting, read_settings, setting

NORMAL_REACH = 40
"""Beyond this many SDs a normal density is 0 in floating point. Unlike infinity, such an end can be stored as JSON."""


@dataclass(frozen=True)
class Normal(Density):
    name = "normal"
    mean: float = setting(0.0, Number(), "The mean.")
    sd: float = setting(1.0, Positive(), "The standard deviation.")

    def draw(self, rng: Generator, shape: Shape) -> Floats:
        return self.mean + self.sd * rng.standard_normal(shape)

    def moments(self) -> tuple[float, float]:
        return self.mean, self.sd

    def cdf(self, x: Floats) -> Floats:
        from scipy.special import ndtr

        return ndtr((x - self.mean) / self.sd)

    def log_density(self, x: Floats) -> tuple[Floats, Floats]:
        slope = (self.mean - x) / self.sd**2
        return -0.5 * self.sd**2 * slope * slope, slope

    @property
    def is_normal(self) -> bool:
        return True

    def cut(self, ends: dict[str, Field]) -> Distribution:
        mean, sd = self.mean, self.sd
        low = ends["low"].number() if "low" in ends else mean - NORMAL_REACH * sd
        high = ends["high"].number() if "high" in ends else mean + NORMAL_REACH * sd
        if min(high, mean + 8 * sd) - max(low, mean - 8 * sd) < 0.001 * sd:
            ends["high" if "high" in ends else "low"].fail("leaves no values. Give low below high, near the mean.")
        return TruncatedNormal(mean, sd, low, high)


@dataclass(frozen=True)
class TruncatedNormal(Density):
    """The same as `normal` with `low` or `high`."""

    name = "truncated-normal"
    mean: float = setting(0.0, Number(), "The mean before the cut. This is the same as `normal` with `low` or `high`.")
    sd: float = setting(1.0, Positive(), "The standard deviation before the cut.")
    low: float = setting(None, Number(), "The lower end.")
    high: float = setting(None, Number(), "The upper end.")

    @classmethod
    def parse(cls, given: dict[str, Field]) -> Distribution:
        return Normal.parse(given).cut(given)

    def log_density(self, x: Floats) -> tuple[Floats, Floats]:
        return Normal(self.mean, self.sd).log_density(x)

    @property
    def support(self) -> tuple[float, float]:
        reach = NORMAL_REACH * self.sd
        return (
            -math.inf if self.low == self.mean - reach else self.low,
            math.inf if self.high == self.mean + reach else self.high,
        )

    def draw(self, rng: Generator, shape: Shape) -> Floats:
        return self._frozen().ppf(rng.random(shape))

    def moments(self) -> tuple[float, float]:
        return float(self._frozen().mean()), float(self._frozen().std())

    def cdf(self, x: Floats) -> Floats:
        return self._frozen().cdf(x)

    def _frozen(self) -> Any:
        from scipy.stats import truncnorm

        return truncnorm((self.low - self.mean) / self.sd, (self.high - self.mean) / self.sd, self.mean, self.sd)


@dataclass(frozen=True)
class Lognormal(Density):
    name = "lognormal"
    meanlog: float = setting(0.0, Number(-20, 20), "The mean of the logarithm.")
    sdlog: float = setting(1.0, Positive(10), "The SD of the logarithm.")
    other_arguments: ClassVar = {
        "mean": Setting(None, Number(1e-9), "The mean of the values themselves, in place of `meanlog`."),
        "sd": Setting(None, Number(1e-9), "Their SD, in place of `sdlog`."),
    }

    @classmethod
    def parse(cls, given: dict[str, Field]) -> Distribution:
        natural = [given[key] for key in cls.other_arguments if key in given]
        if not natural:
            return super().parse(given)
        if set(given) != {"mean", "sd"}:
            natural[0].fail("does not go with the other arguments. Give meanlog and sdlog, or mean and sd.")
        mean, sd = (declared.read(given[key]) for key, declared in cls.other_arguments.items())
        variance = math.log1p((sd / mean) ** 2)
        return cls(math.log(mean) - variance / 2, math.sqrt(variance))

    def draw(self, rng: Generator, shape: Shape) -> Floats:
        return rng.lognormal(self.meanlog, self.sdlog, shape)

    def moments(self) -> tuple[float, float]:
        mean = math.exp(self.meanlog + self.sdlog**2 / 2)
        return mean, mean * math.sqrt(math.expm1(self.sdlog**2))

    def cdf(self, x: Floats) -> Floats:
        return Normal(self.meanlog, self.sdlog).cdf(np.log(np.maximum(x, 1e-300)))

    def log_density(self, x: Floats) -> tuple[Floats, Floats]:
        log_x = np.log(x)
        density, slope = Normal(self.meanlog, self.sdlog).log_density(log_x)
        return density - log_x, (slope - 1) / x

    @property
    def support(self) -> tuple[float, float]:
        return 0.0, math.inf


@dataclass(frozen=True)
class Uniform(Density):
    name = "uniform"
    low: float = setting(REQUIRED, Number(), "The lower end.")
    high: float = setting(REQUIRED, Number(), "The upper end.")

    @classmethod
    def parse(cls, given: dict[str, Field]) -> Distribution:
        uniform = cls(**read_settings(cls, given))
        if uniform.high <= uniform.low:
            given["high"].refuse(f"above low, which is {uniform.low:g}")
        return uniform

    def draw(self, rng: Generator, shape: Shape) -> Floats:
        return rng.uniform(self.low, self.high, shape)

    def moments(self) -> tuple[float, float]:
        return (self.low + self.high) / 2, (self.high - self.low) / math.sqrt(12)

    def cdf(self, x: Floats) -> Floats:
        return np.clip((x - self.low) / (self.high - self.low), 0, 1)

    def log_density(self, x: Floats) -> tuple[Floats, Floats]:
        return np.zeros_like(x), np.zeros_like(x)

    @property
    def support(self) -> tuple[float, float]:
        return self.low, self.high


@dataclass(frozen=True)
class Beta(Density):
    """With a density proportional to x^(shape1 - 1) (1 - x)^(shape2 - 1)."""

    name = "beta"
    shape1: float = setting(REQUIRED, Positive(), "The first shape, often called alpha.")
    shape2: float = setting(REQUIRED, Positive(), "The second shape, often called beta.")

    def draw(self, rng: Generator, shape: Shape) -> Floats:
        return rng.beta(self.shape1, self.shape2, shape)

    def moments(self) -> tuple[float, float]:
        total = self.shape1 + self.shape2
        return self.shape1 / total, math.sqrt(self.shape1 * self.shape2 / (total + 1)) / total

    def cdf(self, x: Floats) -> Floats:
        from scipy.special import betainc

        return betainc(self.shape1, self.shape2, np.clip(x, 0, 1))

    def log_density(self, x: Floats) -> tuple[Floats, Floats]:
        first, second = self.shape1 - 1, self.shape2 - 1
        return first * np.log(x) + second * np.log1p(-x), first / x - second / (1 - x)

    @property
    def support(self) -> tuple[float, float]:
        return 0.0, 1.0


@dataclass(frozen=True)
class StudentT(Density):
    """With a density proportional to (1 + z^2 / df)^(-(df + 1) / 2) at z = (x - location) / scale."""

    name = "t"
    df: float = setting(REQUIRED, Number(1, 1e6), "The degrees of freedom.")
    location: float = setting(0.0, Number(), "The centre.")
    scale: float = setting(1.0, Positive(), "A factor on the values; their SD is larger.")

    def draw(self, rng: Generator, shape: Shape) -> Floats:
        return self.location + self.scale * rng.standard_t(self.df, shape)

    def moments(self) -> tuple[float, float]:
        return self.location, self.scale * math.sqrt(self.df / (self.df - 2)) if self.df > 2 else math.inf

    def cdf(self, x: Floats) -> Floats:
        from scipy.special import stdtr

        return stdtr(self.df, (x - self.location) / self.scale)

    def log_density(self, x: Floats) -> tuple[Floats, Floats]:
        z = (x - self.location) / self.scale
        return -(self.df + 1) / 2 * np.log1p(z * z / self.df), -(self.df + 1) * z / (self.df + z * z) / self.scale


class GammaFamily(Density):
    """With a density proportional to x^(shape - 1) exp(-x / scale)."""

    shape: float
    scale: float

    def draw(self, rng: Generator, shape: Shape) -> Floats:
        return rng.gamma(self.shape, self.scale, shape)

    def moments(self) -> tuple[float, float]:
        return self.shape * self.scale, math.sqrt(self.shape) * self.scale

    def cdf(self, x: Floats) -> Floats:
        from scipy.special import gammainc

        return gammainc(self.shape, np.maximum(x, 0) / self.scale)

    def log_density(self, x: Floats) -> tuple[Floats, Floats]:
        return (self.shape - 1) * np.log(x) - x / self.scale, (self.shape - 1) / x - 1 / self.scale

    @property
    def support(self) -> tuple[float, float]:
        return 0.0, math.inf


@dataclass(frozen=True)
class Gamma(GammaFamily):
    name = "gamma"
    shape: float = setting(REQUIRED, Number(0.01, 1e6), "The shape.")
    scale: float = setting(1.0, Number(1e-9, 1e9), "A factor on the values; the mean is `shape` times `scale`.")
    other_arguments: ClassVar = {"rate": Setting(None, Number(1e-9, 1e9), "1 / `scale`, in its place.")}

    @classmethod
    def parse(cls, given: dict[str, Field]) -> Distribution:
        arguments = read_settings(cls, given)
        if "rate" in given:
            if "scale" in given:
                given["rate"].fail("sets the same thing as scale. Give only one of them.")
            arguments["scale"] = 1 / cls.other_arguments["rate"].read(given["rate"])
        return cls(**arguments)


@dataclass(frozen=True)
class ChiSquare(GammaFamily):
    name = "chi-square"
    df: float = setting(REQUIRED, Number(0.02, 1e6), "The degrees of freedom.")
    scale = 2.0

    @property
    def shape(self) -> float:  # type: ignore[override]
        return self.df / 2


@dataclass(frozen=True, kw_only=True)
class SkewNormal(Distribution):
    """Azzalini's skew normal, with density 2 phi(z) Phi(shape z) / scale at z = (x - location) / scale."""

    name = "skew-normal"
    location: float = setting(0.0, Number(), "The centre before the skew.")
    scale: float = setting(1.0, Positive(), "The SD before the skew.")
    shape: float = setting(REQUIRED, Number(), "Positive for a long right tail.")

    def draw(self, rng: Generator, shape: Shape) -> Floats:
        folded, plain = rng.standard_normal((2, *shape))
        return self.location + self.scale * (self.shape * np.abs(folded) + plain) / math.hypot(1, self.shape)

    def moments(self) -> tuple[float, float]:
        shift = self.shape / math.hypot(1, self.shape) * math.sqrt(2 / math.pi)
        return self.location + self.scale * shift, self.scale * math.sqrt(1 - shift**2)

    def cdf(self, x: Floats) -> Floats:
        from scipy.special import ndtr, owens_t

        z = (x - self.location) / self.scale
        return ndtr(z) - 2 * owens_t(z, self.shape)


@dataclass(frozen=True)
class Bernoulli(Distribution):
    name = "bernoulli"
    p: float = setting(0.5, Number(0.001, 0.999), "The chance of a 1; the other values are 0.")

    def draw(self, rng: Generator, shape: Shape) -> Floats:
        return (rng.random(shape) < self.p).astype(float)

    def moments(self) -> tuple[float, float]:
        return self.p, math.sqrt(self.p * (1 - self.p))

    def cdf(self, x: Floats) -> Floats:
        return np.select([x < 0, x < 1], [0.0, 1 - self.p], 1.0)

    def from_normal(self, normal: Floats) -> Floats:
        return (normal > NormalDist().inv_cdf(1 - self.p)).astype(float)

    def cut(self, ends: dict[str, Field]) -> Distribution:
        next(iter(ends.values())).fail("does not apply to values that are 0 or 1. Leave it out.")


@dataclass(frozen=True)
class Mixture(Distribution):
    name = "mixture"
    components: tuple[Distribution, ...] = setting(REQUIRED, ListOf(DISTRIBUTION), "A list of distributions.")
    weights: tuple[float, ...] = setting((), ListOf(Positive()), "Their shares.", default_text="equal")

    @classmethod
    def parse(cls, given: dict[str, Field]) -> Distribution:
        stated = cls(**read_settings(cls, given))
        weights = stated.weights or (1.0,) * len(stated.components)
        if len(weights) != len(stated.components):
            given["weights"].refuse(f"a list of {len(stated.components)} numbers, one for each component")
        return cls(stated.components, tuple(weight / sum(weights) for weight in weights))

    def draw(self, rng: Generator, shape: Shape) -> Floats:
        chosen = np.searchsorted(np.cumsum(self.weights)[:-1], rng.random(shape))
        draws = np.empty(shape)
        for number, component in enumerate(self.components):
            here = chosen == number
            draws[here] = component.draw(rng, (int(here.sum()),))
        return draws

    def moments(self) -> tuple[float, float]:
        means, sds = np.array([component.moments() for component in self.components]).T
        mean = float(means @ self.weights)
        return mean, math.sqrt((sds**2 + (means - mean) ** 2) @ self.weights)

    def cdf(self, x: Floats) -> Floats:
        return np.average([component.cdf(x) for component in self.components], axis=0, weights=self.weights)

    def content(self) -> dict[str, Any]:
        return super().content() | {"components": [component.content() for component in self.components]}
