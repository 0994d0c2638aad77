"""An entry of `fit`, resolved for one cell or one data set."""

from dataclasses import dataclass, replace
from typing import Any

from simstudy.data import Dataset
from simstudy.distributions import Density, parse_distribution
from simstudy.errors import InputError, suggest
from simstudy.estimate.estimator import Estimator, Method
from simstudy.estimate.estimators import ESTIMATORS
from simstudy.estimate.parameter_table import ParameterTable, parameter_table
from simstudy.estimate.priors import SCALES, Prior
from simstudy.estimate.result import Result
from simstudy.fields import Field
from simstudy.model import MODELS
from simstudy.model.bound import bind
from simstudy.model.contract import Model
from simstudy.model.items import Item
from simstudy.model.scoring import RULES, Coding, Scoring, code_items
from simstudy.plugins.code import Call, Code, digests, names_code
from simstudy.plugins.estimator import ESTIMATOR_OFFERS, ByFunction
from simstudy.plugins.model_file import check_users_models, is_model
from simstudy.plugins.scoring_rule import RULE_OFFERS, UsersRule
from simstudy.plugins.used import model_codes
from simstudy.settings import settings_of
from simstudy.spec.cells import level_name
from simstudy.spec.items import ITEM_SETTINGS
from simstudy.spec.models import is_mix, named_model, parse_mix
from simstudy.spec.settings import Settings
from simstudy.traits import DENSITIES
from simstudy.traits.normal import CORRELATION

GENERATING = "generating"
FUNCTION = "function"
NORMAL = "normal"
OPTION_KEYS = tuple(dict.fromkeys(key for estimator in ESTIMATORS.values() for key in settings_of(estimator)))
ESTIMATION_KEYS = ("method", "priors", "density", *OPTION_KEYS)
FIT_KEYS = ("model", "label", "where", "scoring", "options", "attempts", *ESTIMATION_KEYS)


@dataclass(frozen=True)
class Fit:
    model: Model
    method: Method
    scoring: Scoring | None = None
    attempts: int | None = None
    options: int | None = None
    function: Call | None = None
    """A user's estimator."""
    density: str = NORMAL

    @property
    def codes(self) -> tuple[Code, ...]:
        calls = (self.scoring.call if isinstance(self.scoring, UsersRule) else None, self.function)
        return (*model_codes(self.model), *(call.code for call in calls if call))

    def parameters(self, items: tuple[Item, ...], groups: int = 1) -> ParameterTable:
        """`items` are as the fit sees them, after its `coding`."""
        distribution = None if self.density == NORMAL else DENSITIES[self.density]()
        return parameter_table(bind(self.model, items, distribution), groups)

    def estimate(self, data: Dataset) -> Result:
        assert isinstance(self.method, Estimator)
        return self.method.fit(self.parameters(data.items, data.group_count), data)

    def for_items(self, items: tuple[Item, ...]) -> "Fit":
        return replace(self, model=self.model.for_items(items))

    def coding(self, items: tuple[Item, ...]) -> Coding:
        return code_items(items, self.model, self.scoring, self.attempts, self.options)

    def content(self) -> dict[str, Any]:
        scoring = self.scoring.call.content() if isinstance(self.scoring, UsersRule) else self.scoring
        density = None if self.density == NORMAL else self.density
        given = {"scoring": scoring, "attempts": self.attempts, "options": self.options, "density": density}
        how = self.method.content()
        if self.function:
            how = {"method": FUNCTION, "scores": self.method.scores} | self.function.content()
        return self.model.content() | how | {k: v for k, v in given.items() if v} | digests(self.codes)


def as_mapping(entry: Field) -> Field:
    if isinstance(entry.value, dict) and not is_mix(entry):
        return entry
    return entry.holding({FUNCTION if names_code(entry) and not is_model(Code.read(entry)) else "model": entry})


def _short_name(name: Field) -> str:
    if is_mix(name):
        return parse_mix(name, Settings({}, name))[0].name
    return Code.read(name).name.rpartition(":")[2] if names_code(name) else name.choice([*MODELS, GENERATING])


