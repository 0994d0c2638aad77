"""Tests of person fit, whose null hypothesis is false for the persons who were careless."""

from abc import ABC
from dataclasses import dataclass

import numpy as np

from simstudy.arrays import Floats
from simstudy.metrics.diagnostics import Diagnosed
from simstudy.metrics.trial import Trial


@dataclass(frozen=True)
class OfCarelessness(Diagnosed, ABC):
    def null_false(self, trial: Trial, shape: tuple[int, ...]) -> Floats:
        """A user's step may have changed anyone's responses."""
        if any(group.step for group in trial.truth.condition.each_group):
            return np.full(shape, np.nan)
        return trial.truth.sample.careless.astype(float)


@dataclass(frozen=True)
class LzTest(OfCarelessness):
    name = "lz_p"


@dataclass(frozen=True)
class LzStarTest(OfCarelessness):
    name = "lz_star_p"
