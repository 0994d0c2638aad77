"""One row of the summary from estimates and their true values, with and without the runaways."""

from typing import NamedTuple

import numpy as np

from simstudy.aggregate.policies import Outcome, Row
from simstudy.arrays import Floats, Ints
from simstudy.metrics import monte_carlo
from simstudy.metrics.intervals import Scale
from simstudy.metrics.monte_carlo import UNDEFINED, Summary
from simstudy.metrics.recovery import RECOVERY, TERMS, Pairs, is_test, summarise
from simstudy.metrics.request import Request
from simstudy.runs.replicate.record import Flag

MEDIAN = "median_absolute_error"
NO_COUNTERPART = "the generating model has no parameter with this meaning"
NOT_ON_SCALE = "these scores are not on the trait's scale"
NO_SCORES = "the function did not return a score for every person"
SOME_LACK_IT = "some estimates lack a finite value or standard error, and leaving them out would flatter the fit"


class Compared(NamedTuple):
    pairs: Pairs
    flags: Ints
    records: Ints
    units: Ints
    """Tells the parameters or persons of one replication apart."""

    def take(self, chosen: Ints) -> "Compared":
        return Compared(self.pairs.take(chosen), self.flags[chosen], self.records[chosen], self.units[chosen])


def compare(request: Request, outcome: Outcome, compared: Compared, objection: str = "") -> Row:
    """An estimate that lacks what the metric needs counts as a runaway. An `objection` makes the row blank."""
    metric, (pairs, flags, records, units) = RECOVERY[request.metric], compared
    # Within one replication a single parameter has no correlation.
    average = request.average or ("pooled" if request.by == "item" else metric.average)
    wanted = ~np.isnan(pairs.true)
    if len(wanted) and not wanted.any():
        return outcome.blank(NO_COUNTERPART, average=average)
    if is_test(request):
        of_null = request.metric == "false_positive_rate"
        wanted &= (np.abs(pairs.true - request.null) < 1e-12) == of_null
        if not wanted.any():
            return outcome.blank(f"{'no' if of_null else 'every'} true value is the null value", average=average)
    if objection:
        return outcome.blank(objection, average=average)

    with np.errstate(all="ignore"):
        terms = np.array([np.ones(len(wanted)), *(TERMS[term](pairs, request) for term in metric.terms)])
    finite = np.isfinite(terms.sum(axis=0))
    if not (wanted & finite).any():
        return outcome.blank(_why_none(request, compared), average=average)
    ordinary = wanted & finite & (flags != Flag.RUNAWAY)
    if metric.scale is Scale.RATE:
        terms = np.nan_to_num(terms)  # Without an interval, an estimate neither covers the truth nor rejects.

    def summary(with_runaways: bool) -> Summary:
        kept = wanted if with_runaways else ordinary
        if not np.isfinite(terms[:, kept]).all():
            return UNDEFINED
        if request.metric == MEDIAN:
            return _median(terms[1, kept], records[kept], units[kept], average)
        return summarise(metric, sum_terms(terms[:, kept], records[kept], units[kept], average), average)

    reason = metric.undefined
    if outcome.keeps_runaways and not finite[wanted].all():
        reason = SOME_LACK_IT
    elif not outcome.keeps_runaways and not ordinary.any():
        reason = "every estimate is a runaway"
    return outcome.row_with_runaways(summary, int((wanted & ~ordinary).sum()), reason, metric.scale, average=average)


def _why_none(request: Request, compared: Compared) -> str:
    if (compared.flags == Flag.UNSCALED).any():
        return NOT_ON_SCALE
    if compared.pairs.posterior_interval and (request.level, request.alpha) != (Request.level, Request.alpha):
        return "posterior intervals are kept at 95% only"
    if np.isnan(compared.pairs.estimate).all():
        return "there are no estimates to compare"
    return RECOVERY[request.metric].undefined


def sum_terms(terms: Floats, records: Ints, units: Ints, average: str) -> Floats:
    """Return sums shaped (terms, replications, parameters), with one parameter unless the average needs each."""
    columns = np.unique(units, return_inverse=True)[1] if average == "by-parameter" else np.zeros_like(units)
    shape = (records.max(initial=0) + 1, columns.max(initial=0) + 1)
    cells = records * shape[1] + columns
    return np.array([np.bincount(cells, term, shape[0] * shape[1]).reshape(shape) for term in terms], float)


def _median(errors: Floats, records: Ints, units: Ints, average: str) -> Summary:
    if average == "pooled" or not len(errors):
        return monte_carlo.median(errors, records)
    if average == "by-replication":
        return monte_carlo.mean(monte_carlo.medians_within(errors, records))
    return monte_carlo.mean_of_medians(errors, records, units)
