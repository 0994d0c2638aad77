"""Match each row of a reference file with a run's results, and give it a verdict."""

import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from simstudy.aggregate.anova import effects
from simstudy.aggregate.finding import Finding, margin, share_within
from simstudy.aggregate.reference import Reference, describe, read_references
from simstudy.aggregate.reference_columns import NUMBERS, WORDS
from simstudy.aggregate.study_findings import StudyFindings, group_by, varying
from simstudy.aggregate.verdict import OTHER_DATA, Comparison, Judgement, Verdict, compare, compare_paired, statement
from simstudy.errors import InputError, suggest
from simstudy.metrics.catalogue import RECOVERY
from simstudy.metrics.outcome import NOT_RUN, Row

QUALIFIERS = ("versus", "contrast", "anova")
RESULT_COLUMNS = (
    *("over", "cells", "at", "statement", "reference", "low", "high", "value", "mcse", "difference", "difference_mcse"),
    *("tolerance", "paired", "verdict", "beyond_error", "looks_gross", "would_miss_gross", "needed", "remark"),
    *("known", "expected", "expected_mcse", "source", "note", "line"),
)
FLAGS = ("paired", "beyond_error", "looks_gross", "would_miss_gross")


class Judged(NamedTuple):
    ours: Finding
    judgement: Judgement
    comparison: Comparison | None = None
    would_miss_gross: bool = False


def check_frame(findings: StudyFindings, path: Path, tolerance: float) -> pd.DataFrame:
    """Return a verdict for each statement of the file, and for each fit, parameter and metric that it names.

    `attrs["ignored"]` lists the file's columns that were taken for remarks.
    """
    for factor in findings.factors:
        if factor.lower() in (*NUMBERS, *WORDS, *RESULT_COLUMNS):
            raise InputError(f"the factor {factor} has the name of a check's column. Rename it; no fit is run again.")
    references, ignored = read_references(path, findings.vocabulary)
    matched = [(reference, list(_matches(findings, reference))) for reference in references]
    _require_one_result_for_expected(matched)
    comparisons = sum(len(results) for reference, groups in matched for results in groups if _states(reference))
    if not comparisons:
        raise InputError(f"{path} has no row that can be checked. Give at least one a value or a bound.")
    rows = []
    for reference, groups in matched:
        written = {key: reference.written.get(key, "") for key in (*findings.factors, *findings.identity, *QUALIFIERS)}
        shared = written | _stated(reference) | dict.fromkeys(FLAGS, False)
        shared |= {"at": "", "statement": "", "remark": "", "cells": 0}
        rows += [shared | _worst(findings, reference, results, tolerance, comparisons) for results in groups]
        if not groups:
            rows.append(shared | {"verdict": Verdict.NOT_CHECKED, "remark": reference.written["skip"]})
    named = [
        key
        for key in (*findings.identity, *QUALIFIERS)
        if key in findings.identity[:3] or any(row[key] != "" for row in rows)
    ]
    frame = pd.DataFrame(rows, columns=list(dict.fromkeys([*findings.factors, *named, *RESULT_COLUMNS])))
    frame.attrs["ignored"] = ignored
    return frame.astype({"verdict": str, "statement": str, "needed": "Int64", "cells": int})


def _require_one_result_for_expected(matched: list[tuple[Reference, list[list[Finding]]]]) -> None:
    statements = Counter(reference.place for reference, groups in matched if reference.expected for _ in groups)
    for place, count in statements.items():
        if count > 1:
            raise InputError(
                f"{place}: the row makes {count} statements, but has one expected value. Give each a row of its own."
            )


def _states(reference: Reference) -> bool:
    return not math.isnan(reference.low)


