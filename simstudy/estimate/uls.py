"""Unweighted least squares on the thresholds and correlations of latent responses."""

import math
from dataclasses import dataclass
from functools import partial

import numpy as np

from simstudy.arrays import MISSING, Bools, Floats, Ints, Responses
from simstudy.data import Dataset
from simstudy.errors import InputError
from simstudy.estimate.adaptive_qmc import AdaptiveQMC
from simstudy.estimate.covariance import Covariance
from simstudy.estimate.estimator import Iterative
from simstudy.estimate.grouped_qmc import has_standard_traits
from simstudy.estimate.imputation import Imputer
from simstudy.estimate.latent_moments import Implied, Layout, latents_of
from simstudy.estimate.marginal import check_identified
from simstudy.estimate.objective import Objective, Point
from simstudy.estimate.observed import RIDGE, covariance_of_values
from simstudy.estimate.optimizer import Optimizer
from simstudy.estimate.parameter_table import ParameterTable, parameter_table
from simstudy.estimate.patterns import Patterns
from simstudy.estimate.peak import settle, unfinished
from simstudy.estimate.polychoric import Influence, polychorics
from simstudy.estimate.result import Estimates, Result, Status
from simstudy.estimate.runaway import at_bounds, flag_runaways
from simstudy.estimate.start import degeneracy, start_values
from simstudy.model.abilities import LatentResponses
from simstudy.model.bound import bind
from simstudy.model.contract import HasStandIn, Model
from simstudy.model.items import Item
from simstudy.score.latent_responses import UNBOUNDED, latent_scores
from simstudy.score.scores import Scores

COORDINATES_A_SQUARED_TRAIT = 12
"""With more, it pays to look for flat directions only among the few that tie the items together."""
SCORING_POINTS = 128
IMPUTATIONS = 80
PERSONS_AT_ONCE = 1000
IMPUTED = "picks and best-worst choices leave some pairs open, which are imputed"


class LeastSquares(Objective):
    """-N |s - sigma(values)|^2 / 2, for N persons, sample thresholds and polychoric correlations s, and those that the
    model implies, sigma (Muthén, 1978; Brown and Maydeu-Olivares, 2011).
    """

    def __init__(self, parameters: ParameterTable, responses: Responses, start: Floats) -> None:
        super().__init__(parameters, ())
        latents = self.latents(start)
        levels = []
        for part, latent in zip(self.bound_model.parts, latents, strict=True):
            chosen = responses[:, part.items]
            levels.append(
                np.where(chosen[..., None] == MISSING, MISSING, latent.levels[chosen]).reshape(len(chosen), -1)
            )
        self.levels, self.layout = np.hstack(levels).astype(np.int32), Layout(latents)
        self.incomplete = any((latent.levels == MISSING).any() for latent in latents)
        self.aim_at(self.moments_of(self.levels))

    def moments_of(self, levels: Ints) -> Floats:
        return np.concatenate([each.ravel() for each in polychorics(levels, self.layout.levels)])

    def aim_at(self, observed: Floats) -> None:
        self.observed, self._arranged = observed, self.layout.arranged(np.nan_to_num(observed))
        self._informed = self.layout.arranged(1.0 - np.isnan(observed))

    def latents(self, values: Floats) -> list[LatentResponses]:
        return latents_of(self.bound_model, values)

    def latents_to_score(self, values: Floats) -> list[LatentResponses]:
        """A threshold with nobody on one side could not be estimated, so it bounds no one, unless it is known."""
        highest, lowest = (
            self.levels.max(axis=0),
            np.where(self.levels == MISSING, self.layout.levels, self.levels).min(axis=0),
        )
        latents = []
        labels = self.parameters.labels
        for part, variables, latent in zip(
            self.bound_model.parts, self.layout.variables, self.latents(values), strict=True
        ):
            below = np.arange(latent.thresholds.shape[2])
            estimated = np.isin(part.items, labels.item[~labels.fixed])[:, None, None]
            one_sided = [estimated & (below >= highest[variables, None]), estimated & (below < lowest[variables, None])]
            latents.append(latent._replace(thresholds=np.select(one_sided, [UNBOUNDED, -UNBOUNDED], latent.thresholds)))
        return latents

    def at(self, free: Floats) -> Point:
        values = self.parameters.values(free)
        if not self.is_proper(values):
            return Point(free, -np.inf, np.zeros(len(free)))
        implied, persons = self.implied(free), len(self.levels)
        across, of_items = map(np.subtract, self._arranged, implied.moments())
        gradient = implied.gradients((across @ implied.loadings)[..., None], of_items[:, None])[:, 0]
        return Point(
            free, -persons * (np.vdot(across, across) / 2 + of_items @ of_items) / 2, persons * gradient, implied
        )

    def curvature(self, point: Point) -> tuple[Floats, Floats]:
        curvature = len(self.levels) * point.kept.curvature()
        is_long = len(curvature) > COORDINATES_A_SQUARED_TRAIT * self.bound_model.trait_count**2
        return self.split_curvature(curvature, couplings=point.kept.couplings(curvature) if is_long else None)

    def implied(self, free: Floats) -> Implied:
        return Implied(self.layout, self._informed, self.parameters, free)

    def influence(self, moments: Floats) -> Influence:
        return Influence(self.levels, self.layout.levels, moments)

    def person_gradients(self, implied: Implied, influence: Influence, persons: Ints) -> Floats:
        """Return D' u for the slopes D of the moments and each person's influence u: (coordinates, persons)."""
        of_items = np.vstack([influence.on_thresholds(persons), influence.on_correlations(persons, self.layout.within)])
        return implied.gradients(influence.by_loadings(persons, self._informed.across, implied.loadings), of_items)


