"""The root integrated squared error of the trait's density."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from simstudy.arrays import Floats
from simstudy.diagnose.context import Undefined
from simstudy.distributions.univariate import Bernoulli
from simstudy.metrics.intervals import Scale
from simstudy.metrics.need import Statistic, Values
from simstudy.metrics.record import ALL_GROUPS
from simstudy.metrics.trial import Trial
from simstudy.simulate.generator import Condition
from simstudy.simulate.values import Drawn
from simstudy.traits.distribution import Moments
from simstudy.traits.shaped import Shaped

SPACING = 0.02
POINTS = np.arange(-400, 401) * SPACING


@dataclass(frozen=True)
class DensityRise(Statistic):
    """sqrt(integral of (estimated - true)^2) of the two densities, each with mean 0 and SD 1, from -8 to 8.

    A fit that assumes a normal trait has one too, which is what an estimated density must improve on.
    """

    name = "density_rise"
    scale = Scale.SIZE

    def measure(self, trial: Trial) -> Iterable[Values]:
        condition, estimates = trial.truth.condition, trial.estimates
        if estimates is None or len(trial.traits) > 1 or len(condition.model.traits) > 1:
            raise Undefined("it needs an item model of one trait, for the data and the fit")
        distribution, estimated = estimates.bound_model.distribution, np.exp(-(POINTS**2) / 2) / np.sqrt(2 * np.pi)
        if isinstance(distribution, Shaped):
            shape = estimates.values[estimates.bound_model.trait_span][distribution.added]
            estimated = distribution.density.curve(shape, POINTS * trial.signs)
        if estimates.parameters.groups == 1:
            wholes = {ALL_GROUPS: _true_density(condition.each_group, condition.pooled_population)}
        else:
            wholes = {n: _true_density([group], group.population) for n, group in enumerate(condition.each_group, 1)}
        for group, true in wholes.items():
            yield Values(np.sqrt(SPACING * ((estimated - true) ** 2).sum()), group=group)


def _true_density(groups: Sequence[Condition], moments: Moments) -> Floats:
    """Return that of the groups together, standardised by their `moments`."""
    edges, shares = moments.mean + moments.sd * np.append(POINTS - SPACING / 2, POINTS[-1] + SPACING / 2), []
    for group in groups:
        (value,) = group.traits.values.values()
        if group.covariates or not isinstance(value, Drawn) or isinstance(value.distribution, Bernoulli):
            raise Undefined("the true trait must be drawn from one continuous distribution, with no covariates")
        shares.append(np.diff(value.distribution.cdf(edges)))
    return np.average(shares, axis=0, weights=[group.persons for group in groups]) / SPACING
