"""When a test of fit would not hold its level. No rule here looks at the test's own statistic."""

import numpy as np

from simstudy.arrays import MISSING
from simstudy.diagnose.context import FitContext, Undefined, chi_square_p
from simstudy.diagnose.least_squares import by_least_squares
from simstudy.diagnose.person_fit import AT_SCORES

FALSE_ALARMS = 0.001
"""How often a check of the data may fail where the premise holds."""
PERSONS_AN_ITEM = 10
"""M2 is too high by about items / persons of its own SD, which at this ratio makes a level of 0.05 one of 0.06."""
TOLERANT = ("s_x2_p", "ld_x2_p", "m2_rmsea", "rmsea", "srmsr", "cfi", "tli")
"""These tolerate missing responses that depend somewhat on the trait, up to the z of LARGEST_Z."""
LARGEST_Z = 10.0
BY_LIKELIHOOD = ("m2", "m2_df", "m2_rmsea", "s_x2", "s_x2_df", "stone", "stone_ratio", "cfi", "tli")
"""These are blank after least squares."""
DEPENDENT_PAIRS = "it would take the pairs of a block as independent, and they are not"


def check_premises(context: FitContext, name: str) -> None:
    """Raise Undefined if the statistic `name` would mislead."""
    is_test = name.endswith("_p")
    if is_test and not context.converged:
        raise Undefined("the fit did not converge")
    if name in AT_SCORES:  # These take the items as given, and each person's answered items too.
        return
    if is_test and context.stands_in and name != "m2star_p":
        raise Undefined(DEPENDENT_PAIRS)
    if by_least_squares(context) and (name in BY_LIKELIHOOD or (is_test and name != "m2star_p")):
        raise Undefined("after least squares, the only test of fit is m2star")
    if name in ("m2_p", "m2star_p") and _items_per_person(context) * PERSONS_AN_ITEM > 1:
        raise Undefined(f"with fewer than {_persons_needed(context)}, the test rejects too often")
    if (is_test or name in TOLERANT) and _gaps_follow_trait(context, tolerant=name in TOLERANT):
        raise Undefined("which responses are missing depends on the trait, so a true model would seem to misfit")
    if is_test and context.method.name != "uls" and _far_from_peak(context):
        raise Undefined("the estimates are far from the likelihood's peak, so the test would judge them, not the model")


def _items_per_person(context: FitContext) -> float:
    """The excesses of the groups add up, and the SD of their sum grows as the root of their number."""
    if len(context.groups) == 1:
        return len(context.uncoded) / context.data.respondents
    given = [group.responses != MISSING for group in context.groups]
    return float(sum(each.any(axis=0).sum() / each.any(axis=1).sum() for each in given) / np.sqrt(len(given)))


def _persons_needed(context: FitContext) -> str:
    needed = f"{PERSONS_AN_ITEM * np.sqrt(len(context.groups)):.0f} persons for each item"
    return f"{needed} in each group" if len(context.groups) > 1 else needed


def _gaps_follow_trait(context: FitContext, tolerant: bool) -> bool:
    from scipy.special import ndtri

    return any(
        np.abs(z).max() > (LARGEST_Z if tolerant else -ndtri(FALSE_ALARMS / (2 * z.size * len(context.groups))))
        for group in context.groups
        for z in group.gaps_by_trait
    )


def _far_from_peak(context: FitContext) -> bool:
    """Whether the likelihood ratio rejects the estimates, as it seldom would the true values."""
    count = context.estimates.parameters.count
    return bool(count) and not chi_square_p(2 * max(context.peak.gain, 0.0), count) > FALSE_ALARMS
