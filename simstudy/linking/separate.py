"""Calibrate each group on its own form, and put all of them on the reference group's scale."""

from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np

from simstudy.arrays import Bools, Floats
from simstudy.data import Dataset
from simstudy.errors import InputError
from simstudy.estimate.constraints import shared_values
from simstudy.estimate.estimator import Estimator
from simstudy.estimate.grid_likelihood import GridLikelihood
from simstudy.estimate.parameter_table import parameter_table
from simstudy.estimate.result import Estimates, Result, Status
from simstudy.linking.constants import FIXED_PARAMETER, Constants
from simstudy.linking.plan import LinkingPlan, Step
from simstudy.linking.subtest import Subtest, subtest
from simstudy.model.bound import NO_ITEM, BoundModel
from simstudy.score.scores import Scores
from simstudy.traits.grid import grid_with

STEP = 1e-5
NO_CHANGE = Constants(1.0, 0.0)


def fit_separately(plan: LinkingPlan, method: Estimator, data: Dataset) -> Result:
    """Return one result for all groups. Its log-likelihood and number of parameters are sums over the calibrations."""
    try:
        steps = plan.steps
    except InputError as error:
        return Result(Status.DEGENERATE, str(error).removesuffix("."))
    linker = _Linker(plan, method, data)
    with np.errstate(all="ignore"):
        for step in steps:
            if problem := linker.add(step):
                return Result(Status.DEGENERATE, f"in group {plan.group_names[step.group]}, {problem}")
        return linker.result()


@dataclass(eq=False)
class _Calibration:
    """One group's own fit."""

    step: Step
    data: Dataset
    result: Result
    estimates: Estimates
    form: Subtest
    held: Bools | None
    """Which of its values were held at those of the groups before it, in fixed-parameter calibration."""
    common: Subtest | None = None
    """The items that give its constants. None if it was fitted on the reference group's scale."""
    constants: Constants = NO_CHANGE

    @cached_property
    def runaway_items(self) -> set[int]:
        """Those with a runaway value or difficulty, by their numbers in the whole test."""
        estimates, derived = self.estimates, self.estimates.parameters.derived_labels
        places = {*estimates.labels.item[estimates.runaway], *derived.item[estimates.derived_runaway]}
        return {self.step.form[place] for place in places - {NO_ITEM}}

    def in_whole_test(self, values: Floats, whole: BoundModel) -> Floats:
        """Return its values laid out as the `whole` test's, with its mean and variance, and NaN for other items."""
        bound_model, row = self.estimates.bound_model, np.full(whole.size, np.nan)
        items = slice(bound_model.trait_span.start)
        row[self.form.positions[items]] = values[items]
        row[whole.trait_span] = whole.distribution.values_of(bound_model.moments(values))
        return row

    def adjusted_to(self, values: Floats, bank: Floats) -> Floats:
        """Return its `values`, or one Newton step from them if the `bank` has been nudged from what it held."""
        if self.held is None or np.array_equal(bank[self.form.positions][self.held], values[self.held]):
            return values
        moved = np.where(self.held, bank[self.form.positions], values)
        gradient_change = np.where(self.held, 0.0, self._gradient(moved) - self._gradient_at_estimates)
        return moved + self.estimates.covariance @ gradient_change

    @cached_property
    def _likelihood(self) -> GridLikelihood:
        likelihood = GridLikelihood(self.estimates.parameters, self.data)
        assert self.estimates.grid
        likelihood.grid = self.estimates.grid
        return likelihood

    @cached_property
    def _gradient_at_estimates(self) -> Floats:
        return self._gradient(self.estimates.values)

    def _gradient(self, values: Floats) -> Floats:
        gradient = np.zeros(len(values))
        self._likelihood.expect(values, gradient)
        return gradient


