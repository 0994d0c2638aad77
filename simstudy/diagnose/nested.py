"""Likelihood-ratio, Wald and score tests of a fit against a larger one that contains it."""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from simstudy.arrays import Floats
from simstudy.data import Dataset, Forms
from simstudy.diagnose.context import Undefined, chi_square_p
from simstudy.diagnose.dif.by_model import fits_groups_together
from simstudy.diagnose.limits import limited_values, on_limit
from simstudy.diagnose.restriction import Restriction, log_prior, restriction_of
from simstudy.errors import InputError
from simstudy.estimate.estimator import Method
from simstudy.estimate.expected import expected_information
from simstudy.estimate.factors import positive_inverse
from simstudy.estimate.grid_likelihood import GridLikelihood
from simstudy.estimate.marginal import MarginalML, integrator_for
from simstudy.estimate.observed import prior_information
from simstudy.estimate.on_grid import OnGrid
from simstudy.estimate.parameter_table import ParameterTable
from simstudy.estimate.refits import inside_bounds
from simstudy.estimate.result import Estimates, Result, Status

NESTED_TESTS = ("lr", "wald", "score")
MIXTURE_DRAWS = 500
LOWER_PEAK = 0.01
"""A larger fit that lies this far below the smaller one has missed its highest peak."""


class ChiSquareTest(NamedTuple):
    statistic: float
    df: int
    p: float


def check_nested(
    test: str, tables: Sequence[ParameterTable], methods: Sequence[Method], forms: Forms | None
) -> Restriction:
    """Return the restriction, or raise an InputError with the reason. The smaller fit comes first."""
    if not all(isinstance(method, MarginalML) for method in methods):
        raise InputError("both need method: mml")
    if methods[0].priors != methods[1].priors:
        raise InputError("they have different priors")
    if any(table.groups > 1 and not fits_groups_together(table, forms) for table in tables):
        raise InputError("separate calibrations are no one fit. Use groups: equal")
    restriction = restriction_of(tables[0], tables[1], methods[0].priors)
    if test != "lr" and restriction.on_limit.any():
        raise InputError(f"it puts values on their limits, where the {test} test does not hold its level. Use lr")
    if test == "wald":
        _check_wald(restriction)
    on_grid = integrator_for(tables[1]) is OnGrid
    if test == "score" and not on_grid:
        raise InputError("the score test needs one or two traits. Use lr or wald")
    if restriction.on_limit.sum() > 1 and not on_grid:
        raise InputError("it puts several values on their limits, which can be tested only with one or two traits")
    return restriction


def _check_wald(restriction: Restriction) -> None:
    if restriction.contrasts is None:
        raise InputError("the restriction is not linear in the larger fit's parameters. Use lr or score")
    table = restriction.larger
    skewed = restriction.contrasts.tested & np.tile(limited_values(table.bound_model), table.groups)
    if skewed.any():
        name = table.labels.name[skewed][0]
        raise InputError(f"estimates of {name} are skewed, so the Wald test rejects too often. Use lr or score")


