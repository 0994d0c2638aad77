"""Unweighted least squares on the thresholds and correlations of latent responses."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from simstudy.arrays import MISSING, Bools, Floats, Ints, Responses, sum_by
from simstudy.data import Dataset
from simstudy.errors import InputError
from simstudy.estimate.adaptive_qmc import AdaptiveQMC
from simstudy.estimate.estimator import Iterative
from simstudy.estimate.grouped_qmc import has_standard_traits
from simstudy.estimate.imputation import Imputer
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
from simstudy.model.abilities import HasLatentResponses, LatentResponses
from simstudy.model.bound import bind
from simstudy.model.contract import HasStandIn, Model
from simstudy.model.items import Item
from simstudy.score.latent_responses import UNBOUNDED, latent_scores
from simstudy.score.scores import Scores

STEP = 1e-7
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
        bound_model = parameters.bound_model
        latents = self.latents(start)
        levels = []
        for part, latent in zip(bound_model.parts, latents, strict=True):
            chosen = responses[:, part.items]
            levels.append(
                np.where(chosen[..., None] == MISSING, MISSING, latent.levels[chosen]).reshape(len(chosen), -1)
            )
        self.levels = np.hstack(levels).astype(np.int32)
        ends = np.cumsum([0, *(of_part.shape[1] for of_part in levels)])
        self.variables = [
            np.arange(*ends[n : n + 2]).reshape(len(part.items), -1) for n, part in enumerate(bound_model.parts)
        ]
        self._count = 1 + max(latent.thresholds.shape[2] for latent in latents)
        self._pairs = np.triu_indices(ends[-1], 1)
        self.incomplete = any((latent.levels == MISSING).any() for latent in latents)
        self.observed = self.moments_of(self.levels)

    def moments_of(self, levels: Ints) -> Floats:
        return np.concatenate([each.ravel() for each in polychorics(levels, self._count)])

    def latents(self, values: Floats) -> list[LatentResponses]:
        each = ((part.item_set, part.of(values)) for part in self.bound_model.parts)
        return [item_set.latent_responses(rows) for item_set, rows in each if isinstance(item_set, HasLatentResponses)]

    def latents_to_score(self, values: Floats) -> list[LatentResponses]:
        """A threshold with nobody on one side could not be estimated, so it bounds no one, unless it is known."""
        highest, lowest = (
            self.levels.max(axis=0),
            np.where(self.levels == MISSING, self._count, self.levels).min(axis=0),
        )
        latents = []
        labels = self.parameters.labels
        for part, variables, latent in zip(self.bound_model.parts, self.variables, self.latents(values), strict=True):
            below = np.arange(latent.thresholds.shape[2])
            estimated = np.isin(part.items, labels.item[~labels.fixed])[:, None, None]
            one_sided = [estimated & (below >= highest[variables, None]), estimated & (below < lowest[variables, None])]
            latents.append(latent._replace(thresholds=np.select(one_sided, [UNBOUNDED, -UNBOUNDED], latent.thresholds)))
        return latents

    def at(self, free: Floats) -> Point:
        values = self.parameters.values(free)
        if not self.is_proper(values):
            return Point(free, -np.inf, np.zeros(len(free)))
        implied = self._implied(values)
        weight = np.sqrt(len(self.levels)) * ~np.isnan(self.observed)
        slots, moments, slopes = map(np.concatenate, zip(*self._slopes(free, implied), strict=True))
        kept = (slots >= 0) & (slopes != 0)
        jacobian = (slopes[kept] * weight[moments[kept]], slots[kept], moments[kept])
        residuals = np.nan_to_num(self.observed - implied[0]) * weight
        gradient = sum_by(jacobian[1], jacobian[0] * residuals[jacobian[2]], len(free))
        return Point(free, -residuals @ residuals / 2, gradient, jacobian)

    def curvature(self, point: Point) -> tuple[Floats, Floats]:
        jacobian = self.jacobian(point)
        return self.split_curvature((jacobian @ jacobian.T).toarray())

    def jacobian(self, point: Point) -> Any:
        """Return the root of N times the slopes of the moments, sparse and shaped (coordinates, moments)."""
        from scipy.sparse import csc_array

        return csc_array((point.kept[0], point.kept[1:]), (len(point.free), len(self.observed)))

    def implied(self, values: Floats) -> Floats:
        return self._implied(values)[0]

    def influence(self, moments: Floats) -> Influence:
        return Influence(self.levels, self._count, moments)

    def _slopes(self, free: Floats, implied: tuple[Floats, ...]) -> Iterator[tuple[Ints, Ints, Floats]]:
        """Yield coordinates, moments and the slopes of those in these. A moment depends on at most two items."""
        rows, columns = self._pairs
        places = np.arange(len(self.observed))
        thresholds, correlations = places[: -len(rows)], places[-len(rows) :]
        yield places[:0], places[:0], np.empty(0)  # Every value may be known.
        for chart, variables in zip(self.parameters.charts, self.variables, strict=False):
            for slot, nudged in self.parameters.nudges(chart, free, STEP):
                # All items are nudged at once. The change of a correlation is shared between its two variables.
                loadings, cuts, residuals = self._standardised(nudged)
                owners = np.full(len(cuts), -1)
                owners[variables] = chart.slots[:, slot, None]
                changes = ((loadings - implied[1]) @ implied[2] + (residuals - implied[3]) / 2) / STEP
                yield np.repeat(owners, self._count - 1), thresholds, (cuts - implied[4]).ravel() / STEP
                yield owners[rows], correlations, changes[rows, columns]
                yield owners[columns], correlations, changes[columns, rows]
        of_traits = self.parameters.slots_of(np.arange(self.parameters.size)[self.bound_model.trait_span])
        for slot in of_traits[of_traits >= 0]:
            nudged = self.parameters.values(free + STEP * (np.arange(len(free)) == slot))
            yield np.full(len(places), slot), places, (self._implied(nudged)[0] - implied[0]) / STEP

    def _implied(self, values: Floats) -> tuple[Floats, Floats, Floats, Floats, Floats]:
        loadings, thresholds, residuals = self._standardised(values)
        covariances = self.bound_model.moments(values).correlation @ loadings.T
        moments = np.concatenate([thresholds.ravel(), (loadings @ covariances + residuals)[self._pairs]])
        return moments, loadings, covariances, residuals, thresholds

    def _standardised(self, values: Floats) -> tuple[Floats, Floats, Floats]:
        count, correlation = (
            self.levels.shape[1],
            self.bound_model.moments(values).correlation,
        )
        loadings, thresholds, residuals = (
            np.zeros((count, width)) for width in (len(correlation), self._count - 1, count)
        )
        for variables, latent in zip(self.variables, self.latents(values), strict=True):
            variance = ((latent.loadings @ correlation) * latent.loadings).sum(axis=2)
            scale = (variance + np.diagonal(latent.residuals, axis1=1, axis2=2))[..., None] ** -0.5
            loadings[variables], thresholds[variables, : latent.thresholds.shape[2]] = (
                scale * latent.loadings,
                scale * latent.thresholds,
            )
            residuals[variables[..., None], variables[:, None]] = scale * latent.residuals * scale.mT
        return loadings, thresholds, residuals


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
def _sandwich(optimizer: Optimizer, objective: LeastSquares, runaway: Bools) -> Floats:
    """Return (D'D)^-1 D' G D (D'D)^-1, where the moments have the slopes D and the covariance G (Muthén, 1993).

    G is never formed: D' G D is the cross-product of the persons' influence on the gradient. An estimate on a natural
    limit counts as free, since another sample would move it.
    """
    jacobian, influence = objective.jacobian(optimizer.point), objective.influence(objective.observed)
    persons, stopped = len(objective.levels), at_bounds(optimizer)[1]
    spread = np.zeros((len(stopped), len(stopped)))
    for some in np.array_split(np.arange(persons), math.ceil(persons / PERSONS_AT_ONCE)):
        gradients = np.sum([jacobian[:, moments] @ piece for moments, piece in influence.pieces(some)], axis=0)
        spread += persons * gradients @ gradients.T
    # The threshold of an unused grade is not determined, and shares its coordinates with the other thresholds.
    linear = objective.parameters.linear_map()
    curvature = (jacobian @ jacobian.T).toarray() + RIDGE * linear[runaway].T @ linear[runaway]
    inverse = covariance_of_values(
        objective, optimizer.point.free, curvature[np.ix_(~stopped, ~stopped)], stopped, runaway
    )
    by_gradient = inverse @ np.linalg.pinv(linear).T
    return by_gradient @ spread @ by_gradient.T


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
    imputer = Imputer(objective.levels, objective.variables, bound_model.trait_count)
    for number in range(IMPUTATIONS):
        values = objective.parameters.values(optimizer.point.free)
        levels = imputer.draw(objective.latents(values), bound_model.moments(values).correlation)
        moments.append(objective.moments_of(levels))
        objective.observed = np.mean(moments[(number + 1) // 2 :], axis=0) if number == IMPUTATIONS - 1 else moments[-1]
        optimizer.start_again(objective.at(optimizer.point.free))
        optimizer.climb(1.0, optimizer.iterations + 2)


def _without_errors(parameters: ParameterTable, values: Floats, runaway: Bools, reason: str) -> Estimates:
    return Estimates(parameters, values, runaway, lambda: np.full((len(values),) * 2, np.nan), why_no_errors=reason)
