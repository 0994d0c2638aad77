"""Write a study's report: one page that needs no other file, and its tables and figures as files of their own."""

import base64
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from io import BytesIO
from pathlib import Path

import jinja2
import pandas as pd

from simstudy.aggregate.anova import anova_frame
from simstudy.aggregate.conclusion import conclude
from simstudy.aggregate.sensitivity import Sensitivity
from simstudy.aggregate.study_findings import StudyFindings
from simstudy.aggregate.verdict import TOLERANCES
from simstudy.errors import InputError
from simstudy.report import formats, sections, verdicts
from simstudy.report.canvas import save_figure, write_figure
from simstudy.report.caveats import stamp, with_caveats
from simstudy.report.check_figure import published
from simstudy.report.csv_file import write_csv
from simstudy.report.defaults import presentation_of
from simstudy.report.design import ademp
from simstudy.report.figures import draw
from simstudy.report.formats import Grid
from simstudy.report.methods import methods
from simstudy.report.metric_figures import Captioned
from simstudy.report.solution import answers, solution_grid
from simstudy.report.solution_figure import SOLUTION_FIGURE, solution_figure
from simstudy.report.tables import caveat, lay_out
from simstudy.runs.store.atomic import replacing

MAIN = 2
"""How many figures, and how many tables, open the page."""


@dataclass(frozen=True)
class Picture:
    caption: str
    image: str = ""
    """SVG in base 64. As an image it can run no script, and its identifiers cannot clash with another's."""
    has_note: bool = False
    """Whether the image holds the caption."""


def write_page(
    findings: StudyFindings, sensitivity: Sensitivity, check: pd.DataFrame | None, against: str, kinds: Sequence[str]
) -> Path:
    folder, presentation, caveats = findings.folder, presentation_of(findings), caveat(findings)
    grids, solved = [], findings.manifest.solved
    if solved:
        grids.append(solution_grid(solved, caveats))
        _write_grid(grids[-1], folder / "tables")
    for spec in presentation.tables:
        table = lay_out(findings, spec)
        grids.append(table.grid())
        write_csv(table.frame(), folder / "tables" / f"{spec.name}.csv")
        _write_grid(grids[-1], folder / "tables")
    described = methods(findings)
    _write_text(described.text(), folder / "methods.txt")
    for grid in described.tables:
        _write_grid(grid, folder / "tables")
    anova = anova_frame(findings, presentation.anova)
    effects = sections.anova_grid(anova) if len(anova) else None
    if effects:
        write_csv(with_caveats(anova, caveats), folder / "anova.csv")
        _write_grid(replace(effects, notes=caveats + effects.notes), folder)
    drawers = [(SOLUTION_FIGURE, partial(solution_figure, solved))] if solved else []
    drawers += [(figure.name, partial(draw, findings, figure)) for figure in presentation.figures]
    pictures = []
    for name, drawer in drawers:
        try:
            pictures.append(_picture(drawer(), folder / "figures" / name, kinds, caveats))
        except InputError as error:
            pictures.append(Picture(f"Not drawn: {error}"))
    comparison = None
    if check is not None:
        drawable = check["difference"].notna().any()
        _write_text(formats.markdown(sections.check_grid(findings, check, against)), folder / "check.md")
        comparison = {
            "file": against,
            "tally": f"{verdicts.tally(check)} {conclude(check, findings.missing).text}",
            "header": verdicts.HEADER,
            "rows": verdicts.verdict_rows(check, findings.factors),
            "tolerances": TOLERANCES,
            "picture": _picture(published(check), folder / "check", kinds, caveats) if drawable else None,
        }
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("simstudy.report", "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
    )
    main_tables = 1 if solved else MAIN
    page = environment.get_template("page.html").render(
        manifest=findings.manifest,
        caveats=caveats,
        counts=findings.status.reindex(columns=["done", "failed", "reflected"], fill_value=0).sum().astype(int),
        design=ademp(findings),
        methods=described,
        failures=sections.failures_grid(findings),
        answers=answers(solved) if solved else [],
        main_tables=grids[:main_tables],
        other_tables=grids[main_tables:],
        main_pictures=MAIN,
        pictures=pictures,
        policies=sections.policy_grids(findings, sensitivity),
        effects=effects,
        comparison=comparison,
        most_rows=formats.MOST_HTML_ROWS,
        table_html=formats.html,
    )
    _write_text(page, folder / "report.html")
    return folder / "report.html"


def _picture(drawn: Captioned, stem: Path, kinds: Sequence[str], caveats: Sequence[str]) -> Picture:
    figure, caption = drawn
    image = BytesIO()
    write_figure(stamp(figure, caveats), image, "svg")
    figure.set_layout_engine(None)  # It is laid out now, which takes half of the time to draw it.
    for kind in kinds:
        save_figure(figure, stem.with_name(f"{stem.name}.{kind}"))
    return Picture(caption, base64.b64encode(image.getvalue()).decode(), bool(figure.get_supxlabel()))


def _write_grid(grid: Grid, folder: Path) -> None:
    _write_text(formats.markdown(grid), folder / f"{grid.name}.md")
    _write_text(formats.latex(grid), folder / f"{grid.name}.tex")


def _write_text(text: str, path: Path) -> None:
    with replacing(path) as temporary:
        temporary.write_text(text, encoding="utf-8")
