"""An entry of `fit`, resolved for one cell or one data set."""

from dataclasses import dataclass, replace
from typing import Any

from simstudy.data import Dataset, Outline
from simstudy.errors import InputError, suggest
from simstudy.estimate.adaptive_test import Adaptive
from simstudy.estimate.constraints import Constraints
from simstudy.estimate.estimator import Estimator, Method
from simstudy.estimate.estimators import ESTIMATORS
from simstudy.estimate.identification import scale_objection
from simstudy.estimate.parameter_table import ParameterTable
from simstudy.estimate.plausible import with_plausible_values
from simstudy.estimate.result import Result, Status
from simstudy.fields import Field
from simstudy.linking.constants import Link
from simstudy.linking.plan import LinkingPlan
from simstudy.linking.separate import fit_separately
from simstudy.model import MODELS
from simstudy.model.bound import bind
from simstudy.model.contract import Model
from simstudy.model.items import Item
from simstudy.model.scaling_constant import SCALING_KEY, scaling_constant_of
from simstudy.model.scoring import RULES, Coding, Scoring, code_items
from simstudy.plugins.code import Call, Code, digests, names_code
from simstudy.plugins.estimator import ESTIMATOR_OFFERS, ByFunction
from simstudy.plugins.model_file import check_users_models, is_model
from simstudy.plugins.scoring_rule import RULE_OFFERS, UsersRule
from simstudy.plugins.selection_rule import UsersCriterion
from simstudy.plugins.used import model_codes
from simstudy.settings import (
    MAPPING,
    Choice,
    Deferred,
    Kind,
    Schema,
    Setting,
    Text,
    any_of,
    changed_settings,
    included,
    read_settings,
    setting,
    settings_of,
)
from simstudy.spec.adaptive import AdaptiveRules, adaptive_method
from simstudy.spec.cell_settings import CellSettings
from simstudy.spec.cells import level_name
from simstudy.spec.grouping import IGNORE, SEPARATE, Grouping
from simstudy.spec.keys import ITEM_SETTINGS
from simstudy.spec.known import Known, KnownItems
from simstudy.spec.models import is_mix, named_model, parse_mix, with_structure
from simstudy.spec.population import Population
from simstudy.spec.priors import read_priors
from simstudy.spec.structure import FitTraits, without_replaced_traits
from simstudy.spec.values import CODE

GENERATING = "generating"
FUNCTION = "function"


class ScoringRule(Kind):
    def read(self, field: Field) -> Scoring:
        if names_code(field) or field.has(FUNCTION):
            return UsersRule(Call.read(field, RULE_OFFERS))
        return field.choice(RULES)

    def schema(self) -> Schema:
        return any_of({"enum": list(RULES)}, CODE, MAPPING)

    def content(self, value: Scoring) -> Any:
        return value.call.content() if isinstance(value, UsersRule) else value


