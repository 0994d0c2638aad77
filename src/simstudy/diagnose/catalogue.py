"""Every diagnostic by name. Those that share their work are computed together, once."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, Literal, NamedTuple

import numpy as np

from simstudy.arrays import Floats, Responses
from simstudy.diagnose.criteria import dic, predictive_criteria
from simstudy.diagnose.evidence import Evidence, Undefined
from simstudy.diagnose.information import empirical_reliability
from simstudy.diagnose.key_check import key_shares
from simstudy.diagnose.margins import limited_information, srmsr
from simstudy.diagnose.predictive import predictive_p_values
from simstudy.diagnose.residuals import local_dependence, standardised_likelihoods
from simstudy.diagnose.stone import stone
from simstudy.diagnose.summed_scores import s_x2
from simstudy.estimate.result import Options, Result
from simstudy.model.items import Item
from simstudy.model.scoring import Coding

DEFAULTS = {"scoring": None, "samples": 100}


class Diagnostic(NamedTuple):
    find: Callable[..., dict[str, Floats]]
    over: Literal["fit", "items", "pairs", "traits", "persons"]
    needs: str
    """What a fit lacks if the diagnostic is undefined."""
    settings: tuple[str, ...] = ()


def _mixing(evidence: Evidence) -> dict[str, Any]:
    posterior = evidence.posterior
    return {
        "rhat": np.nanmax(posterior.rhat),
        "ess": np.nanmin(posterior.ess),
        "divergences": np.array(posterior.divergences),
    }


def _reliability(evidence: Evidence) -> dict[str, Floats]:
    return {"reliability": empirical_reliability(evidence.scores)}


_BAYES_ON_A_GRID = "method: bayes and one or two traits"
_MOMENTS = "more moments than parameters, and at most 6,000"
_FAMILIES = {
    "reliability": Diagnostic(_reliability, "traits", "scores with standard errors"),
    "rhat ess divergences": Diagnostic(_mixing, "fit", "method: bayes"),
    "waic p_waic loo pareto_k": Diagnostic(
        predictive_criteria, "fit", f"{_BAYES_ON_A_GRID}, and data that are scored no more coarsely", ("scoring",)
    ),
    "dic p_dic": Diagnostic(dic, "fit", _BAYES_ON_A_GRID),
    "ppp ppp_p": Diagnostic(predictive_p_values, "items", _BAYES_ON_A_GRID),
    "key_agreement key_contradiction": Diagnostic(key_shares, "fit", "keyed slopes with standard errors"),
    "stone stone_ratio stone_p": Diagnostic(stone, "items", "one or two traits", ("samples",)),
    "s_x2 s_x2_df s_x2_p": Diagnostic(s_x2, "items", "a summed score, complete responses and degrees of freedom"),
    "m2 m2_df m2_p m2_rmsea": Diagnostic(partial(limited_information, collapsed=False), "fit", _MOMENTS),
    "m2star m2star_df m2star_p rmsea": Diagnostic(partial(limited_information, collapsed=True), "fit", _MOMENTS),
    "srmsr": Diagnostic(srmsr, "fit", "response curves"),
    "zh zh_p": Diagnostic(standardised_likelihoods, "items", "response curves"),
    "zh_person": Diagnostic(standardised_likelihoods, "persons", "response curves"),
    "ld_x2 ld_x2_p cramers_v": Diagnostic(local_dependence, "pairs", "response curves, and at most 5,000 categories"),
}
DIAGNOSTICS = {name: diagnostic for names, diagnostic in _FAMILIES.items() for name in names.split()}
TESTS = tuple(name.removesuffix("_p") for name in DIAGNOSTICS if name.endswith("_p"))


class Diagnosis:
    def __init__(
        self, result: Result, responses: Responses, options: Options, items: tuple[Item, ...], coding: Coding
    ) -> None:
        """`responses` are those that were fitted, after the `coding` of the `items`."""
        self._found: dict[Any, dict[str, Floats]] = {}
        self._evidence = None
        if result.estimates and result.scores:
            self._evidence = Evidence(result.estimates, responses, result.scores, options, items, coding)
        if self._evidence and result.stand_in:
            self._evidence = replace(self._evidence, estimates=result.stand_in[0], responses=result.stand_in[1])

    def find(self, name: str, **settings: Any) -> Floats:
        if self._evidence is None:
            raise Undefined("the fit has no estimates")
        diagnostic = DIAGNOSTICS[name]
        call = (diagnostic.find, *((DEFAULTS | settings)[key] for key in diagnostic.settings))
        if call not in self._found:
            with np.errstate(all="ignore"):
                self._found[call] = diagnostic.find(self._evidence, *call[1:])
        return np.asarray(self._found[call][name], float)
