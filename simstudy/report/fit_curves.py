"""What a fit's figures show of one group, all from its category probabilities."""

from dataclasses import dataclass

import numpy as np

from simstudy.arrays import Bools, Floats
from simstudy.model.bound import BoundModel
from simstudy.score.information import conditional_reliability, item_information


@dataclass(frozen=True, eq=False)
class FitCurves:
    """Trait values `theta` are shaped (traits, points)."""

    bound_model: BoundModel
    values: Floats
    names: tuple[str, ...]
    form: Bools
    """Which items the group was given."""
    group: str = ""
    """Empty if the fit has only one."""

    @property
    def traits(self) -> tuple[str, ...]:
        return self.bound_model.model.traits

    def probabilities(self, theta: Floats) -> list[Floats]:
        return self.bound_model.item_tables(self.values, theta)

    def information(self, theta: Floats, items: list[int] | None) -> Floats:
        """Of the form, or of some of its items, shaped (points, traits, traits)."""
        chosen = self.form if items is None else self.form & np.isin(np.arange(len(self.form)), items)
        return item_information(self.bound_model, self.values, theta)[chosen].sum(axis=0)

    def reliability(self, theta: Floats, items: list[int] | None) -> Floats:
        return conditional_reliability(self.bound_model.moments(self.values), self.information(theta, items))
