"""Figures of one fit. Two traits give contour maps; more are shown one at a time, with the others at their means."""

from collections.abc import Callable, Sequence
from itertools import product

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from simstudy.arrays import Floats
from simstudy.errors import InputError
from simstudy.report.canvas import COLOURS, GUIDE, add_legend, label_axes, line_style, panels, styled
from simstudy.report.fit_curves import FitCurves
from simstudy.report.wording import parameter_name
from simstudy.traits.shaped import Shaped

ITEMS_IN_A_FIGURE = {1: 20, 2: 4}
"""By the number of traits."""
MOST_SURFACES = 6
"""Of one item."""
_REACH = 4


@styled
def curves(groups: list[FitCurves], items: list[int] | None) -> Figure:
    fit, traits = groups[0], len(groups[0].traits)
    if traits not in ITEMS_IN_A_FIGURE:
        raise InputError(f"response curves need one or two traits, but the fit has {traits}. Draw its information.")
    items = items or list(range(len(fit.names)))[: ITEMS_IN_A_FIGURE[traits]]
    if traits == 2:
        return _surfaces(groups, items)
    theta = _along(groups, 0)
    tables = [group.probabilities(theta) for group in groups]
    figure, grid = panels([_item_name(fit, item) for item in items], shape=0.75, sharex=True, sharey=True)
    legend: dict[str, Line2D] = {}
    for axes, item in zip(grid, items, strict=True):
        if len(groups) == 1:
            legend |= _draw_categories(axes, theta[0], tables[0][item], fit, item)
        else:
            legend |= _draw_groups(axes, theta[0], [table[item] for table in tables], groups, item)
        axes.set(ylim=(0, 1.02), xlim=theta[0, [0, -1]])
    label_axes(figure, parameter_name(fit.traits[0]), "Probability")
    if legend:
        add_legend(figure, legend.values(), legend)
    return figure


def _draw_categories(axes: Axes, theta: Floats, table: Floats, fit: FitCurves, item: int) -> dict[str, Line2D]:
    if len(table) <= len(COLOURS):
        return {
            _category_name(fit, item, category): axes.plot(theta, curve, **line_style(category, marked=False))[0]
            for category, curve in enumerate(table)
        }
    # There are too many for a legend, so the likeliest are numbered at their peaks.
    axes.plot(theta, table.T, **GUIDE)
    for category in _likeliest(table, 4):
        peak = table[category].argmax()
        axes.plot(theta, table[category], color=COLOURS[0])
        axes.text(0.9 * theta[peak], table[category, peak], str(category), ha="center", va="bottom")
    return {}


def _draw_groups(
    axes: Axes, theta: Floats, tables: list[Floats], groups: list[FitCurves], item: int
) -> dict[str, Line2D]:
    """Each group has one style for all categories. Of two categories, only the higher is drawn."""
    shown = [1] if len(tables[0]) == 2 else _likeliest(tables[0], MOST_SURFACES)
    return {
        group.group: axes.plot(theta, table[shown].T, **line_style(number, marked=False))[0]
        for number, (group, table) in enumerate(zip(groups, tables, strict=True))
        if group.form[item]
    }


def _surfaces(groups: list[FitCurves], items: list[int]) -> Figure:
    """An item that differs between groups gets maps for each."""
    theta, fit, titles, surfaces = _plane(groups), groups[0], [], []
    tables = [group.probabilities(theta) for group in groups]
    for item in items:
        given = [(group.group, table[item]) for group, table in zip(groups, tables, strict=True) if group.form[item]]
        if all(np.array_equal(table, tables[0][item]) for _, table in given):
            given = [("", tables[0][item])]
        for (group, table), category in product(given, _likeliest(tables[0][item], MOST_SURFACES)):
            titles.append(_in_group(f"{_item_name(fit, item)}, {_category_name(fit, item, category).lower()}", group))
            surfaces.append(table[category])
    columns = min(MOST_SURFACES, max(len(tables[0][item]) for item in items))
    return _maps(groups, titles, surfaces, "Probability", 1, columns)


@styled
def information(groups: list[FitCurves], items: list[int] | None) -> Figure:
    return _by_trait(
        groups, lambda group, theta: np.diagonal(group.information(theta, items), axis1=1, axis2=2), "Information"
    )


@styled
def reliability(groups: list[FitCurves], items: list[int] | None) -> Figure:
    return _by_trait(groups, lambda group, theta: group.reliability(theta, items), "Conditional reliability", 1)


