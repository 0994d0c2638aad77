"""Summary rows for the metrics that compare estimates with the truth."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from simstudy.aggregate.policies import Outcome, Row
from simstudy.arrays import Bools, Floats, Ints
from simstudy.metrics import monte_carlo
from simstudy.metrics.bands import Bands
from simstudy.metrics.monte_carlo import UNDEFINED, Summary
from simstudy.metrics.recovery import RECOVERY, TERMS, Pairs, needs_every_score, summarise, trait_family
from simstudy.metrics.request import Request
from simstudy.model.form import NO_INDEX
from simstudy.replicate.record import Flag
from simstudy.store.records import Nested

MEDIAN = "median_absolute_error"
NO_COUNTERPART = "the generating model has no parameter with this meaning"
NOT_ON_SCALE = "these scores are not on the trait's scale"


def recovery_rows(request: Request, outcome: Outcome) -> Iterator[Row]:
    fit = outcome.fit
    banded = request.by not in (None, "item")
    families = list(dict.fromkeys(map(trait_family, fit.traits)))
    names = [name for name in request.parameters if name in (*fit.parameters, *fit.derived, *fit.traits, *families)]
    if not request.parameters:
        with_traits = banded or (RECOVERY[request.metric].of_traits and not request.by)
        names = ([] if banded else fit.parameters) + (families if with_traits else [])
    for name in names:
        if name not in (*fit.traits, *families):
            rows = _item_rows(request, outcome, name)
        elif needs_every_score(request):
            rows = _score_rows(request, outcome, name)
        else:
            rows = _tally_rows(request, outcome, name)
        yield from (row | {"parameter": name} for row in rows)


def _item_rows(request: Request, outcome: Outcome, name: str) -> Iterator[Row]:
    table = outcome.records.nested("estimates")
    chosen = table.equals("parameter", name) & outcome.used[table.record]
    if not request.include_fixed:
        chosen &= table["flag"] != Flag.FIXED
    rows = np.flatnonzero(chosen)
    units = table["item"][rows] * 1024 + table["index"][rows] - NO_INDEX
    if request.by != "item" or not len(rows):
        yield _compare(request, outcome, table, rows, units)
        return
    order = np.argsort(units, kind="stable")
    found, firsts = np.unique(units[order], return_index=True)
    for unit, own in zip(found.tolist(), np.split(order, firsts[1:]), strict=True):
        item, index = divmod(unit, 1024)
        row = _compare(request, outcome, table, rows[own], units[own])
        yield row | {"item": item, "index": index + NO_INDEX if index else None}


def _score_rows(request: Request, outcome: Outcome, trait: str) -> Iterator[Row]:
    table = outcome.records.nested("scores")
    used = outcome.used[table.record]
    rows = np.flatnonzero(_of_trait(table, trait) & used)
    units = table["person"] + table["trait"].astype(int) * table["person"].max(initial=0)
    if not request.by:
        yield _compare(request, outcome, table, rows, units[rows])
        return
    bands = Bands(request.by, request.bands)
    divider = table["true"][_of_trait(table, request.by) & used]
    if len(divider) != len(rows) or not len(rows):
        yield outcome.row(UNDEFINED, f"this fit has no scores for {request.by}")
        return
    assigned = np.concatenate([bands.assign(true) for true in divider.reshape(-1, table["person"].max())])
    for band, name in enumerate(bands.names()):
        own = rows[assigned == band]
        yield _compare(request, outcome, table, own, units[own]) | {"band": name}


def _of_trait(table: Nested, trait: str) -> Bools:
    return np.array([trait in (own, trait_family(own)) for own in table.words["trait"]], bool)[table["trait"]]


def _compare(request: Request, outcome: Outcome, table: Nested, rows: Ints, units: Ints) -> Row:
    metric = RECOVERY[request.metric]
    # Within one replication a single parameter has no correlation.
    average = request.average or ("pooled" if request.by == "item" else metric.average)
    true, estimate, flag = table["true"][rows], table["estimate"][rows], table["flag"][rows]
    wanted = ~np.isnan(true)
    reason = metric.undefined if wanted.any() or not len(rows) else NO_COUNTERPART
    if (flag == Flag.UNSCALED).any() and not metric.formula:
        reason = NOT_ON_SCALE
    if metric.terms == ("rejected",):
        wanted &= (np.abs(true - request.null) < 1e-12) == (request.metric == "false_positive_rate")
    pairs = Pairs(true, estimate, np.where(flag == Flag.UNSCALED, np.nan, estimate - true), table["se"][rows])
    if "lower" in table.columns and not np.isnan(table["lower"][rows]).all():
        pairs = pairs._replace(posterior_interval=(table["lower"][rows], table["upper"][rows]))
    with np.errstate(all="ignore"):
        terms = np.array([np.ones(len(rows)), *(TERMS[term](pairs, request) for term in metric.terms)])
    if request.metric == "relative_bias" and (true == 0).any():
        return outcome.row(UNDEFINED, reason, average=average)
    kept = wanted & ~np.isnan(terms).any(axis=0) & (outcome.keeps_runaways | (flag != Flag.RUNAWAY))
    dropped = int((wanted & ~kept & (flag != Flag.UNSCALED)).sum())
    if dropped and not kept.any():
        reason = "every estimate is a runaway or lacks a standard error"
        if pairs.posterior_interval and (request.level, request.alpha) != (Request.level, Request.alpha):
            reason = "posterior intervals are kept at 95% only"
    records, units = table.record[rows][kept], units[kept]
    if request.metric == MEDIAN:
        summary = _median(terms[1, kept], records, units, average)
    else:
        summary = summarise(metric, _sums(terms[:, kept], records, units, average), average)
    return outcome.row(summary, reason, dropped, average=average)


def _sums(terms: Floats, records: Ints, units: Ints, average: str) -> Floats:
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


def _tally_rows(request: Request, outcome: Outcome, trait: str) -> Iterator[Row]:
    table = outcome.records.nested("tallies")
    bands = Bands(request.by, request.bands) if request.by else None
    chosen = _of_trait(table, trait) & table.equals("bands", bands.token() if bands else "")
    chosen &= outcome.used[table.record]
    # A record has a second tally, with its runaway scores in, only if it has any.
    has_second = np.isin(table.record, table.record[chosen & table["with_runaways"]])
    chosen &= table["with_runaways"] == (has_second & outcome.keeps_runaways)
    for band, name in enumerate(bands.names() if bands else [""]):
        details: dict[str, Any] = {"band": name} if bands else {}
        yield _from_tallies(request, outcome, table, chosen & (table["band"] == band)) | details


def _from_tallies(request: Request, outcome: Outcome, table: Nested, chosen: Bools) -> Row:
    metric = RECOVERY[request.metric]
    dropped = int(table["dropped"][chosen].sum())
    sums = np.array([table[term][chosen] for term in ("n", *metric.terms)])
    reason = "no person is in this band" if request.by else "the generating model has no such trait"
    if sums[0].any():
        unscaled = np.isnan(table["error"][chosen]).any() and request.metric != "correlation"
        reason = NOT_ON_SCALE if unscaled else metric.undefined
    records = table.record[chosen]
    average = "by-replication" if request.metric == MEDIAN else request.average or metric.average
    if np.isnan(sums).any():
        summary = UNDEFINED  # Leaving out only the replications with an undefined sum would bias the rest.
    elif average == "by-replication":
        with np.errstate(all="ignore"):
            by_trait = table["median"][chosen] if request.metric == MEDIAN else metric.value(sums)
        summary = monte_carlo.mean_within(by_trait, records)
    else:
        summary = summarise(metric, _sums(sums, records, records, average), average)
    return outcome.row(summary, reason, dropped, average=average)
