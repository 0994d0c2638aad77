"""How closely the scores of two fits to the same data correlate."""

from collections.abc import Iterator, Sequence

import numpy as np

from simstudy.aggregate.policies import Outcome, Row, in_common
from simstudy.arrays import Bools, Floats
from simstudy.metrics import monte_carlo
from simstudy.metrics.recovery import RECOVERY, TERMS, Pairs, trait_family
from simstudy.metrics.request import Request
from simstudy.replicate.record import Flag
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
            correlations = [_correlations(*map(_scores, pair, common, [trait] * 2)) for trait in traits]
            records = np.tile(np.flatnonzero(common[0]), len(traits))
            summary = monte_carlo.mean_within(np.concatenate(correlations), records)
            labels = {"fit": outcome.fit.label, "parameter": family, "metric": AGREEMENT}
            yield labels | outcome.row(summary, NO_SCORES, average="by-replication", detail=f"versus={other.fit.label}")


def _scores(outcome: Outcome, chosen: Bools, trait: str) -> Floats:
    """Return the scores of the chosen records, shaped (records, persons), with NaN for any that is left out."""
    table = outcome.records.nested("scores")
    rows = table.equals("trait", trait) & (outcome.keeps_runaways | (table["flag"] != Flag.RUNAWAY))
    scores = np.full((len(outcome.records), table["person"].max(initial=1)), np.nan)
    scores[table.record[rows], table["person"][rows] - 1] = table["estimate"][rows]
    return scores[chosen]


def _correlations(first: Floats, second: Floats) -> Floats:
    both = ~np.isnan(first + second)
    pairs, metric = Pairs(first, second, second - first, np.empty(0)), RECOVERY["correlation"]
    terms = (TERMS[term](pairs, Request("correlation")) for term in metric.terms)
    with np.errstate(all="ignore"):
        return metric.value(np.array([both.sum(axis=1), *(term.sum(axis=1, where=both) for term in terms)]))
