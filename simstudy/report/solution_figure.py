"""The curve of each target against the setting that was solved for, with the target and the answer."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter

from simstudy.errors import InputError
from simstudy.report.canvas import COLOURS, add_legend, add_note, literal, panels, styled
from simstudy.report.metric_figures import Captioned
from simstudy.report.solution import case_name, interval, number, quantity, which_row
from simstudy.report.value_axis import metric_range
from simstudy.report.wording import axis_name, sentence_case
from simstudy.runs.store.solutions import Finish, Solution, Solved, TargetCurve

SOLUTION_FIGURE = "solution"
ESTIMATES, ANSWER, TARGET = COLOURS[0], COLOURS[1], "0.2"
WIDE_SPAN = 5


@styled
def solution_figure(solved: Solved) -> Captioned:
    shown = [(solution, target) for solution in solved.solutions for target in solution.targets if target.points]
    if not shown:
        raise InputError("no search has a curve to draw yet.")
    figure, grid = panels([_title(solved, solution) for solution, _ in shown])
    for axes, (solution, target) in zip(grid, shown, strict=True):
        _draw_target(axes, target)
        _draw_answer(axes, solved, solution)
        _lay_out_x(axes, solved)
    entries = {label: handle for axes in grid for handle, label in zip(*axes.get_legend_handles_labels(), strict=True)}
    add_legend(figure, entries.values(), entries)
    caption = (
        f"The search for the least {solved.unknown}. Each point is a value that was tried, with its 95% Monte Carlo "
        "interval; larger points have more replications."
    )
    add_note(figure, caption)
    return figure, caption


def _title(solved: Solved, solution: Solution) -> str:
    if solution.finish is Finish.SOLVED:
        found = f"{solved.unknown} = {number(solution.value)} ({interval(solved, solution)})"
    else:
        found = f"target {solution.finish}"
    case = case_name(solved, solution)
    return f"{case}: {found}" if case else found.replace("target", "Target")


def _draw_target(axes: Axes, target: TargetCurve) -> None:
    at, estimate, low, high, replications = np.array(target.points, float).T
    axes.vlines(at, low, high, ESTIMATES, linewidth=0.6, alpha=0.6)
    sizes = 4 + 22 * np.sqrt(replications / replications.max())
    axes.scatter(at, estimate, sizes, ESTIMATES, linewidths=0, zorder=3, label="Estimate, 95% interval")
    if target.fitted:
        axes.plot(*np.transpose(target.fitted), color=ESTIMATES, label="Local fit")
    for limit in (target.at_least, target.at_most):
        if limit is not None:
            axes.axhline(limit, color=TARGET, linestyle="--", linewidth=0.8, label="Target")
    name, which = sentence_case(quantity(target)), which_row(target)
    if which:
        name += f", {which} (the worst)" if target.worst_of else f", {which}"
    if low.min() > 0 and target.at_most and high.max() > WIDE_SPAN * target.at_most:
        # The errors of a tiny sample would otherwise flatten the curve where it meets the target.
        axes.set_yscale("log")
        _mark_log_axis(axes.yaxis, (1, 2, 5) if high.max() < 1000 * low.min() else (1,))
        name += ", log scale"
    else:
        reached = metric_range(target.labels["metric"])
        axes.update_datalim([(at[0], value) for value in reached])
        if min([*reached, low.min()]) == 0:
            axes.set_ylim(bottom=0)
    axes.set_ylabel(literal(name, 44))


def _draw_answer(axes: Axes, solved: Solved, solution: Solution) -> None:
    if solution.value is not None and solution.low is not None:
        high = solved.high if solution.high is None else solution.high
        axes.axvspan(solution.low, high, color=ANSWER, alpha=0.2, linewidth=0)
        axes.axvline(solution.value, color=ANSWER, linewidth=0.9, label="Answer, 95% interval")


def _lay_out_x(axes: Axes, solved: Solved) -> None:
    if solved.low <= 0 or solved.high < 10 * solved.low:
        axes.set_xlabel(literal(axis_name(solved.unknown)))
        return
    axes.set(xscale="log", xlabel=literal(f"{axis_name(solved.unknown)}, log scale"))
    _mark_log_axis(axes.xaxis, (1, 3) if solved.high < 1000 * solved.low else (1,))


def _mark_log_axis(axis: Axis, digits: tuple[int, ...]) -> None:
    axis.set_major_locator(LogLocator(subs=digits))
    axis.set_major_formatter(FuncFormatter(lambda value, _: number(value)))
    axis.set_minor_formatter(NullFormatter())
