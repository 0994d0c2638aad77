"""An entry of `fit`, resolved for one cell or one data set."""

from dataclasses import dataclass
from typing import Any

from simstudy.distributions import Density, parse_distribution
from simstudy.errors import InputError, suggest
from simstudy.estimate.engines import check_estimable
from simstudy.estimate.priors import SCALES, Prior
from simstudy.estimate.result import Options
from simstudy.fields import Field
from simstudy.model import MODELS
from simstudy.model.contract import Item, Model
from simstudy.model.form import form_of
from simstudy.model.scoring import RULES, Coding, code_items
from simstudy.spec.cells import level_name
from simstudy.spec.condition import ITEM_SETTINGS

GENERATING = "generating"
ESTIMATION_KEYS = ("method", "priors", "scores", "tolerance", "max_iterations")
FIT_KEYS = ("model", "label", "where", "scoring", "options", "attempts", *ESTIMATION_KEYS)


@dataclass(frozen=True)
class Fit:
    model: Model
    estimation: Options
    scoring: str | None = None
    attempts: int | None = None
    options: int | None = None

    def coding(self, items: tuple[Item, ...]) -> Coding:
        return code_items(items, self.model, self.scoring, self.attempts, self.options)

    def content(self) -> dict[str, Any]:
        given = {"scoring": self.scoring, "attempts": self.attempts, "options": self.options}
        return self.model.content() | self.estimation.content() | {k: v for k, v in given.items() if v}


def as_mapping(entry: Field) -> Field:
    return entry if isinstance(entry.value, dict) else entry.holding({"model": entry})


def fit_label(entry: Field) -> str:
    if entry.has("label"):
        return entry.get("label").text()
    name = entry.get("model") if entry.has("model") else Field(GENERATING)
    shown = [name.choice([*MODELS, GENERATING]) if isinstance(name.value, str) else str(name)]
    for key, setting in entry.named().items():
        if key.lower() == "priors" and isinstance(setting.value, dict):
            shown += [f"{parameter}~{level_name(prior)}" for parameter, prior in setting.value.items()]
        elif key.lower() not in ("model", "where"):
            shown.append(f"{key.lower()}={setting}")
    return " ".join(shown)


def parse_fit(entry: Field, generating: Model | None = None) -> Fit:
    """Read a fit. In a study its model may be `generating`, which is also what no model means."""
    name = GENERATING
    if entry.has("model") or generating is None:
        name = entry.get("model").choice([*MODELS, GENERATING] if generating else MODELS)
    inherited = generating if generating and name == GENERATING else MODELS[name]()
    given = entry.mapping([*FIT_KEYS, *inherited.settings])
    structure = {key: read(given[key]) for key, read in inherited.settings.items() if key in given}
    model = type(inherited)(**vars(inherited) | structure)
    return Fit(
        model,
        _parse_estimation(given, model),
        given["scoring"].choice(RULES) if "scoring" in given else None,
        *(ITEM_SETTINGS[key](given[key]) if key in given else None for key in ("attempts", "options")),
    )


def check_fit(fit: Fit, entry: Field, items: tuple[Item, ...], where: str = "") -> Coding:
    """Refuse a fit that is impossible for these items, and return the items as it sees them."""
    try:
        coding = fit.coding(items)
        for prior in fit.estimation.priors:
            names = form_of(fit.model, coding.items).labels.name
            if prior.parameter not in names:
                raise InputError(f"it has a prior on {prior.parameter}. {suggest(prior.parameter, names)}")
        check_estimable(fit.model, coding.items, fit.estimation)
    except InputError as error:
        entry.fail(f"is impossible{where}: {error}")
    return coding


def _parse_estimation(given: dict[str, Field], model: Model) -> Options:
    method = given["method"].choice(model.methods) if "method" in given else model.methods[0]
    if method == "direct":
        for key in ESTIMATION_KEYS[1:]:
            if key in given:
                given[key].fail(f"does not apply to {model.name}, which estimates nothing. Leave it out.")
    priors = given["priors"].named() if "priors" in given else {}
    return Options(
        method,
        tuple(sorted(_parse_priors(priors), key=lambda prior: prior.parameter)),
        given["scores"].choice(["eap", "map", "ml"]) if "scores" in given else Options.scores,
        given["tolerance"].number(1e-10, 1) if "tolerance" in given else Options.tolerance,
        given["max_iterations"].integer(1, 100_000) if "max_iterations" in given else Options.max_iterations,
    )


def _parse_priors(priors: dict[str, Field]) -> list[Prior]:
    parsed: dict[str, Prior] = {}
    for written, field in priors.items():
        scale = max((prefix for prefix in SCALES if written.lower().startswith(prefix)), key=len)
        name = written.lower().removeprefix(scale)
        density = parse_distribution(field)
        if not isinstance(density, Density) or (scale and density.name != "normal"):
            field.refuse("a normal distribution" if scale else "a normal, lognormal, uniform or beta distribution")
        if name in parsed:
            field.fail(f"is a second prior on {name}. Keep one.")
        parsed[name] = Prior(name, density, scale)
    return list(parsed.values())
