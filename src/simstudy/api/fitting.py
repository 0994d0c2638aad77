"""Fit one data set."""

from __future__ import annotations

from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from simstudy.arrays import MISSING, Floats
from simstudy.errors import InputError
from simstudy.estimate.engines import estimate
from simstudy.estimate.result import Result, Status
from simstudy.fields import Field
from simstudy.files.data import read_codes
from simstudy.files.layout import Data, decode
from simstudy.metrics.whole_fit import CRITERIA
from simstudy.model import MODELS
from simstudy.model.contract import Model
from simstudy.model.form import NO_INDEX, Form
from simstudy.model.scoring import RULES
from simstudy.spec.condition import ITEM_SETTINGS
from simstudy.spec.fits import Fit, check_fit, parse_fit
from simstudy.spec.values import parse_listed

if TYPE_CHECKING:
    import pandas as pd


class Fitted:
    """A fitted model. Standard errors are computed when `parameters` is first used."""

    def __init__(self, settings: Fit, data: Data, result: Result, se: bool) -> None:
        self.settings, self.data, self.result = settings, data, result
        self._se = se
        self.status = str(result.status)
        self.message = result.message
        self.converged = result.status == Status.CONVERGED
        self.log_likelihood = result.log_likelihood
        """Marginal, without priors."""
        self.n_parameters = result.n_parameters
        self.iterations = result.iterations

    @cached_property
    def n_persons(self) -> int:
        """Those with at least one response."""
        return int((self.data.responses != MISSING).any(axis=1).sum())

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
        se = estimates.se if self._se else np.full(estimates.form.size, np.nan)
        flags = np.where(estimates.form.labels.fixed, "fixed", np.where(estimates.runaway, "runaway", ""))
        return value_rows(estimates.form, self.data.names, estimate=estimates.values, se=se, flag=flags)

    @cached_property
    def parameters(self) -> pd.DataFrame:
        """A row for each item parameter: item, parameter, index, estimate, se and flag."""
        return values_frame(self.parameter_rows(), "estimate", "se", "flag")

    @cached_property
    def scores(self) -> pd.DataFrame:
        """A row for each person and a column for each trait."""
        return self._by_person(0)

    @cached_property
    def score_errors(self) -> pd.DataFrame:
        """The standard error of each score."""
        return self._by_person(1)

    def _by_person(self, which: int) -> pd.DataFrame:
        import pandas as pd

        if self.result.scores is None:
            raise InputError(f"there are no scores: {self.message}.")
        return pd.DataFrame(self.result.scores[which], columns=list(self.settings.model.traits))

    def _criterion(self, name: str) -> float:
        columns = {key: np.array(getattr(self, key)) for key in ("log_likelihood", "n_parameters", "n_persons")}
        return float(CRITERIA[name](columns))

    def __repr__(self) -> str:
        from simstudy.report.terminal import frame_text

        structure = "".join(f", {k} {v}" for k, v in list(self.settings.model.content().items())[1:])
        head = f"{self.settings.model.name}{structure}: {self.n_persons:,} persons, {len(self.data.items)} items"
        head += f"; {self.status}{': ' * bool(self.message)}{self.message}"
        if self.result.estimates is None:
            return head
        criteria = f"log-likelihood {self.log_likelihood:.3f}, AIC {self.aic:.2f}, BIC {self.bic:.2f}"
        return f"{head}\n{self.n_parameters} parameters, {criteria}\n\n{frame_text(self.parameters, 3)}"


def value_rows(form: Form, names: list[str], **columns: Floats) -> list[dict[str, Any]]:
    """Label flat arrays of values, in item order."""
    labels = form.labels
    return [
        {
            "item": names[labels.item[row]],
            "parameter": labels.name[row],
            "index": None if labels.position[row] == NO_INDEX else int(labels.position[row]),
        }
        | {name: column[row].item() for name, column in columns.items()}
        for row in np.argsort(labels.item, kind="stable")
    ]


def values_frame(rows: list[dict[str, Any]], *columns: str) -> pd.DataFrame:
    import pandas as pd

    return pd.DataFrame(rows, columns=["item", "parameter", "index", *columns]).astype({"index": "Int64"})


def fit(data: Any, model: str, *, se: bool = True, **settings: Any) -> Fitted:
    """Fit `model` to an array, a DataFrame or a CSV file with a row for each person.

    `settings` are those of an entry of `fit` in a spec, such as `scores="map"` or `gammas=1`.
    """
    options = settings.pop("options", None)
    entry = Field.of({"model": model} | settings, "fit")
    chosen = parse_fit(entry)
    codes = read_codes(data)
    reader = _model_of_data(chosen)
    counts = None
    if options is not None:
        field = Field.of({"each": options} if isinstance(options, list | tuple) else options, "fit.options")
        if "options" not in reader.item_settings:
            field.fail(f"does not apply to {reader.name}. Leave it out.")
        listed = parse_listed(field, "options", len(codes.names), ITEM_SETTINGS["options"])
        counts = [int(str(entry)) for entry in listed.entries]
    decoded = decode(codes, reader, counts, chosen.attempts)
    coding = check_fit(chosen, entry, decoded.items)
    result = estimate(chosen.model, coding.items, coding.responses(decoded.responses), chosen.estimation)
    return Fitted(chosen, replace(decoded, items=coding.items), result, se)


def _model_of_data(chosen: Fit) -> Model:
    """Return a model that describes the items in the file, before any scoring."""
    kind = "attempts" if chosen.attempts else RULES[chosen.scoring].kinds[0] if chosen.scoring else None
    if kind in (None, chosen.model.kind):
        return chosen.model
    return next(model() for model in MODELS.values() if model.kind == kind)