def fit_label(entry: Field) -> str:
    if entry.has("label"):
        return entry.get("label").text()
    names = [entry.get(key) for key in (FUNCTION, "model") if entry.has(key)] or [Field(GENERATING)]
    shown = [str(name) if name.has("by") else _short_name(name) for name in names]
    for key, setting in entry.named().items():
        if key.lower() == "priors" and isinstance(setting.value, dict):
            shown += [f"{parameter}~{level_name(prior)}" for parameter, prior in setting.value.items()]
        elif key.lower() not in ("model", FUNCTION, "where"):
            shown.append(f"{key.lower()}={setting}")
    return " ".join(shown)


def parse_fit(entry: Field, generating: Model | None = None) -> Fit:
    """Read a fit. In a study its model may be `generating`, which is also what no model means."""
    inherited = generating
    if not generating or (entry.has("model") and str(entry.get("model")).lower() != GENERATING):
        inherited = _named_model(entry.get("model"), bool(generating))
    assert inherited
    estimator, keys = None, [*FIT_KEYS, *inherited.settings]
    if entry.has(FUNCTION):
        keys = [key for key in keys if key not in ESTIMATION_KEYS]
        estimator = Call.read(entry, ESTIMATOR_OFFERS, keys)
        entry = entry.holding({key: field for key, field in entry.named().items() if key.lower() in keys})
    given = entry.mapping([*keys, FUNCTION])
    structure = {key: setting.read(given[key]) for key, setting in inherited.settings.items() if key in given}
    model = inherited.with_settings(structure)
    return Fit(
        model,
        ByFunction() if estimator else _parse_estimation(given, model),
        _parse_scoring(given["scoring"]) if "scoring" in given else None,
        ITEM_SETTINGS["attempts"](given["attempts"]) if "attempts" in given else None,
        ITEM_SETTINGS["options"](given["options"]) if "options" in given else None,
        estimator,
        _parse_density(given["density"], model) if "density" in given else NORMAL,
    )


def _named_model(name: Field, in_study: bool) -> Model:
    if not is_mix(name):
        if in_study and not names_code(name):
            name.choice([*MODELS, GENERATING])
        return named_model(name)
    model, each = parse_mix(name, Settings({}, name))
    for member, own in zip(model.members, each, strict=True):
        own.refuse_unread(f"a fit of {member.name}")
    return model


def _parse_scoring(field: Field) -> Scoring:
    return UsersRule(Call.read(field, RULE_OFFERS)) if names_code(field) or field.has(FUNCTION) else field.choice(RULES)


def _parse_density(field: Field, model: Model) -> str:
    density = field.choice([NORMAL, *DENSITIES])
    if density != NORMAL and (len(model.traits) > 1 or not model.defaults()):
        field.fail(f"is {density}, which needs an item model of one trait.")
    return density


def check_fit(fit: Fit, entry: Field, items: tuple[Item, ...], where: str = "") -> Coding:
    """Refuse a fit that is impossible for these items, and return the items as it sees them."""
    try:
        coding = fit.coding(items)
        for prior in fit.method.priors:
            names = fit.parameters(coding.items).labels.name
            if prior.parameter not in names:
                raise InputError(f"it has a prior on {prior.parameter}. {suggest(prior.parameter, names)}")
        if model_codes(fit.model):
            check_users_models(fit.model, coding.items)
        if isinstance(fit.method, Estimator):
            fit.method.check(fit.parameters(coding.items))
    except InputError as error:
        entry.fail(f"is impossible{where}: {error}")
    return coding


def _parse_estimation(given: dict[str, Field], model: Model) -> Estimator:
    method = given["method"].choice(model.methods) if "method" in given else model.methods[0]
    estimator = ESTIMATORS[method]
    options = settings_of(estimator)
    for key in (*OPTION_KEYS, "priors"):
        if key in given and not (estimator.takes_priors if key == "priors" else key in options):
            given[key].fail(f"does not apply to {model.name} with the method {method}. Leave it out.")
    # A prior of `none` removes the model's default.
    stated = given["priors"].named() if "priors" in given else {}
    replaced = {_scale_and_name(written)[1] for written in stated}
    priors = {name: Field.of(prior) for name, prior in model.priors(method).items() if name not in replaced}
    priors |= {written: field for written, field in stated.items() if str(field).lower() != "none"}
    parsed = tuple(sorted(_parse_priors(priors), key=lambda prior: prior.parameter))
    return estimator(parsed, **{key: option.read(given[key]) for key, option in options.items() if key in given})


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
