"""A record's table of estimates, each beside its true value."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from simstudy.arrays import Bools, Floats
from simstudy.diagnose.limits import on_limit
from simstudy.metrics.need import Need, Values
from simstudy.metrics.record import Columns, Flag, join_rows
from simstudy.metrics.trial import Trial
from simstudy.metrics.truth import true_values
from simstudy.model.bound import Labels


@dataclass(frozen=True)
class StandardErrors(Need):
    """The estimates get theirs. Its parts are the parameters of a posterior that have a true value on a limit."""

    name = "se"

    def measure(self, trial: Trial) -> Iterable[Values]:
        estimates = trial.estimates
        if estimates and estimates.posterior:
            true = true_values(trial.truth, estimates.bound_model, trial.coding, derived=False)
            for name in sorted(set(estimates.labels.name[on_limit(estimates.parameters, true)])):
                yield Values(1.0, part=name)


STANDARD_ERRORS = StandardErrors()


def estimates_table(trial: Trial, with_errors: bool) -> Columns:
    """A reflection changes no standard error."""
    estimates = trial.estimates
    assert estimates
    parameters, values = estimates.parameters, trial.values

    def rows(labels: Labels, derived: bool, estimate: Floats, runaway: Bools) -> Columns:
        return {
            "item": labels.item + 1,
            "parameter": labels.name,
            "index": labels.position,
            "true": true_values(trial.truth, estimates.bound_model, trial.coding, derived),
            "estimate": estimate,
            "se": np.full(len(estimate), np.nan),
            "flag": np.where(labels.fixed, Flag.FIXED.value, np.where(runaway, Flag.RUNAWAY.value, 0)),
        }

    table = rows(parameters.labels, False, values, estimates.runaway)
    if with_errors or estimates.posterior:
        table["se"] = estimates.se
    if estimates.posterior:
        signs = np.where(values * estimates.values < 0, -1, 1)
        ends = np.array([estimates.posterior.lower, estimates.posterior.upper]) * signs
        table["lower"], table["upper"] = np.sort(ends, axis=0)
    labels = parameters.derived_labels
    if not len(labels.item):
        return table
    # A difficulty has no limit as its slope nears 0, so it too is held at its bound.
    derived = rows(
        labels, True, np.clip(parameters.derive(values), -labels.upper, labels.upper), estimates.derived_runaway
    )
    if with_errors:
        derived["se"] = estimates.derived_se
    return join_rows([table, derived])
