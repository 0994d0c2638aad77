"""Named distributions, for drawing true values and as priors."""

from simstudy.distributions.base import DISTRIBUTION, DISTRIBUTIONS, Density, Distribution, parse_distribution
from simstudy.distributions.multivariate import MultivariateNormal, parse_correlation
from simstudy.distributions.univariate import Normal

__all__ = [
    "DISTRIBUTION",
    "DISTRIBUTIONS",
    "Density",
    "Distribution",
    "MultivariateNormal",
    "Normal",
    "parse_correlation",
    "parse_distribution",
]
