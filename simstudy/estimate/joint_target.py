"""The joint posterior of items and persons, in coordinates that leave little dependence between the two.

Let Q = L L' be an average person's posterior precision at the current item values and correlations, and K = L^-1.
A person's traits are m + K' F (w + F' K g). Here w is noise, m is their posterior mean at the peak, and K' F is a root
of their covariance. g is the change since the peak in their posterior's gradient, so that the traits take a Newton
step. Their centre and spread so follow the values. Otherwise a thousand persons would hold the correlations in place
wherever the items say little.
"""

import numpy as np
from numpy.typing import DTypeLike

from simstudy.arrays import Floats, Ints
from simstudy.compiled.lanes import LANES, aligned_empty, lanes_of
from simstudy.distributions.matrix_kernels import correlation_matrices, inverse_roots
from simstudy.estimate import joint_kernels as kernels
from simstudy.estimate.adaptive_qmc import AdaptiveQMC
from simstudy.estimate.grouped_qmc import GroupedQMC, Standardiser
from simstudy.estimate.point_terms import Placement, in_whole_vectors
from simstudy.estimate.priors import LogPrior
from simstudy.estimate.whitening import Whitening
from simstudy.score.modes import positive_definite

NUDGE = 0.1
SOME_PERSONS = 256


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
        self._starts = whitening.size + objective.traits * np.cumsum([0, *sizes[:-1]])

    def __call__(self, z: Floats) -> tuple[Floats, Floats]:
        whitened, *noises = np.split(z, self._starts)
        values, log_jacobian, pullback = self._whitening(whitened.T)
        each = zip(self._groups, np.split(values, len(noises), axis=1), noises, strict=True)
        densities, by_values, by_noises = zip(*(group(rows, noise) for group, rows, noise in each), strict=True)
        by_value = np.hstack(by_values)
        density = log_jacobian + sum(densities) + self._prior.add_to(by_value, values)
        return density, np.concatenate([pullback(by_value).T, *by_noises])


class StandardisedTarget:
    """A `GroupTarget` for traits of any means and variances."""

    def __init__(self, objective: AdaptiveQMC, standardiser: Standardiser, values: Floats) -> None:
        objective.follow(np.eye(standardiser.standard.size))
        self._standardiser, self._standard = standardiser, GroupTarget(objective, standardiser.values(values))

    def __call__(self, values: Floats, noise: Floats) -> tuple[Floats, Floats, Floats]:
        density, by_standard, by_noise = self._standard(np.array(list(map(self._standardiser.values, values))), noise)
        jacobians = np.array(list(map(self._standardiser.jacobian, values)))
        return density, (by_standard[:, None] @ jacobians)[:, 0], by_noise


