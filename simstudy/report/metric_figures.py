"""Figures of summarised results: by factor, by band of a trait, in nested loops, and selection rates."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import NullLocator
from matplotlib.transforms import offset_copy

from simstudy.aggregate.study_findings import Key, StudyFindings, at_breakdown, group_by, varying
from simstudy.errors import InputError
from simstudy.fields import Scalar
from simstudy.report import wording
from simstudy.report.canvas import WIDTH, add_legend, label_axes, line_style, literal, panels
from simstudy.report.tables import in_order, labels_of, telling_apart
from simstudy.report.value_axis import frame_values, usual_references
from simstudy.spec.presentation import FigureSpec

MOST_LINES = 24
LINES = ("fit", "detail", "group")
"""The first of these that varies gets the lines, unless a spec chooses."""
SIZES = ("N", "J")
MOST_SELECTION_ROWS = 36
Captioned = tuple[Figure, str]


@dataclass
class Layout:
    """Which labels go along the axis, to the lines and to the panels. Other factors are averaged over."""

    findings: StudyFindings
    spec: FigureSpec
    along: list[str]

    def __post_init__(self) -> None:
        spec, factors = self.spec, self.findings.factors
        if spec.facets is None and spec.kind != "nested-loop":
            # A mean over generating models, such as one of size and power, means nothing.
            models = varying(self.findings.select(spec.query), factors_that_change(self.findings, ["model"]))
            spec = replace(spec, facets=tuple(key for key in models if key not in (*self.along, *(spec.lines or ()))))
        placed = [*self.along, *(spec.lines or ()), *(spec.facets or ())]
        chosen = at_breakdown(self.findings.select(spec.query), [*placed, *spec.query.where])
        everything = self.findings.margins(chosen, placed, spec.query)
        self.results = [result for result in everything if not result.blank]
        if not self.results:
            raise InputError(
                f"figure {spec.name} has nothing to show: {everything[0].note if everything else 'no result matches'}."
            )
        unplaced = [key for key in telling_apart(self.results) if key not in placed]
        usual_lines = [key for key in LINES if key in unplaced][:1]
        self.lines = usual_lines if spec.lines is None else list(spec.lines)
        self.facets = [*(key for key in reversed(unplaced) if key not in self.lines), *(spec.facets or ())]
        self.notes = wording.notes(everything, [name for name in varying(chosen, factors) if name not in placed])
        if len(self.levels(self.lines)) > MOST_LINES:
            raise InputError(f"figure {spec.name} would have over {MOST_LINES} lines. Move something to facets.")

    def levels(self, keys: Sequence[str]) -> list[Key]:
        return in_order(self.findings, keys, (labels_of(result, keys) for result in self.results))

    def titles(self) -> list[str]:
        return [wording.panel_title(self.facets, facet) for facet in self.levels(self.facets)]

    def arrays(self, *fields: str) -> list[Any]:
        """Return these columns of the summary, each shaped (facets, lines, places along the axis)."""
        axes = [
            (keys, {level: place for place, level in enumerate(self.levels(keys))})
            for keys in (self.facets, self.lines, self.along)
        ]
        table = np.full((len(fields), *(len(places) for _, places in axes)), np.nan)
        for result in self.results:
            facet, line, place = (places[labels_of(result, keys)] for keys, places in axes)
            table[:, facet, line, place] = [*map(result.row().get, fields)]
        return list(table)

    def frame(self, grid: Sequence[Axes]) -> None:
        by_panel = group_by(self.results, self.facets)
        for axes, facet in zip(grid, self.levels(self.facets), strict=True):
            frame_values(axes, by_panel[facet], self.spec.query, self.spec.reference)

    def quantity(self) -> str:
        several = len(wording.distinct(self.results, "metric")) > 1
        return "" if several else wording.quantity(self.results, self.spec.query)

    def finish(self, figure: Figure, handles: Sequence[Any], remark: str) -> Captioned:
        if self.lines and handles:
            add_legend(
                figure, handles, [wording.headings(self.lines, line) or "All" for line in self.levels(self.lines)]
            )
        title = self.spec.caption or wording.title(self.results, self.spec.query, self.findings.factors)
        marked = [each.label for each in usual_references(self.results, self.spec.query) if each.label]
        if marked and self.spec.reference is None:
            remark += f" A grey line marks {wording.listing(marked)}."
        return figure, " ".join([title.removesuffix(".") + ".", remark, *self.notes])


def generating_factors(findings: StudyFindings) -> list[str]:
    """Return the factors that change how the data arise, and not only how many there are."""
    keys = {key for cell in findings.manifest.cells for key in cell.condition}
    return [name for name in factors_that_change(findings, keys - set(SIZES)) if name not in SIZES]


def factors_that_change(findings: StudyFindings, settings: Collection[str]) -> list[str]:
    """Return the factors that cannot be averaged over without mixing cells that differ in these settings."""
    cells = findings.manifest.cells
    kinds = [str([cell.condition.get(key) for key in sorted(settings)]) for cell in cells]
    needed = list(findings.factors)
    for name in sorted(findings.factors, key=lambda name: name not in SIZES):
        others = [other for other in needed if other != name]
        groups = [tuple(cell.levels[other] for other in others) for cell in cells]
        if len(set(zip(groups, kinds, strict=True))) == len(set(groups)):
            needed = others
    return needed


def main_factor(findings: StudyFindings, candidates: Sequence[str]) -> str | None:
    """Return the factor that best suits an axis: a numeric one with many levels."""
    levels = findings.vocabulary.labels
    return max(candidates, key=lambda name: (_numeric(levels[name]), len(levels[name])), default=None)


def by_factor(findings: StudyFindings, spec: FigureSpec) -> Captioned:
    taken = [*(spec.lines or ()), *(spec.facets or ())]
    free = [name for name in varying(findings.select(spec.query), findings.factors) if name not in taken]
    x = spec.x or main_factor(findings, free) or next(key for key in ("fit", "parameter", "metric") if key not in taken)
    layout = Layout(findings, spec, [x])
    levels = [level for (level,) in layout.levels([x])]
    one_scale = not {"metric", "parameter"} & set(varying(layout.results, layout.facets))
    last_facet = len(layout.levels(layout.facets[-1:]))
    columns = last_facet if len(layout.facets) > 1 and 1 < last_facet <= 4 else 0
    full_rows = columns and len(layout.titles()) == columns * len(layout.levels(layout.facets[:-1]))
    scale_by_row = full_rows and layout.facets[-1] not in ("metric", "parameter")
    figure, grid = panels(layout.titles(), columns, sharex=True, sharey=one_scale or ("row" if scale_by_row else False))
    scale = _scale(levels, spec)
    places = np.array(levels, float) if scale else np.arange(len(levels), dtype=float)
    joined = bool(scale) or x == "band"
    handles: list[Any] = []
    shown = layout.arrays("value", "ci_low", "ci_high", "value_without_runaways")
    for axes, values, *others in zip(grid, *shown, strict=True):
        axes.set_xscale(scale or "linear")
        handles = []
        for line, (value, low, high, without) in enumerate(zip(values, *others, strict=True)):
            # Lines are set slightly apart, so that their bars do not hide each other.
            shift = (line - (len(values) - 1) / 2) * min(2.0 if joined else 7.0, 24 / len(values))
            apart = offset_copy(axes.transData, figure, x=shift, units="points")
            style = line_style(line) | ({} if joined else {"linestyle": "none"})
            handles += axes.plot(places, value, transform=apart, clip_on=bool(spec.x_limits or spec.y_limits), **style)
            axes.vlines(places, low, high, style["color"], linewidth=0.7, transform=apart)
            if not np.isnan(without).all():
                axes.plot(places, without, "x", color=style["color"], markersize=4, transform=apart)
            # Matplotlib scales an axis only to what is drawn without an offset.
            axes.update_datalim(np.column_stack([np.tile(places, 4), np.r_[value, low, high, without]]))
        axes.set_xmargin(0.4 / max(len(places) - 1, 1))
        axes.autoscale(axis="x")
    layout.frame(grid)
    _mark_levels(grid, x, levels, places)
    name = f"True {wording.parameter_name(str(levels[0]).split()[0])}" if x == "band" else wording.axis_name(x)
    label_axes(figure, f"{name}, on a log scale" if scale == "log" else name, layout.quantity())
    remark = "Bars are 95% Monte Carlo intervals."
    if not np.isnan(shown[-1]).all():
        remark += " Crosses are the values without runaway estimates."
    return layout.finish(figure, handles, remark)


def by_theta(findings: StudyFindings, spec: FigureSpec) -> Captioned:
    return by_factor(findings, replace(spec, x="band"))


def _numeric(levels: Sequence[Scalar]) -> bool:
    return not any(isinstance(level, str) for level in levels)


def _scale(levels: Sequence[Scalar], spec: FigureSpec) -> str:
    """Return `linear` or `log`, by default whichever spaces the levels more evenly. Words have no scale."""
    if not _numeric(levels):
        if spec.x_scale or spec.x_limits:
            raise InputError(f"figure {spec.name} has words along its x axis. Leave x_scale and x_limits out.")
        return ""
    numbers = np.array(levels, float)
    if spec.x_scale == "log" and min([*numbers, *(spec.x_limits or ())]) <= 0:
        raise InputError(f"figure {spec.name} has a value of x that is not above 0. Leave x_scale out.")
    if spec.x_scale or spec.x_limits or len(numbers) < 3 or numbers.min() <= 0:
        return spec.x_scale or "linear"
    linear, log = (np.diff(places).min() / np.ptp(places) for places in (numbers, np.log(numbers)))
    return "log" if log > linear else "linear"


def _mark_levels(grid: list[Axes], key: str, levels: list[Scalar], places: Any) -> None:
    texts = [wording.label_text(key, level) for level in levels]
    if key == "band":  # The axis names the trait, so "θ = 1", "θ in [0, 1)" and "θ group 1 of 5" lose two words.
        texts = [text.split(" ", 2)[2] for text in texts]
    step = -(-len(texts) // 20)
    room = 16 * grid[0].get_position().width * grid[0].figure.bbox.width / grid[0].figure.dpi
    crowded = (max(map(len, texts)) + 1) * len(texts[::step]) > room
    slant: dict[str, Any] = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"} if crowded else {}
    for axes in grid:
        axes.xaxis.set_minor_locator(NullLocator())
        axes.set_xticks(places[::step], [literal(text, 24) for text in texts[::step]], **slant)


def nested_loop(findings: StudyFindings, spec: FigureSpec) -> Captioned:
    """Every cell along one axis, after Rücker and Schwarzer (2014)."""
    taken = [*(spec.lines or ()), *(spec.facets or ())]
    loops = [name for name in varying(findings.select(spec.query), findings.factors) if name not in taken]
    layout = Layout(findings, spec, loops)
    cells, titles = layout.levels(loops), layout.titles()
    heights = [2.6 if len(titles) == 1 else 1.5] * len(titles) + [0.42 * max(len(loops), 1)]
    figure, (*grid, legend) = panels([*titles, ""], 1, sharex=True, height_ratios=heights)
    figure.set_size_inches(WIDTH, sum(heights) + 0.4)
    edges, handles = np.arange(len(cells) + 1), []
    for axes, values in zip(grid, layout.arrays("value")[0], strict=True):
        handles = [
            axes.step(edges, [*value, value[-1]], where="post", linewidth=0.9, **line_style(line, marked=False))[0]
            for line, value in enumerate(values)
        ]
        axes.set(ylabel=literal(layout.quantity(), 22), xticks=[], xlim=(0, len(cells)))
    layout.frame(grid)
    for row, name in enumerate(loops):
        levels = [level for (level,) in layout.levels([name])]
        steps = [0.4 * levels.index(cell[row]) / max(len(levels) - 1, 1) - row for cell in (*cells, cells[-1])]
        legend.step(edges, steps, where="post", color="0.3", linewidth=0.6)
        text = f"{name}: {', '.join(map(str, levels))}"
        legend.text(0, 0.53 - row, literal(text if len(text) < 110 else text[:107] + "..."), fontsize=7)
    legend.set_ylim(0.9 - max(len(loops), 1), 0.9)
    legend.set_axis_off()
    remark = "Each step is a cell. The lines below show each factor's level, from the first listed upwards."
    return layout.finish(figure, handles, remark)


def selection(findings: StudyFindings, spec: FigureSpec) -> Captioned:
    rates = tuple(metric for metric in findings.vocabulary.labels["metric"] if str(metric).startswith("selected_"))
    spec = replace(spec, query=replace(spec.query, where={"metric": rates, **spec.query.where}), lines=("fit",))
    chosen = findings.select(spec.query)
    rows = [name for name in varying(chosen, findings.factors) if name not in (spec.facets or ())]
    sizes = [name for name in rows if name not in generating_factors(findings)]
    while sizes and len(group_by(chosen, rows)) > MOST_SELECTION_ROWS:
        rows.remove(sizes.pop())
    layout = Layout(findings, spec, rows)
    fits, cells, titles = layout.levels(["fit"]), layout.levels(rows), layout.titles()
    columns = min(len(titles), 2 if len(fits) <= 7 else 1)
    figure, grid = panels(titles, columns, sharey=True)
    figure.set_size_inches(WIDTH, -(-len(titles) // columns) * (0.24 * len(cells) + 1.1))
    for axes, values in zip(grid, layout.arrays("value")[0], strict=True):
        axes.pcolormesh(values.T, cmap="Blues", vmin=0, vmax=1, edgecolors="white", linewidth=0.5)
        for line, row in np.argwhere(~np.isnan(values)):
            ink = "white" if values[line, row] > 0.6 else "black"
            axes.text(line + 0.5, row + 0.5, f"{values[line, row]:.2f}", ha="center", va="center", color=ink)
        axes.set_yticks(np.arange(len(cells)) + 0.5, [literal(wording.headings(rows, cell)) for cell in cells])
        axes.set(ylim=(len(cells), 0), frame_on=False)
        axes.tick_params(length=0)
    _mark_levels(grid, "fit", [fit for (fit,) in fits], np.arange(len(fits)) + 0.5)
    label_axes(figure, "Fit", "")
    largest = np.nanmax([0, *(result.mcse for result in layout.results)])
    remark = f"Shares won among fits to one coding of the data. No Monte Carlo error exceeds {largest:.3f}."
    return layout.finish(figure, [], remark)
