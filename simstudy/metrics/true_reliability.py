"""The reliability of scores, as the true traits tell it."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from simstudy.arrays import Floats
from simstudy.metrics.need import Statistic, Values
from simstudy.metrics.trial import Trial
from simstudy.traits.distribution import trait_family


@dataclass(frozen=True)
class TrueReliability(Statistic):
    """The squared correlation of a trait with its scores."""

    name = "true_reliability"
    over = "traits"
    why_blank = "the generating model has no such trait"

    def measure(self, trial: Trial) -> Iterable[Values]:
        for trait, scores, runaway in zip(trial.traits, trial.scores.estimate.T, trial.scores.runaway.T, strict=True):
            if trait in trial.truth.traits:
                true = trial.truth.traits[trait]
                value = _squared_correlation(scores, true)
                without = _squared_correlation(scores[~runaway], true[~runaway]) if runaway.any() else np.nan
                yield Values(value, part=trait_family(trait), runaways=int(runaway.sum()), without_runaways=without)


def _squared_correlation(scores: Floats, true: Floats) -> float:
    varies = len(scores) and np.ptp(scores) > 0 and np.ptp(true) > 0
    return float(np.corrcoef(scores, true)[0, 1] ** 2) if varies else np.nan
