"""The statistics of DIF as metrics, and which items the truth gives DIF."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from simstudy.arrays import Floats
from simstudy.diagnose.context import Undefined
from simstudy.diagnose.dif.by_model import anchors_of, fits_groups_together, studied_items, tested_values
from simstudy.diagnose.dif.statistics import BY_MODEL, logistic_terms
from simstudy.errors import InputError
from simstudy.metrics.diagnostics import Catalogued
from simstudy.metrics.need import PlannedCell, Values
from simstudy.metrics.trial import Trial
from simstudy.metrics.truth import true_values
from simstudy.simulate.generator import SAME

VIOLATIONS = ("testlets", "careless", "omissions_by_response")
GAPS = ("omission_rate", "omission_slope", "not_reached")
"""These change the responses only for a fit that scores the missing ones."""


@dataclass(frozen=True)
class DifStatistic(Catalogued):
    @property
    def parameters(self) -> tuple[str, ...]:
        return tuple(self.changed().get("parameter", ()))

    def check(self, cells: Sequence[PlannedCell]) -> None:
        """Refuse a statistic that no fit of the study could give."""
        grouped = [cell for cell in cells if len(cell.condition.groups) > 1]
        if not grouped:
            raise InputError("a test of DIF needs two or more groups. Add groups under conditions.")
        reason = ""
        for cell in grouped:
            for label in cell.fits:
                try:
                    self._check_fit(cell, label)
                    return
                except (InputError, Undefined) as error:
                    reason = reason or f"{str(error).rstrip('.')}."
        raise InputError(reason)

    def _check_fit(self, cell: PlannedCell, label: str) -> None:
        by_model = self.name.startswith(BY_MODEL)
        if not by_model:
            logistic_terms(self.parameters)
        if not by_model and not cell.fits[label].model.defaults():
            return
        table = cell.table(label)
        if by_model and (
            cell.fits[label].method.name != "mml" or not fits_groups_together(table, cell.condition.forms)
        ):
            raise InputError("it needs a fit with method: mml and groups: equal")
        if by_model:
            tested_values(table.bound_model, self.parameters)
        if self.changed().get("purify") and 0 < anchors_of(table).sum() < len(table.bound_model.items):
            raise InputError("purify chooses the anchors, so it needs a fit that names none")

    def measure(self, trial: Trial) -> Iterable[Values]:
        """Anchors are not meant to be tested, so they do not count as items that had no test."""
        values = trial.diagnosis.find(self.name, **self.changed())
        anchors = anchors_of(trial.estimates.parameters) if trial.estimates else np.ones(len(values), bool)
        items = np.flatnonzero(studied_items(anchors))
        yield Values(values[items], item=items + 1, null_false=lambda: self.null_false(trial, values.shape)[items])

    def null_false(self, trial: Trial, shape: tuple[int, ...]) -> Floats:
        """An item has DIF if any of its true values differs between the groups, or else any of those that are named.

        The logistic regression's test of the group alone takes the slopes as equal, so it is of the whole item.
        """
        differs = trial.truth.sample.differing_items.astype(float)
        if _groups_differ_otherwise(trial):
            return np.full(shape, np.nan)
        if not self.parameters or (self.name == "dif_logistic_p" and logistic_terms(self.parameters)[0]):
            return differs
        return np.where(differs, _named_values_differ(trial, self.parameters), 0.0)


def _named_values_differ(trial: Trial, parameters: tuple[str, ...]) -> Floats:
    """Return 1 or 0 for each item, on the fit's terms, and NaN where the truth has no such values."""
    found = np.full(len(trial.data.items), np.nan)
    if trial.estimates is None:
        return found
    bound_model = trial.estimates.bound_model
    try:
        tested = tested_values(bound_model, parameters)
    except InputError:  # A logistic regression tests a slope that this model's items do not have to themselves.
        return found
    groups = range(trial.data.group_count)
    gaps = np.ptp([true_values(trial.truth, bound_model, trial.coding, False, group) for group in groups], axis=0)
    for item in range(len(found)):
        found[item] = gaps[tested & (bound_model.labels.item == item)].max(initial=0.0)
    return np.where(np.isnan(found), np.nan, found > SAME)


def _groups_differ_otherwise(trial: Trial) -> bool:
    """Whether something besides the items' values may make an item work differently, given the fit's traits."""
    condition = trial.truth.condition
    first, *others = condition.each_group
    unlike = VIOLATIONS + GAPS if trial.coding.scores_missing else VIOLATIONS
    if any(group.step for group in condition.each_group):
        return True
    if any(getattr(group, name) != getattr(first, name) for group in others for name in unlike):
        return True
    reference, *focal = (np.concatenate([np.ravel(moment) for moment in each]) for each in condition.populations)
    return len(trial.truth.traits) > len(trial.traits) and not np.allclose(focal, reference)
