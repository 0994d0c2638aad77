"""Summary rows for the metrics that compare estimates with the truth."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from simstudy.aggregate.comparison import MEDIAN, NO_SCORES, NOT_ON_SCALE, SOME_LACK_IT, Compared, compare, sum_terms
from simstudy.aggregate.policies import Outcome, Row
from simstudy.arrays import Bools, Floats, Ints
from simstudy.metrics import monte_carlo, statistics
from simstudy.metrics.bands import Bands
from simstudy.metrics.monte_carlo import UNDEFINED, Summary
from simstudy.metrics.recovery import RECOVERY, Pairs, is_test, needs_every_score, summarise, trait_family
from simstudy.metrics.request import Request
from simstudy.model.bound import NO_INDEX
from simstudy.runs.replicate.record import Flag
from simstudy.runs.store.records import Nested

RESCALED = "the truth is rescaled to traits with mean 0 and SD 1, as the fit assumes"
NO_LIMIT_TEST = "a test of a value on its limit needs method: mml, one or two traits and no prior on that parameter"
NEVER_COVERED = "a true value lies on its limit, which no posterior interval holds"
ADDS_TO_ZERO = "an item's values add up to zero, and so do their errors; see by: index"
NEAR_ZERO = "true values lie near 0"
NEAR_ZERO_SHARE = 0.05
"""Of the mean size of a parameter's true values."""


def recovery_rows(request: Request, outcome: Outcome) -> Iterator[Row]:
    fit = outcome.fit
    families = list(dict.fromkeys(map(trait_family, fit.traits)))
    names = [name for name in request.parameters if name in (*fit.parameters, *fit.derived, *fit.traits, *families)]
    if not request.parameters:
        with_traits = request.banded or (RECOVERY[request.metric].of_traits and not request.by)
        names = ([] if request.banded else fit.parameters) + (families if with_traits else [])
    stored = outcome.records.nested("statistics").words["name"]
    remark = RESCALED if any(word.startswith(statistics.GENERATED_SD) for word in stored) else ""
    for name in names:
        if name not in (*fit.traits, *families):
            rows = _item_rows(request, outcome, name)
        elif needs_every_score(request):
            rows = _score_rows(request, outcome, name)
        else:
            rows = _tally_rows(request, outcome, name)
        yield from (row | {"parameter": name, "note": row["note"] or remark} for row in rows)


def _item_rows(request: Request, outcome: Outcome, name: str) -> Iterator[Row]:
    table = outcome.records.nested("estimates")
    rows = np.flatnonzero(table.equals("parameter", name) & outcome.used[table.record])
    items, indices = table["item"][rows], table["index"][rows]
    compared = _compared(table, rows, items * 1024 + indices - NO_INDEX)
    if name in outcome.fit.keyed and request.direction == "keyed":
        compared = compared._replace(pairs=compared.pairs.turned(np.where(compared.pairs.true < 0, -1.0, 1.0)))
    objection = ""
    p_values, tested, _ = outcome.stored(f"{statistics.limit_test_name(request)}|{name}")
    if is_test(request) and request.above is None and len(p_values):
        # They were stored in the order of the estimates.
        placed = np.full(len(rows), np.nan)
        placed[np.isin(compared.records, tested)] = p_values
        compared = compared._replace(pairs=compared.pairs._replace(p_value=placed))
        objection = NO_LIMIT_TEST if np.isnan(p_values).all() else ""
    if request.metric == "coverage" and len(outcome.stored(f"{statistics.TRUTH_ON_LIMIT}|{name}")[0]):
        objection = NEVER_COVERED

    counted = np.flatnonzero(request.include_fixed | (compared.flags != Flag.FIXED))
    near_zero = _near_zero(compared, counted) if request.metric == "relative_bias" else np.zeros(len(rows), bool)
    for chosen, details in _breakdown(request, counted, compared.units, indices):
        part = compared.take(chosen)
        if near_zero[chosen].any():
            yield compare(request, outcome, part, NEAR_ZERO) | details
        elif request.metric == "bias" and _adds_to_zero(part, items[chosen]):
            yield compare(request, outcome, part, ADDS_TO_ZERO) | details
        else:
            yield compare(request, outcome, part, objection) | details


def _compared(table: Nested, rows: Ints, units: Ints) -> Compared:
    true, estimate, flags = table["true"][rows], table["estimate"][rows], table["flag"][rows]
    pairs = Pairs(true, estimate, np.where(flags == Flag.UNSCALED, np.nan, estimate - true), table["se"][rows])
    if "lower" in table.columns and not np.isnan(table["lower"][rows]).all():
        pairs = pairs._replace(posterior_interval=(table["lower"][rows], table["upper"][rows]))
    return Compared(pairs, flags, table.record[rows], units)


def _breakdown(request: Request, counted: Ints, units: Ints, indices: Ints) -> Iterator[tuple[Ints, Row]]:
    """Divide the counted estimates into the request's rows, each with the labels that tell it apart."""
    if not request.by or not len(counted):
        yield counted, {}
        return
    groups = (units if request.by == "item" else indices - NO_INDEX)[counted]
    order = np.argsort(groups, kind="stable")
    found, firsts = np.unique(groups[order], return_index=True)
    for group, members in zip(found.tolist(), np.split(counted[order], firsts[1:]), strict=True):
        item, index = divmod(group, 1024)
        yield members, {"item": item if request.by == "item" else None, "index": index + NO_INDEX if index else None}


