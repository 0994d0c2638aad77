"""The numbers and tables of one fit."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from simstudy.api.reading import Reading
from simstudy.arrays import Floats
from simstudy.data import Dataset
from simstudy.diagnose.catalogue import DIAGNOSTICS, SETTINGS, Diagnosis
from simstudy.diagnose.context import Undefined
from simstudy.diagnose.key_check import KEY_VERDICTS, key_verdicts
from simstudy.errors import InputError
from simstudy.estimate.result import Estimates, Result, Status
from simstudy.fields import Field
from simstudy.metrics.whole_fit import CRITERIA
from simstudy.model.bound import NO_INDEX, NO_ITEM, Labels
from simstudy.score.information import conditional_reliability, item_information
from simstudy.spec.fits import Fit

if TYPE_CHECKING:
    import pandas as pd


class FitResults:
    """All of `Fitted` that neither prints nor saves. Standard errors are computed when `parameters` is first used."""

    def __init__(
        self,
        settings: Fit,
        uncoded: Dataset,
        se: bool,
        result: Result | None = None,
        reading: Reading | None = None,
        scored: Dataset | None = None,
    ) -> None:
        """A study gives its `result`, and the data as it `scored` them."""
        coding = settings.coding(uncoded.items)
        data = uncoded.coded(coding) if scored is None else replace(scored, item_names=uncoded.item_names)
        result = result or settings.estimate(data)
        self._diagnosis = Diagnosis(result, data, settings.method, uncoded.items, coding)
        self.settings, self.data, self.result = settings, data, result
        self.reading = reading
        """How the data were read, unless they are a study's."""
        self.with_errors = se
        self.status = str(result.status)
        self.message = result.message
        self.converged = result.status == Status.CONVERGED
        self.log_likelihood = result.log_likelihood
        """Marginal, without priors."""
        self.n_parameters = result.n_parameters
        self.iterations = result.iterations
        posterior = result.estimates and result.estimates.posterior
        self.divergences = posterior.divergences if posterior else None

    @cached_property
    def n_persons(self) -> int:
        """Those with at least one response."""
        return self.data.respondents

    @property
    def aic(self) -> float:
        return self._criterion("aic")

    @property
    def bic(self) -> float:
        return self._criterion("bic")

    def parameter_rows(self) -> list[dict[str, Any]]:
        estimates = self.result.estimates
        if estimates is None:
            return []
        se = estimates.se if self.with_errors else np.full(len(estimates.values), np.nan)
        flags = np.where(estimates.labels.fixed, "fixed", np.where(estimates.runaway, "runaway", ""))
        columns = {"estimate": estimates.values, "se": se, "flag": flags}
        if posterior := estimates.posterior:
            columns |= {name: getattr(posterior, name) for name in ("lower", "upper", "rhat", "ess")}
        if self.with_errors and estimates.labels.sign.any():
            columns["key_check"] = np.array(["", *KEY_VERDICTS])[key_verdicts(estimates)]
        return value_rows(estimates.labels, self.data.item_names, **columns)

    @cached_property
    def parameters(self) -> pd.DataFrame:
        """A row for each item parameter: item, parameter, index, estimate, se and flag.

        Under `bayes` also the 95% interval, R-hat and ESS, and with a key the check of each slope against it.
        """
        rows = self.parameter_rows()
        return values_frame(rows, *(list(rows[0])[3:] if rows else ["estimate", "se", "flag"]))

    def statistic(self, name: str, **settings: Any) -> float | pd.Series | pd.DataFrame:
        """Return a statistic of fit: a number, or one for each item, trait, person or pair of items."""
        import pandas as pd

        name = Field(name, "the statistic").choice(DIAGNOSTICS)
        given = Field.of(settings, name).mapping(DIAGNOSTICS[name].settings)
        try:
            value = self._diagnosis.find(name, **{key: SETTINGS[key].read(field) for key, field in given.items()})
        except Undefined as error:
            raise InputError(f"{name} is undefined: {error}.") from None
        over, names = DIAGNOSTICS[name].over, None if self.result.stand_in else list(self.data.item_names)
        if over == "pairs":
            return pd.DataFrame(value, index=names, columns=names)
        if over == "persons" and self.reading:
            value = self.reading.by_row(value, np.nan)
        index = {"items": names, "traits": list(self.settings.model.traits), "persons": None}
        return float(value) if over == "fit" else pd.Series(value, index[over], name=name)

    def information(self, theta: Any) -> pd.DataFrame:
        """Return the information of each item, and of the `test`, about each trait at the rows of `theta`."""
        import pandas as pd

        points, information = self._information(theta)
        by_item = np.diagonal(information, axis1=2, axis2=3).reshape(len(information), -1)
        rows = pd.MultiIndex.from_product([range(len(points)), self.settings.model.traits], names=["point", "trait"])
        return pd.DataFrame(np.vstack([by_item, by_item.sum(axis=0)]).T, rows, [*self.data.item_names, "test"])

    def reliability(self, theta: Any) -> pd.DataFrame:
        """Return the conditional reliability of each trait at the rows of `theta`."""
        import pandas as pd

        information = self._information(theta)[1].sum(axis=0)
        return pd.DataFrame(
            conditional_reliability(self._estimates.bound_model.moments(self._estimates.values), information),
            columns=list(self.settings.model.traits),
        )

    def _information(self, theta: Any) -> tuple[Floats, Floats]:
        points, traits = np.asarray(theta, float), len(self.settings.model.traits)
        if traits > 1 and points.shape[-1:] != (traits,):
            raise InputError(f"theta has shape {points.shape}. Give a row of {traits} trait values for each point.")
        return points.reshape(-1, traits), item_information(
            self._estimates.bound_model, self._estimates.values, points.reshape(-1, traits).T
        )

    @property
    def _estimates(self) -> Estimates:
        if self.result.estimates is None:
            raise InputError(f"there are no estimates: {self.message or 'this model only scores persons'}.")
        return self.result.estimates

    @cached_property
    def scores(self) -> pd.DataFrame:
        """A row for each row of the data, and a column for each trait."""
        return self._by_person(0)

    @cached_property
    def score_errors(self) -> pd.DataFrame:
        """The standard error of each score."""
        return self._by_person(1)

    def _by_person(self, which: int) -> pd.DataFrame:
        import pandas as pd

        if self.result.scores is None:
            raise InputError(f"there are no scores: {self.message}.")
        values = self.result.scores[which]
        if self.reading:
            values = self.reading.by_row(values, self._prior_moments()[which])
            if self.reading.contents.counts:
                values[self.reading.contents.counts[1] == 0] = np.nan
        return pd.DataFrame(values, columns=list(self.settings.model.traits))

    def _prior_moments(self) -> tuple[Floats | float, Floats | float]:
        """Return the score and its error for a person with no response: the population's mean and SD."""
        estimates = self.result.estimates
        if estimates is None or self.settings.method.scores == "ml":
            return np.nan, np.nan
        return estimates.bound_model.moments(estimates.values)[:2]

    def _criterion(self, name: str) -> float:
        columns = {key: np.array(getattr(self, key)) for key in ("log_likelihood", "n_parameters", "n_persons")}
        return float(CRITERIA[name](columns))

    @property
    def score_table(self) -> pd.DataFrame:
        """The scores and their standard errors, after the data's ids."""
        table = self.scores.join(self.score_errors.add_suffix("_se"))
        for place, (name, labels) in enumerate(self.reading.row_labels().items() if self.reading else ()):
            table.insert(place, f"{name}_in_data" if name in table else name, labels)
        return table


def value_rows(labels: Labels, names: Sequence[str], **columns: Floats) -> list[dict[str, Any]]:
    """Label flat arrays of values, in item order."""
    return [
        {
            "item": None if labels.item[row] == NO_ITEM else names[labels.item[row]],
            "parameter": labels.name[row],
            "index": None if labels.position[row] == NO_INDEX else int(labels.position[row]),
        }
        | {name: column[row].item() for name, column in columns.items()}
        for row in np.argsort(labels.item % (len(names) + 1), kind="stable")
    ]


def values_frame(rows: list[dict[str, Any]], *columns: str) -> pd.DataFrame:
    import pandas as pd

    return pd.DataFrame(rows, columns=["item", "parameter", "index", *columns]).astype({"index": "Int64"})
