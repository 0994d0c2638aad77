"""How closely the scores of two fits to the same data correlate."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from simstudy.arrays import Bools, Floats
from simstudy.metrics import monte_carlo
from simstudy.metrics.accuracy import Correlation
from simstudy.metrics.comparison import Pairs
from simstudy.metrics.intervals import Scale
from simstudy.metrics.metric import Metric
from simstudy.metrics.monte_carlo import Summary
from simstudy.metrics.outcome import Outcome, Row, in_common
from simstudy.metrics.record import Flag
from simstudy.traits.distribution import trait_family

AGREEMENT = "agreement"
NO_SCORES = "in no replication did both fits converge and score this trait"


@dataclass(frozen=True)
class Agreement(Metric):
    """A spec asks for it by a key of its own, so it states no name for `metrics`."""

    versus: tuple[str, ...]
    reads_scores = True

    @property
    def name(self) -> str:
        return AGREEMENT

    def rows(self, outcome: Outcome, cell: Sequence[Outcome]) -> Iterator[Row]:
        """Correlate each trait within a replication, then average over numbered traits and over replications."""
        for other in cell:
            if other is outcome or other.fit.label not in self.versus:
                continue
            pair = [outcome, other]
            common = in_common([each.records for each in pair], [each.converged & each.used for each in pair])
            shared = [trait for trait in outcome.fit.traits if trait in other.fit.traits]
            for family in dict.fromkeys(map(trait_family, shared)):
                traits = [trait for trait in shared if trait_family(trait) == family]
                yield _row(pair, common, traits) | {"parameter": family, "detail": f"versus={other.fit.label}"}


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
    metric = Correlation()
    terms = metric.terms(Pairs(first, second, second - first, np.empty(0)))
    with np.errstate(all="ignore"):
        return metric.value(np.array([both.sum(axis=1), *(term.sum(axis=1, where=both) for term in terms)]))
