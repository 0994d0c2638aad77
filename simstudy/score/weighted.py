"""Scores of one trait at the highest peak of a weighted likelihood: Warm's WLE, and ML and MAP in adaptive tests."""

import numpy as np

from simstudy.arrays import MISSING, Floats, Responses
from simstudy.compiled.lanes import aligned_empty
from simstudy.model.bound import BoundModel
from simstudy.score.modes import SCORE_BOUND
from simstudy.score.scores import Scores
from simstudy.score.tabulated import TabulatedItems
from simstudy.score.tabulated_kernels import highest_peaks, interpolate, sum_responses

USUAL_CELLS = 56
LOGITS_A_CELL = 0.6
"""Of the steepest item. Interpolation then moves a score by less than 1e-5."""
NO_INFORMATION = 1e-14
"""Below this, the derivatives of the curves are lost in rounding, so Warm's term fades out."""
PERSONS_AT_ONCE = 2048


def wle_scores(bound_model: BoundModel, values: Floats, responses: Responses) -> Scores:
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
    items = TabulatedItems(bound_model, values, bound_model.moments(values).mean[0], SCORE_BOUND, USUAL_CELLS)
    items = items.finer(LOGITS_A_CELL / items.steepness)
    # With the gradients of category 0 summed beforehand, only the other responses cost work.
    of_lowest, beyond_lowest = items.gradients[items.first_rows], aligned_empty(items.gradients.shape)
    np.subtract(items.gradients, of_lowest[items.item_of_row], out=beyond_lowest)
    pieces = []
    for first in range(0, len(responses), PERSONS_AT_ONCE):
        theirs = responses[first : first + PERSONS_AT_ONCE]
        # Persons who answered every item share one row of I and of J.
        given = np.ones((1, theirs.shape[1])) if theirs.min() != MISSING else 1.0 * (theirs != MISSING)
        information = given @ items.information
        offsets = given @ of_lowest + warm_gradient(information, given @ items.warm_terms)
        gradients = aligned_empty((len(theirs), len(items.nodes)))
        sum_responses(theirs, items.first_rows, beyond_lowest, offsets, gradients)
        pieces.append(peak_scores(items, gradients, information))
    return Scores(*map(np.concatenate, zip(*pieces, strict=True)))


def warm_gradient(information: Floats, warm_terms: Floats) -> Floats:
    """Return J / (2 I), the gradient of the logarithm of Warm's weight."""
    return warm_terms / (2 * information + NO_INFORMATION)


def peak_scores(items: TabulatedItems, gradients: Floats, information: Floats | None = None) -> Scores:
    """Return the peaks of the log weighted likelihoods that have these `gradients`, shaped (persons, nodes).

    The standard error comes from the `information`, with a row for each person or one for all, or else from the
    curvature. A peak at an end of the grid is a runaway, and so is the centre, where a flat likelihood is scored.
    """
    positions, slopes = highest_peaks(gradients)
    runaway = ~(slopes < 0)
    precision = -slopes / items.spacing
    if information is not None:
        rows = np.arange(len(gradients)) % len(information)
        precision = interpolate(information, rows[:, None], positions)[:, 0]
    theta = items.trait_at(positions)
    theta[np.flatnonzero(runaway)[~gradients[runaway].any(axis=1)]] = items.centre
    se = np.where(runaway | (precision <= 0), np.nan, precision) ** -0.5
    return Scores(theta[:, None], se[:, None], runaway[:, None])
