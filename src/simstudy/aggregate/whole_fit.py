"""Summary rows for the metrics of a fit as a whole."""

from collections.abc import Iterator

import numpy as np

from simstudy.aggregate.policies import Outcome, Row, in_common
from simstudy.metrics import monte_carlo
from simstudy.metrics.monte_carlo import UNDEFINED
from simstudy.metrics.request import Request
from simstudy.metrics.rise import RiseGrid
from simstudy.metrics.whole_fit import MEANS, SELECTIONS, selected

NO_LIKELIHOOD = "this fit has no likelihood"


def whole_fit_rows(request: Request, outcome: Outcome, cell: list[Outcome]) -> Iterator[Row]:
    scalars = outcome.records.scalars
    if request.metric == "rise":
        yield from _rise_rows(request, outcome)
    elif request.metric == "convergence_rate":
        yield outcome.row(monte_carlo.rate(outcome.converged.astype(float)), "")
    elif request.metric == "boundary_rate":
        fitted = np.isfinite(scalars["log_likelihood"])
        yield outcome.row(monte_carlo.rate((scalars["n_runaway"][fitted] > 0).astype(float)), NO_LIKELIHOOD)
    elif request.metric in MEANS:
        counted = np.ones_like(outcome.used) if request.metric == "time" else outcome.used
        yield outcome.row(monte_carlo.mean(MEANS[request.metric](scalars)[counted]), NO_LIKELIHOOD)
    elif not request.among or outcome.fit.label in request.among:
        yield _selection_row(request, outcome, cell)


def _rise_rows(request: Request, outcome: Outcome) -> Iterator[Row]:
    table = outcome.records.nested("statistics")
    token = RiseGrid(request.points, request.reach, request.density).token()
    chosen = table.equals("name", token) & outcome.used[table.record]
    records, items, values = table.record[chosen], table["item"][chosen], table["value"][chosen]
    reason = "this fit has no response curves"
    if request.by and len(items):
        for item in np.unique(items).tolist():
            yield outcome.row(monte_carlo.mean(values[items == item]), reason, item=item, average="by-replication")
        return
    counts = np.bincount(records)
    means = np.bincount(records, values)[counts > 0] / counts[counts > 0]
    yield outcome.row(monte_carlo.mean(means), reason, average="by-replication")


def _selection_row(request: Request, outcome: Outcome, cell: list[Outcome]) -> Row:
    if not outcome.fit.coding:
        return outcome.row(UNDEFINED, NO_LIKELIHOOD)
    rivals = [other for other in cell if other.fit.coding == outcome.fit.coding]
    rivals = [other for other in rivals if not request.among or other.fit.label in request.among]
    if len(rivals) < 2:
        return outcome.row(UNDEFINED, "no other fit has the same coding of the data")
    common = in_common([other.records for other in rivals], [other.converged for other in rivals])
    criterion = SELECTIONS[request.metric]
    criteria = np.array([criterion(other.records.scalars)[rows] for other, rows in zip(rivals, common, strict=True)])
    wins = selected(criteria)[rivals.index(outcome)]
    return outcome.row(monte_carlo.rate(wins), "in no replication did every compared fit converge")