@dataclass(frozen=True)
class Fit:
    """Each `setting` here is a key of a fit, and so are those of an `included` dataclass."""

    model: Model
    method: Method
    function: Call | None = None
    """A user's estimator."""
    scoring: Scoring | None = setting(
        None, ScoringRule(), "A [rule](models.md#scoring-rules) that scores the responses first, or your function."
    )
    attempts: int | None = setting(
        None, ITEM_SETTINGS["attempts"].kind, "Use only this many attempts.", default_text="all"
    )
    options: int | None = setting(
        None,
        ITEM_SETTINGS["options"].kind,
        "The options of an item, for a model that guesses among them where the data do not tell.",
        default_text="as the data",
    )
    known: Known | None = setting(
        None,
        KnownItems(),
        "[Item parameters that are given](scoring.md#known-items): a table, or in a study `truth` or the calibration "
        "of another sample. What it does not give is estimated.",
    )
    traits: FitTraits = included(FitTraits)
    population: Population = included(Population)
    grouping: Grouping = included(Grouping)

    @property
    def codes(self) -> tuple[Code, ...]:
        select = self.method.test.select if isinstance(self.method, Adaptive) else None
        rules = (rule.call for rule in (self.scoring, select) if isinstance(rule, UsersRule | UsersCriterion))
        calls = (*rules, self.function)
        return (*model_codes(self.model), *(call.code for call in calls if call))

    @property
    def pools(self) -> bool:
        """Whether it takes all persons as one group."""
        return self.grouping.groups == IGNORE or self.function is not None or isinstance(self.method, Adaptive)

    @property
    def links_groups(self) -> bool:
        """Whether it calibrates each group by itself."""
        return self.grouping.groups == SEPARATE

    def constraints(self, outline: Outline) -> Constraints:
        return self.grouping.constraints(outline)

    def table(self, outline: Outline) -> ParameterTable:
        """The outline's items are as the fit sees them, after its `coding`."""
        return self.population.extend(self._normal_table(outline))

    def check_table(self, outline: Outline) -> None:
        """Refuse a table that the method cannot estimate."""
        assert isinstance(self.method, Estimator)
        if self.links_groups:
            if not self.population.is_normal:
                raise InputError(f"groups: {SEPARATE} takes neither covariates nor a density. Use groups: equal.")
            self._linking_plan(outline).check(self.method)
        elif reason := scale_objection(self._normal_table(outline), outline.forms, outline.group_names):
            raise InputError(f"{reason}.")
        else:
            self.method.check(self.table(outline))

    def check_covariates(self, data: Dataset) -> None:
        """Refuse covariates whose effects these data cannot tell apart."""
        self.population.extend(self._normal_table(data.outline), data)

    def estimate(self, data: Dataset) -> Result:
        assert not (self.known and self.known.is_pending)
        data = data.pooled() if self.pools else data
        result = self._calibrate(data)
        if self.population.plausible_values:
            return with_plausible_values(result, data, self.population.plausible_values)
        return result

    def _calibrate(self, data: Dataset) -> Result:
        """Chance can leave a small group with no response to the items that link it, or a covariate constant."""
        assert isinstance(self.method, Estimator)
        outline = data.outline
        if self.links_groups:
            return fit_separately(self._linking_plan(outline), self.method, data)
        parameters = self._normal_table(outline)
        if reason := scale_objection(parameters, outline.forms, outline.group_names):
            return Result(Status.DEGENERATE, reason)
        try:
            parameters = self.population.extend(parameters, data)
        except InputError as error:
            return Result(Status.DEGENERATE, str(error).removesuffix("."))
        return self.method.fit(parameters, data)

    def _normal_table(self, outline: Outline) -> ParameterTable:
        """Return the table without covariates or an estimated density."""
        outline = outline.pooled() if self.pools else outline
        if self.links_groups:
            return self._linking_plan(outline).parameters
        bound_model, constraints = bind(self.model, outline.items), self.constraints(outline)
        if not self.known:
            return constraints.table(bound_model, outline.group_count, outline.forms)
        studies_population = outline.group_count > 1 or not self.population.is_normal
        return self.known.parameter_table(constraints, bound_model, outline, studies_population)

    @property
    def calibration(self) -> "Fit":
        """The fit to another sample that gives this one its known items. Of its keys, it shares those on items."""
        assert self.known
        assert self.known.calibrator
        on_items = Grouping(fix=self.grouping.fix)
        return replace(self, method=self.known.calibrator, known=None, population=Population(), grouping=on_items)

    def _linking_plan(self, outline: Outline) -> LinkingPlan:
        assert outline.forms
        assert self.grouping.link
        bound_model = bind(self.model, outline.items)
        return LinkingPlan(
            bound_model, self.constraints(outline), self.grouping.link, outline.forms, outline.group_names
        )

    def for_items(self, items: tuple[Item, ...]) -> "Fit":
        traits, model = self.traits.resolved(self.model, items)
        return replace(self, model=model, traits=traits)

    def coding(self, items: tuple[Item, ...]) -> Coding:
        return code_items(self.traits.applied(items), self.model, self.scoring, self.attempts, self.options)

    def content(self) -> dict[str, Any]:
        how = self.method.content()
        if self.function:
            how = {"method": FUNCTION, "scores": self.method.scores} | self.function.content()
        return self.model.content() | how | changed_settings(self) | digests(self.codes)


ENTRY_KEYS = {
    "model": Setting(
        GENERATING,
        Deferred(any_of({"enum": [*MODELS, GENERATING]}, CODE, MAPPING)),
        "A name, your file, or a mixed test. `generating` takes each cell's model with its structure.",
    ),
    "label": Setting(None, Text(), "The fit's name in the results.", "the model, then any settings given"),
    "where": Setting(None, Deferred(MAPPING), "Limits the fit to the cells with these levels.", "every cell"),
    FUNCTION: Setting(None, Deferred(CODE), "[Your estimator](extending.md#functions) in place of ours."),
}
METHOD_KEYS = {
    "method": Setting(
        None, Choice(tuple(ESTIMATORS)), "How the model is [estimated](estimation.md).", "the model's first"
    ),
    "priors": Setting(
        None,
        Deferred(MAPPING),
        "A distribution for each parameter, or for `log_a` or `logit_g`. `none` removes a default.",
        "the model's",
    ),
    "adaptive": Setting(
        None,
        AdaptiveRules(),
        "The rules of an [adaptive test](adaptive.md) on `known` items, such as `{max_items: 20}`.",
    ),
}
OPTION_KEYS = {key: option for estimator in ESTIMATORS.values() for key, option in settings_of(estimator).items()}
ESTIMATION_KEYS = ("method", "priors", *(key for key in OPTION_KEYS if key != "scores"))
FIT_KEYS = ENTRY_KEYS | settings_of(Fit) | METHOD_KEYS | OPTION_KEYS
KEYS_BESIDE_A_FUNCTION = (*ENTRY_KEYS, "scoring", "attempts", "options")
"""Any other key of such a fit is an argument of the function, unless it is a setting of the model."""


