"""Scores of one trait at a peak of a weighted likelihood: Warm's WLE, ML and MAP."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from simstudy.arrays import MISSING, Bools, Floats
from simstudy.compiled.lanes import aligned_empty
from simstudy.model.bound import BoundModel
from simstudy.score.modes import SCORE_BOUND, by_differences, modal_scores
from simstudy.score.scores import Scores
from simstudy.score.tabulated import TabulatedItems
from simstudy.score.tabulated_kernels import MARGIN, highest_peaks, interpolate, sum_responses
from simstudy.sparse import SparseResponses, Stored, as_matrix, categories_of

USUAL_CELLS = 56
LOGITS_A_CELL = 0.6
"""Of the steepest item. Interpolation then moves a score by less than 1e-5."""
LOGITS_A_CELL_FOR_CURVATURE = 0.3
"""Where the standard error comes from the slope of the interpolated gradient."""
QUICK_CATEGORIES = 10_000
"""Of all items together. With more, it is quicker to evaluate only the chosen ones."""
NO_INFORMATION = 1e-14
"""Below this, the derivatives of the curves are lost in rounding, so Warm's term fades out."""
PERSONS_AT_ONCE = 2048


def wle_scores(bound_model: BoundModel, values: Floats, responses: Stored) -> Scores:
    """Return Warm's (1989) weighted likelihood estimates, with the standard error 1 / sqrt(I).

    They solve S + J / (2 I) = 0, where S is the gradient of the person's log-likelihood, and I = sum P'^2 / P and
    J = sum P' P'' / P run over the categories of the items that they answered. Of several roots, the one at the highest
    peak is taken. Under the 3PL this is not the mode of likelihood * sqrt(I), which some programs call the WLE.

    >>> from simstudy.model import MODELS
    >>> from simstudy.model.bound import bind
    >>> model = MODELS["2pl"]()
    >>> one_item = bind(model, (model.item(),))
    >>> wle_scores(one_item, np.array([1.0, 0.0]), np.array([[0], [1]], np.int32)).estimate.ravel().round(4)
    array([-1.0986,  1.0986])
    """
    items = _tabulated(bound_model, values, LOGITS_A_CELL)
    return _joined([peak_scores(items, *piece) for piece in _gradients(items, responses, "wle")])


def ml_or_map_scores(bound_model: BoundModel, values: Floats, responses: Stored, start: Floats, kind: str) -> Scores:
    """Return what `modal_scores` finds from the `start`, by the search of the WLE wherever there is one clear peak."""

    def by_newton(persons: Bools | slice) -> Scores:
        derivatives = by_differences(bound_model, values, as_matrix(responses[persons]))
        return modal_scores(bound_model.moments(values), derivatives, start[persons], kind)

    if bound_model.trait_count > 1 or sum(item.categories for item in bound_model.items) > QUICK_CATEGORIES:
        return by_newton(slice(None))
    items, pieces, peaks = _tabulated(bound_model, values, LOGITS_A_CELL_FOR_CURVATURE), [], []
    for gradients, _ in _gradients(items, responses, kind):
        pieces.append(peak_scores(items, gradients))
        rising = gradients[:, MARGIN : MARGIN + items.cells + 1] > 0
        peaks.append(np.count_nonzero(rising[:, :-1] > rising[:, 1:], axis=1) + ~rising[:, 0] + rising[:, -1])
    scores = _joined(pieces)
    inside = np.abs(scores.estimate[:, 0] - items.centre) < SCORE_BOUND - 1e-9
    if (unclear := (np.concatenate(peaks) > 1) | (inside & ~(scores.se[:, 0] < SCORE_BOUND))).any():
        for of_all, of_these in zip(scores, by_newton(unclear), strict=True):
            of_all[unclear] = of_these
    return scores


