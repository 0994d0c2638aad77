"""S-X2: item fit within groups of equal summed score (Orlando and Thissen, 2000; Kang and Chen, 2008)."""

from collections.abc import Callable
from typing import Any

import numpy as np

from simstudy.arrays import MISSING, Floats
from simstudy.diagnose.evidence import Evidence, Undefined, chi_square_p
from simstudy.model.items import FORCED_CHOICES, credit

SMALLEST_EXPECTED = 1.0


def s_x2(evidence: Evidence) -> dict[str, Floats]:
    items, weights = evidence.form.items, evidence.rule[1]
    responses = evidence.responses[(evidence.responses != MISSING).all(axis=1)]
    if any(item.kind in FORCED_CHOICES or (item.kind == "nominal" and not item.key) for item in items):
        raise Undefined("these items have no summed score")
    if not len(responses):
        raise Undefined("nobody has answered every item")
    levels = [np.unique(credit(item), return_inverse=True)[1] for item in items]
    tables = [
        (np.arange(own.max() + 1)[:, None] == own) @ table for own, table in zip(levels, evidence.tables, strict=True)
    ]
    scores = np.column_stack([own[column] for own, column in zip(levels, responses.T, strict=True)])
    totals, found = scores.sum(axis=1), []
    for table, others, own in zip(tables, _without_each(tables, np.ones((1, len(weights)))), scores.T, strict=True):
        joint, observed = np.zeros((2, len(others) + len(table) - 1, len(table)))
        for level, chances in enumerate(table):
            joint[level : level + len(others), level] = others @ (chances * weights)
        np.add.at(observed, (totals, own), 1)
        expected = joint * observed.sum(axis=1, keepdims=True) / (joint.sum(axis=1, keepdims=True) + 1e-300)
        found.append(_pearson(observed[1:-1], expected[1:-1]))
    statistic, cells = np.transpose(found)
    df = cells - evidence.item_parameters
    return {"s_x2": statistic, "s_x2_df": df, "s_x2_p": chi_square_p(statistic, df)}


def _without_each(tables: list[Floats], outside: Floats) -> list[Floats]:
    """Return for each item the distribution at each node of the others' sum. Halving shares most of the work."""
    if len(tables) == 1:
        return [outside]
    first, second = tables[: len(tables) // 2], tables[len(tables) // 2 :]
    return _without_each(first, _added(outside, second)) + _without_each(second, _added(outside, first))


def _added(sums: Floats, tables: list[Floats]) -> Floats:
    for table in tables:
        longer = np.zeros((len(sums) + len(table) - 1, sums.shape[1]))
        for level, chances in enumerate(table):
            longer[level : level + len(sums)] += sums * chances
        sums = longer
    return sums


def _pearson(observed: Floats, expected: Floats) -> tuple[float, int]:
    """Pool neighbouring groups until two cells of each are large enough, then the sparse cells within a group."""
    statistic, free = 0.0, 0
    starts = _pools(expected, lambda pooled: np.sort(pooled)[-2] >= SMALLEST_EXPECTED)
    for seen, due in zip(*(np.add.reduceat(each, starts) for each in (observed, expected)), strict=True):
        cells = _pools(due, lambda pooled: pooled >= SMALLEST_EXPECTED)
        seen, due = np.add.reduceat(seen, cells), np.add.reduceat(due, cells)
        statistic, free = statistic + ((seen - due) ** 2 / (due + 1e-300)).sum(), free + len(cells) - 1
    return statistic, free


def _pools(expected: Floats, is_enough: Callable[[Floats], Any]) -> list[int]:
    """Return where each pool starts. What is left at the end joins the last."""
    starts, start, pooled = [], 0, 0 * expected[0]
    for position, entry in enumerate(expected):
        pooled = pooled + entry
        if is_enough(pooled):
            starts.append(start)
            start, pooled = position + 1, 0 * pooled
    return starts or [0]
