"""A JSON Schema of specs, for editors. It is made from the settings' declarations; the reader checks far more."""

import re
from typing import Any

from simstudy.metrics.catalogue import METRIC_NAMES
from simstudy.settings import MAPPING, Deferred, Schema, Setting, any_of, mapping_schema, one_or_more, settings_of
from simstudy.spec.fits import FIT_KEYS
from simstudy.spec.keys import GENERAL_KEYS, GENERATE, ITEM_SETTINGS, built_in_keys, model_settings
from simstudy.spec.metrics import TEST, every_metric
from simstudy.spec.study import StudyKeys
from simstudy.spec.values import CODE, TRUE_VALUE, listed_schema, value_schema

FOLLOWS_A_FACTOR = MAPPING | {"required": ["by"]}
CONDITIONS = {"$ref": "#/definitions/conditions"}


def spec_schema() -> Schema:
    definitions = {
        "conditions": _conditions(),
        "value": _with_by(value_schema()),
        "fit": _fit(),
        "metric": _metric(),
    }
    head = {"$schema": "http://json-schema.org/draft-07/schema#", "title": "A simstudy study"}
    return _with_plain_descriptions(head | mapping_schema(settings_of(StudyKeys)) | {"definitions": definitions})


def plain_text(markdown: str) -> str:
    """Drop links and backticks."""
    return re.sub(r"\[([^][]*)\]\([^)]*\)", r"\1", markdown).replace("`", "")


def _conditions() -> Schema:
    declared = dict.fromkeys(built_in_keys(), Setting(None, TRUE_VALUE, "A true item parameter."))
    declared |= model_settings() | GENERAL_KEYS
    for key, of_item in ITEM_SETTINGS.items():
        declared[key] = Setting(None, Deferred(listed_schema(of_item.kind.schema())), of_item.description)
    declared[GENERATE] = Setting(None, Deferred(CODE), "In place of model: a function that draws any kind of data.")
    properties = {
        key: {"description": entry.description} | _constant_or_factor(_with_by(entry.kind.schema()))
        for key, entry in declared.items()
    }
    # Users' parameters and named factors have names of their own.
    named_factor = {"properties": {"levels": {"additionalProperties": {"if": MAPPING, "then": CONDITIONS}}}}
    return MAPPING | {"properties": properties, "additionalProperties": named_factor}


def _constant_or_factor(shape: Schema) -> Schema:
    levels = {"additionalProperties": any_of(shape, CONDITIONS, {"type": "null"})}
    return any_of(one_or_more(shape), MAPPING | {"required": ["levels"], "properties": {"levels": levels}})


def _fit() -> Schema:
    # A user's function has arguments of its own, which may have any name.
    of_ours = {"if": {"required": ["function"]}, "else": _with_by(mapping_schema(model_settings() | FIT_KEYS, True))}
    return {"if": MAPPING, "then": of_ours, "else": FIT_KEYS["model"].kind.schema()}


def _metric() -> Schema:
    name = any_of({"enum": list(METRIC_NAMES)}, CODE)
    # Metrics may take other values under one key, and a user's function has arguments of its own.
    alike: dict[str, dict[str, Setting]] = {"test": {"": TEST}}
    for metric in every_metric():
        for key, declared in metric.settings.items():
            alike.setdefault(key, {}).setdefault(repr(declared.kind), declared)
    properties = {"metric": one_or_more(name)}
    for key, kinds in alike.items():
        shape = any_of(*(declared.kind.schema() for declared in kinds.values()))
        description = next(iter(kinds.values())).description
        properties[key] = {"description": description} | (one_or_more(shape) if key in ("test", "alpha") else shape)
    return any_of(name, MAPPING | {"properties": properties})


def _with_by(shape: Schema) -> Schema:
    """Let a value, and each value inside it, be `{by: factor, ...}`."""
    return any_of(_by_inside(shape), FOLLOWS_A_FACTOR)


def _by_inside(shape: Schema) -> Schema:
    changed = dict(shape)
    for keyword in shape.keys() & {"anyOf", "allOf"}:
        changed[keyword] = [_by_inside(option) for option in shape[keyword]]
    for keyword in shape.keys() & {"items", "additionalProperties"}:
        if isinstance(shape[keyword], dict):
            changed[keyword] = _with_by(shape[keyword])
    if "properties" in shape:
        changed["properties"] = {key: _with_by(entry) for key, entry in shape["properties"].items()}
    return changed


def _with_plain_descriptions(part: Any) -> Any:
    if isinstance(part, list):
        return [_with_plain_descriptions(entry) for entry in part]
    if not isinstance(part, dict):
        return part
    return {
        key: plain_text(entry) if key == "description" and isinstance(entry, str) else _with_plain_descriptions(entry)
        for key, entry in part.items()
    }
