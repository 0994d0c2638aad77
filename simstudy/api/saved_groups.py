"""The groups, the trait distributions and the constraints of a fit, written as the study of `fit --out` has them."""

from typing import Any

from simstudy.api.fit_results import FitResults
from simstudy.arrays import Floats
from simstudy.model.bound import NO_ITEM, BoundModel
from simstudy.selection import ItemSelection
from simstudy.settings import changed_settings
from simstudy.spec.grouping import Written
from simstudy.traits.distribution import trait_family


def person_conditions(fitted: FitResults, kept: list[int]) -> dict[str, Any]:
    """Return the keys that describe the persons. Only the `kept` items are in the study, where they count from 1."""
    estimates = fitted.estimates
    bound_model, rows = estimates.bound_model, estimates.parameters.by_group(estimates.values)
    if not fitted.group_names:
        return _traits(bound_model, rows[0])
    groups = {}
    for group, (name, row) in enumerate(zip(fitted.group_names, rows, strict=True)):
        share = fitted.group_sizes[name] / fitted.n_persons
        groups[name] = {"share": round(share, 6)} | _traits(bound_model, row)
        form = [place for place, item in enumerate(kept, 1) if fitted.data.forms[group][item]]
        if len(form) < len(kept):
            groups[name]["items"] = form
        if replaced := _replaced(bound_model, row, rows[0], kept):
            groups[name]["replace"] = replaced
    return {"groups": groups}


def _traits(bound_model: BoundModel, values: Floats) -> dict[str, Any]:
    moments, traits = bound_model.moments(values), bound_model.distribution.traits
    families = list(dict.fromkeys(map(trait_family, traits)))
    if len(families) == 1 < len(traits):
        return {families[0]: {"dist": "mvnormal", "mean": moments.mean.tolist(), "cov": moments.covariance.tolist()}}
    found: dict[str, Any] = {}
    for trait, mean, sd in zip(traits, moments.mean.tolist(), moments.sd.tolist(), strict=True):
        found[trait] = {"dist": "normal", "mean": mean, "sd": sd}
    return found | ({"correlation": float(moments.correlation[0, 1])} if len(traits) == 2 else {})


def _replaced(bound_model: BoundModel, values: Floats, reference: Floats, kept: list[int]) -> list[dict[str, Any]]:
    labels, found = bound_model.labels, []
    differs = (values != reference) & (labels.item != NO_ITEM)
    for name in dict.fromkeys(labels.name[differs]):
        of_name = labels.name == name
        items = [item for item in kept if (differs & of_name & (labels.item == item)).any()]
        rows = [values[of_name & (labels.item == item)].tolist() for item in items]
        if items:
            found.append({"items": [kept.index(item) + 1 for item in items], name: {"each": rows}})
    return found


def fit_entry(fitted: FitResults, kept: list[int]) -> dict[str, Any]:
    """Return the keys that give the study's fit the same constraints."""
    grouping, names = fitted.settings.grouping, fitted.data.item_names

    def places(selection: ItemSelection) -> list[int]:
        return [kept.index(item) + 1 for item in selection.numbers(names) if item in kept]

    entry = {key: value for key, value in changed_settings(grouping).items() if key not in ("differ", "fix")}
    if not fitted.group_names:
        entry.pop("groups", None)
    if grouping.anchors:
        entry["anchors"] = places(grouping.anchors) or "none"
    differ = {name: places(selection) if selection else "all" for name, selection, _ in grouping.differ}
    entry["differ"] = {name: items for name, items in differ.items() if items}
    entry["fix"] = [fixed for written in grouping.fix if (fixed := _fixed(written, names, kept))]
    return {key: value for key, value in entry.items() if value not in ({}, [])}


def _fixed(written: Written, names: tuple[str, ...], kept: list[int]) -> dict[str, Any]:
    name, selection, rows = written
    if selection is None and (len(rows) == 1 or len(kept) == len(names)):
        return {name: rows[0] if len(rows) == 1 else {"each": rows}}
    items = selection.numbers(names) if selection else range(len(names))
    by_place = {kept.index(item) + 1: rows[n % len(rows)] for n, item in enumerate(items) if item in kept}
    return {"items": list(by_place), name: {"each": list(by_place.values())}} if by_place else {}
