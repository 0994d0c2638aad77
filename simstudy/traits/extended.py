"""Distributions that add values of their own to the moments of normal traits."""

from abc import ABC
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Self

import numpy as np

from simstudy.arrays import Bools, Floats
from simstudy.traits.distribution import Moments, TraitDistribution
from simstudy.traits.normal import NormalTraits


@dataclass(frozen=True)
class Extended(TraitDistribution, ABC):
    """The values of `normal` come first, and they set the scale. The `added` ones follow."""

    normal: NormalTraits = field(default_factory=NormalTraits)

    @classmethod
    def around(cls, normal: NormalTraits, **others: Any) -> Self:
        return cls(normal.traits, normal.absolute_trait, normal.meaning, normal, **others)

    @cached_property
    def added(self) -> slice:
        return slice(self.normal.width, None)

    @cached_property
    def moves_weights(self) -> Bools:
        return np.arange(self.width) >= self.normal.width

    def of_normal(self, values: Floats) -> Floats:
        return values[: self.normal.width]

    def moments(self, values: Floats) -> Moments:
        return self.normal.moments(self.of_normal(values))

    def values_of(self, moments: Moments) -> Floats:
        return np.concatenate([self.normal.values_of(moments), np.full(self.width - self.normal.width, np.nan)])