def as_mapping(entry: Field) -> Field:
    if isinstance(entry.value, dict) and not is_mix(entry):
        return entry
    return entry.holding({FUNCTION if names_code(entry) and not is_model(Code.read(entry)) else "model": entry})


def _short_name(name: Field) -> str:
    if is_mix(name):
        return parse_mix(name, CellSettings({}, name))[0].name
    return Code.read(name).name.rpartition(":")[2] if names_code(name) else name.choice([*MODELS, GENERATING])


def fit_label(entry: Field) -> str:
    if entry.has("label"):
        return entry.get("label").text()
    names = [entry.get(key) for key in (FUNCTION, "model") if entry.has(key)] or [Field(GENERATING)]
    shown = [str(name) if name.has("by") else _short_name(name) for name in names]
    for key, field in entry.named().items():
        if key.lower() == "priors" and isinstance(field.value, dict):
            shown += [f"{parameter}~{level_name(prior)}" for parameter, prior in field.value.items()]
        elif key.lower() not in ("model", FUNCTION, "where"):
            shown.append(f"{key if key == SCALING_KEY else key.lower()}={field}")
    return " ".join(shown)


def takes_generating_model(entry: Field) -> bool:
    """In a study, that is also what no model means."""
    return not entry.has("model") or str(entry.get("model")).lower() == GENERATING


def parse_fit(entry: Field, generating: Model | None = None) -> Fit:
    """Read a fit. Only a study has a `generating` model."""
    if generating and takes_generating_model(entry):
        model = generating
    else:
        model = _named_model(entry, generating)
        if is_mix(entry.get("model")):  # Its members have taken the scaling constant.
            entry = entry.holding({key: field for key, field in entry.named().items() if key != SCALING_KEY})
    function = None
    if entry.has(FUNCTION):
        keys = [*KEYS_BESIDE_A_FUNCTION, *model.settings]
        function = Call.read(entry, ESTIMATOR_OFFERS, keys)
        entry = entry.holding(
            {key: field for key, field in entry.named().items() if key in keys or key.lower() in keys}
        )
    given = entry.mapping([*FIT_KEYS, *model.settings])
    structure = {key: declared.read(given[key]) for key, declared in model.settings.items() if key in given}
    model = without_replaced_traits(model, given).with_settings(structure)
    method = ByFunction() if function else _parse_estimation(given, model)
    fit = Fit(model, method, function, **read_settings(Fit, given))
    if fit.links_groups and not fit.grouping.link:
        fit = replace(fit, grouping=replace(fit.grouping, link=Link()))
    fit = replace(fit, population=fit.population.completed(given, model, method))
    if fit.known:
        if fit.links_groups:
            given["known"].fail("sets the scale of every group, so there is nothing to link. Use groups: equal.")
        fit = replace(fit, known=fit.known.completed(model, method, in_study=bool(generating)))
    if "adaptive" in given:
        fit = replace(fit, method=adaptive_method(given, fit.known, method.scores, ESTIMATION_KEYS))
    return fit


def _named_model(entry: Field, generating: Model | None) -> Model:
    """Unless the entry states a scaling constant, the model has that of the conditions."""
    name, inherited = entry.get("model"), Field.of(scaling_constant_of(generating) if generating else 1)
    scaling = CellSettings({SCALING_KEY: entry.named().get(SCALING_KEY, inherited)}, name)
    if not is_mix(name):
        if generating and not names_code(name):
            name.choice([*MODELS, GENERATING])
        return with_structure(named_model(name), scaling)
    model, each = parse_mix(name, scaling)
    for member, of_member in zip(model.members, each, strict=True):
        of_member.refuse_unread(f"a fit of {member.name}")
    return model


def check_fit(fit: Fit, entry: Field, outline: Outline, where: str = "") -> Coding:
    """Refuse a fit that is impossible for such data, and return the items as it sees them."""
    try:
        coding = fit.coding(outline.items)
        fit.grouping.check(outline)
        fit.population.check(outline, fit.method)
        outline = (outline.pooled() if fit.pools else outline)._replace(items=coding.items)
        if fit.known:
            fit.known.check(fit.model, outline)
        if isinstance(fit.method, Adaptive):
            fit.method.test.check(outline.item_names or len(outline.items))
        for prior in fit.method.priors:
            names = fit.table(outline).labels.name
            if prior.parameter not in names:
                raise InputError(f"it has a prior on {prior.parameter}. {suggest(prior.parameter, names)}")
        if model_codes(fit.model):
            check_users_models(fit.model, coding.items)
        if isinstance(fit.method, Estimator):
            fit.check_table(outline)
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
    return estimator(read_priors(given, model, method), **read_settings(estimator, given))
