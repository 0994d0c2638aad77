"""The statistics of DIF by name, and when they are blank."""

from collections.abc import Callable
from functools import partial

import numpy as np

from simstudy.arrays import Bools
from simstudy.diagnose.context import FitContext, Found, Undefined
from simstudy.diagnose.dif.by_model import ModelTests, anchors_of
from simstudy.diagnose.dif.logistic import logistic_regression
from simstudy.diagnose.dif.mantel_haenszel import mantel_haenszel
from simstudy.diagnose.dif.matching import Matching
from simstudy.diagnose.dif.procedure import ItemTest, Sweep, TestOfItem, purified, sweep
from simstudy.diagnose.dif.sibtest import sibtest
from simstudy.errors import InputError
from simstudy.estimate.marginal import MarginalML
from simstudy.traits.normal import NormalTraits

UNIFORM, CROSSING = {"b", "d"}, {"a"}
"""The parameters that the two terms of the logistic regression stand for."""


def dif_lr(context: FitContext, parameters: tuple[str, ...], purify: bool, adjust: str) -> Found:
    return _named("dif_lr", _run(context, _model_tests(context, parameters).likelihood_ratio, purify, adjust))


def dif_wald(context: FitContext, parameters: tuple[str, ...], purify: bool, adjust: str) -> Found:
    return _named("dif_wald", _run(context, _model_tests(context, parameters).wald, purify, adjust))


def dif_size(context: FitContext, parameters: tuple[str, ...], purify: bool, adjust: str) -> Found:
    """The differences of expected scores, with the anchors of the likelihood-ratio tests."""
    tests = _model_tests(context, parameters)
    if type(context.bound_model.distribution) is not NormalTraits:
        raise Undefined("it needs normal traits, with no covariates")
    anchors = _run(context, tests.likelihood_ratio, purify, adjust).anchors
    signed, unsigned = np.array([tests.score_differences(item, anchors) for item in range(len(anchors))]).T
    return {"dif_signed": signed, "dif_unsigned": unsigned}


def dif_mh(context: FitContext, purify: bool, adjust: str) -> Found:
    found = _by_scores(context, mantel_haenszel, purify, adjust)
    return _named("dif_mh", found) | {"dif_mh_delta": found.effect, "dif_mh_delta_se": found.effect_se}


def dif_logistic(context: FitContext, parameters: tuple[str, ...], purify: bool, adjust: str) -> Found:
    if others := set(parameters) - UNIFORM - CROSSING:
        raise Undefined(f"a logistic regression tests a, d or both, and not {min(others)}")
    uniform, crossing = (not parameters or bool(names & set(parameters)) for names in (UNIFORM, CROSSING))
    found = _by_scores(context, partial(logistic_regression, uniform=uniform, crossing=crossing), purify, adjust)
    return _named("dif_logistic", found) | {"dif_logistic_r2": found.effect}


def dif_sibtest(context: FitContext, purify: bool, adjust: str) -> Found:
    found = _by_scores(context, sibtest, purify, adjust)
    return _named("dif_sibtest", found) | {"dif_sibtest_beta": found.effect, "dif_sibtest_beta_se": found.effect_se}


def _named(name: str, found: Sweep) -> Found:
    return {name: found.statistic, f"{name}_df": found.df, f"{name}_p": found.p}


def _run(context: FitContext, test: TestOfItem, purify: bool, adjust: str) -> Sweep:
    """A fit that lets some items differ has those tested, against its anchors. Otherwise every item is."""
    anchors = anchors_of(context.estimates.parameters)
    if purify and not anchors.all():
        raise Undefined("purify chooses the anchors, so it needs a fit that names none")
    found = purified(test, len(anchors), adjust) if purify else sweep(test, ~anchors | anchors.all(), anchors, adjust)
    if np.isnan(found.p).all():
        raise Undefined("no item could be tested: each needs responses from two groups, and anchors that they share")
    return found


def _check_groups(context: FitContext) -> None:
    if context.data.group_count < 2:
        raise Undefined("it needs two or more groups")


def _model_tests(context: FitContext, parameters: tuple[str, ...]) -> ModelTests:
    _check_groups(context)
    if context.estimates.parameters.groups < 2:
        raise Undefined("it needs a fit with groups: equal")
    if not isinstance(context.method, MarginalML) or context.estimates.grid is None:
        raise Undefined("it needs method: mml, and one or two traits")
    if not context.converged:
        raise Undefined("the fit did not converge")
    try:
        return context.once(_new_model_tests, parameters)
    except InputError as error:
        raise Undefined(str(error).rstrip(".")) from error


def _new_model_tests(context: FitContext, parameters: tuple[str, ...]) -> ModelTests:
    return ModelTests(context.estimates, context.data, context.method.priors, parameters)


def _by_scores(
    context: FitContext, test: Callable[[Matching, int, Bools], ItemTest], purify: bool, adjust: str
) -> Sweep:
    _check_groups(context)
    bound_model = context.bound_model
    if bound_model.trait_count > 1:
        raise Undefined("one summed score cannot match persons on several traits")
    has_sums = all(item.format.has_summed_score(item) for item in context.data.items)
    if not has_sums or not all(part.item_set.monotone for part in bound_model.parts):
        raise Undefined("it needs items whose summed score rises with the trait")
    return _run(context, partial(test, context.once(_new_matching)), purify, adjust)


def _new_matching(context: FitContext) -> Matching:
    return Matching(context.data)