@dataclass(frozen=True)
class UnweightedLeastSquares(Iterative):
    name = "uls"

    def check(self, parameters: ParameterTable) -> None:
        if not has_standard_traits(parameters):
            raise InputError(
                "uls needs standard normal traits, in one group. Where there are groups, set groups: ignore."
            )
        if self.scores not in ("eap", "map", "ml"):
            raise InputError(f"uls gives no {self.scores} scores. Use eap, map or ml.")
        check_identified(parameters)

    def estimate(self, parameters: ParameterTable, data: Dataset) -> Result:
        bound_model, responses = parameters.bound_model, data.responses
        patterns = Patterns(bound_model, responses)
        if parameters.count and (reason := degeneracy(bound_model, patterns)):
            return Result(Status.DEGENERATE, reason)
        start = start_values(bound_model, patterns)
        objective = LeastSquares(parameters, responses, start)
        optimizer = Optimizer(objective, objective.starting_at(start))
        if objective.incomplete and parameters.count:
            _impute(optimizer, objective)
        converged = settle(optimizer, 100 * self.tolerance, min(self.max_iterations, 500))
        values, runaway = parameters.values(optimizer.point.free), flag_runaways(optimizer)
        if objective.incomplete:
            estimates = _without_errors(parameters, values, runaway, IMPUTED)
        else:
            estimates = Estimates(parameters, values, runaway, partial(_sandwich, optimizer, objective, runaway))
        problem = "" if converged else unfinished(optimizer)
        result = Result(Status.after(problem), problem, estimates, None, np.nan, parameters.count, optimizer.iterations)

        model = bound_model.model
        if isinstance(model, HasStandIn) and (stand_in := model.stand_in(objective.latents(values))):
            pairs = _stand_in_estimates(*stand_in, values[bound_model.trait_span])
            result.stand_in = pairs, Dataset(objective.levels, pairs.bound_model.items)
            result.scores = _stand_in_scores(pairs, objective.levels, self.scores)
        else:
            result.scores = latent_scores(
                bound_model, values, objective.latents_to_score(values), responses, self.scores
            )
        return result


@np.errstate(all="ignore")
def _sandwich(optimizer: Optimizer, objective: LeastSquares, runaway: Bools) -> Covariance:
    """Return (D'D)^-1 D' G D (D'D)^-1, where the moments have the slopes D and the covariance G (Muthén, 1993).

    G is never formed: D' G D is the cross-product of the persons' influence on the gradient. An estimate on a natural
    limit counts as free, since another sample would move it.
    """
    implied, influence = optimizer.point.kept, objective.influence(objective.observed)
    persons, stopped = len(objective.levels), at_bounds(optimizer)[1]
    spread = np.zeros(((~stopped).sum(),) * 2)
    for some in np.array_split(np.arange(persons), math.ceil(persons / PERSONS_AT_ONCE)):
        gradients = persons * objective.person_gradients(implied, influence, some)[~stopped]
        spread += gradients @ gradients.T
    # The threshold of an unused grade is not determined, and shares its coordinates with the other thresholds.
    undetermined = objective.parameters.linear_map()[runaway]
    curvature = (persons * implied.curvature() + RIDGE * undetermined.T @ undetermined)[np.ix_(~stopped, ~stopped)]
    return covariance_of_values(objective, optimizer.point.free, curvature, stopped, runaway, spread)


def _stand_in_estimates(model: Model, items: tuple[Item, ...], rows: list[Floats], moments: Floats) -> Estimates:
    bound_model = bind(model, items)
    values = np.concatenate([*(rows[item] for part in bound_model.parts for item in part.items), moments])
    return _without_errors(
        parameter_table(bound_model), values, np.zeros(bound_model.size, bool), "the pairs are taken as independent"
    )


def _stand_in_scores(pairs: Estimates, levels: Responses, kind: str) -> Scores:
    scorer = AdaptiveQMC(pairs.parameters, levels)
    scorer.points = SCORING_POINTS if kind == "eap" else scorer.points
    scorer.centre(pairs.values)
    return scorer.persons(pairs.values).scores() if kind == "eap" else scorer.modal_scores(pairs.values, kind)


def _impute(optimizer: Optimizer, objective: LeastSquares) -> None:
    """Alternate imputing and fitting, and leave the objective with the mean moments of the later imputations."""
    bound_model, moments = objective.bound_model, []
    imputer = Imputer(objective.levels, objective.layout.variables, bound_model.trait_count)
    for number in range(IMPUTATIONS):
        values = objective.parameters.values(optimizer.point.free)
        levels = imputer.draw(objective.latents(values), bound_model.moments(values).correlation)
        moments.append(objective.moments_of(levels))
        objective.aim_at(np.mean(moments[(number + 1) // 2 :], axis=0) if number == IMPUTATIONS - 1 else moments[-1])
        optimizer.start_again(objective.at(optimizer.point.free))
        optimizer.climb(1.0, optimizer.iterations + 2)


def _without_errors(parameters: ParameterTable, values: Floats, runaway: Bools, reason: str) -> Estimates:
    return Estimates(parameters, values, runaway, lambda: np.full((len(values),) * 2, np.nan), why_no_errors=reason)
