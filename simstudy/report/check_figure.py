"""Published numbers against those of a run."""

import numpy as np
import pandas as pd
from matplotlib.lines import Line2D

from simstudy.aggregate.verdict import Verdict
from simstudy.arrays import Z_95
from simstudy.errors import InputError
from simstudy.report import wording
from simstudy.report.canvas import COLOURS, GUIDE, MOST_PANELS, add_legend, label_axes, panels, styled
from simstudy.report.metric_figures import Captioned

_MARKS = {
    Verdict.PASS: ("o", COLOURS[0], COLOURS[0]),
    Verdict.INCONCLUSIVE: ("o", COLOURS[0], "white"),
    Verdict.KNOWN: ("s", COLOURS[3], "white"),
    Verdict.DIFFERS: ("X", COLOURS[1], COLOURS[1]),
}


@styled
def published(verdicts: pd.DataFrame) -> Captioned:
    drawn = verdicts[verdicts["difference"].notna()]
    if drawn.empty:
        raise InputError("the check has nothing to draw, since no row has a value on both sides.")
    ends = drawn[["low", "high"]].to_numpy(float)
    nearest = np.nanargmin(np.abs(ends - drawn[["value"]].to_numpy(float)), axis=1)
    drawn = drawn.assign(x=drawn["reference"].fillna(pd.Series(ends[np.arange(len(drawn)), nearest], drawn.index)))
    groups = list(drawn.groupby([_title(row) for _, row in drawn.iterrows()], sort=False))[:MOST_PANELS]
    figure, grid = panels([str(title) for title, _ in groups], shape=1)
    for axes, (_, rows) in zip(grid, groups, strict=True):
        reach = Z_95 * rows["difference_mcse"].fillna(0)
        axes.vlines(rows["x"], rows["value"] - reach, rows["value"] + reach, "0.5", linewidth=0.6, zorder=1)
        for verdict, (marker, edge, face) in _MARKS.items():
            chosen = rows[rows["verdict"] == verdict]
            axes.plot(chosen["x"], chosen["value"], marker, markeredgecolor=edge, markerfacecolor=face, markersize=4)
        limits = min(*axes.get_xlim(), *axes.get_ylim()), max(*axes.get_xlim(), *axes.get_ylim())
        for _, bound in rows[rows["reference"].isna()].iterrows():
            stated = np.nan_to_num(bound["low"], nan=limits[0]), np.nan_to_num(bound["high"], nan=limits[1])
            axes.plot(stated, [bound["value"]] * 2, color="0.5", linewidth=0.6, linestyle=":", zorder=1)
        axes.plot(limits, limits, **GUIDE)
        axes.set(xlim=limits, ylim=limits, box_aspect=1)
        axes.locator_params(nbins=4)
    label_axes(figure, "Published", "Reproduced")
    found = {verdict: marks for verdict, marks in _MARKS.items() if (drawn["verdict"] == verdict).any()}
    handles = [
        Line2D([], [], marker=marker, mec=edge, mfc=face, ls="none", ms=4) for marker, edge, face in found.values()
    ]
    add_legend(figure, handles, map(wording.sentence_case, found))
    caption = "Published against reproduced values. Bars are 95% Monte Carlo intervals of the difference."
    if drawn["reference"].isna().any():
        caption += " A dotted line is a published range, marked at its nearer end."
    return figure, caption


def _title(row: "pd.Series[str]") -> str:
    contrasted = row.get("versus") and row.get("detail") != f"versus={row['versus']}"  # Agreement is no contrast.
    kind = "partial η²" if row.get("anova") else (row.get("contrast") or "difference") if contrasted else ""
    kind = "share of replications" if row["over"] == "replications" else kind
    return ", ".join(filter(None, [wording.label_text("metric", row["metric"]), kind]))
