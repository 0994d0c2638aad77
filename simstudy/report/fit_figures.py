"""Figures of one fit. Two traits give contour maps; more are shown one at a time, with the others at their means."""

from collections.abc import Callable, Sequence

import numpy as np
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from simstudy.arrays import Floats
from simstudy.errors import InputError
from simstudy.report.canvas import COLOURS, GUIDE, add_legend, label_axes, line_style, panels, styled
from simstudy.report.fit_curves import FitCurves
from simstudy.report.wording import parameter_name

ITEMS_IN_A_FIGURE = {1: 20, 2: 4}
"""By the number of traits."""
MOST_SURFACES = 6
"""Of one item."""
_REACH = 4


@styled
def curves(fit: FitCurves, items: list[int] | None) -> Figure:
    traits = len(fit.traits)
    if traits not in ITEMS_IN_A_FIGURE:
        raise InputError(f"response curves need one or two traits, but the fit has {traits}. Draw its information.")
    items = items or list(range(len(fit.names)))[: ITEMS_IN_A_FIGURE[traits]]
    theta = _plane(fit) if traits == 2 else _along(fit, 0)
    tables = fit.probabilities(theta)
    if traits == 2:
        shown = [(item, category) for item in items for category in _likeliest(tables[item], MOST_SURFACES)]
        titles = [f"{_item_name(fit, item)}, {_category_name(fit, item, category).lower()}" for item, category in shown]
        columns = min(MOST_SURFACES, max(len(tables[item]) for item in items))
        return _maps(fit, titles, [tables[item][category] for item, category in shown], "Probability", 1, columns)
    figure, grid = panels([_item_name(fit, item) for item in items], shape=0.75, sharex=True, sharey=True)
    legend: dict[str, Line2D] = {}
    for axes, item in zip(grid, items, strict=True):
        table = tables[item]
        if len(table) <= len(COLOURS):
            for category, curve in enumerate(table):
                (legend[_category_name(fit, item, category)],) = axes.plot(
                    theta[0], curve, **line_style(category, marked=False)
                )
        else:  # Too many for a legend, so the likeliest are numbered at their peaks.
            axes.plot(theta[0], table.T, **GUIDE)
            for category in _likeliest(table, 4):
                peak = table[category].argmax()
                axes.plot(theta[0], table[category], color=COLOURS[0])
                axes.text(0.9 * theta[0, peak], table[category, peak], str(category), ha="center", va="bottom")
        axes.set(ylim=(0, 1.02), xlim=theta[0, [0, -1]])
    label_axes(figure, parameter_name(fit.traits[0]), "Probability")
    if legend:
        add_legend(figure, legend.values(), legend)
    return figure


@styled
def information(fit: FitCurves, items: list[int] | None) -> Figure:
    return _by_trait(fit, lambda theta: np.diagonal(fit.information(theta, items), axis1=1, axis2=2), "Information")


@styled
def reliability(fit: FitCurves, items: list[int] | None) -> Figure:
    return _by_trait(fit, lambda theta: fit.reliability(theta, items), "Conditional reliability", 1)


def _by_trait(fit: FitCurves, measure: Callable[[Floats], Floats], name: str, top: float | None = None) -> Figure:
    traits = list(map(parameter_name, fit.traits))
    if len(traits) == 2:
        values = measure(_plane(fit)).T
        return _maps(fit, [f"Of {trait}" for trait in traits], list(values), name, top or values.max(), 2)
    figure, grid = panels(traits if len(traits) > 1 else [""], shape=0.75, sharey=True)
    for trait, axes in enumerate(grid):
        theta = _along(fit, trait)
        axes.plot(theta[trait], measure(theta)[:, trait], color=COLOURS[0])
        axes.set_xlim(theta[trait, 0], theta[trait, -1])
    grid[0].set_ylim(0, top)
    label_axes(figure, traits[0] if len(traits) == 1 else "Trait value, with the other traits at their means", name)
    return figure


def _maps(fit: FitCurves, titles: list[str], surfaces: Sequence[Floats], name: str, top: float, columns: int) -> Figure:
    figure, grid = panels(titles, columns, shape=0.9, sharex=True, sharey=True)
    x, y = _axes(fit, 41)
    levels = MaxNLocator(10).tick_values(0, top)
    label_axes(figure, *map(parameter_name, fit.traits))
    for axes, surface in zip(grid, surfaces, strict=True):
        filled = axes.contourf(x, y, np.clip(surface.reshape(len(y), len(x)), 0, top), levels, cmap="cividis")
    figure.colorbar(filled, ax=grid, label=name, aspect=30)
    return figure


def _axes(fit: FitCurves, points: int) -> Floats:
    mean, covariance = fit.population()
    return mean[:, None] + np.sqrt(np.diag(covariance))[:, None] * np.linspace(-_REACH, _REACH, points)


def _plane(fit: FitCurves) -> Floats:
    return np.reshape(np.meshgrid(*_axes(fit, 41)), (2, -1))


def _along(fit: FitCurves, trait: int) -> Floats:
    return np.where(np.arange(len(fit.traits))[:, None] == trait, _axes(fit, 161), fit.population()[0][:, None])


def _likeliest(table: Floats, count: int) -> list[int]:
    return sorted(np.argsort(-table.max(axis=1))[:count].tolist())


def _item_name(fit: FitCurves, item: int) -> str:
    return "Item " * str(fit.names[item]).isdigit() + str(fit.names[item])


def _category_name(fit: FitCurves, item: int, category: int) -> str:
    """A fit to attempts has the codes of its data, which count from 1."""
    bound_model = fit.estimates.bound_model
    attempts = bound_model.items[item].format.counts_attempts and bound_model.model.format.counts_attempts
    return f"Response {category + 1}" if attempts else f"Category {category}"


FIT_FIGURES = {"curves": curves, "information": information, "reliability": reliability}
