"""The statistics of DIF by name, and when they are blank."""

from collections.abc import Callable
from functools import cached_property, partial

import numpy as np

from simstudy.arrays import Bools
from simstudy.data import Dataset
from simstudy.diagnose.context import Found, Undefined
from simstudy.diagnose.dif.by_model import ModelTests, anchors_of, fits_groups_together, studied_items
from simstudy.diagnose.dif.logistic import logistic_regression
from simstudy.diagnose.dif.mantel_haenszel import mantel_haenszel
from simstudy.diagnose.dif.matching import Matching
from simstudy.diagnose.dif.procedure import ADJUSTMENTS, ItemTest, Sweep, TestOfItem, purified, sweep
from simstudy.diagnose.dif.sibtest import sibtest
from simstudy.errors import InputError
from simstudy.estimate.estimator import Method
from simstudy.estimate.marginal import MarginalML
from simstudy.estimate.result import Result, Status
from simstudy.settings import Choice, Flag, ListOf, Setting, Text
from simstudy.traits.normal import NormalTraits

DIF_SETTINGS = {
    "parameter": Setting((), ListOf(Text()), "The [parameters that are tested](dif.md#which-parameters-are-tested)."),
    "purify": Setting(False, Flag(), "Whether the items that show DIF are [taken out of the anchors](dif.md#anchors)."),
    "adjust": Setting("none", Choice(ADJUSTMENTS), "How the p-values are adjusted for the number of items tested."),
}
BY_MODEL = ("dif_lr", "dif_wald", "dif_signed", "dif_unsigned")
"""The other statistics rest on summed scores."""
UNIFORM, CROSSING = {"b", "d"}, {"a"}
"""The parameters that the two terms of the logistic regression stand for."""


