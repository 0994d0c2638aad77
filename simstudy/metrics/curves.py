"""The true response curves as one fit sees them, and the points at which curves are compared."""

from functools import lru_cache

import numpy as np

from simstudy.arrays import Floats
from simstudy.metrics.truth import Truth
from simstudy.model.scoring import Coding
from simstudy.streams import sobol_normals

MANY_TRAIT_POINTS = 512


@lru_cache(maxsize=16)
def nodes_and_weights(points: int, reach: float, density: str, traits: int) -> tuple[Floats, Floats]:
    """Return nodes shaped (traits, nodes) within +- reach, and their weights under a `normal` or `uniform` density."""
    if traits > 2:  # A full grid would be too large.
        from scipy.special import ndtr

        nodes = sobol_normals(traits, MANY_TRAIT_POINTS).T
        nodes = nodes if density == "normal" else reach * (2 * ndtr(nodes) - 1)
        return nodes, np.full(MANY_TRAIT_POINTS, 1 / MANY_TRAIT_POINTS)
    axis = np.linspace(-reach, reach, points)
    nodes = np.stack(np.meshgrid(*[axis] * traits, indexing="ij")).reshape(traits, -1)
    weights = np.exp(-0.5 * (nodes**2).sum(axis=0)) if density == "normal" else np.ones(nodes.shape[1])
    return nodes, weights / weights.sum()


def true_curves(truth: Truth, coding: Coding, theta: Floats, group: int = 0) -> list[Floats]:
    """Return each item's true table after the fit's scoring, at traits on the scale that they were generated on."""
    sample = truth.sample
    tables = sample.bound_model.item_tables(sample.group_values[group], theta)
    if sample.spread:
        tables = sample.spread.curves(tables)
    if coding.changes_data:
        tables = [merging @ table for merging, table in zip(coding.mergings, tables, strict=True)]
    return tables
