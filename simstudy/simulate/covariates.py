"""Variables of the persons that are observed, and their true effects on the traits."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from simstudy.arrays import Floats
from simstudy.simulate.true_traits import TrueTraits
from simstudy.simulate.values import Listed
from simstudy.traits.distribution import Moments


@dataclass(frozen=True, eq=False)
class Covariates:
    """theta = x @ effects + residual, where x holds a person's covariates and is independent of the residual."""

    variables: TrueTraits
    """The distribution of x, with a value for each name."""
    effects: Floats
    """Shaped (covariates, traits)."""

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(self.variables.values)

    def moments(self, persons: int) -> Moments:
        """Of x. Values that are listed in order have the correlations of their lists."""
        values = list(self.variables.values.values())
        mean, sd = np.array([value.moments(persons) for value in values], float).T
        if self.variables.correlation is not None:
            return Moments(mean, sd, self.variables.correlation)
        correlation = np.eye(len(values))
        in_order = {
            number: np.resize(value.entries, persons)
            for number, value in enumerate(values)
            if isinstance(value, Listed) and not value.shuffled and sd[number] > 0
        }
        if len(in_order) > 1:
            correlation[np.ix_(list(in_order), list(in_order))] = np.corrcoef(list(in_order.values()))
        return Moments(mean, sd, correlation)

    def trait_moments(self, residual: Moments, persons: int) -> Moments:
        """Return those of theta: the mean m_x B + m_e and the covariance B' S_x B + S_e, for the effects B."""
        of_x = self.moments(persons)
        covariance = self.effects.T @ of_x.covariance @ self.effects + residual.covariance
        return Moments.from_covariance(of_x.mean @ self.effects + residual.mean, covariance)

    def content(self) -> dict[str, Any]:
        """It leaves out the names, which change no data."""
        content = {"values": [value.content() for value in self.variables.values.values()]}
        if self.variables.correlation is not None:
            content["correlation"] = self.variables.correlation.tolist()
        return content | {"effects": self.effects.tolist()}
