"""An entry of `fit`, resolved for one cell or one data set."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

from simstudy.distributions import Density, parse_distribution
from simstudy.errors import InputError, suggest
from simstudy.estimate.engines import check_estimable
from simstudy.estimate.priors import SCALES, Prior
from simstudy.estimate.result import SAMPLING_KEYS, Options
from simstudy.fields import Field
from simstudy.model import MODELS
from simstudy.model.contract import Model
from simstudy.model.form import form_of
from simstudy.model.items import Item
from simstudy.model.population import CORRELATION
from simstudy.model.scoring import RULES, Coding, code_items
from simstudy.spec.cells import level_name
from simstudy.spec.items import ITEM_SETTINGS

GENERATING = "generating"
ESTIMATION_KEYS = ("method", "priors", "scores", "tolerance", "max_iterations", *SAMPLING_KEYS)
FIT_KEYS = ("model", "label", "where", "scoring", "options", "attempts", *ESTIMATION_KEYS)


@dataclass(frozen=True)
class Fit:
    model: Model
    estimation: Options
    scoring: str | None = None
    attempts: int | None = None
    options: int | None = None

    def for_items(self, items: tuple[Item, ...]) -> "Fit":
        return replace(self, model=self.model.for_items(items))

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
    model = inherited.with_settings(structure)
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
    idle = {"direct": ESTIMATION_KEYS[1:], "uls": ("priors", *SAMPLING_KEYS), "mml": SAMPLING_KEYS}.get(method, ())
    for key in idle:
        if key in given:
            given[key].fail(f"does not apply to {model.name} with the method {method}. Leave it out.")
    # A prior of `none` removes the model's default.
    stated = given["priors"].named() if "priors" in given else {}
    replaced = {_scale_and_name(written)[1] for written in stated}
    priors = {name: Field.of(prior) for name, prior in model.priors(method).items() if name not in replaced}
    priors |= {written: field for written, field in stated.items() if str(field).lower() != "none"}
    readers: dict[str, Callable[[Field], Any]] = {
        "scores": lambda field: field.choice(["eap", "map", "ml"]),
        "tolerance": lambda field: field.number(1e-10, 1),
        "max_iterations": lambda field: field.integer(1, 100_000),
        "draws": lambda field: field.integer(100, 200_000),
        "max_draws": lambda field: field.integer(100, 200_000),
        "rhat": lambda field: field.number(1.001, 2),
        "ess": lambda field: field.number(0, 100_000),
    }
    parsed = tuple(sorted(_parse_priors(priors), key=lambda prior: prior.parameter))
    return Options(method, parsed, **{key: read(given[key]) for key, read in readers.items() if key in given})


def _scale_and_name(written: str) -> tuple[str, str]:
    scale = max((prefix for prefix in SCALES if written.lower().startswith(prefix)), key=len)
    return scale, written.lower().removeprefix(scale)


def _parse_priors(priors: dict[str, Field]) -> list[Prior]:
    parsed: dict[str, Prior] = {}
    for written, field in priors.items():
        scale, name = _scale_and_name(written)
        density = parse_distribution(field)
        if not isinstance(density, Density) or (scale and density.name != "normal"):
            field.refuse("a normal distribution" if scale else "a normal, lognormal, uniform or beta distribution")
        if density.name == "lkj" and name != CORRELATION:
            field.fail(f"cannot be lkj, which is a prior on {CORRELATION}.")
        if name in parsed:
            field.fail(f"is a second prior on {name}. Keep one.")
        parsed[name] = Prior(name, density, scale)
    return list(parsed.values())
