"""A fit's tests of DIF as tables to read."""

from collections.abc import Iterator
from itertools import compress

import numpy as np

from simstudy.api.dif_table import TESTS
from simstudy.api.fit_results import FitResults
from simstudy.diagnose.dif.by_model import anchors_of
from simstudy.diagnose.dif.statistics import BY_MODEL
from simstudy.errors import listing
from simstudy.report.terminal import cell_text, text_table

ON_SUMMED_SCORES = (
    "Tests on summed scores flag too many items if the groups differ much in the trait, above all with few anchors."
)


def dif_sections(fitted: FitResults) -> Iterator[str]:
    """Yield a table for each test, with a row for each item that it tested, and then why any test is missing."""
    found, names, anchors = fitted.dif_tests, fitted.data.item_names, _named_anchors(fitted)
    for test, columns in found.columns.items():
        is_tested, digits = ~np.isnan(columns[test]), {test: 2, f"{test}_df": 0}
        cells = [[cell_text(value, digits.get(name, 3)) for value in columns[name][is_tested]] for name in columns]
        rows = list(zip(compress(names, is_tested), *cells, strict=True))
        lines = [_title(fitted, test), text_table(["item", *(_heading(name, test) for name in columns)], rows, 1)]
        if untested := [name for name in compress(names, ~is_tested) if name not in anchors]:
            lines.append(f"These data allow no test of {listing(untested, 'or')}.")
        yield "\n".join(lines)
    if set(found.columns) - set(BY_MODEL):
        yield ON_SUMMED_SCORES
    if found.reasons:
        yield "\n".join(f"No test of DIF by {TESTS[test].title}: {reason}." for test, reason in found.reasons.items())


def _title(fitted: FitResults, test: str) -> str:
    choices, anchors = fitted.dif_choices, _named_anchors(fitted)
    against = f"the anchors {listing(anchors, most=6)}" if anchors else "all other items"
    if choices.purify:
        against = "the items that show no DIF"
    elif test in BY_MODEL and not anchors and not anchors_of(fitted.estimates.parameters).any():
        against = "no anchors"
    tested = f" in {listing(choices.parameter)}" if choices.parameter else ""
    return f"DIF{tested} by {TESTS[test].title}, against {against}:"


def _heading(name: str, test: str) -> str:
    return "X2" if name == test else name.removeprefix(f"{test}_").removeprefix("dif_").replace("_", " ")


def _named_anchors(fitted: FitResults) -> list[str]:
    estimates = fitted.result.estimates
    if estimates is None or (anchors := anchors_of(estimates.parameters)).all():
        return []
    return [fitted.data.item_names[item] for item in np.flatnonzero(anchors)]