def _near_zero(compared: Compared, counted: Ints) -> Bools:
    """A ratio to values that may come near 0 has no mean, so that it never settles however long a study runs."""
    true, units = compared.pairs.true, compared.units
    sizes = np.abs(true[counted])
    typical = sizes[~np.isnan(sizes)].mean() if not np.isnan(sizes).all() else 0.0
    takes_both_signs = np.isin(units, np.intersect1d(units[true > 0], units[true < 0]))
    return (np.abs(true) <= NEAR_ZERO_SHARE * typical) | takes_both_signs


def _adds_to_zero(compared: Compared, items: Ints) -> bool:
    """Whether the errors cancel within every item, as a constraint makes them."""
    errors = compared.pairs.error
    if not np.abs(errors).sum() > 0:
        return False
    starts = np.flatnonzero(np.diff(compared.records, prepend=-1) | np.diff(items, prepend=-1))
    return bool(np.abs(np.add.reduceat(errors, starts)).sum() < 1e-9 * np.abs(errors).sum())


def _score_rows(request: Request, outcome: Outcome, trait: str) -> Iterator[Row]:
    table = outcome.records.nested("scores")
    used = outcome.used[table.record]
    rows = np.flatnonzero(_of_trait(table, trait) & used)
    units = table["person"] + table["trait"].astype(int) * table["person"].max(initial=0)
    compared = _compared(table, rows, units[rows])
    objection = NO_SCORES if len(rows) and np.isnan(compared.pairs.estimate).all() else ""
    if request.metric == "relative_bias" and _near_zero(compared, np.arange(len(rows))).any():
        objection = NEAR_ZERO
    if not request.by:
        yield compare(request, outcome, compared, objection)
        return
    bands = Bands(request.by, request.bands)
    divider = table["true"][_of_trait(table, request.by) & used]
    if len(divider) != len(rows) or not len(rows):
        yield outcome.blank(f"this fit has no scores for {request.by}")
        return
    mean, sd = (
        outcome.stored(f"{name}|{request.by}")[0] for name in (statistics.GENERATED_MEAN, statistics.GENERATED_SD)
    )
    cut = bands.standardised(mean[0], sd[0]) if len(mean) else bands
    assigned = np.concatenate([cut.assign(true) for true in divider.reshape(-1, table["person"].max())])
    for band, name in enumerate(bands.names()):
        yield compare(request, outcome, compared.take(np.flatnonzero(assigned == band)), objection) | {"band": name}


def _of_trait(table: Nested, trait: str) -> Bools:
    return np.array([trait in (own, trait_family(own)) for own in table.words["trait"]], bool)[table["trait"]]


def _tally_rows(request: Request, outcome: Outcome, trait: str) -> Iterator[Row]:
    table = outcome.records.nested("tallies")
    bands = Bands(request.by, request.bands) if request.by else None
    chosen = _of_trait(table, trait) & table.equals("bands", bands.token() if bands else "")
    chosen &= outcome.used[table.record]
    ordinary = np.flatnonzero(chosen & ~table["with_runaways"])
    # A tally is followed by a second, with the runaway scores in, only if its trait has any.
    everyone = ordinary + np.append(table["with_runaways"], False)[ordinary + 1]
    for band, name in enumerate(bands.names() if bands else [""]):
        details: dict[str, Any] = {"band": name} if bands else {}
        inside = table["band"][ordinary] == band
        yield _from_tallies(request, outcome, table, ordinary[inside], everyone[inside]) | details


def _from_tallies(request: Request, outcome: Outcome, table: Nested, ordinary: Ints, everyone: Ints) -> Row:
    metric = RECOVERY[request.metric]
    records = table.record[ordinary]
    average = "by-replication" if request.metric == MEDIAN else request.average or metric.average

    def sums_of(rows: Ints) -> Floats:
        # A runaway score has no interval, so only the others can cover the truth.
        return np.array([table[term][ordinary if term == "covered" else rows] for term in ("n", *metric.terms)])

    def summary(with_runaways: bool) -> Summary:
        rows = everyone if with_runaways else ordinary
        sums = sums_of(rows)
        if np.isnan(sums).any():
            return UNDEFINED  # Leaving out only the replications with an undefined sum would bias the rest.
        if average != "by-replication":
            return summarise(metric, sum_terms(sums, records, records, average), average)
        with np.errstate(all="ignore"):
            by_trait = table["median"][rows] if request.metric == MEDIAN else metric.value(sums)
        return monte_carlo.mean_within(by_trait, records)

    runaways, reason = int(table["dropped"][ordinary].sum()), metric.undefined
    if not table["n"][everyone].any():
        reason = "no person is in this band" if request.by else "the generating model has no such trait"
    elif np.isnan(table["estimate"][ordinary]).any():
        reason = NO_SCORES
    elif np.isnan(table["error"][ordinary]).any() and request.metric != "correlation":
        reason = NOT_ON_SCALE
    elif runaways and not np.isnan(sums_of(ordinary)).any() and np.isnan(sums_of(everyone)).any():
        reason = SOME_LACK_IT
    return outcome.row_with_runaways(summary, runaways, reason, metric.scale, average=average)
