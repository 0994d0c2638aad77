"""A record's tables of persons: sums over them, which are always kept, and their scores in full."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from simstudy.arrays import Bools, Floats
from simstudy.metrics.bands import Bands
from simstudy.metrics.comparison import TALLIED, Pairs
from simstudy.metrics.need import Need, Values
from simstudy.metrics.record import ALL_GROUPS, Columns, Flag, join_rows, repeated
from simstudy.metrics.trial import Trial

TALLY_LABELS = ("trait", "group", "bands", "band", "with_runaways")
TALLY_SUMS = ("n", "dropped", "median", *TALLIED)
_ABSOLUTE = list(TALLIED).index("absolute")


@dataclass(frozen=True)
class EveryScore(Need):
    name = "scores"


@dataclass(frozen=True)
class GeneratedMoment(Need):
    """The origin (`mean`) or unit (`sd`) by which each true trait was rescaled, unless they are 0 and 1."""

    name = "generated"
    moment: str = ""

    def measure(self, trial: Trial) -> Iterable[Values]:
        for trait, (mean, sd) in trial.truth.standardised.items():
            yield Values(mean if self.moment == "mean" else sd, part=trait)


@dataclass(frozen=True)
class ScaleRemark(Need):
    """Its part says what was rescaled, unless it is only that the truth was made standard."""

    name = "scale"

    def measure(self, trial: Trial) -> Iterable[Values]:
        truth = trial.truth
        if truth.fitted_scale and truth.condition.traits.grid:
            yield Values(np.nan, part="the estimates are rescaled to the scale of the grid")
        elif truth.fitted_scale and not np.allclose(truth.fitted_scale, truth.scale):
            yield Values(np.nan, part="the pooled estimates are rescaled to the reference group's scale")
        elif truth.standardised and truth.condition.groups:
            yield Values(np.nan, part="the truth is rescaled to the scale that the fit gives the reference group")
        elif truth.standardised and not np.isclose(truth.scale, truth.spanned)[:, truth.scale.moved].all():
            yield Values(np.nan, part="the truth is rescaled to the origin and unit that the fit sets")


SCALE_REMARK = ScaleRemark()
EVERY_SCORE, GENERATED_MEAN, GENERATED_SD = EveryScore(), GeneratedMoment("mean"), GeneratedMoment("sd")


def tallies_table(trial: Trial, bands: Sequence[Bands]) -> Columns:
    """Return the sums for each trait, over everyone and over each group and band.

    A trait with runaway scores has each tally twice: first without them, and then with them.
    """
    labels, sums, subsets = [], [], _subsets(trial, bands)
    for trait, pairs, runaway in _compared_traits(trial):
        terms = np.array([term(pairs) for term in TALLIED.values()])
        versions = (False, True) if np.count_nonzero(runaway) else (False,)
        for subset, chosen in subsets.items():
            its_terms, its_runaway = (
                (terms, runaway) if chosen is None else (terms.compress(chosen, 1), runaway[chosen])
            )
            for with_runaways in versions:
                labels.append((trait, *subset, with_runaways))
                sums.append(_tally(its_terms, its_runaway & (not with_runaways)))
    if not labels:
        return {}
    columns = [*np.array(labels, dtype=object).T, *np.array(sums).T]
    return dict(zip((*TALLY_LABELS, *TALLY_SUMS), columns, strict=True))


def scores_table(trial: Trial) -> Columns:
    tables, groups = [], trial.truth.sample.data.groups
    for trait, pairs, runaway in _compared_traits(trial):
        table = {
            "person": np.arange(1, len(runaway) + 1),
            "trait": repeated(trait, len(runaway)),
            "true": pairs.true,
            "estimate": pairs.estimate,
            "se": pairs.se,
            "flag": np.where(runaway, Flag.RUNAWAY, Flag.ORDINARY if trial.estimates else Flag.UNSCALED),
        }
        tables.append(table if groups is None else table | {"group": groups + 1})
    return join_rows(tables)


def _compared_traits(trial: Trial) -> Iterable[tuple[str, Pairs, Bools]]:
    """Scores that rest on no item estimates are not on the trait's scale, so they have no errors."""
    scores = trial.scores
    for number, trait in enumerate(trial.traits):
        if trait in trial.truth.traits:
            true, estimate = trial.truth.traits[trait], scores.estimate[:, number]
            error = estimate - true if trial.estimates else true * np.nan
            yield trait, Pairs(true, estimate, error, scores.se[:, number]), scores.runaway[:, number]


def _subsets(trial: Trial, bands: Sequence[Bands]) -> dict[tuple[int, str, int], Bools | None]:
    """Return the persons of each tally, by its group, its bands' key and its band. None stands for all."""
    truth, data = trial.truth, trial.truth.sample.data
    in_band: dict[tuple[str, int], Bools] = {}
    for each in bands:
        if each.trait in truth.traits:
            assigned = each.of_persons(truth)
            in_band |= {(each.key, band): assigned == band for band in range(assigned.max() + 1)}
    subsets: dict[tuple[int, str, int], Bools | None] = {(ALL_GROUPS, "", 0): None}
    subsets |= {(ALL_GROUPS, *band): persons for band, persons in in_band.items()}
    if data.groups is None:
        return subsets
    for group in range(data.group_count):
        members = data.groups == group
        subsets[group + 1, "", 0] = members
        subsets |= {(group + 1, *band): persons & members for band, persons in in_band.items()}
    return subsets


def _tally(terms: Floats, dropped: Bools) -> list[float]:
    kept = terms[:, ~dropped] if np.count_nonzero(dropped) else terms
    count, ordered = kept.shape[1], np.sort(kept[_ABSOLUTE])
    median = (ordered[(count - 1) // 2] + ordered[count // 2]) / 2 if count else np.nan
    return [count, terms.shape[1] - count, median, *kept.sum(axis=1).tolist()]
