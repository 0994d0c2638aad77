"""Summary rows for the statistics that workers store by name."""

from collections.abc import Iterator

import numpy as np

from simstudy.aggregate.policies import Outcome, Row
from simstudy.arrays import Bools, Floats, Ints
from simstudy.metrics import monte_carlo, statistics
from simstudy.metrics.monte_carlo import Summary
from simstudy.metrics.request import Request

AVERAGE = "by-replication"
UNDECIDED = "a step changes the data, so the truth cannot tell size from power; use rejection_rate"


def statistic_rows(request: Request, outcome: Outcome) -> Iterator[Row]:
    name, words = statistics.stored_name(request), outcome.records.nested("statistics").words["name"]
    parts = [word for word in words if word.startswith(f"{name}|") and statistics.shows_parts(request)]
    reasons = [word.partition("|")[2] for word in words if word.startswith(f"{statistics.WHY_BLANK} {name}|")]
    reason = reasons[0] if reasons else statistics.why_blank(request)
    for word in parts or [name]:
        for row in _rows(request, outcome, word, reason):
            yield row | {"parameter": word.partition("|")[2], "average": AVERAGE}


def _rows(request: Request, outcome: Outcome, word: str, reason: str) -> Iterator[Row]:
    values, records, items = outcome.stored(word)
    if len(outcome.stored(f"{statistics.WITHOUT_RUNAWAYS} {word}")[0]):
        yield _of_scores(request, outcome, word, reason)
        return
    wanted = np.ones(len(values), bool)
    misfit = outcome.stored(f"{statistics.MISFIT} {word}")[0]
    if statistics.needs_misfit(request) and len(misfit):
        wanted = misfit == (request.metric == "power")
        if np.isnan(misfit).any():
            yield outcome.blank(UNDECIDED)
            return
        if not wanted.any():
            yield outcome.blank(f"the null hypothesis of every test is {str(request.metric == 'power').lower()}")
            return

    def row(chosen: Bools) -> Row:
        # An item that could not be tested is counted, lest a rate seem to be about all of them.
        untested = int(np.isnan(values[chosen]).sum()) if request.test else 0
        summary = _mean(request, values[chosen], records[chosen])
        return outcome.row(summary, reason, statistics.scale_of(request), n_dropped=untested)

    defined = wanted & ~np.isnan(values)
    if request.by == "item" and items[defined].any():
        yield from (row(wanted & (items == item)) | {"item": item} for item in np.unique(items[defined]).tolist())
    else:
        yield row(wanted)


def _of_scores(request: Request, outcome: Outcome, word: str, reason: str) -> Row:
    """A statistic of scores, some of which are runaways, is stored with and without them."""
    values, records, _ = outcome.stored(word)
    others, marked, runaways = outcome.stored(f"{statistics.WITHOUT_RUNAWAYS} {word}")
    without = values.copy()
    without[np.isin(records, marked)] = others

    def summary(with_runaways: bool) -> Summary:
        return _mean(request, values if with_runaways else without, records)

    return outcome.row_with_runaways(summary, int(runaways.sum()), reason, statistics.scale_of(request))


def _mean(request: Request, values: Floats, records: Ints) -> Summary:
    return monte_carlo.mean_within(np.where(np.isnan(values), np.nan, statistics.outcomes(request, values)), records)
