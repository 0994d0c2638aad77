"""How well a fit's standard errors, intervals and tests of parameters do."""

from abc import ABC
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from simstudy.arrays import Bools, Floats
from simstudy.diagnose.limits import limit_p_values, on_limit
from simstudy.fields import Field
from simstudy.metrics.comparison import USUAL_LEVEL, Compared, Pairs
from simstudy.metrics.distinct import distinct_values
from simstudy.metrics.estimates import STANDARD_ERRORS
from simstudy.metrics.intervals import Scale
from simstudy.metrics.metric import Scope
from simstudy.metrics.need import Need, Values
from simstudy.metrics.outcome import Outcome
from simstudy.metrics.recovery import Recovery
from simstudy.metrics.trial import Trial
from simstudy.settings import Number, setting

USUAL_ALPHA = 0.05
ONLY_USUAL_LEVEL = "posterior intervals are kept at 95% only"
NEVER_COVERED = "a true value lies on its limit, which no posterior interval holds"
NO_LIMIT_TEST = "a test of a value on its limit needs method: mml, one or two traits and no prior on that parameter"


def alpha_setting() -> Any:
    return setting(USUAL_ALPHA, Number(0.0001, 0.5), "The level of the test, or a list of levels.")


@dataclass(frozen=True)
class UsesErrors(Recovery, ABC):
    why_blank = "there are no standard errors"

    @property
    def needs_errors(self) -> bool:
        return True


@dataclass(frozen=True)
class MeanSE(UsesErrors):
    """mean(se)"""

    name = "mean_se"
    tallied = ("se",)


@dataclass(frozen=True)
class ModelSE(UsesErrors):
    """sqrt(mean(se^2))"""

    name = "model_se"
    tallied = ("variance",)
    root = True


@dataclass(frozen=True)
class OfIntervals(UsesErrors, ABC):
    level: float = setting(USUAL_LEVEL, Number(0.5, 0.9999), "The level of the intervals.")

    @property
    def reads_scores(self) -> bool:
        return super().reads_scores or self.level != USUAL_LEVEL

    def why_no_terms(self, pairs: Pairs) -> str:
        unusual = pairs.posterior_interval and self.level != USUAL_LEVEL
        return ONLY_USUAL_LEVEL if unusual else super().why_no_terms(pairs)


@dataclass(frozen=True)
class Coverage(OfIntervals):
    """The share of intervals that hold the true value."""

    name = "coverage"
    tallied = ("covered",)
    scale = Scale.RATE

    def terms(self, pairs: Pairs) -> list[Floats]:
        return [pairs.covers(pairs.true, self.level)]

    def prepare(self, compared: Compared, outcome: Outcome, parameter: str) -> tuple[Compared, str]:
        true_on_limit = outcome.stored(STANDARD_ERRORS.key).equals("part", parameter).any()
        return compared, NEVER_COVERED if true_on_limit else ""


@dataclass(frozen=True)
class IntervalWidth(OfIntervals):
    name = "interval_width"
    of_traits = False

    def terms(self, pairs: Pairs) -> list[Floats]:
        lower, upper = pairs.interval(self.level)
        return [upper - lower]


@dataclass(frozen=True)
class LimitTest(Need):
    """The p-values of the parameters whose natural limit is the null value, in the order of their estimates."""

    name = "limit_test"
    null: float = 0.0

    def measure(self, trial: Trial) -> Iterable[Values]:
        estimates = trial.estimates
        if not estimates or trial.fit.function:  # A user's estimator is judged by its own standard errors.
            return
        parameters, labels = estimates.parameters, estimates.labels
        if names := sorted(set(labels.name[on_limit(parameters, self.null)])):
            data = trial.data if parameters.groups > 1 else trial.data.pooled()
            with np.errstate(all="ignore"):
                p_values = limit_p_values(estimates, data, trial.fit.method, self.null)
            positions, groups, *_ = distinct_values(parameters, trial.truth.condition.forms, derived=False)
            for name in names:
                chosen = labels.name[positions] == name
                items = labels.item[positions[chosen]] + 1
                yield Values(p_values[positions[chosen]], items, group=groups[chosen], part=name)


@dataclass(frozen=True)
class ParameterTest(UsesErrors, ABC):
    """The share of estimates that reject a null value."""

    of_null_values: ClassVar[bool]
    """Whether it counts the estimates whose true value is the null value, or the others."""
    of_traits = False
    scale = Scale.RATE

    alpha: float = alpha_setting()
    null: float = setting(0.0, Number(), "The value that a parameter is tested against.")
    above: float | None = setting(
        None, Number(), "An estimate above this threshold counts as a rejection, in place of the test."
    )

    @property
    def needs_errors(self) -> bool:
        return self.above is None

    @property
    def test_settings(self) -> dict[str, Any]:
        return {"alpha": self.alpha} if self.above is None else {}

    def item_needs(self) -> list[Need]:
        return [STANDARD_ERRORS, LimitTest(self.null)] if self.needs_errors else []

    def check(self, given: Mapping[str, Field], scope: Scope) -> None:
        if "above" in given and "alpha" in given:
            given["above"].fail("is a threshold, and alpha is for a test. Give one of them.")
        super().check(given, scope)

    def prepare(self, compared: Compared, outcome: Outcome, parameter: str) -> tuple[Compared, str]:
        tests = outcome.stored(LimitTest(self.null).key)
        tests = tests.take(tests.equals("part", parameter))
        if self.above is not None or not len(tests.record):
            return compared, ""
        p_values = np.full(len(compared.records), np.nan)
        p_values[np.isin(compared.records, tests.record)] = tests["value"]
        compared = compared._replace(pairs=compared.pairs._replace(p_value=p_values))
        return compared, NO_LIMIT_TEST if np.isnan(p_values).all() else ""

    def counted(self, pairs: Pairs) -> tuple[Bools, str]:
        is_null = np.abs(pairs.true - self.null) < 1e-12
        if self.of_null_values:
            return is_null, "no true value is the null value"
        return ~is_null & ~np.isnan(pairs.true), "every true value is the null value"

    def terms(self, pairs: Pairs) -> list[Floats]:
        if self.above is not None:
            return [np.where(np.isnan(pairs.estimate), np.nan, pairs.estimate > self.above)]
        if pairs.p_value is not None:
            return [np.where(np.isnan(pairs.p_value), np.nan, pairs.p_value < self.alpha)]
        return [1 - pairs.covers(self.null, 1 - self.alpha)]

    def why_no_terms(self, pairs: Pairs) -> str:
        unusual = pairs.posterior_interval and self.alpha != USUAL_ALPHA
        return ONLY_USUAL_LEVEL if unusual else super().why_no_terms(pairs)


@dataclass(frozen=True)
class FalsePositiveRate(ParameterTest):
    name = "false_positive_rate"
    of_null_values = True


@dataclass(frozen=True)
class Power(ParameterTest):
    name = "power"
    of_null_values = False
