"""The linking constants and the pairs of forms of any finished fit, however its groups came to share a scale."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from simstudy.arrays import Floats
from simstudy.data import Forms
from simstudy.estimate.parameter_table import ParameterTable
from simstudy.estimate.result import Estimates
from simstudy.linking.constants import Constants
from simstudy.linking.equating import Form
from simstudy.linking.subtest import subtest
from simstudy.model.bound import BoundModel
from simstudy.traits.distribution import Moments
from simstudy.traits.regression import Regression

MEAN, VARIANCE = "theta_mean", "theta_variance"


class GroupLink(NamedTuple):
    group: int
    """From 0."""
    constants: Constants
    errors: Constants


def linked_groups(parameters: ParameterTable) -> list[int]:
    """Return the groups whose place on the scale is estimated. There are none with several traits or covariates."""
    bound_model, labels = parameters.bound_model, parameters.labels
    if bound_model.trait_count > 1 or isinstance(bound_model.distribution, Regression):
        return []
    return labels.group[(labels.name == MEAN) & ~labels.fixed & parameters.distinct].tolist()


def constants_of(moments: Moments, bound_model: BoundModel) -> Constants:
    """A calibration of its own gives a group mean 0 and SD 1, so A is its SD and B its mean. In logits A is 1."""
    return Constants(1.0 if bound_model.model.in_logits else float(moments.sd[0]), float(moments.mean[0]))


def group_links(estimates: Estimates, values: Floats, with_errors: bool) -> Iterator[GroupLink]:
    """`values` are the estimates' own, or their mirror image."""
    bound_model, parameters = estimates.bound_model, estimates.parameters
    se = parameters.by_group(estimates.se if with_errors else np.full(len(values), np.nan))
    for group in linked_groups(parameters):
        constants = constants_of(bound_model.moments(parameters.by_group(values)[group]), bound_model)
        errors = dict(
            zip(bound_model.labels.name[bound_model.trait_span], se[group, bound_model.trait_span], strict=True)
        )
        of_slope = np.nan if bound_model.model.in_logits else errors.get(VARIANCE, np.nan) / (2 * constants.slope)
        yield GroupLink(group, constants, Constants(of_slope, errors[MEAN]))


def equating_objection(bound_model: BoundModel, forms: Forms) -> str | None:
    if len(set(forms)) < 2:
        return "it needs groups that took different forms"
    if bound_model.trait_count > 1 or isinstance(bound_model.distribution, Regression):
        return "it needs a fit of one trait without covariates"
    if not all(item.format.has_summed_score(item) for item in bound_model.items):
        return "these items have no summed score"
    return None


def new_forms(bound_model: BoundModel, by_group: Floats, forms: Forms) -> dict[int, tuple[Form, Form]]:
    """Return for each group whose form is not the reference group's its form and that one."""
    each = [
        Form(subtest(bound_model, tuple(np.flatnonzero(form).tolist())), values)
        for form, values in zip(forms, by_group, strict=True)
    ]
    return {group: (each[group], each[0]) for group, form in enumerate(forms) if form != forms[0]}
