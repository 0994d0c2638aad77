"""A commented spec to start from."""

import json
import re

from simstudy.fields import Field
from simstudy.model.contract import Model
from simstudy.plugins.used import model_codes
from simstudy.spec import descriptions
from simstudy.spec.metrics import DEFAULT_METRICS
from simstudy.spec.models import named_model

COMMENT_COLUMN = 34
EXAMPLES = {"attempts": 2, "keyed": 2, "key": "{file: key.csv}", "design": "{file: key.csv}"}
BREACHES = {
    "omission_rate": "[0.05, 0.2]",
    "local_dependence": "[0, 0.5]",
    "not_reached": "[0, 0.2]",
    "careless": "[0, 0.1]",
}


def new_spec(name: str = "2pl", path: str | None = None) -> str:
    """Return a spec for a built-in model or a user's file, with its generating defaults written out.

    `path` is the file as the spec is to name it.
    """
    fitted = named_model(Field(name, "the model"))
    model = fitted if fitted.defaults() else named_model(Field("2pl"))
    written = json.dumps(path or name, ensure_ascii=False) if model_codes(fitted) else fitted.name
    study, conditions = descriptions.STUDY, descriptions.CONDITIONS
    lines = [
        f"# {fitted.summary}. Run it with `simstudy run`, or see its cost with `simstudy plan`.",
        _line("name", re.sub(r"\.py\b|[^\w.-]", "", fitted.name) + "-study", study["name"]),
        _line("seed", 1, study["seed"]),
        _line("replications", 100, study["replications"]),
        "",
        f"# {study['conditions']}",
        "conditions:",
        _line("  model", written if model is fitted else model.name),
        _line("  N", "[500, 1000]", conditions["N"]),
        _line("  J", 20, conditions["J"]),
        *_settings(model),
        "  # True values: a number, a distribution, {each: [...]} for each item in turn, or {file: items.csv}.",
        *(
            _line(f"  {'# ' * (key == model.violation_parameters.get('omission_rate'))}{key}", Field.of(default))
            for key, default in model.defaults().items()
        ),
        *(_line(f"  {trait}", "{dist: normal, mean: 0, sd: 1}") for trait in _trait_names(model)),
        "  # Ways to break the model's assumptions:",
        *(
            _line(f"  # {key}", levels, conditions[key])
            for key, levels in BREACHES.items()
            if not (key == "local_dependence" and key in model.violation_parameters)
        ),
        "",
        f"# {study['fit']}",
        "fit:",
        "  - generating",
        *[f"  - {fitted.name}"] * (model is not fitted),
        *(f"  # - {{method: {method}}}" for method in model.methods[1:]),
        "",
        f"# {study['metrics']}",
        f"metrics: [{', '.join(DEFAULT_METRICS)}]",
    ]
    return "\n".join(lines) + "\n"


def _trait_names(model: Model) -> list[str]:
    return list(dict.fromkeys(trait.rstrip("0123456789") for trait in model.traits))


def _settings(model: Model) -> list[str]:
    values = {key: len(model.traits) if key == "traits" else model.setting(key) for key in model.settings}
    values = {
        key: value
        for key, value in values.items()
        if key not in model.distribution().stated_names and value is not None
    }
    values |= {"correlation": model.usual_correlation} if len(model.traits) > 1 else {}
    lines = []
    for key, value in (dict(model.item_settings) | values).items():
        idle = value is None or key in ("categories", "traits")
        shown = EXAMPLES.get(key) if value is None else value
        lines.append(_line(f"  {'# ' * idle}{key}", shown, descriptions.CONDITIONS.get(key, "")))
    return lines


def _line(key: str, value: object, comment: str = "") -> str:
    return f"{key}: {value}".ljust(COMMENT_COLUMN - 2) + f"  # {comment}" if comment else f"{key}: {value}"
