"""Analysis of variance of a metric on the design factors, with one observation for each data set."""

import math
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import combinations
from typing import NamedTuple

import numpy as np
import pandas as pd

from simstudy.aggregate.finding import Finding
from simstudy.aggregate.study_findings import StudyFindings, at_breakdown, group_by, varying
from simstudy.arrays import Floats, Ints, sum_by
from simstudy.spec.presentation import AnovaSpec

INTERACTION = " x "
Design = tuple[tuple[int, ...], ...]
"""Each cell's level of each factor, as numbers."""


class Effect(NamedTuple):
    effect: str
    partial_eta_squared: float
    mcse: float
    sum_of_squares: float
    df: int
    error_df: int
    f_statistic: float
    p_value: float


def anova_frame(findings: StudyFindings, specs: Sequence[AnovaSpec]) -> pd.DataFrame:
    rows = [
        (*labels, *effect)
        for spec in specs
        for labels, cells in group_by(
            at_breakdown(findings.select(spec.query), spec.query.where), findings.identity
        ).items()
        for effect in effects(cells, findings.factors, spec.order)
    ]
    frame = pd.DataFrame(rows, columns=[*findings.identity, *Effect._fields]).drop_duplicates(ignore_index=True)
    return frame.drop(columns=[key for key in findings.identity[3:] if (frame[key] == "").all()])


def effects(cells: Sequence[Finding], factors: Sequence[str], order: int) -> Iterator[Effect]:
    """Yield each term that the design can tell apart, with its Type II sum of squares in the full factorial model.

    Partial eta squared is SS_term / (SS_term + SS_error), where the error is the variation within cells.
    Cells that differ only in their fits share their data sets. The F test does not hold then, and is left blank.
    """
    from scipy.special import fdtrc

    cells = [cell for cell in cells if np.isfinite(cell.by_replication).any()]
    values = [cell.by_replication[np.isfinite(cell.by_replication)] for cell in cells]
    counts = np.array([len(of_cell) for of_cell in values])
    means = np.array([of_cell.mean() for of_cell in values])
    residuals = [of_cell - mean for of_cell, mean in zip(values, means, strict=True)]
    error, error_df = float(sum(of_cell @ of_cell for of_cell in residuals)), int(counts.sum()) - len(cells)
    if error <= 1e-24 * (counts @ means**2):
        return
    cell_of, residual = np.repeat(np.arange(len(cells)), counts), np.concatenate(residuals)
    surplus = residual**2 - (sum_by(cell_of, residual**2) / counts)[cell_of]
    data_set_of = _data_sets(cells)
    is_independent = data_set_of.max() + 1 == len(data_set_of)
    factors = varying(cells, factors)
    codes = [np.unique([str(cell.labels[factor]) for cell in cells], return_inverse=True)[1] for factor in factors]
    design = tuple(zip(*(code.tolist() for code in codes), strict=True))
    for term in (term for size in range(1, order + 1) for term in combinations(range(len(factors)), size)):
        basis = _basis(design, tuple(counts.tolist()), term)
        if df := basis.shape[1]:
            projected = basis @ (basis.T @ (np.sqrt(counts) * (means - means.mean())))
            squares = float(projected @ projected)
            share, statistic = squares / (squares + error), squares / df / (error / error_df)
            statistic = statistic if is_independent else math.nan
            # By the delta method: an observation moves the term's sum of squares, and that of the error.
            influence = (2 * residual * (projected / np.sqrt(counts))[cell_of] - squares / error * surplus) / error
            influence = sum_by(data_set_of, influence)
            mcse = (1 - share) ** 2 * math.sqrt(influence @ influence * counts.sum() / error_df)
            name = INTERACTION.join(factors[position] for position in term)
            yield Effect(name, share, mcse, squares, df, error_df, statistic, float(fdtrc(df, error_df, statistic)))


def _data_sets(cells: Sequence[Finding]) -> Ints:
    """Number the data set of each observation. A cell's `shares` are keyed by the condition that drew its data."""
    numbers: dict[tuple[str, int], int] = {}
    return np.array(
        [
            numbers.setdefault((next(iter(cell.shares)), replication), len(numbers))
            for cell in cells
            for replication in np.flatnonzero(np.isfinite(cell.by_replication)).tolist()
        ]
    )


@lru_cache(maxsize=256)
def _basis(design: Design, counts: tuple[int, ...], term: tuple[int, ...]) -> Floats:
    """Return an orthonormal basis, over the weighted cells, of what a term adds to all terms that do not contain it.

    Those terms span the indicators of the groups that arise when any one of the term's factors is ignored.
    """
    levels, weights = np.array(design), np.array(counts, float)
    first, *others = (_groups(np.delete(levels, factor, axis=1)) for factor in term)

    def beyond_first(groups: Ints) -> Floats:
        # Centring within the first grouping removes its many indicators without a decomposition.
        indicators = np.eye(groups.max() + 1)[groups]
        totals = np.zeros((first.max() + 1, indicators.shape[1]))
        np.add.at(totals, first, weights[:, None] * indicators)
        return np.sqrt(weights)[:, None] * (indicators - (totals / sum_by(first, weights)[:, None])[first])

    of_cell = beyond_first(_groups(levels[:, list(term)]))
    if others:
        earlier = _span(np.hstack([beyond_first(groups) for groups in others]))
        of_cell -= earlier @ (earlier.T @ of_cell)
    return _span(of_cell)


def _groups(levels: Ints) -> Ints:
    return np.unique(levels, axis=0, return_inverse=True)[1].ravel()


def _span(columns: Floats) -> Floats:
    vectors, sizes, _ = np.linalg.svd(columns, full_matrices=False)
    return vectors[:, sizes > 1e-7]
