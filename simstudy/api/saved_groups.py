"""The groups, the trait distributions and the constraints of a fit, written as the study of `fit --out` has them."""

from typing import Any

import numpy as np
import pandas as pd

from simstudy.api.fit_results import FitResults, value_rows, values_frame, with_scaling_constant
from simstudy.arrays import Bools, Floats, Ints
from simstudy.estimate.constraints import shared_values
from simstudy.model.bound import NO_ITEM, BoundModel
from simstudy.selection import ItemSelection
from simstudy.settings import changed_settings
from simstudy.spec.grouping import Written
from simstudy.spec.keys import TEST_KEYS
from simstudy.traits.distribution import trait_family
from simstudy.traits.regression import Regression
from simstudy.traits.shaped import Shaped

COMPONENT_SD = 0.15


def true_items(fitted: FitResults) -> pd.DataFrame:
    """Return each item as the reference group has it, or else as the first group that was given it."""
    estimates = fitted.estimates
    reference = estimates.parameters.by_group(estimates.values)[0]
    rows = value_rows(estimates.bound_model.labels, fitted.data.item_names, estimate=reference)
    of_items = [row for row in rows if row["item"] is not None]
    return values_frame(with_scaling_constant(of_items, fitted.settings.model, "estimate"))


def person_conditions(fitted: FitResults, kept: list[int]) -> dict[str, Any]:
    """Return the keys that describe the persons. Only the `kept` items are in the study, where they count from 1."""
    estimates = fitted.estimates
    bound_model, rows = estimates.bound_model, estimates.parameters.by_group(estimates.values)
    covariates = _covariates(fitted, slice(None))
    if not fitted.group_names:
        return _traits(bound_model, rows[0]) | covariates
    groups = {}
    for group, (name, row) in enumerate(zip(fitted.group_names, rows, strict=True)):
        share = fitted.group_sizes[name] / fitted.n_persons
        groups[name] = (
            {"share": round(share, 6)} | _traits(bound_model, row) | _covariates(fitted, fitted.data.members[group])
        )
        form = [place for place, item in enumerate(kept, 1) if fitted.data.forms[group][item]]
        if len(form) < len(kept):
            groups[name]["items"] = form
        if replaced := _replaced(bound_model, np.where(_links(fitted), rows[0], row), rows[0], kept):
            groups[name]["replace"] = replaced
    return covariates | {"groups": groups}


def _links(fitted: FitResults) -> Bools:
    """Return which values the items that link separate calibrations have. Those differ between groups by chance."""
    grouping, bound_model = fitted.settings.grouping, fitted.estimates.bound_model
    if grouping.link and grouping.anchors:
        anchors = grouping.anchors.numbers(fitted.data.item_names)
        return np.isin(bound_model.labels.item, anchors) | shared_values(bound_model)
    return np.full(bound_model.size, bool(grouping.link))


def _traits(bound_model: BoundModel, values: Floats) -> dict[str, Any]:
    moments, traits = bound_model.moments(values), bound_model.distribution.traits
    if isinstance(bound_model.distribution, Shaped):
        return {traits[0]: _mixture(bound_model.distribution, values[bound_model.trait_span])}
    families = list(dict.fromkeys(map(trait_family, traits)))
    if len(families) == 1 < len(traits):
        return {families[0]: {"dist": "mvnormal", "mean": moments.mean.tolist(), "cov": moments.covariance.tolist()}}
    found: dict[str, Any] = {}
    for trait, mean, sd in zip(traits, moments.mean.tolist(), moments.sd.tolist(), strict=True):
        if trait in TEST_KEYS:  # The specific traits of testlets are always standard normal.
            found[trait] = {"dist": "normal", "mean": mean, "sd": sd}
    return found | ({"correlation": float(moments.correlation[0, 1])} if len(found) == 2 else {})


