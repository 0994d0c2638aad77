"""The joint posterior of items and persons, in coordinates that leave little dependence between the two.

Let Q = L L' be an average person's posterior precision at the current item values and correlations, and K = L^-1.
A person's traits are m + K' F (w + F' K g). Here w is noise, m is their posterior mean at the peak, and K' F is a root
of their covariance. g is the change since the peak in their posterior's gradient, so that the traits take a Newton
step. Their centre and spread so follow the values. Otherwise a thousand persons would hold the correlations in place
wherever the items say little.
"""

from collections.abc import Callable
from functools import partial
from itertools import pairwise

import numpy as np
from numpy.typing import DTypeLike

from simstudy.arrays import Floats, Ints
from simstudy.compiled.lanes import LANES, aligned_empty, lanes_of
from simstudy.distributions.matrix_kernels import correlation_matrices, inverse_roots
from simstudy.estimate import joint_kernels as kernels
from simstudy.estimate.adaptive_qmc import AdaptiveQMC
from simstudy.estimate.grouped_qmc import GroupedQMC, Standardiser
from simstudy.estimate.point_terms import Placement
from simstudy.estimate.priors import LogPrior
from simstudy.estimate.whitening import Whitening
from simstudy.score.modes import positive_definite

NUDGE = 0.1
SOME_PERSONS = 256
Likelihood = Callable[[Floats], tuple[Floats, Floats, Floats]]
"""From the traits to what `PointTerms.differentiate` returns."""


class JointTarget:
    """Its coordinates are those of the whitened values, and then each group's noise."""

    def __init__(
        self, objective: AdaptiveQMC | GroupedQMC, whitening: Whitening, prior: LogPrior, mode: Floats
    ) -> None:
        self._whitening, self._prior = whitening, prior
        values = objective.parameters.values(mode)
        self._groups: list[GroupTarget | StandardisedTarget]
        if isinstance(objective, AdaptiveQMC):
            self._groups, sizes = [GroupTarget(objective, values)], [objective.size]
        else:
            each = zip(objective.groups, objective.parameters.by_group(values), strict=True)
            self._groups = [StandardisedTarget(group, objective.standardiser, row) for group, row in each]
            sizes = [group.size for group in objective.groups]
        ends = (whitening.size + objective.traits * np.cumsum([0, *sizes])).tolist()
        self._noises = [slice(*pair) for pair in pairwise(ends)]

    def __call__(self, z: Floats) -> tuple[Floats, Floats]:
        values, density, pullback = self._whitening(z[: self._whitening.size].T)
        gradient, by_value = np.empty(z.shape), np.empty(values.shape)
        rows, by_rows = (each.reshape(LANES, len(self._groups), -1) for each in (values, by_value))
        for number, (group, noise) in enumerate(zip(self._groups, self._noises, strict=True)):
            of_group, by_rows[:, number], gradient[noise] = group(rows[:, number], z[noise])
            density = density + of_group
        density = density + self._prior.add_to(by_value, values)
        gradient[: self._whitening.size] = pullback(by_value).T
        return density, gradient


class StandardisedTarget:
    """A `GroupTarget` for traits of any means and variances. Its noise stands for the standardised traits.

    The rescaled items only steer the map from that noise, so it is enough to rescale them to first order.
    """

    def __init__(self, objective: AdaptiveQMC, standardiser: Standardiser, values: Floats) -> None:
        objective.follow(np.eye(standardiser.standard.size))
        self._objective, self._values = objective, values
        self._rescaled, self._jacobian = standardiser.values(values), standardiser.jacobian(values)
        self._standard = GroupTarget(objective, self._rescaled)

        def scale(row: Floats) -> Floats:
            mean, sd, _ = standardiser.bound_model.moments(row)
            return np.r_[mean, sd**2]

        self._scale = scale(values)
        self._scale_slopes = np.array([scale(row) - self._scale for row in values + np.eye(len(values))])

    def __call__(self, values: Floats, noise: Floats) -> tuple[Floats, Floats, Floats]:
        objective, moved, by_value = self._objective, values - self._values, np.zeros(values.shape)
        mean, variance = (self._scale + moved @ self._scale_slopes).T.reshape(2, -1, 1, LANES)
        sd, size = np.sqrt(variance), len(self._rescaled)

        def likelihood(standard: Floats) -> tuple[Floats, Floats, Floats]:
            theta = standard * sd.astype(standard.dtype) + mean.astype(standard.dtype)
            levels, by_theta, by_value[:, :size] = objective.terms.differentiate(
                objective.responses, values[:, :size], theta
            )
            ones = np.ones(theta.shape[1], theta.dtype)
            by_scale = np.vstack([ones @ by_theta, ones @ (by_theta * standard) / (2 * sd[:, 0])])
            by_value[:] += (self._scale_slopes @ by_scale).T
            return levels, by_theta * sd.astype(theta.dtype), np.zeros((LANES, size))

        density, by_rescaled, by_noise = self._standard(self._rescaled + moved @ self._jacobian.T, noise, likelihood)
        return density, by_value + by_rescaled @ self._jacobian, by_noise


