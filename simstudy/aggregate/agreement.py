"""How closely the scores of two fits to the same data correlate."""

from collections.abc import Iterator, Sequence

import numpy as np

from simstudy.aggregate.policies import Outcome, Row, in_common
from simstudy.arrays import Bools, Floats
from simstudy.metrics import monte_carlo
from simstudy.metrics.intervals import Scale
from simstudy.metrics.monte_carlo import Summary
from simstudy.metrics.recovery import RECOVERY, TERMS, Pairs, trait_family
from simstudy.metrics.request import Request
from simstudy.runs.replicate.record import Flag
from simstudy.spec.query import AGREEMENT

NO_SCORES = "in no replication did both fits converge and score this trait"


def agreement_rows(versus: Sequence[str], outcome: Outcome, cell: list[Outcome]) -> Iterator[Row]:
    """Correlate each trait within a replication, then average over numbered traits and over replications."""
    for other in cell:
        if other is outcome or other.fit.label not in versus:
            continue
        pair = [outcome, other]
        common = in_common([each.records for each in pair], [each.converged & each.used for each in pair])
        shared = [trait for trait in outcome.fit.traits if trait in other.fit.traits]
        for family in dict.fromkeys(map(trait_family, shared)):
            traits = [trait for trait in shared if trait_family(trait) == family]
            labels = {"fit": outcome.fit.label, "parameter": family, "metric": AGREEMENT}
            yield labels | _row(pair, common, traits) | {"detail": f"versus={other.fit.label}"}


def _row(pair: list[Outcome], common: list[Bools], traits: list[str]) -> Row:
    sides = [
        np.hstack([_scores(side, chosen, trait) for trait in traits]) for side, chosen in zip(pair, common, strict=True)
    ]
    (first, first_runs), (second, second_runs) = sides
    runaway, records = (first_runs > 0) | (second_runs > 0), np.tile(np.flatnonzero(common[0]), len(traits))

    def summary(with_runaways: bool) -> Summary:
        kept = first if with_runaways else np.where(runaway, np.nan, first)
        return monte_carlo.mean_within(_correlations(kept, second), records)

    return pair[0].row_with_runaways(
        summary, int(runaway.sum()), NO_SCORES, Scale.CORRELATION, average="by-replication"
    )


def _scores(outcome: Outcome, chosen: Bools, trait: str) -> Floats:
    """Return the scores of the chosen records, and 1 for each runaway, shaped (2, records, persons)."""
    table = outcome.records.nested("scores")
    rows = table.equals("trait", trait)
    found = np.full((2, len(outcome.records), table["person"].max(initial=1)), np.nan)
    found[:, table.record[rows], table["person"][rows] - 1] = (
        table["estimate"][rows],
        table["flag"][rows] == Flag.RUNAWAY,
    )
    return found[:, chosen]


def _correlations(first: Floats, second: Floats) -> Floats:
    both = ~np.isnan(first + second)
    pairs, metric = Pairs(first, second, second - first, np.empty(0)), RECOVERY["correlation"]
    terms = (TERMS[term](pairs, Request("correlation")) for term in metric.terms)
    with np.errstate(all="ignore"):
        return metric.value(np.array([both.sum(axis=1), *(term.sum(axis=1, where=both) for term in terms)]))
