"""The statistics of one fit that a study's metrics need. `metrics/statistics.py` explains their stored names."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from simstudy.arrays import MISSING, Floats, Ints
from simstudy.data import Dataset
from simstudy.diagnose.catalogue import DIAGNOSTICS, Diagnosis
from simstudy.diagnose.context import Undefined
from simstudy.diagnose.limits import limit_p_values, on_limit
from simstudy.estimate.result import Estimates
from simstudy.fields import read_scalar
from simstudy.metrics import statistics
from simstudy.metrics.recovery import trait_family
from simstudy.metrics.rise import RiseGrid
from simstudy.model.scoring import Coding
from simstudy.runs.replicate.align import Truth, true_values
from simstudy.runs.replicate.curves import by_category_type, curve_errors
from simstudy.runs.replicate.misfit import misfit
from simstudy.runs.replicate.record import Columns
from simstudy.runs.replicate.tables import join_rows
from simstudy.score.scores import Scores
from simstudy.spec.fits import Fit

Entry = tuple[str, Floats | float, Ints | int]
"""The stored name, the values, and the item of each from 1, or 0."""


@dataclass(frozen=True)
class Statistician:
    truth: Truth
    fit: Fit
    coding: Coding
    data: Dataset
    scores: Scores
    estimates: Estimates | None
    values: Floats
    """The estimates after any reflection."""
    diagnosis: Diagnosis
    needs: list[str]

    def table(self) -> Columns:
        tables = []
        for name, found, items in self._entries():
            values = np.ravel(found)
            names = np.full(len(values), name, object)
            tables.append({"name": names, "item": np.broadcast_to(items, values.shape), "value": values})
        return join_rows(tables)

    def _entries(self) -> Iterator[Entry]:
        for trait, (mean, sd) in self.truth.standardised.items():
            yield f"{statistics.GENERATED_MEAN}|{trait}", mean, 0
            yield f"{statistics.GENERATED_SD}|{trait}", sd, 0
        for need in self.needs:
            name = need.split()[0]
            if name == "rise":
                yield from self._rise(need)
            elif name == "omission_rate":
                responses, items = self.truth.sample.data.responses, self.truth.sample.data.items
                blank = responses == MISSING
                yield need, float(np.mean(responses[~blank] == 0 if items[0].format.codes_omissions else blank)), 0
            elif name == "true_reliability":
                yield from self._true_reliability(need)
            elif name == "se":
                yield from self._truths_on_limits()
            elif name == statistics.LIMIT_TEST:
                yield from self._limit_tests(need)
            elif name in statistics.STATISTICS:
                yield from self._diagnostic(need)

    def _diagnostic(self, need: str) -> Iterator[Entry]:
        name, *written = need.split()
        settings = {key: read_scalar(text) for key, text in (setting.split("=") for setting in written)}
        try:
            values = self.diagnosis.find(name, **settings)
        except Undefined as reason:
            yield f"{statistics.WHY_BLANK} {need}|{reason}", np.nan, 0
            return
        over = DIAGNOSTICS[name].over
        if over == "traits":
            for trait, value in zip(self.fit.model.traits, values, strict=True):
                yield f"{need}|{trait_family(trait)}", value, 0
            return
        stored = ~np.eye(len(values), dtype=bool) if over == "pairs" else np.ones(values.shape, bool)
        items = np.indices(values.shape)[0][stored] + 1 if values.ndim else 0
        yield need, values[stored], items
        if statistics.MISFIT in self.needs and name.endswith("_p"):
            false = self._misfit[over]
            # A model may be tested on other variables than its items, which then stand or fall together.
            false = false if false.shape == values.shape else np.full(values.shape, self._misfit["fit"])
            yield f"{statistics.MISFIT} {need}", false[stored], items

    @cached_property
    def _misfit(self) -> dict[str, Floats]:
        assert self.estimates
        with np.errstate(all="ignore"):
            return misfit(self.truth, self.estimates, self.coding)

    def _true_reliability(self, need: str) -> Iterator[Entry]:
        for trait, scores, runaway in zip(
            self.fit.model.traits, self.scores.estimate.T, self.scores.runaway.T, strict=True
        ):
            if trait in self.truth.traits:
                name, true = f"{need}|{trait_family(trait)}", self.truth.traits[trait]
                yield name, _squared_correlation(scores, true), 0
                if self.scores.runaway.any():
                    without = _squared_correlation(scores[~runaway], true[~runaway])
                    yield f"{statistics.WITHOUT_RUNAWAYS} {name}", without, int(runaway.sum())

    def _truths_on_limits(self) -> Iterator[Entry]:
        if self.estimates and self.estimates.posterior:
            bound_model = self.estimates.bound_model
            limited = on_limit(
                self.estimates.parameters, true_values(self.truth, bound_model, self.coding, derived=False)
            )
            yield from (
                (f"{statistics.TRUTH_ON_LIMIT}|{name}", 1.0, 0) for name in sorted({*bound_model.labels.name[limited]})
            )

    def _limit_tests(self, need: str) -> Iterator[Entry]:
        """A user's estimator is judged by its own standard errors."""
        if not self.estimates or self.fit.function:
            return
        null, labels = float(need.split()[1]), self.estimates.labels
        if names := sorted({*labels.name[on_limit(self.estimates.parameters, null)]}):
            with np.errstate(all="ignore"):
                p_values = limit_p_values(self.estimates, self.data, self.fit.method, null)
            for name in names:
                yield f"{need}|{name}", p_values[labels.name == name], labels.item[labels.name == name] + 1

    def _rise(self, need: str) -> Iterator[Entry]:
        grid = RiseGrid.from_token(need.removesuffix(" category"))
        errors = self.estimates and curve_errors(self.truth, self.estimates.bound_model, self.values, self.coding, grid)
        items = np.arange(len(self.coding.items)) + 1
        if errors and need.endswith("category"):
            for kind, means in by_category_type(errors, self.coding.items).items():
                yield f"{need}|{kind}", means, items
        elif errors:
            yield need, np.array([sum(item.tolist()) / len(item) for item in errors]), items


def _squared_correlation(scores: Floats, true: Floats) -> float:
    return (
        float(np.corrcoef(scores, true)[0, 1] ** 2) if len(scores) and np.ptp(scores) > 0 and np.ptp(true) else np.nan
    )
