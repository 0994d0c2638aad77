"""Normal traits, any of whose means, variances and correlations may be estimated."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal, Self

import numpy as np
from numpy.random import Generator

from simstudy.arrays import Floats, Ints
from simstudy.parameters import Parameter
from simstudy.settings import FREE, NumberOrFree, setting
from simstudy.traits.distribution import Moments, NodeGradient, TraitDistribution, trait_family
from simstudy.traits.grid import Grid, Quadrature

Moment = float | Literal["free"]
CORRELATION = "correlation"
LARGEST_CORRELATION = 0.999
NEARLY_ONE = 0.99999
MEAN_BOUNDS, VARIANCE_BOUNDS = (-10.0, 10.0), (1e-4, 25.0)
START_CORRELATION = 0.2


def correlation_setting(default: Moment) -> Any:
    description = "The correlation of the traits: a number, or free."
    return setting(default, NumberOrFree(-LARGEST_CORRELATION, LARGEST_CORRELATION), description)


def mean_setting(default: Moment | None, trait: str) -> Any:
    return setting(default, NumberOrFree(*MEAN_BOUNDS), f"The mean of {trait}: a number, or free.")


def variance_setting(default: Moment | None, trait: str) -> Any:
    return setting(default, NumberOrFree(*VARIANCE_BOUNDS), f"The variance of {trait}: a number, or free.")


@dataclass(frozen=True)
class NormalTraits(TraitDistribution):
    """theta = mean + sd * (C z), where z is standard normal and C is the Cholesky factor of the correlations.

    The nodes move with the values and keep their weights, so a variance near 0 or a correlation near 1 needs no finer
    grid. A trait has mean 0 and variance 1, and the traits are uncorrelated, unless `stated` says otherwise.
    """

    moves_nodes = True

    stated: tuple[tuple[str, Moment], ...] = ()
    """Moments by name, such as `correlation`, `theta_mean` or `xi_variance`."""
    may_merge: bool = False
    """Whether a correlation of 1 gives a nested model, so that a fit must come close enough to match its likelihood."""

    @cached_property
    def pairs(self) -> tuple[Ints, ...]:
        return np.triu_indices(len(self.traits), 1)

    @cached_property
    def parameters(self) -> tuple[Parameter, ...]:  # type: ignore[override]
        return tuple(parameter for parameter, _ in self._families if self.moment(parameter.name) == FREE)

    def moment(self, name: str) -> Moment:
        return dict(self.stated).get(name, 1.0 if name.endswith("_variance") else 0.0)

    @property
    def moment_names(self) -> list[str]:
        """Of all that it could estimate."""
        return [parameter.name for parameter, _ in self._families]

    @property
    def stated_names(self) -> list[str]:
        return [name for name, _ in self.stated]

    def stating(self, **moments: Moment) -> Self:
        return replace(self, stated=tuple((dict(self.stated) | moments).items()))

    @cached_property
    def is_standard(self) -> bool:
        """Whether every trait has mean 0 and variance 1."""
        mean, variance = self._split(self._fixed)[1:]
        return bool((mean == 0).all() and (variance == 1).all())

    def across_groups(self) -> tuple[Self, Floats]:
        # A correlation that is fixed, or a moment of a trait that needs no identifying, is fixed in every group.
        scales = (
            name for name in self.moment_names if name.partition("_")[0] not in (CORRELATION, self.absolute_trait)
        )
        freed = self.stating(**dict.fromkeys(scales, FREE))
        return freed, self._fixed[freed._estimated]

    def start(self) -> Floats:
        count = len(self.traits)
        return self.values_of(Moments(np.zeros(count), np.ones(count), np.full((count, count), START_CORRELATION)))

    def values_of(self, moments: Moments) -> Floats:
        return np.concatenate([moments.correlation[self.pairs], moments.mean, moments.sd**2])[self._estimated]

    def moments(self, values: Floats) -> Moments:
        pairs, mean, variance = self._resolve(values)
        correlation = np.eye(len(self.traits))
        correlation[self.pairs] = correlation.T[self.pairs] = pairs
        return Moments(mean, np.sqrt(variance), correlation)

    def rescale(self, values: Floats, mean: Floats, sd: Floats) -> Floats:
        pairs, old_mean, variance = self._resolve(values)
        signs = np.sign(sd[self.pairs[0]] * sd[self.pairs[1]])
        return np.concatenate([pairs * signs, (old_mean - mean) / sd, variance / sd**2])[self._estimated]

    def place(self, values: Floats, standard: Floats) -> Floats:
        """Move standard normal points, shaped (traits, points), to this distribution."""
        if len(self.traits) == 1 and self.is_standard:
            return standard
        pairs, mean, variance = self._resolve(values)
        if len(self.traits) == 2:
            standard = np.array([standard[0], pairs * standard[0] + np.sqrt(1 - pairs**2) * standard[1]])
        elif len(self.traits) > 2:
            standard = np.linalg.cholesky(self.moments(values).correlation) @ standard
        return standard if self.is_standard else mean[:, None] + np.sqrt(variance)[:, None] * standard

    def draw(self, values: Floats, rng: Generator, persons: int) -> Floats:
        return self.place(values, rng.standard_normal((len(self.traits), persons))).T

    def quadrature(self, values: Floats, grid: Grid) -> Quadrature:
        if len(self.traits) == 1 and self.is_standard:
            return grid.standard
        return Quadrature(self.place(values, grid.nodes), grid.weights)

    def gradient(self, values: Floats, grid: Grid, at_nodes: NodeGradient) -> Floats:
        """By the chain rule through theta_1 = m_1 + s_1 z_1 and theta_2 = m_2 + s_2 (r z_1 + sqrt(1 - r^2) z_2)."""
        pairs, _, variance = self._resolve(values)
        gradient = np.zeros(len(self._fixed))
        by_pair, by_mean, by_variance = self._split(gradient)
        for trait in self._moving_traits:
            in_trait, sd = at_nodes.in_trait(trait), variance[trait] ** 0.5
            along = grid.nodes @ in_trait
            by_mean[trait], by_variance[trait] = in_trait.sum(), along[0] / (2 * sd)
            if trait == 1:
                correlation, rest = pairs[0], (1 - pairs[0] ** 2) ** 0.5
                by_pair[0] = sd * (along[0] - along[1] * correlation / rest)
                by_variance[1] = (correlation * along[0] + rest * along[1]) / (2 * sd)
        return gradient[self._estimated]

    def information(self, values: Floats) -> Floats:
        """(1 + r^2) / (1 - r^2)^2 for a correlation r, 1 / v for a mean and 1 / (2 v^2) for a variance v."""
        pairs, _, variance = self._resolve(values)
        return np.concatenate([(1 + pairs**2) / (1 - pairs**2) ** 2, 1 / variance, 0.5 / variance**2])[self._estimated]

    # The methods below lay out all moments in one row: the correlations, the means and then the variances.

    @cached_property
    def _families(self) -> list[tuple[Parameter, Ints]]:
        """Every parameter that could be estimated, with its places in the row of all moments."""
        count, pairs = len(self.traits), len(self.pairs[0])
        families: list[tuple[Parameter, Ints]] = []
        if pairs:
            largest = NEARLY_ONE if self.may_merge else LARGEST_CORRELATION
            correlation = self._parameter(CORRELATION, pairs, (-largest, largest), (True, True))
            families.append((replace(correlation, limits=(-1, 1)), np.arange(pairs)))
        for family in dict.fromkeys(map(trait_family, self.traits)):
            members = np.flatnonzero([trait_family(trait) == family for trait in self.traits])
            mean = self._parameter(f"{family}_mean", len(members), MEAN_BOUNDS, (False, False))
            variance = self._parameter(f"{family}_variance", len(members), VARIANCE_BOUNDS, (True, False))
            families += [(mean, pairs + members), (variance, pairs + count + members)]
        return families

    def _parameter(self, name: str, size: int, bounds: tuple[float, float], natural: tuple[bool, bool]) -> Parameter:
        return Parameter(name, name, bounds, range(1, size + 1) if size > 1 else None, natural=natural)

    @cached_property
    def _fixed(self) -> Floats:
        """The row of all moments, with NaN for those that are estimated."""
        row = np.empty(len(self.pairs[0]) + 2 * len(self.traits))
        for parameter, places in self._families:
            moment = self.moment(parameter.name)
            row[places] = np.nan if moment == FREE else moment
        return row

    @cached_property
    def _estimated(self) -> Ints:
        """The place of each value in the row of all moments."""
        places = [places for parameter, places in self._families if parameter.name in self.columns]
        return np.concatenate([np.empty(0, int), *places])

    @cached_property
    def _moving_traits(self) -> list[int]:
        """Those whose nodes depend on the values."""
        pairs, mean, variance = self._split(np.isnan(self._fixed))
        return [trait for trait in range(len(mean)) if mean[trait] or variance[trait] or (trait and pairs.any())]

    def _resolve(self, values: Floats) -> tuple[Floats, Floats, Floats]:
        row = self._fixed.copy()
        row[self._estimated] = values
        return self._split(row)

    def _split(self, row: Any) -> tuple[Any, Any, Any]:
        count = len(self.traits)
        return row[: -2 * count], row[-2 * count : -count], row[-count:]