class GroupTarget:
    """The joint density of one group's responses and noise, for standard traits. It is tuned at the `values`.

    Arrays of persons are shaped (traits, persons, chains), and other arrays have the chains first.
    """

    def __init__(self, objective: AdaptiveQMC, values: Floats) -> None:
        self._objective, self._values, self._dtype = objective, values, objective.terms.fastest
        self._pairs = np.triu_indices(objective.traits, 1)
        self._correlations = np.tile(objective.bound_model.moments(values).correlation[self._pairs], (LANES, 1))
        self._inverse = objective.precision(values)
        objective.centre(values)
        means = objective.persons(values).means
        self._means = in_whole_vectors(np.repeat(means.T[..., None], LANES, axis=2), self._dtype)
        self._root, self._root_slopes = _information_root(objective, values)

        whitener = np.linalg.cholesky(self._root @ self._root.T + self._inverse).T
        self._factors = _by_vector(whitener @ objective.factors, self._dtype)
        self._mixed_columns, self._mixed = _mixed(objective, values, means)

    def __call__(self, values: Floats, noise: Floats) -> tuple[Floats, Floats, Floats]:
        """Return each chain's log density, and its gradients in the values and the noise.

        `values` has a row for each chain, and `noise` a column.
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
        pulled = self._new()
        kernels.multiply_mixed(self._mixed, self._mixed_columns, np.ascontiguousarray(moved.T, self._dtype), pulled)
        pulled = self._by_chain(self._inverse - inverse - root_change @ root_change.mT, self._means, pulled)
        noise = in_whole_vectors(noise.reshape(traits, persons, LANES), self._dtype)
        whitened = self._by_person(self._by_person(self._by_chain(shrink, pulled), noise, transposed=True))
        theta = self._by_chain(shrink.mT, whitened, self._means)
        log_likelihoods, by_theta, by_value = objective.terms.differentiate(objective.responses, values, theta)
        scatter = kernels.outer_products(theta, theta)
        density = log_likelihoods.sum(axis=0, dtype=float) - (inverse * scatter).sum(axis=(1, 2)) / 2

        by_theta = self._by_chain(-inverse, theta, by_theta)
        by_noise = self._by_person(self._by_chain(shrink, by_theta), transposed=True)
        by_shrunk = self._by_person(by_noise)
        by_pulled = self._by_chain(shrink.mT, by_shrunk)
        by_shrink = kernels.outer_products(whitened, by_theta) + kernels.outer_products(by_shrunk, pulled)
        turned = by_shrink @ shrink.mT + persons * np.eye(traits)
        turned[:, *self._pairs] = turned[:, *self._pairs[::-1]]
        by_precision, by_change = -shrink.mT @ turned @ shrink, -kernels.outer_products(by_pulled, self._means)
        by_change = by_change + by_change.mT  # Both are twice the gradient, as each entry has a mirror image.
        if estimated:
            by_correlation = inverse @ (scatter - by_precision - by_change) @ inverse - persons * inverse
            by_value[:, span] = by_correlation[:, *self._pairs]
        by_value += (by_precision @ roots + by_change @ root_change).reshape(LANES, -1) @ self._root_slopes.T
        by_value += kernels.pull_back_mixed(self._mixed, self._mixed_columns, by_pulled, len(self._values)).T
        return density + persons * (volume + prior_volume), by_value, by_noise[:, :persons].reshape(-1, LANES)

    def _new(self) -> Floats:
        return aligned_empty(self._means.shape, self._dtype)

    def _by_chain(self, matrices: Floats, x: Floats, added: Floats | None = None) -> Floats:
        product, in_lanes = self._new(), np.ascontiguousarray(matrices.transpose(1, 2, 0), self._dtype)
        kernels.multiply_by_chain(in_lanes, x, x[:0] if added is None else added, product)
        return product

    def _by_person(self, x: Floats, added: Floats | None = None, transposed: bool = False) -> Floats:
        product = self._new()
        kernels.multiply_by_person(self._factors, transposed, x, x[:0] if added is None else added, product)
        return product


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


def _mixed(objective: AdaptiveQMC, values: Floats, means: Floats) -> tuple[Ints, Floats]:
    """Return the positions of the values that bear on each trait, and the `mixed` of those values on the trait.

    A pull is a person's d^2 log L / (d trait d value). It tells how that value moves the person's gradient in the
    trait, and it is 0 unless the value's item measures the trait. The differences span the person's posterior.
    """
    terms, sds = objective.terms, np.linalg.norm(objective.factors, axis=2)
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
    mixed_columns = np.zeros((objective.traits, max(len(columns) for columns, _ in found)), int)
    mixed = np.zeros((objective.traits, vectors, mixed_columns.shape[1], rows), terms.fastest)
    for trait, (columns, slopes) in enumerate(found):
        mixed_columns[trait, : len(columns)], mixed[trait, :, : len(columns)] = columns, slopes
    return mixed_columns, mixed


def _by_vector(by_person: Floats, dtype: DTypeLike) -> Floats:
    """Turn (persons, ...) into (vectors, ..., persons in each), with zeros that fill the last vector."""
    rows = lanes_of(dtype) // LANES
    whole = np.zeros((-(-len(by_person) // rows), rows, *by_person.shape[1:]), dtype)
    whole.reshape(len(whole) * rows, *by_person.shape[1:])[: len(by_person)] = by_person
    return np.ascontiguousarray(np.moveaxis(whole, 1, -1))
