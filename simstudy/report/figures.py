"""Draw a figure of a study by its kind."""

from simstudy.aggregate.study_findings import StudyFindings
from simstudy.report.canvas import styled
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
    return KINDS[spec.kind](findings, spec)
