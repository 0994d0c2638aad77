"""One fit to one replication, beside its truth: all that a metric can measure on a worker."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Protocol, TypeVar

import numpy as np

from simstudy.arrays import Floats
from simstudy.data import Dataset
from simstudy.diagnose.catalogue import Diagnosis
from simstudy.estimate.estimator import Method
from simstudy.estimate.parameter_table import ParameterTable
from simstudy.estimate.result import Estimates, Result
from simstudy.metrics.record import Columns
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

    def coding(self, items: tuple[Item, ...]) -> Coding: ...

    def parameters(self, items: tuple[Item, ...], groups: int = 1) -> ParameterTable: ...


@dataclass(eq=False)
class Trial:
    """`values` and `scores` point the way of the true traits, and `result` holds them as they were estimated."""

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
            if movable and true is not None and scores.estimate[:, number] @ (true - true.mean()) < 0:
                signs[number] = -1
        if signs.min() < 0:
            mirrored = estimates.parameters.rescale(np.nan_to_num(estimates.values), 0 * signs, signs)
            if np.isnan(mirrored).any():  # The model has no mirror image.
                return np.abs(signs)
        return signs

    @cached_property
    def reflected(self) -> bool:
        return bool(self.signs.min() < 0)

    @cached_property
    def values(self) -> Floats:
        """The estimates of all groups, in the order of their labels."""
        assert self.estimates
        values = self.estimates.values
        return self.estimates.parameters.rescale(values, 0 * self.signs, self.signs) if self.reflected else values

    @cached_property
    def scores(self) -> Scores:
        scores = self.result.scores
        assert scores
        return scores._replace(estimate=scores.estimate * self.signs) if self.reflected else scores

    @cached_property
    def diagnosis(self) -> Diagnosis:
        return Diagnosis(self.result, self.data, self.fit.method, self.truth.sample.data.items, self.coding)

    def once(self, compute: Callable[..., Answer], *settings: Hashable) -> Answer:
        """Return `compute(self, *settings)`, which is worked out once however many statistics ask for it."""
        key = (compute, settings)
        if key not in self._answers:
            self._answers[key] = compute(self, *settings)
        return self._answers[key]
