"""How one fit is a restriction of another, worked out from their parameter tables and their parameters' meanings."""

from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np

from simstudy.arrays import Bools, Floats
from simstudy.errors import InputError
from simstudy.estimate.parameter_table import ParameterTable
from simstudy.estimate.priors import LogPrior, Prior
from simstudy.model.bound import BoundModel
from simstudy.model.meanings import item_values_in
from simstudy.traits.distribution import Moments, TraitDistribution
from simstudy.traits.normal import NormalTraits
from simstudy.traits.regression import Regression

TRIALS = 3
"""Arbitrary values of the smaller fit at which the larger one must reproduce it."""
CLOSE = 1e-7
NEAR_LIMIT = 1e-6


class Scale(NamedTuple):
    """The larger fit's traits are (theta - mean) / sd of the smaller fit's."""

    mean: Floats
    sd: Floats


class Contrasts(NamedTuple):
    """The restriction is `matrix` @ values = `target`, for the larger fit's values."""

    matrix: Floats
    target: Floats

    @property
    def tested(self) -> Bools:
        return np.abs(self.matrix).max(axis=0) > 1e-6


class Restriction:
    """Making one raises an InputError that gives the reason, unless `smaller` is nested in `larger`."""

    def __init__(self, smaller: ParameterTable, larger: ParameterTable, priors: tuple[Prior, ...] = ()) -> None:
        self.smaller, self.larger, self.priors = smaller, larger, priors
        self.df = larger.count - smaller.count
        _check_comparable(smaller, larger)
        few, many = smaller.bound_model.trait_count, larger.bound_model.trait_count
        self._traits = np.arange(many) % few
        """The smaller fit's trait that each of the larger one's is. Two that are the same correlate 1."""
        trials = self._arbitrary_values(TRIALS)
        for values in trials:
            self._verify(values)
        free = np.array([larger.free(self.embed(values)) for values in trials])
        below = (free <= larger.lower + NEAR_LIMIT).all(axis=0) & larger.natural_lower
        self.on_upper_limit: Bools = (free >= larger.upper - NEAR_LIMIT).all(axis=0) & larger.natural_upper
        self.on_limit: Bools = below | self.on_upper_limit
        """The larger fit's coordinates that the restriction puts on a natural limit, such as g = 0."""
        self._check_limits()

    def embed(self, values: Floats) -> Floats:
        """Return the larger fit's values that describe the same responses as these of the smaller fit."""
        few, many, scale = self.smaller.bound_model, self.larger.bound_model, self._scale(values)
        rows = [
            np.concatenate([item_values_in(many, few, row), self._trait_values(row)])
            for row in self.smaller.by_group(values)
        ]
        if scale.mean.any() or (scale.sd != 1).any():
            rows = [many.rescale(row, *scale) for row in rows]
        return np.tile(np.concatenate(rows), self.larger.groups // self.smaller.groups)

    @cached_property
    def contrasts(self) -> Contrasts | None:
        """None if the restriction is not linear."""
        to_coordinates = np.linalg.pinv(self.larger.linear_map())
        embedded = np.array([self.embed(values) for values in self._arbitrary_values(self.smaller.count + 10)])
        _, spectrum, axes = np.linalg.svd((embedded[1:] - embedded[0]) @ to_coordinates.T)
        if (spectrum > CLOSE).sum() != self.smaller.count:
            return None
        contrasts = axes[self.smaller.count :] @ to_coordinates
        return Contrasts(contrasts, contrasts @ embedded[0])

    def _arbitrary_values(self, count: int) -> list[Floats]:
        high = np.minimum(self.smaller.upper, 0.9)
        low = np.maximum(self.smaller.lower, high / 4)
        return [self.smaller.values(free) for free in np.random.default_rng(0).uniform(low, high, (count, len(low)))]

    def _moments(self, row: Floats) -> Moments:
        mean, sd, correlation = self.smaller.bound_model.moments(row)
        return Moments(mean[self._traits], sd[self._traits], correlation[np.ix_(self._traits, self._traits)])

    def _scale(self, values: Floats) -> Scale:
        """The reference group gets the mean and SD at which the larger fit holds it. Where it holds none, they stay."""
        mean, sd, _ = self._moments(self.smaller.by_group(values)[0])
        held_mean, held_sd = self.larger.reference_scale
        stays = ~self.larger.bound_model.distribution.movable
        unit = np.where(stays | np.isnan(held_sd), 1.0, sd / held_sd)
        return Scale(np.where(stays | np.isnan(held_mean), 0.0, mean - held_mean * unit), unit)

    def _trait_values(self, row: Floats) -> Floats:
        few, many = self.smaller.bound_model.distribution, self.larger.bound_model.distribution
        values = row[self.smaller.bound_model.trait_span]
        if not isinstance(many, Regression):
            return many.values_of(self._moments(row))
        effects = np.zeros((len(many.covariates), len(many.traits)))
        if isinstance(few, Regression):
            effects[[many.covariates.index(name) for name in few.covariates]] = few.effects(values)[:, self._traits]
        return np.concatenate([many.normal.values_of(self._moments(row)), effects.ravel()])

    def _verify(self, values: Floats) -> None:
        few, many = self.smaller.bound_model, self.larger.bound_model
        embedded, (mean, sd), labels = self.embed(values), self._scale(values), self.larger.labels
        if np.isnan(embedded).any():
            name = labels.name[np.isnan(embedded)][0]
            raise InputError(f"{few.model.name} cannot be written as {many.model.name} with some value of {name}")
        broken = np.abs(self.larger.values(self.larger.free(embedded)) - embedded) > CLOSE
        if broken.any():
            raise InputError(f"the larger fit has a constraint on {labels.name[broken][0]} that the smaller one lacks")
        theta = np.random.default_rng(1).standard_normal((few.trait_count, 4))
        moved = (theta[self._traits] - mean[:, None]) / sd[:, None]
        for row, its_row in zip(self.smaller.by_group(values), self.larger.by_group(embedded), strict=False):
            before = self._moments(row)
            if not _same(many.moments(its_row), [(before.mean - mean) / sd, before.sd / sd, before.correlation]):
                raise InputError(
                    "the larger fit has a constraint on the traits' distribution that the smaller one lacks"
                )
            if not _same(few.item_tables(row, theta), many.item_tables(its_row, moved)):
                raise InputError(f"the larger fit cannot take every response curve that {few.model.name} can")
            _check_traits_matter(many, its_row, moved)
        if abs(log_prior(self.priors, self.smaller, values) - log_prior(self.priors, self.larger, embedded)) > CLOSE:
            raise InputError("a prior bears on the values that are tested, so the fits maximise different functions")

    def _check_limits(self) -> None:
        names = set(self.larger.labels.name[self.larger.linear_map()[:, self.on_limit].any(axis=1)])
        if any(name.endswith("_variance") for name in names):
            raise InputError("with a variance of 0 other parameters have no meaning, so no chi-square holds")


@lru_cache(maxsize=64)
def restriction_of(smaller: ParameterTable, larger: ParameterTable, priors: tuple[Prior, ...] = ()) -> Restriction:
    return Restriction(smaller, larger, priors)


def log_prior(priors: tuple[Prior, ...], table: ParameterTable, values: Floats) -> float:
    return float(LogPrior(priors, table).add_to(np.zeros(len(values)), values)) if priors else 0.0


def _check_comparable(smaller: ParameterTable, larger: ParameterTable) -> None:
    few, many = smaller.bound_model, larger.bound_model
    if not (few.parts and many.parts):
        raise InputError("both need a model of the items")
    if smaller.count >= larger.count:
        raise InputError(f"it has {smaller.count} parameters, and the other fit has {larger.count}")
    if smaller.groups not in (1, larger.groups):
        raise InputError("it tells the groups apart, and the other fit does not")
    if few.trait_count != many.trait_count and (few.trait_count, many.trait_count) != (1, 2):
        raise InputError(
            f"they have {few.trait_count} and {many.trait_count} traits, and no chi-square holds for that difference"
        )
    if not all(isinstance(each.distribution, NormalTraits | Regression) for each in (few, many)):
        raise InputError("one of them estimates the trait's density, and then no chi-square is known to hold")
    if lacking := set(_covariates(few.distribution)) - set(_covariates(many.distribution)):
        raise InputError(f"it has the covariate {min(lacking)}, and the other fit does not")


def _check_traits_matter(bound_model: BoundModel, values: Floats, theta: Floats) -> None:
    """A trait that no item measures has an open direction, and the statistics are then no chi-squares."""
    tables = bound_model.item_tables(values, theta)
    for trait, shift in zip(bound_model.distribution.traits, np.eye(len(theta)), strict=True):
        if _same(tables, bound_model.item_tables(values, theta + shift[:, None])):
            raise InputError(f"no item measures {trait} in the smaller fit, and no chi-square holds for that")


def _covariates(distribution: TraitDistribution) -> tuple[str, ...]:
    return distribution.covariates if isinstance(distribution, Regression) else ()


def _same(first: Moments | list[Floats], second: list[Floats]) -> bool:
    pairs = zip(first, second, strict=True)
    return all(one.shape == other.shape and np.abs(one - other).max() < CLOSE for one, other in pairs)
