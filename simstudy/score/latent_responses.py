"""Trait scores from items whose categories confine dependent normal latent responses to intervals.

An item's likelihood is then a multivariate normal probability. Expectation propagation (Minka, 2001; Cunningham,
Hennig and Lacoste-Julien, 2011) replaces each interval by a normal factor, exp(shift z - precision z^2 / 2), that gives
the latent response z the mean and variance that the interval would. All else is exact.
"""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from simstudy.arrays import MISSING, Floats, Ints, Responses
from simstudy.model.abilities import LatentResponses
from simstudy.model.bound import BoundModel
from simstudy.score.modes import modal_scores
from simstudy.score.scores import Scores

UNBOUNDED = 1e4
TOLERANCE = 2e-3
"""In SDs: the factors have settled when no interval would move the mean of its latent response further."""
MOST_SWEEPS = 60
DAMPING = 0.85
LOADINGS_AT_ONCE = 100_000


class Intervals(NamedTuple):
    """The deciding latent responses of an item set. The first axes are (variables, persons, items)."""

    loadings: Floats
    residuals: Floats
    """Shaped (variables, variables, persons, items)."""
    lower: Floats
    upper: Floats
    precisions: Floats
    shifts: Floats

    def of(self, persons: Ints) -> "Intervals":
        loadings, residuals, *others = self
        return Intervals(loadings[:, persons], residuals[:, :, persons], *(each[:, persons] for each in others))


class Conditioned(NamedTuple):
    """The latent responses given the traits and the factors, and what the factors say about the traits."""

    means: Floats
    variances: Floats
    slopes: Floats
    """Of the means in the traits."""
    log_mass: Floats
    """The log of the factors' expectation for each person. Its gradient and minus its Hessian follow."""
    gradient: Floats
    information: Floats


