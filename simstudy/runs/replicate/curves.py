"""How far a fit's response curves lie from the true ones."""

from collections import defaultdict

import numpy as np

from simstudy.arrays import Floats
from simstudy.metrics.rise import RiseGrid, nodes_and_weights, rise
from simstudy.model.bound import BoundModel
from simstudy.model.items import Item
from simstudy.model.scoring import Coding
from simstudy.runs.replicate.align import Truth

MOST_FLOATS = 2_000_000


def curve_errors(
    truth: Truth, bound_model: BoundModel, values: Floats, coding: Coding, grid: RiseGrid
) -> list[Floats] | None:
    """Return the RISE of each category of each item, after the fit's scoring, or None if it has other traits."""
    sample, names = truth.sample, list(truth.traits)
    if not set(bound_model.model.traits) <= set(names):
        return None
    nodes, weights = nodes_and_weights(grid, len(names))
    true_nodes = truth.mean[:, None] + truth.sd[:, None] * nodes
    rows = [names.index(trait) for trait in bound_model.model.traits]
    own_nodes = np.where(bound_model.distribution.movable[:, None], nodes[rows], true_nodes[rows])
    step = max(8, MOST_FLOATS // sum(item.categories for item in sample.data.items))
    squares = np.zeros(sum(item.categories for item in bound_model.items))
    for at in (slice(first, first + step) for first in range(0, len(weights), step)):
        true = true_curves(truth, coding, true_nodes[:, at])
        squares += (
            rise(np.concatenate(bound_model.item_tables(values, own_nodes[:, at])), np.concatenate(true), weights[at])
            ** 2
        )
    errors, ends = np.sqrt(squares), np.cumsum([item.categories for item in bound_model.items]).tolist()
    return [errors[end - item.categories : end] for item, end in zip(bound_model.items, ends, strict=True)]


def true_curves(truth: Truth, coding: Coding, theta: Floats) -> list[Floats]:
    """Return each item's true table after the fit's scoring, at traits on the scale that they were generated on."""
    sample = truth.sample
    tables = sample.bound_model.item_tables(sample.values, theta)
    if sample.spread:
        tables = sample.spread.curves(tables)
    if coding.changes_data:
        tables = [merging @ table for merging, table in zip(coding.mergings, tables, strict=True)]
    return tables


def by_category_type(errors: list[Floats], items: tuple[Item, ...]) -> dict[str, Floats]:
    """Return each item's mean over its categories of each type, and NaN where it has none."""
    means: dict[str, Floats] = defaultdict(lambda: np.full(len(items), np.nan))
    for number, (own, item) in enumerate(zip(errors, items, strict=True)):
        types = np.array(item.format.category_types(item))
        for name in dict.fromkeys(types.tolist()):
            means[name][number] = own[types == name].mean()
    return means