def _stated(reference: Reference) -> Row:
    ends = {
        key: end if math.isfinite(end) else math.nan for key, end in (("low", reference.low), ("high", reference.high))
    }
    words = {key: reference.written.get(key, "") for key in ("known", "source", "note")}
    if reference.expected:
        ends |= {"expected": reference.expected.value, "expected_mcse": reference.expected.mcse}
    line = int(reference.place.rpartition(":")[2])
    return ends | words | {"over": reference.over, "reference": reference.value, "line": line}


def _matches(findings: StudyFindings, reference: Reference) -> Iterator[list[Finding]]:
    """Yield, for each fit, parameter and metric of a row, the results that must agree with it."""
    if "skip" in reference.written:
        return
    where = reference.query.where
    chosen = findings.select(reference.query)
    if reference.fit_from:
        chosen = [f for f in chosen if str(f.labels["fit"]).lower() == str(f.labels[reference.fit_from]).lower()]
    _require_every_label(reference, chosen, findings)
    apart = [key for key in findings.identity if key in where or (key == "fit" and not reference.fit_from)]
    for group in group_by(chosen, apart).values():
        group = _unambiguous(reference, group, findings.identity)
        if "anova" in reference.written:
            yield [_effect(findings, reference, group)]
        elif reference.over == "mean":
            yield [findings.pool(group, reference.query)]
        else:
            each = [findings.pool([finding], reference.query) for finding in group]
            if reference.within:
                each = [margin([share_within(finding, *reference.within) for finding in each])]
            elif reference.over != "each" and not any(finding.blank for finding in each):
                each = [(min if reference.over == "min" else max)(each, key=lambda finding: finding.value)]
            yield each


def _require_every_label(reference: Reference, chosen: list[Finding], findings: StudyFindings) -> None:
    where = reference.query.where
    named = [key for key in findings.identity if key in where]
    complete = len(group_by(chosen, named)) == math.prod(len(where[key]) for key in named)
    if not complete or any(set(labels) - {f.labels[key] for f in chosen} for key, labels in where.items()):
        row = describe(reference.written, [*findings.factors, *findings.identity, "versus"])
        raise InputError(f"{reference.place}: the run has no result for {row}. Correct the row, or say why under skip.")


def _unambiguous(reference: Reference, group: list[Finding], identity: list[str]) -> list[Finding]:
    """An empty cell means the result that has no such label, or the metric's usual average."""
    for key in identity:
        if key not in (*reference.query.where, "fit", "metric", "average"):
            plain = [finding for finding in group if finding.labels[key] == ""]
            if not plain:
                choices = ", ".join(dict.fromkeys(str(finding.labels[key]) for finding in group))
                raise InputError(f"{reference.place}: the row needs its {key}. Give one of {choices[:300]}.")
            group = plain
    if varying(group, ["average"]):
        metric = RECOVERY[str(group[0].labels["metric"])]
        group = [finding for finding in group if finding.labels["average"] == metric.usual_average]
        if not group:
            raise InputError(
                f"{reference.place}: the run averages this metric in several ways. Name one under average."
            )
    return group


def _effect(findings: StudyFindings, reference: Reference, cells: list[Finding]) -> Finding:
    """Return an ANOVA term's partial eta squared."""
    name, whole = reference.written["anova"], findings.pool(cells, reference.query)
    if reference.query.versus:
        raise InputError(f"{reference.place}: the row has both anova and versus. Keep one.")
    found = {effect.effect: effect for effect in effects(cells, findings.factors, name.count(" x ") + 1)}
    if not found or whole.blank:
        return whole.blanked(whole.note or "the metric does not vary within cells")
    if name not in found:
        raise InputError(f"{reference.place}: anova cannot be {name}. {suggest(name, found)}")
    return replace(whole, value=found[name].partial_eta_squared, mcse=found[name].mcse)


