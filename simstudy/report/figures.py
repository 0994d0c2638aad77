"""Draw a figure of a study by its kind."""

from simstudy.aggregate.study_findings import StudyFindings
from simstudy.report.canvas import add_note, label_axes, plots, styled
from simstudy.report.estimate_figures import recovery, zip_plot
from simstudy.report.metric_figures import Captioned, by_factor, by_theta, nested_loop, selection
from simstudy.spec.presentation import FigureSpec

KINDS = {
    "metric": by_factor,
    "nested-loop": nested_loop,
    "by-theta": by_theta,
    "selection": selection,
    "recovery": recovery,
    "zip": zip_plot,
}


@styled
def draw(findings: StudyFindings, spec: FigureSpec) -> Captioned:
    figure, caption = KINDS[spec.kind](findings, spec)
    label_axes(figure, spec.x_label, spec.y_label)
    for axes in plots(figure):
        if spec.x_limits:
            axes.set_xlim(spec.x_limits)
        if spec.y_limits:
            axes.set_ylim(spec.y_limits)
    if spec.note:
        add_note(figure, caption)
    return figure, caption
