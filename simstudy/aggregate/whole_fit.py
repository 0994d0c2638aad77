"""Summary rows for the metrics of a fit as a whole."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from simstudy.aggregate.policies import Outcome, Row, in_common
from simstudy.aggregate.statistics import statistic_rows
from simstudy.arrays import Floats
from simstudy.estimate.result import Status
from simstudy.metrics import monte_carlo, statistics
from simstudy.metrics.intervals import Scale
from simstudy.metrics.request import Request
from simstudy.metrics.whole_fit import MEANS, SELECTIONS, selected

NO_LIKELIHOOD = "this fit has no likelihood"


def whole_fit_rows(request: Request, outcome: Outcome, cell: list[Outcome]) -> Iterator[Row]:
    scalars = outcome.records.scalars
    if request.metric == "convergence_rate":
        yield outcome.row(monte_carlo.rate(outcome.converged.astype(float)), "", Scale.RATE)
    elif request.metric == "boundary_rate":
        has_items = bool(outcome.fit.parameters and outcome.fit.traits)
        fitted = np.isin(scalars["status"], (Status.CONVERGED, Status.NOT_CONVERGED)) & has_items
        share = monte_carlo.rate(np.where(fitted, scalars["n_runaway"] > 0, np.nan))
        yield outcome.row(share, "this fit has no item estimates", Scale.RATE)
    elif request.metric in MEANS:
        counted = np.ones_like(outcome.used) if request.metric == "time" else outcome.used
        yield outcome.row(monte_carlo.mean(np.where(counted, MEANS[request.metric](scalars), np.nan)), NO_LIKELIHOOD)
    elif request.metric not in (*SELECTIONS, *statistics.STORED_CRITERIA):
        yield from statistic_rows(request, outcome)
    elif not request.among or outcome.fit.label in request.among:
        yield _selection_row(request, outcome, cell)


def _criterion(request: Request, outcome: Outcome) -> Floats:
    """Return each record's value of the criterion that a selection rate compares."""
    if request.metric in SELECTIONS:
        return SELECTIONS[request.metric](outcome.records.scalars)
    table = outcome.records.nested("statistics")
    name = statistics.stored_name(replace(request, metric=statistics.STORED_CRITERIA[request.metric]))
    values = np.full(len(outcome.records), np.nan)
    values[table.record[table.equals("name", name)]] = table["value"][table.equals("name", name)]
    return values


def _selection_row(request: Request, outcome: Outcome, cell: list[Outcome]) -> Row:
    listed = [other for other in cell if not request.among or other.fit.label in request.among]
    # A criterion that is collapsed to one scoring is on the same coding wherever it is defined.
    alike = [other for other in listed if request.scoring or other.fit.coding == outcome.fit.coding]
    criteria = {other: _criterion(request, other) for other in alike}
    rivals = [other for other in alike if not (other.converged.any() and np.isnan(criteria[other]).all())]
    if outcome not in rivals:
        return outcome.blank("this fit has no such criterion")
    if len(rivals) < 2:
        return outcome.blank("no other fit has the same coding of the data")
    common = in_common([o.records for o in rivals], [o.converged & ~np.isnan(criteria[o]) for o in rivals])
    wins = selected(np.array([criteria[other][rows] for other, rows in zip(rivals, common, strict=True)]))
    own = np.full(len(outcome.records), np.nan)
    own[common[rivals.index(outcome)]] = wins[rivals.index(outcome)]
    return outcome.row(monte_carlo.rate(own), "in no replication did every compared fit converge", Scale.RATE)
