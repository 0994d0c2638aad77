"""From rows of the summary to what a search takes, and from a search's answer to what is stored of it."""

import math
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from simstudy.metrics.outcome import Outcome, Row
from simstudy.runs.store.solutions import Finish, Point, Solution, TargetCurve
from simstudy.solve.requirement import Estimate, Requirement
from simstudy.solve.search import Answer, Search
from simstudy.spec.planner import Cell
from simstudy.spec.solve import Question, Target

LABELS = ("metric", "parameter", "detail", "average", "group", "item", "index", "band")
CURVE_POINTS = 33
NOTABLE_SHARE = 0.01
"""Of the fits near the answer. So many failures or runaways get a note."""


class RowOfTarget(NamedTuple):
    target: Target
    labels: tuple[tuple[str, Any], ...]


class Seen(NamedTuple):
    """One fit at one value."""

    rows: dict[Requirement, Row]
    fits: int
    left_out: int
    """The fits that do not count, as they failed."""
    with_runaways: int
    """The fits that count with a runaway item estimate at its bound."""

    @property
    def estimates(self) -> dict[Requirement, Estimate]:
        return {each: Estimate(row["value"], row["mcse"], row["n_used"]) for each, row in self.rows.items()}


def seen_of(rows: Iterable[tuple[Target, Row]], outcome: Outcome) -> Seen:
    found = {}
    for target, row in rows:
        is_blank_for_all = "group" not in row and math.isnan(row["value"])
        if target.group in (None, row.get("group")) or is_blank_for_all:
            labels = tuple((key, row[key]) for key in LABELS if row.get(key) not in (None, ""))
            # The arrays of each replication are not needed, and would pile up over a large study's stages.
            numbers = {key: value for key, value in row.items() if key not in ("summary", "without")}
            for limit, side in target.limits:
                found[Requirement(RowOfTarget(target, labels), row["scale"], limit, side)] = numbers
    runaways = outcome.used & (outcome.records.scalars["n_runaway"] > 0) & outcome.keeps_runaways
    return Seen(found, len(outcome.used), int((~outcome.used).sum()), int(runaways.sum()))


def solution_of(question: Question, case: Cell, label: str, search: Search, seen: dict[float, Seen]) -> Solution:
    """`seen` is what the answer rests on, which is nothing while the search is open."""
    answer = search.answer
    value, low, high, shown_at = map(_or_none, (answer.value, answer.low, answer.high, answer.shown_at))
    return Solution(
        question.other_levels(case.levels),
        label,
        answer.finish,
        value,
        low,
        high,
        sum(search.allocation.values()),
        shown_at,
        _target_curves(answer, seen) if seen else [],
        list(_notes(question, answer, seen)) if seen else [],
    )


def _target_curves(answer: Answer, seen: dict[float, Seen]) -> list[TargetCurve]:
    """Return the worst row of each target and parameter, the worst of all first."""
    estimates = seen[answer.shown_at].estimates

    def room(requirement: Requirement) -> float:
        if requirement in answer.curves:
            curve = answer.curves[requirement]
            return float(np.interp(answer.value, answer.grid, curve.margins / curve.errors))
        if answer.finish is Finish.UNREACHABLE:
            return requirement.margin(estimates[requirement])
        return requirement.z_score(estimates[requirement])

    alike: dict[tuple[Target, str], list[Requirement]] = {}
    for requirement in sorted(estimates, key=room):
        target, labels = requirement.row
        alike.setdefault((target, dict(labels).get("parameter", "")), []).append(requirement)
    return [_target_curve(requirements, answer, seen) for requirements in alike.values()]


def _target_curve(requirements: list[Requirement], answer: Answer, seen: dict[float, Seen]) -> TargetCurve:
    worst, every_row = requirements[0], [dict(each.row.labels) for each in requirements]
    rows = {at: each.rows[worst] for at, each in seen.items() if worst in each.rows}
    points = [
        Point(at, float(row["value"]), float(row["ci_low"]), float(row["ci_high"]), int(row["n_used"]))
        for at, row in rows.items()
        if not math.isnan(row["mcse"])
    ]
    fitted = []
    if worst in answer.curves and answer.is_smooth:
        places = np.linspace(0, len(answer.grid) - 1, CURVE_POINTS).astype(int)
        pairs = np.column_stack([answer.grid, answer.curves[worst].values])[places]
        fitted = pairs[np.isfinite(pairs).all(axis=1)].tolist()
    shown = rows[answer.shown_at]
    why_blank = (shown["note"] or "one replication has no Monte Carlo error") if math.isnan(shown["mcse"]) else ""
    return TargetCurve(
        every_row[0],
        [key for key in LABELS if len({labels.get(key) for labels in every_row}) > 1],
        worst.row.target.at_least,
        worst.row.target.at_most,
        points,
        fitted,
        why_blank,
    )


def _notes(question: Question, answer: Answer, seen: dict[float, Seen]) -> Iterator[str]:
    unknown = question.unknown
    if not answer.is_precise and answer.finish is Finish.UNREACHABLE:
        yield "The replications ran out while a miss was still within the Monte Carlo error."
    elif not answer.is_precise:
        yield f"The replications ran out before the interval was within {100 * question.within:g}% of the answer."
    if not answer.is_smooth:
        yield "No smooth curve fits here, so the interval runs from the last clear miss to the first clear success."
    if not math.isnan(answer.missed_again_at):
        yield f"More is not always better here: {unknown} = {answer.missed_again_at:,} clearly misses."
    if math.isnan(answer.value):
        return
    near = [each for at, each in seen.items() if answer.low <= at <= answer.high or at == answer.shown_at]
    fits = sum(each.fits for each in near)
    if (share := sum(each.left_out for each in near) / fits) >= NOTABLE_SHARE:
        yield f"Near the answer {share:.0%} of the fits failed and are left out. See convergence_rate."
    if (share := sum(each.with_runaways for each in near) / fits) >= NOTABLE_SHARE:
        yield f"Near the answer {share:.0%} of the fits have a runaway estimate, which counts at its bound."


def _or_none(number: float) -> float | None:
    return None if math.isnan(number) else number
