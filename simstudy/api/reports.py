"""A run's report, tables and figures."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from simstudy.aggregate.check import check_frame
from simstudy.aggregate.sensitivity import Sensitivity
from simstudy.api.analysis import Run, findings_of, opened, read_findings
from simstudy.api.checking import Check
from simstudy.api.fit_figures import fit_figure
from simstudy.api.fitting import Fitted
from simstudy.api.outputs import writing_outputs
from simstudy.api.studies import Results
from simstudy.errors import InputError
from simstudy.fields import Field
from simstudy.report.canvas import FORMATS
from simstudy.report.caveats import with_caveats
from simstudy.report.csv_file import write_csv
from simstudy.report.defaults import presentation_of
from simstudy.report.figures import draw
from simstudy.report.page import write_page
from simstudy.report.solution_figure import SOLUTION_FIGURE, solution_figure
from simstudy.report.tables import Table, lay_out
from simstudy.runs.store.history import History
from simstudy.runs.store.manifest import Manifest
from simstudy.runs.store.outputs import SOLUTION, SUMMARY, is_same_study, state_of
from simstudy.spec.presentation import FigureSpec, TableSpec, parse_figure, parse_table

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Named = TypeVar("Named", TableSpec, FigureSpec)


def write_report(
    results: Run, *, against: str | PathLike[str] | None = None, formats: str | Sequence[str] = "pdf"
) -> Path:
    """Write `report.html`, `summary.csv`, tables and figures into a run's folder, and return the page's path.

    `against` is a file for `check`, whose verdicts go on the page and into `check.csv`.
    `formats` are those of the figures' files: any of `pdf`, `svg` and `png`.

    >>> simstudy.write_report("results/recovery", formats="svg").name
    'report.html'
    """
    kinds = [entry.choice(FORMATS) for entry in Field.of(formats, "format").entries()]
    results = opened(results)
    folder, state = results.folder, state_of(results.folder, results.manifest)
    latest = Manifest.read(folder)
    if not any(each and is_same_study(each, results.manifest) for each in (latest, latest.earlier)):
        raise InputError(f"{folder} has been run again since these results were opened. Load it again.")
    results.manifest = replace(results.manifest, environment=History(folder).environment(results.manifest))
    sensitivity = Sensitivity(results.manifest)
    findings = read_findings(results, [sensitivity.visit])
    caveats = results.manifest.caveats(findings.missing)
    verdicts = None if against is None else check_frame(findings, Path(against), math.nan)
    with writing_outputs(folder, state, final=not caveats):
        if verdicts is not None:
            marked = with_caveats(verdicts, caveats)
            Check(marked, findings.factors, findings.missing, strict=False).save(folder / "check.csv")
        write_csv(with_caveats(findings.summary(), caveats), folder / SUMMARY)
        if results.manifest.solved:
            write_csv(with_caveats(results.solution, caveats), folder / SOLUTION)
        return write_page(findings, sensitivity, verdicts, Path(against or "").name, kinds)


def table(results: Run, name: str | None = None, **settings: Any) -> Table:
    """Return one of the report's tables by name, or the table that `settings` describe as a spec would.

    >>> rmse = simstudy.table("results/recovery", metric="rmse", parameter="a", fit="2pl", rows="N", columns="J")
    >>> list(rmse.frame()["N"])  # print(rmse) shows it as text
    [500, 1000]
    """
    findings = findings_of(results)
    if name is None:
        spec = parse_table("table", Field.of(settings, "table"), findings.vocabulary)
    else:
        spec = _by_name(presentation_of(findings).tables, name, settings)
    if not findings.select(spec.query):
        raise InputError(f"the run has no result for table {name or Field.of(settings)}. Choose less narrowly.")
    return lay_out(findings, spec)


def figure(results: Run | Fitted, name: str | None = None, **settings: Any) -> Figure:
    """Return one of the report's figures by name, or the figure that `settings` describe as a spec would.

    Of a fit, the names are `curves`, `information` and `reliability`, and `items` chooses among its items.
    A study with `solve` has the figure `solution`.

    >>> drawn = simstudy.figure("results/recovery", metric="rmse", parameter="a", x="N", lines="fit", facets="J")
    >>> drawn.savefig("rmse.pdf")
    """
    if not isinstance(results, Results | str | PathLike):
        return fit_figure(results, name or "curves", settings)
    results = opened(results)
    if results.manifest.solved and name in (None, SOLUTION_FIGURE) and not settings:
        return solution_figure(results.manifest.solved)[0]
    findings = findings_of(results)
    if name is None:
        return draw(findings, parse_figure("figure", Field.of(settings, "figure"), findings.vocabulary))[0]
    return draw(findings, _by_name(presentation_of(findings).figures, name, settings))[0]


def _by_name(specs: list[Named], name: str, settings: dict[str, Any]) -> Named:
    if settings:
        raise InputError(f"{name} is laid out by the spec. Give either a name or settings.")
    named = {spec.name: spec for spec in specs}
    return named[Field.of(name, "the name").choice(named)]
