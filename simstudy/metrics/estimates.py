"""A record's table of estimates, each beside its true value."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from simstudy.arrays import Floats
from simstudy.diagnose.limits import on_limit
from simstudy.metrics.distinct import distinct_values
from simstudy.metrics.need import Need, Values
from simstudy.metrics.record import Columns, Flag, join_rows
from simstudy.metrics.trial import Trial
from simstudy.metrics.truth import true_values


@dataclass(frozen=True)
class StandardErrors(Need):
    """The estimates get theirs. Its parts are the parameters of a posterior that have a true value on a limit."""

    name = "se"

    def measure(self, trial: Trial) -> Iterable[Values]:
        estimates = trial.estimates
        if estimates and estimates.posterior:
            true = _truth_by_group(trial, derived=False)[: estimates.parameters.groups].ravel()
            for name in sorted(set(estimates.labels.name[on_limit(estimates.parameters, true)])):
                yield Values(1.0, part=name)


STANDARD_ERRORS = StandardErrors()


def estimates_table(trial: Trial, with_errors: bool) -> Columns:
    """Return a row for each value and then for each derived one. A value that groups share has one row."""
    estimates = trial.compared_estimates
    parameters, values = estimates.parameters, trial.values
    columns = {"estimate": values, "runaway": estimates.runaway}
    if with_errors or estimates.posterior:
        columns["se"] = estimates.se
    if estimates.posterior:
        signs = np.where(values * estimates.values < 0, -1, 1)
        ends = np.array([estimates.posterior.lower, estimates.posterior.upper]) * signs
        columns["lower"], columns["upper"] = np.sort(ends, axis=0)
    table, largest = _rows(trial, columns, derived=False), parameters.derived_labels.upper
    if not len(largest):
        return table
    # A difficulty has no limit as its slope nears 0, so it too is held at its bound.
    derived = np.minimum(np.maximum(parameters.derive(values), -largest), largest)
    columns = {"estimate": derived, "runaway": estimates.derived_runaway}
    if with_errors:
        columns["se"] = estimates.derived_se
    return join_rows([table, _rows(trial, columns, derived=True)])


def _rows(trial: Trial, columns: Columns, derived: bool) -> Columns:
    """Add the labels, true values and flags to columns that have an entry for each value of each group."""
    parameters = trial.compared_estimates.parameters
    labels, true = parameters.derived_labels if derived else parameters.labels, _truth_by_group(trial, derived)
    table = columns | {"item": labels.item + 1, "parameter": labels.name, "index": labels.position}
    if len(true) == 1 and parameters.is_plain:
        table["true"], fixed = true[0], labels.fixed
    else:
        distinct = distinct_values(parameters, trial.truth.condition.forms, derived)
        table = {name: column[distinct.positions] for name, column in table.items()}
        table["true"] = true[distinct.true_groups, distinct.positions % true.shape[1]]
        table["group"], fixed = distinct.groups, distinct.fixed
    runaway = table.pop("runaway")
    table["flag"] = np.where(fixed, int(Flag.FIXED), np.where(runaway, int(Flag.RUNAWAY), int(Flag.ORDINARY)))
    return table


def _truth_by_group(trial: Trial, derived: bool) -> Floats:
    bound_model, groups = trial.compared_estimates.bound_model, range(len(trial.truth.sample.group_values))
    return np.array([true_values(trial.truth, bound_model, trial.coding, derived, group) for group in groups])