class NestedFits:
    """Two fits to the same data."""

    def __init__(
        self, restriction: Restriction, smaller: Result, larger: Result, data: Dataset, method: Method
    ) -> None:
        assert isinstance(method, MarginalML)
        self.restriction, self.data, self.method = restriction, restriction.larger.groups_of(data), method
        self.smaller, self.larger = smaller, larger

    def test(self, name: str, mixture: bool = True) -> ChiSquareTest:
        """Make one of NESTED_TESTS, or raise Undefined."""
        with np.errstate(all="ignore"):
            if name == "lr":
                return self.likelihood_ratio(mixture)
            return self.wald() if name == "wald" else self.score()

    def likelihood_ratio(self, mixture: bool = True) -> ChiSquareTest:
        """LR = 2 (log L of the larger fit - log L of the smaller), with any log prior added to both.

        Where the restriction puts k values on their limits, LR is a `mixture` of chi-squares with df - k to df degrees
        of freedom (Self and Liang, 1987). The chi-square with df alone then rejects too seldom.
        """
        restriction = self.restriction
        below, above = self._log_posterior(self.smaller, "smaller"), self._log_posterior(self.larger, "larger")
        if above < below - LOWER_PEAK:
            again = self.method.estimate(restriction.larger, self.data, self._null_values)
            above = self._log_posterior(again, "larger")
        statistic = max(2 * (above - below), 0.0)
        weights = self._mixture_weights() if mixture else np.ones(1)
        dfs = restriction.df - np.arange(float(len(weights)))[::-1]
        tails = np.where(dfs > 0, chi_square_p(statistic, dfs), statistic < LOWER_PEAK)
        return ChiSquareTest(statistic, restriction.df, float(weights @ tails))

    def wald(self) -> ChiSquareTest:
        """W = (R v - r)' (R V R')^-1 (R v - r), for the larger fit's estimates v and their covariance V."""
        estimates, linear = _converged(self.larger, "larger").estimates, self.restriction.contrasts
        assert estimates and linear
        contrasts, target = linear
        if (linear.tested & (estimates.runaway | on_limit(estimates.parameters, estimates.values))).any():
            raise Undefined("a tested estimate is a runaway or lies on its limit, so it has no standard error")
        covariance = contrasts @ estimates.covariance @ contrasts.T
        precision = positive_inverse(covariance) if np.isfinite(covariance).all() else None
        if precision is None:
            raise Undefined("the larger fit has no standard errors")
        gaps = contrasts @ estimates.values - target
        return self._chi_square(gaps @ precision @ gaps)

    def score(self) -> ChiSquareTest:
        """S = g' I^-1 g, for the larger fit's gradient g and expected information I at the smaller fit's estimates.

        The observed information there, or the persons' cross-product, would make the test reject too often in small
        samples.
        """
        estimates = _converged(self.smaller, "smaller").estimates
        assert estimates
        if estimates.runaway.any():
            raise Undefined("the smaller fit has a runaway estimate")
        likelihood, free = self._likelihood(estimates), self._null_coordinates
        information = expected_information(likelihood, free) + prior_information(likelihood, free)
        inside = inside_bounds(likelihood, free)
        covariance = positive_inverse(information[np.ix_(inside, inside)])
        if covariance is None:
            raise Undefined("the larger fit's information is singular at the smaller fit's estimates")
        gradient = likelihood.at(free).gradient[inside]
        return self._chi_square(gradient @ covariance @ gradient)

    def _chi_square(self, statistic: Floats) -> ChiSquareTest:
        return ChiSquareTest(float(statistic), self.restriction.df, float(chi_square_p(statistic, self.restriction.df)))

    def _log_posterior(self, result: Result, which: str) -> float:
        estimates = _converged(result, which).estimates
        assert estimates
        return result.log_likelihood + log_prior(self.method.priors, estimates.parameters, estimates.values)

    @cached_property
    def _null_coordinates(self) -> Floats:
        """The smaller fit's estimates, in the larger fit's coordinates."""
        assert self.smaller.estimates
        table = self.restriction.larger
        return np.clip(table.free(self.restriction.embed(self.smaller.estimates.values)), table.lower, table.upper)

    @property
    def _null_values(self) -> Floats:
        return self.restriction.larger.values(self._null_coordinates)

    def _likelihood(self, estimates: Estimates) -> GridLikelihood:
        """Return that of the larger fit, on the grid of these estimates."""
        assert estimates.grid
        likelihood = GridLikelihood(self.restriction.larger, self.data, self.method.priors)
        likelihood.grid = estimates.grid
        return likelihood

    def _mixture_weights(self) -> Floats:
        """Return the chances that 0 to k of the k estimates leave their limits, if the restriction holds.

        They are found by projecting normal estimates onto their range (Silvapulle and Sen, 2005, chapter 3).
        """
        from scipy.optimize import nnls

        limited = self.restriction.on_limit
        count = int(limited.sum())
        if count < 2:
            return np.full(count + 1, 1 / (count + 1))
        assert self.larger.estimates
        likelihood, free = self._likelihood(self.larger.estimates), self._null_coordinates
        moving = limited | inside_bounds(likelihood, free)
        information = expected_information(likelihood, free)[np.ix_(moving, moving)]
        units = np.where(self.restriction.on_upper_limit[moving], -1, 1) / np.sqrt(np.diag(information) + 1e-30)
        covariance = np.linalg.inv(information * np.outer(units, units) + 1e-9 * np.eye(len(units)))
        whitener = np.linalg.inv(np.linalg.cholesky(covariance[np.ix_(limited[moving], limited[moving])]))
        draws = self.data.stream("mixture").standard_normal((MIXTURE_DRAWS, count))
        leaving = [np.count_nonzero(nnls(whitener, draw)[0]) for draw in draws]
        return np.bincount(leaving, minlength=count + 1) / MIXTURE_DRAWS


def _converged(result: Result, which: str) -> Result:
    if result.status != Status.CONVERGED:
        raise Undefined(f"the {which} fit did not converge")
    return result
