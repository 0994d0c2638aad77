"""Named distributions, for drawing true values and as priors."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass, fields
from typing import Any, ClassVar, Self

import numpy as np
from numpy.random import Generator

from simstudy.arrays import Floats
from simstudy.errors import InputError
from simstudy.fields import Field

Shape = tuple[int, ...]


@dataclass(frozen=True)
class Distribution(ABC):
    name: ClassVar[str]
    other_arguments: ClassVar[tuple[str, ...]] = ()
    required: ClassVar[tuple[str, ...]] = ()

    @classmethod
    @abstractmethod
    def parse(cls, given: dict[str, Field]) -> Self: ...

    @abstractmethod
    def draw(self, rng: Generator, shape: Shape) -> Floats: ...

    @abstractmethod
    def moments(self) -> tuple[Any, Any]:
        """Return the mean and the standard deviation."""

    def cdf(self, x: Floats) -> Floats:
        """Return P(X <= x), for a distribution of one variable."""
        raise NotImplementedError

    @property
    def width(self) -> int | None:
        """The number of values in one draw of a multivariate distribution."""
        return None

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


def _number(given: dict[str, Field], key: str, default: float) -> float:
    return given[key].number() if key in given else default


def _scale(given: dict[str, Field], key: str) -> float:
    return given[key].positive() if key in given else 1.0


@dataclass(frozen=True)
class Normal(Density):
    name = "normal"
    mean: float = 0.0
    sd: float = 1.0

    @classmethod
    def parse(cls, given: dict[str, Field]) -> Self:
        return cls(_number(given, "mean", 0.0), _scale(given, "sd"))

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


@dataclass(frozen=True)
class Lognormal(Density):
    name = "lognormal"
    other_arguments = ("mean", "sd")
    meanlog: float = 0.0
    sdlog: float = 1.0

    @classmethod
    def parse(cls, given: dict[str, Field]) -> Self:
        natural = [given[key] for key in ("mean", "sd") if key in given]
        if not natural:
            meanlog = given["meanlog"].number(-20, 20) if "meanlog" in given else 0.0
            if _scale(given, "sdlog") > 10:
                given["sdlog"].refuse("at most 10")
            return cls(meanlog, _scale(given, "sdlog"))
        if set(given) != {"mean", "sd"}:
            natural[0].fail("does not go with the other arguments. Give meanlog and sdlog, or mean and sd.")
        mean, sd = (field.number(1e-9) for field in natural)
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
    required = ("low", "high")
    low: float
    high: float

    @classmethod
    def parse(cls, given: dict[str, Field]) -> Self:
        low, high = given["low"].number(), given["high"].number()
        if high <= low:
            given["high"].refuse(f"above low, which is {low:g}")
        return cls(low, high)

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
    name = "beta"
    required = ("shape1", "shape2")
    shape1: float
    shape2: float

    @classmethod
    def parse(cls, given: dict[str, Field]) -> Self:
        return cls(given["shape1"].positive(), given["shape2"].positive())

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
class Lkj(Density):
    """A prior on the upper triangle of a correlation matrix R, proportional to det(R)^(eta - 1)."""

    name = "lkj"
    eta: float = 1.0

    @classmethod
    def parse(cls, given: dict[str, Field]) -> Self:
        return cls(given["eta"].number(1, 1000) if "eta" in given else 1.0)

    def draw(self, rng: Generator, shape: Shape) -> Floats:
        raise InputError("lkj is a prior for correlations. Give true values another distribution.")

    def moments(self) -> tuple[float, float]:
        return 0.0, 1 / math.sqrt(2 * self.eta + 1)

    def log_density(self, x: Floats) -> tuple[Floats, Floats]:
        size = math.isqrt(2 * x.shape[-1]) + 1
        rows, columns = np.triu_indices(size, 1)
        matrix = np.ones((*x.shape[:-1], size, size))
        matrix[..., rows, columns] = matrix[..., columns, rows] = np.nan_to_num(x)
        spectrum, axes = np.linalg.eigh(matrix)
        inverse = (axes / spectrum[..., None, :]) @ axes.swapaxes(-1, -2)
        density = np.log(spectrum).sum(axis=-1, keepdims=True)
        return (self.eta - 1) * density, 2 * (self.eta - 1) * inverse[..., rows, columns]


@dataclass(frozen=True)
class SkewNormal(Distribution):
    """Azzalini's skew normal, with density 2 phi(z) Phi(shape z) / scale at z = (x - location) / scale."""

    name = "skew-normal"
    required = ("shape",)
    location: float
    scale: float
    shape: float

    @classmethod
    def parse(cls, given: dict[str, Field]) -> Self:
        return cls(_number(given, "location", 0.0), _scale(given, "scale"), given["shape"].number())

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
class TruncatedNormal(Distribution):
    """A normal distribution between `low` and `high`. `mean` and `sd` are those before it is cut."""

    name = "truncated-normal"
    mean: float
    sd: float
    low: float
    high: float

    @classmethod
    def parse(cls, given: dict[str, Field]) -> Self:
        mean, sd = _number(given, "mean", 0.0), _scale(given, "sd")
        # Beyond 40 SDs a normal density is 0 in floating point, and finite ends can be stored as JSON.
        low, high = _number(given, "low", mean - 40 * sd), _number(given, "high", mean + 40 * sd)
        if min(high, mean + 8 * sd) - max(low, mean - 8 * sd) < 0.001 * sd:
            given["high" if "high" in given else "low"].fail("leaves no values. Give low below high, near the mean.")
        return cls(mean, sd, low, high)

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
class Mixture(Distribution):
    name = "mixture"
    required = ("components",)
    components: tuple[Distribution, ...]
    weights: tuple[float, ...]

    @classmethod
    def parse(cls, given: dict[str, Field]) -> Self:
        components = tuple(parse_distribution(entry) for entry in given["components"].entries())
        if any(component.width for component in components):
            given["components"].fail("must all be univariate.")
        weights = [1.0] * len(components)
        if "weights" in given:
            weights = [entry.positive() for entry in given["weights"].entries()]
            if len(weights) != len(components):
                given["weights"].refuse(f"a list of {len(components)} numbers, one for each component")
        return cls(components, tuple(weight / sum(weights) for weight in weights))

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


