"""What all figures share: a journal's page width, and marks that differ in shape as well as in colour."""

import math
import sys
import textwrap
import warnings
from collections.abc import Callable, Iterable, Sequence
from functools import wraps
from pathlib import Path
from typing import IO, Any, ParamSpec, TypeVar

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from simstudy.errors import InputError
from simstudy.report.fonts import add_fallbacks
from simstudy.runs.store.atomic import replacing

FORMATS = ("pdf", "svg", "png")
WIDTH = 7.0
MOST_PANELS = 48
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#000000", "#CC79A7", "#E69F00", "#56B4E9", "#777777")
"""Okabe and Ito's palette for colour-blind readers, with grey in place of the yellow that print loses."""
GUIDE: dict[str, Any] = {"color": "0.55", "linewidth": 0.6, "zorder": 0}
_MARKERS = "os^DvPX<>"
_DASHES = ("-", "--", "-.", ":", (0, (6, 1.5, 1, 1.5, 1, 1.5)), (0, (7, 2)), (0, (2, 1)))
_STYLE: Any = {
    "font.size": 8,
    "axes.titlesize": 8.5,
    "axes.linewidth": 0.6,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.formatter.useoffset": False,
    "figure.labelsize": 8.5,
    "legend.frameon": False,
    "legend.handlelength": 3,
    "lines.linewidth": 1.1,
    "lines.markersize": 3.5,
    "text.usetex": False,
    "text.parse_math": True,
    "pdf.fonttype": 42,  # Publishers refuse Type 3 fonts.
    "savefig.dpi": 300,
    "svg.hashsalt": "simstudy",
}

Arguments = ParamSpec("Arguments")
Drawn = TypeVar("Drawn")


def styled(draw: Callable[Arguments, Drawn]) -> Callable[Arguments, Drawn]:
    """Apply the house style, leaving the caller's own Matplotlib settings alone."""

    @wraps(draw)
    def within_style(*arguments: Arguments.args, **settings: Arguments.kwargs) -> Drawn:
        with matplotlib.rc_context(_STYLE):
            return draw(*arguments, **settings)

    return within_style


class _StyledFigure(Figure):
    """Ticks and fonts are settled only when a figure is saved, which may be outside `styled`."""

    _lacking = ""

    @styled
    def savefig(self, *arguments: Any, **settings: Any) -> None:
        super().savefig(*arguments, **settings)

    def draw(self, renderer: Any) -> None:
        lacking, told = add_fallbacks(self), self._lacking
        self._lacking = lacking
        if lacking and lacking != told:
            advice = "Install a font that has them, or change the labels."
            print(f"warning: a figure shows boxes for {lacking}, which no font here has. {advice}", file=sys.stderr)
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph .* missing from|Matplotlib currently does not support")
            super().draw(renderer)


def literal(text: object, width: int = 0) -> str:
    """Keep Matplotlib from reading $...$ as a formula, and wrap to `width` characters."""
    return (textwrap.fill(str(text), width) if width else str(text)).replace("$", r"\$")


def line_style(number: int, marked: bool = True) -> dict[str, Any]:
    style = {"color": COLOURS[number % len(COLOURS)], "linestyle": _DASHES[number % len(_DASHES)]}
    return style | ({"marker": _MARKERS[number % len(_MARKERS)]} if marked else {})


def panels(titles: Sequence[str], columns: int = 0, shape: float = 0.85, **shared: Any) -> tuple[Figure, list[Axes]]:
    """Return a figure with a titled panel for each title. `shape` is a panel's height over its width."""
    if len(titles) > MOST_PANELS:
        raise InputError(f"the figure would have {len(titles):,} panels, but {MOST_PANELS} is the most. Choose fewer.")
    columns = columns or (len(titles) if len(titles) <= 3 else 2 if len(titles) == 4 else 3 if len(titles) <= 9 else 4)
    rows, width = math.ceil(len(titles) / columns), WIDTH if columns > 1 else 4.6
    height = rows * min(shape * width / columns, 2.8) + 0.6
    figure = _StyledFigure((width, height), layout="constrained")
    grid = list(figure.subplots(rows, columns, squeeze=False, **shared).flat)
    for place, axes in enumerate(grid):
        if place < len(titles):
            axes.set_title(literal(titles[place], int(15 * width / columns)))
        else:
            grid[place - columns].tick_params(labelbottom=True)
            axes.remove()
    return figure, grid[: len(titles)]


def plots(figure: Figure) -> list[Axes]:
    """Return the panels, without any colour bar or key."""
    return [axes for axes in figure.axes if axes.get_subplotspec() and axes.axison]


def label_axes(figure: Figure, x: str, y: str) -> None:
    """An empty label leaves the present one."""
    grid = plots(figure)
    lowest = {place.colspan.start: axes for axes in grid if (place := axes.get_subplotspec())}
    for axes in lowest.values() if x else ():
        axes.set_xlabel(literal(x, int(15 * figure.get_figwidth() / len(lowest))))
    if y and len(grid) == 1:
        grid[0].set_ylabel(literal(y, 40))
    elif y:
        for axes in grid:
            axes.set_ylabel("")
        figure.supylabel(literal(y, int(14 * figure.get_figheight())))


def add_note(figure: Figure, text: str) -> None:
    """Write below the panels what they show, so that the figure can be read away from its page."""
    wrapped = literal(text, int(17.5 * figure.get_figwidth()))
    figure.set_figheight(figure.get_figheight() + 0.13 * (wrapped.count("\n") + 1.5))
    figure.supxlabel(wrapped, x=0.01, ha="left", fontsize=7, color="0.2")


def add_legend(figure: Figure, handles: Iterable[Any], labels: Iterable[str]) -> None:
    # A legend may skip a label that starts with an underscore.
    texts = [literal(label, 50) for label in labels]
    texts = ["\N{ZERO WIDTH SPACE}" + text if text.startswith("_") else text for text in texts]
    fitting = max(1, int(15 * figure.get_figwidth()) // (min(50, max(map(len, texts))) + 10))
    rows = math.ceil(len(texts) / fitting)
    figure.set_figheight(figure.get_figheight() + 0.18 * rows)
    figure.legend(list(handles), texts, loc="outside upper center", ncols=math.ceil(len(texts) / rows))


def write_figure(figure: Figure, target: IO[bytes] | Path, kind: str) -> None:
    """Dates are left out, so that the same results give the same file."""
    metadata = {"pdf": {"CreationDate": None}, "svg": {"Date": None}}.get(kind)
    figure.savefig(target, format=kind, metadata=metadata)


def save_figure(figure: Figure, path: Path) -> None:
    kind = path.suffix.lower().removeprefix(".")
    if kind not in FORMATS:
        raise InputError(f"{path} is not a figure's name. End it in .pdf, .svg or .png.")
    with replacing(path) as temporary:
        write_figure(figure, temporary, kind)
