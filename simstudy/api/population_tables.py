"""What a fit says of its population, as tables: effects of covariates, the density, the link and equated scores."""

import numpy as np
import pandas as pd

from simstudy.api.fit_results import FitResults
from simstudy.errors import InputError
from simstudy.linking.equating import observed_score_equivalents, true_score_equivalents
from simstudy.linking.scales import equating_objection, group_links, linked_groups, new_forms
from simstudy.traits.regression import BETA, Regression, origins
from simstudy.traits.shaped import Shaped

DENSITY_POINTS = np.arange(-50, 51) / 10
"""In SDs from the mean."""


def effects_table(fitted: FitResults) -> pd.DataFrame:
    regression, covariates = fitted.estimates.bound_model.distribution, fitted.data.covariates
    if not isinstance(regression, Regression) or covariates is None:
        raise InputError("the fit has no covariates.")
    rows = fitted.parameters[fitted.parameters["parameter"] == BETA].drop_duplicates("index")
    origin = dict(zip(fitted.data.covariate_names, origins(covariates).tolist(), strict=True))
    labels = [(name, trait, origin[name]) for name in regression.covariates for trait in regression.traits]
    return pd.DataFrame(labels, columns=["covariate", "trait", "origin"]).join(
        rows.loc[:, "estimate":].reset_index(drop=True)
    )


def density_table(fitted: FitResults) -> pd.DataFrame:
    bound_model, values = fitted.estimates.bound_model, fitted.estimates.values
    if not isinstance(bound_model.distribution, Shaped):
        raise InputError("the fit assumes a normal density. Set density to estimate it.")
    mean, sd, _ = bound_model.moments(values)
    theta = mean + sd * DENSITY_POINTS
    return pd.DataFrame(
        {"theta": theta, "density": bound_model.distribution.curve(values[bound_model.trait_span], theta)}
    )


def linking_table(fitted: FitResults) -> pd.DataFrame:
    estimates, names = fitted.estimates, fitted.group_names or ("",)
    if not linked_groups(estimates.parameters):
        raise InputError("the fit estimates no group's place on a scale of one trait.")
    rows = [
        (names[group], constants.slope, errors.slope, constants.intercept, errors.intercept)
        for group, constants, errors in group_links(estimates, estimates.values, fitted.with_errors)
    ]
    return pd.DataFrame(rows, columns=["group", "slope", "slope_se", "intercept", "intercept_se"])


def equating_table(fitted: FitResults) -> pd.DataFrame:
    estimates, tables = fitted.estimates, []
    bound_model, forms = estimates.bound_model, fitted.data.forms[: estimates.parameters.groups]
    if reason := equating_objection(bound_model, forms):
        raise InputError(f"there is no equating: {reason}.")
    assert estimates.grid
    pairs = new_forms(bound_model, estimates.parameters.by_group(estimates.values), forms)
    for group, (new, reference) in pairs.items():
        nodes, weights = bound_model.quadrature(new.values, estimates.grid)
        columns = {
            "group": fitted.group_names[group],
            "score": np.arange(new.top_score + 1),
            "equated_true_score": true_score_equivalents(new, reference),
            "equated_observed_score": observed_score_equivalents(new, reference, nodes[0], weights),
        }
        tables.append(pd.DataFrame(columns))
    return pd.concat(tables, ignore_index=True)


def population_tables(fitted: FitResults) -> dict[str, pd.DataFrame]:
    """Return those that the fit has. The link is among them only if the groups were apart in forms or calibration."""
    estimates = fitted.result.estimates
    if estimates is None:
        return {}
    distribution, forms = estimates.bound_model.distribution, fitted.data.forms[: estimates.parameters.groups]
    tables = {}
    if isinstance(distribution, Regression):
        tables["effects"] = effects_table(fitted)
    if isinstance(distribution, Shaped):
        tables["density"] = density_table(fitted)
    if linked_groups(estimates.parameters) and (fitted.settings.grouping.link or len(set(forms)) > 1):
        tables["linking"] = linking_table(fitted)
    if not equating_objection(estimates.bound_model, forms):
        tables["equating"] = equating_table(fitted)
    return tables
