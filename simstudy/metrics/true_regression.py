"""The regression of the true traits on some of the covariates, in the population."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from simstudy.arrays import Floats
from simstudy.simulate.generator import Condition
from simstudy.traits.distribution import Moments


class Joint(NamedTuple):
    """The means and covariances of some covariates, followed by those of the traits, as generated."""

    mean: Floats
    covariance: Floats
    covariates: int

    @classmethod
    def of(cls, group: Condition, names: Sequence[str]) -> Self:
        assert group.covariates
        of_x, chosen = group.covariates.moments(group.persons), [group.covariates.names.index(name) for name in names]
        with np.errstate(invalid="ignore"):  # A covariate may be constant within a group.
            among = np.nan_to_num(of_x.covariance)[chosen]
        across = among @ group.covariates.effects
        covariance = np.block([[among[:, chosen], across], [across.T, group.population.covariance]])
        return cls(np.r_[of_x.mean[chosen], group.population.mean], covariance, len(chosen))

    @classmethod
    def pooled(cls, condition: Condition, names: Sequence[str], within: bool) -> Self:
        """Of all groups together. `within` leaves out the differences between their means."""
        each = [cls.of(group, names) for group in condition.each_group]
        shares = np.array([group.persons for group in condition.each_group]) / condition.persons
        means = np.array([joint.mean for joint in each])
        covariance = np.tensordot(shares, [joint.covariance for joint in each], 1)
        if not within:
            centred = means - shares @ means
            covariance += centred.T * shares @ centred
        return cls(shares @ means, covariance, len(names))

    @property
    def effects(self) -> Floats:
        """B = S_xx^-1 S_x,theta. A covariate that is left out lends its effect to those that it correlates with."""
        count = self.covariates
        return np.linalg.lstsq(self.covariance[:count, :count], self.covariance[:count, count:], rcond=0)[0]

    def residual(self, effects: Floats, origins: Floats) -> Moments:
        """Return the moments of theta - (x - origins)'B."""
        weights = np.vstack([-effects, np.eye(effects.shape[1])])
        return Moments.from_covariance(self.mean @ weights + origins @ effects, weights.T @ self.covariance @ weights)


def true_beta(condition: Condition, names: Sequence[str], pools: bool) -> list[Floats]:
    """Return each group's B, shaped (covariates, traits). For a fit that `pools` the groups it is that of all persons.

    A covariate that is constant in a group has there the effect that the other groups give it.
    """
    common = Joint.pooled(condition, names, within=not pools).effects
    each = [Joint.of(group, names) for group in condition.each_group]
    return [
        common if pools or (np.diag(joint.covariance)[: len(names)] == 0).any() else joint.effects for joint in each
    ]
