"""The engine for each method."""

import math

import numpy as np

from simstudy.arrays import Responses
from simstudy.errors import InputError
from simstudy.estimate.coordinates import coordinates_of
from simstudy.estimate.mml import fit_mml
from simstudy.estimate.priors import LogPrior
from simstudy.estimate.result import Options, Result, Scores, Status
from simstudy.model.contract import Item, Model
from simstudy.model.form import form_of


def estimate(model: Model, items: tuple[Item, ...], responses: Responses, options: Options) -> Result:
    if options.method == "direct":
        scores = model.score(items, responses)[:, None]
        return Result(Status.CONVERGED, scores=Scores(scores, scores * np.nan, np.zeros(scores.shape, bool)))
    # A trial step may leave the range of floats. The engine sees that in the result and steps back.
    with np.errstate(all="ignore"):
        return fit_mml(form_of(model, items), responses, options)


def check_estimable(model: Model, items: tuple[Item, ...], options: Options) -> None:
    """Refuse a fit that no responses to these items could make possible."""
    if options.method == "direct":
        return
    coordinates = coordinates_of(form_of(model, items))
    LogPrior(options.priors, coordinates)
    patterns = math.prod(item.categories for item in items[:40])
    if not options.priors and (coordinates.count >= patterns or len(items) < 2):
        raise InputError(
            f"{model.name} is not identified: it has {coordinates.count} parameters, and {len(items)} such "
            f"items give {patterns} response patterns. Use more items, a simpler model or priors."
        )
