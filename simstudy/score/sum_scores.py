"""Trait scores that use only each person's summed score."""

import numpy as np

from simstudy.arrays import MISSING, Floats, Ints, Responses
from simstudy.model.bound import BoundModel
from simstudy.model.items import Item
from simstudy.score.scores import Scores
from simstudy.score.sum_score_kernels import means_given_sums
from simstudy.traits.grid import Quadrature


def category_scores(item: Item) -> Ints:
    """Return what each category adds to a summed score: 0, 1, ... in the order of their credit."""
    return np.unique(item.credit(), return_inverse=True)[1]


def score_tables(bound_model: BoundModel, values: Floats, theta: Floats) -> list[Floats]:
    """Return each item's P(score | theta), shaped (scores, points), for `theta` shaped (traits, points)."""
    tables = []
    for item, by_category in zip(bound_model.items, bound_model.item_tables(values, theta), strict=True):
        scores = category_scores(item)
        tables.append((np.arange(scores.max() + 1)[:, None] == scores) @ by_category)
    return tables


def sum_eap_scores(bound_model: BoundModel, values: Floats, responses: Responses, quadrature: Quadrature) -> Scores:
    """Return the mean and SD of the traits given the sum over the items that a person answered.

    E(theta | s) = sum_q theta_q w_q P(s | theta_q) / sum_q w_q P(s | theta_q) (Thissen, Pommerich, Billeaud and
    Williams, 1995). Persons with the same items and the same sum get the same score.
    """
    nodes, weights = quadrature
    scores = [category_scores(item) for item in bound_model.items]
    tops = np.array([of_item.max() for of_item in scores])
    tables = np.zeros((len(scores), tops.max() + 1, len(weights)))
    for item, table in enumerate(score_tables(bound_model, values, nodes)):
        tables[item, : len(table)] = table
    given = responses != MISSING
    sums = np.zeros(len(responses), np.int64)
    for of_item, column in zip(scores, responses.T, strict=True):
        sums += np.append(of_item, 0)[column]  # MISSING takes the last entry.
    order = np.lexsort(np.packbits(given, axis=1).T)
    means = means_given_sums(tables, tops, given, sums, order, weights, np.vstack([nodes, nodes**2]))
    mean, squares = np.split(means, 2, axis=1)
    return Scores(mean, np.sqrt(np.maximum(squares - mean**2, 0.0)), np.zeros(mean.shape, bool))
