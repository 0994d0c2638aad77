"""A JSON Schema of specs, for completion in editors. The reader checks far more than it does."""

from collections.abc import Iterable
from dataclasses import fields
from typing import Any

from simstudy.diagnose.catalogue import TESTS
from simstudy.distributions import DISTRIBUTIONS
from simstudy.metrics.request import AVERAGES, Request
from simstudy.metrics.statistics import OWN_TEST
from simstudy.model import MODELS
from simstudy.model.formats import (
    ITEM_TYPES,
)
from simstudy.model.scoring import RULES
from simstudy.spec import descriptions
from simstudy.spec.fits import FIT_KEYS, FUNCTION, GENERATING
from simstudy.spec.keys import built_in_keys, built_in_settings
from simstudy.spec.metrics import METRICS
from simstudy.spec.plain import GENERATE
from simstudy.spec.presentation import FIGURE_KEYS
from simstudy.spec.query import QUERY_KEYS
from simstudy.spec.study import KEYS, POLICIES

Schema = dict[str, Any]
CODE = {"type": "string", "pattern": r"\.py(::?\w+)?$"}
CHOICES = {
    "item_type": tuple(ITEM_TYPES),
    "keying": ("same", "mixed"),
    "spread": ("even", "random"),
    "guessing": ("fixed", "free"),
    "constraint": ("reference", "sum-zero"),
    "form": ("primary", "alternative"),
    "thresholds": ("implied", "free"),
    "pairs": ("dependent", "independent"),
    "scores": ("eap", "map", "ml"),
    "method": ("mml", "bayes", "uls"),
}


def spec_schema() -> Schema:
    count = {"type": "integer", "minimum": 0}
    shapes = {key: _any(own) for key, own in POLICIES.items()} | {
        "seed": count,
        "replications": count,
        "conditions": _ref("conditions"),
        "vary": _ref("conditions"),
        "fit": _one_or_more(_ref("fit")),
        "metrics": _one_or_more(_ref("metric")),
        "keep_scores": {"type": "boolean"},
        "time_limit": {"type": "number"},
        "precision": _keys(["mcse", "max_replications", "parameter"]),
        "tables": {"additionalProperties": _keys([*QUERY_KEYS, "rows", "columns", "digits", "errors", "caption"])},
        "figures": {"additionalProperties": _figure()},
    }
    return {
        "$schema": "http://json-schema.org/draft-07/schema#",
        "title": "A simstudy study",
        "type": "object",
        "required": ["conditions"],
        "properties": {key: _described(shapes.get(key, {}), descriptions.STUDY[key]) for key in KEYS},
        "additionalProperties": False,
        "definitions": {"conditions": _conditions(), "value": _value(), "fit": _fit(), "metric": _metric()},
    }


def _ref(name: str) -> Schema:
    return {"$ref": f"#/definitions/{name}"}


def _described(shape: Schema, description: str) -> Schema:
    return {"description": description} | ({"allOf": [shape]} if "$ref" in shape else shape)


def _any(words: Iterable[str], *others: Schema) -> Schema:
    return {"anyOf": [{"enum": list(words)}, *others]}


def _keys(names: Iterable[str], **shapes: Schema) -> Schema:
    return {"type": "object", "properties": {name: {} for name in names} | shapes}


def _one_or_more(shape: Schema) -> Schema:
    return {"anyOf": [shape, {"type": "array", "items": shape}]}


def _value() -> Schema:
    arguments = (name for kind in DISTRIBUTIONS.values() for name in (f.name for f in fields(kind)))
    names = [
        "each",
        "mix",
        "counts",
        "file",
        "column",
        "ignore",
        "by",
        "matrix",
        "spacing",
        "shared",
        "correlation",
        *arguments,
    ]
    levels = {"additionalProperties": {"anyOf": [_ref("conditions"), {}]}}
    return _keys(names, dist=_any(DISTRIBUTIONS), sort=_any(["increasing", "decreasing"]), levels=levels)


def _conditions() -> Schema:
    words = CHOICES | {"model": tuple(MODELS)}
    some = _keys(["persons", "slope", "items"])
    mappings = {
        "not_reached": some,
        "careless": _keys([*some["properties"], "right"], style=_any(["random", "straight"])),
    }
    properties = {}
    for key in (*built_in_keys(), GENERATE):
        value = mappings.get(key, _ref("value"))
        level = _any(words[key], CODE, value) if key in words else {"anyOf": [{"not": {"type": "object"}}, value]}
        properties[key] = _described(_one_or_more(level), descriptions.CONDITIONS.get(key, "A true item parameter."))
    # Users' parameters and named factors have names of their own.
    return {"type": "object", "properties": properties, "additionalProperties": {"anyOf": [_ref("value"), {}]}}


def _fit() -> Schema:
    model, follows = _any([*MODELS, GENERATING], CODE, _ref("value")), {"type": "object"}
    shapes = {key: _any(own, follows) for key, own in CHOICES.items()}
    shapes |= {"model": model, "scoring": _any(RULES, CODE, follows), "priors": {"additionalProperties": {}}}
    keys = [
        *FIT_KEYS,
        FUNCTION,
        *(key for key in built_in_settings() if any(key in m().settings for m in MODELS.values())),
    ]
    texts = descriptions.CONDITIONS | descriptions.FIT
    properties = {key: _described(shapes.get(key, {}), texts.get(key, "")) for key in keys}
    return _any([*MODELS, GENERATING], CODE, {"type": "object", "properties": properties})


def _metric() -> Schema:
    name = _any(METRICS, CODE)
    settings = (own.name for own in fields(Request) if own.name not in ("parameters", "settings"))
    shapes = {"metric": _one_or_more(name), "average": _any(AVERAGES), "test": _any([*TESTS, OWN_TEST])}
    shapes["direction"] = _any(["keyed", "signed"])
    return {"anyOf": [name, _keys(["parameter", *settings], **shapes)]}


def _figure() -> Schema:
    return _keys([*(key for keys in FIGURE_KEYS.values() for key in keys), "caption"], kind=_any(FIGURE_KEYS))
