"""How long the tests are, and how an adaptive test uses its bank."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from simstudy.arrays import MISSING
from simstudy.diagnose.context import Undefined
from simstudy.errors import InputError
from simstudy.estimate.adaptive_test import Adaptive
from simstudy.metrics.banded import Banded
from simstudy.metrics.intervals import Scale
from simstudy.metrics.need import PlannedCell, Statistic, Values
from simstudy.metrics.trial import Trial
from simstudy.score.adaptive.administered import Administered
from simstudy.sparse import categories_of


@dataclass(frozen=True)
class MeanLength(Banded):
    """The number of items on which a person is scored, in a fixed test too."""

    name = "test_length"
    scale = Scale.SIZE

    def measure(self, trial: Trial) -> Iterable[Values]:
        tests = trial.result.administered
        yield from self.means(
            trial, tests.lengths if tests else (categories_of(trial.data.stored) != MISSING).sum(axis=1)
        )


@dataclass(frozen=True)
class OfBank(Statistic, ABC):
    @property
    def scale(self) -> Scale:
        return Scale.SIZE

    @abstractmethod
    def of(self, tests: Administered) -> Values: ...

    def measure(self, trial: Trial) -> Iterable[Values]:
        if trial.result.administered is None:
            raise Undefined("the test is not adaptive")
        yield self.of(trial.result.administered)

    def check(self, cells: Sequence[PlannedCell]) -> None:
        if not any(isinstance(fit.method, Adaptive) for cell in cells for fit in cell.fits.values()):
            raise InputError("no fit is an adaptive test. Add adaptive to one.")


@dataclass(frozen=True)
class Exposure(OfBank):
    """The share of the persons who see each item."""

    name = "exposure"
    over = "items"

    def of(self, tests: Administered) -> Values:
        return Values.of_items(tests.exposure)


@dataclass(frozen=True)
class HighestExposure(OfBank):
    name = "max_exposure"

    def of(self, tests: Administered) -> Values:
        return Values(tests.exposure.max())


@dataclass(frozen=True)
class UnusedItems(OfBank):
    """The share of the bank that nobody sees."""

    name = "unused_items"

    def of(self, tests: Administered) -> Values:
        return Values(np.mean(tests.exposure == 0).item())


@dataclass(frozen=True)
class Overlap(OfBank):
    name = "overlap"

    def of(self, tests: Administered) -> Values:
        return Values(tests.overlap)


@dataclass(frozen=True)
class RuleMet(OfBank):
    """The share of the tests that reach their standard error or classification."""

    name = "rule_met_rate"
    scale = Scale.RATE

    def of(self, tests: Administered) -> Values:
        return Values(tests.met_rule.mean())

    def measure(self, trial: Trial) -> Iterable[Values]:
        if isinstance(method := trial.fit.method, Adaptive) and not method.test.varies_in_length:
            raise Undefined("the test has a fixed length")
        return super().measure(trial)


@dataclass(frozen=True)
class RanOut(OfBank):
    """The share of the tests that end because the bank has no item left."""

    name = "ran_out_rate"
    scale = Scale.RATE

    def of(self, tests: Administered) -> Values:
        return Values(tests.ran_out.mean())