def _worst(
    findings: StudyFindings, reference: Reference, results: list[Finding], tolerance: float, comparisons: int
) -> Row:
    """A statement about several cells gets the verdict of the one that agrees least."""
    tolerance = tolerance if math.isnan(reference.tolerance) else reference.tolerance
    judged = [_judge(findings, reference, ours, tolerance, comparisons) for ours in results]
    worst = min(judged, key=_rank)
    if reference.expected and all(each.comparison for each in judged):
        worst = _as_expected(judged, reference.expected, tolerance, comparisons)
    ours, judgement, comparison, would_miss_gross = worst
    row = {key: ours.labels[key] for key in findings.identity if key in ours.labels} | judgement._asdict()
    row |= {"statement": statement(ours, reference), "would_miss_gross": would_miss_gross}
    if reference.fit_from:
        row["fit"] = reference.written["fit"]
    row |= {"value": ours.value, "mcse": ours.mcse, "cells": sum(result.cells for result in results), "at": ""}
    open_factors = [key for key in findings.factors if len(reference.query.where.get(key, ())) != 1]
    if reference.over != "mean":
        row["at"] = describe(ours.labels, varying(results, open_factors) if reference.over == "each" else open_factors)
    if reference.within:
        row["at"] = describe(reference.written, ["low", "high"])
    if comparison:
        row |= {
            key: getattr(comparison, key)
            for key in ("difference", "tolerance", "paired", "beyond_error", "looks_gross")
        }
        row["difference_mcse"] = comparison.error
    return row


def _rank(judged: Judged) -> tuple[float, ...]:
    """The lowest rank is the worst."""
    verdict, comparison = list(Verdict).index(judged.judgement.verdict), judged.comparison
    if comparison is None:
        return (verdict,)
    return verdict, not comparison.looks_gross, not comparison.beyond_error, comparison.room


def _as_expected(cells: list[Judged], expected: Reference, tolerance: float, comparisons: int) -> Judged:
    """Check a known difference against its expected value, in the cell that lies farthest from the reference."""
    farthest = max(cells, key=lambda cell: abs(cell.comparison.difference) if cell.comparison else 0)
    with_expected = compare(farthest.ours, expected, tolerance)
    judgement, worst = with_expected.judge(comparisons), min(cells, key=_rank)
    shown = judgement.verdict != Verdict.INCONCLUSIVE or with_expected.would_show_gross(comparisons)
    if judgement.verdict == Verdict.DIFFERS:
        judgement = Judgement(Verdict.DIFFERS, remark="it is not the expected value")
    elif with_expected.looks_gross:
        return Judged(farthest.ours, judgement._replace(remark="the difference is from expected"), with_expected, True)
    elif worst.judgement.verdict == Verdict.DIFFERS or (worst.comparison and worst.comparison.looks_gross):
        judgement = Judgement(Verdict.KNOWN)
    else:
        return worst._replace(judgement=worst.judgement._replace(remark="this run does not show the known difference"))
    return Judged(farthest.ours, judgement, farthest.comparison, not shown)


def _judge(findings: StudyFindings, reference: Reference, ours: Finding, tolerance: float, comparisons: int) -> Judged:
    if not _states(reference):
        return Judged(ours, Judgement(Verdict.NOT_CHECKED, remark="the reference is blank"))
    if ours.blank:
        verdict = Verdict.INCONCLUSIVE if findings.missing and NOT_RUN in ours.note else Verdict.DIFFERS
        return Judged(ours, Judgement(verdict, remark=f"the run has no value: {ours.note}"))
    paired = None
    if reference.by_replication is not None and ours.cells == 1:
        paired = compare_paired(ours, findings.source(ours.labels).hashes, reference, tolerance)
    comparison = paired or compare(ours, reference, tolerance)
    judgement = comparison.judge(comparisons)
    if reference.by_replication is not None and not paired:
        judgement = judgement._replace(remark=", ".join(filter(None, [judgement.remark, OTHER_DATA])))
    # Two rates of 0, or of 1, pass without any error, however few the replications.
    unproven = judgement.verdict == Verdict.INCONCLUSIVE or comparison.error == 0
    return Judged(ours, judgement, comparison, unproven and not comparison.would_show_gross(comparisons))
