"""Metrics that compare estimates with true values.

Each is a function of sums of terms, so persons can be reduced to those sums on the worker.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from simstudy.arrays import Floats, Ints
from simstudy.metrics import monte_carlo
from simstudy.metrics.intervals import Scale
from simstudy.metrics.monte_carlo import UNDEFINED, Summary
from simstudy.metrics.request import Request


class Pairs(NamedTuple):
    true: Floats
    estimate: Floats
    error: Floats
    """NaN where the two are on different scales."""
    se: Floats
    posterior_interval: tuple[Floats, Floats] | None = None
    """At the default level. It takes the place of estimate +- z se."""
    p_value: Floats | None = None
    """Of a test of the null value. It takes the place of the interval's test."""

    def take(self, chosen: Ints) -> "Pairs":
        ends, p_value = self.posterior_interval, self.p_value
        return Pairs(
            self.true[chosen],
            self.estimate[chosen],
            self.error[chosen],
            self.se[chosen],
            None if ends is None else (ends[0][chosen], ends[1][chosen]),
            None if p_value is None else p_value[chosen],
        )

    def turned(self, signs: Floats) -> "Pairs":
        """Return the pairs with each multiplied by its sign."""
        turned = self._replace(true=self.true * signs, estimate=self.estimate * signs, error=self.error * signs)
        if self.posterior_interval is None:
            return turned
        lower, upper = (end * signs for end in self.posterior_interval)
        return turned._replace(posterior_interval=(np.minimum(lower, upper), np.maximum(lower, upper)))


def interval(pairs: Pairs, level: float) -> tuple[Floats, Floats]:
    if pairs.posterior_interval:
        lower, upper = pairs.posterior_interval
        return (lower, upper) if math.isclose(level, Request.level) else (lower * np.nan, upper * np.nan)
    half = NormalDist().inv_cdf((1 + level) / 2) * pairs.se
    return pairs.estimate - half, pairs.estimate + half


def _covers(pairs: Pairs, value: Floats | float, level: float) -> Floats:
    lower, upper = interval(pairs, level)
    return np.where(np.isnan(lower), np.nan, (lower <= value) & (value <= upper))


def _rejected(pairs: Pairs, request: Request) -> Floats:
    if request.above is not None:
        return np.where(np.isnan(pairs.estimate), np.nan, pairs.estimate > request.above)
    if pairs.p_value is not None:
        return np.where(np.isnan(pairs.p_value), np.nan, pairs.p_value < request.alpha)
    return 1 - _covers(pairs, request.null, 1 - request.alpha)


TERMS: dict[str, Callable[[Pairs, Request], Floats]] = {
    "error": lambda p, _: p.error,
    "squared": lambda p, _: p.error * p.error,
    "absolute": lambda p, _: np.abs(p.error),
    "true": lambda p, _: p.true,
    "estimate": lambda p, _: p.estimate,
    "true_squared": lambda p, _: p.true * p.true,
    "estimate_squared": lambda p, _: p.estimate * p.estimate,
    "product": lambda p, _: p.true * p.estimate,
    "se": lambda p, _: p.se,
    "variance": lambda p, _: p.se * p.se,
    "covered": lambda p, request: _covers(p, p.true, request.level),
    "relative": lambda p, _: p.error / p.true,
    "width": lambda p, request: -np.subtract(*interval(p, request.level)),
    "rejected": _rejected,
}
PERSON_TERMS = tuple(TERMS)[:11]
"""What is always kept of persons. Any other metric of theirs needs the scores in full."""


def _correlation(n: Floats, x: Floats, y: Floats, xx: Floats, yy: Floats, xy: Floats) -> Floats:
    spread_x, spread_y = xx - x * x / n, yy - y * y / n
    varies = (spread_x > 1e-11 * xx) & (spread_y > 1e-11 * yy)
    return np.where(varies, (xy - x * y / n) / np.sqrt(spread_x * spread_y), np.nan)


def _spread(n: Floats, error: Floats, squared: Floats) -> Floats:
    return np.where(n > 1, np.sqrt(np.maximum(squared - error * error / n, 0) / (n - 1)), np.nan)


@dataclass(frozen=True)
class Recovery:
    terms: tuple[str, ...]
    average: str = "pooled"
    root: bool = False
    """Whether it is the square root of its term's mean, rather than that mean."""
    formula: Callable[..., Floats] | None = None
    """For a metric of several terms: its value from their count and sums."""
    of_traits: bool = True
    """Whether traits get a row when no parameter is named."""
    undefined: str = "there are no estimates to compare"
    scale: Scale = Scale.SIZE

    def value(self, sums: Floats) -> Floats:
        if self.formula:
            return self.formula(*sums)
        return np.sqrt(sums[1] / sums[0]) if self.root else sums[1] / sums[0]


