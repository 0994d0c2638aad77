"""The figures of one fit, by name or as files."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any

from simstudy.api.fit_results import FitResults
from simstudy.errors import InputError
from simstudy.fields import Field
from simstudy.report.canvas import save_figure
from simstudy.report.fit_figures import FIT_FIGURES, ITEMS_IN_A_FIGURE
from simstudy.traits.shaped import Shaped

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def save_fit_figures(fitted: FitResults, folder: Path) -> None:
    """Write each figure of a fit as a PDF, with the curves of a few items in each file.

    An adaptive test gets no curves, since its bank is long and was given.
    """
    names, traits = fitted.data.item_names, len(fitted.settings.model.traits)
    for name in ("information", "reliability"):
        save_figure(fit_figure(fitted, name, {}), folder / f"{name}.pdf")
    if isinstance(fitted.estimates.bound_model.distribution, Shaped):
        save_figure(fit_figure(fitted, "density", {}), folder / "density.pdf")
    if not fitted.result.administered and (step := ITEMS_IN_A_FIGURE.get(traits)):
        for page, first in enumerate(range(0, len(names), step), 1):
            curves = fit_figure(fitted, "curves", {"items": names[first : first + step]})
            save_figure(curves, folder / f"curves-{page}.pdf")


def fit_figure(fitted: FitResults, name: str, settings: dict[str, Any]) -> Figure:
    drawer = FIT_FIGURES[Field.of(name, "the name").choice(FIT_FIGURES)]
    given, names = Field.of(settings, "figure").mapping(["items"]), fitted.data.item_names
    if fitted.result.estimates is None:
        raise InputError(f"the fit has no response curves to draw. {fitted.message}".strip())
    items = [_item_number(entry, names) for entry in given["items"].entries()] if given else None
    return drawer(fitted.curves(), items)


def _item_number(entry: Field, names: tuple[str, ...]) -> int:
    """An item is given by its name, or by its place from 1."""
    if entry.text() not in names and isinstance(entry.plain(), int):
        return entry.integer(1, len(names)) - 1
    return names.index(entry.text() if entry.text() in names else entry.choice(names))