class GroupTarget:
    """The joint density of one group's responses and noise, for standard traits. It is tuned at the `values`."""

    def __init__(self, objective: AdaptiveQMC, values: Floats) -> None:
        self._objective, self._values, self._dtype = objective, values, objective.terms.fastest
        self._pairs = np.triu_indices(objective.traits, 1)
        self._correlations = np.tile(objective.bound_model.moments(values).correlation[self._pairs], (LANES, 1))
        self._inverse = objective.precision(values)
        objective.centre(values)
        means = objective.persons(values).means
        self._root, self._root_slopes = _information_root(objective, values)
        whitener = np.linalg.cholesky(self._root @ self._root.T + self._inverse).T
        by_vector = _by_vector(means, self._dtype)
        in_lanes = aligned_empty((*by_vector.shape[:2], lanes_of(self._dtype)), self._dtype)
        in_lanes[:] = np.repeat(by_vector, LANES, axis=2)
        self._tuning = kernels.Tuning(
            in_lanes, _by_vector(whitener @ objective.factors, self._dtype), *_pulls(objective, values, means)
        )

    def __call__(
        self, values: Floats, noise: Floats, likelihood: Likelihood | None = None
    ) -> tuple[Floats, Floats, Floats]:
        """Return each chain's log density, and its gradients in the values and the noise.

        `values` has a row for each chain, and `noise` a column. The likelihood is by default that of the values.
        """
        objective, span = self._objective, self._objective.bound_model.trait_span
        persons, traits, moved = objective.size, objective.traits, values - self._values
        estimated = span.stop > span.start
        correlations = correlation_matrices(values[:, span].copy() if estimated else self._correlations, traits)
        whitener, prior_volume = inverse_roots(correlations)
        inverse, root_change = whitener.mT @ whitener, (moved @ self._root_slopes).reshape(LANES, traits, traits)
        roots = self._root + root_change
        shrink, volume = inverse_roots(roots @ roots.mT + inverse)

        # The items' part of g is linear in the values, apart from the square of the change in the information's root.
        change = self._inverse - inverse - root_change @ root_change.mT
        # The kernels want the chains last. Only `shrink` is not symmetric.
        change, shrinks, prior, moved = (
            np.ascontiguousarray(each.T, self._dtype) for each in (change, shrink.mT, -inverse, moved)
        )
        tuning, noise = self._tuning, noise.reshape(traits, -1)
        kept, by_noise = aligned_empty((2, *tuning.means.shape), self._dtype), np.empty(noise.shape)
        theta = aligned_empty((traits, tuning.means[:, 0].size // LANES, LANES), self._dtype)
        kernels.place_persons(tuning, moved, change, shrinks, noise, kept, theta)
        likelihood = likelihood or partial(objective.terms.differentiate, objective.responses, values)
        log_likelihoods, by_theta, by_value = likelihood(theta)
        density, (scatter, by_shrink, by_change) = kernels.pull_back_persons(
            tuning, shrinks, prior, kept, theta, log_likelihoods, by_theta, by_noise
        )
        turned = by_shrink @ shrink.mT + persons * np.eye(traits)
        turned[:, *self._pairs] = turned[:, *self._pairs[::-1]]
        # Both are twice the gradient, as each entry has a mirror image.
        by_precision, by_change = -shrink.mT @ turned @ shrink, -by_change - by_change.mT
        if estimated:
            by_correlation = inverse @ (scatter - by_precision - by_change) @ inverse - persons * inverse
            by_value[:, span] = by_correlation[:, *self._pairs]
        by_value += (by_precision @ roots + by_change @ root_change).reshape(LANES, -1) @ self._root_slopes.T
        by_value += kernels.pull_back_moved(tuning, kept[0], len(self._values)).T
        return density + persons * (volume + prior_volume), by_value, by_noise.reshape(-1, LANES)


def _information_root(objective: AdaptiveQMC, values: Floats) -> tuple[Floats, Floats]:
    """Return a root R of what the items say about an average person's traits, and its slopes: (values, traits^2).

    The information's slopes are second differences, in the traits, of the gradient in the values.
    """
    some, unit = np.arange(objective.size)[:: objective.size // SOME_PERSONS + 1], np.eye(objective.traits)
    modes, responses = objective.modes[some], objective.responses[some]
    information = objective.derivatives(values)(some, modes)[2].mean(axis=0)
    root = np.linalg.cholesky(positive_definite(information) + 0.01 * unit)

    rows, columns = np.triu_indices(objective.traits)
    ways = NUDGE * np.maximum(unit[rows], unit[columns])
    nudges = np.vstack([ways, -ways, np.zeros((LANES - 2 * len(ways) % LANES, objective.traits))])
    thetas = (
        np.ascontiguousarray(modes.T[..., None] + each.T[:, None]) for each in nudges.reshape(-1, LANES, len(unit))
    )
    gradients = np.vstack([objective.terms.differentiate(responses, values, theta)[2] for theta in thetas])
    bends = (2 * gradients[-1] - gradients[: len(ways)] - gradients[len(ways) : 2 * len(ways)]).T
    alone, slopes = bends[:, rows == columns], np.empty((len(values), *unit.shape))
    across = (bends - alone[:, rows] - alone[:, columns]) / 2
    slopes[:, rows, columns] = slopes[:, columns, rows] = (
        np.where(rows == columns, bends, across) / NUDGE**2 / len(some)
    )
    # The derivative of a Cholesky factor (Murray, 2016).
    inverse = np.linalg.inv(root)
    return root, (root @ (inverse @ slopes @ inverse.T * (np.tri(len(unit)) - unit / 2))).reshape(len(values), -1)


def _pulls(objective: AdaptiveQMC, values: Floats, means: Floats) -> tuple[Floats, Ints]:
    """Return the pulls of the values that bear on each trait, and the positions of those values.

    A pull is a person's d^2 log L / (d trait d value). It tells how that value moves the person's gradient in the
    trait, and it is 0 unless the value's item measures the trait. The differences span the person's posterior,
    given their other traits.
    """
    terms, sds = objective.terms, 1 / np.linalg.norm(np.linalg.inv(objective.factors), axis=1)
    one_point, precision = np.zeros((1, 1, objective.traits, LANES)), objective.precision(values)

    def by_term(theta: Floats) -> Floats:
        results = terms.integrate(
            objective.responses, values, precision, Placement(theta, objective.factors, one_point)
        )
        return results[:, 1 : 1 + terms.linear.shape[0]]

    found = []
    for sd, way in zip(sds.T[..., None], np.eye(objective.traits), strict=True):
        slopes = (by_term(means + sd * way) - by_term(means - sd * way)) / (2 * sd) @ terms.linear
        columns = np.flatnonzero((np.abs(slopes).max(axis=0) > 1e-6) & objective.linear.any(axis=1))
        found.append((columns, _by_vector(slopes[:, columns], terms.fastest)))
    vectors, _, rows = found[0][1].shape
    positions = np.zeros((objective.traits, max(len(columns) for columns, _ in found)), int)
    pulls = aligned_empty((vectors, *positions.shape, rows), terms.fastest)
    pulls[:] = 0
    for trait, (columns, slopes) in enumerate(found):
        positions[trait, : len(columns)], pulls[:, trait, : len(columns)] = columns, slopes
    return pulls, positions


def _by_vector(by_person: Floats, dtype: DTypeLike) -> Floats:
    """Turn (persons, ...) into (vectors, ..., persons in each), with zeros that fill the last vector."""
    rows = lanes_of(dtype) // LANES
    whole = np.zeros((-(-len(by_person) // rows), rows, *by_person.shape[1:]), dtype)
    whole.reshape(len(whole) * rows, *by_person.shape[1:])[: len(by_person)] = by_person
    return np.ascontiguousarray(np.moveaxis(whole, 1, -1))