class DifTests:
    """Those of one fit. The tests on summed scores take only its anchors from it, so they need no estimates."""

    def __init__(self, result: Result, data: Dataset, method: Method) -> None:
        self.result, self.data, self.method = result, data, method
        self._by_parameters: dict[tuple[str, ...], ModelTests] = {}

    def likelihood_ratio(self, parameters: tuple[str, ...] = (), purify: bool = False, adjust: str = "none") -> Found:
        return _named("dif_lr", self._run(self._model_tests(parameters).likelihood_ratio, purify, adjust))

    def wald(self, parameters: tuple[str, ...] = (), purify: bool = False, adjust: str = "none") -> Found:
        return _named("dif_wald", self._run(self._model_tests(parameters).wald, purify, adjust))

    def sizes(self, parameters: tuple[str, ...] = (), purify: bool = False, adjust: str = "none") -> Found:
        """The differences of expected scores, with the anchors of the likelihood-ratio tests."""
        tests = self._model_tests(parameters)
        if type(tests.estimates.bound_model.distribution) is not NormalTraits:
            raise Undefined("it needs normal traits, with no covariates")
        anchors = self._run(tests.likelihood_ratio, purify, adjust).anchors
        signed, unsigned = np.array([tests.score_differences(item, anchors) for item in range(len(anchors))]).T
        return {"dif_signed": signed, "dif_unsigned": unsigned}

    def mantel_haenszel(self, purify: bool = False, adjust: str = "none") -> Found:
        found = self._by_scores(mantel_haenszel, purify, adjust)
        return _named("dif_mh", found) | {"dif_mh_delta": found.effect, "dif_mh_delta_se": found.effect_se}

    def logistic(self, parameters: tuple[str, ...] = (), purify: bool = False, adjust: str = "none") -> Found:
        uniform, crossing = logistic_terms(parameters)
        found = self._by_scores(partial(logistic_regression, uniform=uniform, crossing=crossing), purify, adjust)
        return _named("dif_logistic", found) | {"dif_logistic_r2": found.effect}

    def sibtest(self, purify: bool = False, adjust: str = "none") -> Found:
        found = self._by_scores(sibtest, purify, adjust)
        return _named("dif_sibtest", found) | {"dif_sibtest_beta": found.effect, "dif_sibtest_beta_se": found.effect_se}

    def _run(self, test: TestOfItem, purify: bool, adjust: str, by_scores: bool = False) -> Sweep:
        """Persons cannot be matched `by_scores` on no anchors, so all items then serve."""
        estimates, items = self.result.estimates, len(self.data.items)
        anchors = anchors_of(estimates.parameters) if estimates else np.zeros(items, bool)
        if by_scores and not anchors.any():
            anchors = ~anchors
        if purify and not anchors.all():
            raise Undefined("purify chooses the anchors, so it needs a fit that names none")
        found = purified(test, items, adjust) if purify else sweep(test, studied_items(anchors), anchors, adjust)
        if np.isnan(found.p).all():
            raise Undefined("no item could be tested: each needs responses from two groups, and anchors to link them")
        return found

    def _check_groups(self) -> None:
        if self.data.group_count < 2:
            raise Undefined("it needs two or more groups")
        if self.result.scores is None:
            raise Undefined("the fit failed")
        if self.result.administered:
            raise Undefined("in an adaptive test, the items that a person gets depend on their responses")

    def _model_tests(self, parameters: tuple[str, ...]) -> ModelTests:
        self._check_groups()
        estimates = self.result.estimates
        if not isinstance(self.method, MarginalML) or estimates is None or estimates.grid is None:
            raise Undefined("it needs method: mml, and one or two traits")
        if not fits_groups_together(estimates.parameters, self.data.forms):
            raise Undefined("it needs a fit with groups: equal")
        if self.result.status != Status.CONVERGED:
            raise Undefined("the fit did not converge")
        if parameters not in self._by_parameters:
            try:
                self._by_parameters[parameters] = ModelTests(estimates, self.data, self.method.priors, parameters)
            except InputError as error:
                raise Undefined(str(error).rstrip(".")) from error
        return self._by_parameters[parameters]

    def _by_scores(self, test: Callable[[Matching, int, Bools], ItemTest], purify: bool, adjust: str) -> Sweep:
        self._check_groups()
        bound_model = self.result.estimates.bound_model if self.result.estimates else None
        if bound_model and bound_model.trait_count > 1:
            raise Undefined("one summed score cannot match persons on several traits")
        rises = not bound_model or all(part.item_set.monotone for part in bound_model.parts)
        if not (rises and all(item.format.has_summed_score(item) for item in self.data.items)):
            raise Undefined("it needs items whose summed score rises with the trait")
        return self._run(partial(test, self._matching), purify, adjust, by_scores=True)

    @cached_property
    def _matching(self) -> Matching:
        return Matching(self.data)


_ALL, _NO_PARAMETERS = ("parameter", "purify", "adjust"), ("purify", "adjust")
DIF_FAMILIES: dict[str, tuple[Callable[..., Found], tuple[str, ...]]] = {
    "dif_lr dif_lr_df dif_lr_p": (DifTests.likelihood_ratio, _ALL),
    "dif_wald dif_wald_df dif_wald_p": (DifTests.wald, _ALL),
    "dif_signed dif_unsigned": (DifTests.sizes, _ALL),
    "dif_mh dif_mh_df dif_mh_p dif_mh_delta dif_mh_delta_se": (DifTests.mantel_haenszel, _NO_PARAMETERS),
    "dif_logistic dif_logistic_df dif_logistic_p dif_logistic_r2": (DifTests.logistic, _ALL),
    "dif_sibtest dif_sibtest_df dif_sibtest_p dif_sibtest_beta dif_sibtest_beta_se": (DifTests.sibtest, _NO_PARAMETERS),
}
"""The statistics that each method finds together, and its settings."""
DIF_STATISTICS = " ".join(DIF_FAMILIES).split()


def logistic_terms(parameters: tuple[str, ...]) -> tuple[bool, bool]:
    """Return whether the group is tested, and whether its product with the score is."""
    if others := set(parameters) - UNIFORM - CROSSING:
        raise Undefined(f"a logistic regression tests a, d or both, and not {min(others)}")
    return not parameters or bool(UNIFORM & set(parameters)), not parameters or bool(CROSSING & set(parameters))


def _named(name: str, found: Sweep) -> Found:
    return {name: found.statistic, f"{name}_df": found.df, f"{name}_p": found.p}
