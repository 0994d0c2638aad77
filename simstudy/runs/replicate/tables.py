"""Reduce a fit and its truth to the tables of a record."""

import numpy as np

from simstudy.arrays import Bools, Floats
from simstudy.estimate.result import Estimates
from simstudy.metrics.bands import Bands
from simstudy.metrics.recovery import PERSON_TERMS, TERMS, Pairs
from simstudy.metrics.request import Request
from simstudy.model.bound import Labels
from simstudy.model.scoring import Coding
from simstudy.runs.replicate.align import Truth, true_values
from simstudy.runs.replicate.record import Columns, Flag
from simstudy.score.scores import Scores

_USUAL = Request("coverage")


def join_rows(tables: list[Columns]) -> Columns:
    tables = [table for table in tables if table]
    return {name: np.concatenate([table[name] for table in tables]) for name in tables[0]} if tables else {}


def estimates_table(estimates: Estimates, values: Floats, truth: Truth, coding: Coding, se: bool) -> Columns:
    """`values` are the estimates after any reflection, which changes no standard error."""
    bound_model = estimates.bound_model

    def rows(labels: Labels, derived: bool, estimate: Floats, errors: Floats | None, runaway: Bools) -> Columns:
        interval = np.full((2, len(estimate)), np.nan)
        if estimates.posterior and not derived:
            interval = np.sort(
                np.array(estimates.posterior[1:3]) * np.where(values * estimates.values < 0, -1, 1), axis=0
            )
        return {
            "item": labels.item + 1,
            "parameter": labels.name,
            "index": labels.position,
            "true": true_values(truth, bound_model, coding, derived),
            "estimate": estimate,
            "se": np.full(len(estimate), np.nan) if errors is None else errors,
            "lower": interval[0],
            "upper": interval[1],
            "flag": labels.fixed * Flag.FIXED.value + (runaway & ~labels.fixed) * Flag.RUNAWAY.value,
        }

    own = rows(estimates.labels, False, values, estimates.se if se or estimates.posterior else None, estimates.runaway)
    if not len(bound_model.derived_labels.item):
        return own
    errors = estimates.derived_se if se else None
    # A difficulty has no limit as its slope nears 0, so it too is held at its bound.
    derived = np.clip(bound_model.derive(values), -bound_model.derived_labels.upper, bound_model.derived_labels.upper)
    return join_rows([own, rows(bound_model.derived_labels, True, derived, errors, estimates.derived_runaway)])


def person_tables(
    scores: Scores, traits: tuple[str, ...], truth: Truth, scaled: bool, needs: list[str]
) -> dict[str, Columns]:
    bands = {}
    for need in (need for need in needs if need.startswith("bands")):
        groups = Bands.from_token(need)
        if groups.trait in truth.traits:
            cut = groups.standardised(*truth.standardised.get(groups.trait, (0.0, 1.0)))
            bands[need] = cut.assign(truth.traits[groups.trait])
    keys, sums, everyone = [], [], []
    for trait, estimate, se, runaway in zip(traits, *(array.T for array in scores), strict=True):
        if trait not in truth.traits:
            continue
        true = truth.traits[trait]
        pairs = Pairs(true, estimate, estimate - true if scaled else true * np.nan, se)
        terms = np.array([TERMS[term](pairs, _USUAL) for term in PERSON_TERMS])
        subsets = [("", 0, slice(None))]
        subsets += [(need, band, of == band) for need, of in bands.items() for band in range(of.max() + 1)]
        for need, band, chosen in subsets:
            for with_runaways in (False, True) if runaway.any() else (False,):
                keys.append((trait, need, band, with_runaways))
                sums.append(_tally(terms[:, chosen], runaway[chosen] & (not with_runaways)))
        if "scores" in needs:
            flag = np.where(runaway, Flag.RUNAWAY, Flag.ORDINARY if scaled else Flag.UNSCALED)
            person, name = np.arange(1, len(true) + 1), np.full(len(true), trait, dtype=object)
            everyone.append(
                {"person": person, "trait": name, "true": true, "estimate": estimate, "se": se, "flag": flag}
            )
    if not keys:
        return {}
    names = ("trait", "bands", "band", "with_runaways", "n", "dropped", "median", *PERSON_TERMS)
    columns = [*(np.array(key, dtype=object) for key in zip(*keys, strict=True)), *np.array(sums).T]
    return {"tallies": dict(zip(names, columns, strict=True)), "scores": join_rows(everyone)}


def _tally(terms: Floats, dropped: Bools) -> list[float]:
    kept = terms[:, ~dropped] if dropped.any() else terms
    count = kept.shape[1]
    ordered = np.sort(kept[PERSON_TERMS.index("absolute")])
    median = (ordered[(count - 1) // 2] + ordered[count // 2]) / 2 if count else np.nan
    return [count, terms.shape[1] - count, median, *kept.sum(axis=1).tolist()]
