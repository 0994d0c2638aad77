"""What a fit's figures show, all from its category probabilities."""

from dataclasses import dataclass

import numpy as np

from simstudy.arrays import Floats
from simstudy.estimate.result import Estimates

_STEP = 1e-4


@dataclass(frozen=True)
class FitCurves:
    """Trait values `theta` are shaped (traits, points)."""

    estimates: Estimates
    names: list[str]

    @property
    def traits(self) -> tuple[str, ...]:
        return self.estimates.form.model.traits

    def population(self) -> tuple[Floats, Floats]:
        """Return the traits' mean and covariance under the fit."""
        return np.zeros(len(self.traits)), np.eye(len(self.traits))

    def probabilities(self, theta: Floats) -> list[Floats]:
        """Return each item's table, shaped (categories, points)."""
        tables = self.estimates.form.tables(self.estimates.values, theta)
        by_item = {int(item): own for part, table in tables for item, own in zip(part.items, table, strict=True)}
        return [by_item[item] for item in range(len(by_item))]

    def information(self, theta: Floats, items: list[int] | None) -> Floats:
        """Return the Fisher information of some or all items, shaped (points, traits, traits)."""
        # With r the root of a probability, the information is 4 sum(r' r'), which divides by nothing.
        nudges = _STEP * np.eye(len(theta))[:, :, None]
        above, below = ([self.probabilities(theta + sign * nudge) for nudge in nudges] for sign in (1, -1))
        total = np.zeros((theta.shape[1], len(theta), len(theta)))
        for item in range(len(self.names)) if items is None else items:
            slopes = (np.sqrt([own[item] for own in above]) - np.sqrt([own[item] for own in below])) / _STEP
            total += np.einsum("jcp,kcp->pjk", slopes, slopes)
        return total

    def reliability(self, theta: Floats, items: list[int] | None) -> Floats:
        """Return 1 - posterior variance / population variance for each trait, shaped (points, traits)."""
        covariance = self.population()[1]
        posterior = np.linalg.inv(self.information(theta, items) + np.linalg.inv(covariance))
        return 1 - np.diagonal(posterior, axis1=1, axis2=2) / np.diag(covariance)
