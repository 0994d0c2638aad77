"""Summed scores: their distribution, and the trait scores that use only them."""

from typing import NamedTuple

import numpy as np

from simstudy.arrays import MISSING, Bools, Floats, Ints, Responses, answer_patterns
from simstudy.compiled.lanes import LANES, aligned_empty
from simstudy.model.bound import BoundModel
from simstudy.model.items import Item
from simstudy.score.scores import Scores
from simstudy.score.sum_score_kernels import fill_chances_of_sums, integrate_given_sums
from simstudy.traits.grid import Quadrature


class Kinds(NamedTuple):
    """Persons who answered the same items with the same sum are of one kind. Kinds go by pattern, and then by sum."""

    patterns: Bools
    """The distinct sets of answered items."""
    starts: Ints
    """Each pattern's first kind, and then the number of kinds."""
    pattern: Ints
    total: Ints
    of_persons: Ints


def kinds_of(given: Bools, totals: Ints) -> Kinds:
    patterns, pattern = answer_patterns(given)
    _, examples, kind = np.unique(pattern * (totals.max() + 1) + totals, return_index=True, return_inverse=True)
    starts = np.searchsorted(pattern[examples], np.arange(len(patterns) + 1))
    return Kinds(patterns, starts, pattern[examples], totals[examples], kind)


def category_scores(item: Item) -> Ints:
    """Return what each category adds to a summed score: 0, 1, ... in the order of their credit."""
    return np.unique(item.credit(), return_inverse=True)[1]


def chances_of_sums(bound_model: BoundModel, values: Floats, theta: Floats) -> Floats:
    """Return P(sum over all items | theta), shaped (sums, points), for `theta` shaped (traits, points)."""
    tables, tops = _score_tables(bound_model, values, theta)
    chances = aligned_empty((tops.sum() + 1, tables.shape[2]))
    fill_chances_of_sums(tables, tops, np.arange(len(tops)), 0, len(chances) - 1, chances)
    return chances[:, : theta.shape[1]]


def sum_eap_scores(bound_model: BoundModel, values: Floats, responses: Responses, quadrature: Quadrature) -> Scores:
    """Return the mean and SD of the traits given the sum over the items that a person answered.

    E(theta | s) = sum_q theta_q w_q P(s | theta_q) / sum_q w_q P(s | theta_q) (Thissen, Pommerich, Billeaud and
    Williams, 1995). Persons with the same items and the same sum get the same score.
    """
    nodes, weights = quadrature
    totals = np.zeros(len(responses), np.int64)
    for item, column in zip(bound_model.items, responses.T, strict=True):
        totals += np.append(category_scores(item), 0)[column]  # MISSING takes the last entry.
    kinds, rows = kinds_of(responses != MISSING, totals), np.vstack([weights, weights * nodes, weights * nodes**2])
    tables, tops = _score_tables(bound_model, values, nodes)
    integrals = integrate_given_sums(tables, tops, kinds.patterns, kinds.starts, kinds.total, rows)[kinds.of_persons]
    mean, squares = np.split(integrals[:, 1:] / integrals[:, :1], 2, axis=1)
    return Scores(mean, np.sqrt(np.maximum(squares - mean**2, 0.0)), np.zeros(mean.shape, bool))


def _score_tables(bound_model: BoundModel, values: Floats, theta: Floats) -> tuple[Floats, Ints]:
    """Return P(score | theta), shaped (items, scores, points) with zeros to fill it, and each item's highest score."""
    scores, points = [category_scores(item) for item in bound_model.items], theta.shape[1]
    tops = np.array([of_item.max() for of_item in scores])
    tables = aligned_empty((len(scores), tops.max() + 1, points + -points % LANES))
    tables[..., points:] = 0.0
    for table, of_item, by_category in zip(tables, scores, bound_model.item_tables(values, theta), strict=True):
        table[:, :points] = (np.arange(len(table))[:, None] == of_item) @ by_category
    return tables, tops
