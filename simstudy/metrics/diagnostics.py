"""Every statistic of `diagnose/catalogue.py` as a metric."""

from abc import ABC
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from simstudy.arrays import Floats
from simstudy.diagnose.catalogue import DIAGNOSTICS, SETTINGS
from simstudy.metrics.intervals import Scale
from simstudy.metrics.misfit import misfit
from simstudy.metrics.need import Over, Statistic, Values
from simstudy.metrics.trial import Trial
from simstudy.settings import Setting
from simstudy.traits.distribution import trait_family

SIZES = ("srmsr", "rmsea", "m2_rmsea")
"""These cannot be negative, and often are 0."""


@dataclass(frozen=True)
class Diagnosed(Statistic, ABC):
    """The diagnostic of this `name`. One whose null hypothesis is not that the model fits needs a subclass."""

    chosen: tuple[tuple[str, Any], ...] = ()
    """The settings that differ from their defaults."""

    @property
    def over(self) -> Over:
        return DIAGNOSTICS[self.name].over

    @property
    def scale(self) -> Scale:
        return Scale.SIZE if self.name in SIZES else Scale.ANY

    @property
    def why_blank(self) -> str:
        return f"it needs {DIAGNOSTICS[self.name].needs}"

    @property
    def settings(self) -> dict[str, Setting]:
        return {key: replace(SETTINGS[key], attribute=key) for key in DIAGNOSTICS[self.name].settings}

    def changed(self) -> dict[str, Any]:
        return dict(self.chosen)

    def changing(self, values: Mapping[str, Any]) -> Self:
        values = self.changed() | dict(values)
        defaults = {key: each.default for key, each in self.settings.items()}
        changed = [key for key, default in defaults.items() if values.get(key, default) != default]
        return replace(self, chosen=tuple((key, values[key]) for key in changed))

    def null_false(self, trial: Trial, shape: tuple[int, ...]) -> Floats:
        """Return 1 where the truth makes a test's null hypothesis false, 0 where true, and NaN where it cannot tell."""
        found = trial.once(_misfit)
        # A model may be tested on other variables than its items, which then stand or fall together.
        return found[self.over] if found[self.over].shape == shape else np.full(shape, found["fit"])

    def measure(self, trial: Trial) -> Iterable[Values]:
        values = trial.diagnosis.find(self.name, **self.changed())

        def null_false() -> Floats:
            return self.null_false(trial, values.shape)

        if self.over == "traits":
            for trait, value in zip(trial.traits, values, strict=True):
                yield Values(value, part=trait_family(trait))
        elif self.over == "pairs":
            item, other = np.nonzero(~np.eye(len(values), dtype=bool))
            yield Values(values[item, other], item + 1, other + 1, null_false=lambda: null_false()[item, other])
        elif self.over == "persons":
            groups = trial.truth.sample.data.groups
            persons = np.arange(1, len(values) + 1)
            yield Values(values, index=persons, group=0 if groups is None else groups + 1, null_false=null_false)
        elif values.ndim:
            yield Values.of_items(values, null_false=null_false)
        else:
            yield Values(values, null_false=null_false)


@dataclass(frozen=True)
class Catalogued(Diagnosed):
    """One class serves every name of the catalogue."""

    called: str = ""

    @property
    def name(self) -> str:
        return self.called


def diagnostic(name: str) -> Statistic:
    return Catalogued(called=name)


def _misfit(trial: Trial) -> dict[str, Floats]:
    assert trial.estimates
    with np.errstate(all="ignore"):
        return misfit(trial.truth.sample, trial.truth.condition, trial.estimates, trial.coding)
