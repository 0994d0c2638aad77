"""The engine for each method."""

import math

import numpy as np

from simstudy.arrays import Responses
from simstudy.errors import InputError
from simstudy.estimate.bayes import fit_bayes
from simstudy.estimate.joint_bayes import fit_joint_bayes
from simstudy.estimate.many_traits import fit_many_traits
from simstudy.estimate.mml import fit_mml
from simstudy.estimate.parameter_table import parameter_table
from simstudy.estimate.priors import LogPrior
from simstudy.estimate.result import Options, Result, Scores, Status
from simstudy.estimate.uls import fit_uls
from simstudy.model.bound import bind
from simstudy.model.contract import Model
from simstudy.model.items import Item

MOST_GRID_TRAITS = 2
ON_A_GRID = {"mml": fit_mml, "bayes": fit_bayes, "uls": fit_uls}
ON_OWN_POINTS = {"mml": fit_many_traits, "bayes": fit_joint_bayes, "uls": fit_uls}


def estimate(model: Model, items: tuple[Item, ...], responses: Responses, options: Options) -> Result:
    if options.method == "direct":
        scores = model.score(items, responses)[:, None]
        return Result(Status.CONVERGED, scores=Scores(scores, scores * np.nan, np.zeros(scores.shape, bool)))
    # A trial step may leave the range of floats. The engine sees that in the result and steps back.
    with np.errstate(all="ignore"):
        engines = ON_A_GRID if len(model.traits) <= MOST_GRID_TRAITS else ON_OWN_POINTS
        return engines[options.method](bind(model, items), responses, options)


def check_estimable(model: Model, items: tuple[Item, ...], options: Options) -> None:
    """Refuse a fit that no responses to these items could make possible."""
    if options.method == "direct":
        return
    coordinates = parameter_table(bind(model, items))
    LogPrior(options.priors, coordinates)
    if not options.priors and options.method != "bayes" and (reason := model.likelihood_objection()):
        raise InputError(f"{model.name} is not identified: {reason}. Fix that value, or use priors.")
    patterns = math.prod(item.categories for item in items[:40])
    if not options.priors and options.method != "bayes" and (coordinates.count >= patterns or len(items) < 2):
        raise InputError(
            f"{model.name} is not identified: it has {coordinates.count} parameters, and {len(items)} such "
            f"items give {patterns} response patterns. Use more items, a simpler model or priors."
        )
