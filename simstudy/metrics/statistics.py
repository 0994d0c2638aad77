"""Metrics whose value for each fit, or for each of its items, is computed on the worker and stored by name.

A stored name is the statistic's, then its settings. It may end in `|part`, such as a trait or a type of category.
Each part gets a row of its own.
"""

from simstudy.arrays import Floats
from simstudy.diagnose.catalogue import DIAGNOSTICS
from simstudy.metrics.intervals import Scale
from simstudy.metrics.request import Request
from simstudy.metrics.rise import RiseGrid

STATISTICS = {
    "rise": "this fit has no response curves on the true traits",
    "true_reliability": "the generating model has no such trait",
    "omission_rate": "there are no data",
} | {name: f"it needs {own.needs}" for name, own in DIAGNOSTICS.items() if own.over != "persons"}
"""Each with the reason for which it can be blank."""
STORED_CRITERIA = {f"selected_{name}": name for name in ("waic", "loo", "dic")}
"""Selection rates, each with the statistic that is to be lowest."""
REJECTION_RATES = ("rejection_rate", "false_positive_rate", "power")
MEAN, OWN_TEST = "mean", "p"
RETURNED = {MEAN: "no function returned other numbers", OWN_TEST: "no function returned a p-value"}
"""What users' estimators return is always stored."""
WHY_BLANK, WITHOUT_RUNAWAYS = "why blank", "without runaways"
"""A statistic's name after the first has its reason as the part.

After the second it leaves runaway scores out, and their number stands in the place of the item.
"""
MISFIT = "misfit"
"""Before the name of a p-value: 1 where the truth makes its null hypothesis false, 0 where true, NaN where unknown."""
LIMIT_TEST = "limit_test"
"""With a null value, and a parameter as the part: the p-values of a parameter that has its natural limit there."""
TRUTH_ON_LIMIT = "truth on limit"
"""With a parameter as the part: a true value lies on a natural limit, which a posterior interval never holds."""
GENERATED_MEAN, GENERATED_SD = "generated mean", "generated sd"
"""With a trait as the part: the moments by which its truth was standardised, unless they are 0 and 1."""


def is_statistic(request: Request) -> bool:
    return request.metric in (*STATISTICS, MEAN) or bool(request.test or request.function)


def statistic_of(request: Request) -> str:
    if request.test:
        return OWN_TEST if request.test == OWN_TEST else f"{request.test}_p"
    return request.function or STORED_CRITERIA.get(request.metric, request.metric)


def stored_name(request: Request) -> str:
    name = statistic_of(request)
    if name == "rise":
        return RiseGrid(request.points, request.reach, request.density).token() + " category" * (
            request.by == "category"
        )
    settings = DIAGNOSTICS[name].settings if name in DIAGNOSTICS else ()
    return " ".join([name, *(f"{key}={getattr(request, key)}" for key in settings if getattr(request, key))])


def limit_test_name(request: Request) -> str:
    return f"{LIMIT_TEST} {float(request.null)}"


def needs_misfit(request: Request) -> bool:
    """Whether the truth decides which tests count. What a user's p-value tests is not known."""
    return request.metric in ("false_positive_rate", "power") and request.test not in (None, OWN_TEST)


def scale_of(request: Request) -> Scale:
    if request.test or request.above is not None:
        return Scale.RATE
    return Scale.SIZE if request.metric in ("rise", "srmsr", "rmsea", "m2_rmsea", "omission_rate") else Scale.ANY


def shows_parts(request: Request) -> bool:
    """Whether the rows are those of the stored parts, rather than that of the bare name."""
    own = bool(request.function) or statistic_of(request) in RETURNED
    return own or request.by == "category" or request.metric.endswith("reliability")


def outcomes(request: Request, stored: Floats) -> Floats:
    """Return what is averaged: the stored values, or whether each counts as a rejection."""
    if request.test:
        return (stored < request.alpha).astype(float)
    return stored if request.above is None else (stored > request.above).astype(float)


def why_blank(request: Request) -> str:
    if request.function:
        return "the function returned no number"
    return (STATISTICS | RETURNED).get(statistic_of(request), "the records do not hold it")
