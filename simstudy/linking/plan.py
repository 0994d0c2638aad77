"""Which groups are calibrated on which items and linked through which, and whether that is possible."""

from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np

from simstudy.data import Forms
from simstudy.errors import InputError
from simstudy.estimate.constraints import Constraints, Selection, shared_values
from simstudy.estimate.estimator import Estimator
from simstudy.estimate.identification import scale_objection
from simstudy.estimate.parameter_table import ParameterTable, parameter_table
from simstudy.linking.constants import FIXED_PARAMETER, Constants, Link
from simstudy.linking.subtest import subtest
from simstudy.model.bound import NO_ITEM, BoundModel


class Step(NamedTuple):
    """One group's place in the chain of links. Items count from 0."""

    group: int
    form: tuple[int, ...]
    common: tuple[int, ...]
    """The items that link it to the groups before it."""


@lru_cache(maxsize=256)
def chain(forms: Forms, anchors: tuple[int, ...] | None, names: tuple[str, ...]) -> tuple[Step, ...]:
    """Order the groups so that each has common items with one before it, or refuse. The `anchors` count from 1."""
    waiting = {group: tuple(np.flatnonzero(form).tolist()) for group, form in enumerate(forms)}
    may_link = set(range(len(forms[0]))) if anchors is None else {anchor - 1 for anchor in anchors}
    steps = [Step(0, waiting.pop(0), ())]
    while waiting:
        linked = may_link & {item for step in steps for item in step.form}
        group = next((group for group, form in waiting.items() if linked & set(form)), None)
        if group is None:
            what, way_out = ("item", "Give the forms common items") if anchors is None else ("anchor", "Add anchors")
            raise InputError(
                f"group {names[min(waiting)]} cannot be linked, since its form shares no {what} with that of "
                f"{names[0]} or of a group that is linked to it. {way_out}."
            )
        items = waiting.pop(group)
        steps.append(Step(group, items, tuple(sorted(linked & set(items)))))
    return tuple(steps)


@dataclass(frozen=True)
class LinkingPlan:
    """Of the `constraints`, the anchors are the items that may link, and values are held in every group."""

    bound_model: BoundModel
    constraints: Constraints
    link: Link
    forms: Forms
    group_names: tuple[str, ...]

    @cached_property
    def parameters(self) -> ParameterTable:
        """The table of the linked estimates, in which every item differs between the groups that have it."""
        apart = Constraints(anchors=(), held=self.constraints.held)
        if shared := tuple(sorted(set(self.bound_model.labels.name[shared_values(self.bound_model)]))):
            apart = apart.freeing(Selection(shared))
        return apart.table(self.bound_model, len(self.forms), self.forms)

    @property
    def steps(self) -> tuple[Step, ...]:
        return chain(self.forms, self.constraints.anchors, self.group_names)

    def check(self, method: Estimator) -> None:
        if self.bound_model.trait_count > 1 or not self.bound_model.parts:
            raise InputError("groups: separate needs an item model of one trait. Use groups: equal.")
        # Move arbitrary values to another scale, to see which of them follow it.
        whole = self.parameters
        values = whole.by_group(whole.values(np.random.default_rng(0).uniform(0.3, 0.8, whole.count)))[0]
        moved = Constants(1.0 if self.bound_model.model.in_logits else 1.5, 0.5).applied(whole.bound_model, values)
        if self.link.method != FIXED_PARAMETER and np.isnan(moved).any():
            raise InputError(f"the model does not say how its parameters follow a scale. Use link: {FIXED_PARAMETER}.")
        held = whole.labels.fixed[: len(values)] & (whole.bound_model.labels.item != NO_ITEM)
        if (changed := held & (np.abs(moved - values) > 1e-9)).any():
            raise InputError(
                f"a fixed {whole.bound_model.labels.name[changed][0]} would set the scale that the link is to find. "
                "Leave it out, or use groups: equal."
            )
        for step in self.steps:
            if step.common:
                self.link.check(subtest(self.bound_model, step.common).bound_model)
            if not (step.common and self.link.method == FIXED_PARAMETER):
                table = self.table_of(step)
                if reason := scale_objection(table):
                    raise InputError(f"in group {self.group_names[step.group]} alone, {reason}.")
                method.check(table)

    def table_of(self, step: Step) -> ParameterTable:
        """Return the table of one group's own calibration."""
        return _table_of_form(self.parameters, self.bound_model, step.form)


@lru_cache(maxsize=256)
def _table_of_form(whole: ParameterTable, bound_model: BoundModel, form: tuple[int, ...]) -> ParameterTable:
    part, positions = subtest(bound_model, form)
    held = np.full(part.size, np.nan)
    held[: part.trait_span.start] = whole.held[0, positions[: part.trait_span.start]]
    return parameter_table(part).holding(held)
