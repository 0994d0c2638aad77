"""Plausible true values of a fit's item parameters, for a study that allows for the pilot's uncertainty."""

import numpy as np
import pandas as pd

from simstudy.api.fit_results import FitResults, group_rows, values_frame
from simstudy.arrays import Floats
from simstudy.errors import InputError
from simstudy.estimate.plausible import parameter_draws

DRAWS = 500


def plausible_tests(fitted: FitResults) -> Floats:
    """Return draws of all values, shaped (draws, values), from the posterior or from a normal distribution."""
    estimates = fitted.estimates
    draws = parameter_draws(estimates, DRAWS, fitted.data.stream("parameter draws"))
    if np.allclose(draws, draws[0]):
        raise InputError(
            "redraw needs standard errors that describe the estimates, and this fit has none. Leave it out."
        )
    return draws


def draws_table(fitted: FitResults, draws: Floats, items: list[str]) -> pd.DataFrame:
    """Return a row for each parameter of these items, as the first group that was given the item has it."""
    columns = {f"draw{number}": draw for number, draw in enumerate(draws, 1)}
    table = values_frame(group_rows(fitted.estimates.bound_model.labels, fitted.outline, **columns))
    table = table[table["item"].isin(items)].drop_duplicates(["item", "parameter", "index"])
    table = table.sort_values("item", key=lambda names: names.map(items.index), kind="stable")
    return table.drop(columns="group", errors="ignore")