class _Linker:
    """A `bank` has each item's values on the reference group's scale, from the first group in the chain with it."""

    def __init__(self, plan: LinkingPlan, method: Estimator, data: Dataset) -> None:
        self.plan, self.method, self.data = plan, method, data
        self.whole = plan.parameters.bound_model
        self.calibrations: list[_Calibration] = []
        self.rows: dict[int, Floats] = {}
        """Each group's linked values."""
        self.undetermined: set[int] = set()
        """The items whose values in the bank ran away."""

    def add(self, step: Step) -> str:
        """Calibrate and link the next group. Return why that is impossible, or nothing."""
        link, bank = self.plan.link, self._bank(self.rows)
        form, table, held = subtest(self.whole, step.form), self.plan.table_of(step), None
        usable = set(step.common) - self.undetermined
        if step.common and link.method == FIXED_PARAMETER:
            if not usable:
                return "every common item has a runaway estimate"
            held = (np.isin(self.whole.labels.item, list(usable)) | shared_values(self.whole))[form.positions]
            given = np.where(held, bank[form.positions], self.plan.parameters.held[step.group, form.positions])
            table = parameter_table(form.bound_model).holding(given)
        responses = self.data.responses[self.data.members[step.group]].take(step.form, axis=1)
        data = Dataset(responses, form.bound_model.items)
        result = self.method.fit(table, data)
        if result.estimates is None:
            return result.message
        calibration = _Calibration(step, data, result, result.estimates, form, held)
        if step.common and held is None:
            # A runaway estimate would swamp the moments, but its curve is as good as any.
            common = tuple(sorted(usable - calibration.runaway_items)) if link.by_moments else step.common
            if not common:
                return "every common item has a runaway estimate"
            calibration.common = subtest(self.whole, common)
        self.rows[step.group], calibration.constants = self._link(calibration, result.estimates.values, bank)
        self.undetermined |= calibration.runaway_items - {item for each in self.calibrations for item in each.step.form}
        self.calibrations.append(calibration)
        return "" if np.isfinite(calibration.constants).all() else "the common items do not determine the link"

    def result(self) -> Result:
        results = [calibration.result for calibration in self.calibrations]
        problem = "; ".join(
            f"in group {self.plan.group_names[step.group]}, {result.message}"
            for step, result in zip(self.plan.steps, results, strict=True)
            if result.status != Status.CONVERGED
        )
        return Result(
            Status.after(problem),
            problem,
            self._estimates(),
            self._scores(),
            sum(result.log_likelihood for result in results),
            sum(result.n_parameters for result in results),
            sum(result.iterations for result in results),
        )

    def _bank(self, rows: dict[int, Floats]) -> Floats:
        bank = np.full(self.whole.size, np.nan)
        for row in rows.values():
            bank = np.where(np.isnan(bank), _with_shared(self.whole, row), bank)
        return bank

    def _link(self, calibration: _Calibration, values: Floats, bank: Floats) -> tuple[Floats, Constants]:
        """Return a group's values on the reference group's scale."""
        row = calibration.in_whole_test(calibration.adjusted_to(values, bank), self.whole)
        if calibration.common is None:
            return row, NO_CHANGE
        constants = self.plan.link.constants(calibration.common, bank, row, calibration.constants)
        return constants.applied(self.whole, row), constants

    def _joined(self, rows: dict[int, Floats]) -> Floats:
        """Lay the groups out as their table does, where the first group with an item stands in for those without."""
        rows = dict(sorted(rows.items()))
        values = np.array([_with_shared(self.whole, row) for row in rows.values()])
        return np.where(np.isnan(values), self._bank(rows), values).ravel()

    def _relinked(self, nudged: _Calibration, values: Floats) -> Floats:
        """Return all linked values, had one calibration given these `values`."""
        rows: dict[int, Floats] = {}
        for calibration in self.calibrations:
            given = values if calibration is nudged else calibration.estimates.values
            rows[calibration.step.group] = self._link(calibration, given, self._bank(rows))[0]
        return self._joined(rows)

    def _covariance(self) -> Floats:
        """By the delta method, so that it includes the error of the link (Ogasawara, 2001)."""
        total = np.zeros((self.plan.parameters.size,) * 2)
        with np.errstate(all="ignore"):
            for calibration in self.calibrations:
                estimates, moving = calibration.estimates, np.flatnonzero(~calibration.estimates.labels.fixed)
                nudges = STEP * np.eye(len(estimates.values))[moving]
                moved = np.array([self._relinked(calibration, estimates.values + nudge) for nudge in nudges])
                slopes = np.nan_to_num(moved - self._relinked(calibration, estimates.values)) / STEP
                total += slopes.T @ estimates.covariance[np.ix_(moving, moving)] @ slopes
        return total

    def _estimates(self) -> Estimates:
        flags = {}
        for calibration in self.calibrations:
            estimates, group = calibration.estimates, calibration.step.group
            without_runaways = np.where(estimates.runaway, np.nan, estimates.values)
            ran_away = np.isnan(calibration.in_whole_test(without_runaways, self.whole))
            flags[group] = np.where(np.isnan(self.rows[group]), np.nan, ran_away)
        # An item that nobody answered is NaN throughout, and so counts as a runaway.
        runaway = self._joined(flags) != 0
        grids = [calibration.estimates.grid for calibration in self.calibrations if calibration.estimates.grid]
        grid = grid_with(np.min([grid.spacing for grid in grids], axis=0), max(grid.reach for grid in grids))
        return Estimates(self.plan.parameters, self._joined(self.rows), runaway, self._covariance, grid)

    def _scores(self) -> Scores:
        by_group = []
        for calibration in sorted(self.calibrations, key=lambda calibration: calibration.step.group):
            scores, (slope, intercept) = calibration.result.scores, calibration.constants
            assert scores
            by_group.append(Scores(slope * scores.estimate + intercept, slope * scores.se, scores.runaway))
        return Scores(*(self.data.joined(list(arrays)) for arrays in zip(*by_group, strict=True)))


def _with_shared(whole: BoundModel, row: Floats) -> Floats:
    """Give a value that all items share to those that the group lacks, too."""
    row = row.copy()
    for family in _shared_families(whole):
        known = row[family][~np.isnan(row[family])]
        row[family] = np.where(np.isnan(row[family]), known[0] if len(known) else np.nan, row[family])
    return row


@lru_cache(maxsize=64)
def _shared_families(whole: BoundModel) -> list[Bools]:
    labels, shared = whole.labels, shared_values(whole)
    kinds = set(zip(labels.name[shared], labels.position[shared].tolist(), strict=True))
    return [shared & (labels.name == name) & (labels.position == position) for name, position in kinds]
