"""The numbers and tables of one fit."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from itertools import compress
from typing import TYPE_CHECKING, Any

import numpy as np

from simstudy.api.dif_table import NO_DIF, DifChoices, DifTable, dif_table
from simstudy.api.reading import Reading
from simstudy.arrays import Floats
from simstudy.data import Dataset, Outline
from simstudy.diagnose.catalogue import DIAGNOSTICS, SETTINGS, Diagnosis
from simstudy.diagnose.context import Undefined
from simstudy.diagnose.key_check import KEY_VERDICTS, key_verdicts
from simstudy.diagnose.nested import NESTED_TESTS, ChiSquareTest, NestedFits, check_nested
from simstudy.errors import InputError
from simstudy.estimate.result import Estimates, Result, Status
from simstudy.fields import Field
from simstudy.metrics.whole_fit import CRITERIA
from simstudy.model.bound import NO_INDEX, NO_ITEM, Labels
from simstudy.model.contract import Model
from simstudy.model.scaling_constant import SCALING_KEY, scaling_constant_of
from simstudy.report.fit_curves import FitCurves
from simstudy.score.information import item_information
from simstudy.score.scores import PLAUSIBLE, UNSHRUNKEN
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
        dif: DifChoices = NO_DIF,
    ) -> None:
        """A study gives its `result`, and the data as it `scored` them."""
        coding = settings.coding(uncoded.items)
        data = uncoded.coded(coding) if scored is None else replace(scored, item_names=uncoded.item_names)
        result = result or settings.estimate(data)
        self._diagnosis = Diagnosis(result, data, settings.method, uncoded.items, coding)
        self.settings, self.data, self.result = settings, data, result
        self.reading = reading
        """How the data were read, unless they are a study's."""
        self.with_errors, self.dif_choices = se, dif if data.group_count > 1 else NO_DIF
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
        """The number of persons with at least one response."""
        return self.data.respondents

    @property
    def group_names(self) -> tuple[str, ...]:
        """The groups that the fit tells apart, with the reference first. There are none if it has only one."""
        estimates = self.result.estimates
        return self.data.group_names if estimates and estimates.parameters.groups > 1 else ()

    @property
    def outline(self) -> Outline:
        return self.data.outline if self.group_names else self.data.outline.pooled()

    @cached_property
    def group_sizes(self) -> dict[str, int]:
        """The number of each group's persons with at least one response."""
        return {name: self.data.of_group(group).respondents for group, name in enumerate(self.group_names)}

    @property
    def aic(self) -> float:
        """Akaike's information criterion."""
        return self._criterion("aic")

    @property
    def bic(self) -> float:
        """The Bayesian information criterion, with the number of persons who have a response."""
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
        rows = group_rows(estimates.bound_model.labels, self.outline, **columns)
        return with_scaling_constant(rows, self.settings.model, "estimate")

    @cached_property
    def parameters(self) -> pd.DataFrame:
        """A row for each item parameter: item, parameter, index, estimate, se and flag.

        With groups, the first column is `group`, and each has rows for the items of its form and for its traits.
        Under `bayes` also the 95% interval, R-hat and ESS, and with a key the check of each slope against it.
        """
        return values_frame(self.parameter_rows())

    def derived_rows(self) -> list[dict[str, Any]]:
        estimates = self.result.estimates
        if estimates is None or not len(estimates.bound_model.derived_labels.name):
            return []
        values = estimates.parameters.derive(estimates.values)
        se = estimates.derived_se if self.with_errors else np.full(len(values), np.nan)
        flags = np.where(estimates.derived_runaway, "runaway", "")
        return group_rows(estimates.bound_model.derived_labels, self.outline, estimate=values, se=se, flag=flags)

    @cached_property
    def derived(self) -> pd.DataFrame:
        """What follows from `parameters`, in the same columns: mostly the difficulties b = -d / a.

        Their standard errors come from the delta method.
        """
        return values_frame(self.derived_rows())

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

    @cached_property
    def dif_tests(self) -> DifTable:
        return dif_table(self.dif_choices, self._diagnosis.find, len(self.data.items))

    def dif_rows(self) -> list[dict[str, Any]]:
        columns = {name: values for of_test in self.dif_tests.columns.values() for name, values in of_test.items()}
        names = enumerate(self.data.item_names)
        return [{"item": item} | {name: values[row].item() for name, values in columns.items()} for row, item in names]

    @property
    def dif(self) -> pd.DataFrame:
        """A row for each item, with the tests of DIF that the setting `dif` chose and their effect sizes."""
        import pandas as pd

        if not self.dif_tests.columns:
            reason = next(iter(self.dif_tests.reasons.values()), "it takes groups, and the setting dif if se is false")
            raise InputError(f"there are no tests of DIF: {reason}.")
        return pd.DataFrame(self.dif_rows())

    def test_against(self, nested: FitResults, test: str = "lr") -> ChiSquareTest:
        """Test a `nested` fit to the same data against this one, by `lr`, `wald` or `score`.

        >>> data = simstudy.generate(model="2pl", N=500, J=10).responses
        >>> simstudy.fit(data, "2pl").test_against(simstudy.fit(data, "rasch")).df
        9
        """
        test, fits = Field(test, "the test").choice(NESTED_TESTS), (nested, self)
        try:
            if not self.data.holds(nested.data):
                raise InputError("they are fits to different data")
            tables, methods = [fit.estimates.parameters for fit in fits], [fit.settings.method for fit in fits]
            restriction = check_nested(test, tables, methods, self.data.outline.forms)
            return NestedFits(restriction, nested.result, self.result, self.data, self.settings.method).test(test)
        except (InputError, Undefined) as error:
            raise InputError(f"the nested fit cannot be tested against this one: {str(error).rstrip('.')}.") from None

    def information(self, theta: Any) -> pd.DataFrame:
        """Return the information of each item, and of the `test`, about each trait at the rows of `theta`.

        With groups there are rows for each, and its test is its form.
        """
        import pandas as pd

        points, traits, tables = self._points(theta), self.settings.model.traits, []
        rows = pd.MultiIndex.from_product([range(points.shape[1]), traits], names=["point", "trait"])
        for curves in self.curves():
            information = item_information(curves.bound_model, curves.values, points)
            by_item = np.diagonal(information, axis1=2, axis2=3).reshape(len(information), -1).T
            table = pd.DataFrame(np.where(curves.form, by_item, np.nan), rows, list(self.data.item_names))
            table.insert(table.shape[1], "test", by_item[:, curves.form].sum(axis=1), allow_duplicates=True)
            tables.append(table)
        return self._by_group(tables)

    def reliability(self, theta: Any) -> pd.DataFrame:
        """Return the conditional reliability of each trait at the rows of `theta`, in each group if there are any."""
        import pandas as pd

        points, traits = self._points(theta), list(self.settings.model.traits)
        return self._by_group([pd.DataFrame(each.reliability(points, None), columns=traits) for each in self.curves()])

    def curves(self) -> list[FitCurves]:
        """Return each group's curves."""
        estimates, names = self.estimates, self.data.item_names
        forms = np.array(self.data.forms) if self.group_names else np.ones((1, len(names)), bool)
        each = zip(estimates.parameters.by_group(estimates.values), forms, self.group_names or [""], strict=True)
        return [FitCurves(estimates.bound_model, values, names, form, group) for values, form, group in each]

    def _by_group(self, tables: list[pd.DataFrame]) -> pd.DataFrame:
        import pandas as pd

        return pd.concat(tables, keys=self.group_names, names=["group"]) if self.group_names else tables[0]

    def _points(self, theta: Any) -> Floats:
        """Shaped (traits, points)."""
        points, traits = np.asarray(theta, float), len(self.settings.model.traits)
        if traits > 1 and points.shape[-1:] != (traits,):
            raise InputError(f"theta has shape {points.shape}. Give a row of {traits} trait values for each point.")
        return points.reshape(-1, traits).T

    @property
    def estimates(self) -> Estimates:
        if self.result.estimates is None:
            raise InputError(f"there are no estimates: {self.message or 'this model only scores persons'}.")
        return self.result.estimates

    @cached_property
    def scores(self) -> pd.DataFrame:
        """Persons' scores, with a row for each row of the data and a column for each trait."""
        return self._by_person(0)

    @cached_property
    def score_errors(self) -> pd.DataFrame:
        """The standard error of each score."""
        return self._by_person(1)

    @cached_property
    def plausible_values(self) -> pd.DataFrame:
        """A row for each row of the data, and the columns theta_pv1, theta_pv2 and so on."""
        import pandas as pd

        if self.result.plausible_values is None:
            raise InputError('there are no plausible values. Fit with scores="plausible".')
        values = self.result.plausible_values.transpose(1, 2, 0)
        names = [f"{trait}_pv{number + 1}" for trait in self.settings.model.traits for number in range(values.shape[2])]
        values = values.reshape(len(values), -1)
        return pd.DataFrame(self.reading.by_row(values, np.nan) if self.reading else values, columns=names)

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
        """Return the score and its error for each row with no response: the mean and SD of its group."""
        assert self.reading
        if (
            self.result.estimates is None
            or self.settings.method.scores in (*UNSHRUNKEN, PLAUSIBLE)
            or self.data.covariate_names
        ):
            return np.nan, np.nan
        moments = np.array([curves.bound_model.moments(curves.values)[:2] for curves in self.curves()])
        if self.group_names:  # A row with no group either picks the NaN that is put last.
            moments = np.concatenate([moments, moments[:1] * np.nan])[self.reading.contents.background.groups]
        return moments[:, 0], moments[:, 1]

    def _criterion(self, name: str) -> float:
        columns = {key: np.array(getattr(self, key)) for key in ("log_likelihood", "n_parameters", "n_persons")}
        return float(CRITERIA[name](columns))

    @property
    def score_table(self) -> pd.DataFrame:
        """The scores and their standard errors, or else the plausible values, after the data's ids."""
        if self.result.plausible_values is None:
            table = self.scores.join(self.score_errors.add_suffix("_se"))
        else:
            table = self.plausible_values.copy()
        if tests := self.result.administered:
            lengths = self.reading.by_row(tests.lengths, 0) if self.reading else tests.lengths
            table["test_length"] = lengths.astype(int)
        return self.with_ids(table)

    def with_ids(self, table: pd.DataFrame) -> pd.DataFrame:
        """Put the data's ids in front of a table that has a row for each of their rows."""
        for place, (name, labels) in enumerate(self.reading.row_labels().items() if self.reading else ()):
            table.insert(place, f"{name}_in_data" if name in table else name, labels)
        return table


