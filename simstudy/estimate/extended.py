"""The parameter table of a fit with covariates or an estimated density, from that of the same fit without."""

from functools import lru_cache

import numpy as np

from simstudy.arrays import Floats, Ints
from simstudy.data import Dataset
from simstudy.errors import InputError, listing
from simstudy.estimate.parameter_table import ParameterTable
from simstudy.model.bound import bind
from simstudy.traits.extended import Extended
from simstudy.traits.normal import NormalTraits
from simstudy.traits.regression import Regression

SMALLEST_SD, LARGEST_SD = 1e-3, 1e9
SMALLEST_TOLERANCE = 1e-6
"""The share of a covariate's variance that the others must leave unexplained."""


@lru_cache(maxsize=64)
def extended(table: ParameterTable, distribution: Extended) -> ParameterTable:
    """Return the table with the distribution's added values, which are free and equal in all groups."""
    bound_model = bind(table.bound_model.model, table.bound_model.items, distribution)
    added = ((0, 0), (0, bound_model.size - table.bound_model.size))
    return ParameterTable(bound_model, np.pad(table.sharing, added), np.pad(table.held, added, constant_values=np.nan))


@lru_cache(maxsize=64)
def without_extension(table: ParameterTable) -> ParameterTable:
    """Invert `extended`."""
    distribution = table.bound_model.distribution
    assert isinstance(distribution, Extended)
    bound_model = bind(table.bound_model.model, table.bound_model.items, distribution.normal)
    return ParameterTable(bound_model, table.sharing[:, : bound_model.size], table.held[:, : bound_model.size])


def with_covariates(table: ParameterTable, names: tuple[str, ...], data: Dataset | None = None) -> ParameterTable:
    """Return the table of a latent regression. Without the `data` it serves only to check a fit.

    Covariates whose effects these data cannot tell apart are refused.
    """
    normal = table.bound_model.distribution
    if not isinstance(normal, NormalTraits) or len(normal.traits) > 2:
        raise InputError("covariates need one or two normal traits.")
    regression = Regression.around(normal, covariates=names, units=(1.0,) * len(names))
    if data is not None:
        responded = data.has_responded
        design = regression.design(data.covariates, data.covariate_names)
        groups = data.groups if data.groups is not None and table.groups > 1 else np.zeros(len(design), int)
        check_covariates(design[responded], groups[responded], names)
        units = 10.0 ** np.round(np.log10(design.std(axis=0)))
        regression = Regression.around(normal, covariates=names, units=tuple(units.tolist()))
    return extended(table, regression)


def check_covariates(design: Floats, groups: Ints, names: tuple[str, ...]) -> None:
    """Refuse covariates whose effects cannot be estimated beside the means of the `groups`."""
    _check_values(design, names)
    _check_rank(design, groups, names)


def _check_values(design: Floats, names: tuple[str, ...]) -> None:
    for name, sd in zip(names, design.std(axis=0).tolist(), strict=True):
        if not np.isfinite(sd):
            raise InputError(f"the covariate {name} has missing values. Fill them in, or leave those persons out.")
        if 1e-12 < sd < SMALLEST_SD or sd > LARGEST_SD:
            raise InputError(
                f"the covariate {name} has an SD of {sd:.2g}. "
                f"Give it in a unit in which that is from {SMALLEST_SD:g} to {LARGEST_SD:g}."
            )


def _check_rank(design: Floats, groups: Ints, names: tuple[str, ...]) -> None:
    """Each covariate must vary within the groups, in a way that those before it do not explain."""
    members = (groups[:, None] == np.unique(groups)).astype(float)
    within = design - members @ (members.T @ design / members.sum(axis=0)[:, None])
    products, totals = within.T @ within, len(design) * design.var(axis=0)
    for column, name in enumerate(names):
        if totals[column] < 1e-20 * len(design):
            raise InputError(f"the covariate {name} is the same for all who responded. Leave it out.")
        if products[column, column] < SMALLEST_TOLERANCE * totals[column]:
            raise InputError(f"the covariate {name} is collinear with the groups, whose means are free. Leave it out.")
        slopes = np.linalg.solve(products[:column, :column], products[:column, column])
        if products[column, column] - slopes @ products[:column, column] < SMALLEST_TOLERANCE * totals[column]:
            involved = np.abs(slopes) * np.sqrt(totals[:column] / totals[column]) > 1e-3
            others = [other for other, counts in zip(names, involved, strict=False) if counts]
            raise InputError(
                f"the covariate {name} is collinear with {listing(others)}, "
                "so their effects cannot be told apart. Leave one of them out."
            )
