"""Every diagnostic by name. Those that share their work are computed together, once."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cached_property, partial
from typing import Any, Literal, NamedTuple

import numpy as np

from simstudy.arrays import Floats
from simstudy.data import Dataset
from simstudy.diagnose.context import FitContext, Undefined
from simstudy.diagnose.correlations import residual_correlations
from simstudy.diagnose.criteria import dic, predictive_criteria
from simstudy.diagnose.dif.statistics import DIF_FAMILIES, DIF_SETTINGS, DIF_STATISTICS, DifTests
from simstudy.diagnose.key_check import key_shares
from simstudy.diagnose.least_squares import adjusted_test, by_least_squares
from simstudy.diagnose.local_dependence import local_dependence, local_dependence_test
from simstudy.diagnose.margins import limited_information, srmsr
from simstudy.diagnose.person_fit import AT_SCORES, likelihood_statistics, mean_squares
from simstudy.diagnose.predictive import predictive_p_values
from simstudy.diagnose.premises import check_premises
from simstudy.diagnose.reliability import empirical_reliability
from simstudy.diagnose.residuals import standardised_likelihoods
from simstudy.diagnose.stone import stone
from simstudy.diagnose.summed_scores import s_x2
from simstudy.estimate.estimator import Method
from simstudy.estimate.result import Result, Status
from simstudy.model.items import Item
from simstudy.model.scoring import RULES, Coding
from simstudy.settings import Choice, Setting, Whole
from simstudy.traits.normal import NormalTraits

SETTINGS = {
    "scoring": Setting(None, Choice(tuple(RULES)), "The scoring rule to which a criterion is collapsed."),
    "samples": Setting(100, Whole(20, 10_000), "The size of the bootstrap."),
} | DIF_SETTINGS
"""Those that a diagnostic may have."""


class Diagnostic(NamedTuple):
    find: Callable[..., Mapping[str, Floats | Undefined]]
    over: Literal["fit", "items", "pairs", "traits", "persons"]
    needs: str
    """What a fit lacks if the diagnostic is undefined."""
    settings: tuple[str, ...] = ()


def _mixing(context: FitContext) -> dict[str, Any]:
    posterior = context.posterior
    return {
        "rhat": np.nanmax(posterior.rhat),
        "ess": np.nanmin(posterior.ess),
        "divergences": np.array(posterior.divergences),
    }


def _m2star(context: FitContext) -> Mapping[str, Floats | Undefined]:
    return adjusted_test(context) if by_least_squares(context) else limited_information(context, collapsed=True)


_BAYES_ON_A_GRID = "method: bayes and one or two traits"
_MOMENTS = "more moments than parameters, and not too many"
_CATEGORIES = "response curves, and at most 5,000 categories"
_SCORED = "a model of one trait, and items with scores"
_FAMILIES = {
    "reliability": Diagnostic(empirical_reliability, "traits", "scores with standard errors"),
    "rhat ess divergences": Diagnostic(_mixing, "fit", "method: bayes"),
    "waic p_waic loo pareto_k": Diagnostic(
        predictive_criteria, "fit", f"{_BAYES_ON_A_GRID}, and data that are scored no more coarsely", ("scoring",)
    ),
    "dic p_dic": Diagnostic(dic, "fit", _BAYES_ON_A_GRID),
    "ppp ppp_p": Diagnostic(predictive_p_values, "items", _BAYES_ON_A_GRID),
    "key_agreement key_contradiction": Diagnostic(key_shares, "fit", "keyed slopes with standard errors"),
    "stone stone_ratio stone_p": Diagnostic(stone, "items", "one or two traits", ("samples",)),
    "s_x2 s_x2_df s_x2_p": Diagnostic(s_x2, "items", "a summed score and degrees of freedom"),
    "m2 m2_df m2_p m2_rmsea": Diagnostic(partial(limited_information, collapsed=False), "fit", _MOMENTS),
    "m2star m2star_df m2star_p rmsea cfi tli": Diagnostic(_m2star, "fit", _MOMENTS),
    "srmsr": Diagnostic(srmsr, "fit", "response curves"),
    "zh": Diagnostic(standardised_likelihoods, "items", "response curves"),
    "zh_person": Diagnostic(standardised_likelihoods, "persons", "response curves"),
    "lz lz_p lz_star lz_star_p": Diagnostic(likelihood_statistics, "persons", "a model of one trait"),
    "infit outfit": Diagnostic(mean_squares, "items", _SCORED),
    "infit_person outfit_person": Diagnostic(mean_squares, "persons", _SCORED),
    "ld_x2 cramers_v": Diagnostic(local_dependence, "pairs", _CATEGORIES),
    "ld_x2_p": Diagnostic(local_dependence_test, "pairs", _CATEGORIES),
    "q3": Diagnostic(residual_correlations, "pairs", "response curves, and items with scores"),
    "q3_max q3_star": Diagnostic(residual_correlations, "fit", "response curves, and items with scores"),
}
_FAMILIES |= {names: Diagnostic(find, "items", "groups", keys) for names, (find, keys) in DIF_FAMILIES.items()}
DIAGNOSTICS = {name: diagnostic for names, diagnostic in _FAMILIES.items() for name in names.split()}
_WITHOUT_CURVES = ("reliability", "key_agreement", "key_contradiction")
_OF_ANY_POPULATION = (*_WITHOUT_CURVES, *AT_SCORES, "q3", "q3_max", "q3_star", "rhat", "ess", "divergences")


class Diagnosis:
    def __init__(self, result: Result, data: Dataset, method: Method, items: tuple[Item, ...], coding: Coding) -> None:
        """`data` are those that were fitted, after the `coding` of the `items`."""
        self._found: dict[Any, Mapping[str, Floats | Undefined]] = {}
        self._context, self._administered = None, result.administered
        self._dif = DifTests(result, data, method)
        if result.estimates and result.scores:
            estimates, data = result.stand_in or (result.estimates, data)
            converged, stands_in = result.status == Status.CONVERGED, bool(result.stand_in)
            self._context = FitContext(estimates, data, result.scores, method, items, coding, converged, stands_in)

    def find(self, name: str, **settings: Any) -> Floats:
        """Return a statistic, with NaN for any item, pair or trait that has none, or raise Undefined."""
        diagnostic = DIAGNOSTICS[name]
        call = (diagnostic.find, *(settings.get(key, SETTINGS[key].default) for key in diagnostic.settings))
        with np.errstate(all="ignore"):
            context = self._dif if name in DIF_STATISTICS else self._checked_context(name)
            if call not in self._found:
                try:
                    self._found[call] = diagnostic.find(context, *call[1:])
                except Undefined as blank:  # The reason may have taken long to find.
                    self._found[call] = dict.fromkeys(DIAGNOSTICS, Undefined(*blank.args))
        found = self._found[call][name]
        if isinstance(found, Undefined):
            raise Undefined(*found.args)  # One that is kept would keep this frame, in a cycle.
        return np.asarray(found, float)

    def _checked_context(self, name: str) -> FitContext:
        if self._context is None:
            raise Undefined("the fit has no estimates")
        if name not in _WITHOUT_CURVES and np.isnan(self._context.estimates.values).any():
            raise Undefined("the estimator did not return all of the model's parameters")
        if self._administered and name not in ("reliability", *AT_SCORES):
            raise Undefined("in an adaptive test, the items that a person gets depend on their responses")
        if not isinstance(self._context.bound_model.distribution, NormalTraits) and name not in _OF_ANY_POPULATION:
            raise Undefined("it needs normal traits with no covariates")
        context = self._of_given_items if name in AT_SCORES else self._context
        check_premises(context, name)
        return context

    @cached_property
    def _of_given_items(self) -> FitContext:
        """The context without the responses that an adaptive test did not see."""
        assert self._context
        if not self._administered:
            return self._context
        data = self._context.data
        return replace(self._context, data=replace(data, stored=self._administered.seen(data.responses)))