_NO_SE = "there are no standard errors"
RECOVERY = {
    "bias": Recovery(("error",), scale=Scale.ANY),
    "relative_bias": Recovery(("relative",), of_traits=False, scale=Scale.ANY),
    "mse": Recovery(("squared",)),
    "rmse": Recovery(("squared",), root=True),
    "mae": Recovery(("absolute",)),
    "median_absolute_error": Recovery(("absolute",)),
    "correlation": Recovery(
        ("true", "estimate", "true_squared", "estimate_squared", "product"),
        "by-replication",
        formula=_correlation,
        undefined="the true values or the estimates do not vary",
        scale=Scale.CORRELATION,
    ),
    "coverage": Recovery(("covered",), undefined=_NO_SE, scale=Scale.RATE),
    "interval_width": Recovery(("width",), of_traits=False, undefined=_NO_SE),
    "empirical_se": Recovery(
        ("error", "squared"),
        "by-parameter",
        formula=_spread,
        of_traits=False,
        undefined="it needs two estimates",
    ),
    "mean_se": Recovery(("se",), undefined=_NO_SE),
    "model_se": Recovery(("variance",), root=True, undefined=_NO_SE),
    "false_positive_rate": Recovery(("rejected",), of_traits=False, undefined=_NO_SE, scale=Scale.RATE),
    "power": Recovery(("rejected",), of_traits=False, undefined=_NO_SE, scale=Scale.RATE),
}


def is_recovery(request: Request) -> bool:
    return request.metric in RECOVERY and not request.test


def is_test(request: Request) -> bool:
    """Whether it counts the estimates of a parameter that reject a null value."""
    return is_recovery(request) and RECOVERY[request.metric].terms == ("rejected",)


def trait_family(trait: str) -> str:
    """Return `theta` for `theta3`: numbered traits are summarised together unless one is named."""
    return trait.rstrip("0123456789")


def needs_se(request: Request) -> bool:
    terms = set(RECOVERY[request.metric].terms)
    return bool(terms & {"se", "variance", "covered", "width"}) or ("rejected" in terms and request.above is None)


def needs_every_score(request: Request) -> bool:
    """Whether the sums that are always kept of persons fall short of this request."""
    metric = RECOVERY[request.metric]
    average = request.average or metric.average
    pooled_median = request.metric == "median_absolute_error" and request.average == "pooled"
    unusual = not set(metric.terms) <= set(PERSON_TERMS) or request.level != Request.level
    return average == "by-parameter" or pooled_median or unusual


def summarise(metric: Recovery, sums: Floats, average: str) -> Summary:
    """Summarise `sums`, shaped (1 + terms, replications, parameters), whose first layer is the count."""
    counted = sums[0].any(axis=1)
    sums = sums[:, counted]
    if not sums.size:
        return UNDEFINED
    alone = bool((sums[0].sum(axis=1) == 1).all())
    if average != "by-parameter":
        sums = sums.sum(axis=2, keepdims=True)
    with np.errstate(all="ignore"):
        if average == "by-replication":
            summary = monte_carlo.mean(metric.value(sums)[:, 0])
        elif alone and metric.scale is Scale.RATE:
            summary = monte_carlo.rate(sums[1].sum(axis=1))
        elif average == "pooled" and not metric.formula:
            summary = _pooled_mean(metric, sums[..., 0])
        else:
            totals = sums.sum(axis=1, keepdims=True)
            value = float(_mean_of_defined(metric.value(totals))[0])
            summary = monte_carlo.jackknife(value, _mean_of_defined(metric.value(totals - sums)))
        own = metric.value(sums.sum(axis=2))
    if alone and metric.formula is _spread and summary.replications > 1:
        summary = summary._replace(mcse=summary.value / math.sqrt(2 * (summary.replications - 1)))
    if not math.isfinite(summary.value):
        return UNDEFINED
    placed = np.full((2, len(counted)), np.nan)
    # A spread or correlation over replications has no value within one, so its pseudo-values stand in.
    over_replications = metric.formula and (alone or average == "by-parameter")
    placed[:, counted] = summary.own if over_replications else own, summary.influence
    return summary._replace(own=placed[0], influence=placed[1])


def _pooled_mean(metric: Recovery, sums: Floats) -> Summary:
    summary = monte_carlo.ratio(sums[1], sums[0])
    if metric.root and summary.value > 0:
        root = math.sqrt(summary.value)
        return summary._replace(value=root, mcse=summary.mcse / (2 * root))
    return summary


def _mean_of_defined(values: Floats) -> Floats:
    defined = ~np.isnan(values)
    return np.where(defined, values, 0.0).sum(axis=1) / defined.sum(axis=1)
