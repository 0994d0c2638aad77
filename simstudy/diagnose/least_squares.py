"""The test of fit after least squares on thresholds and correlations."""

import math
from typing import NamedTuple

import numpy as np

from simstudy.arrays import MISSING, Floats, Ints
from simstudy.diagnose.context import FitContext, Undefined, chi_square_p
from simstudy.estimate.factors import pivoted_cholesky
from simstudy.estimate.uls import IMPUTED, PERSONS_AT_ONCE, LeastSquares
from simstudy.streams import stream_of

INFLUENCES_A_GROUP = 10**8
"""Persons times moments."""
SMALLEST_GROUP = 500


class SumOfSquares(NamedTuple):
    """The sum of squared residuals less its mean under the model, with its second and third cumulants there."""

    excess: float
    variance: float
    third_cumulant: float
    parameters: int
    """How many of them the moments determine."""


def by_least_squares(context: FitContext) -> bool:
    """Whether the estimates are the least-squares ones themselves, and not their stand-in."""
    return context.method.name == "uls" and not context.stands_in


def adjusted_test(context: FitContext) -> dict[str, Floats]:
    """Scale and shift the sum of squared residuals T to a chi-square variable with its mean, variance and skewness.

    The statistic is df + (T - E T) sqrt(2 df / var T), with df = 8 / skewness^2 (Pearson, 1959). RMSEA takes the same
    statistic on the nominal df, as is usual after ULSMV (Asparouhov and Muthén, 2010). Those are the moments less the
    parameters and the redundancies among the pairs of a ranking (Maydeu-Olivares, 1999).
    """
    values = context.estimates.values
    objective = LeastSquares(context.estimates.parameters, context.responses, values)
    if objective.incomplete:
        raise Undefined(IMPUTED)
    excess, variance, third_cumulant, parameters = _sum_of_squares(objective, values)
    moments = np.isfinite(objective.observed).sum() - _redundancies(objective, values)
    nominal_df = moments - parameters
    if nominal_df < 1:
        raise Undefined(f"the model has {parameters} parameters, and there are only {moments} moments")
    # No weighted sum of that many squares is less skewed than their plain sum.
    skewness = max(third_cumulant / variance**1.5, math.sqrt(8 / nominal_df))
    df, z = np.maximum(np.rint(8 / skewness**2), 1), excess / math.sqrt(variance)
    statistic = np.maximum(df + z * np.sqrt(2 * df), 0)
    persons = (context.responses != MISSING).any(axis=1).sum()
    return {
        "m2star": statistic,
        "m2star_df": df,
        "m2star_p": chi_square_p(statistic, df),
        "rmsea": np.sqrt(max(z, 0) * np.sqrt(2 * nominal_df) / (persons * nominal_df)),
    }


def _sum_of_squares(objective: LeastSquares, values: Floats) -> SumOfSquares:
    """Let u_i be person i's influence on the moments at the model's values, less its projection on their slopes.

    With g_ij = u_i' u_j, T is the sum of all g_ij and its mean that of the g_ii. Over different persons i, j and k, the
    variance is 2 sum g_ij^2 and the third cumulant 4 sum g_ij^3 + 8 sum g_ij g_jk g_ki. The usual estimates keep the
    terms i = j, and the test then seldom rejects when moments outnumber persons (Chen and Qin, 2010). In a large
    sample or a very long test, the persons within random groups stand for all pairs and triples, which bounds the cost.
    """
    from scipy.linalg import solve_triangular

    implied = objective.implied(objective.parameters.free(values))
    order, factor = pivoted_cholesky(implied.curvature())
    parameters = factor.shape[1]
    influence, persons = objective.influence(objective.layout.flat(implied.moments())), len(objective.levels)
    shuffled = stream_of(objective.levels, "groups").permutation(persons)
    excess, all_absorbed, means_of_powers = influence.excess(), np.zeros(parameters), []
    size = np.clip(INFLUENCES_A_GROUP // len(objective.observed), SMALLEST_GROUP, PERSONS_AT_ONCE)
    for some in np.array_split(shuffled, math.ceil(persons / PERSONS_AT_ONCE)):
        gradients = objective.person_gradients(implied, influence, some)[order[:parameters]]
        absorbed = solve_triangular(factor[:parameters], gradients, lower=True, check_finite=False).T
        excess += np.vdot(absorbed, absorbed)
        all_absorbed += absorbed.sum(axis=0)
        for group in np.array_split(np.arange(len(some)), math.ceil(len(some) / size)):
            of_group = absorbed[group]
            products = influence.products(some[group]) - of_group @ of_group.T
            np.fill_diagonal(products, 0)
            sums = [np.vdot(products, other) for other in (products, products**2, products.T @ products)]
            means_of_powers.append(sums / _pairs_and_triples(len(group)))
    squares, cubes, triangles = np.mean(means_of_powers, axis=0) * _pairs_and_triples(persons)
    excess -= float(all_absorbed @ all_absorbed)
    return SumOfSquares(excess, 2 * squares, 4 * cubes + 8 * triangles, parameters)


def _pairs_and_triples(persons: int) -> Floats:
    """Count the terms in the sums of squares, cubes and triangles."""
    return np.array([math.perm(persons, size) for size in (2, 2, 3)], float)


def _redundancies(objective: LeastSquares, values: Floats) -> int:
    """Count the moments within items that follow from the others: one for every three statements of a ranking."""
    answered = (objective.levels != MISSING).any(axis=0)
    return sum(
        int(answered[variables[:, 0]].sum()) * _redundant(latent.levels)
        for variables, latent in zip(objective.layout.variables, objective.latents(values), strict=True)
    )


def _redundant(levels: Ints) -> int:
    first, second = np.triu_indices(levels.shape[1])
    products = levels[:, first] * levels[:, second]
    return len(first) - int(np.linalg.matrix_rank(products - products.mean(axis=0)))