def value_rows(labels: Labels, names: Sequence[str], **columns: Floats) -> list[dict[str, Any]]:
    """Label flat arrays of values, in item order and with those of the traits last."""
    return [
        {
            "item": None if labels.item[row] == NO_ITEM else names[labels.item[row]],
            "parameter": labels.name[row],
            "index": None if labels.position[row] == NO_INDEX else int(labels.position[row]),
        }
        | {name: column[row].item() for name, column in columns.items()}
        for row in np.argsort(np.where(labels.item == NO_ITEM, len(names), labels.item), kind="stable")
    ]


def with_scaling_constant(rows: list[dict[str, Any]], model: Model, column: str) -> list[dict[str, Any]]:
    """Add a row with any scaling constant in `column`, so that the table tells its metric wherever it goes."""
    constant = scaling_constant_of(model)
    if constant == 1:
        return rows
    blank = {key: np.nan if isinstance(value, float) else None for key, value in rows[0].items()}
    added = blank | {"parameter": SCALING_KEY, column: constant} | ({"flag": "fixed"} if "flag" in blank else {})
    if "group" not in added:
        return [*rows, added]
    # One group's rows may be used alone.
    return [*rows, *(added | {"group": name} for name in dict.fromkeys(row["group"] for row in rows))]


def group_rows(labels: Labels, outline: Outline, **columns: Floats) -> list[dict[str, Any]]:
    """Label arrays that have the values of one group after another. A group has no rows for items outside its form."""
    if outline.forms is None:
        return value_rows(labels, outline.item_names, **columns)
    rows = []
    for group, (name, form) in enumerate(zip(outline.group_names, outline.forms, strict=True)):
        given = {None, *compress(outline.item_names, form)}
        of_group = {title: column.reshape(outline.group_count, -1)[group] for title, column in columns.items()}
        labelled = value_rows(labels, outline.item_names, **of_group)
        rows += [{"group": name} | row for row in labelled if row["item"] in given]
    return rows


def values_frame(rows: list[dict[str, Any]]) -> pd.DataFrame:
    import pandas as pd

    columns = list(rows[0]) if rows else ["item", "parameter", "index", "estimate", "se", "flag"]
    return pd.DataFrame(rows, columns=columns).astype({"index": "Int64"})
