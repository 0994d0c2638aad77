"""Margins, contrasts, analyses of variance and agreement between fits, as DataFrames.

Each takes a run or its folder, and chooses results by the keys that a table has in a spec.
"""

from collections.abc import Sequence
from dataclasses import replace
from os import PathLike
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
import pandas as pd

from simstudy.aggregate.anova import anova_frame
from simstudy.aggregate.finding import Finding
from simstudy.aggregate.study_findings import StudyFindings, Visitor, at_breakdown
from simstudy.aggregate.summary import summarise_folder, summary_frame
from simstudy.api.studies import Results, load
from simstudy.errors import InputError
from simstudy.fields import Field
from simstudy.metrics.agreement import AGREEMENT
from simstudy.metrics.persons import EVERY_SCORE
from simstudy.spec.presentation import parse_anova
from simstudy.spec.query import QUERY_KEYS, parse_query

Run = Results | str | PathLike[str]
_KNOWN: WeakKeyDictionary[Results, StudyFindings] = WeakKeyDictionary()


def read_findings(results: Results, visitors: Sequence[Visitor] = ()) -> StudyFindings:
    findings = StudyFindings(results.folder, results.manifest, visitors)
    # A folder from version control has a summary but no records, and a report would overwrite it with blanks.
    if not findings.status["done"].any():
        raise InputError(f"{results.folder} holds no fits of its study. Run the study first.")
    _KNOWN[results] = findings
    return findings


def opened(results: Run) -> Results:
    return results if isinstance(results, Results) else load(results)


def findings_of(results: Run) -> StudyFindings:
    """Like its other tables, a `Results` object's findings are read once."""
    results = opened(results)
    return _KNOWN.get(results) or read_findings(results)


def margins(results: Run, by: str | Sequence[str] = (), **choice: Any) -> pd.DataFrame:
    """Average results over the cells of every factor but those in `by`.

    >>> by_size = simstudy.margins("results/recovery", "N", metric="rmse", parameter="a", fit="2pl")
    >>> by_size[["N", "n_cells"]]
          N  n_cells
    0   500        2
    1  1000        2
    """
    return _frame(*_pooled(findings_of(results), by, choice))


def contrasts(results: Run, versus: Any, *, by: str | Sequence[str] | None = None, **choice: Any) -> pd.DataFrame:
    """Compare results with those of another fit (a label) or level (a mapping), in each cell or in the margins `by`.

    `contrast` is `difference`, `percent` or `ratio`. Fits to the same data are paired, over the replications in
    which both converged. `lowest` and `highest` are then the extremes of a cell's paired differences.

    >>> loss = simstudy.contrasts("results/recovery", "2pl", metric="rmse", parameter="a", contrast="percent")
    >>> loss[["N", "J", "fit"]].head(2)
         N   J  fit
    0  500  20  1pl
    1  500  40  1pl
    """
    findings = findings_of(results)
    found, factors = _pooled(findings, findings.factors if by is None else by, choice | {"versus": versus})
    extremes = {"lowest": np.fmin, "highest": np.fmax}
    columns = {
        name: [pick.reduce(each.by_replication, initial=np.nan) for each in found] for name, pick in extremes.items()
    }
    return _frame(found, factors).assign(**columns)


def anova(results: Run, metric: str | Sequence[str], **choice: Any) -> pd.DataFrame:
    """Return partial eta squared for the design factors, and their interactions up to `order` (2).

    >>> effects = simstudy.anova("results/recovery", "rmse", parameter="a", fit="2pl")
    >>> list(effects["effect"])
    ['N', 'J', 'N x J']
    """
    findings = findings_of(results)
    return anova_frame(findings, [parse_anova(Field.of(choice | {"metric": metric}, "anova"), findings.vocabulary)])


def agreement(results: Run, versus: str | Sequence[str] = "all") -> pd.DataFrame:
    """Correlate each fit's scores with those of the fits in `versus`. The run must have kept its scores.

    >>> spec = {"replications": 5, "conditions": {"model": "2pl", "N": 200, "J": 10}, "fit": ["2pl", "1pl"]}
    >>> results = simstudy.run(spec | {"keep_scores": True}, "results/scores", quiet=True)
    >>> print(simstudy.agreement(results, "2pl")["value"].min() > 0.9)
    True
    """
    results = opened(results)
    manifest = results.manifest
    if not all(
        EVERY_SCORE.stored() in manifest.series[fit.series]["needs"] for cell in manifest.cells for fit in cell.fits
    ):
        raise InputError(f"{results.folder} lacks the scores that agreement needs. Run it with keep_scores: true.")
    return summarise_folder(results.folder, replace(manifest, metrics=[], spec=manifest.spec | {AGREEMENT: versus}))


def _pooled(
    findings: StudyFindings, by: str | Sequence[str], choice: dict[str, Any]
) -> tuple[list[Finding], list[str]]:
    kept = findings.vocabulary.names(Field.of(by, "by")) if len(by) else ()
    query = parse_query(Field.of(choice).mapping(QUERY_KEYS), findings.vocabulary)
    found = findings.margins(at_breakdown(findings.select(query), [*kept, *query.where]), kept, query)
    if not found:
        raise InputError(f"the run has no result for {Field.of(choice)}. Choose less narrowly.")
    return found, [name for name in kept if name in findings.factors]


def _frame(found: list[Finding], factors: list[str]) -> pd.DataFrame:
    return summary_frame((each.row() for each in found), factors).assign(n_cells=[each.cells for each in found])