def _tabulated(bound_model: BoundModel, values: Floats, logits_a_cell: float) -> TabulatedItems:
    items = TabulatedItems(bound_model, values, bound_model.moments(values).mean[0], SCORE_BOUND, USUAL_CELLS)
    return items.finer(logits_a_cell / items.steepness)


def _gradients(items: TabulatedItems, responses: Stored, kind: str) -> Iterator[tuple[Floats, Floats | None]]:
    """Yield what `peak_scores` takes, for some persons at a time."""
    # With the gradients of category 0 summed beforehand, only the other responses cost work.
    of_lowest, beyond_lowest = items.gradients[items.first_rows], aligned_empty(items.gradients.shape)
    np.subtract(items.gradients, of_lowest[items.item_of_row], out=beyond_lowest)
    for first in range(0, len(responses), PERSONS_AT_ONCE):
        theirs = responses[first : first + PERSONS_AT_ONCE]
        over_items, information = _summer_over_items(theirs), None
        offsets = over_items(of_lowest)
        if kind == "wle":
            information = over_items(items.information)
            offsets += warm_gradient(information, over_items(items.warm_terms))
        elif kind == "map":
            offsets += prior_gradient(items)
        first_rows = items.first_rows[theirs.items] if isinstance(theirs, SparseResponses) else items.first_rows[None]
        gradients = aligned_empty((len(theirs), len(items.nodes)))
        sum_responses(categories_of(theirs), first_rows, beyond_lowest, offsets, gradients)
        yield gradients, information


def _summer_over_items(responses: Stored) -> Callable[[Floats], Floats]:
    """Return a function that adds up a table's rows of the items that each person answered.

    If all answered every item, they share one row of sums.
    """
    if not isinstance(responses, SparseResponses):
        given = np.ones((1, responses.shape[1])) if responses.min() != MISSING else 1.0 * (responses != MISSING)
        return partial(np.matmul, given)
    # An answer counts as category 1 of an item whose rows begin just before its own.
    answered, rows_before = (responses.categories != MISSING).astype(np.int32), responses.items.astype(np.int64) - 1

    def summed(table: Floats) -> Floats:
        sums = aligned_empty((len(responses), table.shape[1]))
        sum_responses(answered, rows_before, np.ascontiguousarray(table), np.zeros((1, table.shape[1])), sums)
        return sums

    return summed


def _joined(pieces: list[Scores]) -> Scores:
    return Scores(*map(np.concatenate, zip(*pieces, strict=True)))


def prior_gradient(items: TabulatedItems) -> Floats:
    """Return the gradient of the normal population's log density at each node."""
    mean, sd, _ = items.bound_model.moments(items.values)
    return (mean - items.nodes) / sd**2


def warm_gradient(information: Floats, warm_terms: Floats) -> Floats:
    """Return J / (2 I), the gradient of the logarithm of Warm's weight."""
    return warm_terms / (2 * information + NO_INFORMATION)


def peak_scores(items: TabulatedItems, gradients: Floats, information: Floats | None = None) -> Scores:
    """Return the peaks of the log weighted likelihoods that have these `gradients`, shaped (persons, nodes).

    The standard error comes from the `information`, with a row for each person or one for all, or else from the
    curvature. A peak at an end of the grid is a runaway, and so is the centre, where a flat likelihood is scored.
    """
    positions, slopes = highest_peaks(gradients)
    theta = items.trait_at(positions)
    # A gradient that rounds to 0 at the last node looks like a peak there.
    runaway = ~(slopes < 0) | (theta > items.centre + items.reach - 1e-9)
    precision = -slopes / items.spacing
    if information is not None:
        rows = np.arange(len(gradients)) % len(information)
        precision = interpolate(information, rows[:, None], positions)[:, 0]
    theta[np.flatnonzero(runaway)[~gradients[runaway].any(axis=1)]] = items.centre
    se = np.where(runaway | (precision <= 0), np.nan, precision) ** -0.5
    return Scores(theta[:, None], se[:, None], runaway[:, None])