def _mixture(shaped: Shaped, values: Floats) -> dict[str, Any]:
    """Describe an estimated density by narrow normal components, with the same mean and SD."""
    (mean,), (sd,), _ = shaped.moments(values)
    standard = np.arange(-6, 6.1, 0.25)
    weights = shaped.curve(values, mean + sd * standard)
    standard, weights = standard[weights > 1e-4], weights[weights > 1e-4] / weights[weights > 1e-4].sum()
    centred = standard - standard @ weights
    means = mean + sd * centred * np.sqrt((1 - COMPONENT_SD**2) / (centred**2 @ weights))
    components = [
        {"dist": "normal", "mean": each, "sd": round(sd * COMPONENT_SD, 5)} for each in means.round(5).tolist()
    ]
    return {"dist": "mixture", "components": components, "weights": weights.round(7).tolist()}


def _covariates(fitted: FitResults, persons: Ints | slice) -> dict[str, Any]:
    """Give each covariate its estimated effect, and the mean and SD that it has from its origin among the `persons`."""
    bound_model, data = fitted.estimates.bound_model, fitted.data
    regression = bound_model.distribution
    if not isinstance(regression, Regression):
        return {}
    design = regression.design(data.covariates, data.covariate_names)[persons]
    effects, found = regression.effects(fitted.estimates.values[bound_model.trait_span]).tolist(), {}
    for name, column, effect in zip(regression.covariates, design.T, effects, strict=True):
        shape: dict[str, Any] = {"dist": "normal", "mean": column.mean().round(9), "sd": column.std()}
        if not np.ptp(column):
            shape = {"each": [column[0]]}
        elif np.isin(column, (0, 1)).all():
            shape = {"dist": "bernoulli", "p": column.mean().clip(0.001, 0.999)}
        found[name] = shape | {"effect": effect if len(effect) > 1 else effect[0]}
    return {"covariates": found}


def _replaced(bound_model: BoundModel, values: Floats, reference: Floats, kept: list[int]) -> list[dict[str, Any]]:
    labels, found = bound_model.labels, []
    differs = (values != reference) & (labels.item != NO_ITEM)
    for name in dict.fromkeys(labels.name[differs]):
        of_name = labels.name == name
        items = [item for item in kept if (differs & of_name & (labels.item == item)).any()]
        rows = [values[of_name & (labels.item == item)].tolist() for item in items]
        if items:
            found.append(
                {
                    "items": [kept.index(item) + 1 for item in items],
                    name: {"each": [row[0] if len(row) == 1 else row for row in rows]},
                }
            )
    return found


def fit_entry(fitted: FitResults, kept: list[int]) -> dict[str, Any]:
    """Return the keys that give the study's fit the same constraints."""
    grouping, names = fitted.settings.grouping, fitted.data.item_names

    def places(selection: ItemSelection) -> list[int]:
        return [kept.index(item) + 1 for item in selection.numbers(names) if item in kept]

    entry = {key: value for key, value in changed_settings(grouping).items() if key not in ("differ", "fix")}
    entry |= {
        key: value for key, value in changed_settings(fitted.settings.population).items() if key != "plausible_values"
    }
    if not fitted.group_names:
        entry.pop("groups", None)
    if grouping.anchors:
        entry["anchors"] = places(grouping.anchors) or "none"
    differ = {name: places(selection) if selection else "all" for name, selection, _ in grouping.differ}
    entry["differ"] = {name: items for name, items in differ.items() if items}
    entry["fix"] = [fixed for written in grouping.fix if (fixed := _fixed(written, names, kept))]
    entry = {key: value for key, value in entry.items() if value not in ({}, [])}
    return {"label": fitted.settings.model.name} | entry if entry else {}


def _fixed(written: Written, names: tuple[str, ...], kept: list[int]) -> dict[str, Any]:
    name, selection, rows = written
    if selection is None and (len(rows) == 1 or len(kept) == len(names)):
        return {name: rows[0] if len(rows) == 1 else {"each": rows}}
    items = selection.numbers(names) if selection else range(len(names))
    by_place = {kept.index(item) + 1: rows[n % len(rows)] for n, item in enumerate(items) if item in kept}
    return {"items": list(by_place), name: {"each": list(by_place.values())}} if by_place else {}
