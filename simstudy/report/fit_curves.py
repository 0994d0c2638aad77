"""What a fit's figures show, all from its category probabilities."""

from dataclasses import dataclass

from simstudy.arrays import Floats
from simstudy.estimate.result import Estimates
from simstudy.score.information import conditional_reliability, item_information


@dataclass(frozen=True)
class FitCurves:
    """Trait values `theta` are shaped (traits, points)."""

    estimates: Estimates
    names: tuple[str, ...]

    @property
    def traits(self) -> tuple[str, ...]:
        return self.estimates.bound_model.model.traits

    def population(self) -> tuple[Floats, Floats]:
        """Return the traits' mean and covariance under the fit."""
        moments = self.estimates.bound_model.moments(self.estimates.values)
        return moments.mean, moments.covariance

    def probabilities(self, theta: Floats) -> list[Floats]:
        return self.estimates.bound_model.item_tables(self.estimates.values, theta)

    def information(self, theta: Floats, items: list[int] | None) -> Floats:
        """Of some or all items, shaped (points, traits, traits)."""
        return item_information(self.estimates.bound_model, self.estimates.values, theta)[
            slice(None) if items is None else items
        ].sum(axis=0)

    def reliability(self, theta: Floats, items: list[int] | None) -> Floats:
        return conditional_reliability(
            self.estimates.bound_model.moments(self.estimates.values), self.information(theta, items)
        )
