"""How well the responses agree with each person's score: lz, lz* and the mean squares infit and outfit."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from simstudy.arrays import MISSING, Bools, Floats, Ints
from simstudy.diagnose.context import FitContext, Found, Undefined
from simstudy.model.bound import TABLE_FLOATS, Part
from simstudy.score.sum_scores import category_scores
from simstudy.score.tabulated import curves_and_derivatives
from simstudy.score.weighted import wle_scores

AT_SCORES = ("lz", "lz_p", "lz_star", "lz_star_p", "infit", "outfit", "infit_person", "outfit_person")
FEWEST_RESPONSES = 5
"""For a p-value."""
SMALLEST_VARIANCE = 1e-9


class Piece(NamedTuple):
    """Some persons' responses to the items of one part, beside the curves at their scores."""

    part: Part
    persons: Ints
    categories: Ints
    """Shaped (items, 1, persons), with 0 for a missing response."""
    given: Bools
    """Shaped (items, persons)."""
    probabilities: Floats
    """Shaped (items, categories, persons), and 0 for an item that the person did not answer."""
    logs: Floats
    gradients: Floats
    """The logarithms of the curves, and their derivatives in the trait."""

    def expected(self, by_category: Floats) -> Floats:
        return (self.probabilities * by_category).sum(axis=1)

    def observed(self, by_category: Floats) -> Floats:
        return np.take_along_axis(by_category, self.categories, axis=1)[:, 0] * self.given


def likelihood_statistics(context: FitContext) -> Found:
    """Return lz (Drasgow, Levine and Williams, 1985), lz* (Snijders, 2001; Sinharay, 2016) and their p-values.

    With weights w = log P less its expectation, lz = sum w(x) / sqrt(sum var w), over the items that were answered.
    A score follows its responses, so lz varies too little. lz* has the weights w - c s instead, where s = P' / P and
    c = sum cov(w, s) / sum var s. Low values mean misfit. lz is referred to the normal distribution. lz* is referred to
    one with its own skewness, since the normal would reject 1.5 to 3 times too often at the level 0.01.
    """
    from scipy.special import ndtr

    sums = np.zeros((9, len(context.responses)))
    for piece in _pieces(context):
        w, s = piece.logs - piece.expected(piece.logs)[:, None], piece.gradients
        moments = (w * w, w * s, s * s, w * w * w, w * w * s, w * s * s, s * s * s)
        sums[:, piece.persons] += np.sum([piece.observed(w), piece.observed(s), *map(piece.expected, moments)], axis=1)
    w, s, ww, ws, ss, www, wws, wss, sss = sums
    c = ws / ss
    plain, corrected = (np.where(variance > SMALLEST_VARIANCE, variance, np.nan) for variance in (ww, ww - c * ws))
    lz, lz_star = w / np.sqrt(plain), (w - c * s) / np.sqrt(corrected)
    skewness = (www - 3 * c * wws + 3 * c**2 * wss - c**3 * sss) / corrected**1.5
    testable = np.where((context.responses != MISSING).sum(axis=1) >= FEWEST_RESPONSES, 1.0, np.nan)
    return {
        "lz": lz,
        "lz_star": lz_star,
        "lz_p": ndtr(lz) * testable,
        "lz_star_p": _lower_tail(lz_star, skewness) * testable,
    }


def _lower_tail(z: Floats, skewness: Floats) -> Floats:
    """Return P(Z <= z) for a gamma distribution with mean 0, SD 1 and this skewness (Pearson's type III)."""
    from scipy.special import gammainc, gammaincc

    skewness = np.copysign(np.maximum(np.abs(skewness), 1e-3), skewness)
    shape = 4 / skewness**2
    x = np.maximum(shape + 2 * z / skewness, 0.0)
    return np.where(skewness < 0, gammaincc(shape, x), gammainc(shape, x))


def mean_squares(context: FitContext) -> Found:
    """Return infit = sum (x - E)^2 / sum V and outfit = mean (x - E)^2 / V (Wright and Masters, 1982).

    x is a response's score, and E and V are its mean and variance at the person's score. The sums run over persons
    for an item, and over items for a person.
    """
    items = context.bound_model.items
    if not all(item.format.has_summed_score(item) for item in items):
        raise Undefined("these items have no scores")
    of_items, of_persons = np.zeros((4, len(items))), np.zeros((4, len(context.responses)))
    scores = {part: np.array([*map(category_scores, part.item_set.items)]) for part in context.bound_model.parts}
    for piece in _pieces(context):
        by_category = scores[piece.part][:, :, None].astype(float)
        squares = (by_category - piece.expected(by_category)[:, None]) ** 2
        observed, variance = piece.observed(squares), piece.expected(squares)
        terms = np.array([observed, variance, np.where(piece.given, observed / variance, 0.0), piece.given])
        of_items[:, piece.part.items] += terms.sum(axis=2)
        of_persons[:, piece.persons] += terms.sum(axis=1)
    found: Found = {}
    for suffix, (squares, variances, standardised, responses) in (("", of_items), ("_person", of_persons)):
        found |= {f"infit{suffix}": squares / variances, f"outfit{suffix}": standardised / responses}
    return found


def _pieces(context: FitContext) -> Iterator[Piece]:
    """Persons stand at the fit's `ml`, `map` or `wle` scores, and otherwise at the WLE. A runaway ML is left out."""
    bound_model, data, kind = context.bound_model, context.data, context.method.scores
    if bound_model.trait_count > 1:
        raise Undefined("it needs a model of one trait")
    by_group = context.estimates.parameters.by_group(context.estimates.values)
    for values, rows in zip(by_group, context.fitted_data.members, strict=True):
        members = np.arange(len(data.responses))[rows]
        if kind in ("ml", "map", "wle"):
            theta = context.scores.estimate[rows, 0]
        else:
            theta = wle_scores(bound_model, values, data.responses[rows]).estimate[:, 0]
        if kind == "ml":
            finite = ~context.scores.runaway[rows, 0]
            members, theta = members[finite], theta[finite]
        for part in bound_model.parts:
            step = max(16, TABLE_FLOATS // (len(part.items) * part.item_set.categories))
            for first in range(0, len(members), step):
                persons = members[first : first + step]
                responses = data.responses[persons][:, part.items].T
                curves, slopes, _ = curves_and_derivatives(part.item_set, part.of(values), theta[first : first + step])
                given, categories = responses != MISSING, np.maximum(responses, 0)[:, None]
                yield Piece(part, persons, categories, given, curves * given[:, None], np.log(curves), slopes / curves)
