"""How often a score puts a person on the right side of a cut, in a fixed or an adaptive test."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from simstudy.diagnose.context import Undefined
from simstudy.errors import InputError
from simstudy.metrics.banded import TRAIT, Banded
from simstudy.metrics.intervals import Scale
from simstudy.metrics.need import PlannedCell, Values
from simstudy.metrics.trial import Trial
from simstudy.settings import ListOf, Number, setting


@dataclass(frozen=True)
class ClassificationAccuracy(Banded):
    """The share of the persons whose score and true trait fall in the same class. One on a cut is in the higher."""

    name = "classification_accuracy"
    scale = Scale.RATE
    cut: tuple[float, ...] = setting((), ListOf(Number()), "The cut score on the generating scale, or a list of them.")

    def check(self, cells: Sequence[PlannedCell]) -> None:
        if not self.cut:
            raise InputError(f"it has no cut score. Write {{metric: {self.name}, cut: 0.5}}.")

    def measure(self, trial: Trial) -> Iterable[Values]:
        if TRAIT not in trial.traits or TRAIT not in trial.truth.traits:
            raise Undefined(f"it needs the trait {TRAIT} in both the fit and the generating model")
        scores = trial.scores.estimate[:, trial.traits.index(TRAIT)]
        if trial.estimates is None or np.isnan(scores).any():
            raise Undefined("it needs a score on the trait's scale for everyone")
        origin, unit = trial.truth.origin_and_unit(TRAIT)
        cuts = (np.sort(self.cut) - origin) / unit
        yield from self.means(trial, np.digitize(scores, cuts) == np.digitize(trial.truth.traits[TRAIT], cuts))