def latent_scores(
    bound_model: BoundModel, values: Floats, latents: Sequence[LatentResponses], responses: Responses, kind: str
) -> Scores:
    precision = np.linalg.inv(bound_model.moments(values).correlation)
    loadings = sum(len(latent.loadings) * latent.deciding.shape[1] for latent in latents) * len(precision)
    found = []
    for some in np.array_split(responses, min(len(responses), len(responses) * loadings // LOADINGS_AT_ONCE + 1)):
        by_part = [
            intervals_of(latent, some[:, part.items]) for part, latent in zip(bound_model.parts, latents, strict=True)
        ]
        if kind == "eap":
            found.append(_posterior_means(by_part, precision))
        else:
            start = np.zeros((len(some), len(precision)))
            found.append(modal_scores(bound_model.moments(values), partial(derivatives, by_part), start, kind))
    return Scores(*map(np.concatenate, zip(*found, strict=True)))


def intervals_of(latent: LatentResponses, responses: Responses) -> Intervals:
    items, variables = np.arange(responses.shape[1]), latent.deciding.T[:, responses]
    levels, answered = latent.levels[responses, variables], responses != MISSING
    edges = np.pad(latent.thresholds, ((0, 0), (0, 0), (1, 1)), constant_values=(-UNBOUNDED, UNBOUNDED))
    return Intervals(
        latent.loadings[items, variables],
        latent.residuals[items, variables[:, None], variables],
        np.where(answered, edges[items, variables, levels], -UNBOUNDED),
        np.where(answered, edges[items, variables, levels + 1], UNBOUNDED),
        *np.zeros((2, *levels.shape)),
    )


def _posterior_means(by_part: list[Intervals], precision: Floats) -> Scores:
    for _ in range(MOST_SWEEPS):
        given = [_condition(intervals, np.zeros(intervals.shifts.shape), intervals.loadings) for intervals in by_part]
        covariance = np.linalg.inv(precision + sum(each.information for each in given))
        mean = (covariance @ np.sum([each.gradient for each in given], axis=0)[..., None])[..., 0]
        moved = 0.0
        for intervals, each in zip(by_part, given, strict=True):
            means = each.means + (each.slopes @ mean[..., None])[..., 0]
            variances = each.variances + np.einsum("vpjt,vpjt->vpj", each.slopes @ covariance, each.slopes)
            moved = max(moved, _match_moments(intervals, means, variances)[0])
        if moved < TOLERANCE:
            break
    return Scores(mean, np.sqrt(np.diagonal(covariance, axis1=1, axis2=2)), np.zeros(mean.shape, bool))


def derivatives(by_part: list[Intervals], persons: Ints, theta: Floats) -> tuple[Floats, Floats, Floats]:
    """As `modes.Derivatives` describes. The factors are kept as the start of the next call."""
    found = []
    for whole in by_part:
        intervals = whole.of(persons)
        means = (intervals.loadings @ theta[..., None])[..., 0]
        for _ in range(MOST_SWEEPS):
            given = _condition(intervals, means, intervals.loadings[..., :0])
            moved, log_scale = _match_moments(intervals, given.means, given.variances)
            if moved < TOLERANCE:
                break
        whole.precisions[:, persons], whole.shifts[:, persons] = intervals.precisions, intervals.shifts
        found.append((given.log_mass + log_scale, *_condition(intervals, means, intervals.loadings)[-2:]))
    level, gradient, information = (np.sum(each, axis=0) for each in zip(*found, strict=True))
    return level, gradient, information


def _condition(intervals: Intervals, means: Floats, slopes: Floats) -> Conditioned:
    """Take in one factor after another, as a Kalman filter does observations."""
    covariances, (_, persons, _, traits) = intervals.residuals, slopes.shape
    log_mass, gradient = np.zeros(persons), np.zeros((persons, traits))
    information = np.zeros((persons, traits, traits))
    for number, (precision, shift) in enumerate(zip(intervals.precisions, intervals.shifts, strict=True)):
        mean, slope, shared = means[number], slopes[number], covariances[number]
        shrinkage = 1 / (1 + precision * shared[number])
        gain, surprise = precision * shrinkage, (shift - precision * mean) * shrinkage
        log_mass += _log_mass(mean, shared[number], precision, shift).sum(axis=1)
        gradient += (surprise[:, None] @ slope)[:, 0]
        information += (slope * gain[..., None]).mT @ slope
        means = means + shared * surprise
        slopes = slopes - (shared * gain)[..., None] * slope
        covariances = covariances - (shared * gain)[:, None] * shared
    return Conditioned(means, np.einsum("vvpj->vpj", covariances), slopes, log_mass, gradient, information)


def _match_moments(intervals: Intervals, means: Floats, variances: Floats) -> tuple[float, Floats]:
    """Update the factors in place. Return the largest move, and the log of the old factors' scale for each person."""
    cavity_variance = 1 / (1 / variances - intervals.precisions)
    cavity_mean, cavity_sd = cavity_variance * (means / variances - intervals.shifts), np.sqrt(cavity_variance)
    log_chance, mean, variance = _truncated(
        (intervals.lower - cavity_mean) / cavity_sd, (intervals.upper - cavity_mean) / cavity_sd
    )
    log_scale = log_chance - _log_mass(cavity_mean, cavity_variance, intervals.precisions, intervals.shifts)
    mean, variance = cavity_mean + cavity_sd * mean, cavity_variance * variance
    intervals.precisions[:] += DAMPING * (1 / variance - 1 / variances)
    intervals.shifts[:] += DAMPING * (mean / variance - means / variances)
    return float((np.abs(mean - means) / np.sqrt(variances)).max()), log_scale.sum(axis=(0, 2))


def _log_mass(mean: Floats, variance: Floats, precision: Floats, shift: Floats) -> Floats:
    """Return the log of a factor's expectation under a normal distribution."""
    widening = 1 + precision * variance
    return ((mean * (2 * shift - precision * mean) + shift**2 * variance) / widening - np.log(widening)) / 2


def _truncated(lower: Floats, upper: Floats) -> tuple[Floats, Floats, Floats]:
    """Return the log chance that a standard normal variable lies in an interval, and its mean and variance there."""
    from scipy.special import log_ndtr

    # The lower tail is the accurate one.
    sign = np.where(lower + upper > 0, -1.0, 1.0)
    low, high = np.minimum(sign * lower, sign * upper), np.maximum(sign * lower, sign * upper)
    below_high = log_ndtr(high)
    log_chance = below_high + np.log1p(-np.exp(log_ndtr(low) - below_high))
    at_low, at_high = (np.exp(-z * z / 2 - log_chance) / np.sqrt(2 * np.pi) for z in (low, high))
    mean = at_low - at_high
    return log_chance, sign * mean, np.clip(1 + low * at_low - high * at_high - mean**2, 1e-6, 1.0)
