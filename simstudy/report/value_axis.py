"""The vertical axis of a metric: a range that does not blow up a trivial change, and the value to aim at."""

from collections.abc import Sequence
from typing import NamedTuple

from matplotlib.axes import Axes

from simstudy.aggregate.finding import Finding
from simstudy.metrics.comparison import USUAL_LEVEL
from simstudy.metrics.means import REJECTION_RATES
from simstudy.metrics.uncertainty import USUAL_ALPHA
from simstudy.report import wording
from simstudy.report.canvas import GUIDE
from simstudy.spec.query import Query

AROUND_ZERO = ("bias", "relative_bias")
NEAR_ONE = ("correlation", "coverage", "reliability", "true_reliability", "agreement", "convergence_rate", "cfi", "tli")
WITHOUT_A_ZERO = ("log_likelihood", "aic", "bic", "waic", "loo", "dic", "rhat", "mean")
SMALL_CONTRASTS = {
    "difference": (-0.02, 0.02),
    "percent": (-5.0, 5.0),
    "ratio": (0.95, 1.05),
    "correlation": (0.0, 1.0),
}


class Reference(NamedTuple):
    value: float
    label: str = ""


def usual_references(results: Sequence[Finding], query: Query) -> list[Reference]:
    """Return where an unbiased estimator, a test that holds its level, or two equal sides of a contrast would lie."""
    if query.versus:
        return [Reference(1.0 if query.contrast == "ratio" else 0.0)]
    found = []
    for result in results:
        metric, settings = result.labels["metric"], wording.settings_in(result.labels["detail"])
        if metric in AROUND_ZERO:
            found.append(Reference(0.0))
        elif metric == "coverage":
            level = float(settings.get("level", USUAL_LEVEL))
            found.append(Reference(level, f"the nominal coverage of {level:g}"))
        elif metric in REJECTION_RATES and "above" not in settings:
            alpha = float(settings.get("alpha", USUAL_ALPHA))
            found.append(Reference(alpha, wording.detail_name(f"alpha={alpha:g}")))
    return list(dict.fromkeys(found))


def least_range(results: Sequence[Finding], query: Query) -> list[float]:
    """Return values that the axis must reach, whatever the results are."""
    if query.versus:
        return list(SMALL_CONTRASTS[query.contrast])
    values = []
    for metric in wording.distinct(results, "metric"):
        values += metric_range(str(metric))
        if metric in REJECTION_RATES and metric != "power":
            values += [2 * reference.value for reference in usual_references(results, query)]
    return values


def metric_range(metric: str) -> list[float]:
    if metric in AROUND_ZERO:
        return [-0.05, 0.05]
    if metric in NEAR_ONE:
        return [0.8, 1.0]
    if metric == "power":
        return [0.0, 1.0]
    return [] if metric in WITHOUT_A_ZERO else [0.0]


def frame_values(axes: Axes, results: Sequence[Finding], query: Query, given: Sequence[float] | None) -> None:
    """Set one panel's range and draw its reference lines, which are the usual ones unless some are `given`."""
    reached = least_range(results, query)
    axes.update_datalim([(0, value) for value in reached], updatex=False)
    if axes.lines and reached and min(reached) == 0:
        axes.lines[0].sticky_edges.y.append(0.0)
    for value in [reference.value for reference in usual_references(results, query)] if given is None else given:
        axes.axhline(value, **GUIDE)
    axes.autoscale(axis="y")
