"""The joint posterior of items and persons, in coordinates that leave little dependence between the two.

Let Q = L L' be an average person's posterior precision at the current item values and correlations, and K = L^-1.
A person's traits are K'(K u + w), where u is linear in the values and w is whitened noise. Their centre and spread
so follow the values. Otherwise a thousand persons would hold the correlations in place wherever the items say little.
"""

import numpy as np

from simstudy.arrays import Floats
from simstudy.compiled.lanes import LANES
from simstudy.estimate.adaptive_qmc import AdaptiveQMC
from simstudy.estimate.grouped_qmc import GroupedQMC, Standardiser
from simstudy.estimate.priors import LogPrior
from simstudy.estimate.whitening import Whitening
from simstudy.score.modes import positive_definite

NUDGE = 1e-2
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
    """The joint density of one group's responses and noise, for standard traits. It is tuned at the `values`."""

    def __init__(self, objective: AdaptiveQMC, values: Floats) -> None:
        self._objective, self._values = objective, values
        objective.centre(values)
        nudged = values + NUDGE * np.eye(len(values))
        self._root = self._information_root(values)
        self._root_slopes = np.array([self._information_root(row) - self._root for row in nudged]) / NUDGE

        def precision_at(values: Floats) -> Floats:
            root = self._roots(values)
            return root @ root.T + objective.precision(values)

        means, precision = objective.persons(values).means, precision_at(values)
        slopes = np.stack([precision_at(row) - precision for row in values + 1e-6 * np.eye(len(values))], axis=2) / 1e-6
        self._centres = (means @ precision)[..., None]
        self._factors = np.linalg.cholesky(precision).T @ objective.factors
        regression = precision @ self._mean_slopes() + np.tensordot(means, slopes, 1)
        self._regression = regression.reshape(-1, len(values))

    def __call__(self, values: Floats, noise: Floats) -> tuple[Floats, Floats, Floats]:
        """Return each chain's log density, and its gradients in the values and the noise.

        `values` has a row for each chain, and `noise` a column.
        """
        objective, bound_model = self._objective, self._objective.bound_model
        persons, shape = len(objective.modes), (*objective.modes.shape, LANES)
        correlations = np.nan_to_num([bound_model.moments(row).correlation for row in values])
        spectrum, axes = np.linalg.eigh(correlations)
        inverse, roots = (axes / np.maximum(spectrum, 1e-6)[:, None]) @ axes.mT, np.nan_to_num(self._roots(values))
        shrink = np.linalg.inv(np.linalg.cholesky(positive_definite(roots @ roots.mT + inverse)))

        centres = _by_chain(self._centres + (self._regression @ (values - self._values).T).reshape(shape))
        whitened = shrink @ centres + _by_chain(self._factors @ noise.reshape(shape))
        theta = shrink.mT @ whitened
        log_likelihoods, by_theta, by_value = objective.terms.differentiate(
            objective.responses, values, _by_chain(theta)
        )
        pull = inverse @ theta
        volume = np.log(np.diagonal(shrink, axis1=1, axis2=2) / np.sqrt(spectrum)).sum(axis=1)
        density = log_likelihoods.sum(axis=0) - np.einsum("cdn,cdn->c", pull, theta) / 2 + persons * volume

        by_theta = _by_chain(by_theta) - pull
        by_whitened = shrink @ by_theta
        turned = (whitened @ by_theta.mT + by_whitened @ centres.mT) @ shrink.mT + persons * np.eye(objective.traits)
        by_precision = -shrink.mT @ (np.tril(turned) + np.tril(turned, -1).mT) @ shrink / 2
        if bound_model.distribution.width:
            by_correlation = pull @ pull.mT - persons * inverse - 2 * inverse @ by_precision @ inverse
            by_value[:, objective.bound_model.trait_span] = by_correlation[:, *np.triu_indices(objective.traits, 1)]
        by_value += np.tensordot(2 * by_precision @ roots, self._root_slopes, ((1, 2), (1, 2)))
        by_value += _by_chain(shrink.mT @ by_whitened).reshape(-1, LANES).T @ self._regression
        by_noise = self._factors.mT @ _by_chain(by_whitened)
        return density, by_value, by_noise.reshape(-1, LANES)

    def _roots(self, values: Floats) -> Floats:
        return self._root + np.tensordot(values - self._values, self._root_slopes, 1)

    def _information_root(self, values: Floats) -> Floats:
        """Return a factor of what the items say about an average person's traits."""
        modes = self._objective.modes
        some = np.arange(len(modes))[:: len(modes) // SOME_PERSONS + 1]
        information = self._objective.derivatives(values)(some, modes[some])[2].mean(axis=0)
        return np.linalg.cholesky(positive_definite(information) + 0.01 * np.eye(len(information)))

    def _mean_slopes(self) -> Floats:
        """Return how each person's traits follow the values, shaped (persons, traits, values)."""
        objective = self._objective

        def gradients(theta: Floats) -> Floats:
            return objective.on_points(
                self._values, theta, objective.factors, np.zeros((1, 1, objective.traits, LANES))
            )[1]

        steps = objective.factors.transpose(2, 0, 1)
        slopes = np.stack(
            [gradients(objective.modes + step) - gradients(objective.modes - step) for step in steps], axis=1
        )
        return objective.factors @ slopes / 2 @ np.linalg.pinv(objective.linear)


def _by_chain(array: Floats) -> Floats:
    """Turn (persons, traits, chains) into (chains, traits, persons), or back."""
    return np.ascontiguousarray(array.T)
