"""Fit one data set."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import lru_cache
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from simstudy.api.dif_table import DIF, NO_DIF, DifChoices
from simstudy.api.fit_results import FitResults
from simstudy.api.reading import DATA_KEYS, read_data
from simstudy.api.score_tables import administered_table, exposure_table, person_fit_table
from simstudy.data import Outline
from simstudy.fields import Field
from simstudy.spec.fits import FIT_KEYS, FUNCTION, Fit, check_fit, parse_fit
from simstudy.spec.keys import built_in_settings

if TYPE_CHECKING:
    import pandas as pd

MOST_KEPT_REQUESTS = 100


class Fitted(FitResults):
    """A fitted model, which `fit` returns. `print` shows it as a table with a row for each item.

    `converged`, `status` and `message` say how the fit ended. `log_likelihood` is marginal and without priors, and
    `n_parameters` counts the free parameters. `reading` says how the data were read.
    """

    @property
    def effects(self) -> pd.DataFrame:
        """A row for the effect of each covariate on each trait, with the `origin` from which it is measured."""
        from simstudy.api.population_tables import effects_table

        return effects_table(self)

    @property
    def density(self) -> pd.DataFrame:
        """The estimated density of the trait, at every tenth of an SD."""
        from simstudy.api.population_tables import density_table

        return density_table(self)

    @property
    def linking(self) -> pd.DataFrame:
        """The slope A and intercept B that take each group's own scale to the common one, with standard errors."""
        from simstudy.api.population_tables import linking_table

        return linking_table(self)

    @property
    def equating(self) -> pd.DataFrame:
        """Each summed score of each further form, with its equivalents on the reference group's form."""
        from simstudy.api.population_tables import equating_table

        return equating_table(self)

    @property
    def person_fit(self) -> pd.DataFrame:
        """A row for each row of the data, with lz, lz* and its p-value, infit and outfit."""
        return person_fit_table(self)

    @property
    def administered(self) -> pd.DataFrame:
        """A row for each item that an adaptive test gave: the data's row from 1, the position and the item."""
        return administered_table(self)

    @property
    def exposure(self) -> pd.DataFrame:
        """The share of the persons to whom an adaptive test gave each item."""
        return exposure_table(self)

    def save(self, folder: str | PathLike[str], *, redraw: bool = False) -> None:
        """Write the parameters, scores, key and figures to a new folder, with a study of this test's sample size.

        With `redraw`, each replication of that study takes its true item parameters from this fit's uncertainty.
        """
        from simstudy.api.saving import save_fit

        save_fit(self, Path(folder), redraw)

    def __repr__(self) -> str:
        from simstudy.api.fit_summary import summary_text

        return (f"{self.reading!r}\n\n" if self.reading else "") + summary_text(self)

    def _repr_html_(self) -> str:
        from simstudy.api.fit_summary import summary_html

        return (self.reading._repr_html_() if self.reading else "") + summary_html(self)


def fit(data: Any, model: Any, *, key: Any = None, se: bool = True, **settings: Any) -> Fitted:
    """Fit `model` to an array, a DataFrame, or a CSV, Excel, SPSS or Parquet file.

    `key` is a file, a DataFrame, or a list with each item's key or traits. `settings` are those of an entry of `fit`
    in a spec, such as `scores="map"` or `gammas=1`, and those that say how to read the data, such as `items`
    or `group`. With groups, `dif` chooses the tests of DIF, as in `dif=["lr", "mh"]`.

    >>> data = simstudy.generate(model="grm", N=500, J=10, options=4)
    >>> fitted = simstudy.fit(data.responses, "grm", scores="map")
    >>> fitted.converged, fitted.n_parameters, fitted.scores.shape
    (True, 40, (500, 1))
    """
    request = _request({"model": model} | settings)
    asked = request.dif
    dif = DifChoices() if asked is None else DIF.read(asked)
    reading = read_data(data, key, request.fit, request.of_data)
    persons = reading.persons()
    chosen = _checked_fit(request, persons.outline)
    if persons.covariate_names:
        chosen.check_covariates(persons.coded(chosen.coding(persons.items)))
    if asked is not None and dif.test != () and persons.group_count < 2:
        asked.fail("needs two or more groups. Name their column with group.")
    return Fitted(chosen, persons, se, reading=reading, dif=dif if se or asked is not None else NO_DIF)


@dataclass(frozen=True, eq=False)
class _Request:
    entry: Field
    fit: Fit
    of_data: dict[str, Field]
    dif: Field | None


@lru_cache(maxsize=16)
def _checked_fit(request: _Request, outline: Outline) -> Fit:
    """Return the fit for such data, unless it is impossible."""
    chosen = request.fit.for_items(outline.items)
    if outline.covariate_names != chosen.population.covariates:
        chosen = replace(chosen, population=replace(chosen.population, covariates=outline.covariate_names))
    check_fit(chosen, request.entry, outline)
    return chosen


_REQUESTS: dict[tuple[tuple[str, str], ...], _Request] = {}


def _request(settings: dict[str, Any]) -> _Request:
    """Read the settings. Plain ones that name no file are kept, since reading them is a tenth of a small fit."""
    is_plain = all(type(value) in (str, int, float, bool) for value in settings.values())
    written = tuple((name, str(value)) for name, value in settings.items()) if is_plain else ()
    if written in _REQUESTS:
        return _REQUESTS[written]
    every = Field.of(settings, "fit")
    if every.has(FUNCTION):
        every.get(FUNCTION).fail("is for studies. Call your function on the data yourself.")
    given = every.mapping(key for key in (*FIT_KEYS, *DATA_KEYS, *built_in_settings(), "dif") if key != FUNCTION)
    asked = given.pop("dif", None)
    entry = every.holding({name: field for name, field in given.items() if name not in DATA_KEYS})
    chosen = parse_fit(entry)
    request = _Request(entry, chosen, {name: field for name, field in given.items() if name in DATA_KEYS}, asked)
    if is_plain and not chosen.codes and not chosen.known and len(_REQUESTS) < MOST_KEPT_REQUESTS:
        _REQUESTS[written] = request
    return request
