"""Figures of summarised results: by factor, by band of a trait, in nested loops, and selection rates."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from simstudy.aggregate.study_findings import Key, StudyFindings, at_breakdown, group_by, varying
from simstudy.errors import InputError
from simstudy.fields import Scalar
from simstudy.report import wording
from simstudy.report.canvas import GUIDE, WIDTH, add_legend, label_axes, line_style, literal, panels
from simstudy.report.tables import in_order, labels_of, telling_apart
from simstudy.spec.presentation import FigureSpec

MOST_LINES = 24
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
        self.lines = list(spec.lines) if spec.lines is not None else [key for key in unplaced if key == "fit"]
        self.facets = [*(key for key in reversed(unplaced) if key not in self.lines), *(spec.facets or ())]
        self.notes = wording.notes(everything, [name for name in varying(chosen, factors) if name not in placed])
        if len(self.levels(self.lines)) > MOST_LINES:
            raise InputError(f"figure {spec.name} would have over {MOST_LINES} lines. Move something to facets.")

    def levels(self, keys: Sequence[str]) -> list[Key]:
        return in_order(self.findings, keys, (labels_of(result, keys) for result in self.results))

    def titles(self) -> list[str]:
        return [wording.headings(self.facets, facet) for facet in self.levels(self.facets)]

    def arrays(self, *fields: str) -> list[Any]:
        """Return these columns of the summary, each shaped (facets, lines, places along the axis)."""
        axes = [
            (keys, {own: n for n, own in enumerate(self.levels(keys))})
            for keys in (self.facets, self.lines, self.along)
        ]
        table = np.full((len(fields), *(len(places) for _, places in axes)), np.nan)
        for result in self.results:
            facet, line, place = (places[labels_of(result, keys)] for keys, places in axes)
            table[:, facet, line, place] = [*map(result.row().get, fields)]
        return list(table)

    def quantity(self) -> str:
        several = len(wording.distinct(self.results, "metric")) > 1
        return "" if several else wording.quantity(self.results, self.spec.query)

    def finish(self, figure: Figure, handles: Sequence[Any], remark: str) -> Captioned:
        if self.lines and handles:
            add_legend(figure, handles, [wording.headings(self.lines, line) for line in self.levels(self.lines)])
        title = self.spec.caption or wording.title(self.results, self.spec.query, self.findings.factors)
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
    places, joined = _places(levels), x == "band" or _numeric(levels)
    handles: list[Any] = []
    shown = layout.arrays("value", "ci_low", "ci_high", "value_without_runaways")
    for axes, values, *others in zip(grid, *shown, strict=True):
        handles = []
        for line, (value, low, high, without) in enumerate(zip(values, *others, strict=True)):
            # Lines are set slightly apart, so that their bars do not hide each other.
            shift = (line - (len(values) - 1) / 2) * min(0.04 if joined else 0.12, 0.6 / len(values))
            style = line_style(line) | ({} if joined else {"linestyle": "none"})
            handles += axes.plot(places + shift, value, **style)
            axes.vlines(places + shift, low, high, style["color"], linewidth=0.7)
            if not np.isnan(without).all():
                axes.plot(places + shift, without, "x", color=style["color"], markersize=4)
        axes.set_xlim(places[0] - 0.4, places[-1] + 0.4)
        _draw_target(axes, layout)
    _mark_levels(grid, x, levels, places)
    name = f"True {wording.parameter_name(str(levels[0]).split()[0])}" if x == "band" else wording.key_name(x)
    label_axes(figure, name, layout.quantity())
    crosses = " Crosses are the values without runaway estimates." * (not np.isnan(shown[-1]).all())
    return layout.finish(figure, handles, f"Bars are 95% Monte Carlo intervals.{crosses}")


def by_theta(findings: StudyFindings, spec: FigureSpec) -> Captioned:
    return by_factor(findings, replace(spec, x="band"))


def _numeric(levels: Sequence[Scalar]) -> bool:
    return not any(isinstance(level, str) for level in levels)


def _places(levels: Sequence[Scalar]) -> Any:
    """Put numbers on a linear or a log scale, whichever spaces them more evenly, with a mean step of 1."""
    if not _numeric(levels) or len(levels) < 3:
        return np.arange(len(levels), dtype=float)
    numbers = np.array(levels, float)
    scales = [numbers, np.log(numbers)] if numbers.min() > 0 else [numbers]
    return max(((own - own[0]) / np.diff(own).mean() for own in scales), key=lambda own: np.diff(own).min())


def _mark_levels(grid: list[Axes], key: str, levels: list[Scalar], places: Any) -> None:
    texts = [wording.label_text(key, level) for level in levels]
    if key == "band":
        texts = [text.partition(" ")[2].removeprefix("in ").removeprefix("group ") for text in texts]
    step = -(-len(texts) // 20)
    room = 16 * grid[0].get_position().width * grid[0].figure.bbox.width / grid[0].figure.dpi
    crowded = (max(map(len, texts)) + 1) * len(texts[::step]) > room
    slant: dict[str, Any] = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"} if crowded else {}
    for axes in grid:
        axes.set_xticks(places[::step], [literal(text, 24) for text in texts[::step]], **slant)


def _draw_target(axes: Axes, layout: Layout) -> None:
    query, metrics = layout.spec.query, wording.distinct(layout.results, "metric")
    if query.versus or metrics in (["bias"], ["relative_bias"]):
        axes.axhline(float(query.contrast == "ratio"), **GUIDE)
    elif metrics == ["coverage"] and not wording.distinct(layout.results, "detail"):
        axes.axhline(0.95, **GUIDE)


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
        _draw_target(axes, layout)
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
