"""A commented spec to start from."""

import json
import re

from simstudy.fields import Field
from simstudy.model import USUAL_MODEL
from simstudy.model.contract import Model
from simstudy.plugins.used import model_codes
from simstudy.settings import Setting, settings_of
from simstudy.spec.keys import GENERAL_KEYS, ITEM_SETTINGS, VIOLATIONS
from simstudy.spec.metrics import DEFAULT_METRICS
from simstudy.spec.models import named_model
from simstudy.spec.schema import plain_text
from simstudy.spec.study import StudyKeys
from simstudy.traits.distribution import trait_family

COMMENT_COLUMN = 34


def new_spec(name: str, path: str | None = None) -> str:
    """Return a spec for a built-in model or a user's file, with its generating defaults written out.

    `path` is the file as the spec is to name it.
    """
    fitted = named_model(Field(name, "the model"))
    model = fitted if fitted.defaults() else named_model(Field(USUAL_MODEL))
    written = json.dumps(path or name, ensure_ascii=False) if model_codes(fitted) else fitted.name
    study = settings_of(StudyKeys)
    fits = ["generating"] if model is fitted else ["generating", fitted.name]
    lines = [
        f"# {fitted.summary}. Run it with `simstudy run`, or see its cost with `simstudy plan`.",
        _line("name", re.sub(r"\.py\b|[^\w.-]", "", fitted.name) + "-study", study["name"]),
        *(_line(key, study[key].default, study[key]) for key in ("seed", "replications")),
        "",
        f"# {plain_text(study['conditions'].description)}",
        "conditions:",
        *(f"  {line}" for line in _conditions(model, written if model is fitted else model.name)),
        "",
        f"# {plain_text(study['fit'].description)}",
        "fit:",
        *(f"  - {fit}" for fit in fits),
        *(f"  # - {{method: {method}}}" for method in model.methods[1:]),
        "",
        f"# {plain_text(study['metrics'].description)}",
        f"metrics: [{', '.join(DEFAULT_METRICS)}]",
    ]
    return "\n".join(lines) + "\n"


def _conditions(model: Model, written: str) -> list[str]:
    lines = [
        f"model: {written}",
        _condition("N", "[500, 1000]", GENERAL_KEYS["N"]),
        _condition("J", 20, GENERAL_KEYS["J"]),
        *_settings(model),
        "# True values: a number, a distribution, {each: [...]} for each item in turn, or {file: items.csv}.",
    ]
    for key, default in model.defaults().items():
        # An omission rate would replace this one.
        prefix = "# " if key == model.violation_parameters.get("omission_rate") else ""
        lines.append(f"{prefix}{key}: {Field.of(default)}")
    for family in dict.fromkeys(map(trait_family, model.traits)):
        lines.append(f"{family}: {{dist: normal, mean: 0, sd: 1}}")
    lines.append("# Ways to break the model's assumptions:")
    for key, declared in VIOLATIONS.items():
        is_a_parameter = key == "local_dependence" and key in model.violation_parameters
        if declared.example and not is_a_parameter:
            lines.append(_condition(f"# {key}", declared.example, declared))
    return lines


def _settings(model: Model) -> list[str]:
    values = dict(model.item_settings)
    for key in model.settings:
        value = len(model.traits) if key == "traits" else model.setting(key)
        if key not in model.distribution().stated_names and value is not None:
            values[key] = value
    if len(model.traits) > 1:
        values["correlation"] = model.usual_correlation
    declared = {**model.settings, **ITEM_SETTINGS, **GENERAL_KEYS}
    lines = []
    for key, value in values.items():
        idle = value is None or key in ("categories", "traits")
        shown = declared[key].example if value is None else value
        lines.append(_condition(f"# {key}" if idle else key, shown, declared[key]))
    return lines


def _condition(key: str, value: object, declared: Setting) -> str:
    return _line(key, value, declared, COMMENT_COLUMN - 2)


def _line(key: str, value: object, declared: Setting, column: int = COMMENT_COLUMN) -> str:
    first_sentence = re.split(r"(?<=\.) (?=[A-Z])", plain_text(declared.description))[0]
    return f"{key}: {value}".ljust(column - 2) + f"  # {first_sentence}"