def _by_trait(
    groups: list[FitCurves], measure: Callable[[FitCurves, Floats], Floats], name: str, top: float | None = None
) -> Figure:
    traits = list(map(parameter_name, groups[0].traits))
    if len(traits) == 2:
        values = np.vstack([measure(group, _plane(groups)).T for group in groups])
        titles = [_in_group(f"Of {trait}", group.group) for group in groups for trait in traits]
        return _maps(groups, titles, list(values), name, top or values.max(), 2)
    figure, grid = panels(traits if len(traits) > 1 else [""], shape=0.75, sharey=True)
    for trait, axes in enumerate(grid):
        theta = _along(groups, trait)
        for number, group in enumerate(groups):
            axes.plot(theta[trait], measure(group, theta)[:, trait], **line_style(number, marked=False))
        axes.set_xlim(theta[trait, 0], theta[trait, -1])
    grid[0].set_ylim(0, top)
    label_axes(figure, traits[0] if len(traits) == 1 else "Trait value, with the other traits at their means", name)
    if len(groups) > 1:
        add_legend(figure, grid[0].lines, [group.group for group in groups])
    return figure


def _maps(
    groups: list[FitCurves], titles: list[str], surfaces: Sequence[Floats], name: str, top: float, columns: int
) -> Figure:
    figure, grid = panels(titles, columns, shape=0.9, sharex=True, sharey=True)
    x, y = _axes(groups, 41)
    levels = MaxNLocator(10).tick_values(0, top)
    label_axes(figure, *map(parameter_name, groups[0].traits))
    for axes, surface in zip(grid, surfaces, strict=True):
        filled = axes.contourf(x, y, np.clip(surface.reshape(len(y), len(x)), 0, top), levels, cmap="cividis")
    figure.colorbar(filled, ax=grid, label=name, aspect=30)
    return figure


def _axes(groups: list[FitCurves], points: int) -> Floats:
    """Each trait's axis covers every group."""
    moments = [group.bound_model.moments(group.values) for group in groups]
    ends = np.array([mean + way * _REACH * sd for mean, sd, _ in moments for way in (-1, 1)])
    return np.linspace(ends.min(axis=0), ends.max(axis=0), points, axis=1)


def _plane(groups: list[FitCurves]) -> Floats:
    return np.reshape(np.meshgrid(*_axes(groups, 41)), (2, -1))


def _along(groups: list[FitCurves], trait: int) -> Floats:
    """The other traits stay at the reference group's means."""
    mean = groups[0].bound_model.moments(groups[0].values).mean
    return np.where(np.arange(len(mean))[:, None] == trait, _axes(groups, 161), mean[:, None])


def _in_group(title: str, group: str) -> str:
    return f"{title}, {group}" if group else title


def _likeliest(table: Floats, count: int) -> list[int]:
    return sorted(np.argsort(-table.max(axis=1))[:count].tolist())


@styled
def density(groups: list[FitCurves], items: list[int] | None) -> Figure:
    """The estimated density of the trait, beside the normal one with the same mean and SD."""
    bound_model, values = groups[0].bound_model, groups[0].values
    if not isinstance(bound_model.distribution, Shaped):
        raise InputError("the fit assumes a normal density. Set density to estimate it.")
    (mean,), (sd,), _ = bound_model.moments(values)
    standard = np.linspace(-5, 5, 201)
    theta, normal = mean + sd * standard, np.exp(-(standard**2) / 2) / (sd * np.sqrt(2 * np.pi))
    figure, (axes,) = panels([""])
    estimated = bound_model.distribution.curve(values[bound_model.trait_span], theta)
    lines = [*axes.plot(theta, estimated, **line_style(0, marked=False)), *axes.plot(theta, normal, **GUIDE)]
    axes.set(ylim=(0, None), xlim=theta[[0, -1]])
    label_axes(figure, parameter_name(groups[0].traits[0]), "Density")
    add_legend(figure, lines, ["Estimated", "Normal"])
    return figure


def _item_name(fit: FitCurves, item: int) -> str:
    name = str(fit.names[item])
    return f"Item {name}" if name.isdigit() else name


def _category_name(fit: FitCurves, item: int, category: int) -> str:
    """A fit to attempts has the codes of its data, which count from 1."""
    bound_model = fit.bound_model
    attempts = bound_model.items[item].format.counts_attempts and bound_model.model.format.counts_attempts
    return f"Response {category + 1}" if attempts else f"Category {category}"


FIT_FIGURES = {"curves": curves, "information": information, "reliability": reliability, "density": density}
