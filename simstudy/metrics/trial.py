"""One fit to one replication, beside its truth: all that a metric can measure on a worker."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Protocol, TypeVar

import numpy as np

from simstudy.arrays import Floats
from simstudy.data import Dataset, Outline
from simstudy.diagnose.catalogue import Diagnosis
from simstudy.estimate.estimator import Method
from simstudy.estimate.parameter_table import ParameterTable
from simstudy.estimate.result import Estimates, Result
from simstudy.metrics.record import Columns
from simstudy.metrics.rescaling import rescaled
from simstudy.metrics.truth import Truth
from simstudy.model.contract import Model
from simstudy.model.items import Item
from simstudy.model.scoring import Coding
from simstudy.plugins.code import Call
from simstudy.plugins.estimator import Reported
from simstudy.score.scores import Scores

Answer = TypeVar("Answer")


class FitSettings(Protocol):
    """What metrics know of an entry of `fit`."""

    @property
    def model(self) -> Model: ...

    @property
    def method(self) -> Method: ...

    @property
    def function(self) -> Call | None: ...

    @property
    def links_groups(self) -> bool: ...

    def coding(self, items: tuple[Item, ...]) -> Coding: ...

    def table(self, outline: Outline) -> ParameterTable: ...


@dataclass(eq=False)
class Trial:
    """`values` and `scores` share the direction and scale of the `truth`. `result` has them as they were estimated."""

    fit: FitSettings
    result: Result
    data: Dataset
    """As the fit saw them, after the `coding`."""
    coding: Coding
    truth: Truth
    versus: Callable[[str], Trial]
    """Returns the fit with this label to the same replication. It must be among a need's `rivals`."""
    estimates_table: Columns = field(default_factory=dict)
    """As the record has it."""
    _answers: dict[Hashable, Any] = field(default_factory=dict)

    @property
    def estimates(self) -> Estimates | None:
        return self.result.estimates

    @property
    def traits(self) -> tuple[str, ...]:
        return self.fit.model.traits

    @cached_property
    def signs(self) -> Floats:
        """-1 for each trait that is reflected. The likelihood cannot tell a trait from its mirror image."""
        estimates, signs = self.estimates, np.ones(len(self.traits))
        implied = estimates.implied_scores if isinstance(estimates, Reported) else None
        scores = implied or self.result.scores
        if estimates is None or scores is None:
            return signs
        for number, trait in enumerate(self.traits):
            true = self.truth.traits.get(trait)
            movable = estimates.bound_model.distribution.movable[number]
            if movable and true is not None and scores.estimate[:, number] @ (true - true.sum() / len(true)) < 0:
                signs[number] = -1
        if -1 in signs.tolist():
            values, held = np.nan_to_num(estimates.values), estimates.labels.fixed
            mirrored = estimates.parameters.rescale(values, 0 * signs, signs)
            # A model may have no mirror image, and values that are held give the traits their direction.
            if np.isnan(mirrored).any() or not np.allclose(mirrored[held], values[held]):
                return np.abs(signs)
        return signs

    @cached_property
    def reflected(self) -> bool:
        return -1 in self.signs.tolist()

    @cached_property
    def compared_estimates(self) -> Estimates:
        """Those of a fit that pools the groups, or of a grid, are put on the truth's scale with their errors.

        Others stay as they are, since a reflection changes no standard error.
        """
        assert self.estimates
        return rescaled(self.estimates, *self.change) if self.truth.fitted_scale else self.estimates

    @cached_property
    def values(self) -> Floats:
        """The estimates of all groups, in the order of their labels."""
        estimates = self.compared_estimates
        if self.reflected and not self.truth.fitted_scale:
            return estimates.parameters.rescale(estimates.values, *self.change)
        return estimates.values

    @cached_property
    def scores(self) -> Scores:
        scores = self.result.scores
        assert scores
        if not self.reflected and not self.truth.fitted_scale:
            return scores
        origin, unit = self.change
        return scores._replace(estimate=(scores.estimate - origin) / unit, se=scores.se / np.abs(unit))

    @cached_property
    def change(self) -> tuple[Floats, Floats]:
        """The origin and unit of the truth's scale, on that of the estimates. A negative unit reflects."""
        origin, unit = np.zeros(len(self.traits)), np.ones(len(self.traits))
        if fitted := self.truth.fitted_scale:
            names, scale = list(self.truth.traits), self.truth.scale
            for number, trait in enumerate(self.traits):
                if trait in names:
                    row = names.index(trait)
                    origin[number], unit[number] = fitted.place(scale.origin)[row], (scale.unit / fitted.unit)[row]
        return origin * self.signs, unit * self.signs

    @cached_property
    def diagnosis(self) -> Diagnosis:
        return Diagnosis(self.result, self.data, self.fit.method, self.truth.sample.data.items, self.coding)

    def once(self, compute: Callable[..., Answer], *settings: Hashable) -> Answer:
        """Return `compute(self, *settings)`, which is worked out once however many statistics ask for it."""
        key = (compute, settings)
        if key not in self._answers:
            self._answers[key] = compute(self, *settings)
        return self._answers[key]
