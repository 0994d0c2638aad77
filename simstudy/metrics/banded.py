"""A statistic that is a mean over persons: over all of them, or within bands of their true trait."""

from abc import ABC
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from simstudy.arrays import Bools, Floats, Ints
from simstudy.diagnose.context import Undefined
from simstudy.metrics.bands import Bands, Cuts
from simstudy.metrics.need import Over, Statistic, Values
from simstudy.metrics.record import ALL_GROUPS
from simstudy.metrics.trial import Trial
from simstudy.settings import setting

TRAIT = "theta"
USUAL_BANDS = 5


@dataclass(frozen=True)
class Banded(Statistic, ABC):
    bands: tuple[float, ...] | int = setting(0, Cuts(), "A number of bands of true `theta`, or their cut points.")

    @property
    def over(self) -> Over:
        return "parts" if self.bands else "fit"

    @property
    def dividers(self) -> tuple[str, ...]:
        return (TRAIT,)

    def divided(self, by: str | None) -> Statistic:
        return replace(self, bands=USUAL_BANDS) if by and not self.bands else self

    def means(self, trial: Trial, of_persons: Floats | Ints | Bools) -> Iterator[Values]:
        """Yield the mean for everyone and for each group, in each band that has members."""
        everyone, data = np.ones(len(of_persons), bool), trial.truth.sample.data
        groups = {ALL_GROUPS: everyone} | {n + 1: data.groups == n for n in range(len(data.group_names))}
        for part, in_band in (self._members(trial) if self.bands else {"": everyone}).items():
            for group, in_group in groups.items():
                if (chosen := in_band & in_group).any():
                    yield Values(float(of_persons[chosen].mean()), group=group, part=part)

    def _members(self, trial: Trial) -> dict[str, Bools]:
        if TRAIT not in trial.truth.traits:
            raise Undefined(f"its bands need a generating model with the trait {TRAIT}")
        bands = Bands(TRAIT, self.bands)
        assigned = bands.of_persons(trial.truth)
        return {name: assigned == band for band, name in enumerate(bands.names())}
