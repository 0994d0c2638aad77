"""MAP and ML trait scores, by Newton steps for all persons at once."""

from collections.abc import Callable

import numpy as np

from simstudy.arrays import Floats, Ints, Responses
from simstudy.distributions.matrix_kernels import inverse_roots
from simstudy.model.bound import BoundModel
from simstudy.score.scores import Scores
from simstudy.traits.distribution import Moments

SCORE_BOUND = 6.0
STEP = 1e-3
Derivatives = Callable[[Ints, Floats], tuple[Floats, Floats, Floats]]
"""For some persons and their traits: the log-likelihoods, their gradients and minus their Hessians."""


def find_modes(
    derivatives: Derivatives, start: Floats, mean: Floats, precision: Floats, tolerance: float
) -> tuple[Floats, Floats]:
    """Maximise each person's likelihood times a normal prior. Return the modes and the information there.

    A Newton step moves no trait by more than 1. One that leads downhill is tried again at a quarter of its length.
    """
    trial = np.clip(start, mean - SCORE_BOUND, mean + SCORE_BOUND)
    theta, best = trial.copy(), np.full(len(trial), -np.inf)
    informations = np.zeros((len(trial), *precision.shape))
    moving = np.arange(len(trial))
    for _ in range(100):
        level, gradient, information = derivatives(moving, trial[moving])
        deviation = trial[moving] - mean
        prior_gradient = -deviation @ precision
        level = level + 0.5 * (prior_gradient * deviation).sum(axis=1)
        rose = level > best[moving] - 1e-9
        risen, fallen = moving[rose], moving[~rose]
        theta[risen], best[risen], informations[risen] = trial[risen], level[rose], information[rose] + precision
        roots = covariance_roots(informations[risen])
        step = np.einsum("nij,nj->ni", roots, np.einsum("nji,nj->ni", roots, (gradient + prior_gradient)[rose]))
        step /= np.maximum(1.0, np.abs(step).max(axis=1, keepdims=True, initial=0))
        trial[risen] = np.clip(theta[risen] + step, mean - SCORE_BOUND, mean + SCORE_BOUND)
        trial[fallen] = (3 * theta[fallen] + trial[fallen]) / 4
        moving = moving[np.abs(trial[moving] - theta[moving]).max(axis=1) > tolerance]
        if not len(moving):
            break
    return trial, informations


def positive_definite(information: Floats) -> Floats:
    """Absolute eigenvalues give an uphill step where a function is not concave."""
    try:
        np.linalg.cholesky(information - 1e-9 * np.eye(information.shape[-1]))
    except np.linalg.LinAlgError:
        spectrum, axes = np.linalg.eigh(information)
        return (axes * np.maximum(np.abs(spectrum), 1e-9)[..., None, :]) @ axes.mT
    return information


def covariance_roots(informations: Floats) -> Floats:
    """Return an upper triangular F for each matrix, such that F F' inverts its `positive_definite` form."""
    roots = inverse_roots(informations)[0]
    if (unsafe := ~(np.einsum("nij,nij->n", roots, roots) < 1e9)).any():
        roots[unsafe] = inverse_roots(positive_definite(informations[unsafe]))[0]
    return roots.mT


def modal_scores(population: Moments, derivatives: Derivatives, start: Floats, kind: str) -> Scores:
    """Return `map` scores under a normal population, or `ml` scores. The SE is the root of the inverse information."""
    mean, precision = population.mean, np.linalg.inv(population.covariance) * (kind == "map")
    theta, information = find_modes(derivatives, start, mean, precision, 1e-5)
    variance = np.diagonal(np.linalg.inv(positive_definite(information)), axis1=1, axis2=2)
    runaway = (np.abs(theta - mean) >= SCORE_BOUND - 1e-9) | (np.linalg.eigvalsh(information)[:, :1] <= 1e-9)
    return Scores(theta, np.sqrt(np.where(runaway, np.nan, variance)), runaway)


def by_differences(bound_model: BoundModel, values: Floats, responses: Responses) -> Derivatives:
    """Return the derivatives of any model's log-likelihood, by central differences in the traits."""

    def derivatives(persons: Ints, theta: Floats) -> tuple[Floats, Floats, Floats]:
        theirs = responses[persons]

        def log_likelihood(points: Floats) -> Floats:
            return bound_model.log_probabilities(values, points, theirs).sum(axis=1)

        nudges = STEP * np.eye(theta.shape[1])
        level = log_likelihood(theta)
        up, down = (np.array([log_likelihood(theta + sign * nudge) for nudge in nudges]) for sign in (1, -1))
        second_differences = up + down - 2 * level
        hessian = np.empty((len(theta), len(nudges), len(nudges)))
        for row, nudge in enumerate(nudges):
            hessian[:, row, row] = second_differences[row]
            for column, other in enumerate(nudges[:row]):
                both = log_likelihood(theta + nudge + other) + log_likelihood(theta - nudge - other) - 2 * level
                hessian[:, row, column] = hessian[:, column, row] = (
                    both - second_differences[row] - second_differences[column]
                ) / 2
        return level, (up - down).T / (2 * STEP), -hessian / STEP**2

    return derivatives
