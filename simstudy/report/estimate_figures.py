"""Figures of one cell's estimates: against the truth, and their intervals in a zip plot."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from matplotlib.lines import Line2D

from simstudy.aggregate.study_findings import StudyFindings
from simstudy.aggregate.summary import read_cell
from simstudy.errors import InputError
from simstudy.metrics.comparison import USUAL_LEVEL, Pairs
from simstudy.metrics.outcome import Outcome
from simstudy.metrics.record import Flag
from simstudy.report import wording
from simstudy.report.canvas import COLOURS, GUIDE, add_legend, label_axes, panels
from simstudy.report.metric_figures import Captioned
from simstudy.spec.presentation import FigureSpec
from simstudy.traits.distribution import trait_family

MOST_POINTS = 1_000
MOST_INTERVALS = 300


class Panel(NamedTuple):
    title: str
    pairs: Pairs
    dropped: int
    counted: int
    """The estimates that the summary counts, which include any that have no interval."""


def recovery(findings: StudyFindings, spec: FigureSpec) -> Captioned:
    shown, caption = _gather(findings, spec, "Estimates against true values")
    figure, grid = panels([panel.title for panel in shown], shape=1)
    for axes, (_, pairs, _, _) in zip(grid, shown, strict=True):
        some = np.random.Generator(np.random.PCG64(0)).permutation(len(pairs.true))[:MOST_POINTS]
        ink = {"color": COLOURS[0], "alpha": 0.45, "markersize": 2.2, "markeredgewidth": 0}
        axes.plot(pairs.true[some], pairs.estimate[some], "o", **ink)  # type: ignore[arg-type]
        ends = min(*axes.get_xlim(), *axes.get_ylim()), max(*axes.get_xlim(), *axes.get_ylim())
        axes.plot(ends, ends, color="black", linewidth=0.6)
        axes.set(xlim=ends, ylim=ends, box_aspect=1)
    label_axes(figure, "True value", "Estimate")
    if any(len(panel.pairs.true) > MOST_POINTS for panel in shown):
        caption += f" A panel shows at most {MOST_POINTS:,} estimates, drawn at random."
    return figure, caption


def zip_plot(findings: StudyFindings, spec: FigureSpec) -> Captioned:
    """Intervals ranked by how far they are from missing the truth (Morris, White and Crowther, 2019)."""
    shown, caption = _gather(findings, spec, "Zip plot of 95% intervals", needs_errors=True)
    figure, grid = panels([panel.title for panel in shown], sharey=True)
    for axes, (_, pairs, _, counted) in zip(grid, shown, strict=True):
        lower, upper = (end - pairs.true for end in pairs.interval())
        covered = pairs.covers(pairs.true) == 1
        order = np.argsort(np.abs(lower + upper) / (upper - lower))
        ranks = np.unique(np.linspace(0, len(order) - 1, MOST_INTERVALS).round().astype(int))
        some = order[ranks]
        colours = [COLOURS[6] if covers else COLOURS[3] for covers in covered[some]]
        axes.hlines(100 * (ranks + 0.5) / len(order), lower[some], upper[some], colours, linewidth=0.5)
        axes.axvline(0, **GUIDE | {"zorder": 3})
        axes.axhline(100 * USUAL_LEVEL, color=COLOURS[1], linewidth=0.8, linestyle="--")
        axes.set(title=f"{axes.get_title()}: {covered.sum() / counted:.1%} cover", ylim=(0, 101))
    label_axes(figure, "Interval minus true value", "Centile of |error| / standard error")
    marks = [
        Line2D([], [], color=COLOURS[6]),
        Line2D([], [], color=COLOURS[3]),
        Line2D([], [], color=COLOURS[1], ls="--"),
    ]
    add_legend(figure, marks, ["Covers", "Misses", "Nominal level"])
    return figure, f"{caption} At most {MOST_INTERVALS} evenly ranked intervals are drawn."


def _gather(
    findings: StudyFindings, spec: FigureSpec, subject: str, needs_errors: bool = False
) -> tuple[list[Panel], str]:
    """Take the first cell that the spec's choice leaves, and by default its first fit that has estimates."""
    where = spec.query.where
    cells = [
        cell
        for cell in findings.manifest.cells
        if all(level in where.get(name, [level]) for name, level in cell.levels.items())
        and any(fit.label in where.get("fit", [fit.label]) for fit in cell.fits)
    ]
    tables = ["estimates", "scores"] if "parameter" in where else ["estimates"]
    shown: list[Panel] = []
    fits: list[str] = []
    for outcome in read_cell(findings.folder, findings.manifest, cells[0], tables) if cells else []:
        is_wanted = outcome.fit.label in where["fit"] if "fit" in where else not shown
        if is_wanted and (of_fit := list(_panels(outcome, spec, needs_errors))):
            shown += of_fit
            fits.append(outcome.fit.label)
    if not shown:
        advice = "Intervals need coverage among the metrics, and traits" if needs_errors else "Traits"
        raise InputError(
            f"figure {spec.name} has no estimates with true values to show. {advice} need keep_scores: true."
        )
    levels = cells[0].levels
    place = ", ".join(filter(None, [wording.listing(fits), wording.headings(levels, levels.values())]))
    dropped = sum(panel.dropped for panel in shown)
    return shown, f"{(spec.caption or subject).removesuffix('.')} ({place}). Estimates not drawn: {dropped:,}."


def _panels(outcome: Outcome, spec: FigureSpec, needs_errors: bool) -> Iterator[Panel]:
    fit, where = outcome.fit, spec.query.where
    for name in map(str, where.get("parameter", fit.parameters)):
        traits = [trait for trait in fit.traits if name in (trait, trait_family(trait))]
        table = outcome.records.nested("scores" if traits else "estimates")
        named = (
            np.any([table.equals("trait", trait) for trait in traits], axis=0)
            if traits
            else table.equals("parameter", name)
        )
        comparable = ~np.isnan(table["true"]) & np.isin(table["flag"], (Flag.ORDINARY, Flag.RUNAWAY))
        wanted = named & outcome.used[table.record] & comparable
        rows = wanted & (outcome.keeps_runaways | (table["flag"] != Flag.RUNAWAY))
        if needs_errors:
            rows &= table["se"] > 0
        if rows.any():
            title = wording.parameter_name(name)
            if len(where.get("fit", ())) > 1:
                title = f"{fit.label}, {title}"
            counted = wanted if outcome.keeps_runaways else rows
            yield Panel(title, Pairs.stored_in(table.take(rows)), int(wanted.sum() - rows.sum()), int(counted.sum()))