@dataclass(frozen=True)
class MultivariateNormal(Distribution):
    name = "mvnormal"
    other_arguments = ("sd", "correlation")
    required = ("mean",)
    mean: tuple[float, ...]
    cov: tuple[tuple[float, ...], ...]

    @classmethod
    def parse(cls, given: dict[str, Field]) -> Self:
        mean = tuple(entry.number() for entry in given["mean"].entries())
        if "cov" in given:
            if len(given) > 2:
                given["cov"].fail("sets the spread a second time. Give cov, or sd and correlation.")
            cov = parse_covariance(given["cov"], len(mean))
        else:
            sd = np.array([entry.positive() for entry in given["sd"].entries()] if "sd" in given else [1.0])
            if len(sd) not in (1, len(mean)):
                given["sd"].refuse(f"one number or {len(mean)} of them")
            cov = np.outer(sd, sd) * parse_correlation(given.get("correlation", Field("0")), len(mean))
        return cls(mean, tuple(map(tuple, cov.tolist())))

    def draw(self, rng: Generator, shape: Shape) -> Floats:
        # Unlike rng.multivariate_normal, a Cholesky factor gives the same draws with any LAPACK.
        return np.array(self.mean) + rng.standard_normal(shape) @ np.linalg.cholesky(self.cov).T

    def moments(self) -> tuple[Floats, Floats]:
        return np.array(self.mean), np.sqrt(np.diag(self.cov))

    @property
    def width(self) -> int:
        return len(self.mean)


def parse_covariance(field: Field, size: int) -> Floats:
    rows = [[entry.number() for entry in row.entries()] for row in field.entries()]
    if [len(row) for row in rows] != [size] * size:
        field.refuse(f"a matrix of {size} rows with {size} numbers each")
    return _positive_definite(np.array(rows), field)


def parse_correlation(field: Field, size: int) -> Floats:
    """Read one correlation for all pairs, or a whole matrix."""
    if isinstance(field.value, str):
        return _positive_definite(np.where(np.eye(size), 1.0, field.number(-1, 1)), field)
    matrix = parse_covariance(field, size)
    if (np.diag(matrix) != 1).any():
        field.refuse("a matrix with ones on its diagonal")
    return matrix


def _positive_definite(matrix: Floats, field: Field) -> Floats:
    if not np.allclose(matrix, matrix.T) or np.linalg.eigvalsh(matrix)[0] <= 1e-10 * matrix.max():
        field.refuse("such that the matrix is symmetric and positive definite")
    return matrix


DISTRIBUTIONS: dict[str, type[Distribution]] = {
    kind.name: kind
    for kind in (Normal, TruncatedNormal, Lognormal, Uniform, Beta, Lkj, SkewNormal, Mixture, MultivariateNormal)
}


def parse_distribution(field: Field, also: tuple[str, ...] = ()) -> Distribution:
    """Read `{dist: name, ...}`. The keys in `also` are the caller's to read."""
    if not field.has("dist"):
        field.refuse("a distribution, such as {dist: normal, mean: 0, sd: 1}")
    kind = DISTRIBUTIONS[field.get("dist").choice(DISTRIBUTIONS)]
    for end in ("low", "high") if kind is Normal else ():
        if field.has(end):
            field.get(end).fail(f"does not apply to normal. To cut it off, use dist: {TruncatedNormal.name}.")
    arguments = [*(argument.name for argument in fields(kind)), *kind.other_arguments]
    given = field.mapping(["dist", *arguments, *also], kind.required)
    return kind.parse({key: entry for key, entry in given.items() if key in arguments})
